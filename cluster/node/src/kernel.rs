//! What kubeadm, containerd, kube-proxy and the network plugin need of a joining host's kernel.

use muster_cluster_api::{Addons, Version};
use muster_tasks::Facts;

/// The kernel modules that kube-proxy's rules use in the iptables and ipvs modes.
pub const IPTABLES_MODULES: [&str; 3] = ["nf_conntrack", "xt_conntrack", "xt_comment"];
const NFTABLES_MODULES: [&str; 2] = ["nf_conntrack", "nf_tables"];
pub const IPVS_MODULES: [&str; 2] = ["ip_vs", "ip_set"];

/// The DaemonSets of network plugins that put pods on a Linux bridge, and of those that do not.
const BRIDGED_PLUGINS: [&str; 2] = ["kube-flannel", "kube-router"];
const UNBRIDGED_PLUGINS: [&str; 3] = ["calico-node", "cilium", "kube-ovn-cni"];

/// Predicts what kubeadm's check `SystemVerification` would refuse. kubeadm itself runs it only
/// after the host has been changed.
pub fn kubeadm_refusals(facts: &Facts, kubernetes: Version, ignored: &[String]) -> Vec<String> {
    const REMEDY: &str =
        "kubeadm_ignore_preflight_errors: [SystemVerification] goes on all the same";
    let skips_verification =
        |name: &String| ["all", "systemverification"].contains(&name.to_lowercase().as_str());
    if ignored.iter().any(skips_verification) {
        return Vec::new();
    }
    let oldest_kernel = match kubernetes.minor() {
        (1, ..=31) => Some(Version(3, 10, 0)),
        (1, 32 | 33) => Some(Version(4, 19, 0)),
        // From 1.34 an old kernel is only a warning.
        _ => None,
    };
    let mut errors = Vec::new();
    if let Some(oldest) = oldest_kernel.filter(|oldest| is_older(facts, *oldest)) {
        let kernel = &facts.kernel;
        errors.push(format!(
            "its kernel is {kernel}, and kubeadm {kubernetes} needs {oldest}; {REMEDY}"
        ));
    }
    // kubeadm does not look at the kubelet's failCgroupV1.
    if !facts.cgroup_v2 && kubernetes >= Version(1, 35, 0) {
        errors.push(format!(
            "it uses cgroup v1, which kubeadm {kubernetes} refuses; with failCgroupV1 off, {REMEDY}"
        ));
    }
    errors
}

pub fn is_older(facts: &Facts, oldest: Version) -> bool {
    Version::find(&facts.kernel).is_some_and(|kernel| kernel < oldest)
}

/// The modules that each part of a node needs.
pub fn needed_modules<'a>(
    addons: &Addons,
    snapshotter: Option<&str>,
    ipvs_schedulers: &'a [String],
) -> Vec<(&'static str, Vec<&'a str>)> {
    let mut needs = Vec::new();
    if snapshotter.is_none_or(|name| name == "overlayfs") {
        needs.push(("containerd", vec!["overlay"]));
    }
    match addons.proxy_mode.as_deref() {
        None => {}
        Some("nftables") => needs.push(("kube-proxy", NFTABLES_MODULES.into())),
        Some("ipvs") => {
            let mut modules = [&IPTABLES_MODULES[..], &IPVS_MODULES].concat();
            let schedulers = ipvs_schedulers.iter().map(String::as_str);
            modules.extend(schedulers.filter(|module| !IPVS_MODULES.contains(module)));
            needs.push(("kube-proxy", modules));
        }
        Some(_) => needs.push(("kube-proxy", IPTABLES_MODULES.into())),
    }
    let runs_any = |names: &[&str]| names.iter().any(|name| addons.daemon_sets.contains_key(*name));
    // Without br_netfilter, traffic between pods on one bridge misses kube-proxy's rules.
    if runs_any(&BRIDGED_PLUGINS) || addons.proxy_mode.is_some() && !runs_any(&UNBRIDGED_PLUGINS) {
        needs.push(("the pod network", vec!["br_netfilter"]));
    }
    needs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kubeadm_s_refusals_follow_its_version() {
        const EL8: &str = "4.18.0-553.el8_10.x86_64";
        for (kernel, cgroup_v2, minor, ignored, expected) in [
            (EL8, false, 31, "", ""),
            (EL8, false, 32, "", "needs 4.19.0"),
            (EL8, true, 33, "Swap", "needs 4.19.0"),
            (EL8, false, 33, "systemVerification", ""),
            (EL8, false, 34, "", ""),
            ("4.19.0-27-amd64", false, 32, "", ""),
            ("5.14.0-585.el9.x86_64", false, 35, "", "cgroup v1"),
            ("5.14.0-585.el9.x86_64", false, 35, "all", ""),
            ("5.14.0-585.el9.x86_64", true, 35, "", ""),
        ] {
            let facts = Facts { kernel: kernel.into(), cgroup_v2, ..Facts::default() };
            let errors = kubeadm_refusals(&facts, Version(1, minor, 0), &[ignored.into()]);
            assert_eq!(errors.len(), usize::from(!expected.is_empty()), "{kernel} {minor}");
            assert!(errors.concat().contains(expected), "{errors:?}");
        }
    }

    #[test]
    fn only_what_the_cluster_uses_is_needed() {
        let needed = |mode: Option<&str>, plugin: &str, snapshotter| {
            let addons = Addons {
                daemon_sets: [(plugin.to_owned(), String::new())].into(),
                proxy_mode: mode.map(Into::into),
                ..Addons::default()
            };
            let schedulers = ["ip_vs".into(), "ip_vs_rr".into()];
            let needs = needed_modules(&addons, snapshotter, &schedulers);
            needs.into_iter().flat_map(|(_, modules)| modules).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(needed(None, "cilium", None), "overlay");
        assert_eq!(needed(None, "kube-router", Some("zfs")), "br_netfilter");
        assert_eq!(needed(Some("nftables"), "calico-node", None), "overlay nf_conntrack nf_tables");
        assert_eq!(
            needed(Some("iptables"), "other", Some("overlayfs")),
            "overlay nf_conntrack xt_conntrack xt_comment br_netfilter"
        );
        assert_eq!(
            needed(Some("ipvs"), "calico-node", Some("native")),
            "nf_conntrack xt_conntrack xt_comment ip_vs ip_set ip_vs_rr"
        );
    }
}
