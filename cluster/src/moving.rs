//! `muster move`: workers from one cluster to another.
//!
//! It is `remove` and `scale` in turn. Each can be repeated and the first leaves a note in the old
//! cluster, so a move needs no record of its own.

use anyhow::{Result, ensure};
use muster_events::{Kind, Status};
use muster_runner::{ExitCode, Host, Run};
use muster_tasks::{Changes, Script};

use crate::errand::{Access, Errand};
use crate::fleet::Fleet;
use crate::rollout::{Ending, RolloutOptions};
use crate::scale::{self, ScaleOptions};

pub struct Move<'a> {
    pub hosts: &'a [String],
    pub from: (&'a Fleet, &'a Access),
    /// The fleet has the hosts as workers.
    pub to: (&'a Fleet, &'a ScaleOptions),
    pub rollout: RolloutOptions,
}

impl Move<'_> {
    pub async fn carry_out(&self, run: &Run) -> ExitCode {
        let (old, access) = self.from;
        let (new, joining) = self.to;
        let errand = Errand::new(run, old, access);
        let mut ended_early = errand.see_through(self.check(&errand)).await;
        new.close().await;
        let mut removal = Ending::Done;
        for batch in self.hosts.chunks(self.rollout.batch_size.of(self.hosts.len())) {
            let goes_on = |ended: Option<ExitCode>| ended.is_none() && !run.has_failures();
            if goes_on(ended_early) && removal == Ending::PodsUnplaced && !self.rollout.drain.force
            {
                let message = "the old cluster has no room for the pods of the hosts that have left it, so no more \
                               are moved; --force moves them all the same";
                run.emit(Kind::Error { message: message.into() });
                ended_early = Some(ExitCode::Error);
            }
            if !goes_on(ended_early) {
                let why =
                    || Changes { summaries: vec!["it is left as it is".into()], files: Vec::new() };
                batch.iter().for_each(|host| {
                    run.report(host, "move", Status::Skipped, why(), Default::default())
                });
                continue;
            }
            let errand = Errand::new(run, old, access);
            let remove = async {
                removal = errand.remove_for_move(batch, self.rollout).await?;
                Ok(())
            };
            ended_early = errand.see_through(remove).await;
            if goes_on(ended_early) && run.gate().pass().is_some() {
                ended_early = scale::join_workers(run, &new.limited_to(batch), joining).await;
            }
        }
        run.finish(ended_early)
    }

    /// That every host can leave, and can join.
    async fn check(&self, errand: &Errand<'_>) -> Result<()> {
        let site = errand.site().await?;
        let (new, joining) = self.to;
        let hosts = errand.fleet.hosts(errand.run, self.hosts, &[])?;
        errand
            .run
            .for_each(hosts, async |host| {
                host.look("compare the inventories", is_same_in(new, &host)).await
            })
            .await;
        if !errand.run.has_failures() {
            scale::vet(errand.run, new, joining, &site.cluster.authorities).await?;
        }
        if !errand.run.has_failures() {
            errand.run.phase("check that the hosts can leave");
            errand.leavers(&site, self.hosts, self.rollout.drain).await?.ok();
        }
        Ok(())
    }
}

/// Two inventories may well both have a `node3`.
async fn is_same_in(new: &Fleet, host: &Host) -> Result<()> {
    // Containers share the boot's id, and copies of a disk the machine's.
    let probe = Script::new(
        "field id; cat /proc/sys/kernel/random/boot_id /etc/machine-id 2>/dev/null; uname -n",
    );
    let twin = new.host(&host.run, &host.name)?;
    let (one, other) = tokio::try_join!(host.target.read(probe.clone()), twin.target.read(probe))?;
    ensure!(
        one.text("id") == other.text("id"),
        "the new inventory has another machine of that name"
    );
    Ok(())
}
