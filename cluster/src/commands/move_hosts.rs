//! `muster move`: workers from one cluster to another.
//!
//! A move runs `remove` and then `scale`. Each can be repeated, and `remove` leaves a record in the
//! old cluster, so a move needs no state of its own.

use std::sync::Arc;

use anyhow::{Result, ensure};
use muster_events::{Kind, Status};
use muster_runner::{ExitCode, Host, Run};
use muster_tasks::{Changes, Script};

use super::remove::{plan_removals, remove_for_move};
use super::scale::{self, ScaleOptions};
use crate::fleet::Fleet;
use crate::rollout::{RolloutOptions, RolloutOutcome};
use crate::session::{Access, Session, run_session};

pub struct MoveOptions {
    pub hosts: Vec<String>,
    pub old_fleet: Arc<Fleet>,
    pub old_access: Access,
    /// The destination, which lists `hosts` as workers.
    pub new_fleet: Fleet,
    pub join: Arc<ScaleOptions>,
    pub rollout: RolloutOptions,
}

pub async fn move_hosts(run: &Run, options: MoveOptions) -> ExitCode {
    let options = Arc::new(options);
    let for_check = options.clone();
    let check = async move |session: &Session<'_>| check_move(&for_check, session).await;
    let mut ended_early =
        run_session(run, &options.old_fleet, &options.old_access, check).await.err();
    options.new_fleet.close().await;
    let mut removal = RolloutOutcome::Done;
    for batch in options.hosts.chunks(options.rollout.batch_size.of(options.hosts.len())) {
        let can_continue = |ended: Option<ExitCode>| ended.is_none() && !run.has_failures();
        if can_continue(ended_early)
            && removal == RolloutOutcome::PodsUnplaced
            && !options.rollout.drain.force
        {
            let message = "the old cluster has no room for the pods of the hosts that have \
                           left it, so no more are moved; --force moves them all the same";
            run.emit(Kind::Error { message: message.into() });
            ended_early = Some(ExitCode::Error);
        }
        if !can_continue(ended_early) {
            let unchanged =
                || Changes { summaries: vec!["it is left as it is".into()], files: Vec::new() };
            batch.iter().for_each(|host| {
                run.report(host, "move", Status::Skipped, unchanged(), Default::default())
            });
            continue;
        }
        let leaving = batch.to_vec();
        let rollout = options.rollout;
        let remove =
            async move |session: &Session<'_>| remove_for_move(session, &leaving, rollout).await;
        match run_session(run, &options.old_fleet, &options.old_access, remove).await {
            Ok(outcome) => removal = outcome,
            Err(code) => ended_early = Some(code),
        }
        if can_continue(ended_early) && run.gate().pass().is_some() {
            let joining = options.new_fleet.limited_to(batch);
            ended_early = scale::join_workers(run, joining, &options.join).await.err();
        }
    }
    run.finish(ended_early)
}

/// Checks that every host can leave the old cluster and join the new one.
async fn check_move(options: &MoveOptions, session: &Session<'_>) -> Result<()> {
    let snapshot = session.snapshot().await?;
    let new = &options.new_fleet;
    let hosts = session.fleet.hosts(session.run, &options.hosts, &[])?;
    session
        .run
        .for_each(hosts, async |host| {
            host.read_only_task("compare the inventories", check_same_machine(new, &host)).await
        })
        .await;
    if !session.run.has_failures() {
        scale::check_for_move(session.run, new, &options.join, &snapshot.cluster.spec.authorities)
            .await?;
    }
    if !session.run.has_failures() {
        session.run.phase("check that the hosts can leave");
        plan_removals(session, &snapshot, &options.hosts, options.rollout.drain).await?.ok();
    }
    Ok(())
}

/// Checks that the host's name means the same machine in the `new` inventory, since two inventories
/// may well both have a `node3`.
async fn check_same_machine(new: &Fleet, host: &Host) -> Result<()> {
    // No single id is enough: containers share the boot id, and copies of a disk share the machine
    // id.
    let probe = Script::new(
        "field id; cat /proc/sys/kernel/random/boot_id /etc/machine-id 2>/dev/null; uname -n",
    );
    let new_host = new.host(&host.run, &host.name)?;
    let (old_id, new_id) =
        tokio::try_join!(host.target.read(probe.clone()), new_host.target.read(probe))?;
    ensure!(
        old_id.text("id") == new_id.text("id"),
        "the new inventory has another machine of that name"
    );
    Ok(())
}
