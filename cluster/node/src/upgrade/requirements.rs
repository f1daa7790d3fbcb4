//! What the new release needs of a node, and what it changes in the kubelet's configuration.

use muster_cluster_api::Version;
use muster_tasks::Facts;
use serde_json::Value;

use crate::kernel::kubeadm_refusals;

/// The reasons why the kubelet or kubeadm of `target` would refuse the host. `kubelet_config` is the
/// configuration that the new kubelet gets. `ignored_checks` is `None` if kubeadm does not run there.
pub fn unmet_requirements(
    facts: &Facts,
    kubelet_config: &Value,
    kubelet_flags: &[(String, String)],
    ignored_checks: Option<&[String]>,
    target: Version,
) -> Vec<String> {
    let by_flag = kubelet_flags.iter().rfind(|(name, _)| name == "fail-cgroupv1");
    let stated = by_flag.map(|(_, value)| value != "false");
    let stated = stated.or(kubelet_config["failCgroupV1"].as_bool());
    if !facts.cgroup_v2 && stated.unwrap_or(target >= Version(1, 35, 0)) {
        return vec![format!(
            "it uses cgroup v1, which the kubelet {target} refuses; move it to cgroup v2, or set \
             failCgroupV1: false in the kubelet's configuration"
        )];
    }
    // `kubeadm upgrade` verifies the system only from 1.35.
    let ignored_checks = ignored_checks.filter(|_| target >= Version(1, 35, 0));
    ignored_checks.map(|ignored| kubeadm_refusals(facts, target, ignored)).unwrap_or_default()
}

/// The settings in a node's own file that kubeadm will replace with those of the cluster's ConfigMap,
/// each as `name: old -> new`.
pub fn changed_kubelet_settings(own: &Value, cluster: &Value) -> Vec<String> {
    /// kubeadm sets these for each host, or their text may hold the defaults of another release.
    const SET_BY_KUBEADM: [&str; 3] = ["containerRuntimeEndpoint", "resolvConf", "logging"];
    let is_unset = |value: &Value| ["{}", "\"\"", "\"0s\"", "0"].contains(&&*value.to_string());
    let change = |(name, value): (&String, &Value)| {
        let new = &cluster[name];
        let is_changed = value != new && !is_unset(value) && !SET_BY_KUBEADM.contains(&&**name);
        let new = if new.is_null() { "its default".into() } else { new.to_string() };
        is_changed.then(|| format!("{name}: {value} -> {new}"))
    };
    own.as_object().into_iter().flatten().filter_map(change).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn cgroup_v1_is_refused_from_1_35_unless_both_the_kubelet_and_kubeadm_allow_it() {
        let unmet = |minor, cgroup_v2, config: Value, ignored: Option<&[String]>| {
            let facts = Facts { cgroup_v2, ..Facts::default() };
            unmet_requirements(&facts, &config, &[], ignored, Version(1, minor, 0)).concat()
        };
        let allowed = || json!({ "failCgroupV1": false });
        assert_eq!(unmet(34, false, json!({}), Some(&[])), "");
        assert_eq!(unmet(35, true, json!({}), Some(&[])), "");
        assert!(unmet(35, false, json!({}), None).contains("which the kubelet 1.35.0 refuses"));
        assert_eq!(unmet(35, false, allowed(), None), "");
        assert!(unmet(35, false, allowed(), Some(&[])).contains("which kubeadm 1.35.0 refuses"));
        assert_eq!(unmet(35, false, allowed(), Some(&["SystemVerification".into()])), "");
    }

    #[test]
    fn only_a_node_s_own_settings_count_as_changed() {
        let own = json!({
            "maxPods": 200, "podPidsLimit": 9, "syncFrequency": "0s", "resolvConf": "/run/r",
            "cgroupDriver": "systemd",
        });
        let cluster = json!({ "maxPods": 110, "cgroupDriver": "systemd", "memorySwap": {} });
        assert_eq!(
            changed_kubelet_settings(&own, &cluster),
            ["maxPods: 200 -> 110", "podPidsLimit: 9 -> its default"]
        );
    }
}
