//! What the server tells anybody about itself: its API, its version and its health.

use serde_json::json;

use super::Web;
use super::request::Request;
use super::response::{self, RouteResult};

pub fn api_versions(_: &Web, _: &Request) -> RouteResult {
    Ok(response::json(json!({
        "description": "muster",
        "current_version": "/api/v2/",
        "available_versions": { "v2": "/api/v2/" },
    })))
}

pub fn api_index(_: &Web, _: &Request) -> RouteResult {
    let names =
        ["ping", "me", "job_templates", "jobs", "unified_jobs", "schedules", "workflow_approvals"];
    let links = names.iter().map(|name| (*name, format!("/api/v2/{name}/")));
    Ok(response::json(links.collect()))
}

pub fn ping(_: &Web, _: &Request) -> RouteResult {
    Ok(response::json(json!({
        "ha": false,
        "version": env!("CARGO_PKG_VERSION"),
        "active_node": "muster",
        "instances": [],
        "instance_groups": [],
    })))
}

pub fn health(web: &Web, _: &Request) -> RouteResult {
    // Any query shows whether the database can be read.
    web.server.store.run(0)?;
    Ok(response::json(json!({ "status": "ok" })))
}
