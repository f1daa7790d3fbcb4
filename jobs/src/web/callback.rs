//! AWX's provisioning callback: a machine asks for a run that is limited to itself.

use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::IntoResponse;
use muster_values::lock;

use super::Web;
use super::access::is_same_secret;
use super::error::ApiError;
use super::request::Request;
use super::response::RouteResult;
use crate::launch::Launch;
use crate::store::Run;

impl Web {
    pub(super) fn callback(&self, request: &Request) -> RouteResult {
        let mut fields = request.fields()?;
        let key = fields.remove("host_config_key").unwrap_or_default();
        // An unknown job gets the same reply as a wrong key.
        let check_key = || {
            let Some(registered) = self.any_job(&request.id) else { return Ok(None) };
            let expected_key = registered.job.callback_key()?;
            let is_correct = expected_key
                .zip(key.as_str())
                .is_some_and(|(expected, given)| is_same_secret(&expected, given));
            Ok(is_correct.then_some(registered))
        };
        let registered = self
            .callbacks
            .attempt(request.caller, check_key)?
            .ok_or_else(|| ApiError::forbidden("The host_config_key is missing or wrong."))?;
        if let Some(field) = fields.keys().find(|field| *field != "extra_vars") {
            return Err(ApiError::InvalidCallback(format!("A callback cannot set {field}.")));
        }
        let mut launch = Launch::from_fields(&registered.job, &fields)
            .map_err(|error| ApiError::InvalidCallback(error.to_string()))?;
        let hosts = self.server.hosts_at(&registered, request.caller)?;
        let [host] = &hosts[..] else {
            let message = if hosts.is_empty() {
                "No matching host could be found!"
            } else {
                "Multiple hosts matched the request!"
            };
            return Err(ApiError::InvalidCallback(message.into()));
        };
        launch.narrow_to(&hosts);
        let _queue_guard = lock(&self.queue_lock);
        let is_same = |run: &Run| run.launch_type == "callback" && run.launch.limit == launch.limit;
        if self.server.store.queued_runs_of(registered.id)?.iter().any(is_same) {
            return Err(ApiError::InvalidCallback("Host callback job already pending.".into()));
        }
        let id = self.queue(registered.new_run("callback", host, launch), None)?;
        Ok((StatusCode::CREATED, [(LOCATION, format!("/api/v2/jobs/{id}/"))]).into_response())
    }
}
