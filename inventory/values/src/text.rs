//! Reads and decodes text files. All files that a person saved are decoded here.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use encoding_rs::{DecoderResult, Encoding, UTF_8};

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

/// Reads a file and [`decode`]s it.
pub fn read_text(path: &Path) -> Result<String> {
    decode(&read_bytes(path)?, &path.display().to_string())
}

/// Decodes UTF-8, or the encoding that a byte order mark declares. The result has no byte order
/// mark, and its lines end in `\n`.
///
/// # Errors
/// If the bytes are not text in such an encoding. The error gives `name` and the line.
pub fn decode(bytes: &[u8], name: &str) -> Result<String> {
    let mut decoder = UTF_8.new_decoder();
    let capacity = decoder.max_utf8_buffer_length_without_replacement(bytes.len());
    let mut text = String::with_capacity(capacity.with_context(|| format!("{name} is too large"))?);
    let (outcome, _) = decoder.decode_to_string_without_replacement(bytes, &mut text, true);
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let location = |before: &str| format!("{name}:{}", before.matches('\n').count() + 1);
    // UTF-16 without a byte order mark is often valid UTF-8, but is full of NUL bytes.
    if let Some((before, _)) = text.split_once('\0') {
        bail!(
            "{}: this line has a NUL byte, so the file is not text; save it as UTF-8",
            location(before)
        );
    }
    // The decoder stops at the first bad byte.
    ensure!(
        outcome == DecoderResult::InputEmpty,
        "{}: the file is not valid {} at this line; save it as UTF-8",
        location(&text),
        decoder.encoding().name()
    );
    Ok(text)
}

/// Whether a byte order mark declares UTF-16.
pub fn is_utf16(bytes: &[u8]) -> bool {
    Encoding::for_bom(bytes).is_some_and(|(encoding, _)| encoding != UTF_8)
}

/// `text` with a capital first letter, and the rest as it is.
pub fn upper_first(text: &str) -> String {
    let mut chars = text.chars();
    chars.next().into_iter().flat_map(char::to_uppercase).chain(chars).collect()
}

/// Whether `text` is a valid variable name.
pub fn is_identifier(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Removes one pair of single or double quotes from around `text`.
pub fn unquote(text: &str) -> &str {
    ['"', '\'']
        .iter()
        .find_map(|&quote| text.strip_prefix(quote)?.strip_suffix(quote))
        .unwrap_or(text)
}

/// Whether Python's `str.splitlines` ends a line at `c`.
pub fn is_line_end(c: char) -> bool {
    matches!(c, '\n'..='\r' | '\x1c'..='\x1e' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

/// Whether `text` has `{{`, `{%` or `{#`, which mark text that is still to be evaluated.
pub fn has_tags(text: &str) -> bool {
    text.match_indices('{').any(|(at, _)| text[at + 1..].starts_with(['{', '%', '#']))
}

/// Describes a character in `text` that looks like syntax but is not, such as a smart quote from a
/// word processor or web page.
pub fn lookalike(text: &str) -> Option<&'static str> {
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

/// Describes a mistake that copying from a web page or a chat has left in a line of YAML.
pub(crate) fn pasting_mistake(line: &str) -> Option<&'static str> {
    let content = line.trim_start_matches([' ', '\t']);
    if line.starts_with("```") {
        Some("a Markdown code fence is not part of the file; remove it")
    } else if line.starts_with("//") {
        Some("`//` does not start a comment in JSON or YAML; remove the line")
    } else if content.is_empty() || content.starts_with('#') {
        None
    } else if line.trim_start_matches(' ').starts_with('\t') {
        Some("YAML cannot be indented with a tab; use spaces")
    } else {
        lookalike(line)
    }
}

/// Adds the first pasting mistake in `text` to the error from parsing it as YAML. A parser often
/// fails some lines after such a mistake, with a message that does not point to it.
pub fn with_likely_cause(error: Error, text: &str) -> Error {
    let mut lines = text.lines().zip(1..);
    match lines.find_map(|(line, number): (&str, usize)| Some((number, pasting_mistake(line)?))) {
        Some((number, cause)) => anyhow!("{error:#} (line {number}: {cause})"),
        None => error,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_encoding_and_line_ending_reads_the_same() {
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
    fn invalid_text_is_refused_with_its_line() {
        let saved: [(&[u8], usize); 7] = [
            (b"# caf\xe9\na\n", 1),
            (b"a\r\nb=caf\xe9\r\n", 2),
            (b"\xef\xbf\xbd\ra\r\xe9", 3),
            (b"a\0=\0", 1),
            (b"\xff\xfea\0\n\0b", 2),
            (b"\xfe\xff\0\n\xd8\0\0a", 2),
            (b"\xff\xfe\0\0a\0\0\0", 1),
        ];
        for (bytes, line) in saved {
            let error = decode(bytes, "f").unwrap_err().to_string();
            assert!(error.starts_with(&format!("f:{line}: ")), "{error}");
            assert!(error.ends_with("save it as UTF-8"), "{error}");
        }
    }

    #[test]
    fn endless_input_is_refused() {
        assert!(read_limited(std::io::repeat(b'a')).is_err());
    }
}
