//! Carrying out a pool's plan. A machine is deleted before its Node, and ordered before it is made,
//! so that a pass which is cut short leaves the next one a trace of it.

use anyhow::Result;
use muster_inventory::{Map, Value};
use muster_runner::{Host, Stopped};
use muster_tasks::Permit;

use super::census::{LABEL, LEAVING, MACHINE, Made, Member, Order};
use super::file::Pool;
use super::plan::Plan;
use super::provisioner::Machine;
use crate::api::{List, Node, as_record, random_word};
use crate::drain::{Drain, DrainOptions};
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
    pub async fn fill(&self, plan: &Plan<'_>) -> Result<Vec<Newcomer>> {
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
        for (member, why) in &plan.discard {
            // One that is still there still costs, so nothing takes its place.
            if self.has_come_back(member).await?
                || self.delete(&self.subject(&member.name)?, member, why).await.is_err()
            {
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

    /// The work on other machines may have taken long since the census.
    async fn has_come_back(&self, member: &Member) -> Result<bool> {
        let now = self
            .site
            .cluster
            .api
            .node(member.node.as_ref().map_or(&member.name, |node| &node.name))
            .await?;
        Ok(now.is_some_and(|now| {
            now.ready || Some(now.since) != member.node.as_ref().map(|node| node.since)
        }))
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
        let (cluster, mut machine) = (&self.site.cluster, None);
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
                node.labels.insert(LABEL.into(), self.pool.name.clone());
                node.cordoned &= node.annotations.remove(LEAVING).is_none();
                node.annotations.extend(
                    (node.name != member.name).then(|| (MACHINE.into(), member.name.clone())),
                );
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

    /// One at a time, and none after a failure.
    pub async fn shrink(&self, plan: &Plan<'_>, options: DrainOptions) -> Result<()> {
        for (member, node) in
            plan.retire.iter().filter_map(|member| Some((member, member.node.as_ref()?)))
        {
            if self.retire(&self.subject(&member.name)?, member, node, options).await.is_err() {
                break;
            }
        }
        Ok(())
    }

    async fn retire(
        &self,
        host: &Host,
        member: &Member,
        node: &Node,
        options: DrainOptions,
    ) -> Result<(), Stopped> {
        let api = &self.site.cluster.api;
        let drain =
            Drain { api, host, node: &node.name, options, taint: None, is_dead: !node.ready };
        host.look("survey", drain.pods()).await?;
        let mark = |node: &mut Node| {
            node.cordoned = true;
            node.labels.insert(LABEL.into(), self.pool.name.clone());
            node.annotations.insert(LEAVING.into(), as_record(&serde_json::Map::new()));
        };
        let summaries = Vec::from_iter(
            (!node.cordoned || !node.annotations.contains_key(LEAVING))
                .then(|| format!("cordon the Node {}", node.name)),
        );
        host.change("cordon the Node", summaries, async |permit| {
            api.edit_node(permit, &node.name, mark).await
        })
        .await?;
        drain.carry_out().await?;
        self.delete(host, member, "the pool has no room for it").await
    }

    async fn delete(&self, host: &Host, member: &Member, why: &str) -> Result<(), Stopped> {
        let api = &self.site.cluster.api;
        if member.machine.is_some() {
            let work = async |permit| {
                // Without it, the Node of a machine that is gone would be nobody's.
                if let Some(node) =
                    member.node.as_ref().filter(|node| !node.labels.contains_key(LABEL))
                {
                    api.edit_node(permit, &node.name, |node| {
                        node.labels.extend([(LABEL.into(), self.pool.name.clone())])
                    })
                    .await?;
                }
                self.pool.delete(permit, &member.name).await
            };
            host.change(
                "delete the machine",
                vec![format!("have the provisioner delete it: {why}")],
                work,
            )
            .await?;
        }
        let work = async |permit| {
            api.forget(permit, List::Joining, &member.name).await?;
            api.forget(permit, List::Ordered, &member.name).await?;
            match &member.node {
                Some(node) => api.delete_node(permit, &node.name).await,
                None => Ok(()),
            }
        };
        let summary = member.node.as_ref().map_or("forget its order".into(), |node| {
            format!("delete the Node {}: {why}", node.name)
        });
        host.change("leave the pool", vec![summary], work).await
    }
}
