//! Reading what a join without kubeadm must know of the cluster.

use anyhow::{Context, Result, ensure};
use muster_cluster_api::{each, text};
use muster_cluster_node::binaries::Binary;
use muster_cluster_node::direct::{ClusterFacts, ON_PREMISE, SourceNode};

use super::host::read_membership;
use super::references::Reference;
use super::snapshot::Snapshot;

/// These DaemonSets are scheduled on every node, and fail outside their cloud.
const CLOUD_DAEMON_SETS: [&str; 6] = [
    "aws-node-termination-handler",
    "csi-gce-pd-node",
    "csi-cinder-nodeplugin",
    "csi-azuredisk-node",
    "csi-do-node",
    "hcloud-csi-node",
];

pub async fn read_cluster_facts(
    snapshot: &Snapshot<'_>,
    from_node: Option<&Reference>,
) -> Result<ClusterFacts> {
    let api = &snapshot.cluster.api;
    let source_node = async {
        let Some(from_node) = from_node else { return Ok(None) };
        read_source_node(from_node)
            .await
            .map(Some)
            .with_context(|| format!("--from-node {}", from_node.host.name))
    };
    let (source_node, daemon_sets, services, proxies, addressing, cilium) = tokio::try_join!(
        source_node,
        api.daemon_sets(),
        api.objects("/api/v1/namespaces/kube-system/services", ""),
        api.object(
            "/api/v1/namespaces/kube-system/pods?labelSelector=k8s-app%3Dkube-proxy&limit=1"
        ),
        api.config_entry("kube-system", "cilium-config", "ipam"),
        api.object("/apis/apps/v1/namespaces/kube-system/daemonsets/cilium"),
    )?;
    let clouds = snapshot
        .cluster
        .nodes
        .values()
        .filter_map(|node| Some(node.provider_id.split_once("://")?.0));
    let cloud = clouds.into_iter().find(|scheme| *scheme != "onprem").map(String::from);
    if let Some(cloud) = cloud.as_ref().filter(|cloud| *cloud != "aws") {
        snapshot.run.warn(format!(
            "AWS's cloud controller keeps a Node with a foreign provider id; whether that of \
             {cloud} does is not known"
        ));
    }
    for name in CLOUD_DAEMON_SETS.iter().filter(|name| daemon_sets.contains_key(**name)) {
        snapshot.run.warn(format!(
            "the DaemonSet kube-system/{name} will fail outside its cloud, and `kops validate \
             cluster` with it; keep it off the nodes labelled {}",
            ON_PREMISE
        ));
    }
    let named = |name: &str| services.iter().find(|service| service["metadata"]["name"] == name);
    let dns = named("kube-dns")
        .or(named("coredns"))
        .and_then(|service| text(&service["spec"]["clusterIP"]).parse().ok());
    let cilium = cilium.unwrap_or_default();
    let cilium_env = |name: &str| {
        let mut variables = each(&cilium["spec"]["template"]["spec"]["containers"][0]["env"]);
        variables.find(|variable| variable["name"] == name)?["value"].as_str().map(String::from)
    };
    let cloud_only = [
        (daemon_sets.contains_key("aws-node"), "Amazon's VPC CNI"),
        (addressing.as_deref() == Some("eni"), "Cilium with ENI addresses"),
        (source_node.as_ref().is_some_and(|source_node| source_node.uses_kubenet), "kubenet"),
    ];
    Ok(ClusterFacts {
        has_static_proxies: !daemon_sets.contains_key("kube-proxy")
            && each(&proxies.unwrap_or_default()["items"]).next().is_some(),
        cloud_only_network: cloud_only
            .into_iter()
            .find_map(|(is_used, name)| is_used.then_some(name)),
        plugin_api_address: cilium_env("KUBERNETES_SERVICE_HOST")
            .zip(cilium_env("KUBERNETES_SERVICE_PORT")),
        source_node,
        cloud,
        dns,
        admin_server: api.server.clone(),
    })
}

async fn read_source_node(Reference { host, installed, .. }: &Reference) -> Result<SourceNode> {
    ensure!(
        !read_membership(&host.target).await?.control_plane,
        "it is a control-plane host, not a worker"
    );
    let kubelet = installed.path(Binary::Kubelet).context("it has no kubelet")?;
    SourceNode::parse(&host.name, &host.target.read(SourceNode::probe(&kubelet)).await?)
}
