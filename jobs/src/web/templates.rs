//! Jobs and their schedules, as AWX's job templates and schedules. A job's own variables and its
//! key may be secrets, so neither is shown.

use std::sync::Arc;

use serde_json::{Value, json};

use super::error::ApiError;
use super::request::Request;
use super::response::{self, RouteResult};
use super::{Web, lists};
use crate::server::RegisteredJob;
use crate::survey::Question;
use crate::time_text;

impl Web {
    /// The job that the request names. One outside the caller's scope does not exist.
    pub(super) fn job(&self, request: &Request) -> Result<Arc<RegisteredJob>, ApiError> {
        let rights = request.rights()?;
        self.any_job(&request.id)
            .filter(|one| rights.covers(&one.job.name))
            .ok_or(ApiError::NotFound)
    }

    /// The jobs in the caller's scope.
    pub(super) fn jobs(&self, request: &Request) -> Result<Vec<Arc<RegisteredJob>>, ApiError> {
        let rights = request.rights()?;
        let catalogue = self.server.catalogue();
        Ok(catalogue.jobs.iter().filter(|one| rights.covers(&one.job.name)).cloned().collect())
    }

    /// Finds a job by its id or its name. AWX appends `++` and the organisation to a name, so that
    /// suffix is accepted too.
    pub(super) fn any_job(&self, id_or_name: &str) -> Option<Arc<RegisteredJob>> {
        let catalogue = self.server.catalogue();
        let find_by_name = || {
            catalogue
                .by_name(id_or_name)
                .or_else(|| catalogue.by_name(id_or_name.split_once("++")?.0))
        };
        id_or_name.parse().map_or_else(|_| find_by_name(), |id| catalogue.by_id(id)).cloned()
    }

    pub(super) fn list_templates(&self, request: &Request) -> RouteResult {
        let jobs = self.jobs(request)?;
        let templates = jobs.iter().map(|registered| self.template(registered));
        lists::from_values(request, templates.collect::<Result<_, _>>()?)
    }

    pub(super) fn show_template(&self, request: &Request) -> RouteResult {
        let registered = self.job(request)?;
        Ok(response::json(self.template(&registered)?))
    }

    pub(super) fn launch_options(&self, request: &Request) -> RouteResult {
        let registered = self.job(request)?;
        Ok(response::json(launch_form(&registered)))
    }

    pub(super) fn survey_spec(&self, request: &Request) -> RouteResult {
        let registered = self.job(request)?;
        let job = &registered.job;
        let describe = |question: &Question| {
            json!({
                "variable": question.variable,
                "type": question.kind.awx_name(),
                "question_name": question.question.as_ref().unwrap_or(&question.variable),
                "question_description": question.help,
                "required": question.is_required(),
                "default": question.accept(None).ok().flatten().unwrap_or("".into()),
                "min": question.min,
                "max": question.max,
                "choices": question.choices,
            })
        };
        let spec = Value::from_iter(job.survey.iter().map(describe));
        Ok(response::json(json!({ "name": job.name, "description": "", "spec": spec })))
    }

    pub(super) fn template(&self, registered: &RegisteredJob) -> Result<Value, ApiError> {
        let RegisteredJob { id, created, job, .. } = registered;
        let url = format!("/api/v2/job_templates/{id}/");
        let recent = self.server.store.latest_runs(*id, 10)?;
        let summarize = |run: &crate::store::Run| {
            json!({
                "id": run.id,
                "type": "job",
                "name": run.job_name,
                "status": run.status.name(),
                "failed": run.status.is_failure(),
                "finished": run.finished.map(time_text),
            })
        };
        let last = recent.iter().find(|run| run.status.is_over());
        let links = ["launch", "jobs", "schedules", "survey_spec"]
            .into_iter()
            .chain(job.takes_callbacks().then_some("callback"));
        let mut template = json!({
            "id": id,
            "type": "job_template",
            "url": url,
            "related": links.map(|name| (name, format!("{url}{name}/"))).collect::<Value>(),
            "summary_fields": {
                "last_job": last.map(summarize),
                "recent_jobs": Vec::from_iter(recent.iter().map(summarize)),
            },
            "created": time_text(*created),
            "modified": time_text(self.server.catalogue().loaded.max(*created)),
            "name": job.name,
            "description": job.description,
            "command": job.command.name(),
            "playbook": job.playbook.as_deref().unwrap_or_default(),
            "inventory": null,
            "project": null,
            "timeout": job.timeout.unwrap_or_default().as_secs(),
            "allow_simultaneous": false,
            "host_config_key": if job.takes_callbacks() { "$encrypted$" } else { "" },
            "status": recent.first().map_or("never updated", |run| run.status.name()),
            "last_job_run": last.and_then(|run| run.finished).map(time_text),
            "last_job_failed": last.is_some_and(|run| run.status.is_failure()),
            "next_job_run": registered.next_run().map(time_text),
        });
        merge(&mut template, ask_fields(registered));
        merge(&mut template, defaults(registered));
        Ok(template)
    }

