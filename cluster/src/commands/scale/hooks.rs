//! The operator's own tasks, before and after a join.

use anyhow::Result;
use muster_runner::Run;

use super::plan::Plan;
use crate::hook::Hook;

/// Runs `hook` on the workers that are joining. Returns `plans` without those of the hosts on
/// which it failed.
pub(super) async fn run_hook<'p>(
    run: &Run,
    hook: Option<&Hook>,
    phase: &str,
    plans: Vec<&'p Plan>,
) -> Result<Vec<&'p Plan>> {
    let joining: Vec<_> =
        plans.iter().filter(|plan| plan.join.is_some()).map(|plan| &plan.worker.host).collect();
    let Some(hook) = hook.filter(|_| !joining.is_empty()) else { return Ok(plans) };
    run.phase(phase);
    // The playbook opens connections of its own, and may reboot the hosts.
    run.for_each(&joining, async |host| host.connection.close().await).await;
    let failed = hook(joining.iter().map(|host| host.name.clone()).collect()).await?;
    Ok(plans.into_iter().filter(|plan| !failed.contains(&plan.worker.host.name)).collect())
}
