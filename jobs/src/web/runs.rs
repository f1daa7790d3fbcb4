//! Runs, as AWX's jobs.

use muster_events::HostRecap;
use serde_json::{Value, json};

use super::Web;
use super::error::ApiError;
use super::lists::{self, Listing};
use super::request::Request;
use super::response::{self, RouteResult};
use crate::log::Reader;
use crate::store::{Condition, Run, Search, Status};
use crate::{now, time_text};

impl Web {
    /// The run that the request names. One of a job outside the caller's scope does not exist.
    pub(super) fn run(&self, request: &Request) -> Result<Run, ApiError> {
        let rights = request.rights()?;
        let id = request.id.parse().map_err(|_| ApiError::NotFound)?;
        let run = self.server.store.run(id)?;
        run.filter(|run| rights.covers(&run.job_name)).ok_or(ApiError::NotFound)
    }

    pub(super) fn log(&self, request: &Request) -> Result<Reader, ApiError> {
        Ok(Reader::open(&self.server.options.state, self.run(request)?.id)?)
    }

    pub(super) fn recap(&self, run: &Run) -> Result<Vec<HostRecap>, ApiError> {
        let log = Reader::open(&self.server.options.state, run.id)?;
        Ok(log.end()?.map(|(end, _)| end.recap).unwrap_or_default())
    }

    pub(super) fn show_run(&self, request: &Request) -> RouteResult {
        Ok(response::json(self.describe(&self.run(request)?)))
    }

    pub(super) fn list_runs(&self, request: &Request) -> RouteResult {
        self.runs(request, None)
    }

    pub(super) fn list_runs_of_job(&self, request: &Request) -> RouteResult {
        self.runs(request, Some(self.job(request)?.id))
    }

    fn runs(&self, request: &Request, job: Option<i64>) -> RouteResult {
        let mut listing = Listing::from_request(request)?;
        listing.conditions.extend(job.map(|id| Condition::new("job_template", "exact", id)));
        let (count, runs) = self.search_runs(request, &listing)?;
        listing.reply(count, runs.iter().map(|run| self.describe(run)).collect())
    }

    /// How many of the runs in the caller's scope match, and a page of them.
    pub(super) fn search_runs(
        &self,
        request: &Request,
        listing: &Listing<'_>,
    ) -> Result<(usize, Vec<Run>), ApiError> {
        let store = &self.server.store;
        let rights = request.rights()?;
        let mut search =
            Search::new(&listing.conditions, listing.order).map_err(ApiError::bad_request)?;
        if !rights.has_all_jobs() {
            search.limit_to_jobs(&store.job_ids(|name| rights.covers(name))?);
        }
        Ok(store.search(&search, listing.skip(), listing.size)?)
    }

    pub(super) fn describe(&self, run: &Run) -> Value {
        let Run { id, job_id, status, launch, .. } = run;
        let url = format!("/api/v2/jobs/{id}/");
        let lacks_job =
            *status == Status::Pending && self.server.catalogue().by_id(*job_id).is_none();
        let explanation = match lacks_job {
            true => "Its job is not in the jobs file. The run waits an hour for it to come back.",
            false => &run.explanation,
        };
        let mut definition = run.definition.clone();
        definition
            .iter_mut()
            .filter_map(Value::as_object_mut)
            .for_each(|all| drop(all.shift_remove("fingerprint")));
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
            "job_explanation": explanation,
            "launch_type": run.launch_type,
            "job_type": if launch.check { "check" } else { "run" },
            "limit": run.limit().unwrap_or_default(),
            "extra_vars": launch.masked_variables(),
            "job_tags": or_empty(launch.tags.as_ref()),
            "skip_tags": or_empty(launch.skip_tags.as_ref()),
            "verbosity": launch.verbosity,
            "playbook": run.declared("playbook").as_str().unwrap_or_default(),
            "definition": definition,
            "approval": run.approval.as_ref().map(|approval| approval.to_json()),
            "requested_by": run.requester,
            "canceled_by": run.canceled_by,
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
            self.recap(&self.run(request)?)?.into_iter().zip(1..).map(describe).collect(),
        )
    }
}
