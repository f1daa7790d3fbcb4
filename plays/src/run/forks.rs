//! One task's work on its hosts, each on a thread of its own, `forks` at a time.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::join_all;
use indexmap::IndexSet;
use muster_events::{Kind, Status};
use muster_inventory::{HostVars, Variables};
use muster_runner::{CancellationToken, Pool, Run, on_own_thread};

use super::attempt::{Attempt, first_false};
use super::batch::{Batch, Context};
use super::hosts::Host;
use super::outcome::Outcome;
use super::reports::OrderedReports;
use crate::model::Task;
use crate::play_vars::{PlayVars, PreparedVars};
use crate::{Options, options};

/// If one host keeps later hosts' results waiting for this long, those results are shown before its
/// own.
const MAX_HOLD_TIME: Duration = Duration::from_secs(1);

/// Everything that a host's thread can see. The thread changes nothing of the run: its [`Outcome`]
/// takes effect later.
pub(super) struct TaskRun {
    pub run: Run,
    pub options: Arc<Options>,
    pub pool: Arc<Pool>,
    pub variables: Variables,
    pub play_vars: Arc<PlayVars>,
    pub task: Arc<Task>,
    /// The task's name as it was announced.
    pub name: String,
    pub reports: OrderedReports,
    /// Ends the hosts' threads when the task is given up, as after an error that ends the run.
    cancel: CancellationToken,
    prepared: PreparedVars,
    has_rescue: bool,
}

impl TaskRun {
    pub fn vars_of(&self, host: &str) -> Result<HostVars> {
        self.prepared.on(&self.play_vars, &self.variables.any_host(host)?)
    }

    pub fn switch(&self, key: &str) -> Result<Option<bool>> {
        options::switch(self.variables.inventory().loader().config(), key)
    }

    /// Whether a successful result may be read later. If a loop fails, a `rescue` can read all its
    /// items' results.
    pub fn keeps_results(&self) -> bool {
        self.options.all_results || self.has_rescue || self.task.scope.written("register").is_some()
    }

    /// Runs `work` for `host` on a thread of its own.
    async fn on_thread<T: Send + 'static>(
        self: &Arc<Self>,
        host: &str,
        work: impl AsyncFnOnce(&Self, &str) -> T + Send + 'static,
    ) -> Result<T> {
        let shared = self.clone();
        let host = host.to_owned();
        match on_own_thread(&self.cancel, async move || work(&shared, &host).await).await? {
            Some(result) => Ok(result),
            // The run has been cancelled, which also drops this future.
            None => std::future::pending().await,
        }
    }

    async fn on_host(&self, host: &str, position: usize) -> Outcome {
        let started = Instant::now();
        let mut outcome = Box::pin(Attempt::new(self, host, position).all_items()).await;
        self.report(&outcome, host, position, started.elapsed());
        if !outcome.is_failed_or_unreachable() && self.task.scope.written("register").is_none() {
            outcome.keep_only_status();
        }
        outcome.diffs.clear();
        outcome
    }

    fn report(&self, outcome: &Outcome, host: &str, position: usize, took: Duration) {
        // An include is counted once its file has been read.
        if outcome.inclusions.is_empty() || outcome.is_failed_or_unreachable() {
            let mut report =
                outcome.report(&self.task, &self.name, host, took, self.options.all_results);
            if let Some(play) = &mut report.play {
                play.rescued = self.has_rescue && report.status == Status::Failed;
            }
            self.reports.emit(position, Kind::TaskFinished(report));
        }
        self.reports.finish(position);
    }

    /// Releases the results that wait behind a slow host, so that it does not hide what happened on
    /// the others. A task that needs no host always keeps the order.
    async fn release_held_results(&self) -> Vec<Outcome> {
        if !self.task.may_need_host() {
            return std::future::pending().await;
        }
        loop {
            let before = self.reports.first_unfinished();
            tokio::time::sleep(MAX_HOLD_TIME).await;
            if self.reports.first_unfinished() == before {
                self.reports.release();
            }
        }
    }

    async fn report_awaited_hosts(&self, awaited: &RefCell<IndexSet<&str>>) -> Vec<Outcome> {
        let started = Instant::now();
        let mut pause = Duration::from_secs(10);
        loop {
            tokio::time::sleep(pause).await;
            self.run.emit(Kind::HostsAwaited {
                task: self.name.clone(),
                hosts: awaited.borrow().iter().map(|&host| host.to_owned()).collect(),
                seconds: started.elapsed().as_secs(),
            });
            pause = (pause * 2).min(Duration::from_secs(60));
        }
    }
}

