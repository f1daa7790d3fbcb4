//! Regular expressions that match bytes, as those of `lineinfile` and `blockinfile` do in Ansible.
//!
//! `.` is then one byte, and `\w`, `\s` and `(?i)` know only ASCII.

use anyhow::{Context, Result};
use muster_inventory::regex::{self, Flags, Regex};
use muster_inventory::{bytes_of, text_from};

use crate::arguments::NamedText;

/// Converts `text` so that it has one character for each byte. Bytes outside ASCII become
/// characters that belong to no character class.
pub(super) fn split(text: &str) -> String {
    if text.is_ascii() {
        text.to_owned()
    } else {
        bytes_of(text).chunks(1).map(text_from).collect()
    }
}

/// Undoes [`split`].
pub(super) fn join(text: &str) -> String {
    text_from(&bytes_of(text))
}

/// Compiles an argument as a pattern for text that [`split`] has converted.
pub(super) fn regex(argument: NamedText<'_>) -> Result<Option<Regex>> {
    let compile = |pattern| regex::compile(&with_plain_bytes(&split(pattern)), Flags::default());
    argument.text.map(compile).transpose().context(argument.name)
}

/// Writes `\x80` to `\xff` as the characters that stand for those bytes.
pub(super) fn with_plain_bytes(pattern: &str) -> String {
    let mut plain = String::new();
    let mut rest = pattern;
    while let Some((before, after)) = rest.split_once('\\') {
        plain.push_str(before);
        let digits = after.strip_prefix('x').and_then(|digits| digits.get(..2));
        let byte = digits.and_then(|digits| u8::from_str_radix(digits, 16).ok());
        if let Some(byte) = byte.filter(|byte| !byte.is_ascii()) {
            plain.push_str(&text_from(&[byte]));
            rest = &after[3..];
        } else {
            let mut chars = after.chars();
            plain.push('\\');
            plain.extend(chars.next());
            rest = chars.as_str();
        }
    }
    plain + rest
}
