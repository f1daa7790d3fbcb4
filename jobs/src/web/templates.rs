//! Jobs and their schedules, as AWX's job templates and schedules. A job's own variables and its key may be
//! secrets, so neither is shown.

use std::sync::Arc;

use serde_json::{Value, json};

use super::message::{Answer, Reply, Request, not_found};
use super::{Web, lists};
use crate::server::Enrolled;
use crate::time_text;

impl Web {
    /// By its id or its name, which AWX follows with the organisation's.
    pub(super) fn job(&self, word: &str) -> Result<Arc<Enrolled>, Reply> {
        let catalogue = self.server.catalogue();
        let by_name =
            || catalogue.named(word).or_else(|| catalogue.named(word.split_once("++")?.0));
        word.parse()
            .map_or_else(|_| by_name(), |id| catalogue.with_id(id))
            .cloned()
            .ok_or_else(not_found)
    }

    pub(super) fn templates(&self, request: &Request) -> Answer {
        lists::of(
            request,
            self.server
                .catalogue()
                .jobs
                .iter()
                .map(|one| self.template(one))
                .collect::<Result<_, _>>()?,
        )
    }

    pub(super) fn template(&self, enrolled: &Enrolled) -> Result<Value, Reply> {
        let Enrolled { id, created, job, .. } = enrolled;
        let url = format!("/api/v2/job_templates/{id}/");
        let recent = self.server.store.latest_runs(*id, 10)?;
        let brief = |run: &crate::store::Run| json!({ "id": run.id, "type": "job", "name": run.job_name, "status": run.status.name(), "failed": run.status.is_failure(), "finished": run.finished.map(time_text) });
        let last = recent.iter().find(|run| run.status.is_over());
        let links = ["launch", "jobs", "schedules"]
            .into_iter()
            .chain(job.takes_callbacks().then_some("callback"));
        let mut template = json!({
            "id": id, "type": "job_template", "url": url, "related": links.map(|name| (name, format!("{url}{name}/"))).collect::<Value>(),
            "summary_fields": { "last_job": last.map(brief), "recent_jobs": Vec::from_iter(recent.iter().map(brief)) },
            "created": time_text(*created), "modified": time_text(self.server.catalogue().loaded.max(*created)),
            "name": job.name, "description": job.description, "command": job.command.name(), "playbook": job.playbook.as_deref().unwrap_or_default(),
            "inventory": null, "project": null, "timeout": job.timeout.unwrap_or_default().as_secs(), "allow_simultaneous": false,
            "host_config_key": if job.takes_callbacks() { "$encrypted$" } else { "" },
            "status": recent.first().map_or("never updated", |run| run.status.name()), "last_job_run": last.and_then(|run| run.finished).map(time_text),
            "last_job_failed": last.is_some_and(|run| run.status.is_failure()), "next_job_run": enrolled.next_run().map(time_text),
        });
        merge(&mut template, switches(enrolled));
        merge(&mut template, defaults(enrolled));
        Ok(template)
    }

    pub(super) fn schedules(&self, request: &Request, job: Option<i64>) -> Answer {
        lists::of(
            request,
            self.server
                .catalogue()
                .jobs
                .iter()
                .filter(|one| job.is_none_or(|id| id == one.id))
                .filter_map(|one| schedule(one))
                .collect(),
        )
    }
}

pub fn merge(object: &mut Value, more: Value) {
    if let (Some(object), Value::Object(more)) = (object.as_object_mut(), more) {
        object.extend(more);
    }
}

fn switches(Enrolled { job, .. }: &Enrolled) -> Value {
    json!({
        "ask_limit_on_launch": job.ask.limit, "ask_variables_on_launch": !job.ask.extra_vars.is_empty(), "allowed_variables": job.ask.extra_vars,
        "ask_tags_on_launch": job.ask.tags, "ask_skip_tags_on_launch": job.ask.tags, "ask_verbosity_on_launch": job.ask.verbosity,
        "ask_job_type_on_launch": !job.check, "ask_diff_mode_on_launch": false, "ask_inventory_on_launch": false, "ask_credential_on_launch": false,
        "survey_enabled": false,
    })
}

fn defaults(Enrolled { job, .. }: &Enrolled) -> Value {
    json!({
        "job_type": if job.check { "check" } else { "run" }, "limit": job.limit.as_deref().unwrap_or_default(),
        "diff_mode": job.shows_diffs(),
        "extra_vars": "", "job_tags": "", "skip_tags": "", "verbosity": 0,
    })
}

pub fn launch_form(enrolled: &Enrolled) -> Value {
    let mut form = json!({
        "can_start_without_user_input": true, "passwords_needed_to_start": [], "variables_needed_to_start": [],
        "credential_needed_to_start": false, "inventory_needed_to_start": false,
        "job_template_data": { "id": enrolled.id, "name": enrolled.job.name }, "defaults": defaults(enrolled),
    });
    merge(&mut form, switches(enrolled));
    form
}

/// It has its job's id.
pub fn schedule(enrolled: &Enrolled) -> Option<Value> {
    let Enrolled { id, created, job, .. } = enrolled;
    let schedule = enrolled.job.schedule.as_ref()?;
    let (cron, rrule) = if schedule.is_cron() {
        (schedule.text.as_str(), "")
    } else {
        ("", schedule.text.as_str())
    };
    Some(json!({
        "id": id, "type": "schedule", "url": format!("/api/v2/schedules/{id}/"), "related": { "unified_job_template": format!("/api/v2/job_templates/{id}/") },
        "summary_fields": { "unified_job_template": { "id": id, "name": job.name } }, "created": time_text(*created), "modified": time_text(*created),
        "name": job.name, "unified_job_template": id, "enabled": true, "rrule": rrule, "cron": cron, "timezone": schedule.zone_name,
        "next_run": enrolled.next_run().map(time_text), "extra_data": {}, "limit": null,
    }))
}
