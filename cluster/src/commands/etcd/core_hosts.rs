//! The control-plane and etcd hosts, which are locked while etcd's members change.

use std::time::Duration;

use anyhow::Result;

use super::endpoints::await_interrupted_restarts;
use crate::observe::Snapshot;
use crate::session::Session;

/// Runs `work` with the cluster and these hosts locked. The snapshot needs the API, so it is taken
/// once any API server that an interrupted run was restarting is back.
pub(super) async fn with_core_hosts_locked(
    session: &Session<'_>,
    ready_timeout: Duration,
    work: impl AsyncFnOnce(&Snapshot<'_>) -> Result<()>,
) -> Result<()> {
    let core_hosts = session.reachable_core_hosts().await?;
    await_interrupted_restarts(&core_hosts, ready_timeout).await;
    let snapshot = session.snapshot().await?;
    session.locked_on_hosts(Some(&snapshot.cluster), core_hosts, work(&snapshot)).await
}
