//! Kubernetes objects for a scenario. Workloads are in the namespace `shop`.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::store::merge;

/// Returns `object` with a merge patch applied.
pub fn with(mut object: Value, patch: Value) -> Value {
    merge(&mut object, &patch);
    object
}

/// A patch that sets the Ready condition of a Node or a pod.
pub fn ready(is_ready: bool) -> Value {
    let status = if is_ready { "True" } else { "False" };
    json!({ "status": { "conditions": [{ "type": "Ready", "status": status }] } })
}

/// A Ready Node.
pub fn node(name: &str) -> Value {
    with(json!({ "apiVersion": "v1", "kind": "Node", "metadata": { "name": name } }), ready(true))
}

/// A Ready pod of the ReplicaSet `web`.
pub fn pod(name: &str, node: &str) -> Value {
    let owner = json!({
        "apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "web", "controller": true,
    });
    let pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "namespace": "shop",
            "name": name,
            "uid": name,
            "labels": { "app": "web" },
            "ownerReferences": [owner],
        },
        "spec": { "nodeName": node, "containers": [] },
    });
    with(pod, ready(true))
}

/// The ReplicaSet `web`, which wants two pods.
pub fn replica_set(ready_replicas: u32) -> Value {
    json!({
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "metadata": { "namespace": "shop", "name": "web" },
        "spec": { "replicas": 2 },
        "status": { "readyReplicas": ready_replicas },
    })
}

/// The disruption budget of the two pods of `web`.
pub fn budget(min_available: u32, healthy: u32) -> Value {
    json!({
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": { "namespace": "shop", "name": "web" },
        "spec": { "selector": { "matchLabels": { "app": "web" } } },
        "status": {
            "expectedPods": 2,
            "desiredHealthy": min_available,
            "currentHealthy": healthy,
            "disruptionsAllowed": healthy.saturating_sub(min_available),
        },
    })
}

/// The cluster's lock, as `holder` has it. A Lease's times are by the real clock, which a test cannot
/// pause, so choose an expiry that is far from now.
pub fn lease(holder: &str, expires_in_hours: i64) -> Value {
    let renewed = Timestamp::now() + SignedDuration::from_hours(expires_in_hours);
    json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": { "namespace": "kube-system", "name": "muster" },
        "spec": {
            "holderIdentity": holder,
            "leaseDurationSeconds": 25,
            "acquireTime": "2020-01-02T03:04:05.000000Z",
            "renewTime": format!("{renewed:.6}"),
        },
    })
}
