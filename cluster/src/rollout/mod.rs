//! The one way to change nodes that are in service.
//!
//! A command describes each node's [`Change`], and [`Rollout::run`] applies them a batch at a time.
//! `plan` holds the decisions and does no I/O. `node_update` lists the steps for one node.

mod change;
mod impact;
mod node_update;
mod options;
mod plan;

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::{Result, anyhow};
use muster_cluster_api::{Api, Budget, Node};
use muster_cluster_node::host::Role;
use muster_cluster_node::rollout_record::{self, Progress, is_unfinished};
use muster_events::Status;
use muster_runner::{Host, Run, Stopped, in_forks};

pub use self::change::{Change, Rollback, RolloutOutcome, Target};
pub use self::impact::{Impact, RestartedPods};
use self::node_update::NodeUpdate;
pub use self::options::{BatchSize, RolloutOptions};
use self::plan::{Batch, Decision, NodeStatus};
use crate::wait::Wait;

const PLAN_TASK: &str = "plan the rollout";

pub struct Rollout<'a> {
    pub run: &'a Run,
    /// `None` while the API is down. Then only control-plane hosts, etcd hosts and hosts that are
    /// down are changed.
    pub api: Option<&'a Api>,
    /// The arguments of the `muster` command that finishes an interrupted change. They are stored
    /// on the Nodes.
    pub command: &'a str,
    /// The name under which the rollout's phases are reported.
    pub title: &'a str,
    pub options: RolloutOptions,
    /// The number of workers that a batch size in percent refers to.
    pub workers: usize,
}

/// A node that has not been changed yet.
struct Pending<'c, C> {
    change: &'c C,
    target: Target,
    /// The Node as it was when the rollout began.
    node: Option<Node>,
    status: NodeStatus,
    also_evict: Vec<String>,
}

