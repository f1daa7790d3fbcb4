//! Node objects.

use std::collections::BTreeMap;
use std::net::IpAddr;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::jiff::Timestamp;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use muster_tasks::Permit;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::records::from_record;
use crate::taint::Taint;
use crate::version::Version;
use crate::{Api, call, unless_status};

/// The few fields of a Node that muster needs. The rest is dropped, so that thousands of Nodes fit
/// in memory.
#[derive(Clone, Debug, Default)]
pub struct Node {
    pub name: String,
    pub ready: bool,
    /// The kubelet itself says that it is not Ready, as opposed to having stopped reporting.
    pub reports_not_ready: bool,
    /// The message of the Ready condition, written by the kubelet or the node controller.
    pub condition: String,
    /// When the kubelet last reported the Node's status.
    pub reported: Option<Timestamp>,
    pub machine_id: String,
    pub boot_id: String,
    pub provider_id: String,
    pub addresses: Vec<IpAddr>,
    /// The processor architecture by its Go name, such as `amd64`.
    pub architecture: String,
    pub kubelet: Option<Version>,
    pub containerd: Option<Version>,
    pub labels: BTreeMap<String, String>,
    /// Only muster's and OpenYurt's annotations are kept.
    pub annotations: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    pub cordoned: bool,
    pub created: Option<Timestamp>,
    /// When the Node's Ready condition last changed.
    pub ready_changed: Option<Timestamp>,
}

impl Node {
    /// Adds `taint`, replacing any taint with the same key and effect.
    pub fn taint(&mut self, taint: &Taint) {
        self.taints.retain(|existing| existing.key_and_effect() != taint.key_and_effect());
        self.taints.push(taint.clone());
    }

    /// Parses the record that muster has stored in the annotation `key`, if there is one.
    pub fn record<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        self.annotations
            .get(key)
            .map(|text| from_record(text))
            .transpose()
            .with_context(|| format!("the annotation {key} of the Node {}", self.name))
    }

    pub fn is_control_plane(&self) -> bool {
        self.labels.contains_key("node-role.kubernetes.io/control-plane")
    }
}

impl From<core::Node> for Node {
    fn from(node: core::Node) -> Self {
        let status = node.status.unwrap_or_default();
        let info = status.node_info.unwrap_or_default();
        let ready =
            status.conditions.into_iter().flatten().find(|condition| condition.type_ == "Ready");
        let addresses =
            status.addresses.into_iter().flatten().filter(|entry| entry.type_ != "Hostname");
        let taint = |core::Taint { key, value, effect, .. }| Taint {
            key,
            value: value.unwrap_or_default(),
            effect,
        };
        let mut annotations = node.metadata.annotations.unwrap_or_default();
        annotations.retain(|key, _| key.starts_with("muster/") || key.contains("openyurt.io/"));
        let spec = node.spec.as_ref();
        Self {
            annotations,
            cordoned: spec.and_then(|spec| spec.unschedulable) == Some(true),
            provider_id: spec.and_then(|spec| spec.provider_id.clone()).unwrap_or_default(),
            created: node.metadata.creation_timestamp.map(|time| time.0),
            ready_changed: ready
                .as_ref()
                .and_then(|ready| Some(ready.last_transition_time.as_ref()?.0)),
            taints: node
                .spec
                .and_then(|spec| spec.taints)
                .into_iter()
                .flatten()
                .map(taint)
                .collect(),
            kubelet: Version::find(&info.kubelet_version),
            name: node.metadata.name.unwrap_or_default(),
            ready: ready.as_ref().is_some_and(|ready| ready.status == "True"),
            reports_not_ready: ready.as_ref().is_some_and(|ready| ready.status == "False"),
            reported: ready.as_ref().and_then(|ready| Some(ready.last_heartbeat_time.as_ref()?.0)),
            condition: ready.and_then(|ready| ready.message).unwrap_or_default(),
            machine_id: info.machine_id,
            boot_id: info.boot_id,
            addresses: addresses.filter_map(|entry| entry.address.parse().ok()).collect(),
            architecture: info.architecture,
            containerd: info
                .container_runtime_version
                .strip_prefix("containerd://")
                .and_then(Version::find),
            labels: node.metadata.labels.unwrap_or_default(),
        }
    }
}

impl Api {
    fn node_api(&self) -> kube::Api<core::Node> {
        kube::Api::all(self.client.clone())
    }

    pub async fn nodes(&self) -> Result<BTreeMap<String, Node>> {
        let api = self.node_api();
        let mut nodes = BTreeMap::new();
        let mut page = ListParams::default().limit(250);
        loop {
            let list = call("list the Nodes", || api.list(&page)).await?;
            nodes.extend(
                list.items.into_iter().map(Node::from).map(|node| (node.name.clone(), node)),
            );
            page.continue_token = list.metadata.continue_.filter(|token| !token.is_empty());
            if page.continue_token.is_none() {
                return Ok(nodes);
            }
        }
    }

