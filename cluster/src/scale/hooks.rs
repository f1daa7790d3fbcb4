//! The operator's own tasks, before and after a join.

use std::collections::BTreeSet;

use anyhow::Result;
use futures::future::LocalBoxFuture;

use super::Scale;
use super::preflight::Plan;

/// A hook runs on the hosts with the given names, and returns the names of those on which it
/// failed.
pub type Hook =
    Box<dyn Fn(Vec<String>) -> LocalBoxFuture<'static, Result<BTreeSet<String>>> + Send + Sync>;

impl Scale<'_> {
    /// Runs `hook` on the workers that are joining. Returns `plans` without those of the hosts on
    /// which it failed.
    pub(super) async fn run_hook<'p>(
        &self,
        hook: Option<&Hook>,
        phase: &str,
        plans: Vec<&'p Plan>,
    ) -> Result<Vec<&'p Plan>> {
        let joining: Vec<_> =
            plans.iter().filter(|plan| plan.join.is_some()).map(|plan| &plan.worker.host).collect();
        let Some(hook) = hook.filter(|_| !joining.is_empty()) else { return Ok(plans) };
        self.run.phase(phase);
        // The playbook opens connections of its own, and may reboot the hosts.
        self.run.for_each(&joining, async |host| host.connection.close().await).await;
        let failed = hook(joining.iter().map(|host| host.name.clone()).collect()).await?;
        Ok(plans.into_iter().filter(|plan| !failed.contains(&plan.worker.host.name)).collect())
    }
}
