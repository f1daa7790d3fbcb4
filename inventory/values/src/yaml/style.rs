//! Which quotes a piece of text needs, by libyaml's rules.

use super::scalar;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Quotes {
    None,
    Single,
    Double,
}

pub(super) fn is_break(c: char) -> bool {
    matches!(c, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

pub(super) fn is_printable(c: char) -> bool {
    matches!(c, '\n' | ' '..='~' | '\u{a0}'..='\u{fffd}') && c != '\u{feff}'
}

pub(super) fn quotes_for(text: &str, in_flow: bool) -> Quotes {
    let mut pairs = text.chars().zip(text.chars().skip(1));
    let space_meets_break = pairs
        .any(|(left, right)| (left == ' ' && is_break(right)) || (is_break(left) && right == ' '));
    if space_meets_break || !text.chars().all(is_printable) {
        Quotes::Double
    } else if scalar::reads_as_text(text) && !looks_like_syntax(text, in_flow) {
        Quotes::None
    } else {
        Quotes::Single
    }
}

fn looks_like_syntax(text: &str, in_flow: bool) -> bool {
    let first_word = text.split(' ').next().unwrap_or_default();
    text.starts_with(|c| " #,[]{}&*!|>'\"%@`".contains(c))
        || ["---", "..."].iter().any(|marker| text.starts_with(marker))
        || matches!(first_word, "-" | "?")
        || text.ends_with([' ', ':'])
        || text.contains(": ")
        || text.contains(" #")
        || text.contains(is_break)
        || (in_flow && text.contains([',', '?', '[', ']', '{', '}', ':']))
}

/// How `c` is written between double quotes, if not as itself.
pub(super) fn escape(c: char) -> Option<String> {
    let letter = match c {
        '\0' => '0',
        '\x07' => 'a',
        '\x08' => 'b',
        '\t' => 't',
        '\n' => 'n',
        '\x0b' => 'v',
        '\x0c' => 'f',
        '\r' => 'r',
        '\x1b' => 'e',
        '\u{85}' => 'N',
        '\u{2028}' => 'L',
        '\u{2029}' => 'P',
        '"' | '\\' => c,
        _ if is_printable(c) => return None,
        ..='\u{ff}' => return Some(format!("\\x{:02X}", u32::from(c))),
        ..='\u{ffff}' => return Some(format!("\\u{:04X}", u32::from(c))),
        _ => return Some(format!("\\U{:08X}", u32::from(c))),
    };
    Some(format!("\\{letter}"))
}
