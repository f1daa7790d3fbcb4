//! Telling a dead machine from one that is sick, or that somebody is working on. Nothing here does
//! I/O.

use muster_cluster_api::Node;
use muster_cluster_node::labels_and_taints::Isolation;
use muster_cluster_node::rollout_record::ROLLOUT_ANNOTATION;
use muster_runner::SshProbe;

use super::file::Pool;
use super::snapshot::{LEAVING, Member, PoolsSnapshot};

/// A kubelet counts as silent after this many seconds. It renews its Lease every 10 seconds, and
/// Kubernetes takes 40 or more to mark its Node as not Ready.
const SILENT_AFTER: i64 = 25;

/// The state of a machine whose Node is not Ready, or that has no Node.
pub enum Health {
    /// The kubelet is silent, but not yet for the pool's grace period, which ends at this time.
    SilentUntil(i64),
    /// The machine may be running. The text gives the evidence.
    Alive(String),
    /// The machine is not running. The text gives the evidence.
    Lost(String),
}

/// Returns the reason if somebody else is working on the Node, so that the pool must leave it
/// alone. The cordon of a pool's own drain does not count.
pub fn reservation_reason(node: &Node) -> Option<&'static str> {
    if node.annotations.contains_key(ROLLOUT_ANNOTATION) {
        Some("a rollout is working on it")
    } else if node.annotations.contains_key(Isolation::KEY) {
        Some("it is isolated")
    } else if node.cordoned && !node.annotations.contains_key(LEAVING) {
        Some("it is cordoned")
    } else {
        None
    }
}

/// When the Node last became Ready, or stopped being so.
pub fn ready_changed(node: &Node) -> i64 {
    node.ready_changed.or(node.created).map_or(i64::MAX / 2, |time| time.as_second())
}

impl PoolsSnapshot<'_> {
    /// When the Node's kubelet last renewed its Lease or reported its status.
    pub fn last_heard(&self, node: &Node) -> Option<i64> {
        let reported = node.reported.map(|time| time.as_second());
        self.heartbeats.get(&node.name).copied().max(reported)
    }

    pub fn is_silent(&self, node: &Node) -> bool {
        self.now - self.last_heard(node).unwrap_or(ready_changed(node)) > SILENT_AFTER
    }

    /// When the kubelet will have been silent for the pool's grace.
    fn end_of_silence(&self, pool: &Pool, node: &Node) -> i64 {
        let grace = (pool.grace.as_secs() as i64).max(SILENT_AFTER + 1);
        self.last_heard(node).unwrap_or(ready_changed(node)).saturating_add(grace)
    }

    /// Whether `member` was ordered longer ago than the pool's timeout, and has yet to join.
    pub fn is_overdue(&self, pool: &Pool, member: &Member) -> bool {
        let timeout = pool.timeout.as_secs() as i64;
        member.order.as_ref().is_some_and(|order| self.now - order.since > timeout)
    }

    /// Whether only SSH can tell if the machine is lost.
    pub fn needs_probe(&self, pool: &Pool, member: &Member) -> bool {
        let is_suspect = match &member.node {
            Some(node) => {
                !node.ready
                    && reservation_reason(node).is_none()
                    && self.end_of_silence(pool, node) <= self.now
            }
            None => self.is_overdue(pool, member),
        };
        is_suspect && member.machine.is_some() && !member.is_removed
    }

    pub fn health(&self, pool: &Pool, member: &Member) -> Health {
        if let Some(node) = &member.node {
            if !self.is_silent(node) {
                return Health::Alive(format!(
                    "its kubelet is running, and says: {}",
                    node.condition
                ));
            }
            let end = self.end_of_silence(pool, node);
            if end > self.now {
                return Health::SilentUntil(end);
            }
        }
        if member.machine.is_none() {
            return Health::Lost(
                "its kubelet is silent, and the provisioner no longer lists it".into(),
            );
        }
        let kubelet =
            if member.node.is_some() { "its kubelet is silent" } else { "it has no Node" };
        match &member.ssh {
            Some(SshProbe::Silent(why)) => {
                Health::Lost(format!("{kubelet}, and SSH does not reach it ({why})"))
            }
            Some(SshProbe::Answered) => Health::Alive(format!("{kubelet}, but SSH answers")),
            Some(SshProbe::Inconclusive(why)) => {
                Health::Alive(format!("{kubelet}, but SSH does not show that it is down ({why})"))
            }
            None => Health::Alive(format!("{kubelet}, and SSH has not been tried")),
        }
    }
}
