//! `muster move`: workers from one cluster to another.
//!
//! A move runs `remove` and then `scale`. Each can be repeated, and `remove` leaves a record in the
//! old cluster, so a move needs no state of its own.

use anyhow::{Result, ensure};
use muster_events::{Kind, Status};
use muster_runner::{ExitCode, Host, Run};
use muster_tasks::{Changes, Script};

use crate::fleet::Fleet;
use crate::rollout::{RolloutOptions, RolloutOutcome};
use crate::scale::{self, ScaleOptions};
use crate::session::{Access, Session};

pub struct Move<'a> {
    pub hosts: &'a [String],
    pub from: (&'a Fleet, &'a Access),
    /// The destination. Its fleet lists `hosts` as workers.
    pub to: (&'a Fleet, &'a ScaleOptions),
    pub rollout: RolloutOptions,
}

impl Move<'_> {
    pub async fn move_hosts(&self, run: &Run) -> ExitCode {
        let (old, access) = self.from;
        let (new, scale_options) = self.to;
        let session = Session::new(run, old, access);
        let mut ended_early = session.run_and_clean_up(self.check(&session)).await;
        new.close().await;
        let mut removal = RolloutOutcome::Done;
        for batch in self.hosts.chunks(self.rollout.batch_size.of(self.hosts.len())) {
            let can_continue = |ended: Option<ExitCode>| ended.is_none() && !run.has_failures();
            if can_continue(ended_early)
                && removal == RolloutOutcome::PodsUnplaced
                && !self.rollout.drain.force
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
            let session = Session::new(run, old, access);
            let remove = async {
                removal = session.remove_for_move(batch, self.rollout).await?;
                Ok(())
            };
            ended_early = session.run_and_clean_up(remove).await;
            if can_continue(ended_early) && run.gate().pass().is_some() {
                ended_early = scale::join_workers(run, &new.limited_to(batch), scale_options).await;
            }
        }
        run.finish(ended_early)
    }

    /// Checks that every host can leave the old cluster and join the new one.
    async fn check(&self, session: &Session<'_>) -> Result<()> {
        let site = session.site().await?;
        let (new, scale_options) = self.to;
        let hosts = session.fleet.hosts(session.run, self.hosts, &[])?;
        session
            .run
            .for_each(hosts, async |host| {
                host.read_only_task("compare the inventories", check_same_machine(new, &host)).await
            })
            .await;
        if !session.run.has_failures() {
            scale::check_for_move(session.run, new, scale_options, &site.cluster.authorities)
                .await?;
        }
        if !session.run.has_failures() {
            session.run.phase("check that the hosts can leave");
            session.plan_removals(&site, self.hosts, self.rollout.drain).await?.ok();
        }
        Ok(())
    }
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
