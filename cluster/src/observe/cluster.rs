//! The state and configuration of the live cluster, read from its API and never from the inventory.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::jiff::Timestamp;
use kube::config::Kubeconfig;
use muster_cluster_api::{Addons, Api, List, Node, Version};
use muster_cluster_node::cluster::{ClusterSpec, Flavour, KubeadmConfig, KubeletConfig};
use muster_cluster_node::control_plane::KubeadmDocuments;
use muster_tasks::certs::Certificate;
use serde::de::DeserializeOwned;
use url::Url;

const OLDEST: Version = Version(1, 26, 0);

pub struct Cluster {
    pub api: Api,
    pub spec: ClusterSpec,
    /// `Some` if kubespray built the cluster.
    pub addons: Option<Addons>,
    /// The Nodes as they were when the plan was made.
    pub nodes: BTreeMap<String, Node>,
    /// The hosts that `remove` took out, by their Nodes' names.
    pub removed: BTreeMap<String, String>,
    /// The Lease of the cluster's lock, as it was when the run began.
    pub lock: Option<Lease>,
    /// Seconds that the API server's clock is ahead of this machine's.
    pub clock_ahead: i64,
}

impl Cluster {
    /// `clock_ahead` is from [`Api::readiness`]. `has_kubelet_env` is whether a control-plane host
    /// has kubespray's `kubelet.env`.
    pub async fn read(api: Api, clock_ahead: i64, has_kubelet_env: bool) -> Result<Self> {
        let kubeadm = async {
            let found =
                read_config_map::<KubeadmConfig>(&api, "kubeadm-config", "ClusterConfiguration");
            let Some(kubeadm) = found.await? else { return Ok((None, None)) };
            let is_kubespray =
                has_kubelet_env || kubeadm.certificates_dir.trim_end_matches('/').ends_with("/ssl");
            Ok((Some(kubeadm), if is_kubespray { Some(api.addons().await?) } else { None }))
        };
        let (reported, info, (kubeadm, addons), kubelet, nodes, removed, lock) = tokio::try_join!(
            api.version(),
            api.config_entry("kube-public", "cluster-info", "kubeconfig"),
            kubeadm,
            read_config_map::<KubeletConfig>(&api, "kubelet-config", "kubelet"),
            api.nodes(),
            api.list(List::Removed),
            api.lock(),
        )?;
        let has_kubeadm = kubeadm.is_some();
        let kubeadm = kubeadm.unwrap_or_default();
        let reported = Version::find(&reported)
            .with_context(|| format!("the API server's version is '{reported}'"))?;
        // During an upgrade a worker must not be newer than the oldest API server.
        let version = Version::find(&kubeadm.kubernetes_version)
            .map_or(reported, |configured| configured.min(reported));
        let version =
            oldest_api_server(&api, &nodes).await?.map_or(version, |oldest| oldest.min(version));
        ensure!(
            version >= OLDEST,
            "the cluster runs Kubernetes {version}; the oldest supported is {OLDEST}"
        );
        let missing_config_map = |name| format!("the cluster has no ConfigMap {name}");
        let ((endpoint, authorities), kubelet) = if has_kubeadm {
            let info = info.with_context(|| missing_config_map("kube-public/cluster-info"))?;
            let info =
                parse_cluster_info(&info).context("the ConfigMap kube-public/cluster-info")?;
            (info, kubelet.with_context(|| missing_config_map("kube-system/kubelet-config"))?)
        } else {
            let bundle = api.config_entry("kube-system", "kube-root-ca.crt", "ca.crt").await?;
            let bundle =
                bundle.with_context(|| missing_config_map("kube-system/kube-root-ca.crt"))?;
            let endpoint: Url = api.server.0.parse()?;
            let authorities = Certificate::all_in(bundle.as_bytes())?;
            ((endpoint, authorities), KubeletConfig::default())
        };
        let flavour = match (has_kubeadm, &addons) {
            (false, _) => Flavour::WithoutKubeadm,
            (true, None) => Flavour::Kubeadm,
            (true, Some(_)) => Flavour::Kubespray,
        };
        let spec = ClusterSpec { flavour, version, endpoint, authorities, kubeadm, kubelet };
        Ok(Self { api, spec, addons, nodes, removed, lock, clock_ahead })
    }

    /// The cluster as a backup recorded it. It has no Nodes, and `api` need not answer yet.
    pub fn recorded(
        api: Api,
        documents: &KubeadmDocuments,
        version: Version,
        addons: Option<Addons>,
    ) -> Result<Self> {
        let (endpoint, authorities) = parse_cluster_info(&documents.cluster_info)?;
        let spec = ClusterSpec {
            flavour: if addons.is_some() { Flavour::Kubespray } else { Flavour::Kubeadm },
            version,
            endpoint,
            authorities,
            kubeadm: serde_yaml::from_str(&documents.cluster_configuration)?,
            kubelet: serde_yaml::from_str(&documents.kubelet_configuration)?,
        };
        let nodes = BTreeMap::new();
        Ok(Self { api, spec, addons, nodes, removed: BTreeMap::new(), lock: None, clock_ahead: 0 })
    }

    /// Seconds since the Unix epoch by the API server's clock.
    pub fn now(&self) -> i64 {
        Timestamp::now().as_second() + self.clock_ahead
    }
}

/// The oldest version among the API servers on Ready Nodes. `None` if there is at most one server,
/// since that is the one in use.
async fn oldest_api_server(api: &Api, nodes: &BTreeMap<String, Node>) -> Result<Option<Version>> {
    if nodes.values().filter(|node| node.is_control_plane()).count() < 2 {
        return Ok(None);
    }
    let mut versions = api.api_server_versions().await?;
    versions.retain(|name, _| nodes.get(name).is_some_and(|node| node.ready));
    Ok(versions.into_values().min())
}

async fn read_config_map<T: DeserializeOwned>(
    api: &Api,
    name: &str,
    key: &str,
) -> Result<Option<T>> {
    let text = api.config_entry("kube-system", name, key).await?;
    text.map(|text| serde_yaml::from_str(&text))
        .transpose()
        .with_context(|| format!("the ConfigMap kube-system/{name} is malformed"))
}

fn parse_cluster_info(kubeconfig: &str) -> Result<(Url, Vec<Certificate>)> {
    let clusters = Kubeconfig::from_yaml(kubeconfig)?.clusters;
    let cluster =
        clusters.into_iter().find_map(|named| named.cluster).context("it names no cluster")?;
    let authority =
        BASE64_STANDARD.decode(cluster.certificate_authority_data.context("it has no CA")?)?;
    Ok((cluster.server.context("it has no server")?.parse()?, Certificate::all_in(&authority)?))
}
