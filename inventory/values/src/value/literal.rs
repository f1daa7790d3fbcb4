//! Python literals, which are how INI inventories and template results get their types.

use super::{Map, Value};
use crate::limits;

/// Reads `text` as Python's `ast.literal_eval` does. Returns `None` if it is not a literal, and so
/// stays text.
pub fn python(text: &str) -> Option<Value> {
    Reader { rest: text, json_words: false }.read_all()
}

/// Like [`python`], but also accepts JSON's `true`, `false` and `null`.
pub fn python_or_json(text: &str) -> Option<Value> {
    Reader { rest: text, json_words: true }.read_all()
}

struct Reader<'a> {
    rest: &'a str,
    json_words: bool,
}

impl Reader<'_> {
    fn read_all(mut self) -> Option<Value> {
        let value = self.item_or_tuple(0)?;
        self.skip_blanks();
        self.rest.is_empty().then_some(value)
    }

    fn skip_blanks(&mut self) {
        self.rest = self.rest.trim_ascii_start();
        while self.rest.starts_with('#') {
            self.rest =
                self.rest.split_once('\n').map_or("", |(_, after)| after).trim_ascii_start();
        }
    }

    fn eat(&mut self, token: char) -> bool {
        self.skip_blanks();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn at_close(&mut self) -> bool {
        self.skip_blanks();
        self.rest.is_empty() || self.rest.starts_with([')', ']', '}'])
    }

    fn item_or_tuple(&mut self, depth: usize) -> Option<Value> {
        let first = self.item(depth)?;
        if !self.eat(',') {
            return Some(first);
        }
        let rest = self.separated(|reader| reader.item(depth))?;
        Some(Value::tuple([first].into_iter().chain(rest)))
    }

    fn separated<T>(&mut self, mut read: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while !self.at_close() {
            items.push(read(self)?);
            if !self.eat(',') {
                break;
            }
        }
        Some(items)
    }

    fn item(&mut self, depth: usize) -> Option<Value> {
        if depth >= limits::NESTING {
            return None;
        }
        let (value, close) = if self.eat('[') {
            (self.separated(|reader| reader.item(depth + 1))?.into(), ']')
        } else if self.eat('(') {
            (if self.at_close() { Value::tuple([]) } else { self.item_or_tuple(depth + 1)? }, ')')
        } else if self.eat('{') {
            (Map::from_iter(self.separated(|reader| reader.entry(depth + 1))?).into(), '}')
        } else {
            return self.scalar();
        };
        self.eat(close).then_some(value)
    }

    fn entry(&mut self, depth: usize) -> Option<(Value, Value)> {
        let key = self.item(depth).filter(|key| !matches!(key, Value::List(_) | Value::Map(_)))?;
        self.eat(':').then_some(())?;
        Some((key, self.item(depth)?))
    }

    fn scalar(&mut self) -> Option<Value> {
        if self.string_prefix().is_some() {
            let mut text = String::new();
            while let Some(prefix) = self.string_prefix() {
                text.push_str(&self.string(prefix)?);
                self.skip_blanks();
            }
            return Some(text.into());
        }
        let negative = self.eat('-');
        let signed = negative || self.eat('+');
        self.skip_blanks();
        let mut previous = ' ';
        let end = self.rest.find(|c: char| {
            let exponent_sign =
                matches!((std::mem::replace(&mut previous, c), c), ('e' | 'E', '+' | '-'));
            !(c.is_alphanumeric() || matches!(c, '_' | '.') || exponent_sign)
        });
        let (word, rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        self.rest = rest;
        match (word, signed, self.json_words) {
            ("True", false, _) | ("true", false, true) => Some(true.into()),
            ("False", false, _) | ("false", false, true) => Some(false.into()),
            ("None", false, _) | ("null", false, true) => Some(Value::Null),
            _ => number(word, if negative { -1 } else { 1 }),
        }
    }

    /// If a string starts here, returns the length of its prefix (`r`, `u`, `b` or none).
    fn string_prefix(&self) -> Option<usize> {
        match self.rest.as_bytes() {
            [b'\'' | b'"', ..] => Some(0),
            [b'r' | b'R' | b'u' | b'U' | b'b' | b'B', b'\'' | b'"', ..] => Some(1),
            _ => None,
        }
    }

    fn string(&mut self, prefix: usize) -> Option<String> {
        let (prefix, rest) = self.rest.split_at(prefix);
        let quote =
            ["'''", "\"\"\"", "'", "\""].into_iter().find(|quote| rest.starts_with(quote))?;
        let rest = rest.strip_prefix(quote)?;
        let mut chars = rest.char_indices();
        let end = loop {
            match chars.next()? {
                (_, '\\') => drop(chars.next()),
                (_, '\n') if quote.len() == 1 => return None,
                (at, _) if rest[at..].starts_with(quote) => break at,
                _ => {}
            }
        };
        self.rest = &rest[end + quote.len()..];
        if prefix.eq_ignore_ascii_case("r") {
            Some(rest[..end].to_owned())
        } else {
            unescape(&rest[..end])
        }
    }
}

fn number(word: &str, sign: i8) -> Option<Value> {
    if !word.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
        return None;
    }
    let radix = match word.as_bytes() {
        [b'0', b'x' | b'X', ..] => 16,
        [b'0', b'o' | b'O', ..] => 8,
        [b'0', b'b' | b'B', ..] => 2,
        _ => 10,
    };
    let underscores_are_valid = word.match_indices('_').all(|(at, _)| {
        word[at + 1..].starts_with(|c: char| c.is_digit(radix))
            && (radix != 10 || word[..at].ends_with(|c: char| c.is_ascii_digit()))
    });
    let digits =
        underscores_are_valid.then(|| word[if radix == 10 { 0 } else { 2 }..].replace('_', ""))?;
    if radix == 10 && digits.contains(['.', 'e', 'E']) {
        return digits.parse::<f64>().ok().map(|number| Value::Float(number * f64::from(sign)));
    }
    let number =
        Value::parse_integer(&format!("{}{digits}", if sign < 0 { "-" } else { "" }), radix)?;
    let has_leading_zero = radix == 10 && digits.starts_with('0') && number.is_true();
    (!has_leading_zero).then_some(number)
}

