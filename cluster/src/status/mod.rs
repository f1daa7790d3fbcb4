//! `muster status`: each host's state and drift as `scale` sees them, with versions, certificate
//! lifetimes and etcd's members.

mod certificates;

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use muster_events::{HostDescription, Kind, Status};
use muster_runner::{ExitCode, Host, Run};

use crate::etcd;
use crate::fleet::Fleet;
use crate::node::{Drift, State, Worker};
use crate::outcome::until_interrupted;
use crate::scale::report_failure;
use crate::site::Site;

const TASK: &str = "survey";

/// `run` must be in check mode, since nothing else keeps this command from writing.
pub async fn status(run: &Run, fleet: &Fleet, kubeconfig: Option<&Path>) -> ExitCode {
    let work = async {
        let site = Site::open(run, fleet, kubeconfig).await?;
        run.phase("survey the hosts");
        let hosts = fleet.hosts(run, &fleet.selected, &[])?;
        let (_, members) = tokio::join!(
            run.for_each(hosts, async |host| survey(&site, &host).await),
            etcd::members(&site)
        );
        members?.into_iter().for_each(|member| run.emit(Kind::EtcdMemberFound(member)));
        Ok(())
    };
    let ended_early = until_interrupted(run, work).await;
    fleet.close().await;
    run.finish(ended_early)
}

async fn survey(site: &Site<'_>, host: &Host) {
    let started = host.begin(TASK);
    let mut description = HostDescription { host: host.name.clone(), ..HostDescription::default() };
    let mut node = site.listed_node(&host.name);
    let examined = async {
        host.connect(Duration::ZERO).await?;
        let worker = Worker::examine(site, host).await?;
        node = worker.node(site);
        description.certificates = certificates::lifetimes(site, &worker).await?;
        report_state_and_drift(site, &worker).await
    };
    match examined.await {
        Ok(()) => host.report(TASK, Status::Ok, Vec::new(), started.elapsed()),
        Err(error) => report_failure(site, host, &error, started.elapsed()),
    }
    description.node = node.map(|node| node.name.clone());
    description.ready = node.map(|node| node.ready);
    description.kubelet = node.and_then(|node| node.kubelet).map(|version| version.to_string());
    description.containerd =
        node.and_then(|node| node.containerd).map(|version| version.to_string());
    site.run.emit(Kind::HostDescribed(description));
    site.fleet.disconnect_worker(host).await;
}

async fn report_state_and_drift(site: &Site<'_>, worker: &Worker) -> Result<()> {
    let host = &worker.host;
    let fleet = site.fleet;
    let is_listed = |names: &[String]| names.contains(&host.name);
    if worker.state == State::New && !is_listed(&fleet.nodes) && !is_listed(&fleet.control_plane) {
        let detail = "it is listed for etcd alone, and is no Node".into();
        site.run.emit(Kind::HostJudged { host: host.name.clone(), state: "etcd".into(), detail });
        return Ok(());
    }
    if site.announce_if_removed(&host.name) {
        return Ok(());
    }
    worker.announce();
    if worker.state == State::Joined {
        let drift = Drift::find(site, worker).await?;
        if !drift.changes.is_empty() {
            host.report_drift(drift.changes);
        }
    }
    Ok(())
}
