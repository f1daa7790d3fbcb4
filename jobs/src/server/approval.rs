//! Takes a run that needs approval from its check to a decision. All of that state is in the
//! database, so a restart loses none of it.

use anyhow::Result;

use super::execution::INTERRUPTED_MESSAGE;
use super::{RegisteredJob, Server, log_line};
use crate::file::{DEFAULT_APPROVAL_TIME, differences};
use crate::now;
use crate::store::{ApprovalState, NewRun, Run, RunResult, Status};

impl Server {
    pub(super) fn advance_approvals(&self) -> Result<()> {
        for run in self.store.approvals_to_advance()? {
            match &run.approval {
                Some(approval) if approval.state == ApprovalState::Checking => {
                    self.after_check(&run, self.store.run(approval.plan)?)?;
                }
                _ => drop(self.decide(run.id, ApprovalState::Expired, None)?),
            }
        }
        Ok(())
    }

    fn after_check(&self, run: &Run, plan: Option<Run>) -> Result<()> {
        let catalogue = self.catalogue();
        let registered = catalogue.by_id(run.job_id);
        let Some(plan) = plan.filter(|plan| plan.explanation != INTERRUPTED_MESSAGE) else {
            // A check changes nothing, so it is the one kind of run that is safe to start again.
            let Some(registered) = registered else { return Ok(()) };
            let again = registered.new_run("", &run.launched_by, run.launch.clone());
            return self
                .store
                .check_again(run.id, &NewRun { requester: run.requester.clone(), ..again });
        };
        if plan.status != Status::Successful {
            let (status, ending) = match plan.status {
                Status::Canceled => (Status::Canceled, "was canceled"),
                _ => (Status::Failed, "failed"),
            };
            let explanation = format!("Its check, run {}, {ending}, so it did not run.", plan.id);
            return self.finish_run(
                run,
                &RunResult::without_recap(status, explanation),
                false,
                &catalogue,
            );
        }
        let rule = registered.and_then(|registered| registered.job.approval.as_ref());
        let lifetime = rule.map_or(DEFAULT_APPROVAL_TIME, |rule| rule.expires);
        if self.store.request_approval(run.id, &plan, now() + lifetime.as_millis() as i64)? {
            self.announce_approval(run.id)?;
        }
        Ok(())
    }

    /// The keys of the run's job, and the first of its files, that have changed since its plan.
    pub fn changes_since_plan(&self, run: &Run, registered: &RegisteredJob) -> Result<Vec<String>> {
        let planned = run.definition.as_ref().unwrap_or(&serde_json::Value::Null);
        let mut changes = differences(planned, &registered.definition);
        let plan =
            run.approval.as_ref().map(|approval| self.store.run(approval.plan)).transpose()?;
        let started = plan.flatten().and_then(|plan| plan.started);
        changes.extend(started.and_then(|time| registered.job.file_changed_since(time)));
        Ok(changes)
    }

    /// Returns false if the request is not pending.
    pub fn decide(&self, id: i64, decision: ApprovalState, by: Option<&str>) -> Result<bool> {
        let is_decided = self.store.decide(id, decision, by)?;
        if is_decided {
            self.announce_approval(id)?;
            self.wake();
        }
        Ok(is_decided)
    }

    fn announce_approval(&self, id: i64) -> Result<()> {
        let Some(run) = self.store.run(id)? else { return Ok(()) };
        let Some(approval) = &run.approval else { return Ok(()) };
        log_line(format_args!("{}: run {id}, approval {}", run.job_name, approval.state.name()));
        if let Some(registered) = self.catalogue().by_id(run.job_id) {
            self.webhooks.send_approval(&registered.job, &run, approval);
        }
        Ok(())
    }
}
