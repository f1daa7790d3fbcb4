//! Every route, with the access that it needs.

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::routing::{MethodRouter, any, get, post};
use tower_http::set_header::response::SetMultipleResponseHeadersLayer;

use super::access::require_right;
use super::endpoint::{approve, launch, metrics, public, read};
use super::error::ApiError;
use super::request::{MAX_BODY_BYTES, Request};
use super::response::RouteResult;
use super::{Web, access, events, info, lists, output, pages};
use crate::rights::Right;

const SECURITY_HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; connect-src \
         'self'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// Paths have no final slash here, because `request::prepare` removes it before routing. A path may
/// have one placeholder, whose value is `Request::id`.
fn routes() -> Vec<(&'static str, MethodRouter<Arc<Web>>)> {
    vec![
        // The server itself.
        ("/api", get(public(info::api_versions))),
        ("/api/v2", get(public(info::api_index))),
        ("/api/v2/ping", get(public(info::ping))),
        ("/health", get(public(info::health))),
        ("/healthz", get(public(info::health))),
        ("/metrics", get(metrics(Web::metrics))),
        ("/api/v2/metrics", get(metrics(Web::metrics))),
        // Sessions. A read-only token may POST to these, since they affect only the caller.
        ("/login", get(public(pages::login_form)).post(public(Web::log_in))),
        ("/api/login", get(public(pages::login_form)).post(public(Web::log_in))),
        ("/api/logout", post(read(Web::log_out))),
        ("/api/v2/me", get(read(access::current_user))),
        ("/api/v2/tokens", post(read(Web::issue_session_token))),
        ("/api/v2/users/{id}/personal_tokens", post(read(Web::issue_session_token))),
        // Jobs, which AWX calls job templates.
        ("/api/v2/job_templates", get(read(Web::list_templates))),
        ("/api/v2/job_templates/{id}", get(read(Web::show_template))),
        ("/api/v2/job_templates/{id}/callback", post(public(Web::callback))),
        ("/api/v2/job_templates/{id}/jobs", get(read(Web::list_runs_of_job))),
        (
            "/api/v2/job_templates/{id}/launch",
            get(read(Web::launch_options)).post(launch(Web::launch)),
        ),
        ("/api/v2/job_templates/{id}/schedules", get(read(Web::list_schedules_of_job))),
        ("/api/v2/job_templates/{id}/survey_spec", get(read(Web::survey_spec))),
        ("/api/v2/schedules", get(read(Web::list_schedules))),
        ("/api/v2/schedules/{id}", get(read(Web::show_schedule))),
        // Runs, which AWX calls jobs.
        ("/api/v2/jobs", get(read(Web::list_runs))),
        ("/api/v2/unified_jobs", get(read(Web::list_runs))),
        ("/api/v2/jobs/{id}", get(read(Web::show_run))),
        ("/api/v2/jobs/{id}/cancel", get(read(Web::can_cancel)).post(launch(Web::cancel))),
        ("/api/v2/jobs/{id}/job_events", get(read(events::list))),
        ("/api/v2/jobs/{id}/job_host_summaries", get(read(Web::host_summaries))),
        (
            "/api/v2/jobs/{id}/relaunch",
            get(read(Web::relaunch_options)).post(launch(Web::relaunch)),
        ),
        ("/api/v2/jobs/{id}/stdout", get(read(output::stdout))),
        // Requests for approval.
        ("/api/v2/workflow_approvals", get(read(Web::list_approvals))),
        ("/api/v2/workflow_approvals/{id}", get(read(Web::show_approval))),
        ("/api/v2/workflow_approvals/{id}/approve", post(approve(Web::approve))),
        ("/api/v2/workflow_approvals/{id}/deny", post(approve(Web::deny))),
        // The pages, and the JSON that only they use.
        ("/", get(read(pages::shell))),
        ("/nodes", get(read(pages::shell))),
        ("/runs", get(read(pages::shell))),
        ("/runs/{id}", get(read(pages::shell))),
        ("/assets/{id}", get(read(pages::asset))),
        ("/ui/jobs", get(read(Web::overview))),
        ("/ui/session", get(read(Web::session))),
        ("/ui/nodes", get(read(Web::nodes))),
        ("/ui/runs/{id}", get(read(Web::run_view))),
        ("/ui/runs/{id}/log", get(read(Web::log_window))),
    ]
}

pub fn router(web: Web) -> Router {
    // An unknown path or method also needs a token, so that a stranger cannot tell which exist.
    let unmatched: MethodRouter<Arc<Web>> =
        any(launch(method_not_allowed)).get(read(not_found)).options(read(options));
    let mut router = Router::new();
    for (path, methods) in routes() {
        // Unlike `MethodRouter::fallback`, `any` adds no Allow header that would reveal the route.
        router = router.route(path, methods.merge(any(unmatched.clone())));
    }
    let security_headers = SECURITY_HEADERS.map(|(name, value)| {
        (HeaderName::from_static(name), HeaderValue::from_static(value)).into()
    });
    router
        .fallback(unmatched)
        .layer((
            SetMultipleResponseHeadersLayer::overriding(security_headers.into()),
            DefaultBodyLimit::max(MAX_BODY_BYTES),
        ))
        .with_state(Arc::new(web))
}

fn not_found(_: &Web, _: &Request) -> RouteResult {
    Err(ApiError::NotFound)
}

fn method_not_allowed(_: &Web, request: &Request) -> RouteResult {
    let method = &request.method;
    Err(ApiError::new(
        StatusCode::METHOD_NOT_ALLOWED,
        format!(
            "Method \"{method}\" not allowed. Jobs and schedules are declared in the jobs file."
        ),
    ))
}

/// Only AWX's API answers OPTIONS. Elsewhere it is refused like any other unsupported method.
fn options(web: &Web, request: &Request) -> RouteResult {
    let segments: Vec<_> = request.path.split('/').skip(1).collect();
    if let ["api", "v2", resource @ ..] = &segments[..] {
        return lists::options(resource);
    }
    require_right(request.identity()?, Right::Launch)?;
    method_not_allowed(web, request)
}
