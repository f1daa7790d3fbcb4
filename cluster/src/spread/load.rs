//! What a cluster is doing with a Deployment's pods.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::jiff::Timestamp;
use kube::core::Selector;
use serde_json::Value;

use super::manifests::Name;
use super::member::Member;
use super::shares::Load;
use crate::api::{each, text};

fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let mut all = each(&object["status"]["conditions"]);
    all.find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}

pub fn is_ready(pod: &Value) -> bool {
    condition(pod, "Ready")["status"] == "True"
}

impl Member<'_> {
    /// Those that have neither ended nor been told to.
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

    /// The cluster is full once it has refused a pod for as long as `patience`.
    pub async fn load(&self, name: &Name, patience: Duration) -> Result<Load> {
        let path = format!("/apis/apps/v1/namespaces/{}/deployments/{}", name.namespace, name.name);
        let Some(deployment) = self.api.object(&path).await?.filter(|found| self.owns(found))
        else {
            return Ok(Load::default());
        };
        let pods = self.pods(&name.namespace, deployment["spec"]["selector"].clone()).await?;
        let now = Timestamp::now().as_second() + self.clock_ahead.get();
        let has_lasted = |condition: &Value| {
            let since = text(&condition["lastTransitionTime"]).parse::<Timestamp>();
            since.is_ok_and(|since| now - since.as_second() >= patience.as_secs() as i64)
        };
        let is_refused = |pod: &Value| {
            let placed = condition(pod, "PodScheduled");
            placed["reason"] == "Unschedulable" && has_lasted(placed)
        };
        // A quota refuses pods before they exist.
        let failure = condition(&deployment, "ReplicaFailure");
        let is_full =
            pods.iter().any(is_refused) || failure["status"] == "True" && has_lasted(failure);
        let count = |fits: fn(&Value) -> bool| pods.iter().filter(|pod| fits(pod)).count() as u32;
        let number = |pointer| deployment.pointer(pointer).and_then(Value::as_u64).unwrap_or(0);
        let asked = number("/spec/replicas");
        let ready = count(is_ready);
        let mut room = is_full.then(|| count(|pod| pod["spec"]["nodeName"].is_string()));
        // The pods of dead nodes count as placed for minutes.
        if ready == 0
            && self
                .api
                .nodes()
                .await
                .is_ok_and(|all| !all.is_empty() && all.values().all(|node| !node.ready))
        {
            room = Some(0);
        }
        let is_rolling = number("/status/observedGeneration") < number("/metadata/generation")
            || deployment["spec"]["paused"] != true
                && [number("/status/replicas"), number("/status/updatedReplicas")] != [asked; 2];
        Ok(Load { asked: asked as u32, ready, room, is_rolling })
    }
}
