//! The add-ons that run in a cluster, read to learn how its workers are set up.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use serde_json::Value;

use crate::{Api, call, each, text};

/// A backup stores this, so its fields are part of that format.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Addons {
    /// The DaemonSets in kube-system by name, each with the image of its first container.
    pub daemon_sets: BTreeMap<String, String>,
    pub proxy_mode: Option<String>,
    /// `None` unless Calico keeps its data in etcd.
    pub calico_etcd_endpoints: Option<String>,
    pub cilium_identities: Option<String>,
    /// The container spec of the local API proxy, taken from any one worker.
    pub api_proxy: Option<Value>,
}

impl Api {
    pub async fn addons(&self) -> Result<Addons> {
        let (daemon_sets, api_proxy) = tokio::try_join!(self.daemon_sets(), self.api_proxy())?;
        let entry = async |daemon_set, name, key| match daemon_sets.contains_key(daemon_set) {
            true => self.config_entry("kube-system", name, key).await,
            false => Ok(None),
        };
        let (proxy_config, calico_etcd_endpoints, cilium_identities) = tokio::try_join!(
            entry("kube-proxy", "kube-proxy", "config.conf"),
            entry("calico-node", "calico-config", "etcd_endpoints"),
            entry("cilium", "cilium-config", "identity-allocation-mode"),
        )?;
        let proxy_config = proxy_config.and_then(|text| serde_yaml::from_str::<Value>(&text).ok());
        let proxy_mode = proxy_config.map(|config| {
            config["mode"].as_str().filter(|mode| !mode.is_empty()).unwrap_or("iptables").to_owned()
        });
        Ok(Addons { daemon_sets, proxy_mode, calico_etcd_endpoints, cilium_identities, api_proxy })
    }

    pub async fn daemon_sets(&self) -> Result<BTreeMap<String, String>> {
        let api = kube::Api::<DaemonSet>::namespaced(self.client.clone(), "kube-system");
        let params = ListParams::default();
        let entry = |set: DaemonSet| {
            let container = set.spec?.template.spec?.containers.into_iter().next()?;
            Some((set.metadata.name?, container.image?))
        };
        let listed = call("list DaemonSets", || api.list(&params)).await?;
        Ok(listed.into_iter().filter_map(entry).collect())
    }

    /// The images of all DaemonSets in all namespaces, apart from those for Windows.
    pub async fn daemon_set_images(&self) -> Result<BTreeSet<String>> {
        let sets = self.objects("/apis/apps/v1/daemonsets", "").await?;
        let pods = sets.iter().map(|set| &set["spec"]["template"]["spec"]);
        let pods = pods.filter(|pod| pod["nodeSelector"]["kubernetes.io/os"] != "windows");
        let containers =
            pods.flat_map(|pod| each(&pod["initContainers"]).chain(each(&pod["containers"])));
        Ok(containers.map(|container| text(&container["image"]).to_owned()).collect())
    }

    /// The names of the DaemonSets in all namespaces whose pods use the host's network.
    pub async fn host_network_daemon_sets(&self) -> Result<Vec<String>> {
        let sets = self.objects("/apis/apps/v1/daemonsets", "").await?;
        let on_host =
            sets.iter().filter(|set| set["spec"]["template"]["spec"]["hostNetwork"] == true);
        Ok(on_host.map(|set| text(&set["metadata"]["name"]).to_owned()).collect())
    }

    async fn proxy_pod(&self, params: ListParams) -> Result<Option<Pod>> {
        let api = kube::Api::<Pod>::namespaced(self.client.clone(), "kube-system");
        let params = params.labels("k8s-app in (kube-nginx,kube-haproxy)");
        let pods = call("list the API proxies", || api.list(&params)).await?;
        Ok(pods.into_iter().max_by_key(|pod| pod.metadata.creation_timestamp.clone()))
    }

    async fn api_proxy(&self) -> Result<Option<Value>> {
        let pod = self.proxy_pod(ListParams::default().limit(1)).await?;
        Ok(pod.and_then(|pod| serde_json::to_value(pod.spec?.containers.first()?).ok()))
    }

    /// The pod of `node`'s API proxy, as its kubelet last reported it.
    pub async fn proxy_pod_on(&self, node: &str) -> Result<Option<Value>> {
        let params = ListParams::default().fields(&format!("spec.nodeName={node}"));
        Ok(self.proxy_pod(params).await?.map(serde_json::to_value).transpose()?)
    }

    /// Returns the container id that `node`'s kubelet last reported for its API proxy, if that
    /// container was ready.
    pub async fn proxy_container(&self, node: &str) -> Result<Option<String>> {
        let pod =
            self.proxy_pod(ListParams::default().fields(&format!("spec.nodeName={node}"))).await?;
        let container = pod.and_then(|pod| pod.status?.container_statuses?.into_iter().next());
        Ok(container
            .filter(|container| container.ready)
            .and_then(|container| container.container_id))
    }
}
