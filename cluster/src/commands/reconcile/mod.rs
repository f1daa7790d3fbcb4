//! `muster reconcile`: keeping pools of workers at their size.

mod file;
mod fill;
mod health;
mod plan;
mod provisioner;
mod removal;
mod snapshot;
mod steps;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use muster_events::Kind;
use muster_runner::{ExitCode, Run};
use parking_lot::Mutex;

pub use self::file::Pools;
use self::plan::Plan;
use self::snapshot::{Member, PoolsSnapshot};
use self::steps::Steps;
use super::scale::{ScaleOptions, join_workers};
use crate::fleet::{ExtraWorker, Fleet};
use crate::observe::Snapshot;
use crate::session::{Session, run_session};
use crate::steps::DrainOptions;

#[derive(Clone)]
pub struct ReconcileOptions {
    pub scale: Arc<ScaleOptions>,
    pub drain: DrainOptions,
}

/// The stage of a pass. One stage runs before the joins. If there are any joins, a second stage
/// runs after them.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    BeforeJoins,
    AfterJoins,
}

struct Pass {
    run: Run,
    fleet: Arc<Fleet>,
    file: Arc<Pools>,
    options: ReconcileOptions,
    next_check: Mutex<Option<Duration>>,
}

/// Runs one pass. Returns its exit code, and the time until the next grace period ends.
pub async fn reconcile(
    run: &Run,
    fleet: &Arc<Fleet>,
    pools: &Arc<Pools>,
    options: &ReconcileOptions,
) -> (ExitCode, Option<Duration>) {
    let pass = Arc::new(Pass {
        run: run.clone(),
        fleet: fleet.clone(),
        file: pools.clone(),
        options: options.clone(),
        next_check: Mutex::default(),
    });
    let code = run.finish(pass.run_stages().await.err());
    (code, *pass.next_check.lock())
}

impl Pass {
    async fn run_stages(self: &Arc<Self>) -> Result<(), ExitCode> {
        let Some(hosts_to_join) = self.run_stage(Stage::BeforeJoins).await? else { return Ok(()) };
        join_workers(&self.run, hosts_to_join, &self.options.scale).await?;
        if self.run.gate().pass().is_some() {
            self.run_stage(Stage::AfterJoins).await?;
        }
        Ok(())
    }

    async fn run_stage(self: &Arc<Self>, stage: Stage) -> Result<Option<Fleet>, ExitCode> {
        let pass = self.clone();
        let work = async move |session: &Session<'_>| pass.reconcile_pools(session, stage).await;
        run_session(&self.run, &self.fleet, &self.options.scale.access, work).await
    }

    /// Returns the workers that are to join, if there are any.
    async fn reconcile_pools(&self, session: &Session<'_>, stage: Stage) -> Result<Option<Fleet>> {
        for group in self.file.pools.iter().flat_map(|pool| &pool.groups) {
            self.fleet.check_group(group)?;
        }
        let snapshot = session.snapshot().await?;
        self.run.phase("count the pools");
        let mut machines = PoolsSnapshot::take(&snapshot, &self.file).await?;
        for (pool, members) in &machines.pools {
            self.run.emit(plan::status_event(pool, members));
        }
        self.probe_machines(&snapshot, &mut machines).await?;
        let plans = self.plans(&snapshot, &machines);
        let needs_lock = |(_, plan): &(Steps<'_>, Plan<'_>)| {
            if stage == Stage::BeforeJoins { plan.needs_lock() } else { !plan.finalize.is_empty() }
        };
        let hosts_to_join = match plans.iter().any(needs_lock) {
            false => plans.iter().flat_map(|(steps, plan)| steps.hosts_to_join(plan)).collect(),
            true => {
                session
                    .locked(snapshot, async |snapshot| self.apply_plans(snapshot, stage).await)
                    .await?
            }
        };
        if hosts_to_join.is_empty() || stage == Stage::AfterJoins {
            return Ok(None);
        }
        let hosts_to_join = self.fleet.with_workers(&hosts_to_join, "the provisioner")?;
        hosts_to_join.check_workers(None)?;
        Ok(Some(hosts_to_join))
    }

    /// Fails if there seems to be a network partition. Otherwise probes SSH on the machines that
    /// may be lost.
    async fn probe_machines(
        &self,
        snapshot: &Snapshot<'_>,
        machines: &mut PoolsSnapshot<'_>,
    ) -> Result<()> {
        machines.check_for_partition(self.file.max_lost)?;
        let mut probes = Vec::new();
        for (pool, members) in &machines.pools {
            let steps = Steps { snapshot, pool };
            let probe = async |member: &Member| match machines.needs_probe(pool, member) {
                true => Some(steps.probe_ssh(member).await),
                false => None,
            };
            probes.extend(self.run.for_each(members, probe).await);
        }
        let members = machines.pools.iter_mut().flat_map(|(_, members)| members);
        for (member, probe) in members.zip(probes) {
            member.ssh = probe;
        }
        Ok(())
    }

    fn plans<'c>(
        &self,
        snapshot: &'c Snapshot<'c>,
        machines: &'c PoolsSnapshot<'_>,
    ) -> Vec<(Steps<'c>, Plan<'c>)> {
        let plans: Vec<_> = machines
            .pools
            .iter()
            .map(|(pool, members)| {
                (Steps { snapshot, pool }, machines.plan(pool, members, self.file.max_lost))
            })
            .collect();
        for (member, message) in plans.iter().flat_map(|(_, plan)| &plan.warnings) {
            self.run
                .emit(Kind::Warning { host: Some(member.name.clone()), message: message.clone() });
        }
        let soonest = plans.iter().filter_map(|(_, plan)| plan.seconds_to_wait).min();
        *self.next_check.lock() =
            soonest.map(|seconds| Duration::from_secs(seconds.unsigned_abs()));
        plans
    }

    /// Applies the plans, and returns the machines to join. It runs under the lock, so it reads the
    /// pools and plans again first.
    async fn apply_plans(&self, snapshot: &Snapshot<'_>, stage: Stage) -> Result<Vec<ExtraWorker>> {
        let mut machines = PoolsSnapshot::take(snapshot, &self.file).await?;
        self.probe_machines(snapshot, &mut machines).await?;
        let mut hosts_to_join = Vec::new();
        self.run.phase("reconcile the pools");
        for (steps, plan) in self.plans(snapshot, &machines) {
            if stage == Stage::AfterJoins {
                steps.finalize(&plan).await?;
                continue;
            }
            hosts_to_join.extend(steps.fill(&plan, self.options.drain).await?);
            steps.shrink(&plan, self.options.drain).await?;
        }
        Ok(hosts_to_join)
    }
}
