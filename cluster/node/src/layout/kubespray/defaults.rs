//! Defaults for the variables that an inventory may leave out: kubespray's own, overridden by what
//! is found in the cluster.

use anyhow::Result;
use muster_cluster_api::{Addons, Version};
use muster_inventory::{Map, Value, parse_yaml_map};
use serde_json::json;

use crate::cluster::{ClusterSpec, by_family};

/// The DaemonSet that identifies each network plugin.
const PLUGINS: [(&str, &str); 5] = [
    ("calico-node", "calico"),
    ("kube-flannel", "flannel"),
    ("kube-router", "kube-router"),
    ("kube-ovn-cni", "kube-ovn"),
    ("cilium", "cilium"),
];

pub fn defaults(cluster: &ClusterSpec, addons: &Addons, api_port: Option<u16>) -> Result<Map> {
    let mut defaults = parse_yaml_map(include_str!("defaults.yml"), "kubespray's defaults")?;
    let kubeadm = &cluster.kubeadm;
    let networking = &cluster.kubeadm.networking;
    let services = networking.subnets();
    let pods = by_family(&networking.pod_subnet);
    let runs = |name: &str| addons.daemon_sets.contains_key(name);
    let plugin = PLUGINS.iter().find(|(name, _)| runs(name)).map_or("cni", |(_, plugin)| plugin);
    let calico = addons
        .daemon_sets
        .get("calico-node")
        .and_then(|image| Version::find(image.rsplit(':').next()?));
    let port = api_port.or(cluster.endpoint.port()).unwrap_or(6443);
    let from_cluster = json!({
        "cluster_name": networking.dns_domain.as_deref().unwrap_or("cluster.local"),
        "kube_cert_dir": kubeadm.certificates_dir.trim_end_matches('/'),
        "ipv4_stack": services.0.is_some(),
        "ipv6_stack": services.1.is_some(),
        "kube_service_addresses": services.0,
        "kube_service_addresses_ipv6": services.1,
        "kube_pods_subnet": pods.0,
        "kube_pods_subnet_ipv6": pods.1,
        "kube_apiserver_port": port,
        "kube_apiserver_node_port_range": kubeadm.api_server_flag("service-node-port-range"),
        "etcd_deployment_type": if kubeadm.etcd["external"].is_null() { "kubeadm" } else { "host" },
        "kube_network_plugin": plugin,
        "cilium_deploy_additionally": runs("cilium") && plugin != "cilium",
        "cilium_identity_allocation_mode": addons.cilium_identities,
        "calico_datastore": addons.calico_etcd_endpoints.as_ref().map(|_| "etcd"),
        "calico_version": calico.map(|version| version.to_string()),
        "etcd_access_addresses": addons.calico_etcd_endpoints,
        "kube_proxy_mode": addons.proxy_mode,
        "enable_nodelocaldns": runs("nodelocaldns"),
    });
    let entries = from_cluster.as_object().into_iter().flatten();
    for (name, value) in entries.filter(|(_, value)| !value.is_null()) {
        // Values from the cluster are marked unsafe, so that they are never evaluated as templates.
        defaults.insert(name.as_str().into(), Value::from_json(value.clone()).into_unsafe());
    }
    Ok(defaults)
}
