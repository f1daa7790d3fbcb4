//! How a joined node differs from the inventory.

use anyhow::{Result, ensure};
use muster_cluster_api::{Node, Version};
use muster_cluster_node::binaries::Binary;
use muster_cluster_node::labels_and_taints::LabelTaintDiff;
use muster_cluster_node::layout::{self, Blueprint, WorkerSpec};
use muster_cluster_node::rollout_record::{Progress, unfinished_commands};
use muster_cluster_node::settings::Read;
use muster_tasks::Changes;

use super::blueprint::{build_blueprint, worker_spec};
use super::openyurt::openyurt_differences;
use super::snapshot::Snapshot;
use super::worker::Worker;

pub struct Drift {
    /// All of the drift, described as the changes that would fix it.
    pub changes: Changes,
    pub labels_and_taints: LabelTaintDiff,
    /// The binaries whose version differs from the one in the inventory.
    pub binaries: Vec<Binary>,
    /// Differences that muster reports but does not fix.
    pub unfixable: Vec<String>,
    /// The configuration to apply to the host. `None` if the host itself has not drifted.
    pub host_plan: Option<(WorkerSpec, Blueprint)>,
    /// How far an earlier `--fix-drift` got, if it did not finish.
    pub unfinished: Option<Progress>,
}

impl Drift {
    /// The command name under which a drift rollout is recorded on Nodes.
    pub const COMMAND: &str = "scale --fix-drift";

    /// Compares a joined node with the inventory. For a control-plane host, or one that kops made,
    /// only the Node object is compared, since muster does not manage the host's files.
    pub async fn find(snapshot: &Snapshot<'_>, worker: &Worker) -> Result<Self> {
        let labels_and_taints = LabelTaintDiff::find(&worker.vars, worker.node(snapshot))?;
        let mut drift = Self {
            changes: Changes::default(),
            labels_and_taints,
            binaries: Vec::new(),
            unfixable: Vec::new(),
            host_plan: None,
            unfinished: None,
        };
        if let Some(node) = worker.node(snapshot) {
            drift.find_unfinished_rollouts(node)?;
        }
        if !worker.is_control_plane(snapshot) && !worker.membership.by_kops {
            if snapshot.cluster.spec.is_kubespray() {
                let refusals = layout::refusals(&worker.vars, false)?;
                ensure!(refusals.is_empty(), refusals.join("; "));
            }
            drift.compare_versions(snapshot, worker)?;
            drift.unfixable.extend(openyurt_differences(snapshot, worker).await?);
            let mut spec = worker_spec(snapshot, worker, None).await?;
            spec.desired.upcoming_containerd = drift.new_containerd_version(worker)?;
            let blueprint = build_blueprint(&spec, snapshot, worker, None).await?;
            drift.changes.append(worker.host.target.differences(&blueprint.modules()).await?);
            drift.host_plan = (!drift.changes.is_empty()).then_some((spec, blueprint));
        }
        drift.changes.summaries.extend(drift.labels_and_taints.summaries());
        drift.changes.summaries.extend(drift.unfixable.clone());
        Ok(drift)
    }

    fn find_unfinished_rollouts(&mut self, node: &Node) -> Result<()> {
        self.unfinished = Progress::of(node, Self::COMMAND)?;
        for command in unfinished_commands(node)? {
            if command == Self::COMMAND {
                self.changes
                    .summaries
                    .push("finish the change that an earlier --fix-drift began".into());
            } else {
                self.unfixable.push(format!(
                    "`muster {command}` began a change here; run it again to finish"
                ));
            }
        }
        Ok(())
    }

    /// The containerd version that is about to be installed, if any. containerd's configuration
    /// must suit that version and not the running one.
    fn new_containerd_version(&self, worker: &Worker) -> Result<Option<Version>> {
        let configured =
            worker.vars.filled("containerd_version")?.as_deref().and_then(Version::find);
        Ok(configured.filter(|_| self.binaries.contains(&Binary::Containerd)))
    }

    fn compare_versions(&mut self, snapshot: &Snapshot<'_>, worker: &Worker) -> Result<()> {
        let node = worker.node(snapshot);
        if let Some(kubelet) = node.and_then(|node| node.kubelet)
            && !snapshot.cluster.spec.has_kubeadm()
            && kubelet.minor() < snapshot.cluster.spec.version.minor()
        {
            self.unfixable.push(format!(
                "its kubelet is {kubelet} and the cluster is {}; no rolling update reaches it, \
                 so remove it and join it again",
                snapshot.cluster.spec.version
            ));
        }
        for (binary, running) in [
            (Binary::Containerd, node.and_then(|node| node.containerd)),
            (Binary::Runc, worker.installation.runc_version()),
            (Binary::Kubelet, node.and_then(|node| node.kubelet)),
        ] {
            let variable = binary.version_variable();
            let configured = worker.vars.filled(&variable)?.as_deref().and_then(Version::find);
            // A kubelet is never changed to a version other than the cluster's.
            let configured = configured.filter(|version| {
                !binary.is_kubernetes() || *version == snapshot.cluster.spec.version
            });
            let Some((configured, running)) =
                configured.zip(running).filter(|(configured, running)| configured != running)
            else {
                continue;
            };
            let name = binary.name();
            let origin = worker.vars.name_with_origin(&variable);
            if binary.is_kubernetes() && configured.minor() != running.minor() {
                self.unfixable.push(format!(
                    "its kubelet is {running} and {origin} is {configured}; that upgrade needs \
                     a drain, so --fix-drift does not make it; `muster upgrade` does"
                ));
                continue;
            }
            self.changes
                .summaries
                .push(format!("replace {name} {running} with {configured}: {origin}"));
            self.binaries.push(binary);
            if binary.is_kubernetes() && !worker.is_direct() {
                self.binaries.push(Binary::Kubeadm);
            }
        }
        Ok(())
    }
}