/// Applies Python's backslash escapes. Unknown ones stay as written; `None` means a malformed one.
pub(crate) fn unescape(text: &str) -> Option<String> {
    let mut out = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('\\') {
        out.push_str(before);
        let parse_code_point = |skip: usize, length: usize, radix| {
            let code = u32::from_str_radix(after.get(skip..skip + length)?, radix).ok()?;
            Some((Some(char::from_u32(code)?), skip + length))
        };
        let (c, used) = match after.chars().next() {
            Some('\n') => (None, 1),
            Some(c @ ('\\' | '\'' | '"')) => (Some(c), 1),
            Some('a') => (Some('\x07'), 1),
            Some('b') => (Some('\x08'), 1),
            Some('f') => (Some('\x0c'), 1),
            Some('n') => (Some('\n'), 1),
            Some('r') => (Some('\r'), 1),
            Some('t') => (Some('\t'), 1),
            Some('v') => (Some('\x0b'), 1),
            Some('x') => parse_code_point(1, 2, 16)?,
            Some('u') => parse_code_point(1, 4, 16)?,
            Some('U') => parse_code_point(1, 8, 16)?,
            Some('0'..='7') => {
                parse_code_point(0, after.chars().take(3).take_while(|c| c.is_digit(8)).count(), 8)?
            }
            _ => (Some('\\'), 0),
        };
        out.extend(c);
        rest = &after[used..];
    }
    Some(out + rest)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::print::Repr;

    #[test]
    fn literals_are_read_as_python_reads_them() {
        for (text, expected) in [
            ("1_000 # note", "1000"),
            ("- 0x1f", "-31"),
            ("00", "0"),
            ("01.5e-1", "0.15"),
            ("1,", "(1,)"),
            ("{'a': [(), None,], 2: r'\\n' '\\x41\\q'}", "{'a': [(), None], 2: '\\\\nA\\\\q'}"),
        ] {
            assert_eq!(Repr(&python(text).unwrap()).to_string(), expected);
        }
    }

    #[test]
    fn everything_else_stays_text() {
        let deep = "[".repeat(100_000);
        for text in [
            "", "0644", "1.2.3", "1_", "true", "[a]", "'a", "1 2", "--1", "-True", "0x", "é", ".",
            &deep,
        ] {
            assert_eq!(python(text), None, "{text}");
        }
    }
}
