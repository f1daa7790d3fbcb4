//! A host, with its facts and its state in the cluster.

use std::net::{Ipv4Addr, Ipv6Addr};

use muster_cluster_api::Node;
use muster_inventory::HostVars;
use muster_tasks::Facts;

use super::installation::Installation;
use super::membership::Membership;
use super::role::JoinMethod;
use super::state::State;
use crate::settings::Read;
use crate::view::ClusterView;

/// The name and addresses that stand in for a machine that does not exist yet. The machine later
/// replaces them with its own.
pub struct Placeholder {
    pub name: &'static str,
    pub address: Ipv4Addr,
    pub address6: Ipv6Addr,
}

/// The addresses are reserved for documentation.
pub const PLACEHOLDER: Placeholder = Placeholder {
    name: "muster-unseen",
    address: Ipv4Addr::new(203, 0, 113, 254),
    address6: Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 0xfffe),
};

pub struct ObservedHost {
    pub inventory_name: String,
    /// The host's variables, including its facts.
    pub vars: HostVars,
    pub facts: Facts,
    pub membership: Membership,
    pub installation: Installation,
    /// The name that its Node has, or will have.
    pub name: String,
    pub state: State,
    /// Whether `move` is taking the host from another cluster. The other fields then describe it as
    /// it will be once it has been reset.
    pub is_moving: bool,
}

impl ObservedHost {
    pub fn is_placeholder(&self) -> bool {
        self.name == PLACEHOLDER.name
    }

    pub fn node<'a>(&self, view: &'a dyn ClusterView) -> Option<&'a Node> {
        view.nodes().get(&self.name)
    }

    pub fn is_joining(&self) -> bool {
        !matches!(self.state, State::Joined | State::Cloned | State::Foreign)
    }

    /// How the host was joined, or is to be joined.
    pub fn join_method(&self) -> JoinMethod {
        if matches!(self.state, State::Joined | State::Unfinished) {
            return self.membership.join_method;
        }
        match self.vars.filled("muster_join") {
            Ok(Some(method)) if method == "direct" => JoinMethod::Direct,
            _ => JoinMethod::Kubeadm,
        }
    }

    pub fn is_direct(&self) -> bool {
        self.join_method() == JoinMethod::Direct
    }

    pub fn is_control_plane(&self, view: &dyn ClusterView) -> bool {
        self.membership.control_plane || view.control_plane_hosts().contains(&self.inventory_name)
    }
}
