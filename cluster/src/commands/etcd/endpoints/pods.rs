//! Updating a network plugin's ConfigMap, and restarting the pods that read it only at start.
//!
//! Calico's and Cilium's agents leave the node's routes and rules in place while they restart, so
//! the node is not drained.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use k8s_openapi::jiff::Timestamp;
use muster_cluster_api::{Pod, as_record, each, from_record, text};
use muster_cluster_node::rollout_record::{end_record, is_unfinished};
use muster_cluster_node::settings::map_of;
use muster_inventory::Map;
use muster_runner::{Host, Stopped};
use muster_tasks::Permit;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::kube_system::{CORE, name_of, patch_object};
use super::kubelet_cache;
use super::update::Update;
use crate::fleet::{ExtraWorker, Fleet};
use crate::rollout::{Change, Impact, RestartedPods, Rollback, Target};
use crate::wait::until;

/// The annotation that marks a pending restart. It is set by the request that changes the
/// ConfigMap, and removed once the last pod has restarted.
const PENDING_ANNOTATION: &str = "muster/restart-pods";
/// The margin added to `made_before`, for the duration of the request and the clock skew between
/// API servers.
const CLOCK_MARGIN_SECONDS: i64 = 30;

#[derive(Serialize, Deserialize)]
struct PendingRestart {
    /// A pod created at or before this time, in seconds since the Unix epoch, may have read the old
    /// list.
    made_before: i64,
}

pub fn is_restart_pending(config_map: &Value) -> bool {
    config_map["metadata"]["annotations"][PENDING_ANNOTATION].is_string()
}

/// Whether a pod's spec, or something that holds one, takes a variable or a volume from that
/// ConfigMap.
pub fn uses_config_map(spec: &Value, name: &str) -> bool {
    let is_reference = |key: &str| ["configMap", "configMapRef", "configMapKeyRef"].contains(&key);
    match spec {
        Value::Array(items) => items.iter().any(|item| uses_config_map(item, name)),
        Value::Object(entries) => entries.iter().any(|(key, value)| {
            (is_reference(key) && value["name"] == name) || uses_config_map(value, name)
        }),
        _ => false,
    }
}

pub fn is_running(pod: &Value) -> bool {
    let has_finished = ["Succeeded", "Failed"].contains(&text(&pod["status"]["phase"]));
    !has_finished && pod["metadata"]["deletionTimestamp"].is_null()
}

pub fn would_be_replaced(pod: &Value) -> bool {
    each(&pod["metadata"]["ownerReferences"])
        .any(|owner| ["DaemonSet", "ReplicaSet", "StatefulSet"].contains(&text(&owner["kind"])))
}

/// Returns the uids of the pods that must restart, grouped by Node.
fn stale_pods(pods: &[Value], config_map: &str, made_before: i64) -> BTreeMap<String, Vec<String>> {
    let mut by_node = BTreeMap::<_, Vec<_>>::new();
    for pod in pods.iter().filter(|pod| is_running(pod) && would_be_replaced(pod)) {
        let created = text(&pod["metadata"]["creationTimestamp"]).parse::<Timestamp>();
        let is_new = created.is_ok_and(|created| created.as_second() > made_before);
        if let Some(node) = pod["spec"]["nodeName"].as_str()
            && uses_config_map(&pod["spec"], config_map)
            && !is_new
        {
            by_node.entry(node.to_owned()).or_default().push(text(&pod["metadata"]["uid"]).into());
        }
    }
    by_node
}

/// One ConfigMap's change.
pub struct ConfigMapUpdate<'a> {
    pub update: &'a Update<'a>,
    pub old: &'a Value,
    pub new_data: Value,
}

