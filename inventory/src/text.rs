//! The one place where bytes that a person saved become text.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};

use crate::limits;

/// Reads to the end, unless there is more than the size limit.
pub fn read_limited(reader: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(limits::FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() <= limits::FILE_BYTES,
        "it is larger than the limit of {} MB",
        limits::FILE_BYTES >> 20
    );
    Ok(bytes)
}

/// Reads a file, unless it is over the size limit.
pub fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    File::open(path)
        .map_err(anyhow::Error::from)
        .and_then(read_limited)
        .with_context(|| format!("cannot read {}", path.display()))
}

/// Reads a UTF-8 or UTF-16 file as text with `\n` line ends and no byte order mark.
pub fn read_text(path: &Path) -> Result<String> {
    decode(&read_bytes(path)?, &path.display().to_string())
}

pub(crate) fn decode(bytes: &[u8], name: &str) -> Result<String> {
    let text = match bytes {
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes, name)?,
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes, name)?,
        [1..=255, 0, 1..=255, 0, ..] => utf16(bytes, u16::from_le_bytes, name)?,
        [0, 1..=255, 0, 1..=255, ..] => utf16(bytes, u16::from_be_bytes, name)?,
        _ => utf8(bytes, name)?,
    };
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    if let Some(index) = text.lines().position(|line| line.contains('\0')) {
        return Err(anyhow!("{name}:{}: this is not text: it has a NUL byte", index + 1));
    }
    Ok(text)
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16, name: &str) -> Result<String> {
    let (pairs, odd) = bytes.as_chunks();
    char::decode_utf16(pairs.iter().copied().map(unit))
        .collect::<Result<String, _>>()
        .ok()
        .filter(|_| odd.is_empty())
        .with_context(|| format!("{name}: this is broken UTF-16; save the file as UTF-8"))
}

/// A legacy encoding cannot be told from another, so it is accepted only where it cannot matter: in comment lines.
fn utf8(bytes: &[u8], name: &str) -> Result<String> {
    let mut text = String::with_capacity(bytes.len());
    for (index, line) in bytes.split_inclusive(|&byte| byte == b'\n').enumerate() {
        match str::from_utf8(line) {
            Ok(line) => text.push_str(line),
            Err(_) if matches!(line.trim_ascii_start(), [b'#' | b';', ..]) => {
                text.push_str(&String::from_utf8_lossy(line));
            }
            Err(_) => {
                return Err(anyhow!(
                    "{name}:{}: this line is not UTF-8; save the file as UTF-8",
                    index + 1
                ));
            }
        }
    }
    Ok(text)
}

/// `text` with a capital first letter, and the rest as it is.
pub fn upper_first(text: &str) -> String {
    let mut chars = text.chars();
    chars.next().into_iter().flat_map(char::to_uppercase).chain(chars).collect()
}

/// Whether it can be a variable's name.
pub fn is_identifier(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Names what a word processor or web page has put into `text` that looks like syntax and is not.
pub(crate) fn lookalike(text: &str) -> Option<&'static str> {
    if text.is_ascii() {
        None
    } else if text.split([' ', '=']).any(|word| word.starts_with(['“', '”', '‘', '’', '„']))
    {
        Some("typographic (smart) quotes do not quote anything; use \" or '")
    } else if text.contains(['\u{a0}', '\u{202f}', '\u{200b}', '\u{feff}']) {
        Some("a no-break or invisible space does not separate anything; use a plain space")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_saving_reads_the_same() {
        let units = || "\u{feff}é=1\r\nb\r\n".encode_utf16();
        let saved: [Vec<u8>; 4] = [
            "\u{feff}é=1\r\nb\r\n".into(),
            "é=1\rb\r".into(),
            units().flat_map(u16::to_le_bytes).collect(),
            units().flat_map(u16::to_be_bytes).collect(),
        ];
        for bytes in saved {
            assert_eq!(decode(&bytes, "f").unwrap(), "é=1\nb\n");
        }
    }

    #[test]
    fn latin1_is_refused_by_line_except_in_comments() {
        assert!(decode(b"# caf\xe9\na\n", "f").is_ok());
        let error = decode(b"a\nb=caf\xe9\n", "f").unwrap_err().to_string();
        assert!(error.starts_with("f:2: "), "{error}");
    }

    #[test]
    fn endless_input_is_refused() {
        assert!(read_limited(std::io::repeat(b'a')).is_err());
    }
}
