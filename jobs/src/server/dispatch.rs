//! Starts pending runs, oldest first. A run that must wait also blocks later runs of the same job
//! or on the same inventory.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use muster_values::lock;

use super::process::Supervisor;
use super::{ActiveRun, Catalogue, RegisteredJob, SETTLING_TIME, Server};
use crate::file::Command;
use crate::now;
use crate::store::{QueuedRun, RunResult, Status};

/// How long a run waits for its job to come back to the jobs file.
const MISSING_JOB_WAIT: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct Dispatcher {
    /// Since when each pending run has lacked its job, or one of its job's files.
    lacking_since: HashMap<i64, Instant>,
}

/// The jobs and inventories that a run before the current one has or waits for.
#[derive(Default)]
struct Busy {
    jobs: HashSet<i64>,
    inventories: BTreeSet<PathBuf>,
}

impl Busy {
    /// Returns whether the job and the inventories were all free.
    fn take(&mut self, job_id: i64, inventories: &[PathBuf]) -> bool {
        let are_free = !inventories.iter().any(|path| self.overlaps(path));
        self.inventories.extend(inventories.iter().cloned());
        self.jobs.insert(job_id) && are_free
    }

    /// Whether a busy inventory is `path`, holds it, or lies inside it.
    fn overlaps(&self, path: &Path) -> bool {
        let mut later =
            self.inventories.range::<Path, _>((Bound::Excluded(path), Bound::Unbounded));
        path.ancestors().any(|outer| self.inventories.contains(outer))
            || later.next().is_some_and(|next| next.starts_with(path))
    }
}

impl Dispatcher {
    pub fn start_pending_runs(&mut self, server: &Arc<Server>) -> Result<()> {
        // When a server is killed its runs are signalled, and they take a moment to clean up.
        ensure!(
            server.runs_lock.try_lock().is_ok(),
            "no run can start until the previous server's runs have ended and released runs.lock"
        );
        let catalogue = server.catalogue();
        let mut active = lock(&server.active);
        let mut busy = Busy::default();
        for run in active.values() {
            busy.take(run.job_id, &run.inventories);
        }
        let mut batch = server.store.queued_after(0)?;
        if batch.is_empty() {
            self.lacking_since.clear();
        }
        while let Some(last) = batch.last().map(|run| run.id) {
            for run in &batch {
                if active.len() >= catalogue.max_running {
                    return Ok(());
                }
                let Some(registered) = catalogue.by_id(run.job_id) else {
                    self.wait_for_job(run, server)?;
                    continue;
                };
                let changes_nothing = run.is_check
                    || matches!(registered.job.command, Command::Status | Command::Backup);
                let inventories =
                    if changes_nothing { Arc::default() } else { registered.inventory_keys() };
                if busy.take(run.job_id, &inventories)
                    && self.is_settled(run, registered, &catalogue)
                {
                    let supervisor = start(run.id, registered, &catalogue, server)?;
                    let job_id = run.job_id;
                    let entry =
                        |supervisor| (run.id, ActiveRun { job_id, inventories, supervisor });
                    active.extend(supervisor.map(entry));
                }
            }
            batch = server.store.queued_after(last)?;
        }
        Ok(())
    }

    /// How long the run has lacked its job or a file, counted from the first time that this is asked.
    fn time_lacking(&mut self, run: &QueuedRun) -> Duration {
        self.lacking_since.entry(run.id).or_insert_with(Instant::now).elapsed()
    }

    /// The jobs file may lack a job only for a moment, as during a `git checkout`.
    fn wait_for_job(&mut self, run: &QueuedRun, server: &Server) -> Result<()> {
        if self.time_lacking(run) > MISSING_JOB_WAIT {
            let result = RunResult::without_recap(Status::Error, "Its job is no longer declared.");
            server.store.finish(run.id, Status::Pending, &result, None)?;
        }
        Ok(())
    }

    /// A job that has changed since the run was queued, or lacks a file, may be in a passing state.
    fn is_settled(&mut self, run: &QueuedRun, job: &RegisteredJob, catalogue: &Catalogue) -> bool {
        let is_new = now() - catalogue.loaded < SETTLING_TIME.as_millis() as i64;
        if is_new && run.definition_id.is_some_and(|id| id != job.definition_id) {
            return false;
        }
        let is_settled = job.job.has_its_files() || self.time_lacking(run) > SETTLING_TIME;
        if is_settled {
            self.lacking_since.remove(&run.id);
        }
        is_settled
    }
}

/// Returns `None` if the run has been canceled meanwhile, or cannot start.
fn start(
    id: i64,
    registered: &Arc<RegisteredJob>,
    catalogue: &Arc<Catalogue>,
    server: &Arc<Server>,
) -> Result<Option<Arc<Supervisor>>> {
    if !server.store.start(id, registered.definition_id)? {
        return Ok(None);
    }
    let run = server.store.run(id)?.context("a run is gone")?;
    let supervisor = Arc::new(Supervisor::new(registered.job.timeout));
    let shared = (server.clone(), registered.clone(), catalogue.clone(), supervisor.clone());
    let work = move || {
        let (server, registered, catalogue, supervisor) = shared;
        server.execute(&registered, &catalogue, run, &supervisor);
        lock(&server.active).remove(&id);
        server.wake();
    };
    if let Err(error) = std::thread::Builder::new().spawn(work) {
        let result =
            RunResult::without_recap(Status::Error, format!("It could not be started: {error}"));
        server.store.finish(id, Status::Running, &result, None)?;
        return Ok(None);
    }
    Ok(Some(supervisor))
}
