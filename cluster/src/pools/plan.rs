//! What a pass is to do. Nothing here asks or changes anything.

use anyhow::{Result, bail};
use muster_events::Kind;

use super::census::{Census, LABEL, LEAVING, Member};
use super::file::Pool;
use crate::api::Node;
use crate::node::Isolation;
use crate::rollout::BatchSize;

/// A kubelet speaks every 10 seconds, and Kubernetes takes 40 or more to call it not Ready.
const SILENT_AFTER: i64 = 25;
/// Nodes that failed within this of each other failed at once.
const TOGETHER: i64 = 600;
/// How long the last kubelet may take to be back once a partition has healed.
const TO_RECONNECT: i64 = 60;

/// How long a new Node may take to be Ready before it looks lost.
const TO_START: i64 = 300;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    Ready,
    NotReady,
    Joining,
    /// Ordered, and there is no sign of it.
    Awaited,
    /// It was drained, and its machine is gone.
    Leaving,
    Removed,
}

#[derive(Default)]
pub struct Plan<'a> {
    /// Joined, and lacking the pool's label, still having an order, or no longer to leave.
    pub settle: Vec<&'a Member>,
    /// Orders that nothing came of.
    pub cancel: Vec<&'a Member>,
    /// To be deleted without a drain, each with why.
    pub discard: Vec<(&'a Member, String)>,
    /// Orders that `create` has not answered.
    pub reorder: Vec<&'a Member>,
    pub new_machines: usize,
    pub join: Vec<&'a Member>,
    /// To be drained and deleted.
    pub retire: Vec<&'a Member>,
    pub warnings: Vec<(&'a Member, String)>,
    /// Until a grace period ends.
    pub seconds_to_wait: Option<i64>,
}

impl Plan<'_> {
    /// Apart from joins, which take the lock themselves.
    pub fn needs_lock(&self) -> bool {
        [&self.settle, &self.cancel, &self.reorder, &self.retire].iter().any(|all| !all.is_empty())
            || !self.discard.is_empty()
            || self.new_machines > 0
    }
}

impl Member {
    fn standing(&self) -> Standing {
        match &self.node {
            _ if self.is_removed => Standing::Removed,
            Some(node) if self.machine.is_none() && node.annotations.contains_key(LEAVING) => {
                Standing::Leaving
            }
            Some(node)
                if self.machine.is_some()
                    && (self.is_half_joined || self.order.is_some() && !node.ready) =>
            {
                Standing::Joining
            }
            Some(node) if node.ready => Standing::Ready,
            Some(_) => Standing::NotReady,
            None if self.machine.is_some() => Standing::Joining,
            None => Standing::Awaited,
        }
    }

    /// Its Node, unless that is too new to be expected to be Ready, or no longer counts.
    fn watched_node(&self, now: i64) -> Option<&Node> {
        self.node.as_ref().filter(|node| match self.standing() {
            Standing::Joining => node.created.is_some_and(|time| now - time.as_second() > TO_START),
            standing => matches!(standing, Standing::Ready | Standing::NotReady),
        })
    }
}

fn since(node: &Node) -> i64 {
    node.since.or(node.created).map_or(i64::MAX / 2, |time| time.as_second())
}

pub fn judgement(pool: &Pool, members: &[Member]) -> Kind {
    let those = |wanted: &[Standing]| {
        members
            .iter()
            .filter(|one| wanted.contains(&one.standing()))
            .map(|one| one.name.clone())
            .collect()
    };
    Kind::PoolJudged {
        pool: pool.name.clone(),
        size: pool.size,
        ready: those(&[Standing::Ready]),
        joining: those(&[Standing::Joining, Standing::Awaited]),
        not_ready: those(&[Standing::NotReady]),
    }
}

