//! What an upgrade needs to know of a node, beyond its binaries.

use anyhow::{Context, Result};
use muster_cluster_api::{Version, yaml};
use muster_tasks::{Fields, Script};
use serde_json::Value;

use super::manifest::{COMPONENTS, Manifest};
use crate::binaries::Binary;

/// Points the unit of a kubelet from a package at the new binary. The name sorts after kubeadm's
/// drop-in and a direct join's, and before OpenYurt's, which builds on it.
pub const KUBELET_DROP_IN: &str = "/etc/systemd/system/kubelet.service.d/30-muster-binary.conf";

/// The folder in which an upgrade keeps new and old binaries until the host is done. It is under
/// `bin_dir` so that a hard link can put a binary in place. Its name ends in its format's version.
pub fn work_folder(bin_dir: &str) -> String {
    format!("{bin_dir}/.muster-upgrade-1")
}

/// The folder for the verified files of one version of a binary.
pub fn staged_folder(bin_dir: &str, binary: Binary, version: Version) -> String {
    format!("{}/staged/{}-{version}", work_folder(bin_dir), binary.name())
}

pub struct HostState {
    found: Fields,
    /// Empty unless it is a control-plane host. Otherwise in the order of [`COMPONENTS`].
    pub manifests: Vec<Manifest>,
    /// The content of the kubelet's configuration file. It is null if that cannot be read.
    pub kubelet_config: Value,
}

impl HostState {
    /// `patches` is the folder of kubeadm's patches, if the inventory has any.
    pub fn probe(bin_dir: &str, patches: Option<&str>) -> Script {
        Script::new(include_str!("host_state.sh"))
            .var("FOLDER", work_folder(bin_dir))
            .var("PATCHES", patches.unwrap_or_default())
            .args(COMPONENTS)
    }

    pub fn parse(found: Fields, is_control_plane: bool) -> Result<Self> {
        let manifest = |component: &str| {
            let text = found.filled(&format!("file {component}")).context("it is missing");
            text.and_then(|text| Manifest::parse(&text))
                .with_context(|| format!("/etc/kubernetes/manifests/{component}.yaml"))
        };
        let components = COMPONENTS.into_iter().filter(|_| is_control_plane);
        let manifests = components.map(manifest).collect::<Result<_>>()?;
        let kubelet_config = yaml::read(&found.text("file kubelet-config")).unwrap_or_default();
        Ok(Self { found, manifests, kubelet_config })
    }

    /// Whether a run of kubeadm on this control-plane host has begun and not succeeded.
    pub fn is_kubeadm_unfinished(&self) -> bool {
        self.found.has("kubeadm-unfinished")
    }

    /// The manifest of a stacked etcd. It is empty if the host has none.
    pub fn etcd_manifest(&self) -> String {
        self.found.text("file etcd")
    }

    /// Whether the kubelet reads kubespray's files, and not those that kubeadm writes.
    pub fn has_kubespray_kubelet(&self) -> bool {
        self.found.has("kubespray")
    }

    /// The text of all of kubeadm's patches. `None` if the host lacks their folder.
    pub fn patches(&self) -> Option<String> {
        self.found.has("file patches").then(|| self.found.text("file patches"))
    }

    /// The flags of the running kubelet that `target` will be started with, as names and values.
    pub fn kubelet_flags(&self, target: Version) -> Vec<(String, String)> {
        /// The kubelet no longer has this flag in 1.35, and only that release's kubeadm removes it.
        const REMOVED_BY_KUBEADM: &str = "pod-infra-container-image";
        let mut flags: Vec<(String, String)> = Vec::new();
        for argument in self.found.text("kubelet-arguments").lines() {
            match (argument.strip_prefix("--"), flags.last_mut()) {
                (Some(flag), _) => {
                    let (name, value) = flag.split_once('=').unwrap_or((flag, ""));
                    flags.push((name.to_owned(), value.to_owned()));
                }
                (None, Some((_, value))) if value.is_empty() && !argument.starts_with('-') => {
                    argument.clone_into(value);
                }
                (None, _) => {}
            }
        }
        if target.minor() == (1, 35)
            && !self.has_kubespray_kubelet()
            && self.found.text("file kubeadm-flags").contains(REMOVED_BY_KUBEADM)
        {
            flags.retain(|(name, _)| name != REMOVED_BY_KUBEADM);
        }
        flags
    }

    /// The program that the kubelet's unit starts, and the rest of that line.
    pub fn kubelet_command(&self) -> (String, String) {
        let command = self.found.text("kubelet-command");
        let (program, arguments) =
            command.split_once(char::is_whitespace).unwrap_or((&command, ""));
        (program.to_owned(), arguments.trim().to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_kubeadm_1_35_is_trusted_to_remove_its_pause_flag() {
        let found = Fields::from([
            ("kubelet-arguments", "--config\n/c.yaml\n--pod-infra-container-image=p:3\n--x\n-v=2"),
            ("file kubeadm-flags", "KUBELET_KUBEADM_ARGS=\"--pod-infra-container-image=p:3\""),
        ]);
        let state = HostState::parse(found, false).unwrap();
        let flags = |minor| {
            let flags = state.kubelet_flags(Version(1, minor, 0));
            Vec::from_iter(flags.iter().map(|(name, value)| format!("{name}={value}"))).join(" ")
        };
        assert_eq!(flags(35), "config=/c.yaml x=");
        assert_eq!(flags(36), "config=/c.yaml pod-infra-container-image=p:3 x=");
    }

    #[test]
    fn a_control_plane_host_must_have_its_manifests() {
        let error = HostState::parse(Fields::default(), true).err().unwrap();
        let message = format!("{error:#}");
        assert_eq!(message, "/etc/kubernetes/manifests/kube-apiserver.yaml: it is missing");
    }
}
