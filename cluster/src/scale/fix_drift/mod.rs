//! `--fix-drift`: bringing joined nodes back to the inventory, through the rollout.

mod fix;
mod running;
mod survival;

use std::collections::BTreeMap;

use anyhow::{Error, Result, anyhow};

use self::fix::Fix;
use self::running::Running;
use super::preflight::Plan;
use super::supply::Supply;
use super::{Scale, await_ready};
use crate::layout::{Blueprint, Design};
use crate::node::{Drift, Marks, Worker};
use crate::programs::{Installed, Program};
use crate::rollout::{Ending, Impact, Progress, Rollout};

const CONTAINERD: &str = "containerd.service";
const KUBELET: &str = "kubelet.service";

pub struct Mend {
    marks: Marks,
    repair: Option<(Design, Blueprint)>,
    supply: Option<Supply>,
    impact: Impact,
    /// An earlier run began to fix this node, and did not finish.
    is_resumed: bool,
}

impl Mend {
    /// `None` if none of the drift is muster's to fix.
    pub async fn plan(
        scale: &Scale<'_>,
        worker: &Worker,
        Drift { marks, programs, repair, unfinished, .. }: Drift,
        faults: &mut Vec<Error>,
    ) -> Result<Option<Self>> {
        let impact = Impact { taints: marks.taints.clone(), ..Impact::default() };
        let mut mend =
            Self { marks, repair, supply: None, impact, is_resumed: unfinished.is_some() };
        if let Some((design, _)) = &mend.repair {
            faults.extend(design.wishes.settings.foreign_addresses(&worker.facts).map(Error::msg));
            if !programs.is_empty() {
                mend.supply = Some(plan_supply(scale, worker, design, &programs, faults).await?);
            }
        }
        mend.judge_restarts(scale, worker, unfinished).await?;
        let is_due =
            mend.needs_rollout() || !mend.marks.summaries().is_empty() || mend.marks.needs_record();
        Ok(is_due.then_some(mend))
    }

    /// Labels, and taints that evict nothing, disturb no pod.
    fn needs_rollout(&self) -> bool {
        self.repair.is_some() || self.is_resumed || self.impact.drains()
    }

    /// Fills in what the repair restarts, and whether running containers survive that.
    async fn judge_restarts(
        &mut self,
        scale: &Scale<'_>,
        worker: &Worker,
        unfinished: Option<Progress>,
    ) -> Result<()> {
        let Some((design, blueprint)) = &self.repair else { return Ok(()) };
        let units = blueprint.units_to_restart(&worker.host).await?;
        let version_of =
            |program| self.supply.as_ref().and_then(|supply| supply.version_of(program));
        let new_containerd = version_of(Program::Containerd);
        let restarts_containerd = units.contains(&CONTAINERD) || new_containerd.is_some();
        self.impact.restarts_kubelet =
            units.contains(&KUBELET) || restarts_containerd || self.supply.is_some();
        self.impact.changes_runtime = restarts_containerd || version_of(Program::Runc).is_some();
        let earlier_reason = unfinished.and_then(|progress| progress.ends_containers);
        if !self.impact.restarts_kubelet && earlier_reason.is_none() {
            return Ok(());
        }

        let running = Running::read(worker, &design.wishes.settings.bin_dir).await?;
        let pods = scale.site.cluster.api.pods_on(&worker.name).await?;
        let pod_count = pods.iter().filter(|pod| !pod.has_finished).count();
        let old_containerd = worker.node(&scale.site).and_then(|node| node.containerd);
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

async fn plan_supply(
    scale: &Scale<'_>,
    worker: &Worker,
    design: &Design,
    programs: &[Program],
    faults: &mut Vec<Error>,
) -> Result<Supply> {
    let bin_dir = &design.wishes.settings.bin_dir;
    let installed = Installed::read(&worker.host.target, bin_dir, false).await?;
    for path in programs.iter().filter_map(|program| installed.path(*program)) {
        if !path.starts_with(&format!("{bin_dir}/")) {
            faults
                .push(anyhow!("{path} is not in bin_dir, so its package manager must replace it"));
        }
    }
    Supply::plan(scale, worker, &design.wishes, (&installed, programs), faults).await
}

pub async fn fix_drift(scale: &Scale<'_>, plans: &[&Plan]) -> Result<()> {
    let Some(options) = scale.options.fix_drift else { return Ok(()) };
    let due =
        plans.iter().filter_map(|plan| Some(Fix::new(scale, &plan.worker, plan.mend.as_ref()?)));
    let (disturbing, harmless): (Vec<_>, Vec<_>) = due.partition(|fix| fix.mend.needs_rollout());
    let rollout = Rollout {
        run: scale.run,
        api: Some(&scale.site.cluster.api),
        command: Drift::COMMAND,
        title: "fix drift",
        options,
        workers: scale.site.fleet.nodes.len(),
    };
    if rollout.run(&disturbing).await? != Ending::Done {
        for fix in &harmless {
            rollout.report_skipped(&fix.worker.host, "another node failed");
        }
    } else if !harmless.is_empty() {
        scale.run.phase("fix the Nodes' labels and taints");
        let mark = async |fix: &Fix<'_>| {
            await_ready::mark_node(scale, fix.worker, &fix.mend.marks, &BTreeMap::new()).await.ok()
        };
        scale.run.for_each(&harmless, mark).await;
    }
    Ok(())
}
