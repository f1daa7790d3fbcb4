//! The state of a Deployment's pods in one cluster.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::jiff::Timestamp;
use kube::core::Selector;
use muster_cluster_api::{each, text};
use serde_json::Value;

use crate::cluster::TargetCluster;
use crate::manifests::Name;
use crate::shares::ReplicaStatus;

fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let mut all = each(&object["status"]["conditions"]);
    all.find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}

pub fn is_ready(pod: &Value) -> bool {
    condition(pod, "Ready")["status"] == "True"
}

impl TargetCluster<'_> {
    /// Returns the pods that match `selector` and have neither finished nor been deleted.
    pub async fn pods(&self, namespace: &str, selector: Value) -> Result<Vec<Value>> {
        let selector = Selector::try_from(serde_json::from_value::<LabelSelector>(selector)?)?;
        let path = format!("/api/v1/namespaces/{namespace}/pods");
        let mut pods = self.api.objects(&path, &selector.to_string()).await?;
        pods.retain(|pod| {
            pod["metadata"]["deletionTimestamp"].is_null()
                && !matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed")
        });
        Ok(pods)
    }

    /// The cluster counts as full once it has refused a pod for `unschedulable_timeout`.
    pub async fn replica_status(
        &self,
        name: &Name,
        unschedulable_timeout: Duration,
    ) -> Result<ReplicaStatus> {
        let path = format!("/apis/apps/v1/namespaces/{}/deployments/{}", name.namespace, name.name);
        let Some(deployment) = self.api.object(&path).await?.filter(|found| self.owns(found))
        else {
            return Ok(ReplicaStatus::default());
        };
        let pods = self.pods(&name.namespace, deployment["spec"]["selector"].clone()).await?;
        let now = Timestamp::now().as_second() + self.clock_ahead.get();
        let has_lasted = |condition: &Value| {
            let since = text(&condition["lastTransitionTime"]).parse::<Timestamp>();
            since.is_ok_and(|since| {
                now - since.as_second() >= unschedulable_timeout.as_secs() as i64
            })
        };
        let is_refused = |pod: &Value| {
            let scheduled = condition(pod, "PodScheduled");
            scheduled["reason"] == "Unschedulable" && has_lasted(scheduled)
        };
        // A quota refuses pods before they exist.
        let failure = condition(&deployment, "ReplicaFailure");
        let is_full =
            pods.iter().any(is_refused) || failure["status"] == "True" && has_lasted(failure);
        let count =
            |predicate: fn(&Value) -> bool| pods.iter().filter(|pod| predicate(pod)).count() as u32;
        let number = |pointer| deployment.pointer(pointer).and_then(Value::as_u64).unwrap_or(0);
        let requested = number("/spec/replicas");
        let ready = count(is_ready);
        let mut capacity = is_full.then(|| count(|pod| pod["spec"]["nodeName"].is_string()));
        // A cluster with no Ready node has no capacity. This needs its own check, because the pods
        // of dead nodes count as scheduled for minutes.
        if ready == 0
            && self
                .api
                .nodes()
                .await
                .is_ok_and(|nodes| !nodes.is_empty() && nodes.values().all(|node| !node.ready))
        {
            capacity = Some(0);
        }
        let is_rolling = number("/status/observedGeneration") < number("/metadata/generation")
            || deployment["spec"]["paused"] != true
                && [number("/status/replicas"), number("/status/updatedReplicas")]
                    != [requested; 2];
        Ok(ReplicaStatus { requested: requested as u32, ready, capacity, is_rolling })
    }
}
