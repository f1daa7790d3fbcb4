//! `muster remove`: taking workers out of the cluster.

use anyhow::{Result, bail, ensure};
use muster_cluster_api::{List, Node};
use muster_cluster_node::host::Role;
use muster_cluster_node::host::State;
use muster_cluster_node::settings::{self, Read};
use muster_runner::{Host, Stopped};
use muster_tasks::Unreachable;

use crate::observe::{DeadNodes, Snapshot, Worker};
use crate::rollout::{BatchSize, Change, Impact, Rollout, RolloutOptions, RolloutOutcome, Target};
use crate::session::Session;
use crate::steps::{Drain, DrainOptions, await_detached_volumes, delete_certificate_copies, reset};

/// Removes the hosts one at a time, and stops after a failure, so that evicted pods have
/// somewhere to go.
pub async fn remove(session: &Session<'_>, names: &[String], drain: DrainOptions) -> Result<()> {
    let snapshot = session.snapshot().await?;
    let work = async |snapshot: &Snapshot<'_>| {
        session.run.phase("survey the hosts");
        let Ok(removals) = plan_removals(session, snapshot, names, drain).await? else {
            return Ok(());
        };
        session.run.phase("remove the hosts");
        // All hosts are cordoned first, so that no pod is moved twice. They go in turn, which keeps
        // the report in order.
        let mut cordoned = Vec::new();
        for removal in &removals {
            cordoned.push(removal.cordon().await);
        }
        if cordoned.iter().all(Result::is_ok) {
            let options =
                RolloutOptions { drain, ready_timeout: drain.timeout, ..Default::default() };
            if roll_out(snapshot, "remove", options, &removals).await? >= RolloutOutcome::Refused {
                session.run.warn(
                    "the remaining hosts stay cordoned, for the next run or `kubectl uncordon`",
                );
            }
        }
        Ok(())
    };
    session.locked(snapshot, work).await
}

/// Removes one batch of hosts for `move`.
pub(crate) async fn remove_for_move(
    session: &Session<'_>,
    names: &[String],
    options: RolloutOptions,
) -> Result<RolloutOutcome> {
    let snapshot = session.snapshot().await?;
    let work = async |snapshot: &Snapshot<'_>| {
        session.run.phase("survey the hosts");
        let Ok(removals) = plan_removals(session, snapshot, names, options.drain).await? else {
            return Ok(RolloutOutcome::Failed);
        };
        // The hosts go one at a time, since a replacement pod must not land on another host of
        // the batch and be counted as healthy there.
        let options = RolloutOptions { batch_size: BatchSize::Hosts(1), ..options };
        roll_out(snapshot, "move", options, &removals).await
    };
    session.locked(snapshot, work).await
}

/// Examines the named hosts and checks that each can be removed. It changes nothing.
pub(crate) async fn plan_removals<'s>(
    session: &Session<'_>,
    snapshot: &'s Snapshot<'s>,
    names: &[String],
    options: DrainOptions,
) -> Result<Result<Vec<Removal<'s>>, Stopped>> {
    let examine = async |host: Host| {
        host.read_only_task("survey", Removal::examine(snapshot, &host, options)).await
    };
    let hosts = session.fleet.hosts(session.run, names, &[])?;
    let examined = session.run.for_each(hosts, examine).await;
    Ok(examined.into_iter().collect())
}

async fn roll_out(
    snapshot: &Snapshot<'_>,
    command: &str,
    options: RolloutOptions,
    removals: &[Removal<'_>],
) -> Result<RolloutOutcome> {
    let api = Some(&snapshot.cluster.api);
    let workers = removals.len();
    Rollout { run: snapshot.run, api, command, title: "remove", options, workers }
        .run(removals)
        .await
}

/// The removal of one host, with whatever is left of its Node and its installation.
pub(crate) struct Removal<'a> {
    snapshot: &'a Snapshot<'a>,
    options: DrainOptions,
    host: Host,
    pub name: String,
    pub node: Option<Node>,
    /// `None` if the host cannot be reached, or belongs to another cluster by now.
    pub worker: Option<Worker>,
}

impl<'a> Removal<'a> {
    async fn examine(
        snapshot: &'a Snapshot<'a>,
        host: &Host,
        options: DrainOptions,
    ) -> Result<Self> {
        let fleet = snapshot.fleet;
        ensure!(
            !fleet.etcd.contains(&host.name),
            "it is in the group etcd; run `muster etcd remove {}` and take it out of that \
             group first",
            host.name
        );
        let removal = Self::examine_any(snapshot, host, options).await?;
        let Self { worker, node, .. } = &removal;
        let is_control_plane =
            worker.as_ref().is_some_and(|worker| worker.is_control_plane(snapshot))
                || node.as_ref().is_some_and(Node::is_control_plane);
        ensure!(
            !is_control_plane && !fleet.control_plane.contains(&host.name),
            "it is a control-plane host; `muster control-plane remove` takes one out"
        );
        removal.check_drain().await?;
        Ok(removal)
    }

