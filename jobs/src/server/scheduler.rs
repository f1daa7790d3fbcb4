//! The scheduler thread. It reloads the jobs file, queues scheduled runs, moves approvals on, starts
//! pending runs and deletes old ones.
//!
//! It wakes for each run that ends, so whatever looks at every job is done only at a tick, or when
//! a schedule is due.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use anyhow::Result;
use muster_values::lock;

use super::dispatch::Dispatcher;
use super::process::StopReason;
use super::reload::{self, Reloader};
use super::{Server, log_line};
use crate::file::Overlap;
use crate::launch::Launch;
use crate::{log, now};

const TICK: Duration = reload::INTERVAL;

pub fn run(server: &Arc<Server>, mut reloader: Reloader, wakeups: &Receiver<()>) {
    let mut dispatcher = Dispatcher::default();
    let mut next_tick = Instant::now();
    let mut next_run = None;
    let mut last_errors = String::new();
    while !server.is_stopping.load(Ordering::SeqCst) {
        let mut outcomes = Vec::new();
        let is_tick = Instant::now() >= next_tick;
        if is_tick {
            reloader.reload(server);
            outcomes.extend([server.advance_approvals(), prune(server)]);
            next_tick = Instant::now() + TICK;
        }
        if is_tick || next_run.is_some_and(|time| time <= now()) {
            let queued = queue_scheduled_runs(server);
            // After an error, the next tick tries again.
            next_run = server.catalogue().next_run().filter(|_| queued.is_ok());
            outcomes.push(queued);
        }
        outcomes.push(dispatcher.start_pending_runs(server));
        let errors = outcomes.into_iter().filter_map(Result::err);
        let errors = Vec::from_iter(errors.map(|error| format!("ERROR! {error:#}"))).join("\n");
        if errors != last_errors && !errors.is_empty() {
            log_line(&errors);
        }
        if is_tick || !errors.is_empty() {
            last_errors = errors;
        }
        let until_run = next_run.map_or(u64::MAX, |time| (time - now()).max(0).unsigned_abs() + 1);
        let until_tick = next_tick.saturating_duration_since(Instant::now());
        wakeups.recv_timeout(until_tick.min(Duration::from_millis(until_run))).ok();
    }
    lock(&server.active).values().for_each(|run| run.supervisor.request_stop(StopReason::Shutdown));
    while !lock(&server.active).is_empty() {
        wakeups.recv_timeout(TICK).ok();
    }
}

/// Queues a run for each job whose scheduled time has come. Any number of missed times results in
/// one run.
fn queue_scheduled_runs(server: &Server) -> Result<()> {
    let time = now();
    let catalogue = server.catalogue();
    let due = catalogue.jobs.iter().filter(|job| job.next_run().is_some_and(|next| next <= time));
    let due = Vec::from_iter(due);
    let mut new_runs = Vec::new();
    for registered in &due {
        let counts = server.store.unfinished_counts(registered.id)?;
        let is_skipped = match registered.job.overlap {
            Overlap::Queue => counts.queued_by_schedule > 0,
            Overlap::Skip => counts.all > 0,
        };
        if is_skipped {
            let name = &registered.job.name;
            log_line(format_args!(
                "{name}: a scheduled run is skipped, since another has yet to end"
            ));
        } else {
            new_runs.push(registered.new_run("scheduled", "", Launch::default()));
        }
    }
    if !due.is_empty() {
        server.store.advance_schedules(due.iter().map(|job| job.id), time, &new_runs)?;
        due.iter().for_each(|registered| registered.advance_past(time));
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
