//! Whether etcd and the API would stay up without one host.

use std::time::Duration;

use anyhow::{Result, ensure};
use muster_runner::Host;

use super::control_plane::check_api_server;
use super::etcd::{members, members_by_instance, own_client_urls};
use super::snapshot::Snapshot;
use crate::fleet::{GRACE, query_hosts};
use crate::wait::until;

/// Why the cluster would be down while a host is.
pub enum Outage {
    /// Other hosts are unhealthy. Repairing them would avoid it.
    WhileDegraded(String),
    /// The cluster has too few hosts ever to do without this one.
    Unavoidable(String),
}

/// Fails unless every member of etcd is healthy.
pub async fn check_etcd(snapshot: &Snapshot<'_>) -> Result<()> {
    let mut unhealthy = String::new();
    for member in members(snapshot).await? {
        if !member.healthy && !member.learner {
            unhealthy += &format!("\n{}: {}", member.name, member.detail.unwrap_or_default());
        }
    }
    ensure!(
        unhealthy.is_empty(),
        "etcd is not healthy, or its hosts are not in the group etcd:{unhealthy}"
    );
    Ok(())
}

/// Waits until [`check_etcd`] passes. The wait is reported under `host`.
pub async fn await_healthy_etcd(
    snapshot: &Snapshot<'_>,
    host: &Host,
    limit: Duration,
) -> Result<()> {
    until(host, limit, "etcd to be healthy", async || check_etcd(snapshot).await).await
}

pub async fn outage_without(snapshot: &Snapshot<'_>, host: &Host) -> Result<Option<Outage>> {
    let mut unavoidable = None;
    for (instance, mut voters) in members_by_instance(snapshot).await? {
        let Some(own_urls) = own_client_urls(host, instance).await? else { continue };
        voters.retain(|member| !member.learner);
        let is_own = |url: &Option<String>| url.as_ref().is_some_and(|url| own_urls.contains(url));
        if voters.iter().any(|member| !member.healthy && is_own(&member.client_url)) {
            // etcd is doing without this member already.
            continue;
        }
        let name = instance.name();
        let count = voters.len();
        let unhealthy = voters.iter().filter(|member| !member.healthy);
        let unhealthy = Vec::from_iter(unhealthy.map(|member| member.name.as_str()));
        if count.saturating_sub(unhealthy.len() + 1) > count / 2 {
            continue;
        }
        if !unhealthy.is_empty() {
            return Ok(Some(Outage::WhileDegraded(format!(
                "without it {name} would have no quorum, because of {count} members these are not \
                 healthy: {}",
                unhealthy.join(", ")
            ))));
        }
        let size = if count == 1 { "one member" } else { "two members" };
        unavoidable = Some(format!("{name} has only {size}, and no quorum without it"));
    }
    if snapshot.fleet.control_plane.contains(&host.name) {
        let mut others = snapshot.fleet.hosts(snapshot.run, &snapshot.fleet.control_plane, &[])?;
        others.retain(|other| other.name != host.name);
        let answers = query_hosts(&others, check_api_server, |()| true, GRACE).await;
        if others.is_empty() {
            unavoidable = Some("it runs the only API server".into());
        } else if answers.iter().all(|(_, answer)| answer.is_err()) {
            return Ok(Some(Outage::WhileDegraded("no other API server is healthy".into())));
        }
    }
    Ok(unavoidable.map(Outage::Unavoidable))
}
