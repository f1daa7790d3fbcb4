//! Executes one run: prepares its files, runs muster, stores the result, and triggers the follow-up
//! job and the webhook.

use std::fs::DirBuilder;
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::DirBuilderExt;
use std::process::ChildStdout;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use muster_values::secrets::mask;
use serde_json::Value;

use super::process::{StopReason, Supervisor};
use super::{Catalogue, RegisteredJob, Server, log_line};
use crate::file::WebhookEvent;
use crate::invocation::arguments;
use crate::log::{Class, Reader, RunEnd, Writer};
use crate::store::{ApprovalState, NewRun, Run, RunResult, Status};

pub(super) const INTERRUPTED_MESSAGE: &str =
    "It was interrupted: the server stopped while it ran, so hosts may be half changed.";
/// An error starts as it does in the release of ansible-core that the job behaves as.
const ERROR_PREFIXES: [&str; 2] = ["ERROR! ", "[ERROR]: "];
/// muster's exit code for a run that was told to stop.
const INTERRUPTED_EXIT_CODE: u8 = 99;

impl Server {
    /// `catalogue` is the one that `registered` is from.
    pub(super) fn execute(
        &self,
        registered: &RegisteredJob,
        catalogue: &Catalogue,
        mut run: Run,
        supervisor: &Supervisor,
    ) {
        let admitted = self.admit(registered, &mut run);
        let has_run = admitted.is_ok();
        let result = Writer::open(&self.options.state, run.id)
            .map_err(anyhow::Error::from)
            .and_then(|mut log| {
                let outcome =
                    admitted.and_then(|()| self.run_child(registered, &run, supervisor, &mut log));
                let mut result =
                    decide_result(outcome, supervisor.stop_reason(), self.end_in_log(run.id)?);
                let must_log_explanation = result.status == Status::Error
                    || supervisor.stop_reason().is_some() && !result.explanation.is_empty();
                let logged = if must_log_explanation {
                    log.write_message(Class::Error, &result.explanation)
                } else {
                    Ok(())
                };
                if let Err(error) = logged.and_then(|()| log.close()) {
                    result.explanation += &format!(" Its log is incomplete: {error}");
                }
                Ok(result)
            });
        let result = result.unwrap_or_else(|error| {
            RunResult::without_recap(Status::Error, format!("Its log cannot be written: {error:#}"))
        });
        // Retry until the result is stored. The disk may be full for a while, and a run that stays
        // marked as running would block its job.
        let current = self.catalogue();
        // The jobs file may lack the job for a moment, which must not cost it its follow-up.
        let catalogue = if current.by_id(run.job_id).is_some() { &current } else { catalogue };
        while let Err(error) = self.finish_run(&run, &result, has_run, catalogue) {
            log_line(format_args!("ERROR! the end of run {} cannot be stored: {error:#}", run.id));
            if self.is_stopping.load(std::sync::atomic::Ordering::SeqCst) {
                return;
            }
            std::thread::sleep(Duration::from_secs(5));
        }
    }

    /// Checks that the job, as it is now, still allows the run, and completes its answers.
    fn admit(&self, registered: &RegisteredJob, run: &mut Run) -> Result<()> {
        let job = &registered.job;
        if run.approval.as_ref().is_some_and(|approval| approval.state == ApprovalState::Approved) {
            let changes = self.changes_since_plan(run, registered)?.join(", ");
            ensure!(changes.is_empty(), "Its job has changed since it was approved: {changes}.");
        } else {
            let needs_approval = job.approval.is_some() && !run.launch.check;
            ensure!(!needs_approval, "Its job now needs approval. Launch it again.");
        }
        run.launch.decrypt_passwords(&self.key)?;
        run.launch.check_against(job).map_err(|error| anyhow!("{error}"))?;
        if !job.survey.is_empty() {
            run.launch.encrypt_passwords(&self.key)?;
            self.store.set_launch(run.id, &run.launch)?;
        }
        Ok(())
    }

