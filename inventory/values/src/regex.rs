//! Python's regular expressions and shell wildcards, on fancy-regex.

use anyhow::{Context, Result, anyhow, ensure};
use fancy_regex::{Captures, RegexBuilder};
pub use fancy_regex::{Regex, escape};

use crate::limits::ensure_fits;

#[derive(Clone, Copy, Default)]
pub struct Flags {
    pub ignore_case: bool,
    pub multiline: bool,
}

/// Compiles a pattern written for Python's `re`.
pub fn compile(pattern: &str, flags: Flags) -> Result<Regex> {
    let inline_multiline = pattern
        .strip_prefix("(?")
        .is_some_and(|rest| rest.chars().take_while(char::is_ascii_lowercase).any(|c| c == 'm'));
    RegexBuilder::new(&translate(pattern, flags.multiline || inline_multiline))
        .case_insensitive(flags.ignore_case)
        .multi_line(flags.multiline)
        // A search through a long file counts against the backtrack limit, so the default of a
        // million is raised.
        .backtrack_limit(100_000_000)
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
                // `\<` and `\>` are word boundaries in fancy-regex, but plain characters in Python.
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
pub fn wildcard(pattern: &str) -> Result<Regex> {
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
pub fn matches_start(regex: &Regex, text: &str) -> Result<bool> {
    Ok(regex.find(text)?.is_some_and(|found| found.start() == 0))
}

/// Parses a group reference such as `\1` or `\g<name>`. `text` starts after the backslash. Returns
/// the group's number and the remaining text.
pub fn reference<'t>(regex: &Regex, text: &'t str) -> Result<Option<(usize, &'t str)>> {
    let digits = text.bytes().take(2).take_while(u8::is_ascii_digit).count();
    let (name, rest) = match text.strip_prefix("g<") {
        Some(named) => named.split_once('>').context("a \\g< is never closed")?,
        None if digits == 0 || text.starts_with('0') => return Ok(None),
        None => text.split_at(digits),
    };
    let group =
        name.parse().ok().or_else(|| regex.capture_names().position(|group| group == Some(name)));
    let group = group
        .filter(|&group| group < regex.captures_len())
        .context("a reference names no group of the pattern")?;
    Ok(Some((group, rest)))
}

pub fn group<'t>(found: &Captures<'t, str>, number: usize) -> Option<&'t str> {
    found.get(number).map(|group| group.as_str())
}

/// Appends `replacement` to `out`, with its references to groups filled in.
pub fn expand(
    regex: &Regex,
    mut replacement: &str,
    found: &Captures<'_, str>,
    out: &mut String,
) -> Result<()> {
    while let Some((before, after)) = replacement.split_once('\\') {
        let (text, rest) = match (reference(regex, after)?, after.split_at_checked(1)) {
            (Some((number, rest)), _) => (group(found, number).unwrap_or_default(), rest),
            (None, Some(("n", rest))) => ("\n", rest),
            (None, Some(("r", rest))) => ("\r", rest),
            (None, Some(("t", rest))) => ("\t", rest),
            (None, Some(("\\", rest))) => ("\\", rest),
            (None, _) => {
                ensure!(
                    !after.starts_with(|c: char| c.is_ascii_alphanumeric()),
                    "the replacement has an unknown escape"
                );
                ("\\", after)
            }
        };
        out.extend([before, text]);
        ensure_fits(out.len(), 1)?;
        replacement = rest;
    }
    out.push_str(replacement);
    ensure_fits(out.len(), 1)
}

/// Finds all matches as Python does. Unlike Rust's, they include an empty match right after another
/// match.
pub fn matches<'t>(
    regex: &Regex,
    text: &'t str,
) -> impl Iterator<Item = Result<Captures<'t, str>>> {
    let mut from = Some(0);
    std::iter::from_fn(move || {
        let found = regex.captures_from_pos(text, from.take()?).transpose()?;
        if let Some(whole) = found.as_ref().ok().and_then(|found| found.get(0)) {
            let next_char = text.get(whole.end()..).and_then(|rest| rest.chars().next());
            from = if whole.range().is_empty() {
                next_char.map(|c| whole.end() + c.len_utf8())
            } else {
                Some(whole.end())
            };
        }
        Some(found.map_err(Into::into))
    })
}

/// Python's `subn`: the new text, and how many matches were replaced.
pub fn substitute(
    regex: &Regex,
    text: &str,
    replacement: &str,
    max_count: usize,
) -> Result<(String, usize)> {
    let mut out = String::new();
    let mut copied = 0;
    let mut replaced = 0;
    for found in matches(regex, text).take(max_count) {
        let found = found?;
        let whole = found.get(0).map_or(copied..copied, |whole| whole.range());
        out.push_str(text.get(copied..whole.start).unwrap_or_default());
        expand(regex, replacement, &found, &mut out)?;
        copied = whole.end;
        replaced += 1;
    }
    Ok((out + text.get(copied..).unwrap_or_default(), replaced))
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
