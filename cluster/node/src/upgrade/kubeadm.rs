//! The arguments of `kubeadm upgrade`.

use anyhow::Result;
use muster_cluster_api::{Version, each, text, yaml};
use muster_inventory::HostVars;
use serde_json::Value;

use crate::settings::Read;

/// The add-ons that kubeadm is to upgrade. It would overwrite one that something else installed.
#[derive(Clone, Copy, Default)]
pub struct KubeadmAddons {
    pub coredns: bool,
    pub kube_proxy: bool,
}

impl KubeadmAddons {
    /// The first release whose `kubeadm upgrade` can be told to skip an add-on. An older one
    /// overwrites each add-on whose ConfigMap exists.
    pub const SKIPPABLE_FROM: Version = Version(1, 32, 0);
}

/// What a host's variables ask of `kubeadm upgrade`.
pub struct KubeadmOptions {
    pub ignored_checks: Vec<String>,
    /// The folder of patches on the host.
    pub patches: Option<String>,
    renews_certificates: bool,
}

impl KubeadmOptions {
    pub fn read(vars: &HostVars) -> Result<Self> {
        // Up to kubespray 2.25 this is a map with a switch, and since then a list of patches.
        let stated: Value = vars.or_default("kubeadm_patches")?;
        let has_patches = stated["enabled"] == true || stated.get(0).is_some();
        let old_folder = stated["dest_dir"].as_str().map(str::to_owned);
        let default_folder = format!("{}/patches", vars.absolute_path("kube_config_dir")?);
        let implied = has_patches.then(|| old_folder.unwrap_or(default_folder));
        Ok(Self {
            ignored_checks: vars.or_default("kubeadm_ignore_preflight_errors")?,
            patches: vars.filled("kubeadm_patches_dir")?.or(implied),
            renews_certificates: vars.get("kubeadm_upgrade_auto_cert_renewal")?.unwrap_or(true),
        })
    }

    /// The arguments for a control-plane host. `is_first` is whether no other host has finished.
    pub fn for_control_plane(
        &self,
        target: Version,
        is_first: bool,
        addons: KubeadmAddons,
    ) -> Vec<String> {
        // muster has pulled the images that are needed and checks the cluster's health itself. These
        // two checks also want a pause image that no pod uses, which an offline cluster lacks.
        let mut ignored = vec!["ImagePull", "CreateJob"];
        let mut skipped = Vec::new();
        if !addons.coredns {
            ignored.extend(["CoreDNSUnsupportedPlugins", "CoreDNSMigration"]);
            skipped.push("addon/coredns");
        }
        if !addons.kube_proxy {
            skipped.push("addon/kube-proxy");
        }
        let mut arguments = match is_first {
            true => vec!["upgrade".into(), "apply".into(), "--yes".into(), format!("v{target}")],
            false => vec!["upgrade".into(), "node".into()],
        };
        arguments.push(format!("--certificate-renewal={}", self.renews_certificates));
        if target >= KubeadmAddons::SKIPPABLE_FROM && !skipped.is_empty() {
            arguments.push(format!("--skip-phases={}", skipped.join(",")));
        }
        arguments.extend(self.shared_flags(&ignored));
        arguments
    }

    pub fn for_worker(&self) -> Vec<String> {
        [vec!["upgrade".into(), "node".into()], self.shared_flags(&[])].concat()
    }

    fn shared_flags(&self, also_ignored: &[&str]) -> Vec<String> {
        let mut ignored = Vec::from_iter(self.ignored_checks.iter().map(String::as_str));
        // kubeadm refuses other names beside `all`.
        if !ignored.iter().any(|name| name.eq_ignore_ascii_case("all")) {
            ignored.extend(also_ignored);
        }
        let ignored = (!ignored.is_empty())
            .then(|| format!("--ignore-preflight-errors={}", ignored.join(",")));
        let patches = self.patches.as_ref().map(|folder| format!("--patches={folder}"));
        ignored.into_iter().chain(patches).collect()
    }
}

/// The names and values of the flags in a section of the ClusterConfiguration. They are a map up to
/// kubeadm's v1beta3, and a list since.
pub(super) fn extra_args(section: &Value) -> Vec<(&str, &str)> {
    let flags = &section["extraArgs"];
    let in_map = flags.as_object().into_iter().flatten();
    let in_map = in_map.map(|(name, value)| (name.as_str(), text(value)));
    let in_list = each(flags).map(|flag| (text(&flag["name"]), text(&flag["value"])));
    in_map.chain(in_list).collect()
}

/// The cluster's ClusterConfiguration at `target`, for `kubeadm config images list`.
pub fn image_list_config(cluster_config: &Value, target: Version) -> Result<String> {
    let mut config = cluster_config.as_object().cloned().unwrap_or_default();
    config.insert("kubernetesVersion".into(), format!("v{target}").into());
    yaml::write(&config.into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::vars;

    fn options(variables: &str) -> KubeadmOptions {
        KubeadmOptions::read(&vars(
            yaml::read(&format!("{{kube_config_dir: /etc/k, {variables}}}")).unwrap(),
        ))
        .unwrap()
    }

    #[test]
    fn an_add_on_that_is_not_kubeadm_s_is_skipped_where_kubeadm_can() {
        let addons = KubeadmAddons { coredns: false, kube_proxy: true };
        let arguments = |minor, is_first| {
            options("").for_control_plane(Version(1, minor, 3), is_first, addons).join(" ")
        };
        assert_eq!(
            arguments(32, true),
            "upgrade apply --yes v1.32.3 --certificate-renewal=true --skip-phases=addon/coredns \
             --ignore-preflight-errors=ImagePull,CreateJob,CoreDNSUnsupportedPlugins,CoreDNSMigration"
        );
        assert!(arguments(31, false).starts_with("upgrade node --certificate-renewal=true --ign"));
    }

    #[test]
    fn the_inventory_s_checks_and_patches_are_passed_on() {
        let all = options("kubeadm_ignore_preflight_errors: [all], kubeadm_patches: [{a: b}]");
        let arguments = all.for_control_plane(Version(1, 31, 0), false, KubeadmAddons::default());
        assert_eq!(arguments[3..], ["--ignore-preflight-errors=all", "--patches=/etc/k/patches"]);
        assert_eq!(options("kubeadm_patches: []").for_worker(), ["upgrade", "node"]);
        assert_eq!(options("kubeadm_patches_dir: /p").for_worker()[2], "--patches=/p");
    }
}
