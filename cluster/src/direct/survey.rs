//! What a cluster holds in store for a machine outside its cloud.

use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use muster_inventory::HostVars;
use url::Url;

use super::donor::Donor;
use crate::api::{each, text};
use crate::layout::{Route, is_local};
use crate::programs::Reference;
use crate::settings::Read;
use crate::site::Site;

/// They land on every node, and fail outside their cloud.
const CLOUD_DAEMON_SETS: [&str; 6] = [
    "aws-node-termination-handler",
    "csi-gce-pd-node",
    "csi-cinder-nodeplugin",
    "csi-azuredisk-node",
    "csi-do-node",
    "hcloud-csi-node",
];

pub struct Survey {
    pub(super) donor: Option<Donor>,
    /// The scheme of the other Nodes' provider ids, such as `aws`.
    pub(super) cloud: Option<String>,
    pub(super) dns: Option<IpAddr>,
    /// The host and port at which the network plugin's pods dial the API server, if they are told one.
    pub(super) plugin_door: Option<(String, String)>,
    pub(super) has_static_proxies: bool,
    /// The pod network, if it cannot reach outside the cloud.
    pub(super) closed_network: Option<&'static str>,
}

impl Survey {
    pub async fn read(site: &Site<'_>, lender: Option<&Reference>) -> Result<Self> {
        let api = &site.cluster.api;
        let donor = async {
            let Some(lender) = lender else { return Ok(None) };
            Donor::read(lender)
                .await
                .map(Some)
                .with_context(|| format!("--from-node {}", lender.host.name))
        };
        let (donor, daemon_sets, services, proxies, addressing, cilium) = tokio::try_join!(
            donor,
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
            site.run.warn(format!("AWS's cloud controller keeps a Node with a foreign provider id; whether that of {cloud} does is not known"));
        }
        for name in CLOUD_DAEMON_SETS.iter().filter(|name| daemon_sets.contains_key(**name)) {
            site.run.warn(format!(
                "the DaemonSet kube-system/{name} will fail outside its cloud, and `kops validate cluster` with it; keep it off the nodes labelled {}",
                super::setup::ON_PREMISE
            ));
        }
        let named =
            |name: &str| services.iter().find(|service| service["metadata"]["name"] == name);
        let dns = named("kube-dns")
            .or(named("coredns"))
            .and_then(|service| text(&service["spec"]["clusterIP"]).parse().ok());
        let cilium = cilium.unwrap_or_default();
        let told = |name: &str| {
            let mut variables = each(&cilium["spec"]["template"]["spec"]["containers"][0]["env"]);
            variables.find(|variable| variable["name"] == name)?["value"].as_str().map(String::from)
        };
        let closed = [
            (daemon_sets.contains_key("aws-node"), "Amazon's VPC CNI"),
            (addressing.as_deref() == Some("eni"), "Cilium with ENI addresses"),
            (donor.as_ref().is_some_and(|donor| donor.uses_kubenet), "kubenet"),
        ];
        Ok(Self {
            has_static_proxies: !daemon_sets.contains_key("kube-proxy")
                && each(&proxies.unwrap_or_default()["items"]).next().is_some(),
            closed_network: closed.into_iter().find_map(|(is_used, name)| is_used.then_some(name)),
            plugin_door: told("KUBERNETES_SERVICE_HOST").zip(told("KUBERNETES_SERVICE_PORT")),
            donor,
            cloud,
            dns,
        })
    }

    /// The administrator's address comes first: a donor's may be private, and may change.
    pub fn route(&self, site: &Site<'_>, vars: &HostVars) -> Result<Route> {
        let https = |text: &str| {
            let url: Url = text.parse().context("it is not a URL")?;
            ensure!(url.scheme() == "https", "it must begin with https://");
            Ok(url)
        };
        let donor = self.donor.as_ref();
        let mut doors = Vec::from_iter(vars.parsed("muster_api_server", https)?);
        if doors.is_empty() {
            doors.extend(
                [site.cluster.endpoint.clone()]
                    .into_iter()
                    .chain(donor.and_then(|donor| donor.server.clone())),
            );
            doors.retain(|door| !is_local(door));
            doors.dedup();
        }
        ensure!(
            !doors.is_empty(),
            "the kubeconfig reaches the API server on this machine's loopback; give its address as muster_api_server"
        );
        let known = donor.and_then(|donor| {
            Some((donor.server.as_ref()?.host_str()?.to_owned(), *donor.server_addresses.first()?))
        });
        Ok(Route::by_any_of(doors, known))
    }
}
