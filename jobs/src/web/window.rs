//! The part of a log that a page shows.

use std::io;

use serde_json::{Value, json};

use super::error::ApiError;
use super::request::Request;
use crate::log::{Class, EntryLocation, Reader};

/// The most that one request for a log returns, so that a viewer costs the same however fast the
/// log grows.
#[derive(Clone, Copy)]
pub struct WindowSize {
    entries: usize,
    bytes: usize,
}

impl WindowSize {
    pub const FULL: Self = Self { entries: 300, bytes: 128 << 10 };
    pub const SCREEN: Self = Self { entries: 60, bytes: 16 << 10 };
}

const MAX_ENTRY_BYTES: u64 = 32 << 10;

/// Selects the entries whose numbers are in `after..before` and that pass the filters.
pub struct WindowQuery<'a> {
    pub after: usize,
    before: Option<usize>,
    host: Option<&'a str>,
    only: Option<&'a str>,
}

pub struct Window {
    pub json: Value,
    /// The number of the last entry that did not fit.
    pub last_omitted: Option<usize>,
}

impl<'a> WindowQuery<'a> {
    pub fn from_request(request: &'a Request) -> Result<Self, ApiError> {
        Ok(Self {
            after: request.number("after")?.unwrap_or(0),
            before: request.number("before")?,
            host: request.parameter("host"),
            only: request.parameter("only"),
        })
    }

    /// Whether this asks for everything that was added since an earlier poll, with no filter.
    pub fn is_following(&self) -> bool {
        self.after > 0 && (self.before, self.host, self.only) == (None, None, None)
    }

    fn may_match(&self, location: EntryLocation) -> bool {
        let has_status =
            |only| location.end.has_failed() || only == "changed" && location.end.has_changed();
        location.has_text()
            && self.only.is_none_or(has_status)
            && self.host.is_none_or(|host| location.end.may_be_from_host(host))
    }

    /// The newest matching entries that fit in `size`.
    pub fn window(&self, log: &Reader, size: WindowSize) -> io::Result<Window> {
        let mut entries = Vec::new();
        let mut bytes = 0;
        let mut last_omitted = None;
        log.scan(self.after..self.before.unwrap_or(log.len), true, |location| {
            if !self.may_match(location) {
                return Ok(true);
            }
            if entries.len() >= size.entries || bytes >= size.bytes {
                last_omitted = Some(location.number);
                return Ok(false);
            }
            let entry = log.entry(location)?;
            let (text, is_truncated) = log.text(location, MAX_ENTRY_BYTES)?;
            // The page makes its own headings.
            let is_heading = matches!(entry.class, Class::Step | Class::Start)
                || entry.class == Class::Play && !text.contains("no hosts matched");
            if !is_heading && self.host.is_none_or(|host| host == entry.host) {
                bytes += text.len();
                let status = entry.outcome.map(|outcome| outcome.status);
                entries.push(json!({
                    "number": location.number,
                    "class": entry.class,
                    "status": status,
                    "play": entry.play,
                    "task": entry.task,
                    "text": text,
                    "is_cut": is_truncated,
                }));
            }
            Ok(true)
        })?;
        entries.reverse();
        let json =
            json!({ "entries": entries, "has_earlier": last_omitted.is_some(), "end": log.len });
        Ok(Window { json, last_omitted })
    }
}
