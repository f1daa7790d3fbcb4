//! `muster remove`: taking workers out of the cluster.

mod reset;

use anyhow::{Result, bail, ensure};
use muster_runner::{Host, Stopped};
use muster_tasks::modules::Guarded;
use muster_tasks::{Changes, Module, Unreachable};

use crate::api::{List, Node};
use crate::drain::{Drain, DrainOptions};
use crate::errand::Errand;
use crate::node::{State, Worker};
use crate::patience::until;
use crate::rollout::{BatchSize, Change, Ending, Impact, Rollout, RolloutOptions, Target};
use crate::scale::Obituaries;
use crate::settings::{self, Read};
use crate::site::Site;
use reset::reset;

/// A host, and what is left of its membership.
pub(crate) struct Leaver<'a> {
    site: &'a Site<'a>,
    options: DrainOptions,
    host: Host,
    name: String,
    node: Option<Node>,
    /// `None` if it cannot be reached, or is another cluster's by now.
    worker: Option<Worker>,
}

impl Errand<'_> {
    /// One host at a time, and none after a failure, so that what is evicted has somewhere to go.
    pub async fn remove(&self, names: &[String], drain: DrainOptions) -> Result<()> {
        let mut site = self.site().await?;
        self.locked(&mut site, async |site| {
            self.run.phase("survey the hosts");
            let Ok(leavers) = self.leavers(site, names, drain).await? else { return Ok(()) };
            self.run.phase("remove the hosts");
            // All are cordoned first, so that no pod is moved twice.
            let cordoned = self.run.for_each(&leavers, async |leaver| leaver.cordon().await).await;
            if cordoned.iter().all(Result::is_ok) {
                let options =
                    RolloutOptions { drain, ready_timeout: drain.timeout, ..Default::default() };
                if roll_out(site, "remove", options, &leavers).await? >= Ending::Refused {
                    self.run.warn(
                        "the remaining hosts stay cordoned, for the next run or `kubectl uncordon`",
                    );
                }
            }
            Ok(())
        })
        .await
    }

    /// The removal of one batch of `move`.
    pub(crate) async fn remove_for_move(
        &self,
        names: &[String],
        options: RolloutOptions,
    ) -> Result<Ending> {
        let mut site = self.site().await?;
        self.locked(&mut site, async |site| {
            self.run.phase("survey the hosts");
            let Ok(leavers) = self.leavers(site, names, options.drain).await? else {
                return Ok(Ending::Failed);
            };
            // One at a time, since a replacement must not land on another host of the batch and count as well.
            let options = RolloutOptions { batch_size: BatchSize::Hosts(1), ..options };
            roll_out(site, "move", options, &leavers).await
        })
        .await
    }

    /// Changes nothing.
    pub(crate) async fn leavers<'s>(
        &self,
        site: &'s Site<'s>,
        names: &[String],
        options: DrainOptions,
    ) -> Result<Result<Vec<Leaver<'s>>, Stopped>> {
        let examine =
            async |host: Host| host.look("survey", Leaver::examine(site, &host, options)).await;
        Ok(self
            .run
            .for_each(self.fleet.hosts(self.run, names, &[])?, examine)
            .await
            .into_iter()
            .collect())
    }
}

