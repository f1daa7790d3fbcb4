//! The pages' files, and the JSON that only they use. It is not public, and may change.

use serde_json::json;

use super::Web;
use super::message::{Answer, Reply, not_found};
use crate::lock;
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
        Ok(Reply::json(json!({
            "user": bearer.name, "read_only": bearer.access.is_read_only(),
            "fault": *lock(&self.server.fault), "jobs": jobs,
        })))
    }
}
