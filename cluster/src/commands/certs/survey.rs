//! Reading the certificates of all the hosts that a renewal concerns.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use muster_cluster_node::host::JoinMethod;
use muster_cluster_node::rollout_record::is_unfinished;
use muster_tasks::Unreachable;

use crate::observe::{Cluster, HostCertificates};
use crate::session::Session;

pub(super) const COMMAND: &str = "certs renew";

pub(super) struct Survey {
    pub hosts: Vec<HostCertificates>,
    /// The current time, by the clock of a host that has a CA, or else by the API server's.
    pub now: i64,
    /// The Nodes on which an earlier run began a renewal and did not finish it.
    unfinished: BTreeSet<String>,
}

impl Survey {
    pub fn is_unfinished(&self, host_certs: &HostCertificates) -> bool {
        host_certs.node_name().is_some_and(|node| self.unfinished.contains(node))
    }
}

/// Reads the certificates on the selected hosts. The control-plane and etcd hosts are read even
/// if `--limit` excludes them, because they have the CAs.
pub(super) async fn survey_certificates(
    session: &Session<'_>,
    earlier: Option<&Survey>,
    cluster: Option<&Cluster>,
) -> Result<Survey> {
    let fleet = session.fleet;
    let hosts = fleet
        .hosts(session.run, &fleet.all_hosts, &[])?
        .into_iter()
        .filter(|host| session.fleet.is_core(&host.name) || fleet.selected.contains(&host.name));
    let hosts = hosts.filter(|host| {
        earlier.is_none_or(|earlier| {
            earlier.hosts.iter().any(|host_certs| host_certs.host.name == host.name)
        })
    });
    let read = session.run.for_each(hosts, async |host| match earlier {
        None => host.read_only_task("survey", HostCertificates::read(fleet, &host)).await.ok(),
        Some(_) => HostCertificates::read(fleet, &host)
            .await
            .map_err(|error| host.fail("survey", &error, Duration::ZERO))
            .ok(),
    });
    let hosts: Vec<_> = read.await.into_iter().flatten().collect();
    let ca_host = hosts.iter().find(|host_certs| {
        session.fleet.is_core(&host_certs.host.name) && !host_certs.authorities.is_empty()
    });
    let has_direct_workers =
        hosts.iter().any(|host_certs| host_certs.join_method == JoinMethod::Direct);
    let api_time = cluster.filter(|_| has_direct_workers).map(Cluster::now);
    let Some(now) = ca_host.map(|host_certs| host_certs.now).or(api_time) else {
        let message = "no host in kube_control_plane or etcd within reach has the key of a CA";
        return Err(if hosts.is_empty() {
            Unreachable(message.into()).into()
        } else {
            anyhow::anyhow!(message)
        });
    };
    let mut unfinished = BTreeSet::new();
    if let Some(cluster) = cluster {
        for node in cluster.api.nodes().await?.values() {
            unfinished.extend(is_unfinished(Some(node), COMMAND)?.then(|| node.name.clone()));
        }
    }
    Ok(Survey { hosts, now, unfinished })
}
