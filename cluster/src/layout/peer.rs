//! Existing nodes of a cluster that kubespray built. Their files supply the settings that the
//! inventory leaves out.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use muster_runner::Host;
use muster_tasks::Unreachable;

use super::draft::PeerConfig;
use super::{DesiredState, kubespray};
use crate::fleet::query_hosts;
use crate::node::{State, Worker};
use crate::site::Site;

/// How long to wait for the other peers after the first has answered. It is longer than elsewhere,
/// because a peer that is left out may change which value wins.
const GRACE: Duration = Duration::from_secs(4);

pub struct Peer {
    pub(super) worker: Worker,
    pub(super) control_plane: bool,
    /// The peer's configuration files, by path.
    pub(super) configs: HashMap<&'static str, PeerConfig>,
}

impl Peer {
    /// Reads a few Ready workers, and then the control-plane host that is in use.
    pub async fn sample(site: &Site<'_>) -> Vec<Self> {
        let mut hosts = site.ready_workers(|_| true);
        hosts.extend(site.control_plane.as_ref().map(|control_plane| control_plane.host.clone()));
        let answers =
            query_hosts(&hosts, async |host| Self::read(site, host).await, Option::is_some, GRACE);
        let peer_or_warning = |(host, answer): (&Host, Result<Option<Self>>)| {
            // An unreachable host gets no warning here, because the survey reports it.
            let failure = answer.as_ref().err().filter(|error| !error.is::<Unreachable>());
            failure.inspect(|error| {
                host.warn(format!("its settings cannot be copied to other nodes: {error:#}"))
            });
            answer.ok().flatten()
        };
        answers.await.into_iter().filter_map(peer_or_warning).collect()
    }

    async fn read(site: &Site<'_>, host: &Host) -> Result<Option<Self>> {
        let worker = Worker::examine(site, host).await?;
        if worker.state != State::Joined || !kubespray::is_installed_on(&worker.installation) {
            return Ok(None);
        }
        let control_plane = worker.is_control_plane(site);
        let desired = DesiredState::read(site, &worker, None)?;
        let configs = kubespray::read_peer_configs(
            desired.layout_context(site, &worker, None),
            control_plane,
        )?;
        Ok(Some(Self { worker, control_plane, configs }))
    }
}
