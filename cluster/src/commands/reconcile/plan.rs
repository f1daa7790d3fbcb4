//! Planning what a pass does. This module does no I/O.

use anyhow::{Result, bail};
use muster_cluster_api::Node;
use muster_cluster_node::labels_and_taints::Isolation;
use muster_cluster_node::rollout_record::ROLLOUT_ANNOTATION;
use muster_events::Kind;

use super::file::Pool;
use super::health::{Health, ready_changed, reservation_reason};
use super::snapshot::{LABEL, LEAVING, Member, PoolsSnapshot};
use crate::rollout::BatchSize;

/// Nodes that failed within this many seconds of each other count as having failed at the same
/// time.
const SIMULTANEOUS_FAILURE_SECONDS: i64 = 600;
/// How many seconds the last kubelet may take to reconnect once a partition has healed.
const RECONNECT_SECONDS: i64 = 60;

/// How many seconds a new Node may take to become Ready before it looks lost.
const STARTUP_SECONDS: i64 = 300;

#[derive(Clone, Copy, PartialEq, Eq)]
enum MemberState {
    Ready,
    NotReady,
    Joining,
    /// The machine was ordered, but the provisioner does not list it and it has no Node.
    Ordered,
    /// The Node was drained, and its machine is gone.
    Leaving,
    Removed,
}

