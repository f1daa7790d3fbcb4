//! The objects in kube-system that list etcd's endpoints.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use muster_cluster_api::{Api, each, text};
use muster_runner::Stopped;
use muster_tasks::Permit;
use serde_json::{Value, json};

use super::change::Edit;
use super::kube_system::{CORE, name_of, patch_object};
use super::pods::{self, ConfigMapUpdate, uses_config_map};
use super::update::Update;
use crate::wait::until;

const APPS: &str = "/apis/apps/v1/namespaces/kube-system";
const BATCH: &str = "/apis/batch/v1/namespaces/kube-system";

const KUBEADM_CONFIG: &str = "kubeadm-config";
const CALICO_CONFIG: &str = "calico-config";
/// The network plugins' ConfigMaps. The plugins' pods read them only at start.
const PLUGIN_CONFIG_MAPS: [&str; 2] = [CALICO_CONFIG, "cilium-config"];
/// The Deployment of Calico's controllers, which has the endpoints in its pods' environment.
const CALICO_CONTROLLERS: &str = "calico-kube-controllers";

/// The objects in kube-system, as they were before any change.
pub struct Objects {
    config_maps: Vec<Value>,
    /// Each workload with its kind.
    workloads: Vec<(&'static str, Value)>,
    pub pods: Vec<Value>,
}

fn any_text(value: &Value, test: &impl Fn(&str) -> bool) -> bool {
    match value {
        Value::String(text) => test(text),
        Value::Array(items) => items.iter().any(|item| any_text(item, test)),
        Value::Object(entries) => entries.values().any(|item| any_text(item, test)),
        _ => false,
    }
}

fn edited(value: &Value, edit: &Edit) -> Value {
    match value {
        Value::String(text) => edit.apply(text).into(),
        Value::Array(items) => items.iter().map(|item| edited(item, edit)).collect(),
        Value::Object(entries) => {
            entries.iter().map(|(key, item)| (key.clone(), edited(item, edit))).collect()
        }
        other => other.clone(),
    }
}

fn is_affected(value: &Value, edit: &Edit) -> bool {
    any_text(value, &|text| edit.affects(text))
}

impl Objects {
    pub async fn read(api: &Api) -> Result<Self> {
        let mut workloads = Vec::new();
        for (root, kind) in
            [(APPS, "Deployment"), (APPS, "DaemonSet"), (APPS, "StatefulSet"), (BATCH, "CronJob")]
        {
            let found = api.objects(&format!("{root}/{}s", kind.to_lowercase()), "").await?;
            workloads.extend(found.into_iter().map(|object| (kind, object)));
        }
        Ok(Self {
            config_maps: api.objects(&format!("{CORE}/configmaps"), "").await?,
            workloads,
            pods: api.objects(&format!("{CORE}/pods"), "").await?,
        })
    }

    fn plugin_config_maps(&self) -> impl Iterator<Item = &Value> {
        self.config_maps.iter().filter(|map| PLUGIN_CONFIG_MAPS.contains(&name_of(map)))
    }

    pub fn has_calico_on_etcd(&self) -> bool {
        self.plugin_config_maps()
            .any(|map| name_of(map) == CALICO_CONFIG && map["data"]["etcd_endpoints"].is_string())
    }

    /// Returns the objects that muster does not know how to update: each one's title, and the part
    /// of it that may list endpoints.
    fn unknown_clients(&self) -> Vec<(String, &Value)> {
        let mut clients = Vec::new();
        for map in &self.config_maps {
            let name = name_of(map);
            if PLUGIN_CONFIG_MAPS.contains(&name) {
                let users = self.pods.iter().filter(|pod| uses_config_map(&pod["spec"], name));
                let unmanaged =
                    users.filter(|pod| pods::is_running(pod) && !pods::would_be_replaced(pod));
                for pod in unmanaged {
                    clients.push((format!("the Pod kube-system/{}", name_of(pod)), &map["data"]));
                }
            } else if name != KUBEADM_CONFIG {
                clients.push((format!("the ConfigMap kube-system/{name}"), &map["data"]));
            }
        }
        for (kind, object) in &self.workloads {
            let name = name_of(object);
            if *kind != "Deployment" || name != CALICO_CONTROLLERS {
                clients.push((format!("the {kind} kube-system/{name}"), &object["spec"]));
            }
        }
        clients
    }

