//! Kubernetes's policy on version skew, applied to an upgrade.

use std::collections::BTreeMap;

use muster_cluster_api::Version;

use crate::binaries::Binary;

/// The reasons why the cluster cannot go to `target`. The maps hold the versions of the API servers
/// and of the kubelets, by the names of their Nodes.
pub fn version_refusals(
    target: Version,
    api_servers: &BTreeMap<String, Version>,
    kubelets: &BTreeMap<String, Version>,
) -> Vec<String> {
    let mut refusals = Vec::new();
    let newest = api_servers.iter().chain(kubelets).max_by_key(|(_, version)| **version);
    if let Some((node, version)) = newest.filter(|(_, version)| **version > target) {
        refusals.push(format!(
            "{node} runs {version}, so {target} is a downgrade, which Kubernetes does not support"
        ));
    }
    if let Some((node, oldest)) = api_servers.iter().min_by_key(|(_, version)| **version) {
        let next_minor = (oldest.0, oldest.1.saturating_add(1));
        if target.minor() > next_minor {
            refusals.push(format!(
                "the API server on {node} is {oldest}, and Kubernetes cannot skip a minor version; \
                 upgrade to {}.{} first",
                next_minor.0, next_minor.1
            ));
            return refusals;
        }
    }
    // A kubelet that is already too old for the API servers can only gain from the upgrade.
    if api_servers.values().all(|version| version.minor() == target.minor()) {
        return refusals;
    }
    let is_too_old = |version: Version| {
        version < target && Binary::Kubelet.incompatibility(version, target).is_some()
    };
    for (node, version) in kubelets.iter().filter(|(_, version)| is_too_old(**version)) {
        refusals.push(format!(
            "the kubelet on {node} is {version}, more than three minor versions behind {target}; \
             upgrade it to the control plane's present version first"
        ));
    }
    refusals
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusals(target: &str, api_servers: &[&str], kubelets: &[&str]) -> String {
        let named = |prefix: &str, versions: &[&str]| {
            let entry = |(index, version): (usize, &&str)| {
                (format!("{prefix}{}", index + 1), version.parse().unwrap())
            };
            versions.iter().enumerate().map(entry).collect()
        };
        let target = target.parse().unwrap();
        version_refusals(target, &named("cp", api_servers), &named("w", kubelets)).join("\n")
    }

    #[test]
    fn a_patch_the_next_minor_and_a_half_done_upgrade_are_allowed() {
        assert_eq!(refusals("1.33.9", &["1.33.4"], &["1.30.0"]), "");
        assert_eq!(refusals("1.34.3", &["1.33.4"], &["1.31.0", "1.33.4"]), "");
        assert_eq!(refusals("1.34.3", &["1.34.3", "1.33.4"], &["1.33.4"]), "");
        assert_eq!(refusals("1.34.3", &["1.34.3"], &["1.29.4"]), "");
    }

    #[test]
    fn each_forbidden_step_is_named_with_its_node() {
        for (target, api_servers, kubelets, expected) in [
            ("1.35.0", &["1.34.3", "1.33.4"][..], &["1.33.4"][..], "cp2 is 1.33.4"),
            ("1.35.0", &["1.33.4"], &["1.30.0"], "upgrade to 1.34 first"),
            ("2.0.0", &["1.33.4"], &["1.33.4"], "cannot skip"),
            ("1.33.3", &["1.33.4"], &["1.33.3"], "cp1 runs 1.33.4, so 1.33.3 is a downgrade"),
            ("1.33.4", &["1.33.4"], &["1.33.9"], "w1 runs 1.33.9"),
            ("1.34.3", &["1.33.4"], &["1.33.4", "1.30.3"], "the kubelet on w2 is 1.30.3"),
        ] {
            let found = refusals(target, api_servers, kubelets);
            assert!(found.contains(expected) && found.lines().count() == 1, "{found}");
        }
    }
}
