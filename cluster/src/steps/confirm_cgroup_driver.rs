//! Checking the cgroup driver that containerd runs with.

use anyhow::{Result, bail};
use muster_cluster_node::containerd;
use muster_cluster_node::layout::{Blueprint, WorkerSpec};
use muster_runner::Stopped;

use crate::observe::{Worker, cgroup_mismatch, read_containerd};

/// Checks that containerd really runs with the kubelet's cgroup driver. Editing its file may not be
/// enough: an operator's configuration may import other files, or the unit may name another one.
pub async fn confirm_cgroup_driver(
    worker: &Worker,
    spec: &WorkerSpec,
    blueprint: &Blueprint,
) -> Result<(), Stopped> {
    if worker.installation.file(containerd::CONFIG).is_none()
        || worker.host.run.gate().pass().is_none()
    {
        return Ok(());
    }
    let work = async {
        let bin_dir = &spec.desired.settings.bin_dir;
        let live = read_containerd(&worker.host.target, bin_dir).await?;
        let wants_systemd = blueprint.kubelet.uses_systemd_cgroups();
        match live.cri.and_then(|cri| cgroup_mismatch(cri, wants_systemd)) {
            Some(mismatch) => bail!(
                "{mismatch}, although {} says otherwise; see its imports, and \
                 journalctl -u containerd",
                containerd::CONFIG
            ),
            None => Ok(()),
        }
    };
    worker.host.read_only_task("confirm the cgroup driver", work).await
}
