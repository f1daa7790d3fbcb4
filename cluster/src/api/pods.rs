//! The pods on a Node, and taking them off it.

use std::collections::BTreeMap;

use anyhow::Result;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::storage::v1::VolumeAttachment;
use kube::api::{DeleteParams, EvictParams, ListParams, ObjectMeta, Preconditions};
use muster_tasks::Permit;
use serde::{Deserialize, Serialize};

use super::{Api, call, unless_status};
use crate::settings::Taint;

/// The label of the pod with which a rollout proves that a container starts.
pub const RUNTIME_CHECK_LABEL: &str = "muster/runtime-check";

#[derive(Clone, Default)]
pub struct Pod {
    pub namespace: String,
    pub name: String,
    pub uid: Option<String>,
    pub labels: BTreeMap<String, String>,
    /// What would bring it back. A static pod's is of the kind `Node`.
    pub controller: Option<Controller>,
    pub has_empty_dir: bool,
    pub uses_host_network: bool,
    pub has_finished: bool,
    pub has_failed: bool,
    /// The kubelet refused it because its Node is full.
    pub found_no_room: bool,
    pub is_leaving: bool,
    /// The scheduler has found no Node for it.
    pub is_unschedulable: bool,
    /// Whether a container that is stopped starts again, whatever its exit code.
    pub restarts: bool,
    pub grace_seconds: i64,
    pub is_ready: bool,
    /// When it last became Ready or stopped being so, in seconds since the Unix epoch.
    pub ready_changed: Option<i64>,
    /// The longest period of its readiness and startup probes, in seconds.
    pub probe_period: Option<u32>,
    /// What the kubelet or the scheduler says is wrong with it.
    pub problem: Option<String>,
    pub tolerations: Vec<core::Toleration>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Controller {
    pub kind: String,
    pub name: String,
}

impl Controller {
    /// Whether its pods are each made for one Node.
    pub fn is_bound_to_node(&self) -> bool {
        matches!(self.kind.as_str(), "DaemonSet" | "Node")
    }
}

impl Pod {
    pub fn title(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    /// Whether evicting it would only have it start there again.
    pub fn belongs_to_node(&self) -> bool {
        self.controller.as_ref().is_some_and(Controller::is_bound_to_node)
    }

    pub fn is_static(&self) -> bool {
        self.controller.as_ref().is_some_and(|controller| controller.kind == "Node")
    }

    /// Ready, and not being deleted.
    pub fn is_serving(&self) -> bool {
        self.is_ready && !self.is_leaving && !self.has_finished
    }

    /// For good: when a toleration's time is up, Kubernetes deletes the pod and asks no budget.
    pub fn tolerates(&self, taint: &Taint) -> bool {
        let fits = |own: &Option<String>, wanted: &str| {
            own.as_deref().is_none_or(|own| own.is_empty() || own == wanted)
        };
        // Kubernetes heeds the first that matches.
        let matching = self.tolerations.iter().find(|toleration| {
            let has_value = toleration.operator.as_deref() == Some("Exists")
                || toleration.value.as_deref().unwrap_or_default() == taint.value;
            fits(&toleration.key, &taint.key)
                && fits(&toleration.effect, &taint.effect)
                && has_value
        });
        matching.is_some_and(|toleration| toleration.toleration_seconds.is_none())
    }

    /// So that a later pod of the same name is spared.
    fn this_one(&self) -> DeleteParams {
        DeleteParams::default()
            .preconditions(Preconditions { uid: self.uid.clone(), resource_version: None })
    }
}

impl From<core::Pod> for Pod {
    fn from(core::Pod { metadata, spec, status }: core::Pod) -> Self {
        let spec = spec.unwrap_or_default();
        let status = status.unwrap_or_default();
        let ready = condition(&status, "Ready");
        let scheduled = condition(&status, "PodScheduled");
        // Such a pod's containers are being stopped, and it stays Ready until they have.
        let has_lost_sandbox = condition(&status, "PodReadyToStartContainers")
            .is_some_and(|found| found.status == "False");
        let phase = status.phase.as_deref().unwrap_or_default();
        Self {
            controller: controller_of(&metadata),
            namespace: metadata.namespace.unwrap_or_default(),
            name: metadata.name.unwrap_or_default(),
            uid: metadata.uid,
            labels: metadata.labels.unwrap_or_default(),
            has_empty_dir: spec.volumes.iter().flatten().any(|volume| volume.empty_dir.is_some()),
            uses_host_network: spec.host_network == Some(true),
            is_ready: ready.is_some_and(|ready| ready.status == "True") && !has_lost_sandbox,
            ready_changed: ready
                .and_then(|ready| ready.last_transition_time.as_ref())
                .map(|time| time.0.as_second()),
            probe_period: probe_period(&spec),
            problem: problem(&status),
            has_finished: matches!(phase, "Succeeded" | "Failed"),
            has_failed: phase == "Failed",
            found_no_room: status.reason.as_ref().is_some_and(|reason| reason.starts_with("OutOf")),
            is_leaving: metadata.deletion_timestamp.is_some(),
            is_unschedulable: scheduled
                .is_some_and(|scheduled| scheduled.reason.as_deref() == Some("Unschedulable")),
            restarts: spec.restart_policy.as_deref().is_none_or(|policy| policy == "Always"),
            grace_seconds: spec.termination_grace_period_seconds.unwrap_or(30),
            tolerations: spec.tolerations.unwrap_or_default(),
        }
    }
}

fn condition<'a>(status: &'a core::PodStatus, kind: &str) -> Option<&'a core::PodCondition> {
    status.conditions.iter().flatten().find(|condition| condition.type_ == kind)
}

