//! `muster reconcile`: keeping pools of workers at their size.

mod census;
mod file;
mod health;
mod plan;
mod provisioner;
mod removal;
mod steps;

use std::cell::Cell;
use std::time::Duration;

use anyhow::Result;
use muster_events::Kind;
use muster_runner::{ExitCode, Run};

use self::census::{Census, Member};
pub use self::file::Pools;
use self::plan::Plan;
use self::steps::Steps;
use crate::drain::DrainOptions;
use crate::errand::{Access, Errand};
use crate::fleet::{Fleet, Newcomer};
use crate::scale::{ScaleOptions, join_workers};
use crate::site::Site;

pub struct ReconcileOptions {
    pub access: Access,
    pub scale: ScaleOptions,
    pub drain: DrainOptions,
}

/// A pass has a part before its joins, and if it has any, one after them.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Before,
    After,
}

struct Pass<'a> {
    run: &'a Run,
    fleet: &'a Fleet,
    file: &'a Pools,
    options: &'a ReconcileOptions,
    /// The workers that are to join.
    joiners: Cell<Option<Fleet>>,
    next_due: Cell<Option<Duration>>,
}

impl Pools {
    /// One pass. Also tells how soon a grace period ends.
    pub async fn reconcile(
        &self,
        run: &Run,
        fleet: &Fleet,
        options: &ReconcileOptions,
    ) -> (ExitCode, Option<Duration>) {
        let pass = Pass {
            run,
            fleet,
            file: self,
            options,
            joiners: Cell::default(),
            next_due: Cell::default(),
        };
        let mut ended_early = pass.part(Part::Before).await;
        if let Some(joiners) = pass.joiners.take().filter(|_| ended_early.is_none()) {
            ended_early = join_workers(run, &joiners, &options.scale).await;
            if ended_early.is_none() && run.gate().pass().is_some() {
                ended_early = pass.part(Part::After).await;
            }
        }
        (run.finish(ended_early), pass.next_due.get())
    }
}

impl<'a> Pass<'a> {
    async fn part(&self, part: Part) -> Option<ExitCode> {
        let errand = Errand::new(self.run, self.fleet, &self.options.access);
        errand.see_through(self.tend(&errand, part)).await
    }

    async fn tend(&self, errand: &Errand<'_>, part: Part) -> Result<()> {
        self.file
            .pools
            .iter()
            .flat_map(|pool| &pool.groups)
            .try_for_each(|group| self.fleet.check_group(group))?;
        let mut site = errand.site().await?;
        self.run.phase("count the pools");
        let mut census = Census::take(&site, self.file).await?;
        census
            .pools
            .iter()
            .for_each(|(pool, members)| self.run.emit(plan::judgement(pool, members)));
        self.examine(&site, &mut census).await?;
        let plans = self.plans(&site, &census);
        let is_due = |(_, plan): &(Steps<'_>, Plan<'_>)| {
            if part == Part::Before { plan.needs_lock() } else { !plan.settle.is_empty() }
        };
        let joiners = match plans.iter().any(is_due) {
            false => plans.iter().flat_map(|(steps, plan)| steps.joiners(plan)).collect(),
            true => errand.locked(&mut site, async |site| self.change(site, part).await).await?,
        };
        if !joiners.is_empty() && part == Part::Before {
            let joiners = self.fleet.with_workers(&joiners, "the provisioner")?;
            joiners.check_workers(None)?;
            self.joiners.set(Some(joiners));
        }
        Ok(())
    }

    /// Stops the pass if there is a partition. Otherwise tries SSH on the machines that may be lost.
    async fn examine(&self, site: &Site<'_>, census: &mut Census<'_>) -> Result<()> {
        census.check_for_partition(self.file.max_lost)?;
        let mut probes = Vec::new();
        for (pool, members) in &census.pools {
            let steps = Steps { site, pool };
            let probe = async |member: &Member| match census.needs_probe(pool, member) {
                true => Some(steps.probe_ssh(member).await),
                false => None,
            };
            probes.extend(self.run.for_each(members, probe).await);
        }
        let members = census.pools.iter_mut().flat_map(|(_, members)| members);
        for (member, probe) in members.zip(probes) {
            member.ssh = probe;
        }
        Ok(())
    }

    fn plans<'c>(&self, site: &'c Site<'c>, census: &'c Census<'_>) -> Vec<(Steps<'c>, Plan<'c>)> {
        let plans: Vec<_> = census
            .pools
            .iter()
            .map(|(pool, members)| {
                (Steps { site, pool }, census.plan(pool, members, self.file.max_lost))
            })
            .collect();
        for (member, message) in plans.iter().flat_map(|(_, plan)| &plan.warnings) {
            self.run
                .emit(Kind::Warning { host: Some(member.name.clone()), message: message.clone() });
        }
        let soonest = plans.iter().filter_map(|(_, plan)| plan.seconds_to_wait).min();
        self.next_due.set(soonest.map(|seconds| Duration::from_secs(seconds.unsigned_abs())));
        plans
    }

    /// Under the lock, so all is counted again.
    async fn change(&self, site: &Site<'_>, part: Part) -> Result<Vec<Newcomer>> {
        let mut census = Census::take(site, self.file).await?;
        self.examine(site, &mut census).await?;
        let mut joiners = Vec::new();
        self.run.phase("tend the pools");
        for (steps, plan) in self.plans(site, &census) {
            if part == Part::After {
                steps.settle(&plan).await?;
                continue;
            }
            joiners.extend(steps.fill(&plan, self.options.drain).await?);
            steps.shrink(&plan, self.options.drain).await?;
        }
        Ok(joiners)
    }
}