async fn roll_out(
    site: &Site<'_>,
    command: &str,
    options: RolloutOptions,
    leavers: &[Leaver<'_>],
) -> Result<Ending> {
    let api = Some(&site.cluster.api);
    let workers = leavers.len();
    Rollout { run: site.run, api, command, title: "remove", options, workers }.run(leavers).await
}

impl<'a> Leaver<'a> {
    async fn examine(site: &'a Site<'a>, host: &Host, options: DrainOptions) -> Result<Self> {
        let fleet = site.fleet;
        let cluster = &site.cluster;
        ensure!(
            !fleet.etcd.contains(&host.name),
            "it is in the group etcd; run `muster etcd remove {}` and take it out of that group first",
            host.name
        );
        let runtime: String = fleet.vars(&host.name)?.required("container_manager")?;
        ensure!(
            runtime == "containerd",
            "its container_manager is {runtime}, and muster resets only hosts that run containerd"
        );
        let worker = match Worker::examine(site, host).await {
            Err(error) if error.is::<Unreachable>() => {
                host.warn(format!("it is not reset, since it cannot be reached ({error:#}). If it ever comes back, remove it again"));
                None
            }
            Ok(worker)
                if worker.state == State::Foreign && site.removed_as(&host.name).is_some() =>
            {
                None
            }
            worker => Some(worker?),
        };
        // After a reset the host no longer knows its Node, and its address may by now be another's.
        let node = match (site.removed_as(&host.name), &worker) {
            (Some(name), _) => cluster.nodes.get(name),
            (None, Some(worker)) => worker.node(site),
            (None, None) => site.node_of(&host.name),
        };
        let node = node.cloned();
        let is_control_plane = worker.as_ref().is_some_and(|worker| worker.is_control_plane(site))
            || node.as_ref().is_some_and(Node::is_control_plane);
        ensure!(
            !is_control_plane && !fleet.control_plane.contains(&host.name),
            "it is a control-plane host; muster removes workers only"
        );
        if let Some(worker) =
            worker.as_ref().filter(|worker| matches!(worker.state, State::Cloned | State::Foreign))
        {
            bail!(worker.state.meaning(&worker.name));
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
        let leaver = Self { site, options, host: host.clone(), name, node, worker };
        if let Some(node) = &leaver.node {
            // A kubelet that lives on would run its pods with nobody to account for them.
            let is_out_of_hand = leaver.is_dead()
                && !options.force
                && Obituaries::default().is_alive(node, cluster, host).await?;
            ensure!(
                !is_out_of_hand,
                "the kubelet of the Node {} is alive, and muster cannot stop it; --force removes the Node all the same",
                node.name
            );
            let api = &cluster.api;
            let is_dead = leaver.has_no_kubelet();
            Drain { api, host, node: &node.name, options, taint: None, is_dead }.pods().await?;
        }
        Ok(leaver)
    }

    /// As far as can be told from the host.
    fn is_dead(&self) -> bool {
        self.worker.as_ref().is_none_or(|worker| worker.state == State::Reimaged)
    }

    /// Without a working kubelet no pod says that it has stopped; the reset stops them.
    fn has_no_kubelet(&self) -> bool {
        self.is_dead() || self.node.as_ref().is_some_and(|node| !node.ready)
    }

    async fn cordon(&self) -> Result<(), Stopped> {
        let site = self.site;
        let summaries = self
            .node
            .iter()
            .filter(|node| !node.cordoned)
            .map(|node| format!("cordon the Node {}", node.name))
            .collect();
        self.host
            .change("cordon the Node", summaries, async |permit| {
                site.cluster.api.edit_node(permit, &self.name, |node| node.cordoned = true).await
            })
            .await
    }
}

impl Change for Leaver<'_> {
    fn target(&self) -> Target {
        Target {
            host: self.host.clone(),
            node: self.node.as_ref().map(|node| node.name.clone()),
            is_core: false,
            is_down: self.has_no_kubelet(),
            impact: Impact { removes_node: true, ..Impact::default() },
        }
    }

    async fn apply(&self) -> Result<(), Stopped> {
        let Self { site, options, host, name, .. } = self;
        let api = &site.cluster.api;
        if self.node.is_some() && !self.has_no_kubelet() && site.run.gate().pass().is_some() {
            let detached = async || {
                api.attached_volumes(name).await.and_then(|left| {
                    if left.is_empty() { Ok(()) } else { bail!("{} is attached", left.join(", ")) }
                })
            };
            until(host, options.timeout, "its volumes to be detached", detached)
                .await
                .unwrap_or_else(|error| host.warn(format!("{error:#}")));
        }
        // Before the reset, after which a scheduled `scale` would take it for a blank machine.
        let summaries = Vec::from_iter(
            site.removed_as(&host.name)
                .is_none()
                .then(|| format!("note that scale is to pass over {}", host.name)),
        );
        host.change("note the removal", summaries, async |permit| {
            api.note(permit, List::Removed, name, &host.name).await
        })
        .await?;
        if let Some(worker) = &self.worker {
            host.task("reset the host", async { Ok(((), reset(worker).await?)) }).await?;
        }
        host.task("delete its certificates' copies", async {
            Ok(((), delete_copies(site, host).await?))
        })
        .await?;
        let summaries =
            self.node.iter().map(|node| format!("delete the Node {}", node.name)).collect();
        host.change("delete the Node", summaries, async |permit| {
            api.forget(permit, List::Joining, name).await?;
            api.delete_node(permit, name).await
        })
        .await
    }
}

/// kubespray keeps every worker's etcd pair on the etcd hosts.
pub(crate) async fn delete_copies(site: &Site<'_>, leaver: &Host) -> Result<Changes> {
    let mut changes = Changes::default();
    for keeper in site.fleet.hosts(site.run, &site.fleet.etcd, &site.fleet.control_plane)? {
        let folder = site.vars(&keeper.name)?.absolute_path("etcd_cert_dir")?;
        let files = [".pem", "-key.pem", ".csr"]
            .map(|end| Guarded::absent(&format!("{folder}/node-{}{end}", leaver.name)));
        match keeper.target.converge_all(&files.each_ref().map(|file| file as &dyn Module)).await {
            Ok(done) => changes.summaries.extend(
                done.summaries.iter().map(|summary| format!("on {}, {summary}", keeper.name)),
            ),
            Err(error) if error.is::<Unreachable>() => leaver.warn(format!(
                "{} cannot be reached, and may keep a copy of its etcd certificate",
                keeper.name
            )),
            Err(error) => return Err(error),
        }
    }
    Ok(changes)
}
