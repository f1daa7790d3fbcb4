//! Waiting until the kubelets' cached ConfigMaps can be trusted after an API server's restart.
//!
//! A kubelet gives a new pod the ConfigMap from its own cache, which a watch keeps current. When an
//! API server restarts, the watch ends, and the kubelet retries after a delay that grows to between
//! 30 and 60 seconds. A pod that starts within that delay gets the old data.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use muster_cluster_api::{each, text};
use serde_json::Value;

use super::kube_system::CORE;
use super::update::Update;

/// The kubelet's longest delay, with a margin for a proxy in front of the API servers.
const RECONNECT_SECONDS: i64 = 70;

/// Returns at once unless an API server has started recently.
pub async fn wait_until_current(update: &Update<'_>) -> Result<()> {
    let cluster = &update.snapshot.cluster;
    let pods = cluster.api.objects(&format!("{CORE}/pods"), "").await?;
    let delay = remaining_delay(&pods, cluster.now());
    if !delay.is_zero() {
        update.subject.waiting_for("the kubelets to reconnect to an API server that has restarted");
        tokio::time::sleep(delay).await;
    }
    Ok(())
}

fn remaining_delay(pods: &[Value], now: i64) -> Duration {
    let api_servers =
        pods.iter().filter(|pod| pod["metadata"]["labels"]["component"] == "kube-apiserver");
    let Some(last_start) = api_servers.filter_map(serving_since).max() else {
        return Duration::ZERO;
    };
    let seconds = (last_start + RECONNECT_SECONDS - now).clamp(0, RECONNECT_SECONDS);
    Duration::from_secs(seconds.unsigned_abs())
}

/// When the pod last started or became Ready, in seconds since the Unix epoch.
fn serving_since(pod: &Value) -> Option<i64> {
    let status = &pod["status"];
    let started = each(&status["containerStatuses"])
        .map(|container| &container["state"]["running"]["startedAt"]);
    let became_ready = each(&status["conditions"])
        .filter(|condition| condition["type"] == "Ready" && condition["status"] == "True")
        .map(|condition| &condition["lastTransitionTime"]);
    let times = started.chain(became_ready).filter_map(|time| text(time).parse().ok());
    times.map(Timestamp::as_second).max()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(component: &str, started: i64, (ready, since): (&str, i64)) -> Value {
        let time = |seconds| Timestamp::from_second(seconds).unwrap().to_string();
        json!({
            "metadata": { "labels": { "component": component } },
            "status": {
                "containerStatuses": [{ "state": { "running": { "startedAt": time(started) } } }],
                "conditions": [
                    { "type": "Ready", "status": ready, "lastTransitionTime": time(since) },
                ],
            },
        })
    }

    #[test]
    fn the_wait_counts_from_the_last_api_server_that_came_back() {
        let old = pod("kube-apiserver", 0, ("True", 10));
        for (other, seconds) in [
            (pod("kube-apiserver", 960, ("True", 990)), 60),
            (pod("kube-apiserver", 990, ("False", 995)), 60),
            (pod("kube-apiserver", 0, ("False", 995)), 0),
            (pod("kube-apiserver", 5000, ("True", 5000)), 70),
            (pod("kube-scheduler", 990, ("True", 995)), 0),
        ] {
            assert_eq!(remaining_delay(&[old.clone(), other], 1000).as_secs(), seconds);
        }
    }
}
