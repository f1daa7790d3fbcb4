//! `muster upgrade`: taking the cluster to another version of Kubernetes.
//!
//! What is done is read from the cluster and the hosts, so a rerun goes on from any point.

mod addons;
mod announce;
mod cluster_state;
mod control_plane;
mod host_checks;
mod host_plan;
mod kube_proxy;
mod node;
mod options;
mod plan;
mod stage;
mod target;

use anyhow::Result;

use self::announce::announce;
use self::control_plane::{await_interrupted_upgrade, upgrade_control_plane};
use self::kube_proxy::upgrade_kube_proxy;
use self::node::{NodeUpgrade, node_rollout};
pub use self::options::UpgradeOptions;
use self::plan::Plan;
use self::stage::stage;
use self::target::target_version;
use crate::binaries::DownloadCache;
use crate::observe::References;
use crate::observe::etcd::{Etcd, Instance};
use crate::rollout::{RolloutOptions, RolloutOutcome};
use crate::session::Session;
use crate::steps::{StepContext, snapshot_etcd};

pub async fn upgrade(session: &Session<'_>, options: &UpgradeOptions) -> Result<()> {
    let run = session.run;
    await_interrupted_upgrade(session, options.rollout.ready_timeout).await?;
    let snapshot = session.snapshot().await?;
    let current = snapshot.cluster.spec.version;
    let target = target_version(&snapshot, options.to)?;
    let snapshot = snapshot.with_version(target);
    let context = StepContext {
        run,
        snapshot: &snapshot,
        resources: session.resources,
        download_cache: &DownloadCache::default(),
        // No node has the new binaries to compare with, so each needs a checksum.
        references: &References::default(),
        ready_timeout: options.rollout.ready_timeout,
        awaits_pre_join: false,
    };

    run.phase("plan the upgrade");
    let Some(plan) = Plan::make(context, current).await? else { return Ok(()) };
    announce(context, &plan, options.rollout).await?;
    let Some(permit) = run.gate().pass() else {
        return apply(context, &plan, options.rollout).await;
    };
    if plan.is_empty() {
        return session.clear_expired_lock(&snapshot.cluster, permit).await;
    }
    if let Some(confirm) = options.confirm {
        confirm(&format!("Upgrade to Kubernetes {target} as planned?"))?;
    }

    let work = async {
        // The plan is made again, because another run may have held the lock in the meantime.
        let Some(plan) = Plan::make(context, current).await? else { return Ok(()) };
        apply(context, &plan, options.rollout).await
    };
    let control_plane = session.fleet.hosts(run, &session.fleet.control_plane, &[])?;
    session.locked_on_hosts(Some(&snapshot.cluster), control_plane, work).await
}

/// Each part begins only if the one before it has succeeded. A failure has been reported.
async fn apply(context: StepContext<'_>, plan: &Plan, options: RolloutOptions) -> Result<()> {
    if plan.is_empty() || stage(context, plan).await.is_err() {
        return Ok(());
    }
    if plan.upgrades_control_plane() {
        context.run.phase("snapshot etcd");
        let etcd = Etcd::find(context.snapshot).await?;
        if snapshot_etcd(&etcd.host, Instance::Main).await.is_err()
            || upgrade_control_plane(context, plan, options).await? != RolloutOutcome::Done
        {
            return Ok(());
        }
    }
    if upgrade_kube_proxy(context, plan).await.is_err() {
        return Ok(());
    }
    node_rollout(context, options).run(&NodeUpgrade::all(context, plan)).await.map(drop)
}
