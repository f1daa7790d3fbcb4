//! Members of a cluster that kubespray built, as evidence of what its inventory leaves out.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use muster_runner::Host;
use muster_tasks::Unreachable;

use super::draft::Testimony;
use super::{Wishes, kubespray};
use crate::fleet::canvass;
use crate::node::{State, Worker};
use crate::site::Site;

/// Longer than elsewhere: a witness that is left out may change the verdict.
const GRACE: Duration = Duration::from_secs(4);

pub struct Witness {
    pub(super) worker: Worker,
    pub(super) control_plane: bool,
    /// By the file's path.
    pub(super) testimonies: HashMap<&'static str, Testimony>,
}

impl Witness {
    /// A few Ready workers, then the control-plane host that is in use.
    pub async fn summon(site: &Site<'_>) -> Vec<Self> {
        let mut hosts = site.ready_workers(|_| true);
        hosts.extend(site.control_plane.as_ref().map(|control_plane| control_plane.host.clone()));
        let answers =
            canvass(&hosts, async |host| Self::hear(site, host).await, Option::is_some, GRACE);
        let heard = |(host, answer): (&Host, Result<Option<Self>>)| {
            // The survey tells of a host that is out of reach.
            let fault = answer.as_ref().err().filter(|error| !error.is::<Unreachable>());
            fault.inspect(|error| host.warn(format!("others cannot learn from it: {error:#}")));
            answer.ok().flatten()
        };
        answers.await.into_iter().filter_map(heard).collect()
    }

    async fn hear(site: &Site<'_>, host: &Host) -> Result<Option<Self>> {
        let worker = Worker::examine(site, host).await?;
        if worker.state != State::Joined || !kubespray::has_made(&worker.installation) {
            return Ok(None);
        }
        let control_plane = worker.is_control_plane(site);
        let wishes = Wishes::read(site, &worker, None)?;
        let testimonies = kubespray::testify(wishes.order(site, &worker, None), control_plane)?;
        Ok(Some(Self { worker, control_plane, testimonies }))
    }
}
