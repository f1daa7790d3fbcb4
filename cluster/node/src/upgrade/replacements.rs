//! Which of a node's binaries an upgrade replaces.

use anyhow::{Result, ensure};
use muster_cluster_api::Version;
use muster_inventory::HostVars;

use crate::binaries::{Binary, Installed};
use crate::settings::Read;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Replacement {
    pub binary: Binary,
    /// `None` if the binary is missing, or does not run.
    pub from: Option<Version>,
    pub to: Version,
}

/// The Kubernetes binaries follow `target`. The container runtime's follow the inventory, where that
/// names a version. `needs_kubeadm` is false for a node that joined without it.
pub fn replacements(
    installed: &Installed,
    vars: &HostVars,
    target: Version,
    needs_kubeadm: bool,
) -> Result<Vec<Replacement>> {
    let mut replacements = Vec::new();
    for binary in [Binary::Kubeadm, Binary::Kubectl, Binary::Kubelet] {
        let is_needed = binary == Binary::Kubelet || binary == Binary::Kubeadm && needs_kubeadm;
        let from = installed.version(binary);
        if from != Some(target) && (is_needed || from.is_some()) {
            replacements.push(Replacement { binary, from, to: target });
        }
    }
    let bin_dir = vars.absolute_path("bin_dir")?;
    for binary in [Binary::Containerd, Binary::Runc, Binary::Cni] {
        let variable = binary.version_variable();
        let stated = vars.filled(&variable)?.as_deref().and_then(Version::find);
        // Some builds of the CNI plugins report no version, so they could never be seen to be done.
        let Some((from, to)) =
            installed.version(binary).zip(stated).filter(|(from, to)| from != to)
        else {
            continue;
        };
        let name = binary.name();
        let origin = vars.name_with_origin(&variable);
        ensure!(
            to > from,
            "it has {name} {from}, and {origin} is {to}; an upgrade makes no downgrade, so correct \
             the inventory"
        );
        let path = installed.final_path(binary, &bin_dir);
        ensure!(
            binary == Binary::Cni || path.starts_with(&format!("{bin_dir}/")),
            "{origin} is {to}, but {path} is not in bin_dir, so its package manager must replace it"
        );
        replacements.push(Replacement { binary, from: Some(from), to });
    }
    Ok(replacements)
}

#[cfg(test)]
mod tests {
    use muster_cluster_api::yaml;
    use muster_tasks::Fields;

    use super::*;
    use crate::testing::vars;

    fn planned(variables: &str) -> String {
        let installed = Installed::parse(Fields::from([
            ("kubelet.path", "/usr/bin/kubelet"),
            ("kubelet.version", "Kubernetes v1.33.4"),
            ("containerd.path", "/usr/local/bin/containerd"),
            ("containerd.version", "containerd v1.7.24"),
            ("runc.path", "/usr/sbin/runc"),
            ("runc.version", "runc version 1.1.5"),
            ("cni.path", "/opt/cni/bin/loopback"),
            ("cni.version", "CNI bridge plugin version unknown"),
        ]));
        let vars = vars(yaml::read(&format!("{{bin_dir: /usr/local/bin, {variables}}}")).unwrap());
        match replacements(&installed, &vars, Version(1, 34, 3), true) {
            Ok(all) => Vec::from_iter(all.iter().map(|one| one.binary.name())).join(" "),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn the_runtime_changes_only_where_the_inventory_names_another_version() {
        assert_eq!(planned("runc_version: 1.1.5, cni_version: 1.9.1"), "kubeadm kubelet");
        assert_eq!(planned("containerd_version: 2.1.4"), "kubeadm kubelet containerd");
    }

    #[test]
    fn a_downgrade_and_a_package_s_runtime_are_refused() {
        assert!(planned("containerd_version: 1.7.2").contains("makes no downgrade"));
        assert!(planned("runc_version: v1.2.0").contains("/usr/sbin/runc is not in bin_dir"));
    }
}
