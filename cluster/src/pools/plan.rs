//! What a pass is to do. Nothing here asks or changes anything.

use anyhow::{Result, bail};
use muster_events::Kind;

use super::census::{Census, LABEL, LEAVING, Member};
use super::file::Pool;
use super::health::{Health, reserved_because, since};
use crate::api::Node;
use crate::node::Isolation;
use crate::rollout::BatchSize;
use crate::rollout::ROLLOUT_ANNOTATION;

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
    /// Lost, or without a Node: to be deleted without a drain, each with why.
    pub discard: Vec<(&'a Member, String)>,
    /// Sick: to be drained and deleted before new machines are made, each with why.
    pub replace: Vec<(&'a Member, String)>,
    /// Orders that `create` has not answered.
    pub reorder: Vec<&'a Member>,
    pub new_machines: usize,
    pub join: Vec<&'a Member>,
    /// Surplus: to be drained and deleted.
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
            || !self.replace.is_empty()
            || self.new_machines > 0
    }

    fn look_again_in(&mut self, seconds: i64) {
        self.seconds_to_wait = Some(self.seconds_to_wait.map_or(seconds, |own| own.min(seconds)));
    }
}

/// What is to become of a machine that is not Ready, or has not joined in time.
enum Verdict {
    /// It is judged again after this many seconds.
    Wait(i64),
    Spare(String),
    Lost(String),
    Sick(String),
}

