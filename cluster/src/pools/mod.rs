//! `muster reconcile`: keeping pools of workers at their size.

mod file;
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
use self::snapshot::{Member, Snapshot};
use self::steps::Steps;
use crate::drain::DrainOptions;
use crate::fleet::{ExtraWorker, Fleet};
use crate::scale::{ScaleOptions, join_workers};
use crate::session::{Session, run_session};
use crate::site::Site;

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

impl Pools {
    /// Runs one pass. Returns its exit code, and the time until the next grace period ends.
    pub async fn reconcile(
        self: &Arc<Self>,
        run: &Run,
        fleet: &Arc<Fleet>,
        options: &ReconcileOptions,
    ) -> (ExitCode, Option<Duration>) {
        let pass = Arc::new(Pass {
            run: run.clone(),
            fleet: fleet.clone(),
            file: self.clone(),
            options: options.clone(),
            next_check: Mutex::default(),
        });
        let code = run.finish(pass.run_stages().await.err());
        (code, *pass.next_check.lock())
    }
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
        let mut site = session.site().await?;
        self.run.phase("count the pools");
        let mut snapshot = Snapshot::take(&site, &self.file).await?;
        for (pool, members) in &snapshot.pools {
            self.run.emit(plan::status_event(pool, members));
        }
        self.probe_machines(&site, &mut snapshot).await?;
        let plans = self.plans(&site, &snapshot);
        let needs_lock = |(_, plan): &(Steps<'_>, Plan<'_>)| {
            if stage == Stage::BeforeJoins { plan.needs_lock() } else { !plan.finalize.is_empty() }
        };
        let hosts_to_join = match plans.iter().any(needs_lock) {
            false => plans.iter().flat_map(|(steps, plan)| steps.hosts_to_join(plan)).collect(),
            true => {
                session.locked(&mut site, async |site| self.apply_plans(site, stage).await).await?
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
    async fn probe_machines(&self, site: &Site<'_>, snapshot: &mut Snapshot<'_>) -> Result<()> {
        snapshot.check_for_partition(self.file.max_lost)?;
        let mut probes = Vec::new();
        for (pool, members) in &snapshot.pools {
            let steps = Steps { site, pool };
            let probe = async |member: &Member| match snapshot.needs_probe(pool, member) {
                true => Some(steps.probe_ssh(member).await),
                false => None,
            };
            probes.extend(self.run.for_each(members, probe).await);
        }
        let members = snapshot.pools.iter_mut().flat_map(|(_, members)| members);
        for (member, probe) in members.zip(probes) {
            member.ssh = probe;
        }
        Ok(())
    }

    fn plans<'c>(
        &self,
        site: &'c Site<'c>,
        snapshot: &'c Snapshot<'_>,
    ) -> Vec<(Steps<'c>, Plan<'c>)> {
        let plans: Vec<_> = snapshot
            .pools
            .iter()
            .map(|(pool, members)| {
                (Steps { site, pool }, snapshot.plan(pool, members, self.file.max_lost))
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
    async fn apply_plans(&self, site: &Site<'_>, stage: Stage) -> Result<Vec<ExtraWorker>> {
        let mut snapshot = Snapshot::take(site, &self.file).await?;
        self.probe_machines(site, &mut snapshot).await?;
        let mut hosts_to_join = Vec::new();
        self.run.phase("reconcile the pools");
        for (steps, plan) in self.plans(site, &snapshot) {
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
