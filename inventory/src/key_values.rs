//! `key=value` words, as `-e`, a module's one-line arguments and some lookups have them.

use std::ops::Range;

use anyhow::{Result, ensure};

use crate::config::unquote;
use crate::value::{Map, literal};

pub struct KeyValues {
    /// Every value is text.
    pub pairs: Map,
    /// The other words, spaced as they were written.
    pub rest: String,
}

impl KeyValues {
    /// A word is a pair only if `is_key` accepts what is before its `=`.
    pub fn parse(text: &str, is_key: impl Fn(&str) -> bool) -> Result<Self> {
        let (mut pairs, mut rest, mut read) = (Map::new(), String::new(), 0);
        let mut continued = false;
        for span in words(text)? {
            let (gap, word) = (&text[read..span.start], &text[span.clone()]);
            let gap = if continued { gap.replacen('\n', "", 1) } else { gap.to_owned() };
            (read, continued) = (span.end, word == "\\");
            let plain = literal::unescape(word).unwrap_or_else(|| word.to_owned());
            let is_name = |key: &str| !key.is_empty() && !key.contains("{{") && is_key(key.trim());
            match plain.split_once('=').filter(|(key, _)| is_name(key)) {
                Some((key, value)) => {
                    pairs.insert(key.trim().into(), unquote(value.trim()).into());
                    rest.extend(gap.matches('\n').filter(|_| !rest.is_empty()).collect::<Vec<_>>());
                }
                None if rest.is_empty() && !continued => rest.push_str(word),
                None => rest.extend([gap.as_str(), if continued { "" } else { word }]),
            }
        }
        if !rest.is_empty() {
            rest.push_str(&text[read..]);
        }
        Ok(Self { pairs, rest })
    }
}

/// Splits at spaces that are outside quotes and template tags.
fn words(text: &str) -> Result<Vec<Range<usize>>> {
    let mut words = Vec::new();
    let (mut start, mut quote, mut open_tags, mut previous) = (0, None, 0_usize, ' ');
    for (at, c) in text.char_indices() {
        let mut remembered = c;
        match (previous, c) {
            ('\\', '"' | '\'') => {}
            (_, '"' | '\'') if quote.is_none() => quote = Some(c),
            _ if quote == Some(c) => quote = None,
            ('{', '{' | '%' | '#') if quote.is_none() => {
                (open_tags, remembered) = (open_tags + 1, ' ')
            }
            ('}' | '%' | '#', '}') if open_tags > 0 => {
                (open_tags, remembered) = (open_tags - 1, ' ')
            }
            (_, ' ' | '\n') if open_tags == 0 && quote.is_none() => {
                words.push(start..at);
                start = at + 1;
            }
            _ => {}
        }
        previous = remembered;
    }
    ensure!(quote.is_none() && open_tags == 0, "a quote or a template tag is never closed");
    words.push(start..text.len());
    words.retain(|word| !word.is_empty());
    Ok(words)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_keeps_its_spacing_and_loses_only_its_options() {
        let text = "chdir=/tmp A=1 echo  'x creates=y' creates=\"a b\"\nls \\\n -l\n";
        let parsed = KeyValues::parse(text, |key| ["chdir", "creates"].contains(&key)).unwrap();
        assert_eq!(parsed.rest, "A=1 echo  'x creates=y'\nls  -l\n");
        assert_eq!(parsed.pairs.get("creates").unwrap().to_string(), "a b");
    }
}
