//! What is known about a join that is going wrong.

use std::time::Duration;

use muster_cluster_api::{Node, Pod};
use muster_tasks::{Fields, Script};

use super::logs::{containerd_errors, kubelet_errors};

/// What was found on a worker and in the cluster.
#[derive(Default)]
pub struct Evidence {
    /// The error that ended the step.
    pub failure: String,
    pub kubelet: Service,
    pub containerd: Service,
    /// The mount points that have no block or no inode left.
    pub full_disks: Vec<String>,
    /// The names in `/etc/cni/net.d`.
    pub cni_files: Vec<String>,
    pub node: Option<Node>,
    /// The Node's DaemonSet pods and static pods. `None` if they could not be listed.
    pub pods: Option<Vec<Pod>>,
    /// The cluster's DaemonSets that use the host's network. `None` if they were not listed.
    pub daemon_sets: Option<Vec<String>>,
    /// The warnings about the Node and those pods, each as `OBJECT: MESSAGE`.
    pub events: Vec<String>,
}

#[derive(Default)]
pub struct Service {
    /// Whether systemd says that it does not run. It is false if systemd could not be asked.
    pub is_down: bool,
    pub restarts: u32,
    pub errors: Vec<String>,
}

impl Evidence {
    /// The script that gathers the host's part, with the logs of the last `period`.
    pub fn probe(period: Duration) -> Script {
        Script::new(include_str!("evidence.sh")).var("SECONDS_BACK", period.as_secs())
    }

    pub fn parse(found: &Fields) -> Self {
        let service = |unit: &str, errors_in: fn(&str) -> Vec<String>| Service {
            is_down: found.setting(unit, "SubState").is_some_and(|state| state != "running"),
            restarts: found
                .setting(unit, "NRestarts")
                .and_then(|count| count.parse().ok())
                .unwrap_or(0),
            errors: errors_in(&found.text(&format!("{unit}-log"))),
        };
        let lines = |name| found.text(name).lines().map(str::to_owned).collect();
        Self {
            kubelet: service("kubelet", kubelet_errors),
            containerd: service("containerd", containerd_errors),
            full_disks: lines("full-disks"),
            cni_files: lines("cni-files"),
            ..Self::default()
        }
    }
}
