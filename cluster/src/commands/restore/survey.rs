//! Examining the hosts with no API server, from what the backup says of the cluster.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use muster_cluster_api::{Node, Version};
use muster_cluster_node::control_plane::{API_SERVER, Server, ServerChange, Template};
use muster_cluster_node::settings::go_architecture;
use muster_runner::Host;

use super::hosts::{Found, examine_workers};
use super::options::RestoreOptions;
use super::servers::{check_no_other_server_runs, server_change};
use crate::archive::Archive;
use crate::observe::control_plane::{ControlPlane, future_api};
use crate::observe::{Cluster, References, SURVEY_TASK, Snapshot, Worker};
use crate::session::Session;

const ADMIN_CONF: &str = "/etc/kubernetes/admin.conf";

pub struct Survey<'a> {
    /// The cluster of the backup, with a Node for each host that has this cluster's credentials.
    pub snapshot: Snapshot<'a>,
    /// The control-plane and etcd hosts.
    pub core_hosts: Vec<Host>,
    /// The host under which the steps that concern the whole cluster are reported.
    pub first_host: Host,
    pub control_plane: Vec<Found>,
    /// The joined workers that can be reached.
    pub workers: Vec<Worker>,
    /// The backup's control-plane hosts. There is at least one.
    templates: Vec<Template>,
    /// From the backup's API servers to the inventory's.
    pub change: ServerChange,
    /// The backup's control-plane hosts whose Nodes no listed host takes over.
    pub lost: Vec<Server>,
    pub references: References,
}

impl<'a> Survey<'a> {
    /// `None` if a host's error has been reported.
    pub async fn take(
        session: &Session<'a>,
        archive: &Archive<'_>,
        options: &RestoreOptions,
    ) -> Result<Option<Self>> {
        let Session { run, fleet, .. } = *session;
        let hosts = fleet.hosts(run, &fleet.control_plane, &[])?;
        let first_host = hosts.first().context("there is no control-plane host")?.clone();
        let snapshot = recorded_snapshot(session, archive, &first_host, Vec::new()).await?;
        let cluster = &snapshot.cluster.spec;
        let mut templates: Vec<_> = (archive.hosts.iter())
            .filter_map(|(host, files)| Template::new(host, files.clone(), cluster).ok())
            .collect();
        templates.sort_by_key(|template| template.check_keys().is_err());
        let template = templates.first().context("the backup has no control-plane host's files")?;

        let etcd_hosts = if template.etcd.is_some() { &[] } else { fleet.etcd.as_slice() };
        let core_hosts = fleet.hosts(run, &fleet.control_plane, etcd_hosts)?;
        let connect = async |host: &Host| {
            let connected = async {
                let connected = host.connect(options.boot_timeout).await;
                connected.context("all are restored together; if it is gone for good, take it out of the inventory")
            };
            host.read_only_task("connect", connected).await
        };
        if run.for_each(&core_hosts, connect).await.iter().any(Result::is_err) {
            return Ok(None);
        }
        let examine = async |host: Host| {
            host.read_only_task(SURVEY_TASK, Found::examine(&snapshot, &host, options.boot_timeout))
                .await
        };
        let examined: Result<Vec<_>, _> = run.for_each(hosts, examine).await.into_iter().collect();
        let Ok(control_plane) = examined else { return Ok(None) };
        let workers = examine_workers(&snapshot, &control_plane).await?;

        let saved = &archive.manifest.control_plane;
        let change = server_change(&snapshot, saved, template, &control_plane, &workers).await?;
        check_no_other_server_runs(&snapshot, &control_plane, &change).await?;
        let is_lost = |old: &&Server| change.added.iter().all(|new| new.node != old.node);
        let lost = saved.iter().filter(is_lost).cloned().collect();

        let whole = control_plane.iter().filter(|found| found.present.is_some());
        let nodes = whole.map(|found| &found.worker).chain(&workers).map(assumed_node).collect();
        let snapshot = recorded_snapshot(session, archive, &first_host, nodes).await?;
        let new = control_plane.iter().filter(|found| found.present.is_none());
        let architectures = new.map(|found| go_architecture(&found.worker.facts.architecture));
        let mut references = References::default();
        references.find(&snapshot, BTreeSet::from_iter(architectures)).await?;
        Ok(Some(Self {
            snapshot,
            core_hosts,
            first_host,
            control_plane,
            workers,
            templates,
            change,
            lost,
            references,
        }))
    }

    /// The backup's files of the host of that name, or else another host's.
    pub fn template_for(&self, host: &str) -> Result<&Template> {
        let is_own = |template: &&Template| template.host == host && template.check_keys().is_ok();
        let own = self.templates.iter().find(is_own);
        own.or(self.templates.first()).context("the backup has no control-plane host's files")
    }
}

async fn recorded_snapshot<'a>(
    session: &Session<'a>,
    archive: &Archive<'_>,
    host: &Host,
    nodes: Vec<Node>,
) -> Result<Snapshot<'a>> {
    let manifest = &archive.manifest;
    let files = archive.hosts.values().find(|files| files.has(ADMIN_CONF));
    let files = files.with_context(|| format!("the backup has no {ADMIN_CONF}"))?;
    let port = files.static_pod(API_SERVER).and_then(|pod| pod.flag("secure-port")?.parse().ok());
    let port = port.unwrap_or(6443);
    let api = future_api(host, files.text(ADMIN_CONF).unwrap_or_default(), port).await?;
    let version: Version = manifest.kubernetes_version.parse()?;
    let mut cluster =
        Cluster::recorded(api, &manifest.kubeadm, version, manifest.kubespray.clone())?;
    cluster.nodes = nodes.into_iter().map(|node| (node.name.clone(), node)).collect();
    let control_plane = ControlPlane { host: host.clone(), port, etcd_authorities: None };
    Snapshot::of(session.run, session.fleet, cluster, Some(control_plane))
}

/// The Node that a joined host has. New hosts copy their settings and versions from such hosts.
fn assumed_node(worker: &Worker) -> Node {
    let facts = &worker.facts;
    Node {
        name: worker.name.clone(),
        ready: true,
        machine_id: facts.machine_id.clone().unwrap_or_default(),
        addresses: facts.default_address.into_iter().chain(facts.default_address6).collect(),
        architecture: go_architecture(&facts.architecture).into(),
        ..Node::default()
    }
}
