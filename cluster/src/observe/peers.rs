//! Sampling a few existing nodes, whose files supply the settings that the inventory leaves out.

use std::time::Duration;

use anyhow::Result;
use muster_cluster_node::desired::DesiredState;
use muster_cluster_node::layout::{self, Peer};
use muster_runner::Host;
use muster_tasks::Unreachable;

use super::snapshot::Snapshot;
use super::worker::Worker;
use crate::fleet::query_hosts;

/// How long to wait for the other peers after the first has answered. It is longer than elsewhere,
/// because a peer that is left out may change which value wins.
const GRACE: Duration = Duration::from_secs(4);

/// The existing nodes whose settings a worker may copy. Only kubespray's layout uses any. They are
/// read once, on first use.
pub async fn peers<'s>(snapshot: &'s Snapshot<'_>) -> &'s [Peer] {
    match snapshot.cluster.spec.is_kubespray() {
        true => snapshot.peers.get_or_init(|| sample(snapshot)).await,
        false => &[],
    }
}

/// Reads a few Ready workers, and then the control-plane host that is in use.
async fn sample(snapshot: &Snapshot<'_>) -> Vec<Peer> {
    let mut hosts = snapshot.ready_workers(|_| true);
    hosts.extend(snapshot.control_plane.as_ref().map(|control_plane| control_plane.host.clone()));
    let answers =
        query_hosts(&hosts, async |host| read_peer(snapshot, host).await, Option::is_some, GRACE);
    let peer_or_warning = |(host, answer): (&Host, Result<Option<Peer>>)| {
        // An unreachable host gets no warning here, because the survey reports it.
        let failure = answer.as_ref().err().filter(|error| !error.is::<Unreachable>());
        failure.inspect(|error| {
            host.warn(format!("its settings cannot be copied to other nodes: {error:#}"))
        });
        answer.ok().flatten()
    };
    answers.await.into_iter().filter_map(peer_or_warning).collect()
}

async fn read_peer(snapshot: &Snapshot<'_>, host: &Host) -> Result<Option<Peer>> {
    let worker = Worker::examine(snapshot, host).await?;
    if !layout::can_be_peer(&worker) {
        return Ok(None);
    }
    let keep_secret = |secret: &str| snapshot.run.keep_secret(secret);
    let desired = DesiredState::read(snapshot, &worker, None, &keep_secret)?;
    layout::to_peer(snapshot, worker.observed, &desired).map(Some)
}
