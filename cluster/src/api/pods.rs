//! The pods on a Node, and taking them off it.

use anyhow::Result;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::storage::v1::VolumeAttachment;
use kube::api::{DeleteParams, EvictParams, ListParams, Preconditions};
use muster_tasks::Permit;

use super::{Api, call, unless_status};
use crate::settings::Taint;

pub struct Pod {
    namespace: String,
    name: String,
    pub uid: Option<String>,
    /// The kind of what would bring it back. A static pod's is `Node`.
    pub controller: Option<String>,
    pub has_empty_dir: bool,
    pub has_finished: bool,
    pub is_leaving: bool,
    /// Whether a container that is stopped starts again, whatever its exit code.
    pub restarts: bool,
    pub grace_seconds: i64,
    pub is_ready: bool,
    tolerations: Vec<core::Toleration>,
}

impl Pod {
    pub fn title(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    /// Whether evicting it would only have it start there again.
    pub fn belongs_to_node(&self) -> bool {
        matches!(self.controller.as_deref(), Some("DaemonSet" | "Node"))
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        let fits = |own: &Option<String>, wanted: &str| {
            own.as_deref().is_none_or(|own| own.is_empty() || own == wanted)
        };
        self.tolerations.iter().any(|toleration| {
            let has_value = toleration.operator.as_deref() == Some("Exists")
                || toleration.value.as_deref().unwrap_or_default() == taint.value;
            fits(&toleration.key, &taint.key)
                && fits(&toleration.effect, &taint.effect)
                && has_value
        })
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
        let is_static =
            metadata.annotations.is_some_and(|all| all.contains_key("kubernetes.io/config.mirror"));
        let owner = metadata
            .owner_references
            .into_iter()
            .flatten()
            .find(|owner| owner.controller == Some(true));
        Self {
            namespace: metadata.namespace.unwrap_or_default(),
            name: metadata.name.unwrap_or_default(),
            uid: metadata.uid,
            controller: if is_static { Some("Node".into()) } else { owner.map(|owner| owner.kind) },
            has_empty_dir: spec.volumes.iter().flatten().any(|volume| volume.empty_dir.is_some()),
            is_ready: (status.iter().flat_map(|status| status.conditions.iter().flatten()))
                .any(|own| own.type_ == "Ready" && own.status == "True"),
            has_finished: matches!(
                status.and_then(|status| status.phase).as_deref(),
                Some("Succeeded" | "Failed")
            ),
            is_leaving: metadata.deletion_timestamp.is_some(),
            restarts: spec.restart_policy.as_deref().is_none_or(|policy| policy == "Always"),
            grace_seconds: spec.termination_grace_period_seconds.unwrap_or(30),
            tolerations: spec.tolerations.unwrap_or_default(),
        }
    }
}

impl Api {
    pub async fn pods_on(&self, node: &str) -> Result<Vec<Pod>> {
        let (pods, params) = (
            kube::Api::<core::Pod>::all(self.client.clone()),
            ListParams::default().fields(&format!("spec.nodeName={node}")),
        );
        Ok(call(&format!("list the pods on {node}"), || pods.list(&params))
            .await?
            .into_iter()
            .map(Pod::from)
            .collect())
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
                other => other.map(|_| None),
            }
        };
        call(&format!("evict the pod {}", pod.title()), attempt).await
    }

    pub async fn delete_pod(&self, _: Permit, pod: &Pod) -> Result<()> {
        let (pods, params) = (
            kube::Api::<core::Pod>::namespaced(self.client.clone(), &pod.namespace),
            pod.this_one(),
        );
        let attempt = || async {
            unless_status(409, unless_status(404, pods.delete(&pod.name, &params).await))
        };
        call(&format!("delete the pod {}", pod.title()), attempt).await.map(drop)
    }

    pub async fn attached_volumes(&self, node: &str) -> Result<Vec<String>> {
        let (attachments, params) =
            (kube::Api::<VolumeAttachment>::all(self.client.clone()), ListParams::default());
        let own = call("list the VolumeAttachments", || attachments.list(&params))
            .await?
            .into_iter()
            .filter(|found| found.spec.node_name == node);
        Ok(own.filter_map(|found| found.spec.source.persistent_volume_name).collect())
    }
}