/// A runtime check that a killed run left behind counts as static, so that it blocks no drain.
fn controller_of(metadata: &ObjectMeta) -> Option<Controller> {
    let has = |map: &Option<BTreeMap<String, String>>, key: &str| {
        map.as_ref().is_some_and(|map| map.contains_key(key))
    };
    if has(&metadata.annotations, "kubernetes.io/config.mirror")
        || has(&metadata.labels, RUNTIME_CHECK_LABEL)
    {
        let name = metadata.name.clone().unwrap_or_default();
        return Some(Controller { kind: "Node".into(), name });
    }
    let mut owners = metadata.owner_references.iter().flatten();
    let owner = owners.find(|owner| owner.controller == Some(true))?;
    Some(Controller { kind: owner.kind.clone(), name: owner.name.clone() })
}

fn probe_period(spec: &core::PodSpec) -> Option<u32> {
    let containers = spec.containers.iter().chain(spec.init_containers.iter().flatten());
    let probes = containers.flat_map(|one| [&one.readiness_probe, &one.startup_probe]).flatten();
    probes.map(|probe| probe.period_seconds.unwrap_or(10).unsigned_abs()).max()
}

fn problem(status: &core::PodStatus) -> Option<String> {
    let containers = status.container_statuses.iter().flatten();
    let mut waiting = containers.filter_map(|container| container.state.as_ref()?.waiting.as_ref());
    let of_container = waiting.find_map(|state| state.message.clone().or(state.reason.clone()));
    let of_scheduler = condition(status, "PodScheduled").and_then(|found| found.message.clone());
    status.message.clone().or(of_container).or(of_scheduler)
}

impl Api {
    pub async fn pods_on(&self, node: &str) -> Result<Vec<Pod>> {
        let pods = kube::Api::<core::Pod>::all(self.client.clone());
        let params = ListParams::default().fields(&format!("spec.nodeName={node}"));
        let listed = call(&format!("list the pods on {node}"), || pods.list(&params)).await?;
        Ok(listed.into_iter().map(Pod::from).collect())
    }

    pub async fn pods_in(&self, namespace: &str) -> Result<Vec<Pod>> {
        let pods = kube::Api::<core::Pod>::namespaced(self.client.clone(), namespace);
        let params = ListParams::default();
        let listed = call(&format!("list the pods in {namespace}"), || pods.list(&params)).await?;
        Ok(listed.into_iter().map(Pod::from).collect())
    }

    /// Why a disruption budget refuses, if one does. Without a permit the server only says whether it would.
    pub async fn evict(&self, permit: Option<Permit>, pod: &Pod) -> Result<Option<String>> {
        let pods = kube::Api::<core::Pod>::namespaced(self.client.clone(), &pod.namespace);
        let mut params =
            EvictParams { delete_options: Some(pod.this_one()), ..EvictParams::default() };
        params.post_options.dry_run = permit.is_none();
        let attempt = || async {
            match unless_status(409, unless_status(404, pods.evict(&pod.name, &params).await)) {
                Err(kube::Error::Api(status))
                    if status.code == 429 || status.message.contains("PodDisruptionBudget") =>
                {
                    let cause =
                        status.details.and_then(|details| details.causes.into_iter().next());
                    Ok(Some(cause.map_or(status.message, |cause| cause.message)))
                }
                // The namespace's deletion takes the pod with it, and the drain waits for that.
                Err(kube::Error::Api(status)) if is_namespace_terminating(&status) => Ok(None),
                other => other.map(|_| None),
            }
        };
        call(&format!("evict the pod {}", pod.title()), attempt).await
    }

    pub async fn delete_pod(&self, _: Permit, pod: &Pod) -> Result<()> {
        let pods = kube::Api::<core::Pod>::namespaced(self.client.clone(), &pod.namespace);
        let params = pod.this_one();
        let attempt = || async {
            unless_status(409, unless_status(404, pods.delete(&pod.name, &params).await))
        };
        call(&format!("delete the pod {}", pod.title()), attempt).await.map(drop)
    }

    pub async fn attached_volumes(&self, node: &str) -> Result<Vec<String>> {
        let attachments = kube::Api::<VolumeAttachment>::all(self.client.clone());
        let params = ListParams::default();
        let own = call("list the VolumeAttachments", || attachments.list(&params))
            .await?
            .into_iter()
            .filter(|found| found.spec.node_name == node);
        Ok(own.filter_map(|found| found.spec.source.persistent_volume_name).collect())
    }
}

fn is_namespace_terminating(status: &kube::core::Status) -> bool {
    let mut causes = status.details.iter().flat_map(|details| &details.causes);
    status.code == 403 && causes.any(|cause| cause.reason == "NamespaceTerminating")
}
