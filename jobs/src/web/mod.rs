//! The routes. Every route but the public ones needs a token, and every route that is not a read
//! needs a token with write access.

mod access;
mod callback;
mod events;
mod listener;
mod lists;
mod message;
mod metrics;
mod output;
mod pages;
mod run_view;
mod runs;
mod templates;
mod window;

use std::sync::{Arc, Mutex};

use indexmap::IndexMap;
use serde_json::json;

use self::access::Throttle;
pub use self::listener::Listener;
use self::message::{Reply, Request, RouteResult, error_reply};
use self::run_view::ViewCache;
use crate::server::Server;
use crate::store::Access;

pub struct Web {
    server: Arc<Server>,
    logins: Throttle,
    callbacks: Throttle,
    /// The cached views of the runs that were viewed most recently, by run id.
    view_caches: Mutex<IndexMap<i64, Arc<ViewCache>>>,
    /// Held while the queue is checked and a run is added, so that the check stays valid.
    queue_lock: Mutex<()>,
}

const VERSION: &str = env!("CARGO_PKG_VERSION");

impl Web {
    fn new(server: Arc<Server>) -> Self {
        Self {
            server,
            logins: Throttle::default(),
            callbacks: Throttle::default(),
            view_caches: Mutex::default(),
            queue_lock: Mutex::default(),
        }
    }

    fn route(&self, request: &Request) -> RouteResult {
        let path: Vec<_> = request.path.iter().map(String::as_str).collect();
        match (request.method.as_str(), &path[..]) {
            ("GET", ["api"]) => Ok(Reply::json(json!({
                "description": "muster",
                "current_version": "/api/v2/",
                "available_versions": { "v2": "/api/v2/" },
            }))),
            ("GET", ["api", "v2"]) => {
                let names = ["ping", "me", "job_templates", "jobs", "unified_jobs", "schedules"];
                let links = names.iter().map(|name| (*name, format!("/api/v2/{name}/")));
                Ok(Reply::json(links.collect()))
            }
            ("GET", ["api", "v2", "ping"]) => Ok(Reply::json(json!({
                "ha": false,
                "version": VERSION,
                "active_node": "muster",
                "instances": [],
                "instance_groups": [],
            }))),
            ("GET", ["health" | "healthz"]) => {
                // Any query shows whether the database can be read.
                self.server.store.run(0)?;
                Ok(Reply::json(json!({ "status": "ok" })))
            }
            ("GET", ["login"] | ["api", "login"]) => {
                Ok(pages::login(200, request.parameter("next"), ""))
            }
            ("POST", ["login"] | ["api", "login"]) => self.log_in(request),
            ("POST", ["api", "v2", "job_templates", job, "callback"]) => {
                self.callback(request, job)
            }
            (method, path) => self.route_authenticated(request, method, path),
        }
    }

    fn route_authenticated(&self, request: &Request, method: &str, path: &[&str]) -> RouteResult {
        let identity = self.identify(request)?;
        match (method, path) {
            ("GET", ["metrics"] | ["api", "v2", "metrics"]) => self.metrics(),
            _ if identity.access == Access::Metrics => {
                Err(error_reply(403, "This token may only read the metrics."))
            }
            ("POST", ["api", "logout"]) => self.log_out(request),
            ("POST", ["api", "v2", "users", _, "personal_tokens"] | ["api", "v2", "tokens"]) => {
                self.issue_session_token(request, &identity)
            }
            ("GET", path) => self.route_get(request, path, &identity),
            ("OPTIONS", ["api", "v2", path @ ..]) => lists::options(path),
            _ if identity.access.is_read_only() => {
                Err(error_reply(403, "This token is read-only."))
            }
            ("POST", ["api", "v2", "job_templates", job, "launch"]) => {
                self.launch(request, job, &identity)
            }
            ("POST", ["api", "v2", "jobs", run, "relaunch"]) => {
                self.relaunch(request, run, &identity)
            }
            ("POST", ["api", "v2", "jobs", run, "cancel"]) => self.cancel(run, &identity),
            _ => Err(error_reply(
                405,
                format!(
                    "Method \"{method}\" not allowed. Jobs and schedules are declared in the jobs \
                     file."
                ),
            )),
        }
    }

    fn route_get(
        &self,
        request: &Request,
        path: &[&str],
        identity: &crate::store::Identity,
    ) -> RouteResult {
        match path {
            [] | ["runs"] | ["runs", _] | ["nodes"] => Ok(pages::shell()),
            ["assets", name] => pages::asset(name),
            ["ui", "jobs"] => self.overview(identity),
            ["ui", "runs", run] => self.run_view(request, run),
            ["ui", "runs", run, "log"] => self.log_window(request, run),
            ["ui", "nodes"] => Ok(Reply::json(self.server.node_reports().into())),
            ["api", "v2", path @ ..] => match path {
                ["me"] => lists::from_values(request, vec![access::describe_user(identity)]),
                ["job_templates"] => self.templates(request),
                ["job_templates", job] => Ok(Reply::json(self.template(&*self.job(job)?)?)),
                ["job_templates", job, "launch"] => {
                    Ok(Reply::json(templates::launch_options(&*self.job(job)?)))
                }
                ["job_templates", job, "jobs"] => self.runs(request, Some(self.job(job)?.id)),
                ["job_templates", job, "schedules"] => {
                    self.schedules(request, Some(self.job(job)?.id))
                }
                ["schedules"] => self.schedules(request, None),
                ["schedules", job] => templates::schedule(&*self.job(job)?)
                    .map(Reply::json)
                    .ok_or_else(message::not_found),
                ["jobs" | "unified_jobs"] => self.runs(request, None),
                ["jobs", run] => Ok(Reply::json(self.describe(&self.run(run)?))),
                ["jobs", run, "stdout"] => output::stdout(request, self.log(run)?),
                ["jobs", run, "job_events"] => {
                    events::list(request, self.run(run)?.id, self.log(run)?)
                }
                ["jobs", run, "job_host_summaries"] => self.host_summaries(request, run),
                ["jobs", run, "cancel"] => {
                    Ok(Reply::json(json!({ "can_cancel": !self.run(run)?.status.is_over() })))
                }
                ["jobs", run, "relaunch"] => {
                    let run = self.run(run)?;
                    Ok(Reply::json(json!({
                        "passwords_needed_to_start": [],
                        "retry_counts": { "all": run.hosts, "failed": run.failed_hosts },
                    })))
                }
                _ => Err(message::not_found()),
            },
            _ => Err(message::not_found()),
        }
    }
}
