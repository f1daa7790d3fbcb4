//! The web pages' files, and the JSON that only those pages use. That JSON is not a public API, and
//! may change.

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use muster_values::lock;
use serde_json::json;

use super::Web;
use super::error::ApiError;
use super::request::Request;
use super::response::{self, RouteResult};

const STYLE: &str = include_str!("assets/style.css");
const SCRIPTS: [(&str, &str); 6] = [
    ("app.js", include_str!("assets/app.js")),
    ("common.js", include_str!("assets/common.js")),
    ("jobs.js", include_str!("assets/jobs.js")),
    ("log.js", include_str!("assets/log.js")),
    ("nodes.js", include_str!("assets/nodes.js")),
    ("run.js", include_str!("assets/run.js")),
];

pub fn shell(_: &Web, _: &Request) -> RouteResult {
    Ok(Html(include_str!("assets/app.html")).into_response())
}

pub fn asset(_: &Web, request: &Request) -> RouteResult {
    let name = request.id.as_str();
    match SCRIPTS.iter().find(|(file_name, _)| *file_name == name) {
        Some((_, script)) => Ok(response::with_type("text/javascript; charset=utf-8", *script)),
        None if name == "style.css" => Ok(response::with_type("text/css; charset=utf-8", STYLE)),
        None => Err(ApiError::NotFound),
    }
}

pub fn login_form(_: &Web, request: &Request) -> RouteResult {
    Ok(login(StatusCode::OK, request.parameter("next"), ""))
}

/// The login page. `error_message` is inserted without escaping, so it must be the server's own
/// text.
pub fn login(status: StatusCode, next: Option<&str>, error_message: &str) -> Response {
    let next: String =
        next.unwrap_or("/").chars().map(|c| format!("&#{};", u32::from(c))).collect();
    let page = include_str!("assets/login.html")
        .replace("/* style */", STYLE)
        .replace("@ERROR@", error_message)
        .replace("@NEXT@", &next);
    (status, Html(page)).into_response()
}

impl Web {
    pub(super) fn nodes(&self, _: &Request) -> RouteResult {
        Ok(response::json(self.server.node_reports().into()))
    }

    pub(super) fn overview(&self, request: &Request) -> RouteResult {
        let identity = request.identity()?;
        let mut jobs = Vec::new();
        for registered in &self.server.catalogue().jobs {
            let mut job = self.template(registered)?;
            job["schedule"] = super::templates::schedule(registered).into();
            let latest = self.server.store.latest_runs(registered.id, 1)?;
            job["last"] = latest.first().map(|run| self.describe(run)).into();
            jobs.push(job);
        }
        Ok(response::json(json!({
            "user": identity.name,
            "read_only": identity.access.is_read_only(),
            "fault": *lock(&self.server.jobs_file_error),
            "jobs": jobs,
        })))
    }
}
