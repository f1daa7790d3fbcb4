//! Checks for what would go wrong on a machine outside the cluster's cloud.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use muster_tasks::Script;
use url::Url;

use super::cluster_facts::ClusterFacts;
use super::source_node::SourceNode;
use crate::layout::DesiredState;
use crate::node::{State, Worker};
use crate::settings::Read;

/// A longer round trip means a WAN. Within one site it is a millisecond or two.
const WIDE_AREA: Duration = Duration::from_millis(10);

impl ClusterFacts {
    pub(super) fn check(
        &self,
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
        if let Some(network) = self.cloud_only_network.filter(|_| !allows_any_network()) {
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
        let mut overlapping =
            worker.facts.interfaces.iter().filter(|(address, _)| is_cgnat(address));
        if let Some((address, device)) = overlapping
            .next()
            .filter(|_| worker.state == State::New && self.dns.as_ref().is_some_and(is_cgnat))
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
    pub(super) async fn check_plugin_api_address(&self, worker: &Worker) -> Result<()> {
        const CONNECT: &str = r#"getent hosts "$1" >/dev/null || [ -z "$3" ] || set -- "$3" "$2"
            timeout 5 bash -c 'exec 3<>"/dev/tcp/$0/$1"' "$1" "$2" || field closed"#;
        let Some((name, port)) = &self.plugin_api_address else { return Ok(()) };
        let has_entry = |source_node: &&SourceNode| {
            source_node.server.as_ref().and_then(Url::host_str) == Some(name)
        };
        let copied_address = self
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
}