    /// Checks that the objects can be updated. Returns the clients that will keep their old lists,
    /// which still include a healthy member.
    ///
    /// # Errors
    /// If a client would be cut off from etcd, or if restarting it would do more than change its
    /// list.
    pub fn check(&self, edit: &Edit, down_nodes: &BTreeSet<String>) -> Result<Vec<String>> {
        for map in self.plugin_config_maps().filter(|map| is_affected(&map["data"], edit)) {
            for (kind, object) in &self.workloads {
                let status = &object["status"];
                let updated = status["updatedNumberScheduled"].as_u64().unwrap_or(0);
                let has_pending_update = object["spec"]["updateStrategy"]["type"] == "OnDelete"
                    && updated < status["currentNumberScheduled"].as_u64().unwrap_or(0);
                ensure!(
                    !has_pending_update || !uses_config_map(&object["spec"], name_of(map)),
                    "the pods of the {kind} kube-system/{} must restart, and would then take its \
                     pending update too; finish that update first",
                    name_of(object)
                );
            }
        }
        if let Some(deployment) = self.controllers_to_update(edit)
            && deployment["spec"]["strategy"]["type"] == "Recreate"
        {
            // That strategy stops the old pods, and starts no new one until all of them are gone.
            let controller_pods = self
                .pods
                .iter()
                .filter(|pod| pod["metadata"]["labels"]["k8s-app"] == CALICO_CONTROLLERS);
            for pod in controller_pods {
                let node = text(&pod["spec"]["nodeName"]);
                ensure!(
                    !down_nodes.contains(node),
                    "{CALICO_CONTROLLERS} must restart, and cannot while its pod {} is on {node}, \
                     which is down; delete that pod with --force first",
                    name_of(pod)
                );
            }
        }
        let mut not_updated = Vec::new();
        for (title, content) in self.unknown_clients() {
            ensure!(
                !any_text(content, &|text| edit.cuts_off(text)),
                "{title} knows no other healthy member, and muster cannot update it; give it one \
                 first"
            );
            if is_affected(content, edit) {
                not_updated.push(title);
            }
        }
        Ok(not_updated)
    }

    fn controllers_to_update(&self, edit: &Edit) -> Option<&Value> {
        let mut deployments = self.workloads.iter().filter(|(kind, _)| *kind == "Deployment");
        let (_, found) = deployments.find(|(_, object)| name_of(object) == CALICO_CONTROLLERS)?;
        is_affected(&found["spec"]["template"]["spec"]["containers"], edit).then_some(found)
    }

    pub async fn update_network_plugin(&self, update: &Update<'_>) -> Result<(), Stopped> {
        for old in self.plugin_config_maps() {
            let new_data = edited(&old["data"], &update.edit);
            if new_data != old["data"] || pods::is_restart_pending(old) {
                update.snapshot.run.phase("update the network plugin");
                ConfigMapUpdate { update, old, new_data }.run().await?;
            }
        }
        if self.controllers_to_update(&update.edit).is_none() {
            return Ok(());
        }
        let summary = format!("update the Deployment {CALICO_CONTROLLERS}, which replaces its pod");
        let work = async |permit| update_controllers(update, permit).await;
        update.subject.change("update Calico's controllers", vec![summary], work).await
    }

