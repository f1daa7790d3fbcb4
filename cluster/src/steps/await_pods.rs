//! Recording a node's pods before a change, and waiting until the node and its pods are healthy
//! after it.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use k8s_openapi::jiff::Timestamp;
use muster_cluster_api::{Api, Pod};
use muster_cluster_node::pod_health::{Health, RecordedPod, SinceChange, describe};
use muster_runner::{Host, Stopped};
use muster_tasks::Script;
use tokio::time::Instant;

use crate::observe::with_kubelet_log;
use crate::wait::until;

pub struct Checks<'a> {
    pub api: &'a Api,
    pub host: &'a Host,
    pub node: &'a str,
    pub time_limit: Duration,
}

impl Checks<'_> {
    /// The pods that are Ready on the node now.
    pub async fn record_ready_pods(&self) -> Result<Vec<RecordedPod>> {
        let mut ready_replicas = BTreeMap::new();
        let mut recorded = Vec::new();
        for pod in self.api.pods_on(self.node).await?.iter().filter(|pod| pod.is_serving()) {
            let mut count = 0;
            if let Some(controller) = pod.controller.as_ref().filter(|_| !pod.belongs_to_node()) {
                count = match ready_replicas.entry((pod.namespace.clone(), controller.clone())) {
                    Entry::Occupied(known) => *known.get(),
                    Entry::Vacant(new) => {
                        *new.insert(self.api.replicas(&pod.namespace, controller).await?.ready)
                    }
                };
            }
            recorded.push(RecordedPod::new(pod, count));
        }
        Ok(recorded)
    }

    /// Waits until the kubelet is back and its Node is Ready. A Node stays Ready for most of a
    /// minute after its kubelet has died. So the kubelet must also have made a report other than
    /// `earlier_report`, or have renewed its Lease.
    pub async fn await_kubelet(&self, earlier_report: Option<Timestamp>) -> Result<()> {
        let wait = async {
            let read_lease = async || self.api.last_heartbeat(self.node).await;
            let renewed = until(self.host, self.time_limit, "the API", read_lease).await?;
            let is_back = async || {
                let node = self.api.node(self.node).await?.context("the Node is gone")?;
                let has_reported =
                    node.reported != earlier_report || read_lease().await? != renewed;
                ensure!(has_reported, "its kubelet has not reached the API server");
                ensure!(node.ready, "{}", node.condition);
                Ok(())
            };
            until(self.host, self.time_limit, "the Node to be Ready", is_back).await
        };
        with_kubelet_log(self.host, wait.await).await
    }

    /// Checks that the kubelet is still running. It may report to the API server before it has
    /// fully started, and then exit.
    pub async fn kubelet_runs(&self) -> Result<()> {
        let probe = Script::new("field unit; systemctl show -p SubState kubelet");
        let state = self.host.target.read(probe).await?.setting("unit", "SubState");
        if state.as_deref() == Some("running") {
            return Ok(());
        }
        with_kubelet_log(self.host, Err(anyhow!("the kubelet exited after its restart"))).await
    }

    /// Waits for the `recorded` pods that are still on the node. Returns those that are replaced
    /// elsewhere.
    pub async fn await_pods<'p>(
        &self,
        recorded: &'p [RecordedPod],
        restarted_kubelet: bool,
    ) -> Result<Vec<&'p RecordedPod>> {
        let started = Instant::now();
        // The outer error is retried. The inner error is permanent, so it ends the wait.
        let check = async || -> Result<Result<Vec<&'p RecordedPod>>> {
            let since = SinceChange { elapsed: started.elapsed(), restarted_kubelet };
            let on_node = self.api.pods_on(self.node).await?;
            let mut replaced = Vec::new();
            let mut not_ready = Vec::new();
            for pod in recorded {
                match pod.health(&on_node, since) {
                    Health::Healthy => {}
                    Health::Replaced => replaced.push(pod),
                    Health::Unconfirmed => {
                        not_ready
                            .push(format!("the kubelet has yet to report the pod {}", pod.title()));
                    }
                    Health::NotReady(why) => not_ready.push(why),
                    Health::Lost(why) => return Ok(Err(anyhow!(why))),
                }
            }
            ensure!(not_ready.is_empty(), not_ready.join("\n"));
            Ok(Ok(replaced))
        };
        until(self.host, self.time_limit, "its pods to be Ready again", check).await?
    }

    /// Waits for the replacements of the `recorded` pods of a drained node that is about to leave
    /// the cluster. Returns the replacements that fit on no other node, and warns about each.
    pub async fn await_placement(
        &self,
        recorded: &[RecordedPod],
        force: bool,
    ) -> Result<Vec<Pod>, Stopped> {
        let evicted = Vec::from_iter(recorded.iter().filter(|pod| pod.is_replaceable()));
        if evicted.is_empty() {
            return Ok(Vec::new());
        }
        let replaced = self.unless_forced(force, self.await_replacements(&evicted, true));
        let unschedulable =
            self.host.read_only_task("wait for its pods' replacements", replaced).await?;
        for pod in &unschedulable {
            self.host.warn(describe(pod, "fits on no other node"));
        }
        Ok(unschedulable)
    }

    /// Runs `check`. With `force`, a failure is only a warning.
    pub async fn unless_forced<T: Default>(
        &self,
        force: bool,
        check: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        match check.await {
            Err(error) if force => {
                self.host.warn(format!("it goes on because of --force: {error:#}"));
                Ok(T::default())
            }
            other => other,
        }
    }

    /// Waits until the controllers of the `replaced` pods have as many Ready pods as before.
    ///
    /// With `node_leaves`, a replacement that fits on no other node is not waited for. Such pods
    /// are returned.
    pub async fn await_replacements(
        &self,
        replaced: &[&RecordedPod],
        node_leaves: bool,
    ) -> Result<Vec<Pod>> {
        let started = Instant::now();
        let check = async || {
            let mut seen = BTreeSet::new();
            let mut unschedulable = Vec::new();
            for pod in replaced {
                let Some(controller) = &pod.controller else { continue };
                if !seen.insert((&pod.namespace, controller)) {
                    continue;
                }
                let replicas = self.api.replicas(&pod.namespace, controller).await?;
                if pod.missing_replicas(replicas, started.elapsed()) == 0 {
                    continue;
                }
                let mut waiting = self.api.pods_of(&pod.namespace, controller).await?;
                waiting.retain(|pod| !pod.is_ready);
                if node_leaves
                    && !waiting.is_empty()
                    && waiting.iter().all(|pod| pod.is_unschedulable)
                {
                    unschedulable.extend(waiting);
                    continue;
                }
                match waiting.first() {
                    Some(replacement) => bail!(describe(replacement, "is not Ready")),
                    None => bail!(
                        "the {} {} has not replaced {}",
                        controller.kind,
                        controller.name,
                        pod.title()
                    ),
                }
            }
            Ok(unschedulable)
        };
        until(self.host, self.time_limit, "its pods' replacements to be Ready", check).await
    }
}