impl ConfigMapUpdate<'_> {
    pub async fn run(&self) -> Result<(), Stopped> {
        let Update { snapshot, subject, .. } = self.update;
        let name = name_of(self.old);
        let summary = format!("update etcd's endpoints in the ConfigMap {name}");
        let summaries = Vec::from_iter(self.changes_data().then_some(summary));
        let write = async |permit| self.write(permit, &self.old["data"], &self.new_data).await;
        subject.change(&format!("update {name}"), summaries, write).await?;

        if snapshot.run.gate().pass().is_some() {
            let current = kubelet_cache::wait_until_current(self.update);
            subject.read_only_task("wait for the kubelets to reconnect", current).await?;
        }

        let (restarts, unlisted) =
            subject.read_only_task("list the pods that read it", self.restarts()).await?;
        let rolled_out =
            self.update.roll_out(&format!("restart the pods that read {name}"), &restarts).await;
        unlisted.close().await;
        rolled_out?;

        let Some(permit) = snapshot.run.gate().pass() else { return Ok(()) };
        let patch =
            |_: &Value| json!({ "metadata": { "annotations": { PENDING_ANNOTATION: null } } });
        let path = self.path();
        let finished = patch_object(&snapshot.cluster.api, permit, subject, &path, patch);
        subject.read_only_task("note that they have restarted", finished).await.map(drop)
    }

    fn path(&self) -> String {
        format!("{CORE}/configmaps/{}", name_of(self.old))
    }

    fn changes_data(&self) -> bool {
        self.new_data != self.old["data"]
    }

    /// Writes only the entries that differ, so that somebody's edit of another is kept.
    async fn write(&self, permit: Permit, from: &Value, to: &Value) -> Result<()> {
        let Update { snapshot, subject, .. } = self.update;
        let mut data = to.as_object().cloned().unwrap_or_default();
        data.retain(|key, value| from[key] != *value);
        let patch = |_: &Value| {
            let pending =
                PendingRestart { made_before: snapshot.cluster.now() + CLOCK_MARGIN_SECONDS };
            let annotations = json!({ PENDING_ANNOTATION: as_record(&pending) });
            json!({ "metadata": { "annotations": annotations }, "data": data })
        };
        patch_object(&snapshot.cluster.api, permit, subject, &self.path(), patch).await.map(drop)
    }

    async fn stale_pods(&self, made_before: i64) -> Result<BTreeMap<String, Vec<String>>> {
        let pods = self.update.snapshot.cluster.api.objects(&format!("{CORE}/pods"), "").await?;
        Ok(stale_pods(&pods, name_of(self.old), made_before))
    }

    /// Plans a restart for each Node that needs one. Also returns a fleet of those Nodes that the
    /// inventory does not list, such as a pool's.
    async fn restarts(&self) -> Result<(Vec<Restart<'_>>, Fleet)> {
        let Update { snapshot, command, .. } = self.update;
        let made_before = match self.old["metadata"]["annotations"][PENDING_ANNOTATION].as_str() {
            Some(record) if !self.changes_data() => {
                from_record::<PendingRestart>(record)?.made_before
            }
            _ => i64::MAX,
        };
        let mut stale = self.stale_pods(made_before).await?;
        for node in snapshot.cluster.nodes.values() {
            if !is_unfinished(Some(node), command)? {
                continue;
            }
            stale.entry(node.name.clone()).or_default();
            // The rollout does not wait for a Node that is down, and so would never clear its
            // record. Clear it here.
            if let Some(permit) =
                snapshot.run.gate().pass().filter(|_| self.update.down_nodes.contains(&node.name))
            {
                snapshot
                    .cluster
                    .api
                    .edit_node(permit, &node.name, |node| end_record(node, command))
                    .await?;
            }
        }

        snapshot.evaluate_listings(&snapshot.fleet.all_hosts);
        let with_node = |host| Some((snapshot.node_of(host)?.name.as_str(), host));
        let listed: BTreeMap<_, _> =
            snapshot.fleet.all_hosts.iter().map(String::as_str).filter_map(with_node).collect();
        let host_for_node = |node: &String| {
            let address = snapshot.cluster.nodes.get(node).and_then(|node| node.addresses.first());
            let vars =
                address.map(|address| map_of([("ansible_host", address.to_string().into())]));
            ExtraWorker {
                name: node.clone(),
                groups: Vec::new(),
                vars: vars.unwrap_or_else(Map::default),
            }
        };
        let unlisted_nodes = stale.keys().filter(|node| !listed.contains_key(node.as_str()));
        let unlisted_hosts = Vec::from_iter(unlisted_nodes.map(host_for_node));
        let unlisted = snapshot.fleet.with_workers(&unlisted_hosts, "the cluster's Nodes")?;

        let mut restarts = Vec::new();
        for (node, uids) in stale {
            let host = match listed.get(node.as_str()) {
                Some(host) => snapshot.fleet.host(snapshot.run, host)?,
                None => unlisted.host(snapshot.run, &node)?,
            };
            restarts.push(Restart { config_map: self, host, node, uids });
        }
        Ok((restarts, unlisted))
    }
}

/// The restart of one Node's pods. It goes through the API alone.
struct Restart<'a> {
    config_map: &'a ConfigMapUpdate<'a>,
    host: Host,
    node: String,
    uids: Vec<String>,
}

