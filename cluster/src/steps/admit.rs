//! Giving a Node that joined without kubeadm what the cluster gives its other Nodes.

use anyhow::{Context, Result};
use muster_runner::Stopped;
use serde_json::json;

use super::context::StepContext;
use crate::observe::Worker;

/// Lets the node renew its own certificate, and gives it the role label if other Nodes have it.
/// kubeadm's clusters allow that renewal to every node, and kops's controller does this for every
/// node that it knows.
pub async fn admit(context: StepContext<'_>, worker: &Worker) -> Result<(), Stopped> {
    const ROLE: &str = "node-role.kubernetes.io/node";
    let api = &context.snapshot.cluster.api;
    let name = &worker.name;
    let binding = format!("muster:renewal:{name}");
    let has_role =
        context.snapshot.cluster.nodes.values().any(|node| node.labels.contains_key(ROLE));
    let mut summaries =
        vec![format!("let it renew its own certificate, with the ClusterRoleBinding {binding}")];
    summaries.extend(has_role.then(|| format!("set the label {ROLE}")));
    let work = async |permit| {
        let node = api
            .object(&format!("/api/v1/nodes/{name}"))
            .await?
            .context("its Node is gone; a cloud controller may have deleted it")?;
        // The Node owns the binding, so that the binding is deleted with it.
        let uid = &node["metadata"]["uid"];
        let owner = json!({ "apiVersion": "v1", "kind": "Node", "name": name, "uid": uid });
        let group = "rbac.authorization.k8s.io";
        let role = "system:certificates.k8s.io:certificatesigningrequests:selfnodeclient";
        let user = format!("system:node:{name}");
        let object = json!({
            "apiVersion": format!("{group}/v1"), "kind": "ClusterRoleBinding",
            "metadata": { "name": binding, "ownerReferences": [owner] },
            "roleRef": { "apiGroup": group, "kind": "ClusterRole", "name": role },
            "subjects": [{ "apiGroup": group, "kind": "User", "name": user }],
        });
        let path = format!("/apis/{group}/v1/clusterrolebindings/{binding}");
        api.apply(Some(permit), &path, &object).await?;
        api.edit_node(permit, name, |node| {
            node.labels.extend(has_role.then(|| (ROLE.into(), String::new())))
        })
        .await
    };
    worker.host.change("admit the Node", summaries, work).await
}
