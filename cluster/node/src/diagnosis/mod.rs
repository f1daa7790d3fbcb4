//! Why a join failed, or a Node does not become Ready: the cause, the evidence, and the next step.

mod causes;
mod logs;
#[cfg(test)]
mod tests;

use std::time::Duration;

use muster_cluster_api::{Node, Pod};
use muster_tasks::{Fields, Script};

pub use self::causes::{Cause, NO_NETWORK_PLUGIN};
use self::logs::containerd_errors;
pub use self::logs::kubelet_errors;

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

    pub fn cause(&self) -> Option<Cause> {
        causes::find(self)
    }

    /// The whole message: the cause, the evidence, and the next step.
    pub fn report(&self) -> String {
        const NEXT_IF_UNKNOWN: &str = "run `journalctl -u kubelet -u containerd` on the host; \
            muster's --log-file records each command";
        const MAX_ITEMS: usize = 3;
        let cause = self.cause();
        let mut lines = Vec::from_iter(cause.as_ref().map(|cause| cause.sentence.clone()));
        lines.push(self.failure.clone());
        let condition = self.node.as_ref().filter(|node| !node.ready).map(|node| &node.condition);
        let condition = condition.filter(|condition| !self.failure.contains(*condition));
        lines.extend(condition.map(|condition| format!("the Node is not Ready: {condition}")));
        let pods = self.pods.iter().flatten().filter(|pod| !pod.is_ready);
        let describe = |pod: &Pod| {
            format!("{}: {}", pod.title(), pod.problem.as_deref().unwrap_or("not Ready"))
        };
        let pods: Vec<_> = pods.map(describe).collect();
        for (title, items) in [
            ("the kubelet says (journalctl -u kubelet)", &self.kubelet.errors),
            ("containerd says (journalctl -u containerd)", &self.containerd.errors),
            ("these pods of the Node are not Ready", &pods),
            ("the cluster's events say", &self.events),
        ] {
            let latest = &items[items.len().saturating_sub(MAX_ITEMS)..];
            if !latest.is_empty() {
                lines.push(format!("{title}:\n  {}", latest.join("\n  ")));
            }
        }
        lines
            .push(format!("next: {}", cause.as_ref().map_or(NEXT_IF_UNKNOWN, |cause| &cause.next)));
        lines.join("\n")
    }
}
