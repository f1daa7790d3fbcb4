//! Planning an upgrade, and refusing one that is not safe. It changes nothing.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use anyhow::{Result, ensure};
use muster_cluster_api::Version;
use muster_cluster_node::rollout_record::is_unfinished;
use muster_cluster_node::upgrade::{removed_settings, version_refusals, with_tag};
use muster_cluster_node::view::ClusterView;
use muster_runner::{Host, Stopped};
use muster_tasks::Unreachable;

use super::cluster_state::ClusterState;
use super::host_plan::{COMMAND, HostPlan};
use crate::observe::{SURVEY_TASK, Snapshot, Worker, check_etcd, report_failure};
use crate::steps::StepContext;

const CHECK_TASK: &str = "check the upgrade";

pub struct Plan {
    pub target: Version,
    pub cluster: ClusterState,
    /// The joined nodes within the limit, and every control-plane host, in the inventory's order.
    pub hosts: Vec<HostPlan>,
    /// The positions in `hosts` of those whose control plane is upgraded, in that order.
    control_plane: Vec<usize>,
    /// The positions of those whose kubelet and other binaries are upgraded.
    nodes: Vec<usize>,
    /// The control-plane Nodes whose API servers stay older than the target.
    pub left_behind: Vec<String>,
}

impl Plan {
    /// `current` is the version that the API reports. Returns `None` if a host has failed or been
    /// refused, which has been reported.
    pub async fn make(context: StepContext<'_>, current: Version) -> Result<Option<Self>> {
        let snapshot = context.snapshot;
        let cluster = ClusterState::read(&snapshot.cluster).await?;
        let Ok(hosts) = survey(snapshot, &cluster).await? else {
            context.run.warn("nothing was upgraded; a limit such as '!HOST' leaves a worker out");
            return Ok(None);
        };
        let plan = Self::of(snapshot, cluster, hosts, current)?;
        let is_core = |host: &HostPlan| snapshot.fleet.is_core(&host.host().name);
        // A member may be down because of an unfinished host. Each other host still waits for it.
        let is_unfinished = |host: &HostPlan| is_core(host) && host.unfinished.is_some();
        if plan.changed_hosts().any(is_core) && !plan.changed_hosts().any(is_unfinished) {
            check_etcd(snapshot).await?;
        }
        Ok(plan.check_hosts(context).await.ok().map(|()| plan))
    }

    fn of(
        snapshot: &Snapshot<'_>,
        cluster: ClusterState,
        hosts: Vec<HostPlan>,
        current: Version,
    ) -> Result<Self> {
        let target = snapshot.cluster.spec.version;
        let mut api_servers = api_server_versions(&cluster, &hosts);
        if api_servers.is_empty() {
            api_servers.insert("the control plane".into(), current);
        }
        let kubelets =
            cluster.nodes.values().filter_map(|node| Some((node.name.clone(), node.kubelet?)));
        let mut refusals = version_refusals(target, &api_servers, &kubelets.collect());
        ensure!(refusals.is_empty(), refusals.join("\n"));

        let within_limit: HashSet<_> = snapshot.fleet.selected.iter().collect();
        let is_selected = |position: &usize| within_limit.contains(&hosts[*position].host().name);
        let selected = (0..hosts.len()).filter(is_selected);
        let mut control_plane =
            Vec::from_iter(selected.clone().filter(|at| hosts[*at].needs_control_plane_upgrade()));
        if control_plane.is_empty() && cluster.configured_version() != Some(target) {
            // Every manifest may be new although kubeadm did not get to its last phases.
            control_plane.extend(selected.clone().find(|at| hosts[*at].is_control_plane()));
        }
        control_plane.sort_by_key(|at| !hosts[*at].state.is_kubeadm_unfinished());
        api_servers.retain(|node, version| {
            *version != target && control_plane.iter().all(|at| hosts[*at].node.name != *node)
        });
        let left_behind = Vec::from_iter(api_servers.into_keys());
        let mut nodes = Vec::from_iter(selected.filter(|at| hosts[*at].needs_node_upgrade()));
        if !left_behind.is_empty() {
            // A control-plane host's own kubelet waits for a later run.
            nodes.retain(|at| !hosts[*at].is_control_plane());
            refusals.extend(nodes.first().map(|at| {
                format!(
                    "the kubelet on {} must not be newer than an API server, and this run leaves \
                     these older: {}. List them in kube_control_plane, and put them within the \
                     limit, as in --limit kube_control_plane,{0}",
                    hosts[*at].host().name,
                    left_behind.join(", ")
                )
            }));
        }
        if !control_plane.is_empty() {
            refusals.extend(removed_settings(&cluster.settings(), target));
            refusals.extend(cluster.addons.refusal(target));
        }
        ensure!(refusals.is_empty(), refusals.join("\n"));
        Ok(Self { target, cluster, hosts, control_plane, nodes, left_behind })
    }

