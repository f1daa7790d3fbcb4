//! Updating `--etcd-servers` and `--etcd-servers-overrides` on every API server.

use anyhow::{Context, Result, ensure};
use futures::future::join_all;
use muster_cluster_api::{each, text};
use muster_cluster_node::rollout_record::is_unfinished;
use muster_runner::{Host, Stopped};
use muster_tasks::Unreachable;
use serde_json::Value;

use super::api_server::{ApiServer, SERVERS, etcd_flags, values_of};
use super::lists::lists_in;
use super::restart::Restart;
use super::update::Update;
use crate::observe::Snapshot;

pub struct ApiServers {
    reachable: Vec<ApiServer>,
    unreachable: Vec<Host>,
}

impl ApiServers {
    pub async fn read(snapshot: &Snapshot<'_>) -> Result<Self> {
        let hosts = snapshot.fleet.hosts(snapshot.run, &snapshot.fleet.control_plane, &[])?;
        let results = join_all(hosts.iter().map(ApiServer::read)).await;
        let mut servers = Self { reachable: Vec::new(), unreachable: Vec::new() };
        for (host, result) in hosts.into_iter().zip(results) {
            match result {
                Ok(server) => servers.reachable.extend(server),
                Err(error) if error.is::<Unreachable>() => servers.unreachable.push(host),
                Err(error) => return Err(error.context(format!("the API server on {}", host.name))),
            }
        }
        Ok(servers)
    }

    /// Returns the endpoints of the main etcd that the reachable API servers use.
    pub fn endpoints(&self) -> Vec<String> {
        let endpoint_lists =
            |server: &ApiServer| lists_in(&values_of(SERVERS, &server.manifest()).join(","));
        self.reachable.iter().flat_map(endpoint_lists).flatten().collect()
    }

    /// Checks that the API servers can be updated. `pods` are the pods in kube-system. The mirror
    /// pods among them give the flags of the API servers whose hosts muster cannot log in to.
    pub async fn check(&self, update: &Update<'_>, pods: &[Value]) -> Result<()> {
        let Update { snapshot, subject, edit, down_nodes, .. } = update;
        for server in &self.reachable {
            let checked = server.check(&update.edit_on(&server.host)).await;
            checked.with_context(|| {
                format!("the API server on {} cannot be updated", server.host.name)
            })?;
        }
        let is_node = |host: &Host, node: &str| {
            snapshot.node_of(&host.name).is_some_and(|host_node| host_node.name == node)
        };
        for (node, flags) in pods.iter().filter_map(mirror_pod) {
            let runs_there = |server: &ApiServer| {
                server.node(snapshot).is_some_and(|host_node| host_node.name == node)
            };
            // The pods of a Node that has been deleted are listed for up to a minute more.
            let is_deleted = !snapshot.cluster.nodes.contains_key(node);
            if is_deleted || self.reachable.iter().any(runs_there) || !edit.affects(&flags) {
                continue;
            }
            let is_listed = self.unreachable.iter().any(|host| is_node(host, node));
            let why = if is_listed { "cannot be reached" } else { "is not in kube_control_plane" };
            ensure!(
                down_nodes.contains(node),
                "the API server on {node} cannot be updated: its Node is Ready, and its host {why}"
            );
            ensure!(
                !edit.cuts_off(&flags) || (is_node(subject, node) && edit.removes_dead_member()),
                "the API server on {node} would come back to no etcd member, and its host {why}; \
                 bring it back first, or delete its Node"
            );
            subject.warn(format!(
                "the API server on {node} is down, and keeps its etcd endpoints; if it comes back, \
                 run this again"
            ));
        }
        Ok(())
    }

    pub async fn update(&self, update: &Update<'_>) -> Result<(), Stopped> {
        let mut restarts = Vec::new();
        for server in &self.reachable {
            let edit = update.edit_on(&server.host);
            let node = server.node(update.snapshot);
            let plan = async {
                // An interrupted run may have left the API server restarting.
                let is_resumed = server.backup().is_some() || is_unfinished(node, &update.command)?;
                if !is_resumed && !edit.affects(&etcd_flags(&server.manifest())) {
                    return Ok(None);
                }
                let node = node.map(|node| node.name.clone());
                Restart::plan(&server.host, node, &edit, update.options.ready_timeout)
                    .await
                    .map(Some)
            };
            restarts.extend(server.host.read_only_task("examine its API server", plan).await?);
        }
        update.roll_out("update the API servers", &restarts).await
    }
}

/// The Node and the etcd flags of an API server's mirror pod.
pub(super) fn mirror_pod(pod: &Value) -> Option<(&str, String)> {
    if pod["metadata"]["labels"]["component"] != "kube-apiserver" {
        return None;
    }
    let words: Vec<_> = each(&pod["spec"]["containers"])
        .flat_map(|container| each(&container["command"]).chain(each(&container["args"])))
        .map(text)
        .collect();
    Some((pod["spec"]["nodeName"].as_str()?, etcd_flags(&words.join("\n"))))
}