#[derive(Default)]
pub struct Plan<'a> {
    /// Joined machines that lack the pool's label, still have an order, or are marked as leaving
    /// although they now stay.
    pub finalize: Vec<&'a Member>,
    /// Orders that timed out without producing a machine.
    pub cancel: Vec<&'a Member>,
    /// Machines that are lost or have no Node, each with the reason. They are deleted without a
    /// drain.
    pub discard: Vec<(&'a Member, String)>,
    /// Sick machines, each with the reason. They are drained and deleted before new machines are
    /// created.
    pub replace: Vec<(&'a Member, String)>,
    /// Orders for which the provisioner's `create` has not returned. It is called again for them.
    pub reorder: Vec<&'a Member>,
    pub new_machines: usize,
    pub join: Vec<&'a Member>,
    /// Surplus machines. They are drained and deleted.
    pub retire: Vec<&'a Member>,
    pub warnings: Vec<(&'a Member, String)>,
    /// The time until the next grace period ends.
    pub seconds_to_wait: Option<i64>,
}

impl Plan<'_> {
    /// Whether the plan has work that needs the cluster's lock. Joins do not count, because they
    /// take the lock themselves.
    pub fn needs_lock(&self) -> bool {
        [&self.finalize, &self.cancel, &self.reorder, &self.retire]
            .iter()
            .any(|members| !members.is_empty())
            || !self.discard.is_empty()
            || !self.replace.is_empty()
            || self.new_machines > 0
    }

    fn recheck_in(&mut self, seconds: i64) {
        self.seconds_to_wait =
            Some(self.seconds_to_wait.map_or(seconds, |current| current.min(seconds)));
    }
}

/// What to do with a machine that is not Ready, or has not joined in time.
enum Decision {
    /// Check the machine again after this many seconds.
    Wait(i64),
    Keep(String),
    Lost(String),
    Sick(String),
}

impl Member {
    fn is_leaving(&self) -> bool {
        self.node.as_ref().is_some_and(|node| node.annotations.contains_key(LEAVING))
    }

    fn state(&self) -> MemberState {
        match &self.node {
            _ if self.is_removed => MemberState::Removed,
            Some(node) if self.machine.is_none() && node.annotations.contains_key(LEAVING) => {
                MemberState::Leaving
            }
            Some(node)
                if self.machine.is_some()
                    && (self.is_half_joined || self.order.is_some() && !node.ready) =>
            {
                MemberState::Joining
            }
            Some(node) if node.ready => MemberState::Ready,
            Some(_) => MemberState::NotReady,
            None if self.machine.is_some() => MemberState::Joining,
            None => MemberState::Ordered,
        }
    }

    /// Returns the member's Node for the partition checks. Returns `None` if the Node is too new to
    /// be expected to be Ready, or is leaving or removed.
    fn watched_node(&self, now: i64) -> Option<&Node> {
        self.node.as_ref().filter(|node| match self.state() {
            MemberState::Joining => {
                node.created.is_some_and(|time| now - time.as_second() > STARTUP_SECONDS)
            }
            state => matches!(state, MemberState::Ready | MemberState::NotReady),
        })
    }
}

pub fn status_event(pool: &Pool, members: &[Member]) -> Kind {
    let names_in = |wanted: &[MemberState]| {
        members
            .iter()
            .filter(|member| wanted.contains(&member.state()))
            .map(|member| member.name.clone())
            .collect()
    };
    Kind::PoolJudged {
        pool: pool.name.clone(),
        size: pool.size,
        ready: names_in(&[MemberState::Ready]),
        joining: names_in(&[MemberState::Joining, MemberState::Ordered]),
        not_ready: names_in(&[MemberState::NotReady]),
    }
}

impl PoolsSnapshot<'_> {
    /// Whether `node` counts as lost in the partition check. A kubelet that reports itself as not
    /// Ready is not cut off. It counts only if a pool replaces sick machines, so that a problem
    /// which all of them share does not get them all deleted.
    fn looks_lost(&self, node: &Node) -> bool {
        let is_silent = self.heartbeats.contains_key(&node.name) && self.is_silent(node);
        let replaces_sick = self.pools.iter().any(|(pool, _)| pool.replace_sick);
        is_silent || !node.ready && (replaces_sick || !node.reports_not_ready)
    }

    fn pool_nodes(&self) -> impl Iterator<Item = &Node> {
        self.pools
            .iter()
            .flat_map(|(_, members)| members)
            .filter_map(|member| member.watched_node(self.now))
    }

    /// Fails if more than `max_lost` Nodes look lost, in any one pool or in the whole cluster.
    pub fn check_for_partition(&self, max_lost: BatchSize) -> Result<()> {
        let check = |scope: &str, nodes: Vec<&Node>| {
            let lost: Vec<_> = nodes
                .iter()
                .filter(|node| self.looks_lost(node))
                .map(|node| node.name.as_str())
                .collect();
            if lost.len() > max_lost.of(nodes.len()) {
                bail!(
                    "{} of the {} workers in {scope} look lost at once, as in a partition, \
                     so nothing is deleted or made: {}. If they really are gone, raise max_lost",
                    lost.len(),
                    nodes.len(),
                    lost.join(", ")
                );
            }
            Ok(())
        };
        for (pool, members) in &self.pools {
            let nodes = members.iter().filter_map(|member| member.watched_node(self.now)).collect();
            check(&format!("the pool {}", pool.name), nodes)?;
        }
        // A Node outside the pools that is not Ready counts only if it failed at about the same
        // time as a pool's Node. One that died long ago and was never deleted is no sign of a
        // partition.
        let failures: Vec<_> =
            self.pool_nodes().filter(|node| !node.ready).map(ready_changed).collect();
        let counts = |node: &&Node| {
            node.ready
                || failures
                    .iter()
                    .any(|time| (ready_changed(node) - time).abs() <= SIMULTANEOUS_FAILURE_SECONDS)
        };
        if failures.is_empty() {
            return Ok(());
        }
        let nodes = self.pool_nodes().chain(self.other_workers.iter().filter(counts)).collect();
        check("the cluster", nodes)
    }

    /// Returns when the grace period of `node` ends. After a partition the kubelets return one by
    /// one, so the period starts again with each return.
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
                    && ready_changed(other) > ready_changed(node)
                    && other.created.is_some_and(|time| time.as_second() < ready_changed(node))
            };
            let returns: Vec<_> =
                others.iter().filter(has_returned).map(|other| ready_changed(other)).collect();
            returns.iter().max().copied().filter(|_| returns.len() >= max_lost.of(others.len()))
        };
        let in_pool = members.iter().filter_map(|member| member.watched_node(self.now)).collect();
        let in_cluster = self.pool_nodes().chain(&self.other_workers).collect();
        let returned = last_return(in_pool).max(last_return(in_cluster));
        returned.map_or(ready_changed(node) + grace, |time| time + grace.max(RECONNECT_SECONDS))
    }

    /// Decides what to do with `member`. Returns `None` if nothing is wrong with it.
    fn decide(
        &self,
        pool: &Pool,
        members: &[Member],
        member: &Member,
        max_lost: BatchSize,
    ) -> Option<Decision> {
        let node = member.node.as_ref();
        let problem = match member.state() {
            MemberState::NotReady => "its Node is not Ready".to_owned(),
            MemberState::Joining
                if self.is_overdue(pool, member) && node.is_none_or(|node| !node.ready) =>
            {
                format!("it has not joined within the pool's timeout, {} s", pool.timeout.as_secs())
            }
            _ => return None,
        };
        if let Some(node) = node
            && let Some(why) = reservation_reason(node)
        {
            return Some(Decision::Keep(format!("{problem} ({}); {why}", node.condition)));
        }
        let grace_left =
            node.map_or(0, |node| self.end_of_grace(pool, members, node, max_lost) - self.now);
        let may_replace = pool.replace_sick && member.machine.is_some();
        Some(match self.health(pool, member) {
            Health::SilentUntil(end) => Decision::Wait(grace_left.max(end - self.now)),
            Health::Alive(why) if !may_replace => Decision::Keep(format!("{problem}: {why}")),
            _ if grace_left > 0 => Decision::Wait(grace_left),
            Health::Alive(why) => Decision::Sick(format!("{problem}: {why}")),
            Health::Lost(why) => Decision::Lost(format!("{problem}: {why}")),
        })
    }

    pub fn plan<'m>(&self, pool: &Pool, members: &'m [Member], max_lost: BatchSize) -> Plan<'m> {
        let mut plan = Plan::default();
        let mut kept = Vec::new();
        let mut failed = Vec::new();
        for member in members {
            match member.state() {
                MemberState::Removed => {
                    let warning = "`muster remove` took it out, so it does not count; delete the \
                                   machine yourself";
                    plan.warnings.push((member, warning.into()));
                }
                MemberState::Leaving => self.finish_leaving(member, &mut plan),
                MemberState::Ordered if self.is_overdue(pool, member) => plan.cancel.push(member),
                _ => match self.decide(pool, members, member, max_lost) {
                    None => kept.push(member),
                    Some(Decision::Wait(seconds)) => {
                        plan.recheck_in(seconds);
                        kept.push(member);
                    }
                    Some(Decision::Keep(why)) => {
                        plan.warnings.push((member, format!("it is kept, although {why}")));
                        kept.push(member);
                    }
                    Some(Decision::Lost(why)) => failed.push((member, true, why)),
                    Some(Decision::Sick(why)) => failed.push((member, false, why)),
                },
            }
        }
        // Lost machines go first, so that a blocked drain cannot delay them. Next come the machines
        // whose drain has already begun.
        failed.sort_by_key(|(member, is_lost, _)| (!is_lost, !member.is_leaving()));
        let is_in_progress = |member: &&Member| {
            member.order.is_some()
                && matches!(member.state(), MemberState::Joining | MemberState::Ordered)
        };
        let in_progress = members.iter().filter(is_in_progress).count();
        let mut slots_for_nodes = pool.max_replacing.saturating_sub(in_progress);
        let mut slots_for_joins = pool.max_replacing;
        for (member, is_lost, why) in failed {
            let slots = match member.state() {
                MemberState::Joining => &mut slots_for_joins,
                _ => &mut slots_for_nodes,
            };
            if *slots == 0 {
                let limit = pool.max_replacing;
                let warning =
                    format!("it waits its turn (max_replacing is {limit}), although {why}");
                plan.warnings.push((member, warning));
                kept.push(member);
                continue;
            }
            *slots -= 1;
            if is_lost {
                plan.discard.push((member, why));
            } else {
                plan.replace.push((member, why));
            }
        }
        self.resize(pool, kept, &mut plan);
        plan
    }

    /// Plans the deletion of a leaving Node whose machine is no longer listed. The listing may be
    /// wrong, so the Node stays until its kubelet is silent.
    fn finish_leaving<'m>(&self, member: &'m Member, plan: &mut Plan<'m>) {
        let Some(node) = &member.node else { return };
        let running = (!self.is_silent(node)).then_some("its kubelet was running a moment ago");
        match reservation_reason(node).or(running) {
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
        // Members with a lower priority are removed first, and those with `None` never. A machine
        // that this cluster has neither ordered nor joined may belong to another cluster. A Node
        // that takes no pods has a lower priority than any that does, even though it is not
        // deleted.
        let priority = |member: &Member| match (member.state(), &member.node) {
            (MemberState::Ordered, _) => Some(0),
            (MemberState::Joining, None) => member.order.as_ref().map(|_| 1),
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
        let is_foreign = |member: &Member| member.node.is_none() && member.order.is_none();
        let mut surplus =
            kept.iter().filter(|member| !is_foreign(member)).count().saturating_sub(pool.size);
        kept.sort_by_key(|member| {
            (
                priority(member),
                std::cmp::Reverse(member.node.as_ref().and_then(|node| node.created)),
            )
        });
        for member in kept {
            if surplus > 0 && priority(member).is_some() {
                surplus -= 1;
                let reserved = member.node.as_ref().and_then(reservation_reason);
                match (member.state(), &member.node, reserved) {
                    // Keep the order until it times out, in case the machine is still created.
                    (MemberState::Ordered, _, _) => {}
                    (_, _, Some(why)) => {
                        let warning = format!("the pool has no room for it, but it is kept: {why}");
                        plan.warnings.push((member, warning));
                    }
                    // The machine is removed once it is Ready or lost, and is not replaced.
                    (MemberState::NotReady, _, _) => {}
                    (_, Some(_), _) => plan.retire.push(member),
                    (_, None, _) => {
                        plan.discard.push((member, "the pool has no room for it".into()))
                    }
                }
                continue;
            }
            match (member.state(), &member.node) {
                (MemberState::Ordered | MemberState::Joining, _)
                    if member.order.as_ref().is_some_and(|order| order.made.is_none()) =>
                {
                    plan.reorder.push(member)
                }
                (MemberState::Joining, _) => plan.join.push(member),
                (MemberState::Ready | MemberState::NotReady, Some(node)) => {
                    let needs_finalizing = member.order.is_some()
                        || member.is_leaving()
                        || node.labels.get(LABEL) != Some(&pool.name);
                    // Do not finalize during a rollout, because that may lift a cordon that the
                    // rollout relies on.
                    if needs_finalizing && !node.annotations.contains_key(ROLLOUT_ANNOTATION) {
                        plan.finalize.push(member);
                    }
                    if member.machine.is_none() && node.ready {
                        let warning = "its Node is Ready, so it counts, although the provisioner \
                                       does not list it";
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