    async fn check_hosts(&self, context: StepContext<'_>) -> Result<(), Stopped> {
        let check = async |plan: &HostPlan| {
            let mut refusals = Vec::new();
            if plan.needs_drain() {
                refusals.extend(plan.node_refusals(&self.cluster));
            }
            if self.upgrades_control_plane_of(plan) {
                refusals.extend(plan.control_plane_refusals(&self.cluster).await?);
            }
            ensure!(refusals.is_empty(), refusals.join("\n"));
            Ok(())
        };
        let report = async |plan: &HostPlan| {
            check(plan).await.map_err(|error| plan.host().fail(CHECK_TASK, &error, Duration::ZERO))
        };
        context.run.for_each(self.changed_hosts(), report).await.into_iter().collect()
    }

    pub fn control_plane(&self) -> impl Iterator<Item = &HostPlan> {
        self.control_plane.iter().map(|position| &self.hosts[*position])
    }

    pub fn nodes(&self) -> impl Iterator<Item = &HostPlan> {
        self.nodes.iter().map(|position| &self.hosts[*position])
    }

    /// Each host of `control_plane` and `nodes`, once.
    pub fn changed_hosts(&self) -> impl Iterator<Item = &HostPlan> {
        let others = self.nodes.iter().filter(|position| !self.control_plane.contains(position));
        self.control_plane.iter().chain(others).map(|position| &self.hosts[*position])
    }

    pub fn upgrades_control_plane(&self) -> bool {
        !self.control_plane.is_empty()
    }

    pub fn upgrades_control_plane_of(&self, host: &HostPlan) -> bool {
        self.control_plane().any(|other| other.host().name == host.host().name)
    }

    /// The image that kube-proxy gets in this run, which is once every API server is upgraded.
    pub fn new_kube_proxy_image(&self) -> Option<String> {
        let image = self.cluster.addons.kube_proxy_image.as_ref()?;
        let is_due = self.left_behind.is_empty() && Version::of_image(image)? < self.target;
        is_due.then(|| with_tag(image, self.target))
    }

    pub fn is_empty(&self) -> bool {
        self.changed_hosts().next().is_none() && self.new_kube_proxy_image().is_none()
    }
}

/// A host's manifest is preferred to its mirror pod, which lags behind it.
fn api_server_versions(cluster: &ClusterState, hosts: &[HostPlan]) -> BTreeMap<String, Version> {
    let mut versions = cluster.api_servers.clone();
    versions.retain(|node, _| cluster.nodes.contains_key(node));
    let by_manifest =
        |host: &HostPlan| Some((host.node.name.clone(), host.state.manifests.first()?.version));
    versions.extend(hosts.iter().filter_map(by_manifest));
    versions
}

/// Examines the control-plane hosts, and the workers within the limit.
async fn survey(
    snapshot: &Snapshot<'_>,
    cluster: &ClusterState,
) -> Result<Result<Vec<HostPlan>, Stopped>> {
    let fleet = snapshot.fleet;
    let mut workers = fleet.workers.clone();
    workers.retain(|name| !snapshot.announce_if_removed(name));
    let examine = async |host: Host| match examine(snapshot, cluster, &host).await {
        Ok(plan) => Ok(plan),
        Err(error) if error.is::<Unreachable>() && needs_no_contact(snapshot, &host) => {
            report_failure(snapshot, &host, &error, Duration::ZERO);
            Ok(None)
        }
        Err(error) => Err(host.fail(SURVEY_TASK, &error, Duration::ZERO)),
    };
    let hosts = fleet.hosts(snapshot.run, &fleet.control_plane, &workers)?;
    let examined = snapshot.run.for_each(hosts, examine).await;
    Ok(examined.into_iter().filter_map(Result::transpose).collect())
}

/// Returns `None` for a host that is not a node of the cluster.
async fn examine(
    snapshot: &Snapshot<'_>,
    cluster: &ClusterState,
    host: &Host,
) -> Result<Option<HostPlan>> {
    host.connect(Duration::ZERO).await?;
    let worker = Worker::examine(snapshot, host).await?;
    if !worker.is_node_or_warn()? {
        return Ok(None);
    }
    HostPlan::read(snapshot, cluster, worker).await.map(Some)
}

/// Whether the host is a Ready worker whose kubelet is upgraded already.
fn needs_no_contact(snapshot: &Snapshot<'_>, host: &Host) -> bool {
    let node = snapshot.listed_node(&host.name);
    !snapshot.fleet.control_plane.contains(&host.name)
        && node
            .is_some_and(|node| node.ready && node.kubelet == Some(snapshot.cluster.spec.version))
        && matches!(is_unfinished(node, COMMAND), Ok(false))
}
