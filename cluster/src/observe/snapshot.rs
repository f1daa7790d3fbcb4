//! The cluster and the inventory together, as they were at one moment.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::path::Path;
use std::sync::OnceLock;

use anyhow::Result;
use muster_cluster_api::{Addons, List, Node, Version};
use muster_cluster_node::cluster::ClusterSpec;
use muster_cluster_node::host::ObservedHost;
use muster_cluster_node::layout::{self, Peer};
use muster_cluster_node::settings::{self, Read};
use muster_cluster_node::view::{ClusterView, HostAddress};
use muster_events::Kind;
use muster_inventory::{HostVars, Map};
use muster_runner::{Host, Run};
use muster_tasks::certs::Certificate;

use super::cluster::Cluster;
use super::control_plane::{ControlPlane, find_cluster};
use crate::fleet::Fleet;

/// How many existing workers are sampled: enough for a majority against one that differs.
const WORKERS_SAMPLED: usize = 3;

/// Nothing changes a snapshot. A command that needs later data makes the next snapshot from it, with
/// one of the `with_` methods.
pub struct Snapshot<'a> {
    pub run: &'a Run,
    pub fleet: &'a Fleet,
    pub cluster: Cluster,
    /// `None` with `--kubeconfig`.
    pub control_plane: Option<ControlPlane>,
    pub scope: Scope<'a>,
    /// The addresses of joining hosts, taken from their facts, since they have no Node yet.
    new_addresses: HashMap<String, IpAddr>,
    defaults: Map,
    /// Each is evaluated once, on first use.
    listings: HashMap<&'a str, OnceLock<Listing>>,
    host_addresses: OnceLock<Vec<HostAddress>>,
    /// They are read on first use.
    pub(super) peers: tokio::sync::OnceCell<Vec<Peer>>,
}

/// The hosts that a snapshot leaves out, or sees as they are about to be.
#[derive(Clone, Copy, Default)]
pub struct Scope<'a> {
    /// Whether Ready workers must not be contacted, not even to read their configuration.
    pub skips_ready_workers: bool,
    /// The CAs of the cluster that `move` is about to take hosts from.
    pub moves_from: &'a [Certificate],
    /// A control-plane host that comes or goes, so that its API server must not be used.
    pub avoids: Option<&'a str>,
}

/// What the inventory says of a host's Node. A value that cannot be evaluated is `None`.
#[derive(Clone, Default)]
struct Listing {
    node_name: Option<String>,
    address: Option<IpAddr>,
}

impl<'a> Snapshot<'a> {
    pub async fn take(
        run: &'a Run,
        fleet: &'a Fleet,
        kubeconfig: Option<&Path>,
        scope: Scope<'a>,
    ) -> Result<Self> {
        run.phase("find the cluster");
        let (cluster, control_plane) = find_cluster(run, fleet, kubeconfig, scope.avoids).await?;
        Ok(Self { scope, ..Self::of(run, fleet, cluster, control_plane)? })
    }

    pub fn of(
        run: &'a Run,
        fleet: &'a Fleet,
        cluster: Cluster,
        control_plane: Option<ControlPlane>,
    ) -> Result<Self> {
        let api_port = control_plane.as_ref().map(|control_plane| control_plane.port);
        let defaults = layout::defaults(&cluster.spec, cluster.addons.as_ref(), api_port)?;
        Ok(Self {
            run,
            fleet,
            cluster,
            control_plane,
            scope: Scope::default(),
            new_addresses: HashMap::new(),
            defaults,
            listings: fleet.all_hosts.iter().map(|name| (name.as_str(), OnceLock::new())).collect(),
            host_addresses: OnceLock::new(),
            peers: tokio::sync::OnceCell::new(),
        })
    }

    /// Lists the Nodes again.
    pub async fn with_current_nodes(mut self) -> Result<Self> {
        self.cluster.nodes = self.cluster.api.nodes().await?;
        Ok(self)
    }

    /// Reads only the named Nodes again.
    pub async fn with_current_nodes_named(
        mut self,
        names: impl Iterator<Item = &String>,
    ) -> Result<Self> {
        for name in names {
            match self.cluster.api.node(name).await? {
                Some(node) => self.cluster.nodes.insert(name.clone(), node),
                None => self.cluster.nodes.remove(name),
            };
        }
        Ok(self)
    }

    /// The cluster as it will be at `version`, from which nodes' binaries and files are then planned.
    pub fn with_version(mut self, version: Version) -> Self {
        self.cluster.spec.version = version;
        self
    }

    /// Reads again which hosts `remove` took out.
    pub async fn with_current_removals(mut self) -> Result<Self> {
        self.cluster.removed = self.cluster.api.list(List::Removed).await?;
        Ok(self)
    }

