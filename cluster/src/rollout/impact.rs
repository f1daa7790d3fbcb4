//! What a change does to the pods on its node.

use muster_cluster_api::{Pod, Taint};

/// The effect of a change on a node's pods. The default is a change that is not expected to disrupt
/// any pod.
#[derive(Clone, Default)]
pub struct Impact {
    pub restarts_kubelet: bool,
    pub restarts_pods: RestartedPods,
    /// The taints that the Node gets.
    pub taints: Vec<Taint>,
    /// Why running containers do not survive the change, if they do not.
    pub ends_containers: Option<String>,
    /// The container runtime changes, so the node must prove afterwards that it can start a new
    /// container.
    pub changes_runtime: bool,
    /// The node leaves the cluster.
    pub removes_node: bool,
}

/// The pods whose containers are restarted in place.
#[derive(Clone, Default)]
pub enum RestartedPods {
    #[default]
    None,
    /// The pods with these uids.
    These(Vec<String>),
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    None,
    /// The pod is not Ready for a while.
    Interrupted,
    /// The pod has to be evicted first.
    Evicted,
}

impl Impact {
    /// Whether some or all of the node's pods are evicted.
    pub fn drains(&self) -> bool {
        self.empties_node() || self.evicting_taints().next().is_some()
    }

    pub fn empties_node(&self) -> bool {
        self.ends_containers.is_some() || self.removes_node
    }

    /// Returns the new `NoExecute` taints. Kubernetes deletes the pods that do not tolerate them,
    /// and ignores disruption budgets.
    fn evicting_taints(&self) -> impl Iterator<Item = &Taint> {
        self.taints.iter().filter(|taint| taint.effect == "NoExecute")
    }

    /// Returns the change's effect on `pod`. DaemonSet and static pods cannot move, so as in
    /// `kubectl drain` they count against no budget, and have the effect `None`.
    pub fn on(&self, pod: &Pod) -> Effect {
        if pod.belongs_to_node() {
            return Effect::None;
        }
        if self.empties_node() || self.evicting_taints().any(|taint| !pod.tolerates(taint)) {
            return Effect::Evicted;
        }
        let is_restarted = match &self.restarts_pods {
            RestartedPods::None => false,
            RestartedPods::These(uids) => pod.uid.as_ref().is_some_and(|uid| uids.contains(uid)),
            RestartedPods::All => true,
        };
        // A kubelet that starts may report a pod as not Ready until its probes have passed again.
        let is_probed_again = self.restarts_kubelet && pod.probe_period.is_some();
        if is_restarted && pod.always_restarts || is_probed_again {
            Effect::Interrupted
        } else {
            Effect::None
        }
    }
}