    async fn raw_node(&self, name: &str) -> Result<Option<core::Node>> {
        let api = self.node_api();
        call(&format!("read the Node {name}"), || api.get_opt(name)).await
    }

    pub async fn node(&self, name: &str) -> Result<Option<Node>> {
        Ok(self.raw_node(name).await?.map(Node::from))
    }

    /// Returns when the Node's kubelet last renewed its Lease, by the kubelet's clock.
    pub async fn last_heartbeat(&self, name: &str) -> Result<Option<Timestamp>> {
        let leases = kube::Api::<Lease>::namespaced(self.client.clone(), "kube-node-lease");
        let lease = call(&format!("read the Lease of {name}"), || leases.get_opt(name)).await?;
        Ok(lease.and_then(|lease| Some(lease.spec?.renew_time?.0)))
    }

    /// Returns when each Node's Lease was last renewed, by Node name.
    pub async fn heartbeats(&self) -> Result<BTreeMap<String, Timestamp>> {
        let leases = kube::Api::<Lease>::namespaced(self.client.clone(), "kube-node-lease");
        let params = ListParams::default();
        let listed = call("list the Nodes' Leases", || leases.list(&params)).await?;
        let last_renewal = |lease: Lease| {
            // Also use the API server's timestamp of the write, because a kubelet's clock may be
            // slow.
            let written = lease
                .metadata
                .managed_fields
                .into_iter()
                .flatten()
                .filter_map(|entry| Some(entry.time?.0));
            let renewed = lease.spec?.renew_time.map(|time| time.0);
            Some((lease.metadata.name?, written.chain(renewed).max()?))
        };
        Ok(listed.into_iter().filter_map(last_renewal).collect())
    }

    /// Applies `edit` to the Node, and writes the changes to its labels, annotations, taints and
    /// cordon in one patch.
    pub async fn edit_node(&self, _: Permit, name: &str, edit: impl Fn(&mut Node)) -> Result<()> {
        let api = self.node_api();
        let params = PatchParams::default();
        for _ in 0..10 {
            let raw =
                self.raw_node(name).await?.with_context(|| format!("the Node {name} is gone"))?;
            let version = raw.metadata.resource_version.clone();
            let raw_taints =
                raw.spec.as_ref().and_then(|spec| spec.taints.clone()).unwrap_or_default();
            let before = Node::from(raw);
            let mut after = before.clone();
            edit(&mut after);
            // An existing taint keeps its `timeAdded`, from which its tolerations' time limits
            // count.
            let raw_taint = |taint: &Taint| {
                before
                    .taints
                    .iter()
                    .position(|existing| existing == taint)
                    .and_then(|index| raw_taints.get(index).cloned())
                    .unwrap_or_else(|| taint.into())
            };
            // The patch replaces the whole list of taints. The resource version keeps it from
            // dropping a taint that a controller has added in the meantime.
            let patch = Patch::Merge(json!({
                "metadata": {
                    "resourceVersion": version,
                    "labels": changes(&before.labels, &after.labels),
                    "annotations": changes(&before.annotations, &after.annotations),
                },
                "spec": {
                    "taints": after.taints.iter().map(raw_taint).collect::<Vec<_>>(),
                    "unschedulable": after.cordoned.then_some(true),
                },
            }));
            let attempt = || async { unless_status(409, api.patch(name, &params, &patch).await) };
            if call(&format!("change the Node {name}"), attempt).await?.is_some() {
                return Ok(());
            }
        }
        bail!("cannot change the Node {name}: something else keeps changing it")
    }

    pub async fn delete_node(&self, _: Permit, name: &str) -> Result<()> {
        let api = self.node_api();
        let params = DeleteParams::default();
        let attempt = || async { unless_status(404, api.delete(name, &params).await) };
        call(&format!("delete the Node {name}"), attempt).await.map(drop)
    }
}

/// Returns the entries that differ, in the form of a merge patch: a removed key maps to `None`.
fn changes<'a>(
    before: &'a BTreeMap<String, String>,
    after: &'a BTreeMap<String, String>,
) -> BTreeMap<&'a String, Option<&'a String>> {
    before
        .keys()
        .chain(after.keys())
        .filter(|key| before.get(*key) != after.get(*key))
        .map(|key| (key, after.get(key)))
        .collect()
}

impl From<&Taint> for core::Taint {
    fn from(taint: &Taint) -> Self {
        Self {
            key: taint.key.clone(),
            value: Some(taint.value.clone()).filter(|value| !value.is_empty()),
            effect: taint.effect.clone(),
            time_added: None,
        }
    }
}
