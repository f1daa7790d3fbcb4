//! Planning a join without kubeadm, with checks for what would go wrong on a machine outside the
//! cluster's cloud.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use muster_cluster_node::binaries::Binary;
use muster_cluster_node::cluster::ClusterSpec;
use muster_cluster_node::desired::DesiredState;
use muster_cluster_node::direct::{ClusterFacts, Setup, SourceNode};
use muster_cluster_node::host::State;
use muster_cluster_node::settings::Read;
use muster_tasks::Script;
use url::Url;

use crate::observe::{HostChecks, Worker};

/// A longer round trip means a WAN. Within one site it is a millisecond or two.
const WIDE_AREA: Duration = Duration::from_millis(10);

/// `api_url` is where the host reaches the API server.
pub async fn plan_direct_join(
    facts: &ClusterFacts,
    cluster: &ClusterSpec,
    worker: &Worker,
    desired: &DesiredState,
    host_checks: &HostChecks,
    api_url: &Url,
) -> Result<Setup> {
    let round_trip = host_checks.round_trip();
    check(facts, worker, desired, round_trip)?;
    check_plugin_api_address(facts, worker).await?;
    // The help says which of the source node's flags this kubelet knows.
    let mut kubelet_help = None;
    if facts.source_node.is_some()
        && let Some(path) = host_checks.installed.path(Binary::Kubelet)
    {
        let script = Script::new(r#"field help; "$1" --help 2>&1"#).args([path]);
        kubelet_help = Some(worker.host.target.read(script).await?.text("help"));
    }
    facts.setup(cluster, worker, desired, kubelet_help.as_deref(), (api_url, round_trip))
}

fn check(
    facts: &ClusterFacts,
    worker: &Worker,
    desired: &DesiredState,
    round_trip: Option<Duration>,
) -> Result<()> {
    let host = &worker.host;
    let vars = &desired.vars;
    ensure!(
        !desired.settings.external_cloud_provider,
        "{} would leave its Node tainted for good, since no cloud controller knows it",
        vars.name_with_origin("cloud_provider")
    );
    let allows_any_network = || vars.or_default("muster_any_pod_network").unwrap_or(false);
    if let Some(network) = facts.cloud_only_network.filter(|_| !allows_any_network()) {
        bail!(
            "the pod network is {network}, which cannot reach outside its cloud; \
             muster_any_pod_network: true joins it all the same"
        );
    }
    if let Some(time) = round_trip.filter(|time| *time > WIDE_AREA) {
        host.warn(format!(
            "the API server is {} ms away, which is a WAN. If the link is down for five \
             minutes, the node's pods are evicted",
            time.as_millis()
        ));
    }
    let is_cgnat = |address: &IpAddr| match address {
        IpAddr::V4(ipv4) => ipv4.octets()[0] == 100 && (64..128).contains(&ipv4.octets()[1]),
        IpAddr::V6(_) => false,
    };
    let mut overlapping = worker.facts.interfaces.iter().filter(|(address, _)| is_cgnat(address));
    if let Some((address, device)) = overlapping
        .next()
        .filter(|_| worker.state == State::New && facts.dns.as_ref().is_some_and(is_cgnat))
    {
        host.warn(format!(
            "{device} has {address}, and the cluster's services and pods are in 100.64.0.0/10 \
             too"
        ));
    }
    Ok(())
}

/// Checks that the host reaches the API server at the address that Cilium's pods use. Otherwise
/// the host would be changed, and its Node would never become Ready.
async fn check_plugin_api_address(facts: &ClusterFacts, worker: &Worker) -> Result<()> {
    const CONNECT: &str = r#"getent hosts "$1" >/dev/null || [ -z "$3" ] || set -- "$3" "$2"
        timeout 5 bash -c 'exec 3<>"/dev/tcp/$0/$1"' "$1" "$2" || field closed"#;
    let Some((name, port)) = &facts.plugin_api_address else { return Ok(()) };
    let has_entry = |source_node: &&SourceNode| {
        source_node.server.as_ref().and_then(Url::host_str) == Some(name)
    };
    let copied_address = facts
        .source_node
        .as_ref()
        .filter(has_entry)
        .and_then(|source_node| source_node.server_addresses.first());
    let script = Script::new(CONNECT).args([
        name,
        port,
        &copied_address.map(ToString::to_string).unwrap_or_default(),
    ]);
    ensure!(
        !worker.host.target.read(script).await?.has("closed")
            || worker.vars.or_default("muster_any_pod_network")?,
        "Cilium's pods dial the API server at {name}:{port}, which this host cannot reach; \
         give that name an address in its /etc/hosts"
    );
    Ok(())
}
