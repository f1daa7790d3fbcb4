//! The one way to change nodes that are in service.
//!
//! A command describes each node's [`Change`], and [`Rollout::run`] makes them a batch at a time.
//! `plan` and `pods` hold the decisions and do no I/O; `turn` holds the steps for one node.

mod checks;
mod impact;
mod options;
mod plan;
mod pods;
mod record;
mod runtime_check;
mod turn;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use futures::future::join_all;
use muster_events::Status;
use muster_runner::{Host, Run, Stopped};

pub use self::checks::Checks;
pub use self::impact::{Impact, RestartedPods};
pub use self::options::{BatchSize, RolloutOptions};
use self::plan::{Batch, Standing, Verdict};
pub use self::pods::NotedPod;
pub use self::record::{KEY as ROLLOUT_ANNOTATION, Progress, unfinished_commands};
use self::turn::Turn;
use crate::api::{Api, Budget, Node};

const PLAN_TASK: &str = "plan the rollout";

/// A change to one host. Its methods report their own tasks, and write nothing in check mode.
pub trait Change {
    fn target(&self) -> Target;

    /// It must be safe to repeat, and to call when an earlier run has done all or part of it.
    async fn apply(&self) -> Result<(), Stopped>;

    /// Called if `apply` fails, or if the node or its pods are not well afterwards.
    async fn put_back(&self) -> Result<PutBack, Stopped> {
        Ok(PutBack::Impossible)
    }

    /// Called once all is well, to delete what was kept for `put_back`.
    async fn finish(&self) -> Result<(), Stopped> {
        Ok(())
    }
}

pub enum PutBack {
    Done,
    Impossible,
}

pub struct Target {
    pub host: Host,
    /// `None` for a host that is no Node, such as one that runs only etcd.
    pub node: Option<String>,
    /// A control-plane or etcd host.
    pub is_core: bool,
    /// It is known to be down, whatever its Node says.
    pub is_down: bool,
    pub impact: Impact,
}

/// How a rollout, or one node's part in it, ended. The worse ending is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ending {
    Done,
    /// A node has left the cluster, and some of its pods fit on no other.
    PodsUnplaced,
    /// Some nodes were left as they are, with the reason. No change has failed.
    Refused,
    /// Why has been reported.
    Failed,
}

pub struct Rollout<'a> {
    pub run: &'a Run,
    /// `None` while the API is down. Then only core hosts and hosts that are down are changed.
    pub api: Option<&'a Api>,
    /// What follows `muster` in the command that finishes an interrupted change. It is stored on Nodes.
    pub command: &'a str,
    /// The name of its phases.
    pub title: &'a str,
    pub options: RolloutOptions,
    /// What a batch size in percent is a share of.
    pub workers: usize,
}

/// A node that waits for its turn.
struct Pending<'c, C> {
    change: &'c C,
    target: Target,
    standing: Standing,
    also_evict: Vec<String>,
}

/// Whether `command` began a change on `node` and did not finish it.
pub fn is_unfinished(node: Option<&Node>, command: &str) -> Result<bool> {
    node.map_or(Ok(false), |node| Ok(Progress::of(node, command)?.is_some()))
}

/// Takes the record of `command` off `node`, and with it the cordon that it set.
pub fn end_record(node: &mut Node, command: &str) {
    record::write(node, command, None);
}

