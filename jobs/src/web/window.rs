//! The part of a log that a page shows.

use std::io;

use serde_json::{Value, json};

use super::message::{Reply, Request};
use crate::log::{Class, Item, Reader};

/// The most that one look at a log gives, so that a viewer costs the same however fast the log grows.
#[derive(Clone, Copy)]
pub struct Size {
    entries: usize,
    bytes: usize,
}

impl Size {
    pub const FULL: Self = Self { entries: 300, bytes: 128 << 10 };
    pub const SCREEN: Self = Self { entries: 60, bytes: 16 << 10 };
}

const ENTRY_BYTES: u64 = 32 << 10;

/// The entries from the number `after` and under the number `before` that pass the filters.
pub struct Wish<'a> {
    pub after: usize,
    before: Option<usize>,
    host: Option<&'a str>,
    only: Option<&'a str>,
}

pub struct Window {
    pub json: Value,
    /// The number of the last entry that did not fit.
    pub left_out: Option<usize>,
}

impl<'a> Wish<'a> {
    pub fn of(request: &'a Request) -> Result<Self, Reply> {
        Ok(Self {
            after: request.number("after")?.unwrap_or(0),
            before: request.number("before")?,
            host: request.parameter("host"),
            only: request.parameter("only"),
        })
    }

    /// It is for everything that has come since an earlier look.
    pub fn is_following(&self) -> bool {
        self.after > 0 && (self.before, self.host, self.only) == (None, None, None)
    }

    fn may_want(&self, item: Item) -> bool {
        let is_of_kind =
            |only| item.end.has_failed() || only == "changed" && item.end.has_changed();
        item.has_text()
            && self.only.is_none_or(is_of_kind)
            && self.host.is_none_or(|host| item.end.may_be_of(host))
    }

    /// The last entries that fit.
    pub fn window(&self, log: &Reader, size: Size) -> io::Result<Window> {
        let mut entries = Vec::new();
        let mut bytes = 0;
        let mut left_out = None;
        log.scan(self.after..self.before.unwrap_or(log.len), true, |item| {
            if !self.may_want(item) {
                return Ok(true);
            }
            if entries.len() >= size.entries || bytes >= size.bytes {
                left_out = Some(item.number);
                return Ok(false);
            }
            let entry = log.entry(item)?;
            let (text, is_cut) = log.text(item, ENTRY_BYTES)?;
            // The page makes its own headings.
            let is_heading = matches!(entry.class, Class::Step | Class::Start)
                || entry.class == Class::Play && !text.contains("no hosts matched");
            if !is_heading && self.host.is_none_or(|host| host == entry.host) {
                bytes += text.len();
                let status = entry.outcome.map(|outcome| outcome.status);
                entries.push(json!({ "number": item.number, "class": entry.class, "status": status, "play": entry.play, "task": entry.task, "text": text, "is_cut": is_cut }));
            }
            Ok(true)
        })?;
        entries.reverse();
        let json = json!({ "entries": entries, "has_earlier": left_out.is_some(), "end": log.len });
        Ok(Window { json, left_out })
    }
}
