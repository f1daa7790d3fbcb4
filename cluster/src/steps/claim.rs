//! Claiming a host before it is changed, and releasing it afterwards.

use std::time::Duration;

use anyhow::Result;
use muster_cluster_api::List;
use muster_runner::Stopped;

use super::context::StepContext;
use crate::observe::Worker;

/// Makes this run the host's only writer. After a failure the host is cleaned up when the run
/// ends.
pub async fn claim(context: StepContext<'_>, worker: &Worker) -> Result<(), Stopped> {
    let Some(permit) = context.run.gate().pass() else { return Ok(()) };
    let taken = context.resources.claims.take(permit, worker).await;
    taken.map_err(|error| worker.host.fail("claim the host", &error, Duration::ZERO))
}

/// Releases the host's claim. With `joined`, this also marks the join as finished.
pub async fn release(
    context: StepContext<'_>,
    worker: &Worker,
    joined: bool,
) -> Result<(), Stopped> {
    let Some(permit) = context.run.gate().pass() else { return Ok(()) };
    let failed = |task| move |error| worker.host.fail(task, &error, Duration::ZERO);
    if joined {
        let removed = context
            .snapshot
            .cluster
            .api
            .remove_list_entry(permit, List::Joining, &worker.name)
            .await;
        removed.map_err(failed("end the join"))?;
    }
    context.resources.claims.release(&worker.host, joined).await.map_err(failed("tidy the host"))
}