    /// Updates the ConfigMap kubeadm-config, from which an upgrade regenerates the API servers'
    /// manifests.
    pub async fn update_kubeadm_config(&self, update: &Update<'_>) -> Result<(), Stopped> {
        let Update { snapshot, subject, edit, .. } = update;
        // Every control-plane host reads this ConfigMap. If the member is on one of them, a
        // loopback address in it may refer to the member.
        let is_control_plane = snapshot.fleet.control_plane.contains(&subject.name);
        let edit = &if is_control_plane { edit.on_subject() } else { edit.clone() };
        let needs_update =
            |map: &&Value| name_of(map) == KUBEADM_CONFIG && is_affected(&map["data"], edit);
        let summary = |_| format!("update etcd's endpoints in the ConfigMap {KUBEADM_CONFIG}");
        let summaries = self.config_maps.iter().filter(needs_update).map(summary).collect();
        let path = format!("{CORE}/configmaps/{KUBEADM_CONFIG}");
        let update = async |permit| {
            let patch = |found: &Value| json!({ "data": edited(&found["data"], edit) });
            patch_object(&snapshot.cluster.api, permit, subject, &path, patch).await.map(drop)
        };
        subject.change("update kubeadm's record", summaries, update).await
    }
}

fn is_rolled_out(deployment: &Value) -> bool {
    let count = |name: &str| deployment["status"][name].as_u64().unwrap_or(0);
    let wanted = deployment["spec"]["replicas"].as_u64().unwrap_or(1);
    count("observedGeneration") >= deployment["metadata"]["generation"].as_u64().unwrap_or(0)
        && ["replicas", "updatedReplicas", "availableReplicas"]
            .into_iter()
            .all(|name| count(name) == wanted)
}

/// Updates the endpoints in the Deployment of Calico's controllers, which then replaces its pod. If
/// the old pod was available and the new one does not become so, the old list is restored.
async fn update_controllers(update: &Update<'_>, permit: Permit) -> Result<()> {
    let Update { snapshot, subject, edit, options, .. } = update;
    let api = &snapshot.cluster.api;
    let path = format!("{APPS}/deployments/{CALICO_CONTROLLERS}");
    let containers_of =
        |found: &Value| each(&found["spec"]["template"]["spec"]["containers"]).cloned().collect();
    let patch_of = |containers: Value| {
        let pod_spec = json!({ "containers": containers });
        json!({ "spec": { "template": { "spec": pod_spec } } })
    };
    let patch = |found: &Value| patch_of(edited(&containers_of(found), edit));
    let old = patch_object(api, permit, subject, &path, patch).await?;
    if !is_rolled_out(&old) {
        return Ok(());
    }
    let is_ready = async || {
        ensure!(
            api.object(&path).await?.is_some_and(|found| is_rolled_out(&found)),
            "it is not Ready"
        );
        Ok(())
    };
    let awaited = format!("the new pod of {CALICO_CONTROLLERS}");
    let Err(error) = until(subject, options.ready_timeout, &awaited, is_ready).await else {
        return Ok(());
    };
    patch_object(api, permit, subject, &path, |_| patch_of(containers_of(&old))).await?;
    Err(error.context("its old list of endpoints is back"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const ONLY_REMOVED_MEMBER: &str = "https://10.0.0.3:2379";
    const TWO_MEMBERS: &str = "https://10.0.0.1:2379,https://10.0.0.3:2379";

    fn config_map(name: &str, endpoints: &str) -> Value {
        json!({ "metadata": { "name": name }, "data": { "etcd_endpoints": endpoints } })
    }

    fn check(
        config_map: Value,
        workloads: Vec<(&'static str, Value)>,
        pods: Vec<Value>,
    ) -> Result<Vec<String>> {
        Objects { config_maps: vec![config_map], workloads, pods }
            .check(&Edit::example(true), &["dead".into()].into())
    }

    #[test]
    fn a_client_that_muster_cannot_update_is_named_and_stops_a_removal_that_would_cut_it_off() {
        assert!(
            check(config_map("calico-config", ONLY_REMOVED_MEMBER), vec![], vec![])
                .unwrap()
                .is_empty()
        );
        assert_eq!(
            check(config_map("own", TWO_MEMBERS), vec![], vec![]).unwrap(),
            ["the ConfigMap kube-system/own"]
        );
        let backup =
            json!({ "metadata": { "name": "backup" }, "spec": { "args": [ONLY_REMOVED_MEMBER] } });
        let error =
            check(config_map("own", TWO_MEMBERS), vec![("CronJob", backup)], vec![]).unwrap_err();
        assert!(error.to_string().starts_with("the CronJob kube-system/backup knows no other"));
    }

    #[test]
    fn calico_controllers_are_not_stopped_if_they_could_not_start_again() {
        let containers = json!([{ "env": [{ "name": "ETCD_ENDPOINTS", "value": TWO_MEMBERS }] }]);
        let deployment = json!({
            "metadata": { "name": CALICO_CONTROLLERS },
            "spec": {
                "strategy": { "type": "Recreate" },
                "template": { "spec": { "containers": containers } },
            },
        });
        let with_pod_on = |node: &str| {
            let labels = json!({ "k8s-app": CALICO_CONTROLLERS });
            let pod = json!({ "metadata": { "labels": labels }, "spec": { "nodeName": node } });
            check(
                config_map("calico-config", TWO_MEMBERS),
                vec![("Deployment", deployment.clone())],
                vec![pod],
            )
        };
        assert!(with_pod_on("w1").unwrap().is_empty());
        assert!(with_pod_on("dead").unwrap_err().to_string().contains("is on dead, which is down"));
    }

    #[test]
    fn a_pod_that_would_not_come_back_as_it_is_is_not_restarted() {
        let spec = json!({ "volumes": [{ "configMap": { "name": "cilium-config" } }] });
        let bare = json!({ "metadata": { "name": "tool" }, "spec": spec });
        let not_updated =
            check(config_map("cilium-config", TWO_MEMBERS), vec![], vec![bare]).unwrap();
        assert_eq!(not_updated, ["the Pod kube-system/tool"]);
        let staged = json!({
            "metadata": { "name": "cilium" },
            "spec": { "updateStrategy": { "type": "OnDelete" }, "template": { "spec": spec } },
            "status": { "currentNumberScheduled": 2, "updatedNumberScheduled": 1 },
        });
        let error =
            check(config_map("cilium-config", TWO_MEMBERS), vec![("DaemonSet", staged)], vec![])
                .unwrap_err();
        assert!(error.to_string().contains("kube-system/cilium must restart"));
    }
}