    /// Adds the joining workers' addresses, so that workers which join together know of each other.
    pub fn with_joining<'w>(mut self, joining: impl Iterator<Item = &'w ObservedHost>) -> Self {
        let address = |worker: &ObservedHost| {
            let facts = &worker.facts;
            Some((worker.inventory_name.clone(), facts.default_address.or(facts.default_address6)?))
        };
        self.new_addresses.extend(joining.filter_map(address));
        self.host_addresses.take();
        self
    }

    /// A host's variables. Those that are not set default to values read from the cluster.
    pub fn vars(&self, name: &str) -> Result<HostVars> {
        Ok(self.fleet.vars(name)?.with_defaults(self.defaults.clone()))
    }

    fn listing(&self, name: &str) -> Listing {
        let evaluate = || {
            let Ok(vars) = self.fleet.vars(name) else { return Listing::default() };
            let variables = match self.cluster.spec.kubeadm.networking.subnets().0 {
                Some(_) => ["access_ip", "ip"],
                None => ["access_ip6", "ip6"],
            };
            let address =
                variables.iter().find_map(|variable| vars.filled(variable).ok()??.parse().ok());
            Listing { node_name: settings::node_name(&vars).ok(), address }
        };
        self.listings.get(name).map_or_else(evaluate, |cell| cell.get_or_init(evaluate).clone())
    }

    /// Evaluates these hosts' Node names and addresses in parallel. Call it before a loop that asks
    /// for them one by one.
    pub fn evaluate_listings<'n>(&self, names: impl IntoIterator<Item = &'n String>) {
        let is_missing = |name: &&String| {
            self.listings.get(name.as_str()).is_some_and(|cell| cell.get().is_none())
        };
        self.fleet.map_hosts(names.into_iter().filter(is_missing), |name| drop(self.listing(name)));
    }

    /// Like [`Self::listed_node`], but falls back to the Node with the host's address, since a
    /// worker that was joined by hand may have another name.
    pub fn node_of(&self, name: &str) -> Option<&Node> {
        let address = self
            .host_address(name)
            .address
            .or_else(|| self.fleet.host(self.run, name).ok()?.connection.address()?.parse().ok());
        self.listed_node(name).or_else(|| {
            self.cluster
                .nodes
                .values()
                .find(|node| address.is_some_and(|address| node.addresses.contains(&address)))
        })
    }

    /// The name that the host's Node had, if `remove` took it out.
    pub fn removed_as(&self, name: &str) -> Option<&str> {
        self.cluster
            .removed
            .iter()
            .find(|(node, host)| *host == name || *node == name)
            .map(|(node, _)| node.as_str())
    }

    pub fn announce_if_removed(&self, name: &str) -> bool {
        let Some(node) = self.removed_as(name) else { return false };
        let detail = match self.cluster.nodes.contains_key(node) {
            true => format!(
                "it was removed, and yet the Node {node} exists; `muster remove {name}` finishes \
                 that"
            ),
            false => format!(
                "`muster remove` took it out, so it is skipped until \
                 `muster scale --rejoin {name}`"
            ),
        };
        self.run.emit(Kind::HostJudged { host: name.into(), state: "removed".into(), detail });
        true
    }

    /// A few Ready workers whose configuration a new worker can copy, within the limit or not.
    pub fn ready_workers(&self, is_suitable: impl Fn(&Node) -> bool) -> Vec<Host> {
        let is_candidate = |name: &&String| {
            !self.fleet.control_plane.contains(name)
                && self.listed_node(name).is_some_and(|node| node.ready && is_suitable(node))
        };
        let max_count = if self.scope.skips_ready_workers { 0 } else { WORKERS_SAMPLED };
        let listed = self.fleet.nodes.chunks(self.run.forks());
        let listed = listed.inspect(|names| self.evaluate_listings(*names)).flatten();
        let names = listed.filter(is_candidate).take(max_count);
        names.filter_map(|name| self.fleet.host(self.run, name).ok()).collect()
    }
}

impl ClusterView for Snapshot<'_> {
    fn spec(&self) -> &ClusterSpec {
        &self.cluster.spec
    }

    fn addons(&self) -> Option<&Addons> {
        self.cluster.addons.as_ref()
    }

    fn nodes(&self) -> &BTreeMap<String, Node> {
        &self.cluster.nodes
    }

    fn control_plane_hosts(&self) -> &[String] {
        &self.fleet.control_plane
    }

    fn was_removed(&self, host: &str) -> bool {
        self.removed_as(host).is_some()
    }

    fn etcd_hosts(&self) -> &[String] {
        &self.fleet.etcd
    }

    fn control_plane_in_use(&self) -> Option<&str> {
        self.control_plane.as_ref().map(|control_plane| control_plane.host.name.as_str())
    }

    fn listed_name(&self, host: &str) -> Option<String> {
        self.listing(host).node_name
    }

    /// The address comes from the inventory, else from a joining host's facts, else from its Node.
    fn host_address(&self, name: &str) -> HostAddress {
        let address = self
            .listing(name)
            .address
            .or(self.new_addresses.get(name).copied())
            .or_else(|| self.listed_node(name)?.addresses.first().copied());
        HostAddress { name: name.to_owned(), address }
    }

    fn host_addresses(&self) -> &[HostAddress] {
        self.host_addresses.get_or_init(|| {
            self.evaluate_listings(&self.fleet.all_hosts);
            self.fleet.all_hosts.iter().map(|name| self.host_address(name)).collect()
        })
    }
}