impl Member {
    fn is_leaving(&self) -> bool {
        self.node.as_ref().is_some_and(|node| node.annotations.contains_key(LEAVING))
    }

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
    /// A kubelet that reports its own trouble is not cut off. It counts only where sick machines are
    /// replaced, so that a fault which all of them share does not have them all deleted.
    fn looks_lost(&self, node: &Node) -> bool {
        let is_silent = self.heartbeats.contains_key(&node.name) && self.is_silent(node);
        let replaces_sick = self.pools.iter().any(|(pool, _)| pool.replace_sick);
        is_silent || !node.ready && (replaces_sick || !node.reports_not_ready)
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
                    "{} of the {} workers in {place} look lost at once, as in a partition, \
                     so nothing is deleted or made: {}. If they really are gone, raise max_lost",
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

    /// `None` if nothing is wrong with it.
    fn verdict(
        &self,
        pool: &Pool,
        members: &[Member],
        member: &Member,
        max_lost: BatchSize,
    ) -> Option<Verdict> {
        let node = member.node.as_ref();
        let trouble = match member.standing() {
            Standing::NotReady => "its Node is not Ready".to_owned(),
            Standing::Joining
                if self.is_overdue(pool, member) && node.is_none_or(|node| !node.ready) =>
            {
                format!("it has not joined within the pool's timeout, {} s", pool.timeout.as_secs())
            }
            _ => return None,
        };
        if let Some(node) = node
            && let Some(why) = reserved_because(node)
        {
            return Some(Verdict::Spare(format!("{trouble} ({}); {why}", node.condition)));
        }
        let grace_left =
            node.map_or(0, |node| self.end_of_grace(pool, members, node, max_lost) - self.now);
        let may_replace = pool.replace_sick && member.machine.is_some();
        Some(match self.health(pool, member) {
            Health::SilentUntil(end) => Verdict::Wait(grace_left.max(end - self.now)),
            Health::Alive(why) if !may_replace => Verdict::Spare(format!("{trouble}: {why}")),
            _ if grace_left > 0 => Verdict::Wait(grace_left),
            Health::Alive(why) => Verdict::Sick(format!("{trouble}: {why}")),
            Health::Lost(why) => Verdict::Lost(format!("{trouble}: {why}")),
        })
    }

    pub fn plan<'m>(&self, pool: &Pool, members: &'m [Member], max_lost: BatchSize) -> Plan<'m> {
        let mut plan = Plan::default();
        let mut kept = Vec::new();
        let mut failed = Vec::new();
        for member in members {
            match member.standing() {
                Standing::Removed => {
                    let warning = "`muster remove` took it out, so it does not count; delete the machine yourself";
                    plan.warnings.push((member, warning.into()));
                }
                Standing::Leaving => self.finish_leaving(member, &mut plan),
                Standing::Awaited if self.is_overdue(pool, member) => plan.cancel.push(member),
                _ => match self.verdict(pool, members, member, max_lost) {
                    None => kept.push(member),
                    Some(Verdict::Wait(seconds)) => {
                        plan.look_again_in(seconds);
                        kept.push(member);
                    }
                    Some(Verdict::Spare(why)) => {
                        plan.warnings.push((member, format!("it is spared, although {why}")));
                        kept.push(member);
                    }
                    Some(Verdict::Lost(why)) => failed.push((member, true, why)),
                    Some(Verdict::Sick(why)) => failed.push((member, false, why)),
                },
            }
        }
        // The lost go first, so that a drain which is blocked cannot hold them up. Next is a drain
        // that has begun.
        failed.sort_by_key(|(member, is_lost, _)| (!is_lost, !member.is_leaving()));
        let is_under_way = |member: &&Member| {
            member.order.is_some()
                && matches!(member.standing(), Standing::Joining | Standing::Awaited)
        };
        let under_way = members.iter().filter(is_under_way).count();
        let mut turns_for_nodes = pool.max_replacing.saturating_sub(under_way);
        let mut turns_for_joins = pool.max_replacing;
        for (member, is_lost, why) in failed {
            let turns = match member.standing() {
                Standing::Joining => &mut turns_for_joins,
                _ => &mut turns_for_nodes,
            };
            if *turns == 0 {
                let limit = pool.max_replacing;
                let warning =
                    format!("it waits its turn (max_replacing is {limit}), although {why}");
                plan.warnings.push((member, warning));
                kept.push(member);
                continue;
            }
            *turns -= 1;
            if is_lost {
                plan.discard.push((member, why));
            } else {
                plan.replace.push((member, why));
            }
        }
        self.resize(pool, kept, &mut plan);
        plan
    }

    /// The listing may be wrong, so the Node of a deleted machine stays until its kubelet is silent.
    fn finish_leaving<'m>(&self, member: &'m Member, plan: &mut Plan<'m>) {
        let Some(node) = &member.node else { return };
        let running = (!self.is_silent(node)).then_some("its kubelet was running a moment ago");
        match reserved_because(node).or(running) {
            Some(why) => {
                let warning =
                    format!("the provisioner no longer lists it, but its Node stays: {why}");
                plan.warnings.push((member, warning));
            }
            None => plan.retire.push(member),
        }
    }

    fn resize<'m>(&self, pool: &Pool, mut kept: Vec<&'m Member>, plan: &mut Plan<'m>) {
        plan.new_machines = pool.size.saturating_sub(kept.len());
        // What is worth least goes first. What this cluster neither ordered nor has joined may be another's.
        // A Node that takes no pods is worth less than any that does, even though it is not deleted.
        let worth = |member: &Member| match (member.standing(), &member.node) {
            (Standing::Awaited, _) => Some(0),
            (Standing::Joining, None) => member.order.as_ref().map(|_| 1),
            (_, Some(node))
                if member.machine.is_some() && !node.annotations.contains_key(Isolation::KEY) =>
            {
                Some(match (member.is_leaving(), node.ready, node.cordoned) {
                    (true, _, _) => 2,
                    (_, false, _) => 3,
                    (_, _, true) => 4,
                    _ => 5,
                })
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
                let reserved = member.node.as_ref().and_then(reserved_because);
                match (member.standing(), &member.node, reserved) {
                    // Its order stays until its time is up, in case it is made after all.
                    (Standing::Awaited, _, _) => {}
                    (_, _, Some(why)) => {
                        let warning =
                            format!("the pool has no room for it, but it is spared: {why}");
                        plan.warnings.push((member, warning));
                    }
                    // It goes once it is Ready or lost, and gets no successor.
                    (Standing::NotReady, _, _) => {}
                    (_, Some(_), _) => plan.retire.push(member),
                    (_, None, _) => {
                        plan.discard.push((member, "the pool has no room for it".into()))
                    }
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
                    let is_unsettled = member.order.is_some()
                        || member.is_leaving()
                        || node.labels.get(LABEL) != Some(&pool.name);
                    // Settling may lift a cordon that the rollout relies on.
                    if is_unsettled && !node.annotations.contains_key(ROLLOUT_ANNOTATION) {
                        plan.settle.push(member);
                    }
                    if member.machine.is_none() && node.ready {
                        let warning = "its Node is Ready, so it counts, although the provisioner does not list it";
                        plan.warnings.push((member, warning.into()));
                    }
                }
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests;
