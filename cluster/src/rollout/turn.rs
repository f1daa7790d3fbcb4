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
        let changed = async {
            change.apply().await?;
            self.return_to_service(&before).await
        };
        match changed.await {
            Ok(()) => match change.finish().await {
                Ok(()) => self.end().await.map_or(Ending::Failed, |()| Ending::Done),
                Err(Stopped) => Ending::Failed,
            },
            Err(Stopped) => self.recover(change, &before).await,
        }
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
        progress.needs_cordon |= self.evicts();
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

    /// The cordon goes before replacements are waited for, because this may be the only node that has room for them.
    async fn return_to_service(&self, before: &Before) -> Result<(), Stopped> {
        let Some(permit) = self.rollout.run.gate().pass() else { return Ok(()) };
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
        let replaced = host.look("wait for its pods", pods_are_well).await?;
        if before.progress.needs_cordon {
            let progress = Progress { pods: noted.clone(), ..Progress::default() };
            self.write_as("uncordon the Node", Some(&progress)).await?;
        }
        if !replaced.is_empty() {
            host.look(
                "wait for its pods' replacements",
                checks.await_replacements(&replaced, false),
            )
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
                Err(Stopped) => return self.give_up_unchanged(before).await,
            }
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
        if self.standing.is_resumed && before.progress.needs_cordon {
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
        // A node that was down before cannot show that it is well, and must not hold up every later run.
        let was_down = !before.was_ready && !self.standing.is_resumed;
        let state = match put_back {
            PutBack::Done if was_down => "it was not Ready before, and is put back as it was",
            PutBack::Impossible if was_down => "it was not Ready before, and keeps the change",
            PutBack::Done if self.return_to_service(before).await.is_ok() => {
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
            "its change is unfinished. Once the cause is mended, `muster {command}` finishes it; \
             --force does so without waiting for the pods that it had"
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
