//! Which version of each binary a worker gets.

use anyhow::Result;
use muster_cluster_api::Version;
use muster_inventory::{HostVars, Map};

use super::catalogue::Binary;
use super::installed::Installed;
use crate::settings::{Read, map_of};
use crate::view::ClusterView;

/// Gives every version variable a value, so that URLs which refer to them work. The cluster's
/// version of Kubernetes overrules the inventory's.
pub fn with_versions(
    vars: &HostVars,
    view: &dyn ClusterView,
    reference: Option<&Installed>,
) -> Result<HostVars> {
    let cluster = view.spec();
    // Up to kubespray 2.27 versions began with a v, and the URLs of such an inventory expect it.
    let prefix = if vars.filled("kube_version")?.is_some_and(|version| version.starts_with('v')) {
        "v"
    } else {
        ""
    };
    let mut defaults = Map::default();
    for binary in Binary::ALL.into_iter().filter(|binary| !binary.is_kubernetes()) {
        let containerd_of_nodes = || view.nodes().values().filter_map(|node| node.containerd).max();
        let calico_version = || Version::find(&vars.filled("calico_version").ok()??);
        let version = calico_version()
            .filter(|_| binary == Binary::Calicoctl)
            .or(reference.and_then(|reference| reference.version(binary)))
            .or_else(|| containerd_of_nodes().filter(|_| binary == Binary::Containerd))
            .filter(|version| binary.incompatibility(*version, cluster.version).is_none())
            .unwrap_or(binary.default_version(cluster.version));
        let prefix =
            if matches!(binary, Binary::Containerd | Binary::Nerdctl) { "" } else { prefix };
        defaults.insert(
            binary.version_variable().as_str().into(),
            format!("{prefix}{version}").as_str().into(),
        );
    }
    let repository = cluster.kubeadm.image_repository.as_deref().unwrap_or("registry.k8s.io");
    defaults
        .insert("kube_image_repo".into(), muster_inventory::Value::from(repository).into_unsafe());
    let Version(major, minor, _) = cluster.version;
    Ok(vars.with_defaults(defaults).with_overrides(map_of([
        ("kube_version", format!("{prefix}{}", cluster.version).into()),
        ("kube_major_version", format!("{prefix}{major}.{minor}").into()),
    ])))
}
