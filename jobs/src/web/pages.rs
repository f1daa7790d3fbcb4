//! The web pages' files, and the JSON that only those pages use. That JSON is not a public API, and
//! may change.

use serde_json::json;

use super::Web;
use super::message::{Reply, RouteResult, not_found};
use crate::lock;
use crate::store::Identity;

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

pub fn asset(name: &str) -> RouteResult {
    match SCRIPTS.iter().find(|(file_name, _)| *file_name == name) {
        Some((_, script)) => Ok(Reply::new("text/javascript; charset=utf-8", *script)),
        None if name == "style.css" => Ok(Reply::new("text/css; charset=utf-8", STYLE)),
        None => Err(not_found()),
    }
}

/// The login page. `error_message` is inserted without escaping, so it must be the server's own
/// text.
pub fn login(status: u16, next: Option<&str>, error_message: &str) -> Reply {
    let next: String =
        next.unwrap_or("/").chars().map(|c| format!("&#{};", u32::from(c))).collect();
    let page = include_str!("assets/login.html")
        .replace("/* style */", STYLE)
        .replace("@ERROR@", error_message)
        .replace("@NEXT@", &next);
    Reply::new(HTML, page).status(status)
}

impl Web {
    pub(super) fn overview(&self, identity: &Identity) -> RouteResult {
        let mut jobs = Vec::new();
        for registered in &self.server.catalogue().jobs {
            let mut job = self.template(registered)?;
            job["schedule"] = super::templates::schedule(registered).into();
            let latest = self.server.store.latest_runs(registered.id, 1)?;
            job["last"] = latest.first().map(|run| self.describe(run)).into();
            jobs.push(job);
        }
        Ok(Reply::json(json!({
            "user": identity.name,
            "read_only": identity.access.is_read_only(),
            "fault": *lock(&self.server.jobs_file_error),
            "jobs": jobs,
        })))
    }
}
