//! Listing, evicting and deleting pods.

use std::collections::BTreeMap;

use anyhow::Result;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::storage::v1::VolumeAttachment;
use kube::api::{DeleteParams, EvictParams, ListParams, ObjectMeta, Preconditions};
use muster_tasks::Permit;
use serde::{Deserialize, Serialize};

use crate::taint::Taint;
use crate::{Api, call, unless_status};

/// The label of the pod with which a rollout proves that a container starts.
pub const RUNTIME_CHECK_LABEL: &str = "muster/runtime-check";

#[derive(Clone, Default)]
pub struct Pod {
    pub namespace: String,
    pub name: String,
    pub uid: Option<String>,
    pub labels: BTreeMap<String, String>,
    /// The controller that would recreate the pod. For a static pod, its kind is `Node`.
    pub controller: Option<Controller>,
    pub has_empty_dir: bool,
    pub uses_host_network: bool,
    pub has_finished: bool,
    pub has_failed: bool,
    /// The kubelet rejected the pod because its Node is full.
    pub is_rejected_for_capacity: bool,
    pub is_terminating: bool,
    /// The scheduler has found no Node for the pod.
    pub is_unschedulable: bool,
    /// The restart policy is `Always`, so a stopped container starts again whatever its exit code.
    pub always_restarts: bool,
    pub grace_seconds: i64,
    pub is_ready: bool,
    /// When the pod's Ready condition last changed, in seconds since the Unix epoch.
    pub ready_changed: Option<i64>,
    /// The longest period of its readiness and startup probes, in seconds.
    pub probe_period: Option<u32>,
    /// The problem that the kubelet or the scheduler reports for the pod, if any.
    pub problem: Option<String>,
    pub tolerations: Vec<core::Toleration>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Controller {
    pub kind: String,
    pub name: String,
}

impl Controller {
    /// Whether each of the controller's pods is tied to one Node, as DaemonSet and static pods are.
    pub fn is_bound_to_node(&self) -> bool {
        matches!(self.kind.as_str(), "DaemonSet" | "Node")
    }
}

impl Pod {
    pub fn title(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    /// Whether the pod is tied to its Node, so that after an eviction it would only start there
    /// again.
    pub fn belongs_to_node(&self) -> bool {
        self.controller.as_ref().is_some_and(Controller::is_bound_to_node)
    }

    pub fn is_static(&self) -> bool {
        self.controller.as_ref().is_some_and(|controller| controller.kind == "Node")
    }

    /// Whether the pod is Ready, and neither terminating nor finished.
    pub fn is_serving(&self) -> bool {
        self.is_ready && !self.is_terminating && !self.has_finished
    }

    /// Whether the pod tolerates `taint` with no time limit. A toleration with a limit does not
    /// count: when it expires, Kubernetes deletes the pod and ignores disruption budgets.
    pub fn tolerates(&self, taint: &Taint) -> bool {
        let field_matches = |field: &Option<String>, wanted: &str| {
            field.as_deref().is_none_or(|field| field.is_empty() || field == wanted)
        };
        // Kubernetes uses the first toleration that matches.
        let matching = self.tolerations.iter().find(|toleration| {
            let has_value = toleration.operator.as_deref() == Some("Exists")
                || toleration.value.as_deref().unwrap_or_default() == taint.value;
            field_matches(&toleration.key, &taint.key)
                && field_matches(&toleration.effect, &taint.effect)
                && has_value
        });
        matching.is_some_and(|toleration| toleration.toleration_seconds.is_none())
    }

    /// Delete options that require this pod's uid, so that a newer pod of the same name is not
    /// deleted.
    fn delete_params(&self) -> DeleteParams {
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
        // A pod that has lost its sandbox is still reported as Ready until its containers have been
        // stopped.
        let has_lost_sandbox = condition(&status, "PodReadyToStartContainers")
            .is_some_and(|condition| condition.status == "False");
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
            is_rejected_for_capacity: status
                .reason
                .as_ref()
                .is_some_and(|reason| reason.starts_with("OutOf")),
            is_terminating: metadata.deletion_timestamp.is_some(),
            is_unschedulable: scheduled
                .is_some_and(|scheduled| scheduled.reason.as_deref() == Some("Unschedulable")),
            always_restarts: spec.restart_policy.as_deref().is_none_or(|policy| policy == "Always"),
            grace_seconds: spec.termination_grace_period_seconds.unwrap_or(30),
            tolerations: spec.tolerations.unwrap_or_default(),
        }
    }
}

fn condition<'a>(status: &'a core::PodStatus, kind: &str) -> Option<&'a core::PodCondition> {
    status.conditions.iter().flatten().find(|condition| condition.type_ == kind)
}

/// Finds the pod's controller. A runtime-check pod is treated as a static pod, so that one left
/// behind by a killed run does not block a drain.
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
    let probes = containers
        .flat_map(|container| [&container.readiness_probe, &container.startup_probe])
        .flatten();
    probes.map(|probe| probe.period_seconds.unwrap_or(10).unsigned_abs()).max()
}

fn problem(status: &core::PodStatus) -> Option<String> {
    let containers =
        status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
    let mut waiting = containers.filter_map(|container| container.state.as_ref()?.waiting.as_ref());
    let container_message =
        waiting.find_map(|state| state.message.clone().or(state.reason.clone()));
    let scheduler_message =
        condition(status, "PodScheduled").and_then(|condition| condition.message.clone());
    status.message.clone().or(container_message).or(scheduler_message)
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

    /// Evicts the pod. If a disruption budget refuses, returns the reason. Without a permit the
    /// eviction is a dry run.
    pub async fn evict(&self, permit: Option<Permit>, pod: &Pod) -> Result<Option<String>> {
        let pods = kube::Api::<core::Pod>::namespaced(self.client.clone(), &pod.namespace);
        let mut params =
            EvictParams { delete_options: Some(pod.delete_params()), ..EvictParams::default() };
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
                // The pod is deleted along with its namespace, and the drain waits for that.
                Err(kube::Error::Api(status)) if is_namespace_terminating(&status) => Ok(None),
                other => other.map(|_| None),
            }
        };
        call(&format!("evict the pod {}", pod.title()), attempt).await
    }

    pub async fn delete_pod(&self, _: Permit, pod: &Pod) -> Result<()> {
        let pods = kube::Api::<core::Pod>::namespaced(self.client.clone(), &pod.namespace);
        let params = pod.delete_params();
        let attempt = || async {
            unless_status(409, unless_status(404, pods.delete(&pod.name, &params).await))
        };
        call(&format!("delete the pod {}", pod.title()), attempt).await.map(drop)
    }

    pub async fn attached_volumes(&self, node: &str) -> Result<Vec<String>> {
        let attachments = kube::Api::<VolumeAttachment>::all(self.client.clone());
        let params = ListParams::default();
        let listed = call("list the VolumeAttachments", || attachments.list(&params)).await?;
        let on_node = listed.into_iter().filter(|attachment| attachment.spec.node_name == node);
        Ok(on_node.filter_map(|attachment| attachment.spec.source.persistent_volume_name).collect())
    }
}

fn is_namespace_terminating(status: &kube::core::Status) -> bool {
    let mut causes = status.details.iter().flat_map(|details| &details.causes);
    status.code == 403 && causes.any(|cause| cause.reason == "NamespaceTerminating")
}
