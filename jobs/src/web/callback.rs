//! AWX's provisioning callback: a machine asks for a run that is limited to itself.

use serde_json::json;

use super::Web;
use super::access::is_same_secret;
use super::message::{Answer, Reply, Request, refuse};
use crate::launch::Launch;
use crate::store::Run;

impl Web {
    pub(super) fn callback(&self, request: &Request, job: &str) -> Answer {
        let mut fields = request.fields()?;
        let key = fields.remove("host_config_key").unwrap_or_default();
        // A job that does not exist is answered like a wrong key.
        let knows_key = || {
            let Ok(enrolled) = self.job(job) else { return Ok(None) };
            Ok(enrolled
                .job
                .callback_key()?
                .zip(key.as_str())
                .is_some_and(|(own, key)| is_same_secret(&own, key))
                .then_some(enrolled))
        };
        let enrolled = self
            .callbacks
            .attempt(request.caller, knows_key)?
            .ok_or_else(|| refuse(403, "The host_config_key is missing or wrong."))?;
        let decline = |message: String| Reply::json(json!({ "msg": message })).status(400);
        if let Some(field) = fields.keys().find(|field| *field != "extra_vars") {
            return Err(decline(format!("A callback cannot set {field}.")));
        }
        let mut launch =
            Launch::asked(&enrolled.job, &fields).map_err(|refusal| decline(refusal.1))?;
        let hosts = self.server.hosts_at(&enrolled, request.caller)?;
        let [host] = &hosts[..] else {
            return Err(decline(
                if hosts.is_empty() {
                    "No matching host could be found!"
                } else {
                    "Multiple hosts matched the request!"
                }
                .into(),
            ));
        };
        launch.narrow_to(&hosts);
        let limit = launch.limit.clone();
        let admit = |pending: &[Run]| match pending
            .iter()
            .any(|run| run.launch_type == "callback" && run.launch.limit == limit)
        {
            true => Err(decline("Host callback job already pending.".into())),
            false => Ok(()),
        };
        let id = self.queue(&enrolled, "callback", host, launch, admit)?;
        Ok(Reply::empty(201).with("location", format!("/api/v2/jobs/{id}/")))
    }
}