impl Rollout<'_> {
    /// Like [`Self::run`], as one step of a longer command. The command stops if a node fails or is
    /// refused, and any other error is reported on `subject`.
    pub async fn run_as_step(
        &self,
        subject: &Host,
        changes: &[impl Change],
    ) -> Result<(), Stopped> {
        // Unboxed, the nested futures overflow the stack of a debug build.
        match Box::pin(self.run(changes)).await {
            Ok(RolloutOutcome::Done | RolloutOutcome::PodsUnplaced) => Ok(()),
            Ok(RolloutOutcome::Failed | RolloutOutcome::Refused) => Err(Stopped),
            Err(error) => Err(subject.fail(self.title, &error, Duration::ZERO)),
        }
    }

    /// Applies `changes` in batches. A batch begins only when the previous one is healthy, and no
    /// batch begins after a failure.
    pub async fn run<C: Change>(&self, changes: &[C]) -> Result<RolloutOutcome> {
        if changes.is_empty() {
            return Ok(RolloutOutcome::Done);
        }
        let mut pending = self.sorted_pending(changes).await?;
        for node in pending.iter().filter_map(|entry| entry.node.as_ref()) {
            self.abandon_unfinished_drain(node).await?;
        }
        let mut outcome = self.refuse_impossible_drains(&mut pending).await?;
        let mut budget_wait = None;
        for number in 1.. {
            let pending_before = pending.len();
            let batch = self.next_batch(&mut pending, &mut budget_wait).await?;
            if batch.len() + pending.len() < pending_before {
                outcome = outcome.max(RolloutOutcome::Refused);
            }
            if batch.is_empty() {
                break;
            }
            let names: Vec<_> = batch.iter().map(|entry| entry.target.host.name.as_str()).collect();
            self.run.phase(&format!("{}, batch {number}: {}", self.title, names.join(", ")));
            let outcomes = self.change_batch(&batch).await;
            outcome = outcomes.iter().copied().fold(outcome, RolloutOutcome::max);
            if let Some(failed) =
                outcomes.iter().position(|outcome| *outcome == RolloutOutcome::Failed)
            {
                self.skip(pending.drain(..), &format!("{} failed", names[failed]));
            }
        }
        Ok(outcome)
    }

    /// The names of the hosts in the order in which [`Self::run`] would change them now.
    pub async fn order<C: Change>(&self, changes: &[C]) -> Result<Vec<String>> {
        let pending = self.sorted_pending(changes).await?;
        Ok(pending.into_iter().map(|entry| entry.target.host.name).collect())
    }

    /// Warns of each node that could not be drained as things are. It changes nothing.
    pub async fn warn_of_blocked_drains<C: Change>(&self, changes: &[C]) -> Result<()> {
        let pending = self.sorted_pending(changes).await?;
        for (entry, decision) in self.decide_drains(&pending).await? {
            if let Decision::Refuse(reason) | Decision::Wait(reason) = decision {
                entry.target.host.warn(format!("as things are, it cannot be drained: {reason}"));
            }
        }
        Ok(())
    }

    /// Decides for each node that needs a drain as if it were the first.
    async fn decide_drains<'p, 'c, C: Change>(
        &self,
        pending: &'p VecDeque<Pending<'c, C>>,
    ) -> Result<Vec<(&'p Pending<'c, C>, Decision)>> {
        let draining = Vec::from_iter(pending.iter().filter(|entry| entry.target.impact.drains()));
        if draining.is_empty() {
            return Ok(Vec::new());
        }
        let budgets = self.budgets().await?;
        let decide = async |entry: &'p Pending<'c, C>| {
            Ok((entry, self.offer(&mut self.batch(budgets.clone()), entry).await?))
        };
        self.run.for_each(draining, decide).await.into_iter().collect()
    }

    async fn sorted_pending<'c, C: Change>(
        &self,
        changes: &'c [C],
    ) -> Result<VecDeque<Pending<'c, C>>> {
        let nodes = match self.api {
            Some(api) => Some(api.nodes().await?),
            None => None,
        };
        let mut pending = Vec::new();
        for change in changes {
            let mut target = change.target();
            let node = nodes.as_ref().and_then(|nodes| nodes.get(target.node.as_ref()?));
            let status = NodeStatus {
                role: target.role,
                // A control-plane host's API server and etcd may be serving although its Node is
                // not Ready.
                is_down: target.is_down
                    || target.role == Role::Worker && node.is_some_and(|node| !node.ready),
                is_resumed: is_unfinished(node, self.command)?,
            };
            if nodes.is_some() && node.is_none() {
                target.node = None;
            }
            pending.push(Pending {
                change,
                target,
                node: node.cloned(),
                status,
                also_evict: Vec::new(),
            });
        }
        pending.sort_by_key(|entry| entry.status.rank());
        Ok(pending.into())
    }

    /// Lifts the cordon that an interrupted drain left. The pods that it evicted may fit only on
    /// this node, and their budget may allow no more evictions until they are back. The drain
    /// starts again when the node's batch is reached.
    async fn abandon_unfinished_drain(&self, node: &Node) -> Result<()> {
        let progress =
            Progress::of(node, self.command)?.filter(|progress| progress.is_only_draining);
        let (Some(progress), Some(api), Some(permit)) =
            (progress, self.api, self.run.gate().pass())
        else {
            return Ok(());
        };
        let lift_cordon = |node: &mut Node| {
            rollout_record::write(node, self.command, Some(&progress.without_cordon()))
        };
        api.edit_node(permit, &node.name, lift_cordon).await
    }

    async fn budgets(&self) -> Result<Vec<Budget>> {
        match self.api {
            Some(api) => api.budgets().await,
            None => Ok(Vec::new()),
        }
    }

    fn batch(&self, budgets: Vec<Budget>) -> Batch {
        Batch::new(self.options.batch_size.of(self.workers), self.options.drain, budgets)
    }

    async fn offer<C>(&self, batch: &mut Batch, entry: &Pending<'_, C>) -> Result<Decision> {
        let pods = match (self.api, &entry.target.node) {
            _ if !batch.has_room_for(entry.status) => return Ok(Decision::Later),
            (Some(api), Some(node)) => api.pods_on(node).await?,
            (None, Some(_)) if entry.status.role == Role::Worker && !entry.status.is_down => {
                return Ok(Decision::Refuse(
                    "the API is down, so its pods cannot be watched".into(),
                ));
            }
            _ => Vec::new(),
        };
        Ok(batch.offer(entry.status, &entry.target.impact, &pods))
    }

    /// Checks that the nodes which need a drain can be drained. If one cannot, no node is changed,
    /// except to finish what an earlier run began.
    async fn refuse_impossible_drains<C: Change>(
        &self,
        pending: &mut VecDeque<Pending<'_, C>>,
    ) -> Result<RolloutOutcome> {
        let mut refused = Vec::new();
        for (entry, decision) in self.decide_drains(pending).await? {
            if let Decision::Refuse(reason) = decision {
                refuse(&entry.target.host, &reason);
                refused.push(entry.target.host.name.clone());
            }
        }
        let Some(first) = refused.first() else { return Ok(RolloutOutcome::Done) };
        pending.retain(|entry| !refused.contains(&entry.target.host.name));
        let (resumed, others) = pending.drain(..).partition(|entry| entry.status.is_resumed);
        *pending = resumed;
        self.skip(others, &format!("{first} cannot be drained"));
        Ok(RolloutOutcome::Refused)
    }

    /// Takes the next batch from `pending`, and drops the nodes that are refused on the way. The
    /// batch is empty only if no node is left.
    ///
    /// Between two batches, the timeout for disruption budgets runs only once, however many nodes
    /// they block.
    async fn next_batch<'c, C>(
        &self,
        pending: &mut VecDeque<Pending<'c, C>>,
        budget_wait: &mut Option<Wait>,
    ) -> Result<Vec<Pending<'c, C>>> {
        let mut taken = Vec::new();
        if pending.is_empty() {
            return Ok(taken);
        }
        let mut batch = self.batch(self.budgets().await?);
        let mut announced = String::new();
        while let Some(mut entry) = pending.pop_front() {
            let host = entry.target.host.clone();
            match self.offer(&mut batch, &entry).await? {
                Decision::Take { also_evict } => {
                    entry.also_evict = also_evict;
                    taken.push(entry);
                    *budget_wait = None;
                }
                Decision::Later => {
                    pending.push_front(entry);
                    break;
                }
                Decision::Refuse(reason) => refuse(&host, &reason),
                Decision::Wait(reason) if self.run.gate().pass().is_none() => {
                    host.warn(format!("as things are, it would wait: {reason}"));
                    taken.push(entry);
                    break;
                }
                Decision::Wait(reason) => {
                    let time_limit = self.options.drain.timeout;
                    let wait = budget_wait
                        .get_or_insert_with(|| Wait::every(Duration::from_secs(1), time_limit));
                    if wait.is_over() {
                        let seconds = time_limit.as_secs();
                        let message = format!(
                            "{reason}; it has not recovered in {seconds} s (--drain-timeout)"
                        );
                        refuse(&host, &message);
                        continue;
                    }
                    if announced != reason {
                        host.waiting_for(&format!("its turn: {reason}"));
                        announced = reason;
                    }
                    wait.pause().await;
                    batch = self.batch(self.budgets().await?);
                    pending.push_front(entry);
                }
            }
        }
        Ok(taken)
    }

    async fn change_batch<C: Change>(&self, batch: &[Pending<'_, C>]) -> Vec<RolloutOutcome> {
        // Control-plane hosts that are down may need each other to come back, so --forks does not
        // limit them.
        let is_core = batch.iter().all(|entry| entry.status.role.is_core());
        let forks = if is_core { batch.len() } else { self.run.forks() };
        in_forks(forks, batch, async |entry| self.change_node(entry).await).await
    }

    async fn change_node<C: Change>(&self, entry: &Pending<'_, C>) -> RolloutOutcome {
        let Pending { change, target, status, also_evict, .. } = entry;
        let Target { host, node, impact, .. } = target;
        let _kept_open = host.connection.keep_open();
        if let Err(error) = change.check_ready().await {
            refuse(host, &format!("{error:#}"));
            return RolloutOutcome::Failed;
        }
        if let (Some(api), Some(node)) = (self.api, node) {
            let update = NodeUpdate {
                run: self.run,
                command: self.command,
                options: self.options,
                api,
                host,
                node,
                impact,
                status: *status,
                also_evict,
                simulated_node: Default::default(),
            };
            // Boxed, because this future is too large for the stack of a debug build.
            return Box::pin(update.run(*change)).await;
        }
        // Without a Node or an API there are no pods to watch, so only apply the change.
        if change.apply().await.is_err() {
            if self.run.gate().pass().is_some()
                && matches!(change.roll_back().await, Ok(Rollback::Done))
            {
                host.warn("it is put back as it was");
            }
            return RolloutOutcome::Failed;
        }
        change.finish().await.map_or(RolloutOutcome::Failed, |()| RolloutOutcome::Done)
    }

    fn skip<'c, C: 'c>(&self, nodes: impl IntoIterator<Item = Pending<'c, C>>, why: &str) {
        nodes.into_iter().for_each(|entry| self.report_skipped(&entry.target.host, why));
    }

    pub fn report_skipped(&self, host: &Host, why: &str) {
        let message = format!("it is left as it is, because {why}");
        host.report(self.title, Status::Skipped, vec![message], Duration::ZERO);
    }
}

fn refuse(host: &Host, reason: &str) {
    host.fail(PLAN_TASK, &anyhow!("it is not changed: {reason}"), Duration::ZERO);
}

#[cfg(test)]
mod tests;
