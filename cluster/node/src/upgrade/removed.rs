//! The flags, feature gates and APIs that a release of Kubernetes no longer has.
//!
//! `removed.tsv` lists what makes a component refuse to start. The rows for 1.30 to 1.34 were checked
//! against those releases' binaries, and the others come from release notes.

use std::collections::BTreeSet;

use muster_cluster_api::Version;
use serde_json::Value;

use super::kubeadm::extra_args;

const TABLE: &str = include_str!("removed.tsv");
const FEATURE_GATE: &str = "feature-gate";

/// A flag, feature gate or admission plugin that is in use.
#[derive(Debug)]
pub struct Setting {
    /// As in the table. For a flag it is the component's name.
    kind: &'static str,
    name: String,
    /// Where it is set, for messages.
    place: String,
}

impl Setting {
    /// The flag itself, and the gates or plugins that its value names.
    pub fn of_flag(component: &'static str, name: &str, value: &str, place: &str) -> Vec<Self> {
        let setting = |kind, name: &str| Self { kind, name: name.into(), place: place.into() };
        let items = value.split(',').map(|item| item.split('=').next().unwrap_or_default().trim());
        match name {
            // A gate may have a component's prefix, as in `kube:Name=true`.
            "feature-gates" => {
                items.map(|gate| setting(FEATURE_GATE, gate.trim_start_matches("kube:"))).collect()
            }
            "enable-admission-plugins" | "disable-admission-plugins" => {
                items.map(|plugin| setting("admission-plugin", plugin)).collect()
            }
            _ => vec![setting(component, name)],
        }
    }

    /// The feature gates in a kubelet's or kube-proxy's configuration.
    pub fn of_config(config: &Value, place: &str) -> Vec<Self> {
        Self::of_gates(FEATURE_GATE, config, place)
    }

    fn of_gates(kind: &'static str, config: &Value, place: &str) -> Vec<Self> {
        let gates = config["featureGates"].as_object().into_iter().flatten();
        gates.map(|(name, _)| Self { kind, name: name.clone(), place: place.into() }).collect()
    }

    /// What kubeadm's ClusterConfiguration sets, for itself and for the control plane.
    pub fn of_cluster(config: &Value) -> Vec<Self> {
        const PLACE: &str = "the ConfigMap kube-system/kubeadm-config";
        let mut settings = Self::of_gates("kubeadm-feature-gate", config, PLACE);
        let sections = ["apiServer", "controllerManager", "scheduler"];
        for (section, component) in sections.into_iter().zip(super::COMPONENTS) {
            let place = format!("{section}.extraArgs of {PLACE}");
            for (name, value) in extra_args(&config[section]) {
                settings.extend(Self::of_flag(component, name, value, &place));
            }
        }
        settings
    }

    /// The release that removed it, if one did.
    fn removed_in(&self) -> Option<Version> {
        let row_end = format!("\t{}\t{}", self.kind, self.name);
        let release = TABLE.lines().find_map(|row| row.strip_suffix(&row_end))?;
        Version::find(&format!("{release}.0"))
    }

    fn title(&self) -> String {
        match self.kind {
            FEATURE_GATE => format!("the feature gate {}", self.name),
            "kubeadm-feature-gate" => format!("kubeadm's feature gate {}", self.name),
            "admission-plugin" => format!("the admission plugin {}", self.name),
            component => format!("{component}'s flag --{}", self.name),
        }
    }
}

/// A message for each of `settings` that Kubernetes `target` no longer has.
pub fn removed_settings(settings: &[Setting], target: Version) -> Vec<String> {
    let message = |setting: &Setting| {
        let Version(major, minor, _) = setting.removed_in().filter(|release| *release <= target)?;
        Some(format!(
            "Kubernetes {major}.{minor} removed {}; take it out of {}",
            setting.title(),
            setting.place
        ))
    };
    settings.iter().filter_map(message).collect()
}

/// The APIs that `target` no longer serves, and that clients have used since an API server started.
/// `metrics` is that server's `/metrics`.
pub fn deprecated_apis(metrics: &str, target: Version) -> BTreeSet<String> {
    let api_in = |line: &str| {
        let labels = line.strip_prefix("apiserver_requested_deprecated_apis{")?;
        let label = |name: &str| {
            let prefix = format!("{name}=\"");
            labels.split(',').find_map(|pair| pair.strip_prefix(&prefix)?.split('"').next())
        };
        let release = label("removed_release")?;
        Version::find(&format!("{release}.0")).filter(|release| *release <= target)?;
        let group = label("group").filter(|group| !group.is_empty());
        let group = group.map(|group| format!("{group}/")).unwrap_or_default();
        Some(format!("{} of {group}{}", label("resource")?, label("version")?))
    };
    metrics.lines().filter_map(api_in).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_row_has_a_release_and_is_the_only_one_for_its_name() {
        let rows = Vec::from_iter(TABLE.lines().skip(1).map(|row| row.split_once('\t').unwrap()));
        assert!(rows.iter().all(|(release, _)| Version::find(&format!("{release}.0")).is_some()));
        assert_eq!(BTreeSet::from_iter(rows.iter().map(|(_, name)| name)).len(), rows.len());
    }

    #[test]
    fn removals_are_found_in_both_of_kubeadm_s_formats_and_only_from_their_release() {
        let gates = "kube:CSIInlineVolume=true,Unheard=false";
        let formats = [
            json!({ "feature-gates": gates, "enable-admission-plugins": "SecurityContextDeny" }),
            json!([
                { "name": "feature-gates", "value": gates },
                { "name": "enable-admission-plugins", "value": "SecurityContextDeny" },
            ]),
        ];
        for flags in formats {
            let settings = Setting::of_cluster(&json!({ "apiServer": { "extraArgs": flags } }));
            let found = removed_settings(&settings, Version(1, 30, 0));
            assert!(found[0].starts_with("Kubernetes 1.27 removed the feature gate CSIInline"));
            assert!(found[1].contains("plugin SecurityContextDeny; take it out of apiServer."));
            assert_eq!(found.len(), 2);
            assert_eq!(removed_settings(&settings, Version(1, 29, 9)).len(), 1);
        }
    }

    #[test]
    fn a_flag_counts_only_for_its_own_component() {
        let found = |component| {
            let settings = Setting::of_flag(component, "pod-infra-container-image", "x", "a file");
            removed_settings(&settings, Version(1, 35, 0)).len()
        };
        assert_eq!([found("kubelet"), found("kube-scheduler")], [1, 0]);
    }

    #[test]
    fn only_apis_that_the_target_has_removed_are_reported() {
        let line = |group: &str, release: &str| {
            format!(
                "apiserver_requested_deprecated_apis{{group=\"{group}\",removed_release=\
                 \"{release}\",resource=\"things\",subresource=\"\",version=\"v1beta3\"}} 1\n"
            )
        };
        let metrics = line("a.io", "1.32") + &line("b.io", "1.33") + &line("", "");
        let found = deprecated_apis(&metrics, Version(1, 32, 3));
        assert_eq!(Vec::from_iter(found), ["things of a.io/v1beta3"]);
    }
}
