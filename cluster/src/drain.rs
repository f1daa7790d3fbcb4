//! Moving the pods off a Node, as its disruption budgets allow.

use std::time::Duration;

use anyhow::{Result, ensure};
use indexmap::IndexSet;
use muster_runner::{Host, Stopped};
use muster_tasks::Changes;
use tokio::time::{Instant, sleep};

use crate::api::{Api, Pod};
use crate::settings::Taint;

#[derive(Clone, Copy, Default)]
pub struct DrainOptions {
    /// Pods that a budget protects are deleted.
    pub force: bool,
    pub delete_unmanaged_pods: bool,
    pub delete_emptydir_data: bool,
    pub timeout: Duration,
}

impl DrainOptions {
    /// Fails if evicting `pods` would destroy what the operator has not given up.
    pub(crate) fn check_losses(&self, pods: &[&Pod]) -> Result<()> {
        let those = |allowed: bool, fits: fn(&Pod) -> bool, why: &str| {
            let named: Vec<_> = pods
                .iter()
                .filter(|pod| !allowed && !pod.has_finished && !pod.is_leaving && fits(pod))
                .map(|pod| pod.title())
                .collect();
            (!named.is_empty()).then(|| format!("{why}: {}", named.join(", ")))
        };
        let faults = [
            those(
                self.delete_unmanaged_pods,
                |pod| pod.controller.is_none(),
                "no controller would bring these pods back (--delete-unmanaged-pods)",
            ),
            those(
                self.delete_emptydir_data,
                |pod| pod.has_empty_dir,
                "these pods have data in an emptyDir (--delete-emptydir-data)",
            ),
        ];
        let faults: Vec<_> = faults.into_iter().flatten().collect();
        ensure!(faults.is_empty(), faults.join("\n"));
        Ok(())
    }
}

pub struct Drain<'a> {
    pub api: &'a Api,
    /// Whose task it is.
    pub host: &'a Host,
    pub node: &'a str,
    pub options: DrainOptions,
    /// Pods that tolerate it stay.
    pub taint: Option<&'a Taint>,
    /// No kubelet will ever say that a pod has stopped.
    pub is_dead: bool,
}

impl Drain<'_> {
    pub fn spares(&self, pod: &Pod) -> bool {
        pod.belongs_to_node() || self.taint.is_some_and(|taint| pod.tolerates(taint))
    }

    /// The pods that have yet to go. It fails if that would destroy what the operator has not given up.
    pub async fn pods(&self) -> Result<Vec<Pod>> {
        self.pods_among(&|_| true).await
    }

    async fn pods_among(&self, chosen: &dyn Fn(&Pod) -> bool) -> Result<Vec<Pod>> {
        let mut pods = self.api.pods_on(self.node).await?;
        pods.retain(|pod| chosen(pod) && !(self.spares(pod) || self.is_dead && pod.is_leaving));
        self.options.check_losses(&Vec::from_iter(&pods))?;
        Ok(pods)
    }

    /// The Node must be cordoned.
    pub async fn carry_out(&self) -> Result<(), Stopped> {
        self.evict(&|_| true, "the Node is kept, and stays cordoned").await
    }

    /// Drains the `chosen` pods. `aftermath` says what follows if they have not left in time.
    pub async fn evict(
        &self,
        chosen: &dyn Fn(&Pod) -> bool,
        aftermath: &str,
    ) -> Result<(), Stopped> {
        let work = async {
            let summaries = self.empty(chosen, aftermath).await?;
            Ok(((), Changes { summaries, files: Vec::new() }))
        };
        self.host.task("drain the Node", work).await
    }

    async fn empty(&self, chosen: &dyn Fn(&Pod) -> bool, aftermath: &str) -> Result<Vec<String>> {
        let permit = self.host.run.gate().pass();
        let started = Instant::now();
        let mut done = IndexSet::new();
        let mut awaited = String::new();
        // Listed anew each time, since the scheduler may have chosen this Node just before the cordon.
        loop {
            let pods = self.pods_among(chosen).await?;
            let mut blocked = Vec::new();
            for pod in pods.iter().filter(|pod| !pod.is_leaving) {
                match self.api.evict(permit, pod).await? {
                    None => done.extend([format!("evict the pod {}", pod.title())]),
                    Some(why) if self.options.force => {
                        if let Some(permit) = permit {
                            self.api.delete_pod(permit, pod).await?;
                        }
                        done.insert(format!("delete the pod {}, with --force: {why}", pod.title()));
                    }
                    Some(why) => {
                        blocked.push(format!("the pod {} may not be evicted: {why}", pod.title()))
                    }
                }
            }
            if permit.is_none() {
                blocked.into_iter().for_each(|why| self.host.warn(format!("as things are, {why}")));
                return Ok(done.into_iter().collect());
            }
            if pods.is_empty() {
                return Ok(done.into_iter().collect());
            }
            let left = pods.iter().map(Pod::title).collect::<Vec<_>>().join(", ");
            let why = if blocked.is_empty() {
                format!("these pods have not stopped: {left}")
            } else {
                blocked.join("\n") + "\n--force deletes such pods"
            };
            ensure!(
                started.elapsed() < self.options.timeout,
                "{why}\nAfter {} s (--drain-timeout) {aftermath}",
                self.options.timeout.as_secs()
            );
            if started.elapsed() > Duration::from_secs(3)
                && std::mem::replace(&mut awaited, why.clone()) != why
            {
                self.host
                    .waiting_for(&format!("the drain: {}", why.lines().next().unwrap_or_default()));
            }
            sleep(Duration::from_millis(if blocked.is_empty() { 300 } else { 1000 })).await;
        }
    }
}
