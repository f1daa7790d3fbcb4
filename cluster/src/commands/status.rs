//! `muster status`: each host's state and drift as `scale` sees them, with versions, certificate
//! lifetimes and etcd's members.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use muster_cluster_node::host::State;
use muster_cluster_node::view::ClusterView;
use muster_events::{CertificateLife, HostDescription, Kind, Status};
use muster_runner::{ExitCode, Host, Run, in_forks};
use muster_tasks::certs::DAY;

use crate::fleet::Fleet;
use crate::observe::{
    CertificateFile, Drift, HostCertificates, SURVEY_TASK, Snapshot, Worker, etcd, report_failure,
};
use crate::session::{Access, Session, run_session};

/// `run` must be in check mode, since nothing else keeps this command from writing.
pub async fn status(run: &Run, fleet: Fleet, kubeconfig: Option<PathBuf>) -> ExitCode {
    let access = Access { kubeconfig, lock_timeout: Duration::ZERO };
    run.finish(run_session(run, &Arc::new(fleet), &access, describe_cluster).await.err())
}

/// The two parts are read at the same time, so that a dead host's timeouts do not add up.
enum Part {
    Hosts,
    EtcdMembers,
}

async fn describe_cluster(session: &Session<'_>) -> Result<()> {
    let Session { run, fleet, .. } = *session;
    let snapshot = session.snapshot().await?;
    run.phase("survey the hosts");
    let hosts = fleet.hosts(run, &fleet.selected, &[])?;
    let read = async |part| match part {
        Part::Hosts => {
            run.for_each(&hosts, async |host| survey(&snapshot, host).await).await;
            Ok(Vec::new())
        }
        Part::EtcdMembers => etcd::members(&snapshot).await,
    };
    for members in in_forks(2, [Part::Hosts, Part::EtcdMembers], read).await {
        members?.into_iter().for_each(|member| run.emit(Kind::EtcdMemberFound(member)));
    }
    Ok(())
}

async fn survey(snapshot: &Snapshot<'_>, host: &Host) {
    let started = host.begin(SURVEY_TASK);
    let mut description = HostDescription { host: host.name.clone(), ..HostDescription::default() };
    let mut node = snapshot.listed_node(&host.name);
    let examined = async {
        host.connect(Duration::ZERO).await?;
        let worker = Worker::examine(snapshot, host).await?;
        node = worker.node(snapshot);
        description.certificates = certificate_lifetimes(snapshot, &worker).await?;
        report_state_and_drift(snapshot, &worker).await
    };
    match examined.await {
        Ok(()) => host.report(SURVEY_TASK, Status::Ok, Vec::new(), started.elapsed()),
        Err(error) => report_failure(snapshot, host, &error, started.elapsed()),
    }
    description.node = node.map(|node| node.name.clone());
    description.ready = node.map(|node| node.ready);
    description.kubelet = node.and_then(|node| node.kubelet).map(|version| version.to_string());
    description.containerd =
        node.and_then(|node| node.containerd).map(|version| version.to_string());
    snapshot.run.emit(Kind::HostDescribed(description));
    snapshot.fleet.disconnect_worker(host).await;
}

async fn report_state_and_drift(snapshot: &Snapshot<'_>, worker: &Worker) -> Result<()> {
    let host = &worker.host;
    let fleet = snapshot.fleet;
    let is_listed = |names: &[String]| names.contains(&host.name);
    if worker.state == State::New && !is_listed(&fleet.nodes) && !is_listed(&fleet.control_plane) {
        let detail = "it is listed for etcd alone, and is no Node".into();
        snapshot.run.emit(Kind::HostJudged {
            host: host.name.clone(),
            state: "etcd".into(),
            detail,
        });
        return Ok(());
    }
    if snapshot.announce_if_removed(&host.name) {
        return Ok(());
    }
    worker.announce();
    if worker.state == State::Joined {
        let drift = Drift::find(snapshot, worker).await?;
        if !drift.changes.is_empty() {
            host.report_drift(drift.changes);
        }
    }
    Ok(())
}

/// How long each certificate on the host has left.
async fn certificate_lifetimes(
    snapshot: &Snapshot<'_>,
    worker: &Worker,
) -> Result<Vec<CertificateLife>> {
    let files = HostCertificates::read(snapshot.fleet, &worker.host).await?;
    // kubespray keeps a copy of every host's etcd certificates on every etcd member.
    let is_copy = |name: &str| {
        ["etcd-node-", "etcd-member-", "etcd-admin-"].iter().any(|prefix| name.starts_with(prefix))
    };
    let own = files.certificates.into_iter().filter(|file| !is_copy(&file.name));
    let lifetime = |file: CertificateFile| CertificateLife {
        days_left: (file.certificate.not_after - snapshot.cluster.now()).div_euclid(DAY),
        name: file.name,
        path: file.path,
    };
    Ok(own.map(lifetime).collect())
}
