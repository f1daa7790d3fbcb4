//! Node objects.

use std::collections::BTreeMap;
use std::net::IpAddr;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ListParams, Patch, PatchParams};
use muster_tasks::Permit;
use serde_json::json;

use super::{Api, call, unless_status};
use crate::settings::Taint;
use crate::version::Version;

/// The little that muster asks of a Node, so that thousands fit in memory.
#[derive(Clone, Debug, Default)]
pub struct Node {
    pub name: String,
    pub ready: bool,
    /// What the kubelet or the controller says of its readiness.
    pub condition: String,
    /// When the kubelet last reported it.
    pub reported: Option<Timestamp>,
    pub machine_id: String,
    pub addresses: Vec<IpAddr>,
    /// As Go names it: `amd64`.
    pub architecture: String,
    pub kubelet: Option<Version>,
    pub containerd: Option<Version>,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
}

impl Node {
    pub fn is_control_plane(&self) -> bool {
        self.labels.contains_key("node-role.kubernetes.io/control-plane")
    }
}

impl From<core::Node> for Node {
    fn from(node: core::Node) -> Self {
        let status = node.status.unwrap_or_default();
        let info = status.node_info.unwrap_or_default();
        let ready = status.conditions.into_iter().flatten().find(|found| found.type_ == "Ready");
        let addresses =
            status.addresses.into_iter().flatten().filter(|found| found.type_ != "Hostname");
        let taint = |core::Taint { key, value, effect, .. }| Taint {
            key,
            value: value.unwrap_or_default(),
            effect,
        };
        Self {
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
            reported: ready.as_ref().and_then(|ready| Some(ready.last_heartbeat_time.as_ref()?.0)),
            condition: ready.and_then(|ready| ready.message).unwrap_or_default(),
            machine_id: info.machine_id,
            addresses: addresses.filter_map(|found| found.address.parse().ok()).collect(),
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
        let (api, mut nodes) = (self.node_api(), BTreeMap::new());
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

    async fn whole_node(&self, name: &str) -> Result<Option<core::Node>> {
        let api = self.node_api();
        call(&format!("read the Node {name}"), || api.get_opt(name)).await
    }

    pub async fn node(&self, name: &str) -> Result<Option<Node>> {
        Ok(self.whole_node(name).await?.map(Node::from))
    }

    /// When the Node's kubelet last said that it is alive, by its own clock.
    pub async fn last_heartbeat(&self, name: &str) -> Result<Option<Timestamp>> {
        let leases = kube::Api::<Lease>::namespaced(self.client.clone(), "kube-node-lease");
        let lease = call(&format!("read the Lease of {name}"), || leases.get_opt(name)).await?;
        Ok(lease.and_then(|lease| Some(lease.spec?.renew_time?.0)))
    }

    pub async fn set_labels(
        &self,
        _: Permit,
        name: &str,
        labels: &BTreeMap<String, String>,
        annotations: &BTreeMap<String, String>,
    ) -> Result<()> {
        let (api, params) = (self.node_api(), PatchParams::default());
        let patch =
            Patch::Merge(json!({ "metadata": { "labels": labels, "annotations": annotations } }));
        call(&format!("label the Node {name}"), || api.patch(name, &params, &patch)).await?;
        Ok(())
    }

    /// Adds `taints` to those that the Node has.
    pub async fn add_taints(&self, _: Permit, name: &str, taints: &[Taint]) -> Result<()> {
        let (api, params) = (self.node_api(), PatchParams::default());
        for _ in 0..10 {
            let node =
                self.whole_node(name).await?.with_context(|| format!("the Node {name} is gone"))?;
            let mut all = node.spec.and_then(|spec| spec.taints).unwrap_or_default();
            all.retain(|old| {
                !taints.iter().any(|new| new.key == old.key && new.effect == old.effect)
            });
            all.extend(taints.iter().map(core::Taint::from));
            // The list is replaced whole, so the version guards what a controller adds meanwhile.
            let patch = Patch::Merge(json!({
                "metadata": { "resourceVersion": node.metadata.resource_version },
                "spec": { "taints": all },
            }));
            let attempt = || async { unless_status(409, api.patch(name, &params, &patch).await) };
            if call(&format!("taint the Node {name}"), attempt).await?.is_some() {
                return Ok(());
            }
        }
        bail!("cannot taint the Node {name}: something else keeps changing it")
    }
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
