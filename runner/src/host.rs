//! Tasks on one host, each reported as events.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use muster_events::{Diff, Kind, Status};
use muster_tasks::{Changes, FileChange, Permit, Target, Unreachable};

use crate::{Connection, ConnectionSettings, Run};

/// A task failed and has been reported; nothing more is done on its host.
#[derive(Clone, Copy, Debug)]
pub struct Stopped;

#[derive(Clone)]
pub struct Host {
    pub name: String,
    pub run: Run,
    pub connection: Arc<Connection>,
    pub target: Target,
}

impl Host {
    /// Contacts nothing: the connection opens on first use.
    pub fn new(run: &Run, name: &str, settings: ConnectionSettings) -> Self {
        settings.secrets().for_each(|secret| run.keep_secret(secret));
        let connection = Connection::within_limit(settings, run.gate(), run.connection_limit());
        let report_wait = {
            let run = run.clone();
            let host = name.to_owned();
            move |reason: &str| {
                run.emit(Kind::Waiting { host: host.clone(), reason: reason.into() })
            }
        };
        let target = Target::new(connection.clone(), run.gate()).reporting_waits(report_wait);
        Self { name: name.to_owned(), run: run.clone(), connection, target }
    }

    /// Connects. While the machine may still be booting, tries again until `time_limit` has passed.
    pub async fn connect(&self, time_limit: Duration) -> Result<()> {
        self.connection.open(time_limit, &|reason| self.waiting_for(reason)).await
    }

    /// Runs and reports a task that changes nothing.
    pub async fn read_only_task<T>(
        &self,
        task: &str,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T, Stopped> {
        self.task(task, async { Ok((work.await?, Changes::default())) }).await
    }

    /// Runs and reports a task whose changes are known beforehand. `work` is skipped if there are
    /// none, and in check mode.
    pub async fn change(
        &self,
        task: &str,
        summaries: Vec<String>,
        work: impl AsyncFnOnce(Permit) -> Result<()>,
    ) -> Result<(), Stopped> {
        self.task(task, async {
            if let Some(permit) = self.run.gate().pass().filter(|_| !summaries.is_empty()) {
                work(permit).await?;
            }
            Ok(((), Changes { summaries, files: Vec::new() }))
        })
        .await
    }

    /// Runs and reports a task whose `work` returns what it changed.
    pub async fn task<T>(
        &self,
        task: &str,
        work: impl Future<Output = Result<(T, Changes)>>,
    ) -> Result<T, Stopped> {
        let started = self.begin(task);
        match work.await {
            Ok((value, changes)) => {
                let status = if changes.is_empty() { Status::Ok } else { Status::Changed };
                self.finish(task, status, changes, started.elapsed());
                Ok(value)
            }
            Err(error) => Err(self.fail(task, &error, started.elapsed())),
        }
    }

    /// Announces a task whose result the caller reports.
    pub fn begin(&self, task: &str) -> Instant {
        self.run.emit(Kind::TaskStarted { host: self.name.clone(), task: task.to_owned() });
        Instant::now()
    }

    pub fn fail(&self, task: &str, error: &anyhow::Error, took: Duration) -> Stopped {
        let status = if error.is::<Unreachable>() { Status::Unreachable } else { Status::Failed };
        self.report(task, status, vec![format!("{error:#}")], took);
        Stopped
    }

    pub fn report(&self, task: &str, status: Status, messages: Vec<String>, took: Duration) {
        self.finish(task, status, Changes { summaries: messages, files: Vec::new() }, took);
    }

    pub fn finish(&self, task: &str, status: Status, changes: Changes, took: Duration) {
        self.run.report(&self.name, task, status, changes, took);
    }

    /// Reports changes that a joined node needs, and that are not being made.
    pub fn report_drift(&self, Changes { summaries, files }: Changes) {
        let host = self.name.clone();
        self.run.emit(Kind::DriftFound { host, differences: summaries, diffs: diffs(files) });
    }

    pub fn warn(&self, message: impl Into<String>) {
        self.run.emit(Kind::Warning { host: Some(self.name.clone()), message: message.into() });
    }

    pub fn waiting_for(&self, reason: &str) {
        self.run.emit(Kind::Waiting { host: self.name.clone(), reason: reason.to_owned() });
    }

    /// Returns a callback for a transfer's progress. However often it is called, it emits only a
    /// few events a second.
    pub fn progress_of<'a>(
        &'a self,
        file: &'a str,
    ) -> impl Fn(u64, Option<u64>) + Send + Sync + 'a {
        const INTERVAL_MS: u64 = 200;
        let started = Instant::now();
        let next_ms = AtomicU64::new(0);
        move |bytes, total| {
            let now_ms = started.elapsed().as_millis() as u64;
            if now_ms >= next_ms.load(Ordering::Relaxed) || total == Some(bytes) {
                next_ms.store(now_ms + INTERVAL_MS, Ordering::Relaxed);
                self.run.emit(Kind::Transfer {
                    host: self.name.clone(),
                    file: file.to_owned(),
                    bytes,
                    total,
                });
            }
        }
    }
}

pub(crate) fn diffs(files: Vec<FileChange>) -> Vec<Diff> {
    files
        .into_iter()
        .map(|FileChange { path, before, after, is_private }| Diff {
            path,
            before,
            after,
            after_name: None,
            is_private,
            is_prepared: false,
        })
        .collect()
}
