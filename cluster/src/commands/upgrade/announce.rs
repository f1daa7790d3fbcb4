//! Showing the plan of an upgrade, with its warnings.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use muster_cluster_api::Version;
use muster_cluster_node::binaries::Binary;
use muster_cluster_node::settings::Read;
use muster_cluster_node::upgrade::deprecated_apis;
use muster_cluster_node::view::ClusterView;
use muster_events::Kind;

use super::host_plan::HostPlan;
use super::node::{NodeUpgrade, node_rollout};
use super::plan::Plan;
use crate::observe::control_plane::api_through;
use crate::rollout::RolloutOptions;
use crate::steps::StepContext;

/// The variables with which kubespray's `upgrade-cluster.yml` is controlled, each with what
/// replaces it in muster.
const KUBESPRAY_VARIABLES: [(&str, &str); 5] = [
    ("serial", "--batch-size"),
    ("drain_timeout", "--drain-timeout"),
    ("drain_nodes", "a drain of every node"),
    ("upgrade_node_confirm", "--limit"),
    ("system_upgrade", "muster maintain"),
];

pub async fn announce(
    context: StepContext<'_>,
    plan: &Plan,
    options: RolloutOptions,
) -> Result<()> {
    let run = context.run;
    let upgrades = NodeUpgrade::all(context, plan);
    let rollout = node_rollout(context, options);
    let order = rollout.order(&upgrades).await?;
    let in_nodes: HashSet<_> = plan.nodes().map(|host| &host.host().name).collect();
    for host in &plan.hosts {
        let name = &host.host().name;
        let changes = changes(host, plan.upgrades_control_plane_of(host), in_nodes.contains(name));
        let (state, detail) = match changes.is_empty() {
            true => ("unchanged", present_versions(host)),
            false => ("upgrade", changes.join(", ")),
        };
        run.emit(Kind::HostJudged { host: name.clone(), state: state.into(), detail });
    }
    warn_of_nodes_left(context, plan);
    if plan.is_empty() {
        run.note(format!("Nothing to upgrade to {}.", plan.target));
        return Ok(());
    }
    warn_of_kubespray_variables(context, plan);
    warn_of_removed_apis(context, plan).await;
    rollout.warn_of_blocked_drains(&upgrades).await?;
    // Lines about hosts are held back to be grouped, and a note releases them. So the notes come
    // last, and the whole plan is shown before the question.
    run.note(describe_order(plan, &order, options.batch_size.of(rollout.workers)));
    run.note(describe_addons(plan));
    Ok(())
}

fn show(version: Option<Version>) -> String {
    version.map_or("none".into(), |version| version.to_string())
}

fn changes(host: &HostPlan, upgrades_control_plane: bool, upgrades_node: bool) -> Vec<String> {
    let target = host.target;
    let mut changes = Vec::new();
    if upgrades_control_plane {
        changes.push(format!("control plane {} -> {target}", show(host.control_plane_version())));
    }
    if !upgrades_node {
        return changes;
    }
    if !host.replaces(Binary::Kubelet) && host.node.kubelet != Some(target) {
        changes.push(format!("kubelet {} -> {target}", show(host.node.kubelet)));
    }
    for replacement in &host.replacements {
        let name = replacement.binary.name();
        changes.push(format!("{name} {} -> {}", show(replacement.from), replacement.to));
    }
    if host.unfinished.is_some() {
        changes.push("finish what an earlier run began".into());
    }
    changes
}

fn present_versions(host: &HostPlan) -> String {
    let control_plane =
        host.control_plane_version().map(|version| format!("control plane {version}, "));
    format!("{}kubelet {}", control_plane.unwrap_or_default(), show(host.node.kubelet))
}

