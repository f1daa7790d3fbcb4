//! Any bytes as text and back, so that a file in a legacy encoding survives an edit.
//!
//! A byte that is not UTF-8 becomes one of the last 128 private-use characters.

const FIRST_STAND_IN: u32 = 0x10FF00;

fn stand_in(byte: u8) -> char {
    char::from_u32(FIRST_STAND_IN + u32::from(byte)).unwrap_or(char::REPLACEMENT_CHARACTER)
}

fn stands_for(c: char) -> Option<u8> {
    u8::try_from(u32::from(c).checked_sub(FIRST_STAND_IN)?).ok().filter(|byte| !byte.is_ascii())
}

/// The code point that Python has for `c`. It keeps a byte that is not UTF-8 as a lone surrogate.
pub(crate) fn python_surrogate(c: char) -> Option<u16> {
    stands_for(c).map(|byte| 0xDC00 + u16::from(byte))
}

pub fn text_from(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            match stands_for(c) {
                None => text.push(c),
                Some(_) => text.extend(c.encode_utf8(&mut [0; 4]).bytes().map(stand_in)),
            }
        }
        text.extend(chunk.invalid().iter().copied().map(stand_in));
    }
    text
}

pub fn bytes_of(text: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len());
    for c in text.chars() {
        match stands_for(c) {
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
        fn any_bytes_come_back(before: Vec<u8>, after: Vec<u8>) {
            let bytes = [&before, "é\u{10ff90}".as_bytes(), &after].concat();
            prop_assert_eq!(bytes_of(&text_from(&bytes)), bytes);
        }
    }
}