    fn run_child(
        &self,
        registered: &RegisteredJob,
        run: &Run,
        supervisor: &Supervisor,
        log: &mut Writer,
    ) -> Result<ChildExit> {
        let RegisteredJob { id, job, .. } = registered;
        // Only a run that was approved has a commit already: that of its plan.
        let commit = Some(run.revision.as_str()).filter(|commit| !commit.is_empty());
        let work_dir = self.prepare_work_dir(job, commit, &id.to_string(), supervisor)?;
        work_dir
            .revision
            .iter()
            .try_for_each(|revision| self.store.set_revision(run.id, revision))?;
        let mut args =
            arguments(job, &run.launch, &|file| job.local_path(file).display().to_string());
        args.push(format!("--served-by={}", std::process::id()));
        let variables = [Value::Object(job.extra_vars.clone()), run.launch.variables_as_data()];
        let (mut command, _files) = self.muster_command(&work_dir, &args, &variables)?;
        let _pipe = self.pass_passwords(&run.launch.passwords, &mut command)?;
        let (status, written, mut stderr) =
            supervisor.run(&mut command, |output| copy_to_log(output, log))?;
        mask(&mut stderr, run.launch.passwords.values().filter_map(Value::as_str));
        let has_error = ERROR_PREFIXES.iter().any(|prefix| stderr.contains(prefix));
        let class = if has_error { Class::Error } else { Class::Warning };
        let written = written
            .and_then(|()| {
                if stderr.trim().is_empty() { Ok(()) } else { log.write_message(class, &stderr) }
            })
            .and_then(|()| log.publish());
        let error_message = stderr
            .lines()
            .find_map(|line| ERROR_PREFIXES.iter().find_map(|prefix| line.strip_prefix(prefix)))
            .map_or_else(|| format!("muster ended with {status}."), str::to_owned);
        Ok(ChildExit { code: status.code(), error_message, log_error: written.err() })
    }

    fn end_in_log(&self, run: i64) -> io::Result<Option<(RunEnd, i64)>> {
        Reader::open(&self.options.state, run)?.end()
    }

    /// Stores a result for each run that the previous server left marked as running. None is
    /// started again.
    pub(super) fn recover(&self) -> Result<()> {
        std::fs::remove_dir_all(self.scratch_dir()).ok();
        DirBuilder::new().recursive(true).mode(0o700).create(self.scratch_dir())?;
        for run in self.store.runs_with_status(Status::Running)? {
            let logged_end = self.end_in_log(run.id).ok().flatten();
            let result = match logged_end.filter(|(end, _)| end.exit_code != INTERRUPTED_EXIT_CODE)
            {
                Some((end, time)) => RunResult { time, ..result_from_recap(end) },
                None => {
                    let logged = Writer::open(&self.options.state, run.id).and_then(|mut log| {
                        log.write_message(Class::Error, INTERRUPTED_MESSAGE)
                            .and_then(|()| log.close())
                    });
                    logged.unwrap_or_else(|error| {
                        log_line(format_args!("ERROR! the log of run {}: {error}", run.id))
                    });
                    RunResult::without_recap(Status::Error, INTERRUPTED_MESSAGE)
                }
            };
            self.finish_run(&run, &result, true, &self.catalogue())?;
        }
        Ok(())
    }

    /// Stores a run's result, queues its follow-up job and sends its webhook. A run that somebody
    /// launched as a check has no follow-up and no webhook. One that was refused has no follow-up,
    /// which might undo what was never done.
    pub(super) fn finish_run(
        &self,
        run: &Run,
        result: &RunResult,
        has_run: bool,
        catalogue: &Catalogue,
    ) -> Result<()> {
        let status = result.status;
        let job = catalogue
            .by_id(run.job_id)
            .map(|registered| &registered.job)
            .filter(|job| job.check == run.launch.check && status != Status::Canceled);
        let next_job = job.filter(|_| has_run).and_then(|job| {
            let name = if status == Status::Successful { &job.on_success } else { &job.on_failure };
            catalogue.by_name(name.as_ref()?)
        });
        let follow_up = job.zip(next_job).map(|(job, next)| {
            let launch = run.launch.for_follow_up(job, &next.job);
            let new_run = next.new_run("workflow", &format!("run {}", run.id), launch);
            NewRun { requester: run.requester.clone(), ..new_run }
        });
        let had_failed = self
            .store
            .last_completed_run(run.job_id, run.id, run.launch.check, run.launch.limit.as_deref())?
            .is_some_and(|last| last.status.is_failure());
        if !self.store.finish(run.id, run.status, result, follow_up.as_ref())? {
            return Ok(());
        }
        log_line(format_args!("{}: run {} {}", run.job_name, run.id, status.name()));
        self.queries.mark_outdated();
        let events = [
            (WebhookEvent::Failure, status.is_failure()),
            (WebhookEvent::Recovery, status == Status::Successful && had_failed),
            (WebhookEvent::Change, result.recap.iter().any(|host| host.changed > 0)),
        ];
        if let Some(job) = job {
            let occurred = events
                .into_iter()
                .filter_map(|(event, has_occurred)| has_occurred.then_some(event));
            self.webhooks.send(job, run, result, occurred);
        }
        Ok(())
    }
}

