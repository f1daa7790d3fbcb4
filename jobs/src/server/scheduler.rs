//! The one thread that reloads the jobs, serves their schedules, starts runs and deletes old ones.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::process::{Leash, Stop};
use super::{Active, Catalogue, Server, remark};
use crate::file::{Command, Overlap};
use crate::launch::Launch;
use crate::store::{Ending, Order, Status};
use crate::{lock, log, now};

const TICK: Duration = Duration::from_secs(1);

pub fn run(server: &Arc<Server>, woken: &Receiver<()>) {
    let mut seen = None;
    let mut complaint = String::new();
    while !server.is_stopping.load(Ordering::SeqCst) {
        let outcomes =
            [reload(server, &mut seen), serve_schedules(server), dispatch(server), prune(server)];
        let errors = outcomes
            .into_iter()
            .filter_map(Result::err)
            .map(|error| format!("ERROR! {error:#}"))
            .collect::<Vec<_>>()
            .join("\n");
        if std::mem::replace(&mut complaint, errors) != complaint && !complaint.is_empty() {
            remark(&complaint);
        }
        let next = server
            .catalogue()
            .jobs
            .iter()
            .filter_map(|one| u64::try_from(one.next_run()? - now()).ok())
            .min();
        woken
            .recv_timeout(next.map_or(TICK, |next| Duration::from_millis(next + 1).min(TICK)))
            .ok();
    }
    lock(&server.active).values().for_each(|run| run.leash.pull(Stop::Shutdown));
    while !lock(&server.active).is_empty() {
        woken.recv_timeout(TICK).ok();
    }
}

/// A file that was refused is tried again, since what it lacked may be another file.
fn reload(server: &Server, seen: &mut Option<Vec<u8>>) -> Result<()> {
    let content = std::fs::read(&server.options.jobs).ok();
    if content == *seen && lock(&server.fault).is_none() {
        return Ok(());
    }
    let is_first = std::mem::replace(seen, content).is_none();
    let read =
        Catalogue::read(&server.options).and_then(|file| Catalogue::enrol(file, &server.store));
    *lock(&server.fault) = read.as_ref().err().map(|error| format!("{error:#}"));
    *lock(&server.catalogue) =
        Arc::new(read.map_err(|error| error.context("the jobs stay as they were"))?);
    (!is_first).then(|| remark(format_args!("{} was read again", server.options.jobs.display())));
    Ok(())
}

/// However many times were missed, one run makes up for them.
fn serve_schedules(server: &Server) -> Result<()> {
    let time = now();
    for one in
        server.catalogue().jobs.iter().filter(|one| one.next_run().is_some_and(|next| next <= time))
    {
        let pending = server.store.runs_that_are(Status::Pending)?;
        let mut own = pending.iter().filter(|run| run.job_id == one.id);
        let is_skipped = match one.job.overlap {
            Overlap::Queue => own.any(|run| run.launch_type == "scheduled"),
            Overlap::Skip => {
                own.next().is_some()
                    || lock(&server.active).values().any(|run| run.job_id == one.id)
            }
        };
        let order = Order {
            job_id: one.id,
            launch_type: "scheduled",
            by: String::new(),
            launch: Launch { check: one.job.check, ..Launch::default() },
        };
        server.store.serve_schedule(one.id, time, Some(&order).filter(|_| !is_skipped))?;
        is_skipped.then(|| {
            remark(format_args!(
                "{}: a scheduled run is skipped, since another has yet to end",
                one.job.name
            ))
        });
        one.move_past(time);
    }
    Ok(())
}

/// Oldest first. One that waits also holds back later ones that it would have to wait for.
fn dispatch(server: &Arc<Server>) -> Result<()> {
    // The runs of a server that was killed are told so, and take a moment to tidy up.
    ensure!(
        server.children.try_lock().is_ok(),
        "no run starts until those of the last server, which hold runs.lock, have ended"
    );
    let catalogue = server.catalogue();
    let mut active = lock(&server.active);
    let mut jobs: Vec<_> = active.values().map(|run| run.job_id).collect();
    let mut inventories: Vec<PathBuf> =
        active.values().flat_map(|run| run.inventories.clone()).collect();
    for mut run in server.store.runs_that_are(Status::Pending)? {
        let Some(enrolled) = catalogue.with_id(run.job_id).cloned() else {
            server.store.finish(
                run.id,
                Status::Pending,
                &Ending::early(Status::Error, "Its job is no longer declared."),
                None,
            )?;
            continue;
        };
        let job = &enrolled.job;
        let own = if run.launch.check || job.command == Command::Status {
            Vec::new()
        } else {
            job.inventory_keys()
        };
        let is_held = jobs.contains(&run.job_id)
            || own.iter().any(|own| {
                inventories.iter().any(|other| own.starts_with(other) || other.starts_with(own))
            });
        jobs.push(run.job_id);
        inventories.extend(
            own.iter().filter(|own| !inventories.contains(own)).cloned().collect::<Vec<_>>(),
        );
        if is_held || active.len() >= catalogue.max_running || !server.store.start(run.id)? {
            continue;
        }
        run.started = Some(now());
        let id = run.id;
        let job_id = run.job_id;
        let leash = Arc::new(Leash::new(job.timeout));
        let shared = server.clone();
        let own_leash = leash.clone();
        let work = move || {
            shared.execute(&enrolled, &run, &own_leash);
            lock(&shared.active).remove(&id);
            shared.wake();
        };
        match std::thread::Builder::new().spawn(work) {
            Ok(_) => drop(active.insert(id, Active { job_id, inventories: own, leash })),
            Err(error) => drop(server.store.finish(
                id,
                Status::Running,
                &Ending::early(Status::Error, format!("It could not be started: {error}")),
                None,
            )?),
        }
    }
    Ok(())
}

/// A little at a time. The log goes first, since only its run's row leads to it.
fn prune(server: &Server) -> Result<()> {
    let ids = server.store.expired(server.catalogue().retention)?;
    ids.iter().try_for_each(|id| log::delete(&server.options.state, *id))?;
    if ids.is_empty() { Ok(()) } else { server.store.delete_runs(&ids) }
}
