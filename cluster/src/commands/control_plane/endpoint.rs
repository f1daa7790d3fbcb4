//! The cluster's endpoint: the address at which its nodes and its users reach the API.

use std::net::IpAddr;

use anyhow::{Result, bail, ensure};
use futures::future::join_all;
use muster_cluster_node::cluster::ClusterSpec;
use muster_cluster_node::control_plane::{Server, ServerChange};
use muster_cluster_node::urls::without_last_slash;
use muster_runner::{Host, Run};
use muster_tasks::Script;

use crate::observe::Worker;

fn how_to_share(cluster: &ClusterSpec) -> &'static str {
    if cluster.is_kubespray() {
        "put a load balancer or a virtual address before the API servers, set \
         loadbalancer_apiserver in the inventory, and run kubespray's cluster.yml"
    } else {
        "put a load balancer or a virtual address before the API servers, and set it as \
         controlPlaneEndpoint in the ConfigMap kubeadm-config, in cluster-info, in the API servers' \
         certificates and in each kubeconfig"
    }
}

/// The endpoint's addresses, as `host` resolves them.
pub async fn endpoint_addresses(cluster: &ClusterSpec, host: &Host) -> Result<Vec<IpAddr>> {
    let name = cluster.endpoint.host_str().unwrap_or_default().trim_matches(['[', ']']);
    if let Ok(address) = name.parse() {
        return Ok(vec![address]);
    }
    let probe = Script::new(r#"field addresses; getent ahosts -- "$1"; true"#).args([name]);
    let words = host.target.read(probe).await?.words("addresses");
    Ok(words.iter().filter_map(|word| word.parse().ok()).collect())
}

fn is_only(server: &Server, addresses: &[IpAddr]) -> bool {
    !addresses.is_empty() && addresses.iter().all(|address| server.addresses.contains(address))
}

/// Says what the operator must do for the new server to be used.
pub fn advise_after_adding(
    run: &Run,
    cluster: &ClusterSpec,
    addresses: &[IpAddr],
    change: &ServerChange,
) {
    let endpoint = without_last_slash(&cluster.endpoint);
    let Some(only) = change.remaining().find(|server| is_only(server, addresses)) else {
        let is_local = addresses.iter().any(IpAddr::is_loopback);
        for socket in change.added.iter().filter_map(|new| new.socket(change.port)) {
            if !is_local {
                run.note(format!("Add {socket} to the load balancer behind {endpoint}."));
            }
        }
        return;
    };
    let who = match cluster.is_kubespray() {
        true => "workers with a local proxy go on, but all other clients lose the API",
        false => "every node and every client loses the API, although other API servers run",
    };
    run.warn(format!(
        "the cluster has no shared endpoint: {endpoint} is {} alone. While that host is down, \
         {who}. To change that, {}",
        only.host,
        how_to_share(cluster)
    ));
}

/// Checks that the endpoint does not go with the server `leaving`. Returns the endpoint's host if
/// it is that server's and stays in use, because the blank `machine` has the same address.
pub fn check_endpoint_stays(
    cluster: &ClusterSpec,
    addresses: &[IpAddr],
    leaving: &Server,
    blank_machine: Option<&Worker>,
) -> Result<Option<String>> {
    if !is_only(leaving, addresses) {
        return Ok(None);
    }
    let takes_over = |machine: &Worker| addresses.iter().any(|one| machine.facts.has_address(one));
    if blank_machine.is_some_and(takes_over) {
        return Ok(cluster.endpoint.host_str().map(String::from));
    }
    // kubespray records its first host as the endpoint, though its nodes use their local proxies.
    // That record is moved to another host, if the survey finds nothing that uses it.
    if cluster.is_kubespray() && leaving.is_at(&cluster.endpoint) {
        return Ok(None);
    }
    bail!(
        "the cluster's endpoint, {}, is this host alone, so every node would lose the API. First \
         {}. If the host is gone for good, give its address to a blank machine and run this again",
        without_last_slash(&cluster.endpoint),
        how_to_share(cluster)
    )
}

/// Checks that a virtual address does not go with the last host that is set up to hold it.
pub async fn check_address_is_held(
    addresses: &[IpAddr],
    leaving: &Host,
    others: &[Host],
) -> Result<()> {
    let holds = async |host: &Host, address: &IpAddr| {
        let probe = Script::new(include_str!("holds_address.sh")).args([address.to_string()]);
        host.target.read(probe).await.ok()?.filled("holder")
    };
    for address in addresses.iter().filter(|address| !address.is_loopback()) {
        let Some(file) = holds(leaving, address).await else { continue };
        let holders = join_all(others.iter().map(|host| holds(host, address))).await;
        ensure!(
            holders.iter().any(Option::is_some),
            "it holds the cluster's endpoint, {address}, by {file}, and no other control-plane host is \
             set up to take that over"
        );
    }
    Ok(())
}

/// `users` are the clients that know only the leaving server.
pub fn check_unused(cluster: &ClusterSpec, users: &[String]) -> Result<()> {
    ensure!(
        users.is_empty(),
        "these use it as their only endpoint, and would lose the API: {}. Point them at another \
         host, or {}",
        users.join(", "),
        how_to_share(cluster)
    );
    Ok(())
}