    pub(super) fn show_schedule(&self, request: &Request) -> RouteResult {
        let registered = self.job(request)?;
        schedule(&registered).map(response::json).ok_or(ApiError::NotFound)
    }

    pub(super) fn list_schedules(&self, request: &Request) -> RouteResult {
        self.schedules(request, None)
    }

    pub(super) fn list_schedules_of_job(&self, request: &Request) -> RouteResult {
        self.schedules(request, Some(self.job(request)?.id))
    }

    fn schedules(&self, request: &Request, job: Option<i64>) -> RouteResult {
        let jobs = self.jobs(request)?;
        let selected = jobs.iter().filter(|registered| job.is_none_or(|id| id == registered.id));
        lists::from_values(
            request,
            selected.filter_map(|registered| schedule(registered)).collect(),
        )
    }
}

pub fn merge(object: &mut Value, extra: Value) {
    if let (Some(object), Value::Object(extra)) = (object.as_object_mut(), extra) {
        object.extend(extra);
    }
}

fn ask_fields(RegisteredJob { job, .. }: &RegisteredJob) -> Value {
    json!({
        "ask_limit_on_launch": job.ask.limit,
        "ask_variables_on_launch": !job.ask.extra_vars.is_empty(),
        "allowed_variables": job.ask.extra_vars,
        "ask_tags_on_launch": job.ask.tags,
        "ask_skip_tags_on_launch": job.ask.tags,
        "ask_verbosity_on_launch": job.ask.verbosity,
        "ask_job_type_on_launch": !job.check,
        "ask_diff_mode_on_launch": false,
        "ask_inventory_on_launch": false,
        "ask_credential_on_launch": false,
        "survey_enabled": !job.survey.is_empty(),
        "needs_approval": job.approval.is_some(),
    })
}

fn defaults(RegisteredJob { job, .. }: &RegisteredJob) -> Value {
    json!({
        "job_type": if job.check { "check" } else { "run" },
        "limit": job.limit.as_deref().unwrap_or_default(),
        "diff_mode": job.shows_diffs(),
        "extra_vars": "",
        "job_tags": "",
        "skip_tags": "",
        "verbosity": 0,
    })
}

fn launch_form(registered: &RegisteredJob) -> Value {
    let needed = registered.job.survey.iter().filter(|question| question.needs_answer());
    let needed = Vec::from_iter(needed.map(|question| &question.variable));
    let mut form = json!({
        "can_start_without_user_input": needed.is_empty(),
        "passwords_needed_to_start": [],
        "variables_needed_to_start": needed,
        "credential_needed_to_start": false,
        "inventory_needed_to_start": false,
        "job_template_data": { "id": registered.id, "name": registered.job.name },
        "defaults": defaults(registered),
    });
    merge(&mut form, ask_fields(registered));
    form
}

/// A job's schedule as AWX describes one, if the job has one. A schedule has the same id as its
/// job.
pub fn schedule(registered: &RegisteredJob) -> Option<Value> {
    let RegisteredJob { id, created, job, .. } = registered;
    let schedule = registered.job.schedule.as_ref()?;
    let (cron, rrule) = if schedule.is_cron() {
        (schedule.text.as_str(), "")
    } else {
        ("", schedule.text.as_str())
    };
    Some(json!({
        "id": id,
        "type": "schedule",
        "url": format!("/api/v2/schedules/{id}/"),
        "related": { "unified_job_template": format!("/api/v2/job_templates/{id}/") },
        "summary_fields": { "unified_job_template": { "id": id, "name": job.name } },
        "created": time_text(*created),
        "modified": time_text(*created),
        "name": job.name,
        "unified_job_template": id,
        "enabled": true,
        "rrule": rrule,
        "cron": cron,
        "timezone": schedule.zone_name,
        "next_run": registered.next_run().map(time_text),
        "extra_data": {},
        "limit": null,
    }))
}
