//! Hosts that the inventory lists for etcd or the control plane, and that are not members.

use crate::etcd::endpoints_of;
use crate::site::Site;

/// Judged by the API alone, since `scale` has no need to contact them.
pub fn warn_of_strangers(site: &Site<'_>) {
    let fleet = site.fleet;
    for name in &fleet.control_plane {
        let address = site.listed(name).address;
        let has_address = |node: &crate::api::Node| {
            address.is_some_and(|address| node.addresses.contains(&address))
        };
        let is_consulted = site.control_plane.as_ref().is_some_and(|own| own.host.name == *name);
        if !is_consulted
            && site.listed_node(name).is_none()
            && !site.cluster.nodes.values().any(has_address)
        {
            site.run.warn(format!(
                "{name} is in kube_control_plane and is no Node. muster adds no control-plane hosts: join it with \
                 kubespray's cluster.yml or `kubeadm join --control-plane`, or take it out of that group"
            ));
        }
    }
    let used: Vec<_> = endpoints_of(&site.cluster)
        .iter()
        .filter_map(|url| url.host_str().map(|host| host.trim_matches(['[', ']']).to_owned()))
        .collect();
    let is_used = |name: &String| {
        site.listed(name)
            .address
            .map(|address| used.contains(name) || used.contains(&address.to_string()))
    };
    // If none is, the API servers reach etcd under other names, and nothing can be told.
    if fleet.etcd.iter().any(|name| is_used(name) == Some(true)) {
        for name in fleet.etcd.iter().filter(|name| is_used(name) == Some(false)) {
            site.run.warn(format!("{name} is in etcd and is not a member that the API servers use: run `muster etcd add {name}`, or take it out of that group"));
        }
    }
}
