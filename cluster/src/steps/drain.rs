//! Moving the pods off a Node, as its disruption budgets allow.

use std::time::Duration;

use anyhow::{Result, ensure};
use indexmap::IndexSet;
use muster_cluster_api::{Api, Pod, Taint};
use muster_runner::{Host, Stopped};
use muster_tasks::Changes;

use crate::wait::Wait;

#[derive(Clone, Copy, Default)]
pub struct DrainOptions {
    /// Whether to delete the pods that a disruption budget protects from eviction.
    pub force: bool,
    pub delete_unmanaged_pods: bool,
    pub delete_emptydir_data: bool,
    pub timeout: Duration,
}

impl DrainOptions {
    /// Fails if evicting `pods` would lose an unmanaged pod or emptyDir data, unless the options
    /// allow that.
    pub(crate) fn check_data_loss(&self, pods: &[&Pod]) -> Result<()> {
        let error_for = |allowed: bool, is_affected: fn(&Pod) -> bool, why: &str| {
            let titles: Vec<_> = pods
                .iter()
                .filter(|pod| {
                    !allowed && !pod.has_finished && !pod.is_terminating && is_affected(pod)
                })
                .map(|pod| pod.title())
                .collect();
            (!titles.is_empty()).then(|| format!("{why}: {}", titles.join(", ")))
        };
        let errors = [
            error_for(
                self.delete_unmanaged_pods,
                |pod| pod.controller.is_none(),
                "no controller would bring these pods back (--delete-unmanaged-pods)",
            ),
            error_for(
                self.delete_emptydir_data,
                |pod| pod.has_empty_dir,
                "these pods have data in an emptyDir (--delete-emptydir-data)",
            ),
        ];
        let errors: Vec<_> = errors.into_iter().flatten().collect();
        ensure!(errors.is_empty(), errors.join("\n"));
        Ok(())
    }
}

pub struct Drain<'a> {
    pub api: &'a Api,
    /// The host under which the drain is reported.
    pub host: &'a Host,
    pub node: &'a str,
    pub options: DrainOptions,
    /// Pods that tolerate this taint are not evicted.
    pub taint: Option<&'a Taint>,
    /// Whether the Node has no working kubelet. None would report that a pod has stopped, so
    /// terminating pods are not waited for.
    pub is_dead: bool,
}

impl Drain<'_> {
    pub fn leaves_in_place(&self, pod: &Pod) -> bool {
        pod.belongs_to_node() || self.taint.is_some_and(|taint| pod.tolerates(taint))
    }

    /// The pods that have yet to leave. Fails if evicting them would lose a pod or data that the
    /// options protect.
    pub async fn pods(&self) -> Result<Vec<Pod>> {
        self.pods_among(&|_| true).await
    }

    async fn pods_among(&self, chosen: &dyn Fn(&Pod) -> bool) -> Result<Vec<Pod>> {
        let mut pods = self.api.pods_on(self.node).await?;
        pods.retain(|pod| {
            chosen(pod) && !(self.leaves_in_place(pod) || self.is_dead && pod.is_terminating)
        });
        self.options.check_data_loss(&Vec::from_iter(&pods))?;
        Ok(pods)
    }

    /// Drains the Node, which must already be cordoned.
    pub async fn evict_all(&self) -> Result<(), Stopped> {
        self.evict(&|_| true, "the Node is kept, and stays cordoned").await
    }

    /// Drains the `chosen` pods. If they have not left in time, the error ends with `timeout_note`,
    /// which says what happens next.
    pub async fn evict(
        &self,
        chosen: &dyn Fn(&Pod) -> bool,
        timeout_note: &str,
    ) -> Result<(), Stopped> {
        let work = async {
            let summaries = self.evict_until_empty(chosen, timeout_note).await?;
            Ok(((), Changes { summaries, files: Vec::new() }))
        };
        self.host.task("drain the Node", work).await
    }

    async fn evict_until_empty(
        &self,
        chosen: &dyn Fn(&Pod) -> bool,
        timeout_note: &str,
    ) -> Result<Vec<String>> {
        let permit = self.host.run.gate().pass();
        let mut wait = Wait::steady(self.options.timeout);
        let mut summaries = IndexSet::new();
        let mut last_announced = String::new();
        // The pods are listed again on each pass, since the scheduler may have chosen this Node
        // just before the cordon.
        loop {
            let pods = self.pods_among(chosen).await?;
            let mut blocked = Vec::new();
            for pod in pods.iter().filter(|pod| !pod.is_terminating) {
                match self.api.evict(permit, pod).await? {
                    None => summaries.extend([format!("evict the pod {}", pod.title())]),
                    Some(why) if self.options.force => {
                        if let Some(permit) = permit {
                            self.api.delete_pod(permit, pod).await?;
                        }
                        summaries
                            .insert(format!("delete the pod {}, with --force: {why}", pod.title()));
                    }
                    Some(why) => {
                        blocked.push(format!("the pod {} may not be evicted: {why}", pod.title()))
                    }
                }
            }
            if permit.is_none() {
                blocked.into_iter().for_each(|why| self.host.warn(format!("as things are, {why}")));
                return Ok(summaries.into_iter().collect());
            }
            if pods.is_empty() {
                return Ok(summaries.into_iter().collect());
            }
            let left = pods.iter().map(Pod::title).collect::<Vec<_>>().join(", ");
            let why = if blocked.is_empty() {
                format!("these pods have not stopped: {left}")
            } else {
                blocked.join("\n") + "\n--force deletes such pods"
            };
            ensure!(
                !wait.is_over(),
                "{why}\nAfter {} s (--drain-timeout) {timeout_note}",
                self.options.timeout.as_secs()
            );
            if wait.is_worth_announcing() && last_announced != why {
                let first_line = why.lines().next().unwrap_or_default();
                self.host.waiting_for(&format!("the drain: {first_line}"));
                last_announced = why;
            }
            // Pods that are stopping are soon gone, but a disruption budget takes longer to recover.
            wait.set_interval(Duration::from_millis(if blocked.is_empty() { 300 } else { 1000 }));
            wait.pause().await;
        }
    }
}
