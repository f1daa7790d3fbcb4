//! What a host is in its cluster, and how it became part of it.

use muster_tasks::Fields;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// The host runs the control plane, and perhaps etcd too.
    ControlPlane,
    /// The host runs etcd, and no control plane.
    Etcd,
    #[default]
    Worker,
}

impl Role {
    /// Whether the cluster's own services run on the host.
    pub fn is_core(self) -> bool {
        self != Self::Worker
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum JoinMethod {
    #[default]
    Kubeadm,
    /// muster writes the kubelet's files itself, and has its certificates issued through the API.
    Direct,
}

impl JoinMethod {
    /// Reads a probe that prints the field `direct` if the host has the flags file of a direct join.
    pub fn parse(found: &Fields) -> Self {
        if found.has("direct") { Self::Direct } else { Self::Kubeadm }
    }
}
