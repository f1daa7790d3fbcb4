//! Runs, as AWX's jobs: listing, launching and cancelling them.

use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::IntoResponse;
use muster_events::HostRecap;
use muster_values::lock;
use serde_json::{Value, json};

use super::error::ApiError;
use super::lists::{self, Listing};
use super::request::Request;
use super::response::{self, RouteResult};
use super::{Web, templates};
use crate::launch::{Launch, LaunchError};
use crate::log::Reader;
use crate::server::RegisteredJob;
use crate::store::{Condition, NewRun, Run, Search, Status};
use crate::{now, time_text};

const MAX_PENDING_RUNS: usize = 1000;

impl Web {
    pub(super) fn run(&self, run_id: &str) -> Result<Run, ApiError> {
        let id = run_id.parse().map_err(|_| ApiError::NotFound)?;
        self.server.store.run(id)?.ok_or(ApiError::NotFound)
    }

    pub(super) fn log(&self, run_id: &str) -> Result<Reader, ApiError> {
        Ok(Reader::open(&self.server.options.state, self.run(run_id)?.id)?)
    }

    fn recap(&self, run_id: &str) -> Result<Vec<HostRecap>, ApiError> {
        Ok(self.log(run_id)?.end()?.map(|(end, _)| end.recap).unwrap_or_default())
    }

    pub(super) fn show_run(&self, request: &Request) -> RouteResult {
        Ok(response::json(self.describe(&self.run(&request.id)?)))
    }

    pub(super) fn list_runs(&self, request: &Request) -> RouteResult {
        self.runs(request, None)
    }

    pub(super) fn list_runs_of_job(&self, request: &Request) -> RouteResult {
        self.runs(request, Some(self.job(&request.id)?.id))
    }

    fn runs(&self, request: &Request, job: Option<i64>) -> RouteResult {
        let mut listing = Listing::from_request(request)?;
        listing.conditions.extend(job.map(|id| Condition {
            field: "job_template".into(),
            operator: "exact".into(),
            value: id.to_string(),
        }));
        let search =
            Search::new(&listing.conditions, listing.order).map_err(ApiError::bad_request)?;
        let (count, runs) = self.server.store.search(&search, listing.skip(), listing.size)?;
        listing.reply(count, runs.iter().map(|run| self.describe(run)).collect())
    }

    pub(super) fn describe(&self, run: &Run) -> Value {
        let Run { id, job_id, status, launch, .. } = run;
        let catalogue = self.server.catalogue();
        let url = format!("/api/v2/jobs/{id}/");
        let job = catalogue.by_id(*job_id).map(|registered| &registered.job);
        let mut related: Value =
            ["stdout", "job_events", "job_host_summaries", "cancel", "relaunch"]
                .iter()
                .map(|name| (*name, format!("{url}{name}/")))
                .collect();
        related["job_template"] = format!("/api/v2/job_templates/{job_id}/").into();
        let or_empty = |text: Option<&String>| text.cloned().unwrap_or_default();
        let elapsed_ms = run.started.map_or(0, |start| run.finished.unwrap_or(now()) - start);
        json!({
            "id": id,
            "type": "job",
            "url": url,
            "related": related,
            "name": run.job_name,
            "job_template": job_id,
            "unified_job_template": job_id,
            "summary_fields": {
                "job_template": { "id": job_id, "name": run.job_name },
                "created_by": { "username": run.launched_by },
            },
            "created": time_text(run.created),
            "modified": time_text(run.finished.or(run.started).unwrap_or(run.created)),
            "started": run.started.map(time_text),
            "finished": run.finished.map(time_text),
            "elapsed": elapsed_ms as f64 / 1000.0,
            "status": status.name(),
            "failed": status.is_failure() || *status == Status::Canceled,
            "event_processing_finished": status.is_over(),
            "job_explanation": run.explanation,
            "launch_type": run.launch_type,
            "job_type": if launch.check { "check" } else { "run" },
            "limit": or_empty(launch.limit.as_ref().or(job.and_then(|job| job.limit.as_ref()))),
            "extra_vars": launch.masked_variables(),
            "job_tags": or_empty(launch.tags.as_ref()),
            "skip_tags": or_empty(launch.skip_tags.as_ref()),
            "verbosity": launch.verbosity,
            "playbook": or_empty(job.and_then(|job| job.playbook.as_ref())),
            "scm_revision": run.revision,
            "exit_code": run.exit_code,
            "host_counts": {
                "all": run.hosts,
                "changed": run.changed_hosts,
                "failed": run.failed_hosts,
            },
        })
    }

