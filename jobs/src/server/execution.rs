//! One run, from its files to its verdict and what follows from that.

use std::fs::DirBuilder;
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::DirBuilderExt;
use std::process::ChildStdout;
use std::time::Duration;

use anyhow::{Result, anyhow};
use serde_json::Value;

use super::process::{Leash, Stop};
use super::{Enrolled, Server, remark};
use crate::file::Occasion;
use crate::invocation::arguments;
use crate::log::{Class, End, Reader, Writer};
use crate::store::{Ending, Order, Run, Status};

const INTERRUPTED: &str =
    "It was interrupted: the server stopped while it ran, so hosts may be half changed.";
/// muster's exit code for a run that was told to stop.
const TOLD_TO_STOP: u8 = 99;

impl Server {
    pub(super) fn execute(&self, enrolled: &Enrolled, run: &Run, leash: &Leash) {
        let ending = Writer::open(&self.options.state, run.id)
            .map_err(anyhow::Error::from)
            .and_then(|mut log| {
                let outcome = self.carry_out(enrolled, run, leash, &mut log);
                let mut ending = judge(outcome, leash.reason(), self.end_in_log(run.id)?);
                let is_untold = ending.status == Status::Error
                    || leash.reason().is_some() && !ending.explanation.is_empty();
                let said =
                    if is_untold { log.say(Class::Error, &ending.explanation) } else { Ok(()) };
                if let Err(error) = said.and_then(|()| log.close()) {
                    ending.explanation += &format!(" Its log is not whole: {error}");
                }
                Ok(ending)
            });
        let ending = ending.unwrap_or_else(|error| {
            Ending::early(Status::Error, format!("Its log cannot be kept: {error:#}"))
        });
        // The disk may be full for a while, and a run that stays running would hold up its job.
        while let Err(error) = self.conclude(run, &ending) {
            remark(format_args!("ERROR! the end of run {} cannot be stored: {error:#}", run.id));
            if self.is_stopping.load(std::sync::atomic::Ordering::SeqCst) {
                return;
            }
            std::thread::sleep(Duration::from_secs(5));
        }
    }

    fn carry_out(
        &self,
        Enrolled { id, job, .. }: &Enrolled,
        run: &Run,
        leash: &Leash,
        log: &mut Writer,
    ) -> Result<Exit> {
        run.launch.check_allowed(job).map_err(|refusal| anyhow!(refusal.1))?;
        let place = self.workplace(job, &id.to_string(), leash)?;
        place.revision.iter().try_for_each(|revision| self.store.set_revision(run.id, revision))?;
        let mut words =
            arguments(job, &run.launch, &|file| job.own_file(file).display().to_string());
        words.push(format!("--served-by={}", std::process::id()));
        let (mut command, _files) = self.muster(
            &place.folder,
            &words,
            &[Value::Object(job.extra_vars.clone()), run.launch.variables_as_data()],
        )?;
        let (status, kept, errors) = leash.run(&mut command, |output| keep(output, log))?;
        let class = if errors.contains("ERROR!") { Class::Error } else { Class::Warning };
        let kept = kept
            .and_then(|()| if errors.trim().is_empty() { Ok(()) } else { log.say(class, &errors) })
            .and_then(|()| log.publish());
        let complaint = errors
            .lines()
            .find_map(|line| line.strip_prefix("ERROR! "))
            .map_or_else(|| format!("muster ended with {status}."), str::to_owned);
        Ok(Exit { code: status.code(), complaint, log_fault: kept.err() })
    }

    fn end_in_log(&self, run: i64) -> io::Result<Option<(End, i64)>> {
        Reader::open(&self.options.state, run)?.end()
    }

    /// Settles the runs that the last server left running. None is started again.
    pub(super) fn recover(&self) -> Result<()> {
        std::fs::remove_dir_all(self.scratch()).ok();
        DirBuilder::new().recursive(true).mode(0o700).create(self.scratch())?;
        for run in self.store.runs_that_are(Status::Running)? {
            let ending = match self
                .end_in_log(run.id)
                .ok()
                .flatten()
                .filter(|(end, _)| end.exit_code != TOLD_TO_STOP)
            {
                Some((end, time)) => Ending { time, ..by_recap(end) },
                None => {
                    let noted = Writer::open(&self.options.state, run.id).and_then(|mut log| {
                        log.say(Class::Error, INTERRUPTED).and_then(|()| log.close())
                    });
                    noted.unwrap_or_else(|error| {
                        remark(format_args!("ERROR! the log of run {}: {error}", run.id))
                    });
                    Ending::early(Status::Error, INTERRUPTED)
                }
            };
            self.conclude(&run, &ending)?;
        }
        Ok(())
    }

