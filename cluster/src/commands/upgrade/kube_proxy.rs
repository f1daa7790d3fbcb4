//! Upgrading kube-proxy, which may follow only once every API server is upgraded.

use anyhow::{Context, Result, ensure};
use muster_cluster_api::{Api, Version, each};
use muster_runner::Stopped;
use muster_tasks::Permit;
use serde_json::{Value, json};

use super::addons::{KUBE_PROXY, kube_proxy_image};
use super::host_plan::HostPlan;
use super::plan::Plan;
use crate::steps::StepContext;
use crate::wait::until;

/// kubeadm has changed the DaemonSet already if it is its own. Of any other, only the image changes.
pub async fn upgrade_kube_proxy(context: StepContext<'_>, plan: &Plan) -> Result<(), Stopped> {
    let is_due = plan.cluster.addons.kube_proxy_image.is_some() && plan.left_behind.is_empty();
    let Some(host) = plan.hosts.first().map(HostPlan::host).filter(|_| is_due) else {
        return Ok(());
    };
    let api = &context.snapshot.cluster.api;
    if let Some(image) = plan.new_kube_proxy_image() {
        context.run.phase("upgrade kube-proxy");
        let work = async |permit| {
            let set = async || set_image(api, permit, &image, plan.target).await;
            until(host, context.ready_timeout, "kube-proxy's DaemonSet to be changed", set).await
        };
        let summary = format!("have the DaemonSet kube-proxy run {image}");
        host.change("upgrade kube-proxy", vec![summary], work).await?;
    }
    // This also runs if an earlier run changed the image, because that run may have failed here.
    if context.run.gate().pass().is_some() {
        let has_started = async || check_new_pod(context, plan).await;
        let wait = until(host, context.ready_timeout, "a new kube-proxy to be Ready", has_started);
        host.read_only_task("wait for kube-proxy", wait).await?;
    }
    Ok(())
}

fn is_upgraded(pod: &Value, target: Version) -> bool {
    Version::of_image(&kube_proxy_image(pod)) == Some(target)
}

async fn set_image(api: &Api, permit: Permit, image: &str, target: Version) -> Result<()> {
    let daemon_set = api.object(KUBE_PROXY).await?.context("the DaemonSet is gone")?;
    let template = &daemon_set["spec"]["template"];
    if is_upgraded(template, target) {
        return Ok(());
    }
    // A merge patch replaces the whole list.
    let mut containers = Vec::from_iter(each(&template["spec"]["containers"]).cloned());
    for container in containers.iter_mut().filter(|container| container["name"] == "kube-proxy") {
        container["image"] = image.into();
    }
    let patch = json!({
        "metadata": { "resourceVersion": daemon_set["metadata"]["resourceVersion"] },
        "spec": { "template": { "spec": { "containers": containers } } },
    });
    ensure!(api.merge(permit, KUBE_PROXY, &patch).await?, "something else has just changed it");
    Ok(())
}

/// One Ready pod shows that the new version works. The DaemonSet replaces the others by itself.
async fn check_new_pod(context: StepContext<'_>, plan: &Plan) -> Result<()> {
    let api = &context.snapshot.cluster.api;
    let daemon_set = api.object(KUBE_PROXY).await?.unwrap_or_default();
    let replaces_pods = daemon_set["spec"]["updateStrategy"]["type"] != "OnDelete";
    if !replaces_pods || daemon_set["status"]["desiredNumberScheduled"] == 0 {
        return Ok(());
    }
    let labels = daemon_set["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten();
    let selector = labels.filter_map(|(key, value)| Some(format!("{key}={}", value.as_str()?)));
    let selector = Vec::from_iter(selector).join(",");
    let mut pods = api.objects("/api/v1/namespaces/kube-system/pods", &selector).await?;
    pods.retain(|pod| is_upgraded(pod, plan.target));
    // A dead Node's pod never ends, and the DaemonSet replaces no other pod until it has.
    let dead_node = plan.cluster.nodes.values().find(|node| !node.ready);
    if let Some(node) = dead_node.filter(|_| pods.is_empty()) {
        context.run.warn(format!(
            "kube-proxy's pods may not be replaced until the Node {} is Ready or deleted",
            node.name
        ));
        return Ok(());
    }
    let is_ready = |pod: &Value| {
        let mut conditions = each(&pod["status"]["conditions"]);
        conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
    };
    ensure!(pods.iter().any(is_ready), "see `kubectl -n kube-system describe pods -l {selector}`");
    Ok(())
}
