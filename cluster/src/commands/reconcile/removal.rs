//! Removing a machine from a pool. The machine is deleted before its Node, so that after an
//! interrupted pass the next one still finds the Node.

use std::time::Duration;

use anyhow::{Result, ensure};
use muster_cluster_api::{List, Node, as_record};
use muster_cluster_node::pod_health::RecordedPod;
use muster_runner::{Host, SshProbe, Stopped};
use serde::{Deserialize, Serialize};

use super::health::reservation_reason;
use super::plan::Plan;
use super::snapshot::{LABEL, LEAVING, Member};
use super::steps::Steps;
use crate::steps::{Checks, Drain, DrainOptions};
use crate::wait::until;

/// How an attempt to remove a machine ended. A failure has already been reported.
#[derive(PartialEq, Eq)]
pub enum Removal {
    Done,
    /// The machine changed after the snapshot was taken, so it is left for the next pass to decide.
    Skipped,
    Failed,
}

/// The content of the annotation [`LEAVING`].
#[derive(Default, Serialize, Deserialize)]
struct Leaving {
    /// The pods that were Ready before the drain. Earlier releases did not record them.
    #[serde(default)]
    pods: Vec<RecordedPod>,
}

impl Steps<'_> {
    /// Deletes a machine that has nothing to drain, because it is lost or has no Node.
    pub async fn discard(&self, member: &Member, why: &str) -> Result<Removal> {
        let host = self.reporting_host(&member.name)?;
        if self.has_changed(member).await? || self.has_responded(member).await? {
            host.warn("it changed while the pass ran, so it is kept");
            return Ok(Removal::Skipped);
        }
        Ok(self.delete(&host, member, why).await.map_or(Removal::Failed, |()| Removal::Done))
    }

    /// Drains and deletes the surplus machines one at a time, and stops at the first failure.
    pub async fn shrink(&self, plan: &Plan<'_>, options: DrainOptions) -> Result<()> {
        for member in &plan.retire {
            let why = "the pool has no room for it";
            if self.retire(member, why, options).await? == Removal::Failed {
                break;
            }
        }
        Ok(())
    }

    /// Drains a machine that may be running, and then deletes it.
    pub async fn retire(
        &self,
        member: &Member,
        why: &str,
        options: DrainOptions,
    ) -> Result<Removal> {
        let Some(node) = &member.node else { return self.discard(member, why).await };
        let host = self.reporting_host(&member.name)?;
        if !self.has_changed(member).await? {
            if self.drain(&host, member, node, options).await.is_err() {
                return Ok(Removal::Failed);
            }
            // A drain can take minutes, in which a sick machine may recover.
            if !self.has_changed(member).await? {
                let deleted = self.delete(&host, member, why).await;
                return Ok(deleted.map_or(Removal::Failed, |()| Removal::Done));
            }
        }
        host.warn("it changed while the pass ran, so it is kept");
        Ok(Removal::Skipped)
    }

    /// Whether the member's Node has appeared, changed its readiness or been reserved since the
    /// snapshot was taken.
    async fn has_changed(&self, member: &Member) -> Result<bool> {
        let name = member.node.as_ref().map_or(&member.name, |node| &node.name);
        let Some(current) = self.snapshot.cluster.api.node(name).await? else { return Ok(false) };
        let is_same = |earlier: &Node| {
            earlier.ready == current.ready && earlier.ready_changed == current.ready_changed
        };
        Ok(reservation_reason(&current).is_some() || !member.node.as_ref().is_some_and(is_same))
    }

    /// Whether a machine that was lost in the snapshot has since answered SSH or renewed its Lease.
    async fn has_responded(&self, member: &Member) -> Result<bool> {
        let was_silent = matches!(member.ssh, Some(SshProbe::Silent(_)));
        if was_silent && !matches!(self.probe_ssh(member).await, SshProbe::Silent(_)) {
            return Ok(true);
        }
        let Some(node) = &member.node else { return Ok(false) };
        let heartbeats = self.snapshot.cluster.api.heartbeats().await?;
        Ok(heartbeats.get(&node.name).map(|time| time.as_second()) > member.heartbeat)
    }

    async fn drain(
        &self,
        host: &Host,
        member: &Member,
        node: &Node,
        options: DrainOptions,
    ) -> Result<(), Stopped> {
        let api = &self.snapshot.cluster.api;
        let drain =
            Drain { api, host, node: &node.name, options, taint: None, is_dead: !node.ready };
        let checks = Checks { api, host, node: &node.name, time_limit: options.timeout };
        let survey = async {
            drain.pods().await?;
            // An earlier pass may have evicted pods whose replacements are not Ready yet.
            let mut leaving = node.record::<Leaving>(LEAVING)?.unwrap_or_default();
            let mut present = checks.record_ready_pods().await?;
            present.retain(|pod| leaving.pods.iter().all(|earlier| earlier.uid != pod.uid));
            leaving.pods.extend(present);
            Ok(leaving)
        };
        let leaving = host.read_only_task("survey", survey).await?;
        let mark = |node: &mut Node| {
            node.cordoned = true;
            self.mark_as_member(node, member);
            node.annotations.insert(LEAVING.into(), as_record(&leaving));
        };
        let needs_cordon = !node.cordoned || !node.annotations.contains_key(LEAVING);
        let summaries =
            Vec::from_iter(needs_cordon.then(|| format!("cordon the Node {}", node.name)));
        host.change("cordon the Node", summaries, async |permit| {
            api.edit_node(permit, &node.name, mark).await
        })
        .await?;
        drain.evict_all().await?;
        if !node.ready && member.machine.is_some() && self.snapshot.run.gate().pass().is_some() {
            host.read_only_task(
                "let the pods stop",
                self.await_pods_stopped(host, node, options.timeout),
            )
            .await?;
        }
        // Wait for the evicted pods' replacements, because the next machine to be removed may have
        // their only other replicas.
        if self.snapshot.run.gate().pass().is_some() {
            checks.await_placement(&leaving.pods, false).await?;
        }
        Ok(())
    }

    /// Waits for the evicted pods to stop. A kubelet that is not Ready may be unable to stop them,
    /// so the wait lasts no longer than their termination grace period.
    async fn await_pods_stopped(
        &self,
        host: &Host,
        node: &Node,
        time_limit: Duration,
    ) -> Result<()> {
        let api = &self.snapshot.cluster.api;
        let pods = api.pods_on(&node.name).await?;
        let grace = pods.iter().filter(|pod| pod.is_terminating).map(|pod| pod.grace_seconds).max();
        let Some(grace) = grace else { return Ok(()) };
        let have_stopped = async || {
            let pods = api.pods_on(&node.name).await?;
            ensure!(!pods.iter().any(|pod| pod.is_terminating), "the kubelet has not stopped them");
            Ok(())
        };
        let time_limit = time_limit.min(Duration::from_secs(grace.unsigned_abs()));
        if let Err(error) = until(host, time_limit, "its evicted pods to stop", have_stopped).await
        {
            host.warn(format!("{error:#}"));
        }
        Ok(())
    }

    async fn delete(&self, host: &Host, member: &Member, why: &str) -> Result<(), Stopped> {
        let api = &self.snapshot.cluster.api;
        if member.machine.is_some() {
            let work = async |permit| {
                // Label the Node first. Without the label, it would belong to no pool once its
                // machine is gone.
                if let Some(node) =
                    member.node.as_ref().filter(|node| !node.labels.contains_key(LABEL))
                {
                    api.edit_node(permit, &node.name, |node| self.mark_as_member(node, member))
                        .await?;
                }
                self.pool.delete(permit, &member.name).await
            };
            let summary = format!("have the provisioner delete it: {why}");
            host.change("delete the machine", vec![summary], work).await?;
        }
        let work = async |permit| {
            api.remove_list_entry(permit, List::Joining, &member.name).await?;
            api.remove_list_entry(permit, List::Ordered, &member.name).await?;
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
