//! Settings that change kubespray's workers in a way that muster does not implement.

use anyhow::Result;
use muster_inventory::HostVars;

use crate::settings::{Read, refusals_of};

/// Variables, each with the only values that it may have.
const CHOICES: [(&str, &[&str]); 7] = [
    ("kube_proxy_mode", &["ipvs", "iptables", "nftables"]),
    ("dns_mode", &["coredns", "coredns_dual", "manual", "none"]),
    ("resolvconf_mode", &["host_resolvconf", "docker_dns", "none"]),
    ("kubelet_cgroup_driver", &["systemd", "cgroupfs"]),
    ("kube_manifest_dir", &["/etc/kubernetes/manifests"]),
    ("containerd_cfg_dir", &["/etc/containerd"]),
    (
        "cri_socket",
        &["unix:///var/run/containerd/containerd.sock", "unix:///run/containerd/containerd.sock"],
    ),
];

/// Variables that are refused when they are true or not empty.
const FEATURES: [&str; 2] =
    ["containerd_base_runtime_specs", "containerd_default_base_runtime_spec_patch"];

/// This table is checked only for a joining host, because it affects nothing that is compared on a
/// joined node.
const PLUGINS: [(&str, &[&str]); 1] = [(
    "kube_network_plugin",
    &["calico", "cilium", "flannel", "kube-router", "kube-ovn", "custom_cni", "cni", "none"],
)];

pub fn refusals(vars: &HostVars, joining: bool) -> Result<Vec<String>> {
    let mut refusals = refusals_of(vars, &CHOICES, &FEATURES)?;
    if joining {
        refusals.extend(refusals_of(vars, &PLUGINS, &[])?);
    }
    let bin_dir = vars.absolute_path("bin_dir")?;
    for variable in ["containerd_bin_dir", "runc_bin_dir"] {
        if vars.filled(variable)?.is_some_and(|folder| folder.trim_end_matches('/') != bin_dir) {
            refusals.push(format!(
                "{} is not supported, unless it is bin_dir",
                vars.name_with_origin(variable)
            ));
        }
    }
    Ok(refusals)
}
