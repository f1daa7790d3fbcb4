//! The control-plane and etcd hosts, which are locked while etcd's members change.

use std::time::Duration;

use anyhow::Result;
use muster_runner::Host;

use crate::session::Session;

pub(super) async fn reachable_core_hosts(session: &Session<'_>) -> Result<Vec<Host>> {
    let hosts =
        session.fleet.hosts(session.run, &session.fleet.control_plane, &session.fleet.etcd)?;
    let connected = session
        .run
        .for_each(hosts, async |host| host.connect(Duration::ZERO).await.ok().map(|()| host))
        .await;
    Ok(connected.into_iter().flatten().collect())
}
