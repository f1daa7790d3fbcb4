//! Launching, relaunching and canceling runs.

use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::IntoResponse;
use muster_values::lock;
use serde_json::{Value, json};

use super::error::ApiError;
use super::request::Request;
use super::response::{self, RouteResult};
use super::{Web, templates};
use crate::file::differences;
use crate::launch::{Launch, LaunchError};
use crate::server::RegisteredJob;
use crate::store::{LaunchKey, NewRun, Run};

const MAX_PENDING_RUNS: i64 = 1000;
const MAX_KEY_BYTES: usize = 255;

impl Web {
    pub(super) fn launch(&self, request: &Request) -> RouteResult {
        let registered = self.job(request)?;
        self.launch_once(request, || {
            let launch = Launch::from_fields(&registered.job, &request.fields()?)?;
            self.run_of_caller(request, &registered, "manual", launch)
        })
    }

    pub(super) fn relaunch_options(&self, request: &Request) -> RouteResult {
        let run = self.run(request)?;
        Ok(response::json(json!({
            "passwords_needed_to_start": [],
            "retry_counts": { "all": run.hosts, "failed": run.failed_hosts },
            "definition_changes": self.changes_since(&run),
        })))
    }

    pub(super) fn relaunch(&self, request: &Request) -> RouteResult {
        let run = self.run(request)?;
        self.launch_once(request, || {
            let catalogue = self.server.catalogue();
            let registered = catalogue.by_id(run.job_id);
            let registered =
                registered.ok_or(ApiError::bad_request("Its job is no longer declared."))?;
            let mut launch = self.launch_again(request, &run, registered)?;
            if launch.has_passwords() && run.requester != request.identity()?.name {
                return Err(ApiError::forbidden("It was launched with another token's passwords."));
            }
            let opened = launch.decrypt_passwords(&self.server.key);
            opened.map_err(|error| ApiError::bad_request(error.to_string()))?;
            launch.check_against(&registered.job)?;
            self.run_of_caller(request, registered, "relaunch", launch)
        })
    }

    fn launch_again(
        &self,
        request: &Request,
        run: &Run,
        job: &RegisteredJob,
    ) -> Result<Launch, ApiError> {
        let mut launch = run.launch.clone();
        for (field, value) in request.fields()? {
            let refuse =
                |reason: &str| Err(LaunchError::Field(field.clone(), reason.into()).into());
            match (field.as_str(), value.as_str()) {
                ("hosts", Some("all")) => {}
                ("hosts", Some("failed")) if job.job.command.takes_no_limit() => {
                    let name = job.job.command.name();
                    return refuse(&format!("{name} cannot be limited to some hosts."));
                }
                ("hosts", Some("failed")) => {
                    let hosts = self.recap(run)?.into_iter();
                    let failed = hosts.filter(|host| host.failed + host.unreachable > 0);
                    let failed = Vec::from_iter(failed.map(|host| host.host));
                    if failed.is_empty() || !run.status.is_over() {
                        return refuse("It has not ended, or no host failed in it.");
                    }
                    launch.narrow_to(&failed);
                }
                _ => return refuse("A relaunch takes only hosts, as all or failed."),
            }
        }
        Ok(launch)
    }

    /// What has been edited in the run's job since, by the keys of the jobs file.
    pub(super) fn changes_since(&self, run: &Run) -> Vec<String> {
        let catalogue = self.server.catalogue();
        let definitions = run.definition.as_ref().zip(catalogue.by_id(run.job_id));
        definitions.map(|(old, job)| differences(old, &job.definition)).unwrap_or_default()
    }

    fn run_of_caller(
        &self,
        request: &Request,
        registered: &RegisteredJob,
        launch_type: &'static str,
        launch: Launch,
    ) -> Result<NewRun, ApiError> {
        let name = &request.identity()?.name;
        Ok(NewRun { requester: name.clone(), ..registered.new_run(launch_type, name, launch) })
    }

    /// Queues the run that `prepare` makes, unless the request's `Idempotency-Key` has made one.
    fn launch_once(
        &self,
        request: &Request,
        prepare: impl FnOnce() -> Result<NewRun, ApiError>,
    ) -> RouteResult {
        let _queue_guard = lock(&self.queue_lock);
        let key = self.launch_key(request)?;
        let earlier = key.as_ref().map(|key| self.server.store.launched_with(key)).transpose()?;
        let (id, is_replayed) = match earlier.flatten() {
            Some((id, true)) => (id, true),
            Some((id, false)) => {
                let detail =
                    format!("That Idempotency-Key has launched run {id}, with other settings.");
                let body = response::json(json!({ "detail": detail, "job": id }));
                return Ok((StatusCode::UNPROCESSABLE_ENTITY, body).into_response());
            }
            None => (self.queue(prepare()?, key.as_ref())?, false),
        };
        let run = self.server.store.run(id)?.ok_or(ApiError::NotFound)?;
        let mut body = self.describe(&run);
        templates::merge(&mut body, json!({ "job": id, "ignored_fields": {} }));
        if run.launch_type == "relaunch" {
            body["definition_changes"] = self.changes_since(&self.run(request)?).into();
        }
        let location = [(LOCATION, format!("/api/v2/jobs/{id}/"))];
        let replayed = is_replayed.then_some([("idempotent-replayed", "true")]);
        Ok((StatusCode::CREATED, location, replayed, response::json(body)).into_response())
    }

    fn launch_key(&self, request: &Request) -> Result<Option<LaunchKey>, ApiError> {
        if !request.has_header("idempotency-key") {
            return Ok(None);
        }
        let key = request.header("idempotency-key").map(|key| key.trim_matches('"'));
        let key = key.filter(|key| (1..=MAX_KEY_BYTES).contains(&key.len())).ok_or_else(|| {
            ApiError::bad_request(format!(
                "An Idempotency-Key has 1 to {MAX_KEY_BYTES} ASCII characters."
            ))
        })?;
        let mut fields = Value::Object(request.fields()?);
        fields.sort_all_objects();
        Ok(Some(LaunchKey {
            token_name: request.identity()?.name.clone(),
            key: key.into(),
            request: self.server.key.digest(&format!("{} {fields}", request.path)),
        }))
    }

    /// Queues a run and returns its id. The caller holds `queue_lock`.
    pub(super) fn queue(
        &self,
        mut new_run: NewRun,
        key: Option<&LaunchKey>,
    ) -> Result<i64, ApiError> {
        if self.server.store.unfinished_counts(new_run.job_id)?.queued >= MAX_PENDING_RUNS {
            let detail = format!("{MAX_PENDING_RUNS} runs of this job are waiting already.");
            return Err(ApiError::new(StatusCode::TOO_MANY_REQUESTS, detail));
        }
        new_run.launch.encrypt_passwords(&self.server.key)?;
        Ok(self.server.launch(&new_run, key)?)
    }

    pub(super) fn can_cancel(&self, request: &Request) -> RouteResult {
        Ok(response::json(json!({ "can_cancel": !self.run(request)?.status.is_over() })))
    }

    pub(super) fn cancel(&self, request: &Request) -> RouteResult {
        let run = self.run(request)?;
        if !run.status.is_over() && self.server.cancel(&run, &request.identity()?.name)? {
            Ok(StatusCode::ACCEPTED.into_response())
        } else {
            Err(ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "It has ended already."))
        }
    }
}
