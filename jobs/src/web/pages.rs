//! The web pages' files, and the JSON that only those pages use. That JSON is not a public API, and
//! may change.

use std::sync::Arc;

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use muster_values::lock;
use serde_json::json;

use super::Web;
use super::error::ApiError;
use super::request::Request;
use super::response::{self, RouteResult};
use crate::server::RegisteredJob;

const JOBS_ON_A_PAGE: usize = 50;

const STYLE: &str = include_str!("assets/style.css");
const SCRIPTS: [(&str, &str); 10] = [
    ("actions.js", include_str!("assets/actions.js")),
    ("app.js", include_str!("assets/app.js")),
    ("common.js", include_str!("assets/common.js")),
    ("dialog.js", include_str!("assets/dialog.js")),
    ("jobs.js", include_str!("assets/jobs.js")),
    ("launch.js", include_str!("assets/launch.js")),
    ("log.js", include_str!("assets/log.js")),
    ("nodes.js", include_str!("assets/nodes.js")),
    ("run.js", include_str!("assets/run.js")),
    ("runs.js", include_str!("assets/runs.js")),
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
    pub(super) fn nodes(&self, request: &Request) -> RouteResult {
        Ok(response::json(self.server.node_reports(request.rights()?).into()))
    }

    /// What every page needs to know of the caller.
    pub(super) fn session(&self, request: &Request) -> RouteResult {
        let identity = request.identity()?;
        let jobs = self.jobs(request)?;
        let names = jobs.iter().map(|one| json!({ "id": one.id, "name": one.job.name }));
        Ok(response::json(json!({
            "user": identity.name,
            "may_launch": identity.rights.may_launch,
            "may_approve": identity.rights.may_approve,
            "has_approvals": jobs.iter().any(|one| one.job.approval.is_some()),
            "jobs": Vec::from_iter(names),
        })))
    }

    /// One page of the jobs whose name or description has every word of `search`.
    pub(super) fn overview(&self, request: &Request) -> RouteResult {
        let search = request.parameter("search").unwrap_or_default().to_lowercase();
        let is_match = |registered: &Arc<RegisteredJob>| {
            let text =
                format!("{} {}", registered.job.name, registered.job.description).to_lowercase();
            search.split_whitespace().all(|word| text.contains(word))
        };
        let matches = Vec::from_iter(self.jobs(request)?.into_iter().filter(is_match));
        let pages = matches.len().div_ceil(JOBS_ON_A_PAGE).max(1);
        let page = request.number("page")?.unwrap_or(1).clamp(1, pages);
        let mut jobs = Vec::new();
        for registered in matches.iter().skip((page - 1) * JOBS_ON_A_PAGE).take(JOBS_ON_A_PAGE) {
            let mut job = self.template(registered)?;
            job["schedule"] = super::templates::schedule(registered).into();
            let latest = self.server.store.latest_runs(registered.id, 1)?;
            job["last"] = latest.first().map(|run| self.describe(run)).into();
            jobs.push(job);
        }
        let mut fault = lock(&self.server.jobs_file_error).clone();
        // The error may be about any job.
        if fault.is_some() && !request.rights()?.has_all_jobs() {
            fault = Some("The server's log has the error.".into());
        }
        let count = matches.len();
        Ok(response::json(
            json!({ "fault": fault, "jobs": jobs, "count": count, "page": page, "pages": pages }),
        ))
    }
}
