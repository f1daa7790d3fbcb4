//! Telling whether a kubelet is still running as a Node.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use muster_cluster_api::Node;
use muster_runner::Host;
use parking_lot::Mutex;

use super::cluster::Cluster;
use crate::wait::Wait;

/// The Nodes that have been watched and found dead, each with its last heartbeat.
#[derive(Default)]
pub struct DeadNodes(Mutex<HashMap<String, Option<Timestamp>>>);

impl DeadNodes {
    /// Whether a kubelet is still running as `node`, going by its lease. The Ready condition cannot
    /// tell: it stays true for most of a minute after the kubelet dies, and a live kubelet may be
    /// not Ready.
    pub async fn is_alive(&self, node: &Node, cluster: &Cluster, host: &Host) -> Result<bool> {
        /// How long to watch the lease. A kubelet renews it every 10 seconds.
        const WATCH_TIME: Duration = Duration::from_secs(13);
        const LONG_SILENT_SECONDS: i64 = 60;
        // A kubelet that has only just registered has no lease yet.
        let last = cluster.api.last_heartbeat(&node.name).await?;
        let is_long_silent =
            last.is_some_and(|last| cluster.now() - last.as_second() > LONG_SILENT_SECONDS);
        if (is_long_silent && !node.ready) || self.0.lock().get(&node.name) == Some(&last) {
            return Ok(false);
        }
        host.waiting_for(&format!("a heartbeat from the Node {}", node.name));
        let wait = Wait::steady(WATCH_TIME);
        while !wait.is_over() {
            wait.pause().await;
            if cluster.api.last_heartbeat(&node.name).await? != last {
                return Ok(true);
            }
        }
        self.0.lock().insert(node.name.clone(), last);
        Ok(false)
    }
}
