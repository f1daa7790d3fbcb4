//! Noting a node's pods before a change, and waiting until the node and they are well after it.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use k8s_openapi::jiff::Timestamp;
use muster_runner::{Host, Stopped};
use muster_tasks::Script;

use super::pods::{Health, NotedPod, Since, describe};
use crate::api::{Api, Pod};
use crate::node::kubelet_log::with_kubelet_log;
use crate::patience::until;

pub struct Checks<'a> {
    pub api: &'a Api,
    pub host: &'a Host,
    pub node: &'a str,
    pub limit: Duration,
}

impl Checks<'_> {
    /// The pods that are Ready on the node now.
    pub async fn note_pods(&self) -> Result<Vec<NotedPod>> {
        let mut ready_replicas = BTreeMap::new();
        let mut noted = Vec::new();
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
            noted.push(NotedPod::new(pod, count));
        }
        Ok(noted)
    }

    /// A Node stays Ready for most of a minute after its kubelet has died. So the kubelet must
    /// first have made a report other than `earlier_report`, or have renewed its Lease.
    pub async fn await_kubelet(&self, earlier_report: Option<Timestamp>) -> Result<()> {
        let wait = async {
            let read_lease = async || self.api.last_heartbeat(self.node).await;
            let renewed = until(self.host, self.limit, "the API", read_lease).await?;
            let is_back = async || {
                let node = self.api.node(self.node).await?.context("the Node is gone")?;
                let has_spoken = node.reported != earlier_report || read_lease().await? != renewed;
                ensure!(has_spoken, "its kubelet has not reached the API server");
                ensure!(node.ready, "{}", node.condition);
                Ok(())
            };
            until(self.host, self.limit, "the Node to be Ready", is_back).await
        };
        with_kubelet_log(self.host, wait.await).await
    }

    /// A kubelet may report before it has started everything, and then exit.
    pub async fn kubelet_runs(&self) -> Result<()> {
        let probe = Script::new("field unit; systemctl show -p SubState kubelet");
        let state = self.host.target.read(probe).await?.setting("unit", "SubState");
        if state.as_deref() == Some("running") {
            return Ok(());
        }
        with_kubelet_log(self.host, Err(anyhow!("the kubelet exited after its restart"))).await
    }

    /// Waits for the `noted` pods that are still on the node. Returns those that are replaced elsewhere.
    pub async fn await_pods<'p>(
        &self,
        noted: &'p [NotedPod],
        restarted_kubelet: bool,
    ) -> Result<Vec<&'p NotedPod>> {
        let started = Instant::now();
        // The inner error is one that waiting cannot mend.
        let judge = async || -> Result<Result<Vec<&'p NotedPod>>> {
            let since = Since { elapsed: started.elapsed(), restarted_kubelet };
            let on_node = self.api.pods_on(self.node).await?;
            let mut replaced = Vec::new();
            let mut late = Vec::new();
            for pod in noted {
                match pod.health(&on_node, since) {
                    Health::Well => {}
                    Health::Replaced => replaced.push(pod),
                    Health::Unconfirmed => {
                        late.push(format!("the kubelet has yet to report the pod {}", pod.title()));
                    }
                    Health::NotReady(why) => late.push(why),
                    Health::Lost(why) => return Ok(Err(anyhow!(why))),
                }
            }
            ensure!(late.is_empty(), late.join("\n"));
            Ok(Ok(replaced))
        };
        until(self.host, self.limit, "its pods to be Ready again", judge).await?
    }

    /// For a drained node that is about to leave the cluster: waits for the replacements of the `noted` pods.
    /// Returns those that fit on no other node, having named them.
    pub async fn await_placement(
        &self,
        noted: &[NotedPod],
        force: bool,
    ) -> Result<Vec<Pod>, Stopped> {
        let evicted = Vec::from_iter(noted.iter().filter(|pod| pod.is_replaceable()));
        if evicted.is_empty() {
            return Ok(Vec::new());
        }
        let replaced = self.unless_forced(force, self.await_replacements(&evicted, true));
        let unschedulable = self.host.look("wait for its pods' replacements", replaced).await?;
        for pod in &unschedulable {
            self.host.warn(describe(pod, "fits on no other node"));
        }
        Ok(unschedulable)
    }

    /// With `force`, a check that fails is a warning.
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
    /// With `node_leaves`, a replacement that fits on no other node is not waited for. Such pods are returned.
    pub async fn await_replacements(
        &self,
        replaced: &[&NotedPod],
        node_leaves: bool,
    ) -> Result<Vec<Pod>> {
        let started = Instant::now();
        let judge = async || {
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
        until(self.host, self.limit, "its pods' replacements to be Ready", judge).await
    }
}
