//! The update of one node in a rollout: record its pods, drain it, change it, check it, and return
//! it to service.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::jiff::Timestamp;
use muster_cluster_api::{Api, Node, Pod};
use muster_cluster_node::pod_health::RecordedPod;
use muster_cluster_node::rollout_record::{self, Progress};
use muster_events::Status;
use muster_runner::{Host, Run, Stopped};

use super::change::{Change, Rollback, RolloutOutcome};
use super::impact::{Effect, Impact};
use super::options::RolloutOptions;
use super::plan::NodeStatus;
use crate::steps::{Checks, Drain, check_runtime};

pub struct NodeUpdate<'a> {
    pub run: &'a Run,
    /// The command whose record is kept on the Node.
    pub command: &'a str,
    pub options: RolloutOptions,
    pub api: &'a Api,
    pub host: &'a Host,
    pub node: &'a str,
    pub impact: &'a Impact,
    pub status: NodeStatus,
    /// Pods, by uid, that are evicted although the change would not end them.
    pub also_evict: &'a [String],
    /// A copy of the Node, which check mode edits instead of the real one.
    pub simulated_node: RefCell<Node>,
}

/// The node as it was before the change.
struct InitialState {
    progress: Progress,
    /// When the kubelet had last reported the Node's status.
    last_report: Option<Timestamp>,
    was_ready: bool,
}

