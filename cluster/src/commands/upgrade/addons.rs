//! The two add-ons that kubeadm knows, and who upgrades each.

use anyhow::Result;
use muster_cluster_api::{Api, Version, each, text};
use muster_cluster_node::upgrade::KubeadmAddons;
use serde_json::Value;

use crate::observe::Cluster;

pub const KUBE_PROXY: &str = "/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy";
const COREDNS: &str = "/apis/apps/v1/namespaces/kube-system/deployments/coredns";

pub struct Addons {
    pub by_kubeadm: KubeadmAddons,
    /// The image of the DaemonSet kube-proxy, if there is one and its tag is a version.
    pub kube_proxy_image: Option<String>,
    /// Those that have a ConfigMap, and that kubeadm must not overwrite.
    kept_from_kubeadm: Vec<&'static str>,
}

impl Addons {
    pub async fn read(cluster: &Cluster) -> Result<Self> {
        let api = &cluster.api;
        let (coredns, kube_proxy) = tokio::try_join!(api.object(COREDNS), api.object(KUBE_PROXY))?;
        // kubespray has its own CoreDNS, and edits the kube-proxy that kubeadm made.
        let is_from_kubeadm = |object: &Option<Value>| {
            let mut writers =
                object.iter().flat_map(|found| each(&found["metadata"]["managedFields"]));
            !cluster.spec.is_kubespray() && writers.any(|writer| writer["manager"] == "kubeadm")
        };
        let by_kubeadm = KubeadmAddons {
            coredns: is_from_kubeadm(&coredns),
            kube_proxy: is_from_kubeadm(&kube_proxy),
        };
        let mut kept_from_kubeadm = Vec::new();
        for (name, is_from_kubeadm) in
            [("coredns", by_kubeadm.coredns), ("kube-proxy", by_kubeadm.kube_proxy)]
        {
            if !is_from_kubeadm && has_config_map(api, name).await? {
                kept_from_kubeadm.push(name);
            }
        }
        let kube_proxy_image =
            kube_proxy.as_ref().map(|found| kube_proxy_image(&found["spec"]["template"]));
        let kube_proxy_image = kube_proxy_image.filter(|image| Version::of_image(image).is_some());
        Ok(Self { by_kubeadm, kube_proxy_image, kept_from_kubeadm })
    }

    /// Why the kubeadm of `target` must not run in this cluster.
    pub fn refusal(&self, target: Version) -> Option<String> {
        let would_overwrite =
            target < KubeadmAddons::SKIPPABLE_FROM && !self.kept_from_kubeadm.is_empty();
        would_overwrite.then(|| {
            format!(
                "kubeadm {target} would overwrite this cluster's own {}, and only from 1.32 can it \
                 be told not to; upgrade the control plane with the tool that built it",
                self.kept_from_kubeadm.join(" and ")
            )
        })
    }
}

async fn has_config_map(api: &Api, name: &str) -> Result<bool> {
    Ok(api.object(&format!("/api/v1/namespaces/kube-system/configmaps/{name}")).await?.is_some())
}

/// The image of the container kube-proxy in a pod, or in a template for one.
pub fn kube_proxy_image(pod: &Value) -> String {
    let mut containers = each(&pod["spec"]["containers"]);
    let container = containers.find(|container| container["name"] == "kube-proxy");
    container.map(|container| text(&container["image"])).unwrap_or_default().to_owned()
}
