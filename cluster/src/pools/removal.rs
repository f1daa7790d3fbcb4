//! Taking a machine out of a pool. A machine is deleted before its Node, so that a pass which is cut
//! short leaves the next one a trace of it.

use std::time::Duration;

use anyhow::{Result, ensure};
use muster_runner::{Host, SshProbe, Stopped};
use serde::{Deserialize, Serialize};

use super::census::{LABEL, LEAVING, Member};
use super::health::reserved_because;
use super::plan::Plan;
use super::steps::Steps;
use crate::api::{List, Node, as_record};
use crate::drain::{Drain, DrainOptions};
use crate::patience::until;
use crate::rollout::{Checks, NotedPod};

/// How an attempt to take a machine out ended. A failure has been reported.
#[derive(PartialEq, Eq)]
pub enum Removal {
    Done,
    /// It changed after the census, so the next pass judges it again.
    Spared,
    Failed,
}

/// The content of the annotation [`LEAVING`].
#[derive(Default, Serialize, Deserialize)]
struct Leaving {
    /// Those that were Ready before the drain. Earlier releases did not note them.
    #[serde(default)]
    pods: Vec<NotedPod>,
}

impl Steps<'_> {
    /// Deletes a machine that has nothing to drain, because it is lost or has no Node.
    pub async fn discard(&self, member: &Member, why: &str) -> Result<Removal> {
        let host = self.subject(&member.name)?;
        if self.has_changed(member).await? || self.has_shown_life(member).await? {
            host.warn("it changed while the pass ran, so it is spared");
            return Ok(Removal::Spared);
        }
        Ok(self.delete(&host, member, why).await.map_or(Removal::Failed, |()| Removal::Done))
    }

    /// One at a time, and none after a failure.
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
        let host = self.subject(&member.name)?;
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
        host.warn("it changed while the pass ran, so it is spared");
        Ok(Removal::Spared)
    }

    /// Whether, since the census, its Node has appeared, changed its readiness or been reserved.
    async fn has_changed(&self, member: &Member) -> Result<bool> {
        let name = member.node.as_ref().map_or(&member.name, |node| &node.name);
        let Some(now) = self.site.cluster.api.node(name).await? else { return Ok(false) };
        let is_same = |then: &Node| then.ready == now.ready && then.since == now.since;
        Ok(reserved_because(&now).is_some() || !member.node.as_ref().is_some_and(is_same))
    }

    /// Whether a machine that the census found lost has been heard from since.
    async fn has_shown_life(&self, member: &Member) -> Result<bool> {
        let was_silent = matches!(member.ssh, Some(SshProbe::Silent(_)));
        if was_silent && !matches!(self.probe_ssh(member).await, SshProbe::Silent(_)) {
            return Ok(true);
        }
        let Some(node) = &member.node else { return Ok(false) };
        let heartbeats = self.site.cluster.api.heartbeats().await?;
        Ok(heartbeats.get(&node.name).map(|time| time.as_second()) > member.heartbeat)
    }

    async fn drain(
        &self,
        host: &Host,
        member: &Member,
        node: &Node,
        options: DrainOptions,
    ) -> Result<(), Stopped> {
        let api = &self.site.cluster.api;
        let drain =
            Drain { api, host, node: &node.name, options, taint: None, is_dead: !node.ready };
        let checks = Checks { api, host, node: &node.name, limit: options.timeout };
        let survey = async {
            drain.pods().await?;
            // An earlier pass may have evicted pods whose replacements are not Ready yet.
            let mut leaving = node.record::<Leaving>(LEAVING)?.unwrap_or_default();
            let mut present = checks.note_pods().await?;
            present.retain(|pod| leaving.pods.iter().all(|earlier| earlier.uid != pod.uid));
            leaving.pods.extend(present);
            Ok(leaving)
        };
        let leaving = host.look("survey", survey).await?;
        let mark = |node: &mut Node| {
            node.cordoned = true;
            self.mark_as_member(node, member);
            node.annotations.insert(LEAVING.into(), as_record(&leaving));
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
        if !node.ready && member.machine.is_some() && self.site.run.gate().pass().is_some() {
            host.look("let the pods stop", self.let_pods_stop(host, node, options.timeout)).await?;
        }
        // The next machine to go may have their only other replicas.
        if self.site.run.gate().pass().is_some() {
            checks.await_placement(&leaving.pods, false).await?;
        }
        Ok(())
    }

    /// A kubelet that is not Ready may be able to stop its pods or not, so they get their
    /// termination grace period and no longer.
    async fn let_pods_stop(&self, host: &Host, node: &Node, limit: Duration) -> Result<()> {
        let api = &self.site.cluster.api;
        let pods = api.pods_on(&node.name).await?;
        let grace = pods.iter().filter(|pod| pod.is_leaving).map(|pod| pod.grace_seconds).max();
        let Some(grace) = grace else { return Ok(()) };
        let have_stopped = async || {
            let pods = api.pods_on(&node.name).await?;
            ensure!(!pods.iter().any(|pod| pod.is_leaving), "the kubelet has not stopped them");
            Ok(())
        };
        let limit = limit.min(Duration::from_secs(grace.unsigned_abs()));
        if let Err(error) = until(host, limit, "its evicted pods to stop", have_stopped).await {
            host.warn(format!("{error:#}"));
        }
        Ok(())
    }

    async fn delete(&self, host: &Host, member: &Member, why: &str) -> Result<(), Stopped> {
        let api = &self.site.cluster.api;
        if member.machine.is_some() {
            let work = async |permit| {
                // Without it, the Node of a machine that is gone would be nobody's.
                if let Some(node) =
                    member.node.as_ref().filter(|node| !node.labels.contains_key(LABEL))
                {
                    api.edit_node(permit, &node.name, |node| self.mark_as_member(node, member))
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
