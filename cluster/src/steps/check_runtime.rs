//! Proving that a node can start a new container.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use muster_cluster_api::{Api, Pod, RUNTIME_CHECK_LABEL, each, random_word, text};
use muster_cluster_node::containerd::{DAEMON_FUNCTIONS, sandbox_image_in};
use muster_cluster_node::pod_health::describe;
use muster_runner::Host;
use muster_tasks::{Permit, Script};
use serde_json::{Value, json};

use crate::wait::until;

const PODS: &str = "/api/v1/namespaces/kube-system/pods";

/// Runs a pod on `node`, and deletes it again. It uses the pause image, which every pod needs
/// anyway.
pub async fn check_runtime(
    api: &Api,
    permit: Permit,
    host: &Host,
    node: &str,
    time_limit: Duration,
) -> Result<()> {
    let script = Script::new("field config; dump_config").using(DAEMON_FUNCTIONS);
    let config = host.target.read(script).await?.text("config");
    let image =
        sandbox_image_in(&config).context("containerd's configuration names no pause image")?;
    let name = format!("muster-runtime-check-{}", random_word(6)?);
    api.create(permit, PODS, &manifest(&name, node, &image)).await?;
    let started = until(host, time_limit, "a new container to start", async || {
        let pods = api.pods_on(node).await?;
        let pod = pods.into_iter().find(|pod| pod.name == name).context("its pod was deleted")?;
        if pod.is_ready || pod.has_failed { Ok(pod) } else { Err(start_error(api, &pod).await) }
    });
    let started = started.await;
    clean_up(api, permit, node).await?;
    match started? {
        pod if pod.is_ready => Ok(()),
        pod if pod.is_rejected_for_capacity => {
            host.warn(
                "it has no room for another pod, so only the pods that it has show that its \
                 runtime works",
            );
            Ok(())
        }
        pod => Err(anyhow!(describe(&pod, "was refused by the kubelet"))),
    }
}

/// Deletes the runtime-check pods on `node`, including any that a killed run left behind.
async fn clean_up(api: &Api, permit: Permit, node: &str) -> Result<()> {
    for pod in api.pods_on(node).await? {
        if pod.labels.contains_key(RUNTIME_CHECK_LABEL) {
            api.delete_pod(permit, &pod).await?;
        }
    }
    Ok(())
}

/// Explains why `pod` has not started. It reads the pod's events, because only they say why a
/// sandbox cannot be created.
async fn start_error(api: &Api, pod: &Pod) -> anyhow::Error {
    let selector = format!("involvedObject.name%3D{},type%3DWarning", pod.name);
    let path = format!("/api/v1/namespaces/kube-system/events?fieldSelector={selector}");
    let events = api.object(&path).await.ok().flatten().unwrap_or_default();
    match each(&events["items"]).last() {
        Some(event) => anyhow!("{}", text(&event["message"])),
        None => anyhow!(describe(pod, "has not started")),
    }
}

/// Returns the manifest of the runtime-check pod. It meets the restricted Pod Security Standard,
/// and is bound to the node so that a cordon does not block it.
fn manifest(name: &str, node: &str, image: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": { "name": name, "labels": { RUNTIME_CHECK_LABEL: "1" } },
        "spec": {
            "nodeName": node,
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 0,
            "automountServiceAccountToken": false,
            "tolerations": [{ "operator": "Exists" }],
            "securityContext": {
                "runAsNonRoot": true,
                "runAsUser": 65535,
                "seccompProfile": { "type": "RuntimeDefault" },
            },
            "containers": [{
                "name": "pause",
                "image": image,
                "imagePullPolicy": "IfNotPresent",
                "securityContext": {
                    "allowPrivilegeEscalation": false,
                    "capabilities": { "drop": ["ALL"] },
                },
            }],
        },
    })
}
