//! Which API servers the cluster has after a restore, and which it no longer has.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Result, ensure};
use muster_cluster_node::control_plane::{Server, ServerChange, Template};
use muster_cluster_node::layout::proxy_servers;
use muster_tasks::{Command, Script};

use super::hosts::Found;
use crate::commands::control_plane::server_of;
use crate::observe::control_plane::{find_if_up, is_api_server_down};
use crate::observe::{Snapshot, Worker};

/// The change from the `saved` servers, and any that were added since, to the listed ones.
pub async fn server_change(
    snapshot: &Snapshot<'_>,
    saved: &[Server],
    template: &Template,
    hosts: &[Found],
    workers: &[Worker],
) -> Result<ServerChange> {
    let mut removed = saved.to_vec();
    let has_control_plane = hosts.iter().any(|found| found.present.is_some());
    if has_control_plane && let Some(live) = find_if_up(snapshot.run, snapshot.fleet, None).await {
        let nodes = live.nodes.into_values().filter(|node| node.is_control_plane());
        removed.extend(nodes.map(|node| Server {
            host: node.name.clone(),
            node: node.name,
            addresses: node.addresses,
        }));
    }
    for address in
        workers.iter().flat_map(|worker| proxy_servers(&worker.vars, &worker.installation))
    {
        if removed.iter().all(|server| !server.addresses.contains(&address)) {
            let name = address.to_string();
            removed.push(Server { host: name.clone(), node: name, addresses: vec![address] });
        }
    }
    let listed = |found| listed_server(snapshot, found, template.address(), &removed);
    let added = hosts.iter().map(listed).collect::<Result<_>>()?;
    Ok(ServerChange { added, removed, port: template.port(), ..ServerChange::default() })
}

/// A listed host, with every address of the `old` servers that is still its own.
fn listed_server(
    snapshot: &Snapshot<'_>,
    found: &Found,
    like: IpAddr,
    old: &[Server],
) -> Result<Server> {
    let Found { worker, present } = found;
    let mut server = server_of(snapshot, worker, like)?;
    let mut kept = Vec::new();
    for old in old {
        // A Node also has addresses that are on no interface, such as a cloud's public one.
        let is_same_host =
            present.as_ref().is_some_and(|own| old.addresses.contains(&own.address()));
        kept.extend(
            old.addresses.iter().filter(|one| is_same_host || worker.facts.has_address(one)),
        );
    }
    if let Some(present) = present {
        server.addresses.pop();
        server.addresses.push(present.address());
    }
    server.addresses =
        Vec::from_iter(indexmap::IndexSet::<IpAddr>::from_iter([server.addresses, kept].concat()));
    Ok(server)
}

/// An old API server that is left running would go on serving the old data to some nodes.
pub async fn check_no_other_server_runs(
    snapshot: &Snapshot<'_>,
    hosts: &[Found],
    change: &ServerChange,
) -> Result<()> {
    let cluster = &snapshot.cluster.spec;
    let Some(first) = hosts.first() else { return Ok(()) };
    let old = change.removed.iter().flat_map(|server| &server.addresses);
    let gone = old.filter(|address| change.is_gone(&address.to_string()));
    let mut urls = Vec::from_iter(
        gone.map(|address| format!("https://{}/livez", SocketAddr::new(*address, change.port))),
    );
    let mut are_all_down = true;
    for found in hosts {
        are_all_down &= is_api_server_down(&found.worker.host).await?;
    }
    if are_all_down {
        // Then whatever is ready behind a load balancer is a host that muster does not know.
        urls.push(format!("{}readyz", cluster.endpoint));
    }
    urls.sort();
    urls.dedup();
    let probe = Command::from(Script::new(include_str!("answering.sh")).args(urls));
    let found = first.worker.host.target.read(probe.stdin(cluster.authorities_as_pem())).await?;
    let answering = found.words("answering");
    ensure!(
        answering.is_empty(),
        "an API server of this cluster still answers at {}, and its host is not in \
         kube_control_plane; list it there, or switch it off",
        answering.join(", ")
    );
    Ok(())
}
