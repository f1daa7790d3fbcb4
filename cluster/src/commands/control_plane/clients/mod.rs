//! Everything that lists the API servers, and must follow a change of them.

mod config_maps;
mod endpoint_update;
mod host_files;

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, Result};
use muster_cluster_node::control_plane::{KubeadmDocuments, ServerChange};
use muster_cluster_node::host::State;
use muster_cluster_node::rollout_record::is_unfinished;
use muster_runner::{Host, Stopped};
use muster_tasks::Unreachable;

pub use self::config_maps::{objects_cut_off, update_config_maps};
pub use self::endpoint_update::EndpointUpdate;
pub use self::host_files::update_control_plane_host;
use super::source::other_hosts;
use crate::observe::{Snapshot, Worker};
use crate::rollout::{Rollout, RolloutOptions};

pub struct Clients<'a> {
    snapshot: &'a Snapshot<'a>,
    /// The host that is being added or removed.
    subject: &'a Host,
    change: ServerChange,
    /// The arguments of the `muster` command that finishes this update if it is interrupted.
    command: String,
    /// The other nodes, as far as they can be reached.
    nodes: Vec<Worker>,
}

impl<'a> Clients<'a> {
    /// Examines the other nodes. It changes nothing.
    pub async fn survey(
        snapshot: &'a Snapshot<'a>,
        subject: &'a Host,
        change: ServerChange,
        command: String,
    ) -> Result<Self> {
        let fleet = snapshot.fleet;
        // Only kubespray's workers have a list that a new server belongs in.
        let concerns_workers = snapshot.cluster.spec.is_kubespray() || !change.removed.is_empty();
        let workers = if concerns_workers { fleet.nodes.as_slice() } else { &[] };
        let mut hosts = other_hosts(snapshot, subject)?;
        let workers = fleet.hosts(snapshot.run, workers, &[])?;
        hosts.extend(workers.into_iter().filter(|host| !fleet.control_plane.contains(&host.name)));
        hosts.retain(|host| host.name != subject.name && snapshot.node_of(&host.name).is_some());
        let examine = async |host: Host| match Worker::examine(snapshot, &host).await {
            Err(error) if error.is::<Unreachable>() => {
                host.warn(format!(
                    "it cannot be reached, so it keeps its list of API servers; when it is back, \
                     run `muster {command}` again"
                ));
                Ok(None)
            }
            examined => examined.map(Some).with_context(|| format!("cannot examine {}", host.name)),
        };
        let examined = snapshot.run.for_each(hosts, examine).await;
        let mut nodes: Vec<_> =
            examined.into_iter().filter_map(Result::transpose).collect::<Result<_>>()?;
        nodes.retain(|node| matches!(node.state, State::Joined | State::Unfinished));
        let clients = Self { snapshot, subject, change, command, nodes };
        // A node whose update cannot be planned must stop the command before anything changes.
        clients.node_updates(Duration::ZERO)?;
        Ok(clients)
    }

    /// The Ready workers that may have a local proxy, and that could not be examined.
    pub fn unexamined(&self) -> Vec<&str> {
        let cluster = &self.snapshot.cluster;
        let has_proxies = cluster.addons.as_ref().is_some_and(|addons| addons.api_proxy.is_some());
        let examined: HashSet<_> = self.nodes.iter().map(|node| &node.name).collect();
        let subject = self.snapshot.node_of(&self.subject.name).map(|node| &node.name);
        let workers = cluster
            .nodes
            .values()
            .filter(|node| has_proxies && node.ready && !node.is_control_plane());
        let names = workers.map(|node| &node.name);
        names
            .filter(|name| !examined.contains(name) && Some(*name) != subject)
            .map(String::as_str)
            .collect()
    }

    /// Names the clients that know only a server that is being removed.
    pub async fn cut_off(&self) -> Result<Vec<String>> {
        let mut users = objects_cut_off(&self.snapshot.cluster.api, &self.change).await?;
        for node in &self.nodes {
            if node.installation.server().is_some_and(|url| self.change.cuts_off(&url)) {
                users.push(format!("the kubelet on {}", node.host.name));
            }
            if node.membership.control_plane {
                users.extend(host_files::cut_off(&node.host, &self.change).await?);
            }
        }
        Ok(users)
    }

    fn node_updates(&self, time_limit: Duration) -> Result<Vec<EndpointUpdate<'_>>> {
        let snapshot = self.snapshot;
        let mut updates = Vec::new();
        for worker in self.nodes.iter().filter(|node| !node.membership.control_plane) {
            let node = worker.node(snapshot);
            let api = node.is_some_and(|node| node.ready).then_some(&snapshot.cluster.api);
            let update =
                EndpointUpdate::plan(worker, &self.change, api.map(|api| (api, time_limit)));
            let update = update.with_context(|| format!("cannot update {}", worker.host.name))?;
            if update.is_needed() || is_unfinished(node, &self.command)? {
                updates.push(update);
            }
        }
        Ok(updates)
    }

    pub async fn update(
        &self,
        documents: &KubeadmDocuments,
        options: RolloutOptions,
    ) -> Result<(), Stopped> {
        const TITLE: &str = "update the workers' proxies";
        let Self { snapshot, subject, change, command, .. } = self;
        let run = snapshot.run;
        run.phase("update the lists of API servers");
        update_config_maps(&snapshot.cluster.api, subject, change).await?;
        for node in self.nodes.iter().filter(|node| node.membership.control_plane) {
            update_control_plane_host(&snapshot.cluster, &node.host, documents, change).await?;
        }
        let api = Some(&snapshot.cluster.api);
        let workers = snapshot.fleet.nodes.len();
        let rollout = Rollout { run, api, command, title: TITLE, options, workers };
        let updates = self.node_updates(options.ready_timeout);
        let updates = updates.map_err(|error| subject.fail(TITLE, &error, Duration::ZERO))?;
        rollout.run_as_step(subject, &updates).await
    }
}