impl NodeUpdate<'_> {
    pub async fn run(&self, change: &impl Change) -> RolloutOutcome {
        let Ok(before) = self.host.read_only_task("note its Ready pods", self.observe()).await
        else {
            return RolloutOutcome::Failed;
        };
        if self.begin(&before.progress).await.is_err() {
            return RolloutOutcome::Failed;
        }
        if self.drain().await.is_err() {
            return self.abort_unchanged(&before).await;
        }
        if self.impact.removes_node {
            return self.remove(change, &before).await;
        }
        if self.record_change_started(&before.progress).await.is_err() {
            return RolloutOutcome::Failed;
        }
        let changed = async {
            change.apply().await?;
            self.check_node(&before).await
        };
        let Ok(replaced) = changed.await else { return self.recover(change, &before).await };
        if self.return_to_service(&before, &replaced).await.is_err() {
            // Do not roll back a drained node. Pods may have started on it since the cordon was
            // lifted, and a rollback would stop them.
            return match before.progress.needs_cordon {
                true => self.leave_unfinished().await,
                false => self.recover(change, &before).await,
            };
        }
        if change.finish().await.is_err() {
            return RolloutOutcome::Failed;
        }
        self.end().await.map_or(RolloutOutcome::Failed, |()| RolloutOutcome::Done)
    }

    async fn observe(&self) -> Result<InitialState> {
        let node = self.api.node(self.node).await?.context("its Node is gone")?;
        self.simulated_node.replace(node.clone());
        let mut progress = Progress::of(&node, self.command)?.unwrap_or_default();
        if self.options.drain.force {
            progress.pods.clear();
        }
        for mut recorded in self.checks().record_ready_pods().await? {
            // Keep an earlier run's count of Ready replicas, which was taken before any was
            // disrupted.
            if let Some(earlier) =
                progress.pods.extract_if(.., |earlier| earlier.uid == recorded.uid).next()
            {
                recorded.ready_replicas = earlier.ready_replicas;
            }
            progress.pods.push(recorded);
        }
        if self.evicts() && !progress.needs_cordon {
            progress.needs_cordon = true;
            progress.is_only_draining = true;
        }
        progress.ends_containers = self.impact.ends_containers.clone();
        progress.checks_runtime |= self.impact.changes_runtime;
        Ok(InitialState { progress, last_report: node.reported, was_ready: node.ready })
    }

    fn evicts(&self) -> bool {
        self.impact.drains() || !self.also_evict.is_empty()
    }

    /// Writes the record, and reports that as `task` if it sets or lifts the cordon.
    async fn write_record(&self, task: &str, progress: Option<&Progress>) -> Result<(), Stopped> {
        let changes_cordon = Cell::new(false);
        let edit = |node: &mut Node| {
            let was_cordoned = node.cordoned;
            rollout_record::write(node, self.command, progress);
            changes_cordon.set(node.cordoned != was_cordoned);
        };
        match self.run.gate().pass() {
            Some(permit) => {
                let written = self.api.edit_node(permit, self.node, edit).await;
                written.map_err(|error| self.host.fail(task, &error, Duration::ZERO))?;
            }
            None => edit(&mut self.simulated_node.borrow_mut()),
        }
        if changes_cordon.get() {
            let summary = format!("{task} {}", self.node);
            self.host.report(task, Status::Changed, vec![summary], Duration::ZERO);
        }
        Ok(())
    }

    async fn begin(&self, progress: &Progress) -> Result<(), Stopped> {
        self.write_record("cordon the Node", Some(progress)).await
    }

    /// Records that the change itself is starting. From here on the host may be half changed, so no
    /// later run may lift the cordon without checking the node.
    async fn record_change_started(&self, progress: &Progress) -> Result<(), Stopped> {
        if !progress.is_only_draining {
            return Ok(());
        }
        self.begin(&Progress { is_only_draining: false, ..progress.clone() }).await
    }

    /// Lifts the cordon. The record keeps the pods that have not yet been seen Ready.
    async fn uncordon(&self, progress: &Progress) -> Result<(), Stopped> {
        self.write_record("uncordon the Node", Some(&progress.without_cordon())).await
    }

    async fn end(&self) -> Result<(), Stopped> {
        self.write_record("uncordon the Node", None).await
    }

    async fn drain(&self) -> Result<(), Stopped> {
        if !self.evicts() {
            return Ok(());
        }
        let drain = Drain {
            api: self.api,
            host: self.host,
            node: self.node,
            options: self.options.drain,
            taint: None,
            is_dead: self.status.is_down,
        };
        let is_evicted = |pod: &Pod| {
            self.impact.on(pod) == Effect::Evicted
                || pod.uid.as_ref().is_some_and(|uid| self.also_evict.contains(uid))
        };
        drain.evict(&is_evicted, "the drain is given up").await
    }

    fn checks(&self) -> Checks<'_> {
        let time_limit = self.options.ready_timeout;
        Checks { api: self.api, host: self.host, node: self.node, time_limit }
    }

    /// Checks the kubelet, the runtime and the pods after the change. Returns the pods that are
    /// replaced on other nodes.
    async fn check_node<'b>(
        &self,
        before: &'b InitialState,
    ) -> Result<Vec<&'b RecordedPod>, Stopped> {
        let Some(permit) = self.run.gate().pass() else { return Ok(Vec::new()) };
        let host = self.host;
        let checks = self.checks();
        let recorded = &before.progress.pods;
        let restarted_kubelet = self.impact.restarts_kubelet || self.status.is_resumed;
        if restarted_kubelet {
            host.read_only_task("wait for its kubelet", checks.await_kubelet(before.last_report))
                .await?;
        }
        if before.progress.checks_runtime {
            let started = check_runtime(self.api, permit, host, self.node, checks.time_limit);
            let force = self.options.drain.force;
            host.read_only_task("start a new container", checks.unless_forced(force, started))
                .await?;
        }
        let wait_for_pods = async {
            let replaced = checks.await_pods(recorded, restarted_kubelet).await?;
            if self.impact.restarts_kubelet {
                checks.kubelet_runs().await?;
            }
            Ok(replaced)
        };
        host.read_only_task("wait for its pods", wait_for_pods).await
    }

    /// Lifts the cordon, and then waits for the replacement pods. The cordon goes first because
    /// this may be the only node that has room for them.
    async fn return_to_service(
        &self,
        before: &InitialState,
        replaced: &[&RecordedPod],
    ) -> Result<(), Stopped> {
        if before.progress.needs_cordon {
            self.uncordon(&before.progress).await?;
        }
        if !replaced.is_empty() {
            let checks = self.checks();
            let wait = checks.await_replacements(replaced, false);
            self.host.read_only_task("wait for its pods' replacements", wait).await?;
        }
        Ok(())
    }

    /// Removes the node from the cluster. Its pods' replacements are waited for first, because a
    /// removal cannot be undone.
    async fn remove(&self, change: &impl Change, before: &InitialState) -> RolloutOutcome {
        let mut unschedulable = Vec::new();
        if self.run.gate().pass().is_some() {
            let force = self.options.drain.force;
            match self.checks().await_placement(&before.progress.pods, force).await {
                Ok(pods) => unschedulable = pods,
                Err(Stopped) if before.progress.is_only_draining => {
                    self.uncordon(&before.progress).await.ok();
                    return self.leave_unfinished().await;
                }
                Err(Stopped) => return self.leave_unfinished().await,
            }
        }
        if self.record_change_started(&before.progress).await.is_err() {
            return RolloutOutcome::Failed;
        }
        match change.apply().await {
            Ok(()) if unschedulable.is_empty() => RolloutOutcome::Done,
            Ok(()) => RolloutOutcome::PodsUnplaced,
            Err(Stopped) => self.leave_unfinished().await,
        }
    }

    /// Handles a failure that happened before the change began.
    async fn abort_unchanged(&self, before: &InitialState) -> RolloutOutcome {
        // An earlier run may have left the host half changed.
        if !before.progress.is_only_draining {
            return self.leave_unfinished().await;
        }
        if self.end().await.is_ok() {
            self.report_state("nothing on the host was changed").await;
        }
        RolloutOutcome::Failed
    }

    async fn recover(&self, change: &impl Change, before: &InitialState) -> RolloutOutcome {
        if self.run.gate().pass().is_none() {
            return RolloutOutcome::Failed;
        }
        let Ok(rollback) = change.roll_back().await else { return self.leave_unfinished().await };
        // A node that was already down cannot pass the health checks, so it is not left as
        // unfinished for a later run.
        let was_down = !before.was_ready && !self.status.is_resumed;
        let is_healthy =
            async || self.return_to_service(before, &self.check_node(before).await?).await;
        let state = match rollback {
            Rollback::Done if was_down => "it was not Ready before, and is put back as it was",
            Rollback::Impossible if was_down => "it was not Ready before, and keeps the change",
            Rollback::Done if is_healthy().await.is_ok() => {
                "it is put back as it was, and its pods are Ready"
            }
            Rollback::Done | Rollback::Impossible => return self.leave_unfinished().await,
        };
        if self.end().await.is_ok() {
            self.report_state(state).await;
        }
        RolloutOutcome::Failed
    }

    async fn leave_unfinished(&self) -> RolloutOutcome {
        let command = self.command;
        self.report_state(&format!(
            "its change is unfinished. Once the cause is fixed, `muster {command}` finishes it. \
             To go on without the pods that it had, run that for this host alone, with --force"
        ))
        .await;
        RolloutOutcome::Failed
    }

    async fn report_state(&self, state: &str) {
        let node = self.api.node(self.node).await.ok().flatten();
        let node_state = node.map(|node| {
            let ready = if node.ready { "Ready" } else { "not Ready" };
            let cordon = match (node.cordoned, rollout_record::owns_cordon(&node)) {
                (false, _) => "takes new pods",
                (true, true) => "stays cordoned until then",
                (true, false) => "stays cordoned",
            };
            format!(". Its Node is {ready}, and {cordon}")
        });
        self.host.warn(format!("{state}{}", node_state.unwrap_or_default()));
    }
}
