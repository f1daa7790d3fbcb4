//! Why a join failed, or a Node does not become Ready: the cause, the evidence, and the next step.

mod causes;
mod evidence;
mod logs;
#[cfg(test)]
mod tests;

use muster_cluster_api::Pod;

pub use self::causes::{Cause, NO_NETWORK_PLUGIN};
pub use self::evidence::Evidence;
pub use self::logs::kubelet_errors;

impl Evidence {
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
