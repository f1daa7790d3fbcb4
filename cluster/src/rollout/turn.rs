//! One node's turn in a rollout: note its pods, drain it, change it, check it, and return it to service.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::jiff::Timestamp;
use muster_events::Status;
use muster_runner::{Host, Stopped};

use super::checks::Checks;
use super::impact::{Effect, Impact};
use super::plan::Standing;
use super::pods::NotedPod;
use super::record::{self, Progress};
use super::{Change, Ending, PutBack, Rollout, runtime_check};
use crate::api::{Api, Node, Pod};
use crate::drain::Drain;

pub struct Turn<'a> {
    pub rollout: &'a Rollout<'a>,
    pub api: &'a Api,
    pub host: &'a Host,
    pub node: &'a str,
    pub impact: &'a Impact,
    pub standing: Standing,
    /// Pods, by uid, that are evicted although the change would not end them.
    pub also_evict: &'a [String],
    /// What check mode edits in place of the Node.
    pub simulated_node: RefCell<Node>,
}

/// The node as it was before the change.
struct Before {
    progress: Progress,
    /// When its kubelet had last reported it.
    report: Option<Timestamp>,
    was_ready: bool,
}

impl Turn<'_> {
    pub async fn take(&self, change: &impl Change) -> Ending {
        let Ok(before) = self.host.look("note its Ready pods", self.observe()).await else {
            return Ending::Failed;
        };
        if self.begin(&before.progress).await.is_err() {
            return Ending::Failed;
        }
        if self.drain().await.is_err() {
            return self.give_up_unchanged(&before).await;
        }
        if self.impact.removes_node {
            return self.remove(change, &before).await;
        }
        if self.note_start(&before.progress).await.is_err() {
            return Ending::Failed;
        }
        let changed = async {
            change.apply().await?;
            self.check_node(&before).await
        };
        let Ok(replaced) = changed.await else { return self.recover(change, &before).await };
        if self.return_to_service(&before, &replaced).await.is_err() {
            // Pods may have started here since the cordon was lifted, and putting the node back would end them.
            return match before.progress.needs_cordon {
                true => self.leave_unfinished().await,
                false => self.recover(change, &before).await,
            };
        }
        if change.finish().await.is_err() {
            return Ending::Failed;
        }
        self.end().await.map_or(Ending::Failed, |()| Ending::Done)
    }

    async fn observe(&self) -> Result<Before> {
        let node = self.api.node(self.node).await?.context("its Node is gone")?;
        self.simulated_node.replace(node.clone());
        let mut progress = Progress::of(&node, self.rollout.command)?.unwrap_or_default();
        if self.rollout.options.drain.force {
            progress.pods.clear();
        }
        for mut noted in self.checks().note_pods().await? {
            // An earlier run counted the replicas before it disturbed any.
            if let Some(earlier) = progress.pods.extract_if(.., |own| own.uid == noted.uid).next() {
                noted.ready_replicas = earlier.ready_replicas;
            }
            progress.pods.push(noted);
        }
        if self.evicts() && !progress.needs_cordon {
            progress.needs_cordon = true;
            progress.is_only_draining = true;
        }
        progress.ends_containers = self.impact.ends_containers.clone();
        progress.checks_runtime |= self.impact.changes_runtime;
        Ok(Before { progress, report: node.reported, was_ready: node.ready })
    }

    fn evicts(&self) -> bool {
        self.impact.drains() || !self.also_evict.is_empty()
    }

    /// Writes the record, and reports that as `task` if it sets or lifts the cordon.
    async fn write_as(&self, task: &str, progress: Option<&Progress>) -> Result<(), Stopped> {
        let changes_cordon = Cell::new(false);
        let edit = |node: &mut Node| {
            let was_cordoned = node.cordoned;
            record::write(node, self.rollout.command, progress);
            changes_cordon.set(node.cordoned != was_cordoned);
        };
        match self.rollout.run.gate().pass() {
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
        self.write_as("cordon the Node", Some(progress)).await
    }

    /// From here on the host may be half changed, so no later run may lift the cordon unchecked.
    async fn note_start(&self, progress: &Progress) -> Result<(), Stopped> {
        if !progress.is_only_draining {
            return Ok(());
        }
        self.begin(&Progress { is_only_draining: false, ..progress.clone() }).await
    }

    /// Lifts the cordon, and keeps the pods that are yet to be seen Ready.
    async fn uncordon(&self, progress: &Progress) -> Result<(), Stopped> {
        self.write_as("uncordon the Node", Some(&progress.without_cordon())).await
    }

    async fn end(&self) -> Result<(), Stopped> {
        self.write_as("uncordon the Node", None).await
    }

    async fn drain(&self) -> Result<(), Stopped> {
        if !self.evicts() {
            return Ok(());
        }
        let drain = Drain {
            api: self.api,
            host: self.host,
            node: self.node,
            options: self.rollout.options.drain,
            taint: None,
            is_dead: self.standing.is_down,
        };
        let is_evicted = |pod: &Pod| {
            self.impact.on(pod) == Effect::Evicted
                || pod.uid.as_ref().is_some_and(|uid| self.also_evict.contains(uid))
        };
        drain.evict(&is_evicted, "the drain is given up").await
    }

    fn checks(&self) -> Checks<'_> {
        let limit = self.rollout.options.ready_timeout;
        Checks { api: self.api, host: self.host, node: self.node, limit }
    }

    /// Returns the pods that are replaced elsewhere.
    async fn check_node<'b>(&self, before: &'b Before) -> Result<Vec<&'b NotedPod>, Stopped> {
        let Some(permit) = self.rollout.run.gate().pass() else { return Ok(Vec::new()) };
        let host = self.host;
        let checks = self.checks();
        let noted = &before.progress.pods;
        let restarted_kubelet = self.impact.restarts_kubelet || self.standing.is_resumed;
        if restarted_kubelet {
            host.look("wait for its kubelet", checks.await_kubelet(before.report)).await?;
        }
        if before.progress.checks_runtime {
            let started = runtime_check::run(self.api, permit, host, self.node, checks.limit);
            host.look(
                "start a new container",
                checks.unless_forced(self.rollout.options.drain.force, started),
            )
            .await?;
        }
        let pods_are_well = async {
            let replaced = checks.await_pods(noted, restarted_kubelet).await?;
            if self.impact.restarts_kubelet {
                checks.kubelet_runs().await?;
            }
            Ok(replaced)
        };
        host.look("wait for its pods", pods_are_well).await
    }

    /// The cordon goes before replacements are waited for, because this may be the only node that has room for them.
    async fn return_to_service(
        &self,
        before: &Before,
        replaced: &[&NotedPod],
    ) -> Result<(), Stopped> {
        if before.progress.needs_cordon {
            self.uncordon(&before.progress).await?;
        }
        if !replaced.is_empty() {
            let checks = self.checks();
            self.host
                .look("wait for its pods' replacements", checks.await_replacements(replaced, false))
                .await?;
        }
        Ok(())
    }

    /// The replacements are waited for first, because a removal cannot be taken back.
    async fn remove(&self, change: &impl Change, before: &Before) -> Ending {
        let mut unschedulable = Vec::new();
        if self.rollout.run.gate().pass().is_some() {
            let force = self.rollout.options.drain.force;
            match self.checks().await_placement(&before.progress.pods, force).await {
                Ok(pods) => unschedulable = pods,
                Err(Stopped) if before.progress.is_only_draining => {
                    self.uncordon(&before.progress).await.ok();
                    return self.leave_unfinished().await;
                }
                Err(Stopped) => return self.leave_unfinished().await,
            }
        }
        if self.note_start(&before.progress).await.is_err() {
            return Ending::Failed;
        }
        match change.apply().await {
            Ok(()) if unschedulable.is_empty() => Ending::Done,
            Ok(()) => Ending::PodsUnplaced,
            Err(Stopped) => self.leave_unfinished().await,
        }
    }

    /// For a failure before the change was begun.
    async fn give_up_unchanged(&self, before: &Before) -> Ending {
        // An earlier run may have left the host half changed.
        if !before.progress.is_only_draining {
            return self.leave_unfinished().await;
        }
        if self.end().await.is_ok() {
            self.say_state("nothing on the host was changed").await;
        }
        Ending::Failed
    }

    async fn recover(&self, change: &impl Change, before: &Before) -> Ending {
        if self.rollout.run.gate().pass().is_none() {
            return Ending::Failed;
        }
        let Ok(put_back) = change.put_back().await else { return self.leave_unfinished().await };
        // A node that was down before cannot show that it is well, so nothing is left for a later run to finish.
        let was_down = !before.was_ready && !self.standing.is_resumed;
        let is_well =
            async || self.return_to_service(before, &self.check_node(before).await?).await;
        let state = match put_back {
            PutBack::Done if was_down => "it was not Ready before, and is put back as it was",
            PutBack::Impossible if was_down => "it was not Ready before, and keeps the change",
            PutBack::Done if is_well().await.is_ok() => {
                "it is put back as it was, and its pods are Ready"
            }
            PutBack::Done | PutBack::Impossible => return self.leave_unfinished().await,
        };
        if self.end().await.is_ok() {
            self.say_state(state).await;
        }
        Ending::Failed
    }

    async fn leave_unfinished(&self) -> Ending {
        let command = self.rollout.command;
        self.say_state(&format!(
            "its change is unfinished. Once the cause is mended, `muster {command}` finishes it. \
             To go on without the pods that it had, run that for this host alone, with --force"
        ))
        .await;
        Ending::Failed
    }

    async fn say_state(&self, state: &str) {
        let node = self.api.node(self.node).await.ok().flatten();
        let of_node = node.map(|node| {
            let ready = if node.ready { "Ready" } else { "not Ready" };
            let cordon = match (node.cordoned, record::owns_cordon(&node)) {
                (false, _) => "takes new pods",
                (true, true) => "stays cordoned until then",
                (true, false) => "stays cordoned",
            };
            format!(". Its Node is {ready}, and {cordon}")
        });
        self.host.warn(format!("{state}{}", of_node.unwrap_or_default()));
    }
}
