//! The routes. Whatever is not among the public ones needs a token, and whatever is not a read needs one that may write.

mod access;
mod callback;
mod door;
mod events;
mod lists;
mod message;
mod metrics;
mod output;
mod pages;
mod runs;
mod templates;
mod watching;
mod window;

use std::sync::{Arc, Mutex};

use indexmap::IndexMap;
use serde_json::json;

use self::access::Throttle;
pub use self::door::Door;
use self::message::{Answer, Reply, Request, refuse};
use self::watching::Watched;
use crate::server::Server;
use crate::store::Access;

pub struct Web {
    server: Arc<Server>,
    logins: Throttle,
    callbacks: Throttle,
    /// The runs that were last looked at.
    watched: Mutex<IndexMap<i64, Arc<Watched>>>,
    /// Held from looking at the queue to adding to it.
    queueing: Mutex<()>,
}

const VERSION: &str = env!("CARGO_PKG_VERSION");

impl Web {
    fn new(server: Arc<Server>) -> Self {
        Self {
            server,
            logins: Throttle::default(),
            callbacks: Throttle::default(),
            watched: Mutex::default(),
            queueing: Mutex::default(),
        }
    }

    fn answer(&self, request: &Request) -> Answer {
        let path: Vec<_> = request.path.iter().map(String::as_str).collect();
        match (request.method.as_str(), &path[..]) {
            ("GET", ["api"]) => Ok(Reply::json(
                json!({ "description": "muster", "current_version": "/api/v2/", "available_versions": { "v2": "/api/v2/" } }),
            )),
            ("GET", ["api", "v2"]) => Ok(Reply::json(
                ["ping", "me", "job_templates", "jobs", "unified_jobs", "schedules"]
                    .iter()
                    .map(|name| (*name, format!("/api/v2/{name}/")))
                    .collect(),
            )),
            ("GET", ["api", "v2", "ping"]) => Ok(Reply::json(
                json!({ "ha": false, "version": VERSION, "active_node": "muster", "instances": [], "instance_groups": [] }),
            )),
            ("GET", ["health" | "healthz"]) => {
                self.server.store.run(0).map(|_| Ok(Reply::json(json!({ "status": "ok" }))))?
            }
            ("GET", ["login"] | ["api", "login"]) => {
                Ok(pages::login(200, request.parameter("next"), ""))
            }
            ("POST", ["login"] | ["api", "login"]) => self.log_in(request),
            ("POST", ["api", "v2", "job_templates", job, "callback"]) => {
                self.callback(request, job)
            }
            (method, path) => self.answer_guarded(request, method, path),
        }
    }

    fn answer_guarded(&self, request: &Request, method: &str, path: &[&str]) -> Answer {
        let bearer = self.identify(request)?;
        match (method, path) {
            ("GET", ["metrics"] | ["api", "v2", "metrics"]) => self.metrics(),
            _ if bearer.access == Access::Metrics => {
                Err(refuse(403, "This token may only read the metrics."))
            }
            ("POST", ["api", "logout"]) => self.log_out(request),
            ("POST", ["api", "v2", "users", _, "personal_tokens"] | ["api", "v2", "tokens"]) => {
                self.lend_token(request, &bearer)
            }
            ("GET", path) => self.read(request, path, &bearer),
            ("OPTIONS", ["api", "v2", path @ ..]) => lists::options(path),
            _ if bearer.access.is_read_only() => Err(refuse(403, "This token is read-only.")),
            ("POST", ["api", "v2", "job_templates", job, "launch"]) => {
                self.launch(request, job, &bearer)
            }
            ("POST", ["api", "v2", "jobs", run, "relaunch"]) => {
                self.relaunch(request, run, &bearer)
            }
            ("POST", ["api", "v2", "jobs", run, "cancel"]) => self.cancel(run, &bearer),
            _ => Err(refuse(
                405,
                format!(
                    "Method \"{method}\" not allowed. Jobs and schedules are declared in the jobs file."
                ),
            )),
        }
    }

    fn read(&self, request: &Request, path: &[&str], bearer: &crate::store::Bearer) -> Answer {
        match path {
            [] | ["runs"] | ["runs", _] | ["nodes"] => Ok(pages::shell()),
            ["assets", name] => pages::asset(name),
            ["ui", "jobs"] => self.overview(bearer),
            ["ui", "runs", run] => self.look(request, run),
            ["ui", "runs", run, "log"] => self.log_window(request, run),
            ["ui", "nodes"] => Ok(Reply::json(self.server.node_reports().into())),
            ["api", "v2", path @ ..] => match path {
                ["me"] => lists::of(request, vec![access::user_of(bearer)]),
                ["job_templates"] => self.templates(request),
                ["job_templates", job] => Ok(Reply::json(self.template(&*self.job(job)?)?)),
                ["job_templates", job, "launch"] => Ok(Reply::json(templates::launch_form(&*self.job(job)?))),
                ["job_templates", job, "jobs"] => self.runs(request, Some(self.job(job)?.id)),
                ["job_templates", job, "schedules"] => self.schedules(request, Some(self.job(job)?.id)),
                ["schedules"] => self.schedules(request, None),
                ["schedules", job] => templates::schedule(&*self.job(job)?).map(Reply::json).ok_or_else(message::not_found),
                ["jobs" | "unified_jobs"] => self.runs(request, None),
                ["jobs", run] => Ok(Reply::json(self.describe(&self.run(run)?))),
                ["jobs", run, "stdout"] => output::stdout(request, self.log(run)?),
                ["jobs", run, "job_events"] => events::list(request, self.run(run)?.id, self.log(run)?),
                ["jobs", run, "job_host_summaries"] => self.host_summaries(request, run),
                ["jobs", run, "cancel"] => Ok(Reply::json(json!({ "can_cancel": !self.run(run)?.status.is_over() }))),
                ["jobs", run, "relaunch"] => self.run(run).map(|run| Reply::json(json!({ "passwords_needed_to_start": [], "retry_counts": { "all": run.hosts, "failed": run.failed_hosts } }))),
                _ => Err(message::not_found()),
            },
            _ => Err(message::not_found()),
        }
    }
}
