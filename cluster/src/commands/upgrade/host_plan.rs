//! What an upgrade does to one node.

use anyhow::{Context, Result};
use muster_cluster_api::{Node, Version};
use muster_cluster_node::binaries::{Binary, Installed};
use muster_cluster_node::desired::DesiredState;
use muster_cluster_node::rollout_record::Progress;
use muster_cluster_node::upgrade::{
    HostState, KubeadmOptions, Replacement, replacements, staged_folder,
};
use muster_runner::Host;
use serde_json::Value;

use super::cluster_state::ClusterState;
use crate::observe::{Snapshot, Worker, desired_state, read_binaries};

/// The command name under which the rollout is recorded on Nodes.
pub const COMMAND: &str = "upgrade";

pub struct HostPlan {
    pub worker: Worker,
    pub desired: DesiredState,
    pub installed: Installed,
    pub state: HostState,
    pub kubeadm: KubeadmOptions,
    pub node: Node,
    pub target: Version,
    pub replacements: Vec<Replacement>,
    /// How far an earlier run got with this node, if it did not finish.
    pub unfinished: Option<Progress>,
}

impl HostPlan {
    /// `worker` must be joined. The snapshot's version is the target.
    pub async fn read(
        snapshot: &Snapshot<'_>,
        cluster: &ClusterState,
        worker: Worker,
    ) -> Result<Self> {
        let target = snapshot.cluster.spec.version;
        let node = cluster.nodes.get(&worker.name).context("its Node is gone")?.clone();
        let desired = desired_state(snapshot, &worker, None)?;
        let bin_dir = &desired.settings.bin_dir;
        let mut kubeadm = KubeadmOptions::read(&worker.vars)?;
        let installed = read_binaries(&worker.host.target, bin_dir, false).await?;
        let probe = HostState::probe(bin_dir, kubeadm.patches.as_deref());
        let found = worker.host.target.read(probe).await?;
        let state = HostState::parse(found, worker.is_control_plane(snapshot))?;
        kubeadm.patches.take_if(|_| state.patches().is_none());
        let replacements = replacements(&installed, &worker.vars, target, !worker.is_direct())?;
        let unfinished = Progress::of(&node, COMMAND)?;
        Ok(Self {
            worker,
            desired,
            installed,
            state,
            kubeadm,
            node,
            target,
            replacements,
            unfinished,
        })
    }

    pub fn host(&self) -> &Host {
        &self.worker.host
    }

    pub fn bin_dir(&self) -> &str {
        &self.desired.settings.bin_dir
    }

    pub fn is_control_plane(&self) -> bool {
        !self.state.manifests.is_empty()
    }

    /// The oldest version among the components of its control plane. `None` for a worker.
    pub fn control_plane_version(&self) -> Option<Version> {
        self.state.manifests.iter().map(|manifest| manifest.version).min()
    }

    pub fn needs_control_plane_upgrade(&self) -> bool {
        self.control_plane_version().is_some_and(|version| version != self.target)
            || self.state.is_kubeadm_unfinished()
    }

    pub fn needs_node_upgrade(&self) -> bool {
        !self.replacements.is_empty() || self.unfinished.is_some() || self.needs_drain()
    }

    /// Whether its services restart. They do not if only kubeadm or kubectl is replaced, or if all
    /// that an earlier run left is to wait for pods.
    pub fn needs_drain(&self) -> bool {
        let is_service = |replacement: &Replacement| {
            !matches!(replacement.binary, Binary::Kubeadm | Binary::Kubectl)
        };
        self.node.kubelet != Some(self.target)
            || self.replacements.iter().any(is_service)
            || self.unfinished.as_ref().is_some_and(|progress| progress.needs_cordon)
    }

    pub fn replaces(&self, binary: Binary) -> bool {
        self.replacements.iter().any(|replacement| replacement.binary == binary)
    }

    /// The path from which the new version of a Kubernetes binary can be run once it is staged.
    pub fn new_binary(&self, binary: Binary) -> String {
        if !self.replaces(binary) {
            return self.installed.final_path(binary, self.bin_dir());
        }
        format!("{}/{}", staged_folder(self.bin_dir(), binary, self.target), binary.name())
    }

    /// Whether kubeadm writes its kubelet's configuration from the cluster's.
    pub fn follows_kubeadm(&self) -> bool {
        !self.worker.is_direct() && !self.state.has_kubespray_kubelet()
    }

    /// The configuration that the new kubelet gets, and where that is kept.
    pub fn new_kubelet_config<'c>(
        &'c self,
        cluster: &'c ClusterState,
    ) -> (&'c Value, &'static str) {
        match self.follows_kubeadm() {
            true => (&cluster.kubelet_config, "the ConfigMap kube-system/kubelet-config"),
            false => (&self.state.kubelet_config, "the kubelet's configuration file"),
        }
    }

    /// The command with which the kubelet's unit must start the new binary. `None` if it does that
    /// already, as it does unless a package installed the kubelet.
    pub fn new_kubelet_command(&self) -> Option<String> {
        let (program, arguments) = self.state.kubelet_command();
        let new_program = match self.replaces(Binary::Kubelet) {
            true => format!("{}/kubelet", self.bin_dir()),
            false => self.installed.path(Binary::Kubelet)?,
        };
        let starts_another = program != new_program && program.ends_with("/kubelet");
        starts_another.then(|| format!("{new_program} {arguments}"))
    }
}