/// Closes the reports when dropped, so that a cancelled task still reports the hosts that had
/// finished it.
struct CloseOnDrop<'a>(&'a OrderedReports);

impl Drop for CloseOnDrop<'_> {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl Batch<'_> {
    pub fn task_run(
        &self,
        task: &Arc<Task>,
        name: &str,
        prepared: PreparedVars,
        context: Context,
    ) -> TaskRun {
        let session = self.session;
        TaskRun {
            run: session.run.clone(),
            options: session.options.clone(),
            pool: session.pool.clone(),
            variables: session.variables(),
            play_vars: self.play.vars.clone(),
            task: task.clone(),
            name: name.to_owned(),
            reports: OrderedReports::new(session.run),
            cancel: session.cancel.child_token(),
            prepared,
            has_rescue: context.has_rescue,
        }
    }

    /// Runs the task on each of `hosts`, and returns the outcomes in their order.
    pub async fn on_each(&self, task_run: TaskRun, hosts: &[&Host]) -> Vec<Outcome> {
        let task_run = Arc::new(task_run);
        let _close = CloseOnDrop(&task_run.reports);
        let _cancel = task_run.cancel.drop_guard_ref();
        let awaited = RefCell::new(IndexSet::new());
        let forks = hosts
            .iter()
            .enumerate()
            .map(|(position, host)| self.in_fork(&task_run, &host.name, position, &awaited));
        tokio::select! {
            biased;
            outcomes = join_all(forks) => outcomes,
            never = task_run.release_held_results() => never,
            never = task_run.report_awaited_hosts(&awaited) => never,
        }
    }

    /// Whether the task's `when` holds on each of `hosts`.
    pub async fn conditions_hold(
        &self,
        task_run: &Arc<TaskRun>,
        hosts: &[&Host],
    ) -> Result<Vec<bool>> {
        let holds_on = async |host: &Host| {
            if task_run.task.scope.when.is_empty() {
                return Ok(true);
            }
            let _fork = self.session.forks.acquire().await;
            let work = async |shared: &TaskRun, host: &str| {
                Ok(first_false(&shared.task.scope.when, &shared.vars_of(host)?)?.is_none())
            };
            task_run.on_thread(&host.name, work).await?
        };
        join_all(hosts.iter().map(|host| holds_on(host))).await.into_iter().collect()
    }

    async fn in_fork<'h>(
        &self,
        task_run: &Arc<TaskRun>,
        host: &'h str,
        position: usize,
        awaited: &RefCell<IndexSet<&'h str>>,
    ) -> Outcome {
        let _throttled = match task_run.task.slots.get() {
            Some(slots) => slots.acquire().await.ok(),
            None => None,
        };
        let _fork = self.session.forks.acquire().await;
        awaited.borrow_mut().insert(host);
        task_run.run.emit(Kind::TaskStarted { host: host.into(), task: task_run.name.clone() });
        let work = async move |shared: &TaskRun, host: &str| shared.on_host(host, position).await;
        let outcome = task_run.on_thread(host, work).await.unwrap_or_else(|error| {
            let outcome = Outcome::failed(&error);
            task_run.report(&outcome, host, position, Duration::ZERO);
            outcome
        });
        awaited.borrow_mut().shift_remove(host);
        outcome
    }
}
