//! Converts any bytes to text and back, so that a file in a legacy encoding survives an edit.
//!
//! A byte that is not UTF-8 becomes one of the last 128 private-use characters.

const PLACEHOLDER_BASE: u32 = 0x10FF00;
/// The first byte of every placeholder in UTF-8. Text that lacks it is copied whole.
const PLACEHOLDER_START: u8 = 0xF4;

fn placeholder_for(byte: u8) -> char {
    char::from_u32(PLACEHOLDER_BASE + u32::from(byte)).unwrap_or(char::REPLACEMENT_CHARACTER)
}

fn original_byte(c: char) -> Option<u8> {
    u8::try_from(u32::from(c).checked_sub(PLACEHOLDER_BASE)?).ok().filter(|byte| !byte.is_ascii())
}

/// If `c` is the placeholder for a byte that is not UTF-8, returns the lone surrogate that Python
/// uses for that byte.
pub(crate) fn python_surrogate(c: char) -> Option<u16> {
    original_byte(c).map(|byte| 0xDC00 + u16::from(byte))
}

pub fn text_from(bytes: &[u8]) -> String {
    if let Ok(text) = str::from_utf8(bytes)
        && !bytes.contains(&PLACEHOLDER_START)
    {
        return text.to_owned();
    }
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            match original_byte(c) {
                None => text.push(c),
                Some(_) => text.extend(c.encode_utf8(&mut [0; 4]).bytes().map(placeholder_for)),
            }
        }
        text.extend(chunk.invalid().iter().copied().map(placeholder_for));
    }
    text
}

pub fn bytes_of(text: &str) -> Vec<u8> {
    if !text.as_bytes().contains(&PLACEHOLDER_START) {
        return text.into();
    }
    let mut bytes = Vec::with_capacity(text.len());
    for c in text.chars() {
        match original_byte(c) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend(c.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    bytes
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn any_bytes_survive_a_round_trip(before: Vec<u8>, after: Vec<u8>) {
            let bytes = [&before, "é\u{10ff90}".as_bytes(), &after].concat();
            prop_assert_eq!(bytes_of(&text_from(&bytes)), bytes);
        }

        #[test]
        fn valid_text_survives_a_round_trip(text in "[aé\u{10ff90}\u{10fe00}]{0,4}") {
            prop_assert_eq!(bytes_of(&text_from(text.as_bytes())), text.as_bytes());
        }
    }
}
