//! The operator's own tasks, before and after a join.

use std::collections::BTreeSet;

use anyhow::Result;
use futures::future::LocalBoxFuture;

use super::Scale;
use super::preflight::Plan;

/// Given the names of hosts, it does its work on them and answers with those for which it failed.
pub type Hook = Box<dyn Fn(Vec<String>) -> LocalBoxFuture<'static, Result<BTreeSet<String>>>>;

impl Scale<'_> {
    /// Runs `hook` on the workers that are joining, and gives the plans that go on.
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
        let lost = hook(joining.iter().map(|host| host.name.clone()).collect()).await?;
        // The playbook may have rebooted them.
        self.run.for_each(joining, async |host| host.connection.close().await).await;
        Ok(plans.into_iter().filter(|plan| !lost.contains(&plan.worker.host.name)).collect())
    }
}