    /// Finds the host's Node and its installation, whatever its role.
    pub async fn examine_any(
        snapshot: &'a Snapshot<'a>,
        host: &Host,
        options: DrainOptions,
    ) -> Result<Self> {
        let fleet = snapshot.fleet;
        let cluster = &snapshot.cluster;
        let runtime: String = fleet.vars(&host.name)?.required("container_manager")?;
        ensure!(
            runtime == "containerd",
            "its container_manager is {runtime}, and muster resets only hosts that run containerd"
        );
        let worker = match Worker::examine(snapshot, host).await {
            Err(error) if error.is::<Unreachable>() => {
                host.warn(format!(
                    "it is not reset, since it cannot be reached ({error:#}). If it ever comes \
                     back, remove it again"
                ));
                None
            }
            Ok(worker)
                if worker.state == State::Foreign && snapshot.removed_as(&host.name).is_some() =>
            {
                None
            }
            worker => Some(worker?),
        };
        // After a reset the host no longer knows its Node, and its address may by now be another's.
        let node = match (snapshot.removed_as(&host.name), &worker) {
            (Some(name), _) => cluster.nodes.get(name),
            (None, Some(worker)) => worker.node(snapshot),
            (None, None) => snapshot.node_of(&host.name),
        };
        let node = node.cloned();
        if let Some(worker) =
            worker.as_ref().filter(|worker| matches!(worker.state, State::Cloned | State::Foreign))
        {
            bail!(worker.state.description(&worker.name));
        }
        let by_kops = worker.as_ref().is_some_and(|worker| worker.membership.by_kops);
        ensure!(
            !by_kops,
            "kops made it, and would set it up again at its next boot; use `kops delete instance`"
        );
        let name = match (&node, &worker) {
            (Some(node), _) => node.name.clone(),
            (_, Some(worker)) => worker.name.clone(),
            _ => settings::node_name(&fleet.vars(&host.name)?)?,
        };
        Ok(Self { snapshot, options, host: host.clone(), name, node, worker })
    }

    /// Checks that its kubelet can be stopped, and that a drain would lose nothing.
    pub async fn check_drain(&self) -> Result<()> {
        let Self { snapshot, options, ref host, .. } = *self;
        let Some(node) = &self.node else { return Ok(()) };
        // A kubelet that outlives its Node would keep running pods that the cluster no longer
        // tracks.
        let has_unstoppable_kubelet = self.is_dead()
            && !options.force
            && DeadNodes::default().is_alive(node, &snapshot.cluster, host).await?;
        ensure!(
            !has_unstoppable_kubelet,
            "the kubelet of the Node {} is alive, and muster cannot stop it; --force removes the \
             Node all the same",
            node.name
        );
        let api = &snapshot.cluster.api;
        let is_dead = self.has_no_kubelet();
        Drain { api, host, node: &node.name, options, taint: None, is_dead }.pods().await.map(drop)
    }

    /// Waits for the Node's volumes to be detached, and records the removal.
    pub async fn begin(&self) -> Result<(), Stopped> {
        let Self { snapshot, options, host, name, .. } = self;
        let api = &snapshot.cluster.api;
        if self.node.is_some() && !self.has_no_kubelet() && snapshot.run.gate().pass().is_some() {
            await_detached_volumes(api, host, name, options.timeout).await;
        }
        // The removal is recorded before the reset, because afterwards a scheduled `scale` would
        // take the host for a blank machine and join it again.
        let is_recorded = snapshot.removed_as(&host.name).is_some();
        let summary = (!is_recorded).then(|| format!("record that scale is to skip {}", host.name));
        let record =
            async |permit| api.set_list_entry(permit, List::Removed, name, &host.name).await;
        host.change("note the removal", Vec::from_iter(summary), record).await
    }

    pub async fn reset_host(&self) -> Result<(), Stopped> {
        let Some(worker) = &self.worker else { return Ok(()) };
        self.host.task("reset the host", async { Ok(((), reset(worker).await?)) }).await
    }

    pub async fn delete_node(&self) -> Result<(), Stopped> {
        let api = &self.snapshot.cluster.api;
        let summaries = self.node.iter().map(|node| format!("delete the Node {}", node.name));
        let delete = async |permit| {
            api.remove_list_entry(permit, List::Joining, &self.name).await?;
            api.delete_node(permit, &self.name).await
        };
        self.host.change("delete the Node", summaries.collect(), delete).await
    }

    /// Whether the old machine seems to be gone, going by the host alone and not by its Node.
    fn is_dead(&self) -> bool {
        self.worker.as_ref().is_none_or(|worker| worker.state == State::Reimaged)
    }

    /// Whether the Node lacks a working kubelet. Its pods are then never reported as stopped, and
    /// it is the reset that stops them.
    fn has_no_kubelet(&self) -> bool {
        self.is_dead() || self.node.as_ref().is_some_and(|node| !node.ready)
    }

    async fn cordon(&self) -> Result<(), Stopped> {
        let snapshot = self.snapshot;
        let summaries = self
            .node
            .iter()
            .filter(|node| !node.cordoned)
            .map(|node| format!("cordon the Node {}", node.name))
            .collect();
        self.host
            .change("cordon the Node", summaries, async |permit| {
                snapshot
                    .cluster
                    .api
                    .edit_node(permit, &self.name, |node| node.cordoned = true)
                    .await
            })
            .await
    }
}

impl Change for Removal<'_> {
    fn target(&self) -> Target {
        Target {
            host: self.host.clone(),
            node: self.node.as_ref().map(|node| node.name.clone()),
            role: Role::Worker,
            is_down: self.has_no_kubelet(),
            impact: Impact { removes_node: true, ..Impact::default() },
        }
    }

    async fn apply(&self) -> Result<(), Stopped> {
        self.begin().await?;
        self.reset_host().await?;
        let delete_copies =
            async { Ok(((), delete_certificate_copies(self.snapshot, &self.host).await?)) };
        self.host.task("delete its certificates' copies", delete_copies).await?;
        self.delete_node().await
    }
}
