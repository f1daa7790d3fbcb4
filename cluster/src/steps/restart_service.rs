//! Restarting the kubelet or containerd on a node in service.

use std::time::Duration;

use muster_cluster_node::layout::{JoinStage, Step};
use muster_runner::{Host, Stopped};
use muster_tasks::Script;

use super::apply_blueprint::apply_step;

pub const CONTAINERD: &str = "containerd.service";
pub const KUBELET: &str = "kubelet.service";

pub async fn restart_service(
    host: &Host,
    task: &'static str,
    unit: &'static str,
) -> Result<(), Stopped> {
    let mut step = Step::new(JoinStage::Ready, task);
    step.running(unit, &[]).restarted();
    apply_step(&step, host).await.map(drop)
}

/// Makes sure that containerd finds the running containers again after a restart.
pub async fn prepare_containerd_restart(host: &Host) -> Result<(), Stopped> {
    write_quietly(
        host,
        "prepare for containerd's restart",
        Script::new(include_str!("own_cgroups.sh")),
    )
    .await
}

/// Runs a script that is worth reporting only if it fails.
pub async fn write_quietly(host: &Host, task: &str, script: Script) -> Result<(), Stopped> {
    let Some(permit) = host.run.gate().pass() else { return Ok(()) };
    let written = host.target.write(permit, script).await;
    written.map(drop).map_err(|error| host.fail(task, &error, Duration::ZERO))
}
