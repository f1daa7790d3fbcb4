//! What would go wrong for one machine outside the cluster's cloud.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use muster_tasks::Script;
use url::Url;

use super::Survey;
use super::donor::Donor;
use crate::layout::Wishes;
use crate::node::{State, Worker};
use crate::settings::Read;

/// Within one site it is a millisecond or two.
const WIDE_AREA: Duration = Duration::from_millis(10);

impl Survey {
    pub(super) fn check(
        &self,
        worker: &Worker,
        wishes: &Wishes,
        round_trip: Option<Duration>,
    ) -> Result<()> {
        let host = &worker.host;
        let vars = &wishes.vars;
        ensure!(
            !wishes.settings.external_cloud_provider,
            "{} would leave its Node tainted for good, since no cloud controller knows it",
            vars.place("cloud_provider")
        );
        if let Some(network) = self
            .closed_network
            .filter(|_| !vars.or_default("muster_any_pod_network").unwrap_or(false))
        {
            bail!(
                "the pod network is {network}, which cannot reach outside its cloud; muster_any_pod_network: true joins it all the same"
            );
        }
        if let Some(time) = round_trip.filter(|time| *time > WIDE_AREA) {
            host.warn(format!(
                "the API server is {} ms away, which is a WAN. If the link is down for five minutes, the node's pods are evicted",
                time.as_millis()
            ));
        }
        let is_shared = |address: &IpAddr| matches!(address, IpAddr::V4(own) if own.octets()[0] == 100 && (64..128).contains(&own.octets()[1]));
        let mut own = worker.facts.interfaces.iter().filter(|(address, _)| is_shared(address));
        if let Some((address, device)) = own
            .next()
            .filter(|_| worker.state == State::New && self.dns.as_ref().is_some_and(is_shared))
        {
            host.warn(format!("{device} has {address}, and the cluster's services and pods are in 100.64.0.0/10 too"));
        }
        Ok(())
    }

    /// Or the host would be changed, and its Node never Ready.
    pub(super) async fn check_plugin_door(&self, worker: &Worker) -> Result<()> {
        const DIAL: &str = r#"getent hosts "$1" >/dev/null || [ -z "$3" ] || set -- "$3" "$2"
            timeout 5 bash -c 'exec 3<>"/dev/tcp/$0/$1"' "$1" "$2" || field closed"#;
        let Some((name, port)) = &self.plugin_door else { return Ok(()) };
        let has_entry =
            |donor: &&Donor| donor.server.as_ref().and_then(Url::host_str) == Some(name);
        let carried =
            self.donor.as_ref().filter(has_entry).and_then(|donor| donor.server_addresses.first());
        let script = Script::new(DIAL).args([
            name,
            port,
            &carried.map(ToString::to_string).unwrap_or_default(),
        ]);
        ensure!(
            !worker.host.target.read(script).await?.has("closed")
                || worker.vars.or_default("muster_any_pod_network")?,
            "Cilium's pods dial the API server at {name}:{port}, which this host cannot reach; give that name an address in its /etc/hosts"
        );
        Ok(())
    }
}
