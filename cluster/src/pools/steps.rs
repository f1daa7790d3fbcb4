//! Carrying out a pool's plan. A machine is ordered before it is made, so that a pass which is cut
//! short leaves the next one a trace of it.

use anyhow::Result;
use muster_inventory::{Map, Value};
use muster_runner::{Host, SshProbe};
use muster_tasks::Permit;

use super::census::{LABEL, LEAVING, MACHINE, Made, Member, Order};
use super::file::Pool;
use super::plan::Plan;
use super::provisioner::Machine;
use super::removal::Removal;
use crate::api::{List, Node, as_record, random_word};
use crate::drain::DrainOptions;
use crate::fleet::Newcomer;
use crate::site::Site;

pub struct Steps<'a> {
    pub site: &'a Site<'a>,
    pub pool: &'a Pool,
}

impl Steps<'_> {
    /// To report under; it is never contacted.
    pub fn subject(&self, name: &str) -> Result<Host> {
        let newcomer =
            Newcomer { name: name.into(), groups: self.pool.groups.clone(), vars: Map::default() };
        self.site.fleet.with_workers(&[newcomer], "the pool")?.host(self.site.run, name)
    }

    /// Returns the machines that are to join.
    pub async fn fill(&self, plan: &Plan<'_>, options: DrainOptions) -> Result<Vec<Newcomer>> {
        self.settle(plan).await?;
        let mut wanted = plan.new_machines;
        for member in &plan.cancel {
            let forget = async |permit| {
                self.site.cluster.api.forget(permit, List::Ordered, &member.name).await
            };
            self.subject(&member.name)?
                .change(
                    "cancel the order",
                    vec!["give up on a machine that the provisioner has never listed".into()],
                    forget,
                )
                .await
                .ok();
        }
        // A machine that is still there still costs, so nothing takes its place.
        for (member, why) in &plan.discard {
            if self.discard(member, why).await? != Removal::Done {
                wanted = wanted.saturating_sub(1);
            }
        }
        for (member, why) in &plan.replace {
            if self.retire(member, why, options).await? != Removal::Done {
                wanted = wanted.saturating_sub(1);
            }
        }
        let mut hosts = plan
            .reorder
            .iter()
            .map(|member| {
                Ok((self.subject(&member.name)?, member.order.as_ref().map(|order| order.since)))
            })
            .collect::<Result<Vec<_>>>()?;
        for _ in 0..wanted {
            hosts.push((self.subject(&format!("{}-{}", self.pool.name, random_word(6)?))?, None));
        }
        let made = self
            .site
            .run
            .for_each(&hosts, async |(host, since)| self.create(host, *since).await)
            .await;
        Ok(made.into_iter().flatten().chain(self.joiners(plan)).collect())
    }

    /// Calls the machine's SSH port, by the same route as a join would.
    pub async fn probe_ssh(&self, member: &Member) -> SshProbe {
        let mut machine = member.machine.clone().unwrap_or_default();
        machine.address = machine
            .address
            .filter(|address| !address.is_empty())
            .or_else(|| member.node.as_ref()?.addresses.first().map(ToString::to_string));
        let Some(newcomer) = self.newcomer(machine) else {
            return SshProbe::Silent("it has no address".into());
        };
        let fleet = self.site.fleet.with_workers(&[newcomer], "the provisioner");
        match fleet.and_then(|fleet| fleet.host(self.site.run, &member.name)) {
            Ok(host) => host.connection.probe().await,
            Err(error) => SshProbe::Inconclusive(format!("{error:#}")),
        }
    }

    pub fn joiners(&self, plan: &Plan<'_>) -> Vec<Newcomer> {
        let of_one = |member: &&Member| {
            let noted =
                member.order.as_ref().and_then(|order| order.made.as_ref()?.host_key.clone());
            let machine = member.machine.clone()?;
            self.newcomer(Machine { host_key: noted.or(machine.host_key.clone()), ..machine })
        };
        plan.join.iter().filter_map(of_one).collect()
    }

    /// `None` while it has no address.
    fn newcomer(&self, Machine { name, address, host_key, mut vars }: Machine) -> Option<Newcomer> {
        vars.insert("ansible_host".into(), address.filter(|address| !address.is_empty())?.into());
        vars.insert("kube_override_hostname".into(), name.clone().into());
        vars.extend(host_key.map(|key| ("muster_host_key".into(), key.into())));
        let mut all = Map::default();
        for (key, value) in vars {
            // What a provisioner passes on may come from a machine's tags.
            all.insert(key.as_str().into(), Value::from_json(value).into_unsafe());
        }
        Some(Newcomer { name, groups: self.pool.groups.clone(), vars: all })
    }

    async fn create(&self, host: &Host, since: Option<i64>) -> Option<Newcomer> {
        let cluster = &self.site.cluster;
        let mut machine = None;
        let work = async |permit: Permit| {
            let order = Order {
                pool: self.pool.name.clone(),
                since: since.unwrap_or(cluster.now()),
                made: None,
            };
            cluster.api.note(permit, List::Ordered, &host.name, &as_record(&order)).await?;
            let made = self.pool.create(permit, &host.name).await?;
            let order = Order {
                since: cluster.now(),
                made: Some(Made { host_key: made.host_key.clone() }),
                ..order
            };
            cluster.api.note(permit, List::Ordered, &made.name, &as_record(&order)).await?;
            if made.name != host.name {
                cluster.api.forget(permit, List::Ordered, &host.name).await?;
            }
            machine = Some(made);
            Ok(())
        };
        host.change(
            "create the machine",
            vec![format!(
                "have the provisioner make it for the pool {}, and then join it",
                self.pool.name
            )],
            work,
        )
        .await
        .ok()?;
        self.newcomer(machine?)
    }

    pub async fn settle(&self, plan: &Plan<'_>) -> Result<()> {
        let api = &self.site.cluster.api;
        for (member, node) in
            plan.settle.iter().filter_map(|member| Some((member, member.node.as_ref()?)))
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
                api.forget(permit, List::Ordered, &member.name).await
            };
            self.subject(&member.name)?.change("enter the pool", vec![summary], work).await.ok();
        }
        Ok(())
    }

    /// Lets later passes find the Node's pool and machine.
    pub fn mark_as_member(&self, node: &mut Node, member: &Member) {
        node.labels.insert(LABEL.into(), self.pool.name.clone());
        if node.name != member.name {
            node.annotations.insert(MACHINE.into(), member.name.clone());
        }
    }
}
