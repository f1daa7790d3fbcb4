//! The wire format of requests and replies; `serve.sh` is its other end.

use memchr::memmem;

/// One line, with no single quote, that `printf %b` turns back into `bytes`.
pub fn escape(bytes: &[u8]) -> String {
    let mut line = String::with_capacity(bytes.len());
    for &byte in bytes {
        match byte {
            b'\\' => line += r"\\",
            b'\n' => line += r"\n",
            b'\'' => line += r"\0047",
            b' '..=b'~' => line.push(char::from(byte)),
            _ => line += &format!(r"\0{byte:03o}"),
        }
    }
    line
}

/// A shell word on one line whose value is `text`, except that trailing line breaks may differ.
pub fn word(text: &str) -> String {
    // Any other byte may be part of a character to some shell in some locale.
    if text.bytes().all(|byte| matches!(byte, b'\n' | b' '..=b'~')) {
        muster_tasks::quote(text).replace('\n', r#"'"$_m_newline"'"#)
    } else {
        format!(r#""$(printf %b '{}')$_m_newline""#, escape(text.as_bytes()))
    }
}

/// Collects what one stream carries between a request's two marks.
pub struct Frame {
    opening: Vec<u8>,
    closing: Vec<u8>,
    trailer_length: usize,
    buffer: Vec<u8>,
    opened: bool,
    closed_at: Option<usize>,
}

impl Frame {
    /// `trailer_length` bytes follow the closing mark.
    pub fn new(mark: &str, trailer_length: usize) -> Self {
        Self {
            opening: format!("{mark}<").into(),
            closing: format!("{mark}>").into(),
            trailer_length,
            buffer: Vec::new(),
            opened: false,
            closed_at: None,
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        // A mark may straddle two pieces.
        let mut unsearched = self.buffer.len().saturating_sub(self.closing.len());
        self.buffer.extend_from_slice(bytes);
        if !self.opened {
            let Some(at) = memmem::find(&self.buffer, &self.opening) else {
                self.buffer.drain(..unsearched);
                return;
            };
            self.buffer.drain(..at + self.opening.len());
            self.opened = true;
            unsearched = 0;
        }
        if self.closed_at.is_none() {
            let found = memmem::find(&self.buffer[unsearched..], &self.closing);
            self.closed_at = found.map(|at| unsearched + at);
        }
    }

    /// The part of the body that has arrived. Until the frame is closed, it may end in a part of
    /// the closing mark.
    pub fn body(&self) -> &[u8] {
        let length = if self.opened { self.buffer.len() } else { 0 };
        &self.buffer[..self.closed_at.unwrap_or(length)]
    }

    /// The bytes after the closing mark, or `None` until the frame is complete.
    pub fn trailer(&self) -> Option<&[u8]> {
        let start = self.closed_at? + self.closing.len();
        self.buffer.get(start..start + self.trailer_length)
    }

    /// Whether `bytes` came after the trailer.
    pub fn is_followed_by(&self, bytes: &[u8]) -> bool {
        let rest = self.closed_at.and_then(|at| self.buffer.get(at + self.closing.len()..));
        rest.is_some_and(|rest| memmem::find(rest, bytes).is_some())
    }

    pub fn size(&self) -> usize {
        self.buffer.len()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn the_body_survives_any_noise_and_any_cuts(
            before: Vec<u8>, body: Vec<u8>, after: Vec<u8>, piece in 1..40usize,
        ) {
            let wire = [&before[..], b"0123abcd<", &body, b"0123abcd>007", &after].concat();
            let mut frame = Frame::new("0123abcd", 3);
            wire.chunks(piece).for_each(|bytes| frame.push(bytes));
            prop_assert_eq!(frame.body(), body);
            prop_assert_eq!(frame.trailer(), Some(&b"007"[..]));
        }
    }
}
