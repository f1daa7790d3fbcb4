//! `--fix-drift`: bringing joined nodes back to the inventory, a few at a time.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Error, Result, anyhow};
use muster_events::Status;
use muster_runner::Stopped;
use muster_tasks::modules::{File, Guarded};

use super::preflight::Plan;
use super::supply::Supply;
use super::{Scale, approve_requests, await_ready};
use crate::layout::{Blueprint, Design, Moment, Step, kubelet_server};
use crate::node::{Drift, Marks, Worker};
use crate::programs::{Installed, Program};

const CONTAINERD: &str = "containerd.service";
const KUBELET: &str = "kubelet.service";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BatchSize {
    Hosts(usize),
    /// Of all the workers, drifted or not.
    Percent(usize),
}

impl FromStr for BatchSize {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let size = match text.strip_suffix('%') {
            Some(share) => {
                share.parse().ok().filter(|share| (1..=100).contains(share)).map(Self::Percent)
            }
            None => text.parse().ok().filter(|hosts| *hosts > 0).map(Self::Hosts),
        };
        size.ok_or_else(|| anyhow!("it must be a number of hosts, or a share such as 20%"))
    }
}

impl BatchSize {
    pub(crate) fn of(self, workers: usize) -> usize {
        match self {
            Self::Hosts(hosts) => hosts,
            Self::Percent(share) => (workers * share / 100).max(1),
        }
    }
}

pub struct Mend {
    marks: Marks,
    repair: Option<(Design, Blueprint)>,
    supply: Option<Supply>,
}

impl Mend {
    /// `None` if none of the drift is muster's to fix.
    pub async fn plan(
        scale: &Scale<'_>,
        worker: &Worker,
        Drift { marks, programs, repair, .. }: Drift,
        faults: &mut Vec<Error>,
    ) -> Result<Option<Self>> {
        let mut supply = None;
        if let Some((design, _)) = &repair {
            let settings = &design.wishes.settings;
            faults.extend(settings.foreign_addresses(&worker.facts).map(Error::msg));
            if !programs.is_empty() {
                let installed =
                    Installed::read(&worker.host.target, &settings.bin_dir, false).await?;
                let is_foreign =
                    |path: &String| !path.starts_with(&format!("{}/", settings.bin_dir));
                for path in programs
                    .iter()
                    .filter_map(|program| installed.path(*program))
                    .filter(is_foreign)
                {
                    faults.push(anyhow!(
                        "{path} is not in bin_dir, so its package manager must replace it"
                    ));
                }
                supply = Some(
                    Supply::plan(scale, worker, &design.wishes, (&installed, &programs), faults)
                        .await?,
                );
            }
        }
        let is_due = repair.is_some() || !marks.summaries().is_empty() || marks.needs_record();
        Ok(is_due.then_some(Self { marks, repair, supply }))
    }
}

/// No batch begins until the one before it is Ready, and none after a failure.
pub async fn fix_drift(scale: &Scale<'_>, plans: &[&Plan]) {
    let due: Vec<_> =
        plans.iter().filter_map(|plan| Some((&plan.worker, plan.mend.as_ref()?))).collect();
    let size = scale.options.fix_drift.map_or(1, |size| size.of(scale.site.fleet.nodes.len()));
    let (count, mut failed) = (due.len().div_ceil(size), None);
    for (index, batch) in due.chunks(size).enumerate() {
        if let Some(failed) = &failed {
            let why = vec![format!("its drift is left as it is, because {failed} failed")];
            for (worker, _) in batch {
                worker.host.report("fix drift", Status::Skipped, why.clone(), Duration::ZERO);
            }
            continue;
        }
        scale.run.phase(&format!("fix drift, batch {} of {count}", index + 1));
        let failures = scale.run.for_each(batch, async |(worker, mend)| {
            let fixed = async {
                scale.claim(worker).await?;
                fix(scale, worker, mend).await?;
                scale.release(worker, false).await
            }
            .await;
            fixed.is_err().then(|| worker.host.name.clone())
        });
        failed = failures.await.into_iter().flatten().next();
    }
}

async fn fix(scale: &Scale<'_>, worker: &Worker, mend: &Mend) -> Result<(), Stopped> {
    await_ready::mark_node(scale, worker, &mend.marks, &BTreeMap::new()).await?;
    let Some((design, blueprint)) = &mend.repair else { return Ok(()) };
    let host = &worker.host;
    let mut old_proxy = None;
    if blueprint.replaces_proxy && scale.run.gate().pass().is_some() {
        let container = scale.site.cluster.api.proxy_container(&worker.name);
        old_proxy = Some(host.look("find the API proxy", container).await?);
    }
    if let Some(supply) = &mend.supply {
        supply.install(scale, worker).await?;
    }
    let repaired = async {
        let mut restarted = blueprint.carry_out(host, Moment::Start).await?;
        restarted.extend(blueprint.carry_out(host, Moment::ProgramsInstalled).await?);
        let is_replaced = mend.supply.as_ref().and_then(|all| all.version_of(Program::Containerd));
        if is_replaced.is_some() && !restarted.contains(&CONTAINERD) {
            restart("restart containerd", CONTAINERD).carry_out(host).await?;
            restarted = vec![CONTAINERD];
        }
        await_ready::await_proxy(scale, worker, &design.route).await?;
        restarted.extend(blueprint.carry_out(host, Moment::Registered).await?);
        // Only a kubelet that starts anew tells the cluster at once how containerd is.
        let is_stale = restarted.contains(&CONTAINERD) || mend.supply.is_some();
        if is_stale && !restarted.contains(&KUBELET) {
            restart("restart the kubelet", KUBELET).carry_out(host).await?;
        }
        await_ready::await_ready(scale, worker, is_stale || restarted.contains(&KUBELET)).await?;
        if let Some(old) = old_proxy {
            await_ready::await_new_proxy(scale, worker, old).await?;
        }
        if restarted.contains(&KUBELET)
            && !approve_requests::is_served(worker).await.unwrap_or(true)
        {
            approve_requests::approve_serving_certificate(scale, worker, &blueprint.kubelet)
                .await?;
        }
        blueprint.carry_out(host, Moment::Ready).await.map(drop)
    };
    if repaired.await.is_err() {
        restore(worker).await?;
        return Err(Stopped);
    }
    Ok(())
}

fn restart(task: &'static str, unit: &'static str) -> Step {
    let mut step = Step::new(Moment::Ready, task);
    step.running(unit, &[]).restarted();
    step
}

/// Puts back the files that the survey read, so that a bad setting costs one node a restart and
/// not its life.
async fn restore(worker: &Worker) -> Result<(), Stopped> {
    let mut step = restart("put its old configuration back", CONTAINERD);
    for (path, text) in worker.installation.files() {
        let old = text.to_owned();
        step.add(File::edit(path, move |_| Ok(Some(old.clone()))).without_diff());
    }
    step.add_all(worker.installation.absent_files().map(Guarded::absent));
    step.add_all(worker.installation.server().as_ref().map(kubelet_server));
    step.carry_out(&worker.host).await?;
    restart("restart the kubelet", KUBELET).carry_out(&worker.host).await.map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_is_rounded_down_to_at_least_one_host() {
        let size =
            |text: &str, workers| text.parse::<BatchSize>().map(|size| size.of(workers)).ok();
        assert_eq!([size("20%", 4), size("20%", 14), size("3", 2)], [Some(1), Some(2), Some(3)]);
        assert_eq!([size("0", 9), size("101%", 9), size("some", 9)], [None; 3]);
    }
}