    /// A check that somebody asked for has no follow-up and no webhook.
    fn conclude(&self, run: &Run, ending: &Ending) -> Result<()> {
        let catalogue = self.catalogue();
        let status = ending.status;
        let job = catalogue
            .with_id(run.job_id)
            .map(|one| &one.job)
            .filter(|job| job.check == run.launch.check && status != Status::Canceled);
        let follower = job.and_then(|job| {
            catalogue.named(
                if status == Status::Successful { &job.on_success } else { &job.on_failure }
                    .as_ref()?,
            )
        });
        let order = follower.map(|next| Order {
            job_id: next.id,
            launch_type: "workflow",
            by: format!("run {}", run.id),
            launch: job.map(|job| run.launch.handed_on(job, &next.job)).unwrap_or_default(),
        });
        let had_failed = self
            .store
            .verdict(run.job_id, run.id, run.launch.check, run.launch.limit.as_deref())?
            .is_some_and(|last| last.status.is_failure());
        self.store.finish(run.id, Status::Running, ending, order.as_ref())?;
        remark(format_args!("{}: run {} {}", run.job_name, run.id, status.name()));
        self.inquiries.outdate();
        let occasions = [
            (Occasion::Failure, status.is_failure()),
            (Occasion::Recovery, status == Status::Successful && had_failed),
            (Occasion::Change, ending.recap.iter().any(|host| host.changed > 0)),
        ];
        job.inspect(|job| {
            self.webhooks.send(
                job,
                run,
                ending,
                occasions.into_iter().filter_map(|(occasion, holds)| holds.then_some(occasion)),
            )
        });
        Ok(())
    }
}

struct Exit {
    code: Option<i32>,
    /// What to say if the run has no recap.
    complaint: String,
    log_fault: Option<io::Error>,
}

fn by_recap(End { exit_code, recap }: End) -> Ending {
    let status = if exit_code == 0 { Status::Successful } else { Status::Failed };
    Ending { exit_code: Some(exit_code.into()), recap, ..Ending::early(status, "") }
}

fn judge(outcome: Result<Exit>, stop: Option<&Stop>, end: Option<(End, i64)>) -> Ending {
    let was_cut_short = end.as_ref().is_none_or(|(end, _)| end.exit_code == TOLD_TO_STOP);
    let mut ending = match (outcome, end) {
        (Err(error), _) => Ending::early(Status::Error, format!("{error:#}")),
        (Ok(Exit { log_fault: Some(error), code, .. }), _) => Ending {
            exit_code: code,
            ..Ending::early(
                if code == Some(0) { Status::Successful } else { Status::Failed },
                format!("Its log is not whole: {error}"),
            )
        },
        (Ok(_), Some((end, _))) => by_recap(end),
        (Ok(Exit { code: Some(0), .. }), None) => by_recap(End { exit_code: 0, recap: Vec::new() }),
        (Ok(Exit { code, complaint, .. }), None) => {
            Ending { exit_code: code, ..Ending::early(Status::Failed, complaint) }
        }
    };
    if let Some(stop) = stop.filter(|_| was_cut_short) {
        (ending.status, ending.explanation) = match stop {
            Stop::Canceled(why) => (Status::Canceled, why.clone()),
            Stop::TimedOut(limit) => {
                (Status::Failed, format!("It was stopped at its timeout, {} s.", limit.as_secs()))
            }
            Stop::Shutdown => (Status::Error, INTERRUPTED.into()),
        };
    }
    ending
}

/// If the log cannot be written the run goes on, since stopping it halfway would be worse.
fn keep(output: ChildStdout, log: &mut Writer) -> io::Result<()> {
    let mut input = BufReader::with_capacity(1 << 16, output);
    let mut line = Vec::new();
    let mut kept = Ok(());
    while input.read_until(b'\n', &mut line)? > 0 {
        kept = kept.and_then(|()| match serde_json::from_slice(&line) {
            Ok(shown) => log.take(shown),
            // Such as a result that is nested too deeply. The rest of the line may hold what nobody asked to see.
            Err(_) if line.starts_with(b"{") => serde_json::from_slice(&line)
                .map_or(Ok(()), |Text { text }| log.say(Class::Text, &text)),
            Err(_) => log.say(Class::Text, &String::from_utf8_lossy(&line)),
        });
        kept = kept
            .and_then(|()| if input.buffer().contains(&b'\n') { Ok(()) } else { log.publish() });
        line.clear();
    }
    kept
}

#[derive(serde::Deserialize)]
struct Text {
    text: String,
}