impl Rollout<'_> {
    /// No batch begins until the one before it is well, and none after a failure.
    pub async fn run<C: Change>(&self, changes: &[C]) -> Result<Ending> {
        if changes.is_empty() {
            return Ok(Ending::Done);
        }
        let mut pending = self.in_order(changes).await?;
        let mut ending = self.refuse_impossible_drains(&mut pending).await?;
        let mut blocked_since = None;
        for number in 1.. {
            let waiting = pending.len();
            let batch = self.next_batch(&mut pending, &mut blocked_since).await?;
            if batch.len() + pending.len() < waiting {
                ending = ending.max(Ending::Refused);
            }
            if batch.is_empty() {
                break;
            }
            let names: Vec<_> = batch.iter().map(|one| one.target.host.name.as_str()).collect();
            self.run.phase(&format!("{}, batch {number}: {}", self.title, names.join(", ")));
            let endings = self.change_batch(&batch).await;
            ending = endings.iter().copied().fold(ending, Ending::max);
            if let Some(failed) = endings.iter().position(|ending| *ending == Ending::Failed) {
                self.skip(pending.drain(..), &format!("{} failed", names[failed]));
            }
        }
        Ok(ending)
    }

    async fn in_order<'c, C: Change>(&self, changes: &'c [C]) -> Result<VecDeque<Pending<'c, C>>> {
        let nodes = match self.api {
            Some(api) => Some(api.nodes().await?),
            None => None,
        };
        let mut pending = Vec::new();
        for change in changes {
            let mut target = change.target();
            let node = nodes.as_ref().and_then(|nodes| nodes.get(target.node.as_ref()?));
            let standing = Standing {
                is_core: target.is_core,
                // A control-plane host's API server and etcd may be serving although its Node is not Ready.
                is_down: target.is_down || !target.is_core && node.is_some_and(|node| !node.ready),
                is_resumed: is_unfinished(node, self.command)?,
            };
            if let Some(node) = node {
                self.abandon_unfinished_drain(node).await?;
            }
            if nodes.is_some() && node.is_none() {
                target.node = None;
            }
            pending.push(Pending { change, target, standing, also_evict: Vec::new() });
        }
        pending.sort_by_key(|one| one.standing.rank());
        Ok(pending.into())
    }

    /// The pods that an interrupted drain evicted may fit only on this node, and their budget may allow no
    /// more until they are back. So the cordon is lifted, and the drain begins anew in the node's turn.
    async fn abandon_unfinished_drain(&self, node: &Node) -> Result<()> {
        let progress =
            Progress::of(node, self.command)?.filter(|progress| progress.is_only_draining);
        let (Some(progress), Some(api), Some(permit)) =
            (progress, self.api, self.run.gate().pass())
        else {
            return Ok(());
        };
        let lift =
            |node: &mut Node| record::write(node, self.command, Some(&progress.without_cordon()));
        api.edit_node(permit, &node.name, lift).await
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

    async fn offer<C>(&self, batch: &mut Batch, one: &Pending<'_, C>) -> Result<Verdict> {
        let pods = match (self.api, &one.target.node) {
            _ if !batch.has_room_for(one.standing) => return Ok(Verdict::Later),
            (Some(api), Some(node)) => api.pods_on(node).await?,
            (None, Some(_)) if !one.standing.is_core && !one.standing.is_down => {
                return Ok(Verdict::Refuse(
                    "the API is down, so its pods cannot be watched".into(),
                ));
            }
            _ => Vec::new(),
        };
        Ok(batch.offer(one.standing, &one.target.impact, &pods))
    }

    /// If any node cannot be drained, none is changed, apart from finishing what an earlier run began.
    async fn refuse_impossible_drains<C>(
        &self,
        pending: &mut VecDeque<Pending<'_, C>>,
    ) -> Result<Ending> {
        let draining = Vec::from_iter(pending.iter().filter(|one| one.target.impact.drains()));
        if draining.is_empty() {
            return Ok(Ending::Done);
        }
        let budgets = self.budgets().await?;
        let judge =
            async |one: &&Pending<'_, C>| self.offer(&mut self.batch(budgets.clone()), one).await;
        let mut refused = Vec::new();
        for (one, verdict) in draining.iter().zip(self.run.for_each(&draining, judge).await) {
            if let Verdict::Refuse(reason) = verdict? {
                refuse(&one.target.host, &reason);
                refused.push(one.target.host.name.clone());
            }
        }
        let Some(first) = refused.first() else { return Ok(Ending::Done) };
        pending.retain(|one| !refused.contains(&one.target.host.name));
        let (resumed, others) = pending.drain(..).partition(|one| one.standing.is_resumed);
        *pending = resumed;
        self.skip(others, &format!("{first} cannot be drained"));
        Ok(Ending::Refused)
    }

    /// Takes the next batch off `pending`, and with it the nodes that are refused. It is empty only if none is left.
    ///
    /// Budgets are waited for once between two batches, however many nodes they hold back.
    async fn next_batch<'c, C>(
        &self,
        pending: &mut VecDeque<Pending<'c, C>>,
        blocked_since: &mut Option<Instant>,
    ) -> Result<Vec<Pending<'c, C>>> {
        let mut taken = Vec::new();
        if pending.is_empty() {
            return Ok(taken);
        }
        let mut batch = self.batch(self.budgets().await?);
        let mut announced = String::new();
        while let Some(mut one) = pending.pop_front() {
            let host = one.target.host.clone();
            match self.offer(&mut batch, &one).await? {
                Verdict::Take { also_evict } => {
                    one.also_evict = also_evict;
                    taken.push(one);
                    *blocked_since = None;
                }
                Verdict::Later => {
                    pending.push_front(one);
                    break;
                }
                Verdict::Refuse(reason) => refuse(&host, &reason),
                Verdict::Wait(reason) if self.run.gate().pass().is_none() => {
                    host.warn(format!("as things are, it would wait: {reason}"));
                    taken.push(one);
                    break;
                }
                Verdict::Wait(reason) => {
                    let limit = self.options.drain.timeout;
                    if blocked_since.get_or_insert_with(Instant::now).elapsed() >= limit {
                        let seconds = limit.as_secs();
                        refuse(
                            &host,
                            &format!(
                                "{reason}; it has not recovered in {seconds} s (--drain-timeout)"
                            ),
                        );
                        continue;
                    }
                    if announced != reason {
                        host.waiting_for(&format!("its turn: {reason}"));
                        announced = reason;
                    }
                    tokio::time::sleep(Duration::from_secs(1)).await;
                    batch = self.batch(self.budgets().await?);
                    pending.push_front(one);
                }
            }
        }
        Ok(taken)
    }

    async fn change_batch<C: Change>(&self, batch: &[Pending<'_, C>]) -> Vec<Ending> {
        // Control-plane hosts that are down may need each other to come back, so --forks does not limit them.
        if batch.iter().all(|one| one.standing.is_core) {
            return join_all(batch.iter().map(|one| self.change_one(one))).await;
        }
        self.run.for_each(batch, async |one| self.change_one(one).await).await
    }

    async fn change_one<C: Change>(&self, one: &Pending<'_, C>) -> Ending {
        let Pending { change, target, standing, also_evict } = one;
        let Target { host, node, impact, .. } = target;
        if let (Some(api), Some(node)) = (self.api, node) {
            let turn = Turn {
                rollout: self,
                api,
                host,
                node,
                impact,
                standing: *standing,
                also_evict,
                simulated_node: Default::default(),
            };
            // Boxed, because a turn's future is too large for the stack of a debug build.
            return Box::pin(turn.take(*change)).await;
        }
        // There are no pods to watch.
        if change.apply().await.is_err() {
            if self.run.gate().pass().is_some()
                && matches!(change.put_back().await, Ok(PutBack::Done))
            {
                host.warn("it is put back as it was");
            }
            return Ending::Failed;
        }
        change.finish().await.map_or(Ending::Failed, |()| Ending::Done)
    }

    fn skip<'c, C: 'c>(&self, nodes: impl IntoIterator<Item = Pending<'c, C>>, why: &str) {
        nodes.into_iter().for_each(|one| self.report_skipped(&one.target.host, why));
    }

    pub fn report_skipped(&self, host: &Host, why: &str) {
        let message = format!("it is left as it is, because {why}");
        host.report(self.title, Status::Skipped, vec![message], Duration::ZERO);
    }
}

fn refuse(host: &Host, reason: &str) {
    host.fail(PLAN_TASK, &anyhow!("it is not changed: {reason}"), Duration::ZERO);
}
