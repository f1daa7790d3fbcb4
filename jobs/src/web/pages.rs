//! The pages' files, and the JSON that only they use. It is not public, and may change.

use serde_json::{Value, json};

use super::Web;
use super::message::{Answer, Reply, Request, not_found};
use crate::lock;
use crate::log::Class;
use crate::store::Bearer;

const HTML: &str = "text/html; charset=utf-8";
const STYLE: &str = include_str!("assets/style.css");
const SCRIPTS: [(&str, &str); 6] = [
    ("app.js", include_str!("assets/app.js")),
    ("common.js", include_str!("assets/common.js")),
    ("jobs.js", include_str!("assets/jobs.js")),
    ("log.js", include_str!("assets/log.js")),
    ("nodes.js", include_str!("assets/nodes.js")),
    ("run.js", include_str!("assets/run.js")),
];

/// What one look at a log gives, so that a viewer costs the same however fast the log grows.
const WINDOW_ENTRIES: usize = 300;
const WINDOW_BYTES: usize = 128 << 10;
const ENTRY_BYTES: u64 = 32 << 10;
const SUMMARIES_KEPT: usize = 8;

pub fn shell() -> Reply {
    Reply::new(HTML, include_str!("assets/app.html"))
}

pub fn asset(name: &str) -> Answer {
    match SCRIPTS.iter().find(|(own, _)| *own == name) {
        Some((_, script)) => Ok(Reply::new("text/javascript; charset=utf-8", *script)),
        None if name == "style.css" => Ok(Reply::new("text/css; charset=utf-8", STYLE)),
        None => Err(not_found()),
    }
}

/// `complaint` is the server's own text.
pub fn login(status: u16, next: Option<&str>, complaint: &str) -> Reply {
    let next: String =
        next.unwrap_or("/").chars().map(|c| format!("&#{};", u32::from(c))).collect();
    let page = include_str!("assets/login.html")
        .replace("/* style */", STYLE)
        .replace("@COMPLAINT@", complaint)
        .replace("@NEXT@", &next);
    Reply::new(HTML, page).status(status)
}

impl Web {
    pub(super) fn overview(&self, bearer: &Bearer) -> Answer {
        let mut jobs = Vec::new();
        for one in &self.server.catalogue().jobs {
            let mut job = self.template(one)?;
            job["schedule"] = super::templates::schedule(one).into();
            job["last"] = self
                .server
                .store
                .latest_runs(one.id, 1)?
                .first()
                .map(|run| self.describe(run))
                .into();
            jobs.push(job);
        }
        Ok(Reply::json(
            json!({ "user": bearer.name, "read_only": bearer.read_only, "fault": *lock(&self.server.fault), "jobs": jobs }),
        ))
    }

    pub(super) fn run_page(&self, word: &str) -> Answer {
        let run = self.run(word)?;
        let summary = {
            let mut all = lock(&self.summaries);
            let own = all.shift_remove(&run.id).unwrap_or_default();
            (all.len() >= SUMMARIES_KEPT).then(|| all.shift_remove_index(0));
            all.entry(run.id).or_insert(own).clone()
        };
        let (mut summary, log) = (lock(&summary), self.log(word)?);
        summary.catch_up(&log)?;
        let recap = log.end()?.map(|(end, _)| end.recap);
        Ok(Reply::json(
            json!({ "run": self.describe(&run), "summary": summary.to_json(recap.as_deref()) }),
        ))
    }

    /// The last entries that fit, from the number `after` and under the number `before`.
    pub(super) fn log_window(&self, request: &Request, word: &str) -> Answer {
        let log = self.log(word)?;
        let (host, only) = (request.parameter("host"), request.parameter("only"));
        let (mut entries, mut bytes, mut has_earlier) = (Vec::<Value>::new(), 0, false);
        log.scan(request.number("after")?.unwrap_or(0)..request.number("before")?.unwrap_or(log.len), true, |item| {
            let is_wanted = only.is_none_or(|only| item.end.has_failed() || only == "changed" && item.end.has_changed());
            if !is_wanted || !item.has_text() || host.is_some_and(|host| !item.end.may_be_of(host)) {
                return Ok(true);
            }
            has_earlier = entries.len() >= WINDOW_ENTRIES || bytes >= WINDOW_BYTES;
            let entry = log.entry(item)?;
            // The page makes its own headings.
            let is_heading = matches!(entry.class, Class::Step | Class::Start) || entry.class == Class::Play && !log.text(item, ENTRY_BYTES)?.0.contains("no hosts matched");
            let is_shown = !is_heading && host.is_none_or(|host| host == entry.host);
            if is_shown && !has_earlier {
                let (text, is_cut) = log.text(item, ENTRY_BYTES)?;
                bytes += text.len();
                let status = entry.outcome.map(|outcome| outcome.status);
                entries.push(json!({ "number": item.number, "class": entry.class, "status": status, "play": entry.play, "task": entry.task, "text": text, "is_cut": is_cut }));
            }
            Ok(!has_earlier)
        })?;
        entries.reverse();
        Ok(Reply::json(json!({ "entries": entries, "has_earlier": has_earlier, "end": log.len })))
    }
}
