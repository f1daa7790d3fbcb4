//! Text in the encoding that a task names, by Python's names for encodings.

use anyhow::{Context, Result, bail, ensure};

use crate::{bytes_of, text_from};

const BYTE_ORDER_MARK: char = '\u{feff}';

#[derive(Clone, Copy, PartialEq)]
enum Codec {
    Utf8,
    /// Each character up to this one is encoded as the single byte with the same number.
    Direct(char),
    Utf16 {
        is_big_endian: bool,
    },
    Table(&'static encoding_rs::Encoding),
}

pub struct Encoding<'a> {
    name: &'a str,
    codec: Codec,
    has_bom: bool,
}

impl<'a> Encoding<'a> {
    pub fn named(name: &'a str) -> Result<Self> {
        let key = name.to_lowercase().replace(['-', '_', ' '], "");
        let codec = match key.as_str() {
            "" | "utf8" | "u8" | "utf8sig" => Codec::Utf8,
            "ascii" | "usascii" => Codec::Direct('\x7f'),
            "latin1" | "latin" | "l1" | "iso88591" => Codec::Direct('\u{ff}'),
            "utf16" | "utf16le" => Codec::Utf16 { is_big_endian: false },
            "utf16be" => Codec::Utf16 { is_big_endian: true },
            other => Codec::Table(
                table(other).with_context(|| format!("the encoding {name} is not supported"))?,
            ),
        };
        Ok(Self { name, codec, has_bom: ["utf8sig", "utf16"].contains(&key.as_str()) })
    }

    pub fn encode(&self, text: &str) -> Result<Vec<u8>> {
        let marked: String =
            self.has_bom.then_some(BYTE_ORDER_MARK).into_iter().chain(text.chars()).collect();
        match self.codec {
            Codec::Utf8 => Ok(bytes_of(&marked)),
            Codec::Utf16 { is_big_endian } => {
                let bytes = if is_big_endian { u16::to_be_bytes } else { u16::to_le_bytes };
                Ok(marked.encode_utf16().flat_map(bytes).collect())
            }
            Codec::Direct(last) => text.chars().map(|c| self.direct_byte(c, last)).collect(),
            Codec::Table(table) => {
                let bytes = table.encode(text).0;
                // The library writes a substitute for a character that the table lacks.
                let is_exact = table.decode_without_bom_handling(&bytes).0 == text;
                ensure!(is_exact, "the text has a character that {} lacks", self.name);
                Ok(bytes.into_owned())
            }
        }
    }

    fn direct_byte(&self, c: char, last: char) -> Result<u8> {
        match (u8::try_from(c), bytes_of(c.encode_utf8(&mut [0; 4])).as_slice()) {
            (Ok(byte), _) if c <= last => Ok(byte),
            // A byte that was not text where it was read is written back as it was.
            (_, [byte]) => Ok(*byte),
            _ => bail!("the text has a character that {} lacks", self.name),
        }
    }

    /// Decodes `bytes`. Fails if encoding the text again would give different bytes, apart from a
    /// byte-order mark.
    pub fn decode(&self, bytes: &[u8]) -> Result<String> {
        let text = match self.codec {
            Codec::Utf8 => text_from(bytes),
            Codec::Direct('\x7f') => bytes.chunks(1).map(text_from).collect(),
            Codec::Direct(_) => bytes.iter().copied().map(char::from).collect(),
            Codec::Utf16 { is_big_endian } => {
                let is_marked_big = self.has_bom && bytes.starts_with(&[0xfe, 0xff]);
                let is_big = is_big_endian || is_marked_big;
                let table = if is_big { encoding_rs::UTF_16BE } else { encoding_rs::UTF_16LE };
                self.decode_by(table, bytes)?
            }
            Codec::Table(table) => {
                let text = self.decode_by(table, bytes)?;
                ensure!(
                    self.encode(&text)? == bytes,
                    "the file would not survive as {}",
                    self.name
                );
                text
            }
        };
        Ok(text.strip_prefix(BYTE_ORDER_MARK).filter(|_| self.has_bom).unwrap_or(&text).to_owned())
    }

    /// Like [`Self::decode`], but a byte that is not text is an error in every encoding.
    pub fn decode_strictly(&self, bytes: &[u8]) -> Result<String> {
        let is_text = match self.codec {
            Codec::Utf8 => str::from_utf8(bytes).is_ok(),
            Codec::Direct('\x7f') => bytes.is_ascii(),
            _ => true,
        };
        ensure!(is_text, "the file is not valid {}", self.name);
        self.decode(bytes)
    }

    fn decode_by(&self, table: &'static encoding_rs::Encoding, bytes: &[u8]) -> Result<String> {
        let text = table.decode_without_bom_handling_and_without_replacement(bytes);
        Ok(text.with_context(|| format!("the file is not valid {}", self.name))?.into_owned())
    }
}

/// The `encoding_rs` table for an encoding, but only if that table is the same as Python's. The web
/// standard uses some names, such as ISO-8859-9, for other tables.
fn table(key: &str) -> Option<&'static encoding_rs::Encoding> {
    let windows = key.strip_prefix("windows").or(key.strip_prefix("cp"));
    let label = match (key, windows, key.strip_prefix("iso8859")) {
        ("cp866" | "ibm866", ..) => "ibm866".into(),
        ("cp949", ..) => "euc-kr".into(),
        ("gbk" | "cp936", ..) => "gbk".into(),
        ("koi8r", ..) => "koi8-r".into(),
        ("macroman" | "macintosh", ..) => "macintosh".into(),
        ("latin2" | "latin3" | "latin4" | "latin6", ..) => key.into(),
        ("latin9", ..) => "iso-8859-15".into(),
        (_, Some(page), _) if page != "31j" => format!("windows-{page}"),
        (_, _, Some(part)) if !["9", "11"].contains(&part) => format!("iso-8859-{part}"),
        _ => return None,
    };
    encoding_rs::Encoding::for_label_no_replacement(label.as_bytes())
}
