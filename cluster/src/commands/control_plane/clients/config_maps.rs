//! The objects in the cluster that name an API server.

use anyhow::{Context, Result};
use muster_cluster_api::{Api, each, text};
use muster_cluster_node::control_plane::{ServerChange, kubeconfig_server, with_server_change};
use muster_runner::{Host, Stopped};
use muster_tasks::Changes;
use serde_json::{Value, json};

use crate::commands::etcd::patch_object;

type Edit = fn(&str, &ServerChange) -> Result<String>;

/// The namespace, name and key of each entry that muster updates, and how.
const ENTRIES: [(&str, &str, &str, Edit); 3] = [
    ("kube-system", "kubeadm-config", "ClusterConfiguration", with_server_change),
    ("kube-public", "cluster-info", "kubeconfig", edit_kubeconfig),
    ("kube-system", "kube-proxy", "kubeconfig.conf", edit_kubeconfig),
];

/// The settings by which Calico, Cilium and others reach the API server without its Service.
const HOST_SETTINGS: [&str; 2] = ["KUBERNETES_SERVICE_HOST", "k8s-service-host"];

fn edit_kubeconfig(text: &str, change: &ServerChange) -> Result<String> {
    Ok(change.kubeconfig(text))
}

/// The updates are reported under `subject`.
pub async fn update_config_maps(
    api: &Api,
    subject: &Host,
    change: &ServerChange,
) -> Result<(), Stopped> {
    let work = async {
        let mut changes = Changes::default();
        for (namespace, name, key, edit) in ENTRIES {
            let Some(old) = api.config_entry(namespace, name, key).await? else { continue };
            let title = format!("the ConfigMap {namespace}/{name}");
            if edit(&old, change).context(title.clone())? == old {
                continue;
            }
            if let Some(permit) = subject.run.gate().pass() {
                let path = format!("/api/v1/namespaces/{namespace}/configmaps/{name}");
                let patch = |found: &Value| {
                    let current = text(&found["data"][key]);
                    json!({ "data": { key: edit(current, change).unwrap_or_else(|_| current.into()) } })
                };
                patch_object(api, permit, subject, &path, patch).await?;
            }
            changes.summaries.push(format!("update the API servers in {title}"));
        }
        Ok(((), changes))
    };
    subject.task("update the cluster's records", work).await
}

/// Names the objects in kube-system whose pods know only a server that is gone.
pub async fn objects_cut_off(api: &Api, change: &ServerChange) -> Result<Vec<String>> {
    let title = |kind: &str, object: &Value| {
        format!("the {kind} kube-system/{}", text(&object["metadata"]["name"]))
    };
    let is_lost = |name: &str, value: &Value| {
        HOST_SETTINGS.contains(&name) && change.is_lost(text(value))
            || kubeconfig_server(text(value)).is_some_and(|url| change.cuts_off(&url))
    };
    let mut users = Vec::new();
    for map in api.objects("/api/v1/namespaces/kube-system/configmaps", "").await? {
        if map["data"].as_object().into_iter().flatten().any(|(key, value)| is_lost(key, value)) {
            users.push(title("ConfigMap", &map));
        }
    }
    for kind in ["DaemonSet", "Deployment"] {
        let path = format!("/apis/apps/v1/namespaces/kube-system/{}s", kind.to_lowercase());
        for workload in api.objects(&path, "").await? {
            let containers = each(&workload["spec"]["template"]["spec"]["containers"]);
            let mut variables = containers.flat_map(|container| each(&container["env"]));
            if variables.any(|variable| is_lost(text(&variable["name"]), &variable["value"])) {
                users.push(title(kind, &workload));
            }
        }
    }
    Ok(users)
}
