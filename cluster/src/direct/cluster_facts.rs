//! The facts about a cluster that matter to a machine that joins from outside its cloud.

use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use muster_cluster_api::{each, text};
use muster_inventory::HostVars;
use url::Url;

use super::setup::ON_PREMISE;
use super::source_node::SourceNode;
use crate::binaries::Reference;
use crate::layout::{Route, is_local};
use crate::settings::Read;
use crate::site::Site;

/// These DaemonSets are scheduled on every node, and fail outside their cloud.
const CLOUD_DAEMON_SETS: [&str; 6] = [
    "aws-node-termination-handler",
    "csi-gce-pd-node",
    "csi-cinder-nodeplugin",
    "csi-azuredisk-node",
    "csi-do-node",
    "hcloud-csi-node",
];

pub struct ClusterFacts {
    pub(super) source_node: Option<SourceNode>,
    /// The scheme of the other Nodes' provider ids, such as `aws`.
    pub(super) cloud: Option<String>,
    pub(super) dns: Option<IpAddr>,
    /// The host and port at which the network plugin's pods connect to the API server, if those are
    /// configured.
    pub(super) plugin_api_address: Option<(String, String)>,
    pub(super) has_static_proxies: bool,
    /// The name of the pod network, if it cannot reach outside the cloud.
    pub(super) cloud_only_network: Option<&'static str>,
}

impl ClusterFacts {
    pub async fn read(site: &Site<'_>, from_node: Option<&Reference>) -> Result<Self> {
        let api = &site.cluster.api;
        let source_node = async {
            let Some(from_node) = from_node else { return Ok(None) };
            SourceNode::read(from_node)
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
        let clouds = site
            .cluster
            .nodes
            .values()
            .filter_map(|node| Some(node.provider_id.split_once("://")?.0));
        let cloud = clouds.into_iter().find(|scheme| *scheme != "onprem").map(String::from);
        if let Some(cloud) = cloud.as_ref().filter(|cloud| *cloud != "aws") {
            site.run.warn(format!(
                "AWS's cloud controller keeps a Node with a foreign provider id; whether that of \
                 {cloud} does is not known"
            ));
        }
        for name in CLOUD_DAEMON_SETS.iter().filter(|name| daemon_sets.contains_key(**name)) {
            site.run.warn(format!(
                "the DaemonSet kube-system/{name} will fail outside its cloud, and `kops validate \
                 cluster` with it; keep it off the nodes labelled {}",
                ON_PREMISE
            ));
        }
        let named =
            |name: &str| services.iter().find(|service| service["metadata"]["name"] == name);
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
        Ok(Self {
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
        })
    }

    /// Returns the API server URLs to try. The one in the administrator's kubeconfig comes first,
    /// because the source node's may be private and may change.
    pub fn route(&self, site: &Site<'_>, vars: &HostVars) -> Result<Route> {
        let https = |text: &str| {
            let url: Url = text.parse().context("it is not a URL")?;
            ensure!(url.scheme() == "https", "it must begin with https://");
            Ok(url)
        };
        let source_node = self.source_node.as_ref();
        let mut api_urls = Vec::from_iter(vars.parsed("muster_api_server", https)?);
        if api_urls.is_empty() {
            api_urls.push(site.cluster.endpoint.clone());
            api_urls.extend(source_node.and_then(|source_node| source_node.server.clone()));
            api_urls.retain(|api_url| !is_local(api_url));
            api_urls.dedup();
        }
        ensure!(
            !api_urls.is_empty(),
            "the kubeconfig reaches the API server on this machine's loopback; give its address as \
             muster_api_server"
        );
        let hosts_entry = source_node.and_then(|source_node| {
            Some((
                source_node.server.as_ref()?.host_str()?.to_owned(),
                *source_node.server_addresses.first()?,
            ))
        });
        Ok(Route::for_urls(api_urls, hosts_entry))
    }
}
