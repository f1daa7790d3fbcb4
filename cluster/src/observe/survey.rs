//! Examining a host that may still be booting, and reporting one that cannot be examined.

use std::time::Duration;

use anyhow::Result;
use muster_cluster_node::view::ClusterView;
use muster_events::Status;
use muster_runner::Host;
use muster_tasks::Unreachable;

use super::snapshot::Snapshot;
use super::worker::Worker;
use crate::wait::Wait;

pub const SURVEY_TASK: &str = "survey";

/// Reports a failed survey. If the host is unreachable but its Node is Ready, that is only a
/// warning.
pub fn report_failure(snapshot: &Snapshot<'_>, host: &Host, error: &anyhow::Error, took: Duration) {
    if error.is::<Unreachable>() && snapshot.listed_node(&host.name).is_some_and(|node| node.ready)
    {
        let message = format!("its Node is Ready, so it is left as it is: {error:#}");
        host.report(SURVEY_TASK, Status::Ignored, vec![message], took);
    } else {
        host.fail(SURVEY_TASK, error, took);
    }
}

/// Examines the host once it has finished booting, or once `timeout` has passed. sshd answers long
/// before cloud-init and similar services have finished with the machine.
pub async fn examine_after_boot(
    snapshot: &Snapshot<'_>,
    host: &Host,
    timeout: Duration,
) -> Result<Worker> {
    let wait = Wait::steady(timeout);
    let mut announced = false;
    host.connect(timeout).await?;
    loop {
        let worker = Worker::examine(snapshot, host).await?;
        if !worker.installation.is_booting() {
            return Ok(worker);
        }
        if wait.is_over() {
            host.warn("it has not finished booting (systemctl list-jobs), and is taken as it is");
            return Ok(worker);
        }
        if !announced {
            announced = true;
            host.waiting_for(&format!("it to finish booting, for up to {} s", timeout.as_secs()));
        }
        wait.pause().await;
        host.connect(timeout.saturating_sub(wait.elapsed())).await?;
    }
}
