//! What keeps one node, or its control plane, from being upgraded.

use anyhow::{Context, Result};
use muster_cluster_node::binaries::Binary;
use muster_cluster_node::upgrade::{
    ManifestEdits, Setting, changed_kubelet_settings, edited_etcd_flags, removed_settings,
    unmet_requirements,
};
use muster_tasks::Script;

use super::cluster_state::ClusterState;
use super::host_plan::HostPlan;

impl HostPlan {
    /// The reasons why the node must not be upgraded. What is only worth knowing gets a warning.
    pub fn node_refusals(&self, cluster: &ClusterState) -> Vec<String> {
        let (config, place) = self.new_kubelet_config(cluster);
        let flags = self.state.kubelet_flags(self.target);
        let mut settings = Setting::of_config(config, place);
        for (name, value) in &flags {
            let place = "the kubelet's flags, and restart the kubelet";
            settings.extend(Setting::of_flag("kubelet", name, value, place));
        }
        let mut refusals = removed_settings(&settings, self.target);
        let runs_kubeadm = self.follows_kubeadm() || self.is_control_plane();
        let ignored = runs_kubeadm.then_some(self.kubeadm.ignored_checks.as_slice());
        refusals.extend(unmet_requirements(
            &self.worker.facts,
            config,
            &flags,
            ignored,
            self.target,
        ));

        let changed = changed_kubelet_settings(&self.state.kubelet_config, config);
        if !changed.is_empty() {
            self.host()
                .warn(format!("its kubelet gets the settings of {place}: {}", changed.join(", ")));
        }
        if self.new_kubelet_command().is_some() {
            let (program, _) = self.state.kubelet_command();
            if self.worker.membership.openyurt {
                refusals.push(format!(
                    "OpenYurt's drop-in starts {program}, which is not in bin_dir; run `muster edge \
                     revert` first"
                ));
            }
            self.host().warn(format!(
                "{program} stays as its package has it, and the kubelet runs from {} from now on",
                self.bin_dir()
            ));
        }
        refusals
    }

    /// The reasons why kubeadm must not rewrite its manifests.
    pub async fn control_plane_refusals(&self, cluster: &ClusterState) -> Result<Vec<String>> {
        // An earlier run has made this check, and its kubeadm may have written some manifests since.
        if self.state.is_kubeadm_unfinished() {
            return Ok(Vec::new());
        }
        let patches = self.state.patches().unwrap_or_default();
        let mut flags = self.edited_component_flags(&patches).await?;
        flags.extend(edited_etcd_flags(&self.state.etcd_manifest(), &cluster.config, &patches)?);
        let refusal = format!(
            "kubeadm would drop or reset flags that were edited in its manifests: {}. Put them in \
             extraArgs of the ConfigMap kube-system/kubeadm-config, or name the folder of their \
             patches in kubeadm_patches_dir",
            flags.join(", ")
        );
        Ok(Vec::from_iter((!flags.is_empty()).then_some(refusal)))
    }

    /// Edits other than of flags get a warning.
    async fn edited_component_flags(&self, patches: &str) -> Result<Vec<String>> {
        let Some(manifest) = self.state.manifests.first() else { return Ok(Vec::new()) };
        let version = format!("v{}", manifest.version);
        // A kubeadm writes the manifests of its own minor version, and of the one before.
        let can_compare = self.installed.version(Binary::Kubeadm).is_some_and(|kubeadm| {
            matches!(kubeadm.1.checked_sub(manifest.version.1), Some(0 | 1))
        });
        if !can_compare {
            self.host().warn(format!(
                "it has no kubeadm for {version}, so edits of its manifests cannot be found; any \
                 that the ConfigMap kube-system/kubeadm-config lacks will be lost"
            ));
            return Ok(Vec::new());
        }
        let script = Script::new(r#"field content; "$1" upgrade diff "$2""#)
            .env(&manifest.proxy_variables)
            .args([&self.installed.final_path(Binary::Kubeadm, self.bin_dir()), &version]);
        let found = self.host().target.read(script).await.context("kubeadm upgrade diff")?;
        let edits = ManifestEdits::in_diff(&found.text("content"), patches);
        for file in &edits.other_files {
            self.host().warn(format!(
                "kubeadm writes {file} anew, and keeps only those of its edits that are patches; \
                 `kubeadm upgrade diff {version}` shows them"
            ));
        }
        Ok(edits.flags)
    }
}
