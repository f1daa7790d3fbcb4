//! The control-plane and etcd hosts, which are locked while etcd's members or the API servers change.

use std::time::Duration;

use anyhow::Result;

use super::endpoints::await_interrupted_restarts;
use crate::observe::{Scope, Snapshot};
use crate::session::Session;

/// Runs `work` with the cluster and these hosts locked. The snapshot needs the API, so it is taken
/// once any API server that an interrupted run was restarting is back. It never uses the API server
/// of the host `avoids`.
pub async fn with_core_hosts_locked(
    session: &Session<'_>,
    avoids: Option<&str>,
    ready_timeout: Duration,
    work: impl AsyncFnOnce(&Snapshot<'_>) -> Result<()>,
) -> Result<()> {
    let core_hosts = session.reachable_core_hosts().await?;
    await_interrupted_restarts(&core_hosts, ready_timeout).await;
    let scope = Scope { avoids, ..Scope::default() };
    let snapshot = session.snapshot_of(scope).await?;
    let work = async {
        // A run that held the lock may have changed the cluster since.
        match snapshot.cluster.lock {
            Some(_) => work(&session.snapshot_of(scope).await?).await,
            None => work(&snapshot).await,
        }
    };
    session.locked_on_hosts(Some(&snapshot.cluster), core_hosts, work).await
}