struct ChildExit {
    code: Option<i32>,
    /// The explanation to store if the run has no recap.
    error_message: String,
    log_error: Option<io::Error>,
}

fn result_from_recap(RunEnd { exit_code, recap }: RunEnd) -> RunResult {
    let status = if exit_code == 0 { Status::Successful } else { Status::Failed };
    RunResult { exit_code: Some(exit_code.into()), recap, ..RunResult::without_recap(status, "") }
}

fn decide_result(
    outcome: Result<ChildExit>,
    stop: Option<&StopReason>,
    end: Option<(RunEnd, i64)>,
) -> RunResult {
    let was_interrupted =
        end.as_ref().is_none_or(|(end, _)| end.exit_code == INTERRUPTED_EXIT_CODE);
    let mut result = match (outcome, end) {
        (Err(error), _) => RunResult::without_recap(Status::Error, format!("{error:#}")),
        (Ok(ChildExit { log_error: Some(error), code, .. }), _) => {
            let status = if code == Some(0) { Status::Successful } else { Status::Failed };
            let explanation = format!("Its log is incomplete: {error}");
            RunResult { exit_code: code, ..RunResult::without_recap(status, explanation) }
        }
        (Ok(_), Some((end, _))) => result_from_recap(end),
        (Ok(ChildExit { code: Some(0), .. }), None) => {
            result_from_recap(RunEnd { exit_code: 0, recap: Vec::new() })
        }
        (Ok(ChildExit { code, error_message, .. }), None) => {
            RunResult { exit_code: code, ..RunResult::without_recap(Status::Failed, error_message) }
        }
    };
    if let Some(stop) = stop.filter(|_| was_interrupted) {
        (result.status, result.explanation) = match stop {
            StopReason::Canceled(explanation) => (Status::Canceled, explanation.clone()),
            StopReason::TimedOut(limit) => {
                (Status::Failed, format!("It was stopped at its timeout, {} s.", limit.as_secs()))
            }
            StopReason::Shutdown => (Status::Error, INTERRUPTED_MESSAGE.into()),
        };
    }
    result
}

/// Copies the child's output to the log. If the log cannot be written, the output is still read and
/// the run continues, because stopping it halfway would be worse.
fn copy_to_log(output: ChildStdout, log: &mut Writer) -> io::Result<()> {
    let mut input = BufReader::with_capacity(1 << 16, output);
    let mut line = Vec::new();
    let mut written = Ok(());
    while input.read_until(b'\n', &mut line)? > 0 {
        written = written.and_then(|()| match serde_json::from_slice(&line) {
            Ok(shown) => log.write_event(shown),
            // An event may fail to parse, for example if its result is nested too deeply. Only its
            // text is logged, because the rest may hold data that nobody asked to see.
            Err(_) if line.starts_with(b"{") => serde_json::from_slice(&line)
                .map_or(Ok(()), |EventText { text }| log.write_message(Class::Text, &text)),
            Err(_) => log.write_message(Class::Text, &String::from_utf8_lossy(&line)),
        });
        written = written
            .and_then(|()| if input.buffer().contains(&b'\n') { Ok(()) } else { log.publish() });
        line.clear();
    }
    written
}

#[derive(serde::Deserialize)]
struct EventText {
    text: String,
}
