//! Runs, as AWX's jobs: listing, launching and cancelling them.

use muster_events::HostRecap;
use serde_json::{Value, json};

use super::lists::{self, Listing};
use super::message::{Answer, Reply, Request, not_found, refuse};
use super::{Web, templates};
use crate::launch::{Launch, Refusal};
use crate::log::Reader;
use crate::server::Enrolled;
use crate::store::{Bearer, Condition, Order, Run, Search, Status};
use crate::{lock, now, time_text};

const LONGEST_QUEUE: usize = 1000;

impl Web {
    pub(super) fn run(&self, word: &str) -> Result<Run, Reply> {
        self.server.store.run(word.parse().map_err(|_| not_found())?)?.ok_or_else(not_found)
    }

    pub(super) fn log(&self, word: &str) -> Result<Reader, Reply> {
        Ok(Reader::open(&self.server.options.state, self.run(word)?.id)?)
    }

    fn recap(&self, word: &str) -> Result<Vec<HostRecap>, Reply> {
        Ok(self.log(word)?.end()?.map(|(end, _)| end.recap).unwrap_or_default())
    }

    pub(super) fn runs(&self, request: &Request, job: Option<i64>) -> Answer {
        let mut listing = Listing::asked(request)?;
        listing.conditions.extend(job.map(|id| Condition {
            field: "job_template".into(),
            operator: "exact".into(),
            value: id.to_string(),
        }));
        let search =
            Search::new(&listing.conditions, listing.order).map_err(|why| refuse(400, why))?;
        let (count, runs) = self.server.store.search(&search, listing.skip(), listing.size)?;
        listing.reply(count, runs.iter().map(|run| self.describe(run)).collect())
    }

    pub(super) fn describe(&self, run: &Run) -> Value {
        let Run { id, job_id, status, launch, .. } = run;
        let catalogue = self.server.catalogue();
        let url = format!("/api/v2/jobs/{id}/");
        let job = catalogue.with_id(*job_id).map(|one| &one.job);
        let mut related: Value =
            ["stdout", "job_events", "job_host_summaries", "cancel", "relaunch"]
                .iter()
                .map(|name| (*name, format!("{url}{name}/")))
                .collect();
        related["job_template"] = format!("/api/v2/job_templates/{job_id}/").into();
        let text = |text: Option<&String>| text.cloned().unwrap_or_default();
        json!({
            "id": id, "type": "job", "url": url, "related": related, "name": run.job_name, "job_template": job_id, "unified_job_template": job_id,
            "summary_fields": { "job_template": { "id": job_id, "name": run.job_name }, "created_by": { "username": run.launched_by } },
            "created": time_text(run.created), "modified": time_text(run.finished.or(run.started).unwrap_or(run.created)),
            "started": run.started.map(time_text), "finished": run.finished.map(time_text),
            "elapsed": run.started.map_or(0, |start| run.finished.unwrap_or(now()) - start) as f64 / 1000.0,
            "status": status.name(), "failed": status.is_failure() || *status == Status::Canceled, "event_processing_finished": status.is_over(),
            "job_explanation": run.explanation, "launch_type": run.launch_type, "job_type": if launch.check { "check" } else { "run" },
            "limit": text(launch.limit.as_ref().or(job.and_then(|job| job.limit.as_ref()))),
            "extra_vars": launch.shown_variables(),
            "job_tags": text(launch.tags.as_ref()), "skip_tags": text(launch.skip_tags.as_ref()), "verbosity": launch.verbosity,
            "playbook": text(job.and_then(|job| job.playbook.as_ref())), "scm_revision": run.revision, "exit_code": run.exit_code,
            "host_counts": { "all": run.hosts, "changed": run.changed_hosts, "failed": run.failed_hosts },
        })
    }

    pub(super) fn host_summaries(&self, request: &Request, word: &str) -> Answer {
        let describe = |(host, id): (HostRecap, u64)| {
            json!({
                "id": id, "type": "job_host_summary", "host_name": host.host, "failed": host.failed + host.unreachable > 0, "ok": host.ok, "changed": host.changed,
                "dark": host.unreachable, "failures": host.failed, "skipped": host.skipped, "rescued": host.rescued, "ignored": host.ignored, "processed": 1,
            })
        };
        lists::of(request, self.recap(word)?.into_iter().zip(1..).map(describe).collect())
    }

    pub(super) fn launch(&self, request: &Request, job: &str, bearer: &Bearer) -> Answer {
        let enrolled = self.job(job)?;
        let launch = Launch::asked(&enrolled.job, &request.fields()?)?;
        self.created(self.queue(&enrolled, "manual", &bearer.name, launch, |_| Ok(()))?)
    }

    pub(super) fn relaunch(&self, request: &Request, word: &str, bearer: &Bearer) -> Answer {
        let Run { job_id, mut launch, status, .. } = self.run(word)?;
        let enrolled = self
            .job(&job_id.to_string())
            .map_err(|_| refuse(400, "Its job is no longer declared."))?;
        for (field, value) in request.fields()? {
            let refusal = |why: &str| Reply::from(Refusal(field.clone(), why.into()));
            match (field.as_str(), value.as_str()) {
                ("hosts", Some("all")) => {}
                ("hosts", Some("failed"))
                    if enrolled.job.command == crate::file::Command::Reconcile =>
                {
                    return Err(refusal("reconcile works on whole pools."));
                }
                ("hosts", Some("failed")) => {
                    let failed: Vec<_> = self
                        .recap(word)?
                        .into_iter()
                        .filter(|host| host.failed + host.unreachable > 0)
                        .map(|host| host.host)
                        .collect();
                    if failed.is_empty() || !status.is_over() {
                        return Err(refusal("It has not ended, or no host failed in it."));
                    }
                    launch.narrow_to(&failed);
                }
                _ => return Err(refusal("A relaunch takes only hosts, as all or failed.")),
            }
        }
        launch.check_allowed(&enrolled.job)?;
        self.created(self.queue(&enrolled, "relaunch", &bearer.name, launch, |_| Ok(()))?)
    }

    /// `admit` is shown the job's pending runs.
    pub(super) fn queue(
        &self,
        enrolled: &Enrolled,
        launch_type: &'static str,
        by: &str,
        mut launch: Launch,
        admit: impl Fn(&[Run]) -> Result<(), Reply>,
    ) -> Result<i64, Reply> {
        let _turn = lock(&self.queueing);
        let mut pending = self.server.store.runs_that_are(Status::Pending)?;
        pending.retain(|run| run.job_id == enrolled.id);
        if pending.len() >= LONGEST_QUEUE {
            return Err(refuse(
                429,
                format!("{LONGEST_QUEUE} runs of this job are waiting already."),
            ));
        }
        admit(&pending)?;
        launch.check |= enrolled.job.check;
        Ok(self.server.launch(&Order {
            job_id: enrolled.id,
            launch_type,
            by: by.into(),
            launch,
        })?)
    }

    fn created(&self, id: i64) -> Answer {
        let mut run = self.describe(&self.run(&id.to_string())?);
        templates::merge(&mut run, json!({ "job": id, "ignored_fields": {} }));
        Ok(Reply::json(run).status(201).with("location", format!("/api/v2/jobs/{id}/")))
    }

    pub(super) fn cancel(&self, word: &str, bearer: &Bearer) -> Answer {
        let run = self.run(word)?;
        match !run.status.is_over() && self.server.cancel(run.id, &bearer.name)? {
            true => Ok(Reply::empty(202)),
            false => Err(refuse(405, "It has ended already.")),
        }
    }
}