impl Census<'_> {
    fn looks_lost(&self, node: &Node) -> bool {
        !node.ready
            || self.heartbeats.get(&node.name).is_some_and(|last| self.now - last > SILENT_AFTER)
    }

    fn pooled(&self) -> impl Iterator<Item = &Node> {
        self.pools
            .iter()
            .flat_map(|(_, members)| members)
            .filter_map(|member| member.watched_node(self.now))
    }

    /// In each pool, and in the cluster.
    pub fn check_for_partition(&self, max_lost: BatchSize) -> Result<()> {
        let check = |place: &str, nodes: Vec<&Node>| {
            let lost: Vec<_> = nodes
                .iter()
                .filter(|node| self.looks_lost(node))
                .map(|node| node.name.as_str())
                .collect();
            if lost.len() > max_lost.of(nodes.len()) {
                bail!(
                    "{} of the {} workers in {place} look lost at once, as in a partition, so nothing is deleted or made: {}. \
                     If they really are gone, raise max_lost",
                    lost.len(),
                    nodes.len(),
                    lost.join(", ")
                );
            }
            Ok(())
        };
        for (pool, members) in &self.pools {
            check(
                &format!("the pool {}", pool.name),
                members.iter().filter_map(|member| member.watched_node(self.now)).collect(),
            )?;
        }
        // One that has long been dead, and that nobody has deleted, is no sign of anything.
        let failures: Vec<_> = self.pooled().filter(|node| !node.ready).map(since).collect();
        let counts = |node: &&Node| {
            node.ready || failures.iter().any(|time| (since(node) - time).abs() <= TOGETHER)
        };
        match failures.is_empty() {
            true => Ok(()),
            false => check(
                "the cluster",
                self.pooled().chain(self.bystanders.iter().filter(counts)).collect(),
            ),
        }
    }

    /// After a partition the kubelets return one by one, so the grace period begins anew with each.
    fn end_of_grace(
        &self,
        pool: &Pool,
        members: &[Member],
        node: &Node,
        max_lost: BatchSize,
    ) -> i64 {
        let grace = pool.grace.as_secs() as i64;
        let last_return = |others: Vec<&Node>| {
            let has_returned = |other: &&&Node| {
                other.ready
                    && since(other) > since(node)
                    && other.created.is_some_and(|time| time.as_second() < since(node))
            };
            let returns: Vec<_> =
                others.iter().filter(has_returned).map(|other| since(other)).collect();
            returns.iter().max().copied().filter(|_| returns.len() >= max_lost.of(others.len()))
        };
        let returned = last_return(
            members.iter().filter_map(|member| member.watched_node(self.now)).collect(),
        )
        .max(last_return(self.pooled().chain(&self.bystanders).collect()));
        returned.map_or(since(node) + grace, |time| time + grace.max(TO_RECONNECT))
    }

    pub fn plan<'m>(&self, pool: &Pool, members: &'m [Member], max_lost: BatchSize) -> Plan<'m> {
        let (mut plan, mut kept) = (Plan::default(), Vec::new());
        let is_overdue = |member: &Member| {
            member
                .order
                .as_ref()
                .is_some_and(|order| self.now - order.since > pool.timeout.as_secs() as i64)
        };
        let is_past_grace = |node: &Node| {
            !node.ready && self.end_of_grace(pool, members, node, max_lost) <= self.now
        };
        let under_way = members
            .iter()
            .filter(|one| {
                one.order.is_some()
                    && matches!(one.standing(), Standing::Joining | Standing::Awaited)
            })
            .count();
        let (mut may_replace, mut may_give_up) =
            (pool.max_replacing.saturating_sub(under_way), pool.max_replacing);
        let spend = |left: &mut usize| std::mem::replace(left, left.saturating_sub(1)) > 0;
        for member in members {
            match (member.standing(), &member.node) {
                (Standing::Removed, _) => plan.warnings.push((member, "`muster remove` took it out, so it does not count; delete the machine yourself".into())),
                (Standing::Leaving, _) => plan.retire.push(member),
                (Standing::NotReady, Some(node)) => {
                    let left = self.end_of_grace(pool, members, node, max_lost) - self.now;
                    if left <= 0 && spend(&mut may_replace) {
                        plan.discard.push((member, format!("its Node has not been Ready for {} s", self.now - since(node))));
                        continue;
                    }
                    match left {
                        1.. => plan.seconds_to_wait = Some(plan.seconds_to_wait.map_or(left, |other| other.min(left))),
                        _ => plan.warnings.push((member, format!("it is lost, and waits its turn: max_replacing is {}", pool.max_replacing))),
                    }
                    kept.push(member);
                }
                (Standing::Joining, node) if is_overdue(member) && node.as_ref().is_none_or(is_past_grace) && spend(&mut may_give_up) => {
                    plan.discard.push((member, format!("it has not joined within the pool's timeout, {} s", pool.timeout.as_secs())));
                }
                (Standing::Awaited, _) if is_overdue(member) => plan.cancel.push(member),
                _ => kept.push(member),
            }
        }
        self.resize(pool, kept, &mut plan);
        plan
    }

    fn resize<'m>(&self, pool: &Pool, mut kept: Vec<&'m Member>, plan: &mut Plan<'m>) {
        plan.new_machines = pool.size.saturating_sub(kept.len());
        // What is worth least goes first. What this cluster neither ordered nor has joined may be another's.
        let worth = |member: &Member| match (member.standing(), &member.node) {
            (Standing::Awaited, _) => Some(0),
            (Standing::Joining, None) => member.order.as_ref().map(|_| 1),
            (_, Some(node))
                if member.machine.is_some() && !node.annotations.contains_key(Isolation::KEY) =>
            {
                Some(2 + u8::from(node.ready) + u8::from(!node.annotations.contains_key(LEAVING)))
            }
            _ => None,
        };
        let is_stranger = |member: &Member| member.node.is_none() && member.order.is_none();
        let mut surplus =
            kept.iter().filter(|member| !is_stranger(member)).count().saturating_sub(pool.size);
        kept.sort_by_key(|member| {
            (worth(member), std::cmp::Reverse(member.node.as_ref().and_then(|node| node.created)))
        });
        for member in kept {
            if surplus > 0 && worth(member).is_some() {
                surplus -= 1;
                match (member.standing(), &member.node) {
                    // Its order stays until its time is up, in case it is made after all.
                    (Standing::Awaited, _) => {}
                    (_, Some(node)) if node.ready => plan.retire.push(member),
                    // It gets its grace period, and then no successor.
                    (Standing::NotReady, _) => {}
                    _ => plan.discard.push((member, "the pool has no room for it".into())),
                }
                continue;
            }
            match (member.standing(), &member.node) {
                (Standing::Awaited | Standing::Joining, _)
                    if member.order.as_ref().is_some_and(|order| order.made.is_none()) =>
                {
                    plan.reorder.push(member)
                }
                (Standing::Joining, _) => plan.join.push(member),
                (Standing::Ready | Standing::NotReady, Some(node)) => {
                    if member.order.is_some()
                        || node.annotations.contains_key(LEAVING)
                        || node.labels.get(LABEL) != Some(&pool.name)
                    {
                        plan.settle.push(member);
                    }
                    if member.machine.is_none() && node.ready {
                        plan.warnings.push((member, "its Node is Ready, so it counts, although the provisioner does not list it".into()));
                    }
                }
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests;
