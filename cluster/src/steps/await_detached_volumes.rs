//! Waiting for a drained Node's volumes to be detached.

use std::time::Duration;

use anyhow::ensure;
use muster_cluster_api::Api;
use muster_runner::Host;

use crate::wait::until;

/// Only warns if a volume is still attached after `limit`.
pub async fn await_detached_volumes(api: &Api, host: &Host, node: &str, limit: Duration) {
    let are_detached = async || {
        let attached = api.attached_volumes(node).await?;
        ensure!(attached.is_empty(), "{} is attached", attached.join(", "));
        Ok(())
    };
    if let Err(error) = until(host, limit, "its volumes to be detached", are_detached).await {
        host.warn(format!("{error:#}"));
    }
}