impl Restart<'_> {
    fn is_down(&self) -> bool {
        self.config_map.update.down_nodes.contains(&self.node)
    }

    async fn delete(&self, uids: &[String]) -> Result<(), Stopped> {
        let api = &self.config_map.update.snapshot.cluster.api;
        let mut pods = self.host.read_only_task("list its pods", api.pods_on(&self.node)).await?;
        pods.retain(|pod| pod.uid.as_ref().is_some_and(|uid| uids.contains(uid)));
        let summaries = pods.iter().map(|pod| format!("restart the pod {}", pod.title())).collect();
        let delete = async |permit| {
            for pod in &pods {
                api.delete_pod(permit, pod).await?;
            }
            self.await_replacements(&pods).await
        };
        self.host.change("restart the network plugin", summaries, delete).await
    }

    /// Waits until the DaemonSets have replaced the `deleted` pods. Before that, the rollout could
    /// conclude that no such pod is wanted.
    async fn await_replacements(&self, deleted: &[Pod]) -> Result<()> {
        if self.is_down() {
            return Ok(());
        }
        let update = self.config_map.update;
        let are_replaced = async || {
            let present = update.snapshot.cluster.api.pods_on(&self.node).await?;
            for old in deleted.iter().filter(|old| old.belongs_to_node()) {
                let is_replacement =
                    |pod: &Pod| pod.controller == old.controller && pod.uid != old.uid;
                ensure!(
                    present.iter().any(is_replacement),
                    "{} has not been replaced",
                    old.title()
                );
            }
            Ok(())
        };
        let time_limit = update.options.ready_timeout.max(Duration::from_secs(60));
        until(&self.host, time_limit, "the new pods", are_replaced).await
    }
}

impl Change for Restart<'_> {
    fn target(&self) -> Target {
        let fleet = self.config_map.update.snapshot.fleet;
        Target {
            host: self.host.clone(),
            // A Node that is down is not waited for. It gets its new pods when it comes back.
            node: (!self.is_down()).then(|| self.node.clone()),
            role: fleet.role(&self.host.name),
            is_down: self.is_down(),
            impact: Impact {
                restarts_pods: RestartedPods::These(self.uids.clone()),
                ..Impact::default()
            },
        }
    }

    async fn apply(&self) -> Result<(), Stopped> {
        self.delete(&self.uids).await
    }

    /// Restores the old list and restarts the pods again. The old list still works, because a
    /// member is removed only after its clients have been updated.
    async fn roll_back(&self) -> Result<Rollback, Stopped> {
        let config_map = self.config_map;
        if !config_map.changes_data() {
            return Ok(Rollback::Impossible);
        }
        let summary =
            format!("put the old endpoints back in the ConfigMap {}", name_of(config_map.old));
        let write = async |permit| {
            config_map.write(permit, &config_map.new_data, &config_map.old["data"]).await
        };
        self.host.change("put the ConfigMap back", vec![summary], write).await?;
        let mut stale = self
            .host
            .read_only_task("list the pods that read it", config_map.stale_pods(i64::MAX))
            .await?;
        self.delete(&stale.remove(&self.node).unwrap_or_default()).await?;
        Ok(Rollback::Done)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pods_that_may_have_read_the_old_list_are_restarted() {
        let pod = |uid: &str, created: &str, owner: &str, map: &str| {
            let variable =
                json!({ "valueFrom": { "configMapKeyRef": { "name": map, "key": "k" } } });
            json!({
                "metadata": {
                    "uid": uid,
                    "creationTimestamp": created,
                    "ownerReferences": [{ "kind": owner }],
                },
                "spec": { "nodeName": "w1", "initContainers": [{ "env": [variable] }] },
            })
        };
        let pods = [
            pod("old", "1970-01-01T00:01:00Z", "DaemonSet", "calico-config"),
            pod("new", "1970-01-01T00:01:01Z", "DaemonSet", "calico-config"),
            pod("job", "1970-01-01T00:00:00Z", "Job", "calico-config"),
            pod("other", "1970-01-01T00:00:00Z", "DaemonSet", "kube-proxy"),
        ];
        assert_eq!(
            stale_pods(&pods, "calico-config", 60),
            [("w1".into(), vec!["old".into()])].into()
        );
    }

    #[test]
    fn version_1_of_the_annotation_is_readable() {
        let pending: PendingRestart = from_record(r#"{"made_before":60,"version":1}"#).unwrap();
        assert_eq!(pending.made_before, 60);
    }
}
