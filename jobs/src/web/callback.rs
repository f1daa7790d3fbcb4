//! AWX's provisioning callback: a machine asks for a run that is limited to itself.

use serde_json::json;

use super::Web;
use super::access::is_same_secret;
use super::message::{Reply, Request, RouteResult, error_reply};
use crate::launch::Launch;
use crate::store::Run;

impl Web {
    pub(super) fn callback(&self, request: &Request, job: &str) -> RouteResult {
        let mut fields = request.fields()?;
        let key = fields.remove("host_config_key").unwrap_or_default();
        // An unknown job gets the same reply as a wrong key.
        let check_key = || {
            let Ok(registered) = self.job(job) else { return Ok(None) };
            let expected_key = registered.job.callback_key()?;
            let is_correct = expected_key
                .zip(key.as_str())
                .is_some_and(|(expected, given)| is_same_secret(&expected, given));
            Ok(is_correct.then_some(registered))
        };
        let registered = self
            .callbacks
            .attempt(request.caller, check_key)?
            .ok_or_else(|| error_reply(403, "The host_config_key is missing or wrong."))?;
        let bad_request = |message: String| Reply::json(json!({ "msg": message })).status(400);
        if let Some(field) = fields.keys().find(|field| *field != "extra_vars") {
            return Err(bad_request(format!("A callback cannot set {field}.")));
        }
        let mut launch =
            Launch::from_fields(&registered.job, &fields).map_err(|error| bad_request(error.1))?;
        let hosts = self.server.hosts_at(&registered, request.caller)?;
        let [host] = &hosts[..] else {
            let message = if hosts.is_empty() {
                "No matching host could be found!"
            } else {
                "Multiple hosts matched the request!"
            };
            return Err(bad_request(message.into()));
        };
        launch.narrow_to(&hosts);
        let limit = launch.limit.clone();
        let admit = |pending: &[Run]| {
            let is_duplicate = pending
                .iter()
                .any(|run| run.launch_type == "callback" && run.launch.limit == limit);
            if is_duplicate {
                Err(bad_request("Host callback job already pending.".into()))
            } else {
                Ok(())
            }
        };
        let id = self.queue(&registered, "callback", host, launch, admit)?;
        Ok(Reply::empty(201).with("location", format!("/api/v2/jobs/{id}/")))
    }
}
