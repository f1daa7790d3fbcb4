//! `--fix-drift`: bringing joined nodes back to the inventory, through the rollout.

mod fix;
mod repair;
mod running;

use std::collections::BTreeMap;

use anyhow::Result;
use muster_runner::in_forks;

use self::fix::Fix;
pub use self::repair::DriftRepair;
use crate::observe::{Drift, Worker};
use crate::rollout::{Rollout, RolloutOptions, RolloutOutcome};
use crate::steps::{StepContext, label_node};

pub async fn fix_drift(
    context: StepContext<'_>,
    repairs: &[(&Worker, &DriftRepair)],
    options: RolloutOptions,
) -> Result<()> {
    let fixes = repairs.iter().map(|(worker, repair)| Fix::new(context, worker, repair));
    let (disruptive, harmless): (Vec<_>, Vec<_>) =
        fixes.partition(|fix| fix.repair.needs_rollout());
    let rollout = Rollout {
        run: context.run,
        api: Some(&context.snapshot.cluster.api),
        command: Drift::COMMAND,
        title: "fix drift",
        options,
        workers: context.snapshot.fleet.nodes.len(),
    };
    if rollout.run(&disruptive).await? != RolloutOutcome::Done {
        for fix in &harmless {
            rollout.report_skipped(&fix.worker.host, "another node failed");
        }
    } else if !harmless.is_empty() {
        context.run.phase("fix the Nodes' labels and taints");
        let apply_labels = async |fix: &Fix<'_>| {
            let diff = &fix.repair.labels_and_taints;
            label_node(context, fix.worker, diff, &BTreeMap::new()).await.ok()
        };
        // In check mode there is nothing to wait for, and one fork keeps the report in order.
        let forks = context.run.gate().pass().map_or(1, |_| context.run.forks());
        in_forks(forks, &harmless, apply_labels).await;
    }
    Ok(())
}
