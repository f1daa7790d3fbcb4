//! Finding the joining workers that use etcd and could not reach it.

use std::net::{IpAddr, SocketAddr};

use anyhow::Result;
use muster_cluster_api::{each, text};
use muster_cluster_node::etcd_consumers::uses_etcd;
use muster_tasks::Script;
use url::Url;

use crate::observe::{Cluster, Worker};

const CLIENT_PORT: u16 = 2379;

/// Returns an error message if the worker reaches no member of etcd. If it reaches only some, that
/// is a warning.
pub async fn etcd_port_error(cluster: &Cluster, worker: &Worker) -> Result<Option<String>> {
    let members = members(cluster);
    if members.is_empty() || !uses_etcd(&worker.vars)? {
        return Ok(None);
    }
    let as_word = |member: &SocketAddr| format!("{}/{}", member.ip(), member.port());
    let probe = Script::new(include_str!("etcd_port.sh")).args(members.iter().map(as_word));
    let blocked = worker.host.target.read(probe).await?.text("blocked");
    let describe = |member: &SocketAddr| {
        let prefix = format!("{} ", as_word(member));
        let why = blocked.lines().find_map(|line| line.strip_prefix(&prefix))?;
        Some(format!("{member} ({why})"))
    };
    let failures: Vec<_> = members.iter().filter_map(describe).collect();
    let message = format!("it needs etcd, and cannot reach it at {}", failures.join(", "));
    if failures.len() == members.len() {
        return Ok(Some(format!(
            "{message}\nnext: let it through the firewall of etcd's hosts, and its own"
        )));
    }
    if !failures.is_empty() {
        worker.host.warn(message);
    }
    Ok(None)
}

/// The addresses at which a worker's pods would dial etcd. Names are left out, since the worker may
/// learn them only during its join, and so are addresses that only a control-plane host can use.
fn members(cluster: &Cluster) -> Vec<SocketAddr> {
    let calico = cluster.addons.as_ref().and_then(|addons| addons.calico_etcd_endpoints.as_ref());
    let external = &cluster.spec.kubeadm.etcd["external"];
    let urls: Vec<&str> = match calico {
        Some(list) => list.split(',').collect(),
        None if external.is_null() => return stacked_members(cluster),
        None => each(&external["endpoints"]).map(text).collect(),
    };
    let parse = |url: &str| {
        let url = Url::parse(url.trim()).ok()?;
        let address: IpAddr = url.host_str()?.trim_matches(['[', ']']).parse().ok()?;
        Some(SocketAddr::new(address, url.port()?)).filter(|_| !address.is_loopback())
    };
    urls.into_iter().filter_map(parse).collect()
}

fn stacked_members(cluster: &Cluster) -> Vec<SocketAddr> {
    let hosts =
        cluster.nodes.values().filter(|node| node.is_control_plane() && cluster.spec.has_kubeadm());
    hosts.filter_map(|node| Some(SocketAddr::new(*node.addresses.first()?, CLIENT_PORT))).collect()
}
