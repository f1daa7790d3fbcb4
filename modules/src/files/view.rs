//! The text that `lineinfile`, `blockinfile` and `replace` match their patterns against.

use anyhow::{Context, Result};
use muster_inventory::regex::Regex;
use muster_inventory::{Encoding, bytes_of, text_from};
use muster_values::text::is_line_end;

use super::{TextFile, bytewise};
use crate::Call;
use crate::arguments::NamedText;

/// How a file's bytes become the text that a module edits.
pub(super) enum View<'a> {
    /// Each byte is one character.
    Bytes,
    /// The file is decoded, and a byte that is not text stays as it is.
    Lenient(Encoding<'a>),
    /// The file is decoded, and must be all text.
    Strict(Encoding<'a>),
}

impl<'a> View<'a> {
    /// The view of `lineinfile` and `blockinfile`.
    pub fn of_lines(call: &Call<'_>, encoding: &'a str) -> Result<Self> {
        let is_text = call.release().edits_files_as_text();
        Ok(if is_text { Self::Strict(Encoding::named(encoding)?) } else { Self::Bytes })
    }

    /// The view of `replace`.
    pub fn of_whole(call: &Call<'_>, encoding: &'a str) -> Result<Self> {
        let encoding = Encoding::named(encoding)?;
        let is_text = call.release().edits_files_as_text();
        Ok(if is_text { Self::Strict(encoding) } else { Self::Lenient(encoding) })
    }

    pub fn read(&self, file: &TextFile) -> Result<String> {
        let bytes = bytes_of(file.or_empty());
        let decoded = match self {
            Self::Bytes => Ok(bytewise::split(file.or_empty())),
            Self::Lenient(encoding) => encoding.decode(&bytes),
            Self::Strict(encoding) => encoding.decode_strictly(&bytes),
        };
        decoded.with_context(|| format!("cannot read {}", file.info.path))
    }

    /// Like [`Self::read`], but a strict view has `\n` for every line end, as Python's text files do.
    pub fn read_with_plain_line_ends(&self, file: &TextFile) -> Result<String> {
        let text = self.read(file)?;
        Ok(match self {
            Self::Strict(_) => text.replace("\r\n", "\n").replace('\r', "\n"),
            _ => text,
        })
    }

    /// The content that the file gets if its text is edited from `old` to `new`. A file whose text
    /// is the same keeps its bytes.
    pub fn content(&self, file: &TextFile, old: &str, new: &str) -> Result<String> {
        Ok(match self {
            _ if old == new => file.or_empty().into(),
            Self::Bytes => bytewise::join(new),
            Self::Lenient(encoding) | Self::Strict(encoding) => text_from(&encoding.encode(new)?),
        })
    }

    /// An argument in the form of this view's text.
    pub fn text(&self, argument: &str) -> String {
        if matches!(self, Self::Bytes) { bytewise::split(argument) } else { argument.into() }
    }

    pub fn regex(&self, argument: NamedText<'_>) -> Result<Option<Regex>> {
        if matches!(self, Self::Bytes) { bytewise::regex(argument) } else { argument.regex() }
    }

    /// Splits `text` as Python's `splitlines` does, and keeps the line ends. Characters have more
    /// kinds of line end than bytes.
    pub fn split_lines(&self, text: &str) -> Vec<String> {
        let ends_line = |c: char| match self {
            Self::Bytes => matches!(c, '\n' | '\r'),
            _ => is_line_end(c),
        };
        let mut lines: Vec<String> = Vec::new();
        for piece in text.split_inclusive(ends_line) {
            match lines.last_mut() {
                Some(last) if piece == "\n" && last.ends_with('\r') => last.push('\n'),
                _ => lines.push(piece.into()),
            }
        }
        lines
    }
}
