//! Parses `key=value` words, which appear in `-e`, in a module's one-line arguments and in some
//! lookups.

use anyhow::{Context, Result, ensure};

use crate::value::{Map, literal};

const TAGS: [(&str, &str); 3] = [("{{", "}}"), ("{%", "%}"), ("{#", "#}")];

pub struct KeyValues {
    /// The `key=value` words. Every value is text.
    pub pairs: Map,
    /// The words that are not pairs, joined with the same spacing as in Ansible.
    pub rest: String,
}

impl KeyValues {
    /// A word is a pair only if `is_key` accepts what is before its `=`.
    pub fn parse(text: &str, is_key: impl Fn(&str) -> bool) -> Result<Self> {
        let mut pairs = Map::new();
        let mut rest = String::new();
        for word in words(text)? {
            let unescaped = unescape(&word)?;
            // A key may contain a template, but an `=` inside a template does not end the key.
            let is_name = |key: &str| {
                key.matches("{{").count() == key.matches("}}").count() && is_key(key.trim())
            };
            let non_pair = match split_pair(&unescaped) {
                Some((key, value)) if is_name(key) => {
                    ensure!(
                        !has_named_escape(&word),
                        r"the escape \N{{name}} in {key} is not supported; write the character itself"
                    );
                    pairs.insert(key.trim().into(), unquote(value.trim()).into());
                    continue;
                }
                None if unescaped.contains('=') => unescaped.replace(r"\=", "="),
                _ => word,
            };
            if !rest.is_empty() && !rest.ends_with('\n') {
                rest.push(' ');
            }
            rest.push_str(&non_pair);
        }
        if rest.trim().is_empty() {
            rest.clear();
        }
        Ok(Self { pairs, rest })
    }

    /// Parses text that is given where a module expects a dictionary: JSON, a Python literal, or
    /// `a=1, b="2 3"`.
    pub fn dictionary(text: &str) -> Option<Map> {
        if text.starts_with('{') {
            return literal::python_or_json(text)?.as_map().cloned();
        }
        let mut fields = vec![String::new()];
        let mut quote = None;
        let mut chars = text.trim().chars();
        while let Some(c) = chars.next() {
            match c {
                '\\' => fields.last_mut()?.extend(chars.next()),
                '\'' | '"' if quote.is_none() => quote = Some(c),
                _ if quote == Some(c) => quote = None,
                ',' | ' ' if quote.is_none() => fields.push(String::new()),
                _ => fields.last_mut()?.push(c),
            }
        }
        let pairs = fields.iter().filter(|field| !field.is_empty());
        pairs
            .map(|field| field.split_once('=').map(|(key, value)| (key.into(), value.into())))
            .collect()
    }
}

/// Splits `word` at the first `=` that neither starts the word nor follows a backslash.
fn split_pair(word: &str) -> Option<(&str, &str)> {
    let mut splits = word.match_indices('=').map(|(at, _)| (&word[..at], &word[at + 1..]));
    splits.find(|(key, _)| !key.is_empty() && !key.ends_with('\\'))
}

fn unquote(value: &str) -> &str {
    let inner = crate::text::unquote(value);
    if inner.ends_with('\\') { value } else { inner }
}

fn has_named_escape(word: &str) -> bool {
    word.replace(r"\\", "").split_once(r"\N{").is_some_and(|(_, name)| name.contains('}'))
}

/// Decodes backslash escapes. Unlike in a Python string, a backslash before a digit or a line end
/// is kept, because `\1` refers to a regular expression's group.
fn unescape(word: &str) -> Result<String> {
    let mut unescaped = String::new();
    let mut rest = word;
    while let Some(start) = rest.find('\\') {
        unescaped.push_str(&rest[..start]);
        rest = &rest[start..];
        let has_digits = |count: usize| {
            rest.get(2..2 + count).is_some_and(|text| text.bytes().all(|c| c.is_ascii_hexdigit()))
        };
        let length = match rest.chars().nth(1) {
            Some('\\' | '\'' | '"' | 'a' | 'b' | 'f' | 'n' | 'r' | 't' | 'v') => 2,
            Some('x') if has_digits(2) => 4,
            Some('u') if has_digits(4) => 6,
            Some('U') if has_digits(8) => 10,
            _ => 1,
        };
        let escape = &rest[..length];
        let decoded = literal::unescape(escape);
        unescaped += &decoded.with_context(|| format!("the escape {escape} names no character"))?;
        rest = &rest[length..];
    }
    Ok(unescaped + rest)
}

/// The quote and the template tags that are open at some place in a line.
#[derive(Default)]
struct Nesting {
    quote: Option<char>,
    depths: [usize; TAGS.len()],
}

impl Nesting {
    fn is_open(&self) -> bool {
        self.quote.is_some() || self.depths.iter().any(|depth| *depth > 0)
    }

    fn read(&mut self, piece: &str) {
        let mut previous = ' ';
        for c in piece.chars() {
            if matches!(c, '"' | '\'') && previous != '\\' {
                self.quote = match self.quote {
                    None => Some(c),
                    open => open.filter(|open| *open != c),
                };
            }
            previous = c;
        }
        for (depth, (open, close)) in self.depths.iter_mut().zip(TAGS) {
            let opened = *depth + piece.matches(open).count();
            *depth = opened.saturating_sub(piece.matches(close).count());
        }
    }
}

/// Splits at spaces and line ends that are outside quotes and template tags.
/// A word keeps the line ends that follow it, and all but one of the spaces.
fn words(text: &str) -> Result<Vec<String>> {
    let mut words = Vec::new();
    let mut word = None::<String>;
    let mut nesting = Nesting::default();
    let mut lines = text.split('\n').peekable();
    while let Some(line) = lines.next() {
        let mut is_continued = false;
        for (index, piece) in line.split(' ').enumerate() {
            let gap = if index > 0 { " " } else { "" };
            if piece == "\\" && nesting.quote.is_none() {
                is_continued = true;
            } else if nesting.is_open() || piece.is_empty() {
                word.get_or_insert_default().extend([gap, piece]);
            } else {
                words.extend(word.replace(piece.to_owned()));
            }
            nesting.read(piece);
        }
        if lines.peek().is_some() && !is_continued {
            word.get_or_insert_default().push('\n');
        }
    }
    ensure!(!nesting.is_open(), "a quote or a template tag is never closed");
    words.extend(word);
    Ok(words)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::map;

    #[test]
    fn a_command_keeps_its_spacing_and_loses_only_its_options() {
        let text = "chdir=/tmp A=1 creates=\"a b\" echo  'x creates=y'\nls \\\n  -l\n";
        let parsed = KeyValues::parse(text, |key| ["chdir", "creates"].contains(&key)).unwrap();
        assert_eq!(parsed.rest, "A=1 echo  'x creates=y'\nls  -l\n");
        assert_eq!(parsed.pairs.get("creates").unwrap().to_string(), "a b");
    }

    #[test]
    fn a_character_by_name_is_refused() {
        let error = KeyValues::parse(r"line=\N{BULLET}", |_| true).err().unwrap();
        assert!(error.to_string().contains(r"\N{name} in line is not supported"), "{error}");
    }

    #[test]
    fn a_dictionary_keeps_what_is_quoted_and_drops_no_word() {
        let read = KeyValues::dictionary(r#"a=1, b="2, 3" c=x\ y"#);
        assert_eq!(read, Some(map! { "a" => "1", "b" => "2, 3", "c" => "x y" }));
        assert_eq!(KeyValues::dictionary("a=1 stray"), None);
    }
}
