//! Bringing the nodes back to the restored control plane. No worker is joined again.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use muster_cluster_api::{Api, Pod};
use muster_cluster_node::control_plane::{Server, ServerChange, kubeconfig_server};
use muster_cluster_node::urls::without_last_slash;
use muster_runner::{Host, Stopped};
use serde_json::json;

use super::control_plane::ControlPlaneHost;
use super::forks::on_all;
use super::survey::Survey;
use crate::commands::control_plane::{EndpointUpdate, objects_cut_off, update_config_maps};
use crate::observe::Worker;
use crate::rollout::{Rollout, RolloutOptions};
use crate::steps::{KUBELET, StepContext, restart_service};
use crate::wait::until;

pub fn describe(survey: &Survey<'_>) -> Vec<String> {
    let change = &survey.change;
    let delete = |old: &Server| {
        format!("The Node {} is deleted, since it is not in kube_control_plane", old.node)
    };
    let mut lines = Vec::from_iter(survey.lost.iter().map(delete));
    let endpoint = &survey.snapshot.cluster.spec.endpoint;
    let shown = without_last_slash(endpoint);
    let sockets = change.added.iter().filter_map(|new| new.socket(change.port));
    let sockets = Vec::from_iter(sockets.map(|socket| socket.to_string())).join(", ");
    let has_moved = change.removed.iter().flat_map(Server::names).any(|name| change.is_gone(&name));
    match change.successor() {
        Some(successor) if change.cuts_off(endpoint) => {
            lines.push(format!(
                "The endpoint {shown} is gone, so all nodes get https://{successor}"
            ));
        }
        _ if has_moved && !change.added.iter().any(|new| new.is_at(endpoint)) => {
            lines.push(format!(
                "The endpoint {shown} must lead to {sockets}, or no node can come back"
            ));
        }
        _ => {}
    }
    lines
}

/// `context` must be of the running cluster.
pub async fn bring_back(
    context: StepContext<'_>,
    survey: &Survey<'_>,
    hosts: &[ControlPlaneHost<'_>],
    options: RolloutOptions,
) -> Result<(), Stopped> {
    let Survey { change, first_host, workers, .. } = survey;
    let run = context.run;
    let api = &context.snapshot.cluster.api;
    update_config_maps(api, first_host, change).await?;
    first_host
        .read_only_task("point the workers at it", point_workers(context, survey, options))
        .await?;
    delete_lost_nodes(context, first_host, &survey.lost).await?;
    on_all(hosts, async |host| host.finish(context).await).await?;
    let nodes = hosts.iter().map(|host| host.worker).chain(workers);
    let returned =
        run.for_each(nodes.clone(), async |node| await_return(context, node).await).await;
    if change.cuts_off(&survey.snapshot.cluster.spec.endpoint) {
        restart_kube_proxy(api, first_host, change).await?;
    }
    let cut_off =
        first_host.read_only_task("look for other clients", objects_cut_off(api, change)).await?;
    for client in cut_off {
        run.warn(format!("{client} names an API server that is gone; give it a new one"));
    }
    let is_known = |name: &str| {
        nodes.clone().any(|node| node.name == name)
            || survey.lost.iter().any(|old| old.node == name)
    };
    for name in context.snapshot.cluster.nodes.keys().filter(|name| !is_known(name)) {
        run.warn(format!(
            "the backup has the Node {name}, and muster reached no host that runs it"
        ));
    }
    returned.into_iter().collect()
}

/// The workers that need a change are cut off, so they all go together.
async fn point_workers(
    context: StepContext<'_>,
    survey: &Survey<'_>,
    options: RolloutOptions,
) -> Result<()> {
    let mut updates = Vec::new();
    for worker in &survey.workers {
        match EndpointUpdate::plan(worker, &survey.change, None) {
            Ok(update) => updates.extend(Some(update).filter(EndpointUpdate::is_needed)),
            Err(error) => drop(worker.host.fail("plan its update", &error, Duration::ZERO)),
        }
    }
    let title = "point the workers at the API servers";
    let rollout = Rollout {
        run: context.run,
        api: None,
        command: "restore",
        title,
        options,
        workers: updates.len(),
    };
    Box::pin(rollout.run(&updates)).await.map(drop)
}

async fn delete_lost_nodes(
    context: StepContext<'_>,
    subject: &Host,
    lost: &[Server],
) -> Result<(), Stopped> {
    let cluster = &context.snapshot.cluster;
    let lost = Vec::from_iter(lost.iter().filter(|old| cluster.nodes.contains_key(&old.node)));
    let work = async |permit| {
        for old in &lost {
            cluster.api.delete_node(permit, &old.node).await?;
        }
        Ok(())
    };
    let summaries = lost.iter().map(|old| format!("delete the Node {}", old.node)).collect();
    subject.change("delete the lost hosts' Nodes", summaries, work).await
}

/// The restored Node says what it said at the time of the backup, so only a new heartbeat proves
/// that its kubelet is back.
async fn await_return(context: StepContext<'_>, worker: &Worker) -> Result<(), Stopped> {
    let api = &context.snapshot.cluster.api;
    let Worker { host, observed } = worker;
    let name = &observed.name;
    if host.read_only_task("find its Node", api.node(name)).await?.is_none() {
        // A kubelet registers its Node only when it starts.
        host.warn("it joined after the backup; `muster scale --fix-drift` gives its Node its labels again");
        restart_service(host, "restart the kubelet", KUBELET).await?;
    }
    let wait = async {
        let last = api.last_heartbeat(name).await?;
        let mut were_ready = api.pods_on(name).await?;
        were_ready.retain(Pod::is_serving);
        let is_back = async || {
            ensure!(api.last_heartbeat(name).await? != last, "its kubelet sends no heartbeat");
            let node = api.node(name).await?.context("its Node is not registered")?;
            ensure!(node.ready, "its Node is not Ready: {}", node.condition);
            let is_down = |pod: &&Pod| {
                !pod.is_ready
                    && !pod.has_finished
                    && !pod.is_terminating
                    && were_ready.iter().any(|old| old.uid == pod.uid)
            };
            let down =
                Vec::from_iter(api.pods_on(name).await?.iter().filter(is_down).map(Pod::title));
            ensure!(down.is_empty(), "these pods are not Ready: {}", down.join(", "));
            Ok(())
        };
        until(host, context.ready_timeout, "its Node and its pods", is_back).await
    };
    host.read_only_task("wait for its Node", wait).await
}

/// kube-proxy reads its server only at its start. A new annotation has its DaemonSet replace the pods.
async fn restart_kube_proxy(
    api: &Api,
    subject: &Host,
    change: &ServerChange,
) -> Result<(), Stopped> {
    const PATH: &str = "/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy";
    let find = async {
        let kubeconfig = api.config_entry("kube-system", "kube-proxy", "kubeconfig.conf").await?;
        let server = kubeconfig.as_deref().and_then(kubeconfig_server);
        let exists = api.object(PATH).await?.is_some();
        Ok(server.filter(|server| exists && Some(server) == change.successor_url().as_ref()))
    };
    let Some(server) = subject.read_only_task("find kube-proxy", find).await? else {
        return Ok(());
    };
    let metadata = json!({ "annotations": { "muster/api-server": server.as_str() } });
    let patch = json!({ "spec": { "template": { "metadata": metadata } } });
    let work = async |permit| api.merge(permit, PATH, &patch).await.map(drop);
    subject.change("restart kube-proxy", vec![format!("have kube-proxy use {server}")], work).await
}
