//! Hosts that the inventory lists for etcd or the control plane, but that have not joined.

use muster_cluster_api::Node;
use muster_cluster_node::view::ClusterView;
use url::Url;

use crate::observe::{Cluster, Snapshot};

/// Warns of each such host. Only the API is consulted, since `scale` has no need to contact them.
pub fn warn_of_unjoined_hosts(snapshot: &Snapshot<'_>) {
    let fleet = snapshot.fleet;
    snapshot.evaluate_listings(fleet.control_plane.iter().chain(&fleet.etcd));
    for name in &fleet.control_plane {
        let address = snapshot.host_address(name).address;
        let has_address =
            |node: &Node| address.is_some_and(|address| node.addresses.contains(&address));
        let is_in_use =
            snapshot.control_plane.as_ref().is_some_and(|chosen| chosen.host.name == *name);
        if !is_in_use
            && snapshot.listed_node(name).is_none()
            && !snapshot.cluster.nodes.values().any(has_address)
        {
            snapshot.run.warn(format!(
                "{name} is in kube_control_plane and is no Node: run \
                 `muster control-plane add {name}`, or take it out of that group"
            ));
        }
    }
    let used: Vec<_> = endpoints_of(&snapshot.cluster)
        .iter()
        .filter_map(|url| url.host_str().map(|host| host.trim_matches(['[', ']']).to_owned()))
        .collect();
    let is_used = |name: &String| {
        snapshot
            .host_address(name)
            .address
            .map(|address| used.contains(name) || used.contains(&address.to_string()))
    };
    // If no listed host is among the endpoints, the API servers reach etcd under other names, so
    // nothing can be concluded.
    if fleet.etcd.iter().any(|name| is_used(name) == Some(true)) {
        for name in fleet.etcd.iter().filter(|name| is_used(name) == Some(false)) {
            snapshot.run.warn(format!(
                "{name} is in etcd and is not a member that the API servers use: run \
                 `muster etcd add {name}`, or take it out of that group"
            ));
        }
    }
}

/// Returns etcd's endpoints from kubeadm's cluster configuration. The list is empty if etcd runs in
/// kubeadm's static pods.
fn endpoints_of(cluster: &Cluster) -> Vec<Url> {
    cluster.spec.kubeadm.etcd["external"]["endpoints"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|url| url.as_str()?.parse().ok())
        .collect()
}
