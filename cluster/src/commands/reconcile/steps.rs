//! Applying a pool's plan. An order is recorded before a machine is created, so that after an
//! interrupted pass the next one still knows of the machine.

use anyhow::Result;
use muster_cluster_api::{List, Node, as_record};
use muster_inventory::{Map, Value};
use muster_runner::{Host, SshProbe};
use muster_tasks::Permit;

use super::file::Pool;
use super::plan::Plan;
use super::provisioner::Machine;
use super::snapshot::{Created, LABEL, LEAVING, MACHINE, Member, Order};
use crate::fleet::ExtraWorker;
use crate::observe::Snapshot;

pub struct Steps<'a> {
    pub snapshot: &'a Snapshot<'a>,
    pub pool: &'a Pool,
}

impl Steps<'_> {
    /// Returns a `Host` for the machine `name`, under which tasks are reported. It is never
    /// contacted.
    pub fn reporting_host(&self, name: &str) -> Result<Host> {
        let new_host = ExtraWorker {
            name: name.into(),
            groups: self.pool.groups.clone(),
            vars: Map::default(),
        };
        self.snapshot.fleet.with_workers(&[new_host], "the pool")?.host(self.snapshot.run, name)
    }

    /// Probes the machine's SSH port, by the same route as a join would take.
    pub async fn probe_ssh(&self, member: &Member) -> SshProbe {
        let mut machine = member.machine.clone().unwrap_or_default();
        machine.address = machine
            .address
            .filter(|address| !address.is_empty())
            .or_else(|| member.node.as_ref()?.addresses.first().map(ToString::to_string));
        let Some(new_host) = self.inventory_host(machine) else {
            return SshProbe::Silent("it has no address".into());
        };
        let fleet = self.snapshot.fleet.with_workers(&[new_host], "the provisioner");
        match fleet.and_then(|fleet| fleet.host(self.snapshot.run, &member.name)) {
            Ok(host) => host.connection.probe().await,
            Err(error) => SshProbe::Inconclusive(format!("{error:#}")),
        }
    }

    pub fn hosts_to_join(&self, plan: &Plan<'_>) -> Vec<ExtraWorker> {
        let host_for_member = |member: &&Member| {
            let recorded_key =
                member.order.as_ref().and_then(|order| order.made.as_ref()?.host_key.clone());
            let machine = member.machine.clone()?;
            self.inventory_host(Machine {
                host_key: recorded_key.or(machine.host_key.clone()),
                ..machine
            })
        };
        plan.join.iter().filter_map(host_for_member).collect()
    }

    /// Turns a machine into an inventory host. Returns `None` while the machine has no address.
    fn inventory_host(
        &self,
        Machine { name, address, host_key, mut vars }: Machine,
    ) -> Option<ExtraWorker> {
        vars.insert("ansible_host".into(), address.filter(|address| !address.is_empty())?.into());
        vars.insert("kube_override_hostname".into(), name.clone().into());
        vars.extend(host_key.map(|key| ("muster_host_key".into(), key.into())));
        let mut host_vars = Map::default();
        for (key, value) in vars {
            // Never template these values, because a provisioner may take them from a machine's
            // tags.
            host_vars.insert(key.as_str().into(), Value::from_json(value).into_unsafe());
        }
        Some(ExtraWorker { name, groups: self.pool.groups.clone(), vars: host_vars })
    }

    pub async fn create(&self, host: &Host, since: Option<i64>) -> Option<ExtraWorker> {
        let cluster = &self.snapshot.cluster;
        let mut machine = None;
        let work = async |permit: Permit| {
            let order = Order {
                pool: self.pool.name.clone(),
                since: since.unwrap_or(cluster.now()),
                made: None,
            };
            cluster
                .api
                .set_list_entry(permit, List::Ordered, &host.name, &as_record(&order))
                .await?;
            let made = self.pool.create(permit, &host.name).await?;
            let order = Order {
                since: cluster.now(),
                made: Some(Created { host_key: made.host_key.clone() }),
                ..order
            };
            cluster
                .api
                .set_list_entry(permit, List::Ordered, &made.name, &as_record(&order))
                .await?;
            if made.name != host.name {
                cluster.api.remove_list_entry(permit, List::Ordered, &host.name).await?;
            }
            machine = Some(made);
            Ok(())
        };
        let summary = format!(
            "have the provisioner make it for the pool {}, and then join it",
            self.pool.name
        );
        host.change("create the machine", vec![summary], work).await.ok()?;
        self.inventory_host(machine?)
    }

    pub async fn finalize(&self, plan: &Plan<'_>) -> Result<()> {
        let api = &self.snapshot.cluster.api;
        for (member, node) in
            plan.finalize.iter().filter_map(|member| Some((member, member.node.as_ref()?)))
        {
            let mark = |node: &mut Node| {
                self.mark_as_member(node, member);
                node.cordoned &= node.annotations.remove(LEAVING).is_none();
            };
            let summary = match node.annotations.contains_key(LEAVING) {
                true => {
                    format!("uncordon the Node {}, which the pool has room for again", node.name)
                }
                false => format!("set the label {LABEL}={}", self.pool.name),
            };
            let work = async |permit| {
                api.edit_node(permit, &node.name, mark).await?;
                api.remove_list_entry(permit, List::Ordered, &member.name).await
            };
            self.reporting_host(&member.name)?
                .change("enter the pool", vec![summary], work)
                .await
                .ok();
        }
        Ok(())
    }

    /// Marks the Node, so that later passes can find its pool and its machine.
    pub fn mark_as_member(&self, node: &mut Node, member: &Member) {
        node.labels.insert(LABEL.into(), self.pool.name.clone());
        if node.name != member.name {
            node.annotations.insert(MACHINE.into(), member.name.clone());
        }
    }
}
