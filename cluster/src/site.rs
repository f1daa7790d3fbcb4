//! One run's view of the cluster and the inventory together.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::path::Path;

use anyhow::Result;
use muster_events::Kind;
use muster_inventory::{HostVars, Map};
use muster_runner::{Host, Run};
use muster_tasks::certs::Certificate;

use crate::api::Node;
use crate::cluster::Cluster;
use crate::control_plane::{ControlPlane, find_cluster};
use crate::fleet::Fleet;
use crate::layout::{self, Witness};
use crate::node::Worker;
use crate::settings::{self, Read};

/// Enough to outvote one that is odd.
const WORKERS_CONSULTED: usize = 3;

pub struct Site<'a> {
    pub run: &'a Run,
    pub fleet: &'a Fleet,
    pub cluster: Cluster,
    /// `None` with `--kubeconfig`.
    pub control_plane: Option<ControlPlane>,
    /// Ready workers are not to be contacted, not even to learn from them.
    pub spares_ready_workers: bool,
    /// Nodes that may be Ready, and yet are not spared. Read only for `--new-only`.
    pub joins_under_way: BTreeMap<String, String>,
    /// The CAs of the cluster that `move` is about to take hosts from.
    pub moves_from: &'a [Certificate],
    /// Of hosts that have been examined, and have no Node to tell them.
    new_addresses: HashMap<String, IpAddr>,
    defaults: Map,
    roster: OnceCell<Vec<Listed>>,
    witnesses: tokio::sync::OnceCell<Vec<Witness>>,
}

/// A host of the cluster, as the others address it.
pub struct Listed {
    pub name: String,
    pub address: Option<IpAddr>,
}

impl<'a> Site<'a> {
    pub async fn open(run: &'a Run, fleet: &'a Fleet, kubeconfig: Option<&Path>) -> Result<Self> {
        run.phase("find the cluster");
        let (cluster, control_plane) = find_cluster(run, fleet, kubeconfig).await?;
        Self::of(run, fleet, cluster, control_plane)
    }

    pub fn of(
        run: &'a Run,
        fleet: &'a Fleet,
        cluster: Cluster,
        control_plane: Option<ControlPlane>,
    ) -> Result<Self> {
        let defaults = layout::defaults(&cluster, control_plane.as_ref())?;
        Ok(Self {
            run,
            fleet,
            cluster,
            control_plane,
            spares_ready_workers: false,
            joins_under_way: BTreeMap::new(),
            moves_from: &[],
            new_addresses: HashMap::new(),
            defaults,
            roster: OnceCell::new(),
            witnesses: tokio::sync::OnceCell::new(),
        })
    }

    /// A host's variables, with what the cluster tells in place of those that are not set.
    pub fn vars(&self, name: &str) -> Result<HostVars> {
        Ok(self.fleet.vars(name)?.with_defaults(self.defaults.clone()))
    }

    /// The Node that the inventory's name for a host points to, before the host is contacted.
    pub fn listed_node(&self, name: &str) -> Option<&Node> {
        let node = self.fleet.vars(name).and_then(|vars| settings::node_name(&vars)).ok()?;
        self.cluster.nodes.get(&node)
    }

    /// The same, or else the one with the host's address: a worker joined by hand may go by another name.
    pub fn node_of(&self, name: &str) -> Option<&Node> {
        let address = self
            .listed(name)
            .address
            .or_else(|| self.fleet.host(self.run, name).ok()?.connection.address()?.parse().ok());
        self.listed_node(name).or_else(|| {
            self.cluster
                .nodes
                .values()
                .find(|node| address.is_some_and(|address| node.addresses.contains(&address)))
        })
    }

    /// The Node that the host was, if `remove` took it out.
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
                "it was removed, and yet the Node {node} exists; `muster remove {name}` finishes that"
            ),
            false => format!(
                "`muster remove` took it out, so it is passed over until `muster scale --rejoin {name}`"
            ),
        };
        self.run.emit(Kind::HostJudged { host: name.into(), state: "removed".into(), detail });
        true
    }

    /// Needs no facts: an address that the inventory leaves open is its Node's.
    pub fn listed(&self, name: &str) -> Listed {
        let names = match self.cluster.kubeadm.networking.subnets().0 {
            Some(_) => ["access_ip", "ip"],
            None => ["access_ip6", "ip6"],
        };
        let stated = self.fleet.vars(name).ok().and_then(|vars| {
            names.iter().find_map(|variable| vars.filled(variable).ok()??.parse().ok())
        });
        let address = stated
            .or(self.new_addresses.get(name).copied())
            .or_else(|| self.listed_node(name)?.addresses.first().copied());
        Listed { name: name.to_owned(), address }
    }

    /// So that workers which join together know of each other.
    pub fn learn_addresses<'w>(&mut self, joining: impl Iterator<Item = &'w Worker>) {
        let address = |worker: &Worker| {
            let facts = &worker.facts;
            Some((worker.host.name.clone(), facts.default_address.or(facts.default_address6)?))
        };
        self.new_addresses.extend(joining.filter_map(address));
        self.roster.take();
    }

    /// Every host of `k8s_cluster` and `etcd`.
    pub fn roster(&self) -> &[Listed] {
        self.roster
            .get_or_init(|| self.fleet.everyone.iter().map(|name| self.listed(name)).collect())
    }

    /// A few Ready workers to learn from, within the limit or not.
    pub fn ready_workers(&self, fits: impl Fn(&Node) -> bool) -> Vec<Host> {
        let is_fit = |name: &&String| {
            !self.fleet.control_plane.contains(name)
                && self.listed_node(name).is_some_and(|node| node.ready && fits(node))
        };
        let most = if self.spares_ready_workers { 0 } else { WORKERS_CONSULTED };
        let names = self.fleet.nodes.iter().filter(is_fit).take(most);
        names.filter_map(|name| self.fleet.host(self.run, name).ok()).collect()
    }

    /// Read once, when they are first needed.
    pub async fn witnesses(&self) -> &[Witness] {
        self.witnesses.get_or_init(|| Witness::summon(self)).await
    }
}
