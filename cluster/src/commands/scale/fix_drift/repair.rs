//! Planning the repair of one node's drift.

use anyhow::{Error, Result, anyhow};
use muster_cluster_node::binaries::Binary;
use muster_cluster_node::labels_and_taints::LabelTaintDiff;
use muster_cluster_node::layout::{Blueprint, WorkerSpec};
use muster_cluster_node::rollout_record::Progress;
use muster_cluster_node::survival;

use super::running::Running;
use crate::observe::{Drift, Worker, read_binaries, units_to_restart};
use crate::rollout::Impact;
use crate::steps::{BinaryPlan, CONTAINERD, KUBELET, StepContext};

pub struct DriftRepair {
    pub(super) labels_and_taints: LabelTaintDiff,
    pub(super) host_plan: Option<(WorkerSpec, Blueprint)>,
    pub(super) binary_plan: Option<BinaryPlan>,
    pub(super) impact: Impact,
    /// Whether an earlier run began to fix this node, and did not finish.
    pub(super) is_resumed: bool,
}

impl DriftRepair {
    /// Plans the repair. Returns `None` if there is no drift that muster can fix.
    pub async fn plan(
        context: StepContext<'_>,
        worker: &Worker,
        Drift { labels_and_taints, binaries, host_plan, unfinished, .. }: Drift,
        errors: &mut Vec<Error>,
    ) -> Result<Option<Self>> {
        let impact = Impact { taints: labels_and_taints.taints.clone(), ..Impact::default() };
        let mut repair = Self {
            labels_and_taints,
            host_plan,
            binary_plan: None,
            impact,
            is_resumed: unfinished.is_some(),
        };
        if let Some((spec, _)) = &repair.host_plan {
            errors.extend(spec.desired.settings.address_errors(&worker.facts).map(Error::msg));
            if !binaries.is_empty() {
                repair.binary_plan =
                    Some(plan_binaries(context, worker, spec, &binaries, errors).await?);
            }
        }
        repair.assess_impact(context, worker, unfinished).await?;
        let has_work = repair.needs_rollout()
            || !repair.labels_and_taints.summaries().is_empty()
            || repair.labels_and_taints.needs_record();
        Ok(has_work.then_some(repair))
    }

    /// Whether the repair may disturb pods. Labels, and taints that evict nothing, do not.
    pub(super) fn needs_rollout(&self) -> bool {
        self.host_plan.is_some() || self.is_resumed || self.impact.drains()
    }

    /// Fills in what the repair restarts, and whether running containers survive that.
    async fn assess_impact(
        &mut self,
        context: StepContext<'_>,
        worker: &Worker,
        unfinished: Option<Progress>,
    ) -> Result<()> {
        let Some((spec, blueprint)) = &self.host_plan else { return Ok(()) };
        let units = units_to_restart(blueprint, &worker.host).await?;
        let version_of = |binary| {
            self.binary_plan.as_ref().and_then(|binary_plan| binary_plan.version_of(binary))
        };
        let new_containerd = version_of(Binary::Containerd);
        let restarts_containerd = units.contains(&CONTAINERD) || new_containerd.is_some();
        self.impact.restarts_kubelet =
            units.contains(&KUBELET) || restarts_containerd || self.binary_plan.is_some();
        self.impact.changes_runtime = restarts_containerd || version_of(Binary::Runc).is_some();
        let earlier_reason = unfinished.and_then(|progress| progress.ends_containers);
        if !self.impact.restarts_kubelet && earlier_reason.is_none() {
            return Ok(());
        }

        let running = Running::read(worker, &spec.desired.settings.bin_dir).await?;
        let pods = context.snapshot.cluster.api.pods_on(&worker.name).await?;
        let pod_count = pods.iter().filter(|pod| !pod.has_finished).count();
        let old_containerd = worker.node(context.snapshot).and_then(|node| node.containerd);
        let changes = &blueprint.setting_changes;
        let reason = survival::fatal_change(changes, pod_count)
            .or_else(|| survival::fatal_downgrade(old_containerd?, new_containerd?))
            .or_else(|| running.fatal_restart(changes).filter(|_| restarts_containerd))
            .or(earlier_reason);
        if let Some(reason) = reason {
            running.check_stoppable(&reason, restarts_containerd)?;
            self.impact.restarts_kubelet = true;
            self.impact.changes_runtime = true;
            self.impact.ends_containers = Some(reason);
        }
        Ok(())
    }
}

async fn plan_binaries(
    context: StepContext<'_>,
    worker: &Worker,
    spec: &WorkerSpec,
    binaries: &[Binary],
    errors: &mut Vec<Error>,
) -> Result<BinaryPlan> {
    let bin_dir = &spec.desired.settings.bin_dir;
    let installed = read_binaries(&worker.host.target, bin_dir, false).await?;
    for path in binaries.iter().filter_map(|binary| installed.path(*binary)) {
        if !path.starts_with(&format!("{bin_dir}/")) {
            errors
                .push(anyhow!("{path} is not in bin_dir, so its package manager must replace it"));
        }
    }
    BinaryPlan::plan(context, worker, &spec.desired, (&installed, binaries), errors).await
}
