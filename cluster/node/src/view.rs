//! What a blueprint may know of the rest of the cluster.

use std::collections::BTreeMap;
use std::net::IpAddr;

use muster_cluster_api::{Addons, Node};

use crate::cluster::ClusterSpec;

/// The cluster and the inventory's hosts, as they were observed. It is a trait so that a host's
/// variables are evaluated only if a blueprint needs them.
pub trait ClusterView {
    fn spec(&self) -> &ClusterSpec;

    /// `Some` if kubespray built the cluster.
    fn addons(&self) -> Option<&Addons>;

    fn nodes(&self) -> &BTreeMap<String, Node>;

    /// The hosts in `kube_control_plane`.
    fn control_plane_hosts(&self) -> &[String];

    /// Whether the host was taken out of the cluster, although the inventory may still list it.
    fn was_removed(&self, host: &str) -> bool;

    /// The hosts in `etcd`.
    fn etcd_hosts(&self) -> &[String];

    /// The host whose API server muster uses. `None` with `--kubeconfig`.
    fn control_plane_in_use(&self) -> Option<&str>;

    /// The name that the inventory gives the host's Node. `None` if it cannot be evaluated.
    fn listed_name(&self, host: &str) -> Option<String>;

    /// Finds a host's address without contacting it.
    fn host_address(&self, host: &str) -> HostAddress;

    /// Every host of `k8s_cluster` and `etcd`.
    fn host_addresses(&self) -> &[HostAddress];

    /// The Node with the name that the inventory gives the host. The host is not contacted.
    fn listed_node(&self, host: &str) -> Option<&Node> {
        self.nodes().get(&self.listed_name(host)?)
    }
}

/// A host of the cluster, with the address at which the other hosts reach it.
pub struct HostAddress {
    pub name: String,
    pub address: Option<IpAddr>,
}
