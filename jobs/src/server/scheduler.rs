//! The scheduler thread. It reloads the jobs file, queues scheduled runs, starts pending runs and
//! deletes old ones.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use anyhow::{Result, ensure};
use muster_values::lock;

use super::process::{StopReason, Supervisor};
use super::{ActiveRun, Catalogue, Server, log_line};
use crate::file::{Command, Overlap};
use crate::launch::Launch;
use crate::store::{NewRun, RunResult, Status};
use crate::{log, now};

const TICK: Duration = Duration::from_secs(1);

pub fn run(server: &Arc<Server>, wakeups: &Receiver<()>) {
    let mut last_content = None;
    let mut last_errors = String::new();
    while !server.is_stopping.load(Ordering::SeqCst) {
        let outcomes = [
            reload(server, &mut last_content),
            queue_scheduled_runs(server),
            dispatch(server),
            prune(server),
        ];
        let errors = outcomes
            .into_iter()
            .filter_map(Result::err)
            .map(|error| format!("ERROR! {error:#}"))
            .collect::<Vec<_>>()
            .join("\n");
        if errors != last_errors && !errors.is_empty() {
            log_line(&errors);
        }
        last_errors = errors;
        let ms_until_next = server
            .catalogue()
            .jobs
            .iter()
            .filter_map(|registered| u64::try_from(registered.next_run()? - now()).ok())
            .min();
        let timeout = ms_until_next.map_or(TICK, |ms| Duration::from_millis(ms + 1).min(TICK));
        wakeups.recv_timeout(timeout).ok();
    }
    lock(&server.active).values().for_each(|run| run.supervisor.request_stop(StopReason::Shutdown));
    while !lock(&server.active).is_empty() {
        wakeups.recv_timeout(TICK).ok();
    }
}

/// Reloads the jobs file if it has changed. A rejected file is retried even if unchanged, because
/// the error may be in another file that it names.
fn reload(server: &Server, last_content: &mut Option<Vec<u8>>) -> Result<()> {
    let content = std::fs::read(&server.options.jobs).ok();
    if content == *last_content && lock(&server.jobs_file_error).is_none() {
        return Ok(());
    }
    let is_first = std::mem::replace(last_content, content).is_none();
    let loaded =
        Catalogue::read(&server.options).and_then(|file| Catalogue::register(file, &server.store));
    *lock(&server.jobs_file_error) = loaded.as_ref().err().map(|error| format!("{error:#}"));
    *lock(&server.catalogue) =
        Arc::new(loaded.map_err(|error| error.context("the previous jobs remain in use"))?);
    if !is_first {
        log_line(format_args!("{} was read again", server.options.jobs.display()));
    }
    Ok(())
}

/// Queues a run for each job whose scheduled time has come. Any number of missed times results in
/// one run.
fn queue_scheduled_runs(server: &Server) -> Result<()> {
    let time = now();
    let catalogue = server.catalogue();
    for registered in catalogue
        .jobs
        .iter()
        .filter(|registered| registered.next_run().is_some_and(|next| next <= time))
    {
        let pending = server.store.runs_with_status(Status::Pending)?;
        let mut pending_for_job = pending.iter().filter(|run| run.job_id == registered.id);
        let is_skipped = match registered.job.overlap {
            Overlap::Queue => pending_for_job.any(|run| run.launch_type == "scheduled"),
            Overlap::Skip => {
                pending_for_job.next().is_some()
                    || lock(&server.active).values().any(|run| run.job_id == registered.id)
            }
        };
        let new_run = NewRun {
            job_id: registered.id,
            launch_type: "scheduled",
            by: String::new(),
            launch: Launch { check: registered.job.check, ..Launch::default() },
        };
        server.store.advance_schedule(
            registered.id,
            time,
            Some(&new_run).filter(|_| !is_skipped),
        )?;
        if is_skipped {
            log_line(format_args!(
                "{}: a scheduled run is skipped, since another has yet to end",
                registered.job.name
            ));
        }
        registered.advance_past(time);
    }
    Ok(())
}

/// Starts pending runs, oldest first. A run that must wait also blocks later runs of the same job
/// or on the same inventory.
fn dispatch(server: &Arc<Server>) -> Result<()> {
    // When a server is killed its runs are signalled, and they take a moment to clean up.
    ensure!(
        server.runs_lock.try_lock().is_ok(),
        "no run can start until the previous server's runs have ended and released runs.lock"
    );
    let catalogue = server.catalogue();
    let mut active = lock(&server.active);
    let mut busy_jobs: Vec<_> = active.values().map(|run| run.job_id).collect();
    let mut busy_inventories: Vec<PathBuf> =
        active.values().flat_map(|run| run.inventories.clone()).collect();
    for mut run in server.store.runs_with_status(Status::Pending)? {
        let Some(registered) = catalogue.by_id(run.job_id).cloned() else {
            let result = RunResult::without_recap(Status::Error, "Its job is no longer declared.");
            server.store.finish(run.id, Status::Pending, &result, None)?;
            continue;
        };
        let job = &registered.job;
        let inventories =
            if run.launch.check || matches!(job.command, Command::Status | Command::Backup) {
                Vec::new()
            } else {
                job.inventory_keys()
            };
        let overlaps_busy = |path: &PathBuf| {
            busy_inventories.iter().any(|busy| path.starts_with(busy) || busy.starts_with(path))
        };
        let is_blocked = busy_jobs.contains(&run.job_id) || inventories.iter().any(overlaps_busy);
        busy_jobs.push(run.job_id);
        let newly_busy: Vec<_> =
            inventories.iter().filter(|path| !busy_inventories.contains(path)).cloned().collect();
        busy_inventories.extend(newly_busy);
        if is_blocked || active.len() >= catalogue.max_running || !server.store.start(run.id)? {
            continue;
        }
        run.started = Some(now());
        let id = run.id;
        let job_id = run.job_id;
        let supervisor = Arc::new(Supervisor::new(job.timeout));
        let thread_server = server.clone();
        let thread_supervisor = supervisor.clone();
        let work = move || {
            thread_server.execute(&registered, &run, &thread_supervisor);
            lock(&thread_server.active).remove(&id);
            thread_server.wake();
        };
        match std::thread::Builder::new().spawn(work) {
            Ok(_) => {
                active.insert(id, ActiveRun { job_id, inventories, supervisor });
            }
            Err(error) => {
                let explanation = format!("It could not be started: {error}");
                let result = RunResult::without_recap(Status::Error, explanation);
                server.store.finish(id, Status::Running, &result, None)?;
            }
        }
    }
    Ok(())
}

/// Deletes one batch of expired runs. A log is deleted before its run's row, because only the row
/// leads to the log.
fn prune(server: &Server) -> Result<()> {
    let ids = server.store.expired(server.catalogue().retention)?;
    ids.iter().try_for_each(|id| log::delete(&server.options.state, *id))?;
    if ids.is_empty() { Ok(()) } else { server.store.delete_runs(&ids) }
}