fn describe_order(plan: &Plan, nodes: &[String], batch_size: usize) -> String {
    const MOST_NAMED: usize = 20;
    let mut steps = vec!["stage binaries and images".to_owned()];
    if plan.upgrades_control_plane() {
        let names = Vec::from_iter(plan.control_plane().map(|host| host.host().name.as_str()));
        steps.push("snapshot etcd".into());
        steps.push(format!("the control plane, one host at a time: {}", names.join(", ")));
    }
    if let Some(image) = plan.new_kube_proxy_image() {
        steps.push(format!("kube-proxy on every node, to {image}"));
    }
    if !nodes.is_empty() {
        let (named, rest) = nodes.split_at(nodes.len().min(MOST_NAMED));
        let more =
            if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
        steps.push(format!(
            "the nodes, drained, {batch_size} at a time: {}{more}",
            named.join(", ")
        ));
    }
    let numbered = steps.iter().zip(1..).map(|(step, number)| format!("\n  {number}. {step}"));
    format!("Order:{}", numbered.collect::<String>())
}

fn describe_addons(plan: &Plan) -> String {
    let etcd = &plan.cluster.config["etcd"];
    let follows_kubeadm = etcd.get("external").is_none() && etcd["local"]["imageTag"].is_null();
    let mut by_kubeadm = Vec::new();
    let mut left_alone = Vec::new();
    for (name, is_from_kubeadm) in
        [("etcd", follows_kubeadm), ("CoreDNS", plan.cluster.addons.by_kubeadm.coredns)]
    {
        if is_from_kubeadm && plan.upgrades_control_plane() {
            by_kubeadm.push(name);
        } else {
            left_alone.push(name);
        }
    }
    left_alone.extend(["the network plugin", "the pause image", "crictl", "every other add-on"]);
    let left_alone = format!("Left alone: {}.", left_alone.join(", "));
    match by_kubeadm.is_empty() {
        true => left_alone,
        false => format!("kubeadm also upgrades {}. {left_alone}", by_kubeadm.join(" and ")),
    }
}

fn warn_of_nodes_left(context: StepContext<'_>, plan: &Plan) {
    let snapshot = context.snapshot;
    if !plan.left_behind.is_empty() {
        context.run.warn(format!(
            "no kubelet is upgraded until these API servers are: {}",
            plan.left_behind.join(", ")
        ));
    }
    snapshot.evaluate_listings(&snapshot.fleet.all_hosts);
    let listed = snapshot.fleet.all_hosts.iter().filter_map(|name| snapshot.listed_name(name));
    let listed: HashSet<_> =
        listed.chain(plan.hosts.iter().map(|host| host.node.name.clone())).collect();
    let is_left = |name: &&String| {
        !listed.contains(*name) && plan.cluster.nodes[*name].kubelet != Some(plan.target)
    };
    let unlisted = Vec::from_iter(plan.cluster.nodes.keys().filter(is_left).map(String::as_str));
    if !unlisted.is_empty() {
        context.run.warn(format!(
            "these Nodes are not in the inventory, and keep their kubelets: {}",
            unlisted.join(", ")
        ));
    }
}

fn warn_of_kubespray_variables(context: StepContext<'_>, plan: &Plan) {
    for (name, replacement) in KUBESPRAY_VARIABLES {
        let mut all_vars = plan.changed_hosts().map(|host| &host.worker.vars);
        if let Some(vars) = all_vars.find(|vars| vars.sets_any(&[name])) {
            let origin = vars.name_with_origin(name);
            context
                .run
                .warn(format!("{origin} has no effect; in its place there is {replacement}"));
        }
    }
}

/// Each API server knows only of the requests that it has served since it started.
async fn warn_of_removed_apis(context: StepContext<'_>, plan: &Plan) {
    let read = async |host: &HostPlan| {
        let metrics = async { api_through(host.host()).await?.metrics().await };
        match metrics.await {
            Ok(metrics) => deprecated_apis(&metrics, plan.target),
            Err(error) => {
                host.host().warn(format!("its use of removed APIs cannot be read: {error:#}"));
                BTreeSet::new()
            }
        }
    };
    for api in context.run.for_each(plan.control_plane(), read).await.into_iter().flatten() {
        context.run.warn(format!(
            "a client still uses {api}, which Kubernetes {} does not serve; the audit log marks \
             such requests with k8s.io/removed-release",
            plan.target
        ));
    }
}
