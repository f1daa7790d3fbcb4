//! The part of a log that a page shows.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::Web;
use super::message::{Answer, JSON, Reply, Request};
use crate::lock;
use crate::log::Class;

/// What one look at a log gives, so that a viewer costs the same however fast the log grows.
const WINDOW_ENTRIES: usize = 300;
const WINDOW_BYTES: usize = 128 << 10;
const ENTRY_BYTES: u64 = 32 << 10;
const SHARED_FOR: Duration = Duration::from_millis(500);

/// A full window on the end of a running job's log, which serves all who follow that log.
pub(super) struct Shared {
    run: i64,
    made: Instant,
    /// The number of the last entry that did not fit.
    left_out: usize,
    json: String,
}

impl Web {
    /// The last entries that fit, from the number `after` and under the number `before`.
    pub(super) fn log_window(&self, request: &Request, word: &str) -> Answer {
        let (host, only) = (request.parameter("host"), request.parameter("only"));
        let (run, after, before) =
            (self.run(word)?, request.number("after")?.unwrap_or(0), request.number("before")?);
        let is_following = !run.status.is_over() && (host, only, before) == (None, None, None);
        let serves = |shared: &&Shared| {
            is_following
                && shared.run == run.id
                && after <= shared.left_out
                && shared.made.elapsed() < SHARED_FOR
        };
        if let Some(shared) = lock(&self.window).as_ref().filter(serves) {
            return Ok(Reply::new(JSON, shared.json.clone()));
        }
        let log = self.log(word)?;
        let (mut entries, mut bytes, mut left_out) = (Vec::<Value>::new(), 0, None);
        log.scan(after..before.unwrap_or(log.len), true, |item| {
            let is_wanted = only.is_none_or(|only| item.end.has_failed() || only == "changed" && item.end.has_changed());
            if !is_wanted || !item.has_text() || host.is_some_and(|host| !item.end.may_be_of(host)) {
                return Ok(true);
            }
            if entries.len() >= WINDOW_ENTRIES || bytes >= WINDOW_BYTES {
                left_out = Some(item.number);
                return Ok(false);
            }
            let entry = log.entry(item)?;
            // The page makes its own headings.
            let is_heading = matches!(entry.class, Class::Step | Class::Start)
                || entry.class == Class::Play && !log.text(item, ENTRY_BYTES)?.0.contains("no hosts matched");
            if !is_heading && host.is_none_or(|host| host == entry.host) {
                let (text, is_cut) = log.text(item, ENTRY_BYTES)?;
                bytes += text.len();
                let status = entry.outcome.map(|outcome| outcome.status);
                entries.push(json!({ "number": item.number, "class": entry.class, "status": status, "play": entry.play, "task": entry.task, "text": text, "is_cut": is_cut }));
            }
            Ok(true)
        })?;
        entries.reverse();
        let json = json!({ "entries": entries, "has_earlier": left_out.is_some(), "end": log.len })
            .to_string();
        if let Some(left_out) = left_out.filter(|_| is_following) {
            *lock(&self.window) =
                Some(Shared { run: run.id, made: Instant::now(), left_out, json: json.clone() });
        }
        Ok(Reply::new(JSON, json))
    }
}
