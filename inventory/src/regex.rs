//! Python's regular expressions and shell wildcards, on fancy-regex.

use anyhow::{Result, anyhow};
use fancy_regex::{Regex, RegexBuilder};

#[derive(Clone, Copy, Default)]
pub(crate) struct Flags {
    pub ignore_case: bool,
    pub multiline: bool,
}

/// Compiles a pattern written for Python's `re`.
pub(crate) fn compile(pattern: &str, flags: Flags) -> Result<Regex> {
    let inline_multiline = pattern
        .strip_prefix("(?")
        .is_some_and(|rest| rest.chars().take_while(char::is_ascii_lowercase).any(|c| c == 'm'));
    RegexBuilder::new(&translate(pattern, flags.multiline || inline_multiline))
        .case_insensitive(flags.ignore_case)
        .multi_line(flags.multiline)
        .build()
        .map_err(|error| anyhow!("the regular expression is not valid: {error}"))
}

fn translate(pattern: &str, multiline: bool) -> String {
    let mut out = String::new();
    let mut chars = pattern.chars().peekable();
    let mut in_class = false;
    while let Some(c) = chars.next() {
        match c {
            '\\' => match chars.next() {
                Some('Z') => out.push_str(r"\z"),
                // Word boundaries here, plain characters in Python.
                Some(plain @ ('<' | '>')) => out.push(plain),
                escaped => out.extend([Some('\\'), escaped].into_iter().flatten()),
            },
            // Python has no nested classes or set operations.
            '[' | '&' | '~' if in_class => out.extend(['\\', c]),
            '[' => {
                in_class = true;
                out.push(c);
                out.extend(chars.next_if_eq(&'^'));
                if chars.next_if_eq(&']').is_some() {
                    out.push_str(r"\]");
                }
            }
            ']' => {
                in_class = false;
                out.push(c);
            }
            '$' if !in_class && !multiline => out.push_str(r"(?=\n?\z)"),
            _ => out.push(c),
        }
    }
    out
}

/// Compiles a shell wildcard (`*`, `?`, `[a-z]`, `[!a]`) that must match the whole text.
pub(crate) fn wildcard(pattern: &str) -> Result<Regex> {
    let mut out = String::from(r"(?s)\A");
    let mut rest = pattern;
    while let Some(c) = rest.chars().next() {
        rest = &rest[c.len_utf8()..];
        match (c, rest.split_once(']')) {
            ('*', _) => out.push_str(".*"),
            ('?', _) => out.push('.'),
            ('[', Some((class, after))) if !matches!(class, "" | "!") => {
                let (open, class) =
                    class.strip_prefix('!').map_or(("[", class), |rest| ("[^", rest));
                let class = class.replace('\\', r"\\").replace('^', r"\^");
                out.push_str(&format!("{open}{class}]"));
                rest = after;
            }
            _ => out.push_str(&fancy_regex::escape(c.encode_utf8(&mut [0; 4]))),
        }
    }
    compile(&(out + r"\Z"), Flags::default())
}

/// Python's `match`: a match at the start of the text.
pub(crate) fn matches_start(regex: &Regex, text: &str) -> Result<bool> {
    Ok(regex.find(text)?.is_some_and(|found| found.start() == 0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn anchors_and_classes_mean_what_they_do_in_python() {
        let found =
            |pattern, text| compile(pattern, Flags::default()).unwrap().is_match(text).unwrap();
        assert!(found("a$", "a\n"));
        assert!(!found(r"a\Z", "a\n"));
        assert!(found("[[]x[]]", "[x]"));
        assert!(found("[$]", "$"));
    }

    #[test]
    fn wildcards_match_whole_names() {
        let found = |pattern, text| wildcard(pattern).unwrap().is_match(text).unwrap();
        assert!(found("w?b[!3]*.a", "web1-x.a"));
        assert!(!found("web.", "web1"));
        assert!(!found("eb*", "web1"));
        assert!(found("a[b", "a[b"));
    }
}