    pub(super) fn host_summaries(&self, request: &Request) -> RouteResult {
        let describe = |(host, id): (HostRecap, u64)| {
            json!({
                "id": id,
                "type": "job_host_summary",
                "host_name": host.host,
                "failed": host.failed + host.unreachable > 0,
                "ok": host.ok,
                "changed": host.changed,
                "dark": host.unreachable,
                "failures": host.failed,
                "skipped": host.skipped,
                "rescued": host.rescued,
                "ignored": host.ignored,
                "processed": 1,
            })
        };
        lists::from_values(
            request,
            self.recap(&request.id)?.into_iter().zip(1..).map(describe).collect(),
        )
    }

    pub(super) fn launch(&self, request: &Request) -> RouteResult {
        let identity = request.identity()?;
        let registered = self.job(&request.id)?;
        let launch = Launch::from_fields(&registered.job, &request.fields()?)?;
        self.created(self.queue(&registered, "manual", &identity.name, launch, |_| Ok(()))?)
    }

    pub(super) fn relaunch_options(&self, request: &Request) -> RouteResult {
        let run = self.run(&request.id)?;
        Ok(response::json(json!({
            "passwords_needed_to_start": [],
            "retry_counts": { "all": run.hosts, "failed": run.failed_hosts },
        })))
    }

    pub(super) fn relaunch(&self, request: &Request) -> RouteResult {
        let identity = request.identity()?;
        let run_id = &request.id;
        let Run { job_id, mut launch, status, .. } = self.run(run_id)?;
        let registered = self
            .job(&job_id.to_string())
            .map_err(|_| ApiError::bad_request("Its job is no longer declared."))?;
        for (field, value) in request.fields()? {
            let field_error =
                |reason: &str| ApiError::from(LaunchError(field.clone(), reason.into()));
            match (field.as_str(), value.as_str()) {
                ("hosts", Some("all")) => {}
                ("hosts", Some("failed")) if registered.job.command.takes_no_limit() => {
                    let name = registered.job.command.name();
                    return Err(field_error(&format!("{name} cannot be limited to some hosts.")));
                }
                ("hosts", Some("failed")) => {
                    let failed: Vec<_> = self
                        .recap(run_id)?
                        .into_iter()
                        .filter(|host| host.failed + host.unreachable > 0)
                        .map(|host| host.host)
                        .collect();
                    if failed.is_empty() || !status.is_over() {
                        return Err(field_error("It has not ended, or no host failed in it."));
                    }
                    launch.narrow_to(&failed);
                }
                _ => return Err(field_error("A relaunch takes only hosts, as all or failed.")),
            }
        }
        launch.check_allowed(&registered.job)?;
        self.created(self.queue(&registered, "relaunch", &identity.name, launch, |_| Ok(()))?)
    }

    /// Queues a run and returns its id. `admit` receives the job's pending runs, and may reject the
    /// new one.
    pub(super) fn queue(
        &self,
        registered: &RegisteredJob,
        launch_type: &'static str,
        by: &str,
        mut launch: Launch,
        admit: impl Fn(&[Run]) -> Result<(), ApiError>,
    ) -> Result<i64, ApiError> {
        let _queue_guard = lock(&self.queue_lock);
        let mut pending = self.server.store.runs_with_status(Status::Pending)?;
        pending.retain(|run| run.job_id == registered.id);
        if pending.len() >= MAX_PENDING_RUNS {
            return Err(ApiError::new(
                StatusCode::TOO_MANY_REQUESTS,
                format!("{MAX_PENDING_RUNS} runs of this job are waiting already."),
            ));
        }
        admit(&pending)?;
        launch.check |= registered.job.check;
        let new_run = NewRun { job_id: registered.id, launch_type, by: by.into(), launch };
        Ok(self.server.launch(&new_run)?)
    }

    fn created(&self, id: i64) -> RouteResult {
        let mut run = self.describe(&self.run(&id.to_string())?);
        templates::merge(&mut run, json!({ "job": id, "ignored_fields": {} }));
        let location = [(LOCATION, format!("/api/v2/jobs/{id}/"))];
        Ok((StatusCode::CREATED, location, response::json(run)).into_response())
    }

    pub(super) fn can_cancel(&self, request: &Request) -> RouteResult {
        let run = self.run(&request.id)?;
        Ok(response::json(json!({ "can_cancel": !run.status.is_over() })))
    }

    pub(super) fn cancel(&self, request: &Request) -> RouteResult {
        let identity = request.identity()?;
        let run = self.run(&request.id)?;
        let is_canceled = !run.status.is_over() && self.server.cancel(run.id, &identity.name)?;
        if is_canceled {
            Ok(StatusCode::ACCEPTED.into_response())
        } else {
            Err(ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "It has ended already."))
        }
    }
}
