//! The inputs from which a blueprint is built.

use muster_cluster_api::Version;
use muster_inventory::HostVars;

use crate::binaries::Installed;
use crate::containerd::{self, LiveState};
use crate::desired::DesiredState;
use crate::direct;
use crate::host::ObservedHost;
use crate::settings::NodeSettings;
use crate::view::ClusterView;

/// What is known of a host that is about to join.
#[derive(Clone, Copy)]
pub struct InstallState<'a> {
    pub installed: &'a Installed,
    pub containerd: &'a LiveState,
    /// The version that is on the host, or else the one that will be installed.
    pub containerd_version: Version,
    /// The kubelet's unit and its drop-ins; empty if there is none.
    pub kubelet_unit: &'a str,
    /// Whether archives will be unpacked on the host.
    pub unpacks: bool,
    /// Whether the host downloads the binaries itself.
    pub downloads: bool,
    /// `Some` if the host joins without kubeadm.
    pub direct: Option<&'a direct::Setup>,
}

/// Everything that is needed to build a part of a blueprint.
#[derive(Clone, Copy)]
pub struct LayoutContext<'a> {
    pub view: &'a dyn ClusterView,
    pub worker: &'a ObservedHost,
    pub vars: &'a HostVars,
    pub settings: &'a NodeSettings,
    pub containerd: &'a containerd::Settings,
    pub containerd_version: Version,
    /// `None` for a joined node.
    pub install_state: Option<InstallState<'a>>,
}

impl<'a> LayoutContext<'a> {
    pub fn new(
        desired: &'a DesiredState,
        view: &'a dyn ClusterView,
        worker: &'a ObservedHost,
        install_state: Option<InstallState<'a>>,
    ) -> Self {
        let DesiredState { vars, settings, containerd, upcoming_containerd } = desired;
        let upcoming = install_state
            .map(|install_state| install_state.containerd_version)
            .or(*upcoming_containerd);
        let running = || worker.node(view)?.containerd;
        let containerd_version = upcoming.or_else(running).unwrap_or(Version(1, 7, 0));
        Self { view, worker, vars, settings, containerd, containerd_version, install_state }
    }

    pub fn is_joined(&self) -> bool {
        self.install_state.is_none()
    }

    /// Returns a file's text if the node has joined. For a joining node it returns `None`, because
    /// that node's files are written from scratch.
    pub fn joined_node_file(&self, path: &str) -> Option<&str> {
        self.worker.installation.file(path).filter(|_| self.is_joined())
    }
}
