//! A snapshot of the pools' machines, put together from the provisioners, the Nodes and the orders.

use std::collections::BTreeMap;
use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use muster_cluster_api::{List, Node, from_record};
use muster_cluster_node::view::ClusterView;
use muster_runner::SshProbe;
use serde::{Deserialize, Serialize};

use super::file::{Pool, Pools};
use super::provisioner::Machine;
use crate::observe::Snapshot;

/// The label that names a Node's pool, so that the pool is still known after the machine has
/// vanished.
pub const LABEL: &str = "muster/pool";
/// The annotation on a Node that its pool has cordoned in order to delete it.
pub const LEAVING: &str = "muster/leaving";

/// The record that a machine was requested. It is written before the machine is created, and kept
/// until the machine has joined.
#[derive(Clone, Serialize, Deserialize)]
pub struct Order {
    pub pool: String,
    /// When the machine was ordered, or when `create` returned. It is in seconds since the Unix
    /// epoch, by the cluster's clock.
    pub since: i64,
    /// The result of the provisioner's `create`, once that has returned.
    pub made: Option<Created>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Created {
    pub host_key: Option<String>,
}

#[derive(Clone, Default)]
pub struct Member {
    pub name: String,
    /// The machine, if the provisioner lists it.
    pub machine: Option<Machine>,
    pub node: Option<Node>,
    pub order: Option<Order>,
    /// Its join has begun and not ended.
    pub is_half_joined: bool,
    /// `muster remove` took it out.
    pub is_removed: bool,
    /// When its kubelet last renewed its Lease, in seconds since the Unix epoch.
    pub heartbeat: Option<i64>,
    /// The result of an SSH probe. It is made only if nothing else shows whether the machine is
    /// lost.
    pub ssh: Option<SshProbe>,
}

pub struct PoolsSnapshot<'a> {
    pub pools: Vec<(&'a Pool, Vec<Member>)>,
    /// The cluster's workers that are in no pool.
    pub other_workers: Vec<Node>,
    /// When each kubelet last renewed its Lease. Like `now`, it is in seconds since the Unix epoch.
    pub heartbeats: BTreeMap<String, i64>,
    pub now: i64,
}

impl<'a> PoolsSnapshot<'a> {
    pub async fn take(snapshot: &Snapshot<'_>, file: &'a Pools) -> Result<Self> {
        let cluster = &snapshot.cluster;
        let mut listings = Vec::new();
        for pool in &file.pools {
            listings.push((pool, pool.list().await?));
        }
        // Read the Nodes after calling the provisioners, which may be slow, so that a Node that has
        // recovered in the meantime is seen as Ready.
        let api = &cluster.api;
        let (mut nodes, orders, joining, heartbeats) = tokio::try_join!(
            api.nodes(),
            api.list(List::Ordered),
            api.list(List::Joining),
            api.heartbeats()
        )?;
        let parse_order = |(name, text): (String, String)| {
            let order = from_record::<Order>(&text)
                .with_context(|| format!("the order for {name} in kube-system/muster-ordered"))?;
            Ok((name, order))
        };
        let mut orders: BTreeMap<String, Order> =
            orders.into_iter().map(parse_order).collect::<Result<_>>()?;
        let mut owners = BTreeMap::new();
        let all_machines = listings
            .iter()
            .flat_map(|(pool, machines)| machines.iter().map(move |machine| (pool, machine)));
        for (pool, machine) in all_machines {
            let other_pool = owners.insert(machine.name.clone(), &pool.name);
            ensure!(
                other_pool.is_none(),
                "{} is listed for two pools, {} and {}",
                machine.name,
                other_pool.unwrap_or(&pool.name),
                pool.name
            );
        }

        let mut pools = Vec::new();
        for (pool, machines) in listings {
            let mut members = BTreeMap::<String, Member>::new();
            for machine in machines {
                let node = node_of(&machine, &nodes, &owners).and_then(|name| nodes.remove(&name));
                check_is_worker(snapshot, pool, &machine, node.as_ref())?;
                members.insert(
                    machine.name.clone(),
                    Member { machine: Some(machine), node, ..Member::default() },
                );
            }
            pools.push((pool, members));
        }
        let complete_pool = |(pool, mut members): (&'a Pool, BTreeMap<String, Member>)| {
            let is_in_pool = |_: &String, node: &mut Node| {
                node.labels.get(LABEL) == Some(&pool.name) && !node.is_control_plane()
            };
            for (name, node) in nodes.extract_if(.., is_in_pool) {
                members.entry(name).or_default().node = Some(node);
            }
            for (name, order) in orders.extract_if(.., |_, order| order.pool == pool.name) {
                let member = members.entry(name.clone()).or_default();
                if member.node.is_none() {
                    member.node = nodes.remove(&name).filter(|node| !node.is_control_plane());
                }
                member.order = Some(order);
            }
            let complete_member = |(name, member): (String, Member)| Member {
                is_half_joined: joining.contains_key(&name),
                is_removed: snapshot.removed_as(&name).is_some(),
                heartbeat: (member.node.as_ref())
                    .and_then(|node| heartbeats.get(&node.name))
                    .map(|time| time.as_second()),
                name,
                ..member
            };
            (pool, members.into_iter().map(complete_member).collect())
        };
        Ok(Self {
            pools: pools.into_iter().map(complete_pool).collect(),
            other_workers: nodes
                .into_values()
                .filter(|node| !node.is_control_plane() && !joining.contains_key(&node.name))
                .collect(),
            heartbeats: heartbeats
                .into_iter()
                .map(|(name, time)| (name, time.as_second()))
                .collect(),
            now: cluster.now(),
        })
    }
}

/// Finds the name of a machine's Node. A machine that joined by itself may have a Node of another
/// name, so Nodes are also matched by address. Only Ready Nodes are, because a dead Node's address
/// may have been given to a new machine.
fn node_of<T>(
    machine: &Machine,
    nodes: &BTreeMap<String, Node>,
    listed: &BTreeMap<String, T>,
) -> Option<String> {
    let address = address_of(machine);
    let is_its_node = |node: &&Node| match node.annotations.get(MACHINE) {
        Some(name) => *name == machine.name,
        None => {
            node.ready
                && !node.labels.contains_key(LABEL)
                && !listed.contains_key(&node.name)
                && address.is_some_and(|address| node.addresses.contains(&address))
        }
    };
    nodes
        .get(&machine.name)
        .or_else(|| nodes.values().find(is_its_node))
        .map(|node| node.name.clone())
}

/// The annotation that names a Node's machine, if their names differ.
pub const MACHINE: &str = "muster/machine";

fn address_of(machine: &Machine) -> Option<IpAddr> {
    machine.address.as_ref()?.parse().ok()
}

fn check_is_worker(
    snapshot: &Snapshot<'_>,
    pool: &Pool,
    machine: &Machine,
    node: Option<&Node>,
) -> Result<()> {
    let is_this_machine = |name: &String| {
        *name == machine.name
            || address_of(machine)
                .is_some_and(|address| snapshot.host_address(name).address == Some(address))
    };
    let is_core =
        snapshot.fleet.control_plane.iter().chain(&snapshot.fleet.etcd).any(is_this_machine)
            || node.is_some_and(Node::is_control_plane);
    ensure!(
        !is_core,
        "the provisioner of the pool {} lists {}, which is a control-plane or etcd host; a pool \
         holds workers only",
        pool.name,
        machine.name
    );
    Ok(())
}
