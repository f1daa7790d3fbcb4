//! What the live cluster says about itself. The inventory has no say in any of it.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::jiff::Timestamp;
use kube::config::Kubeconfig;
use muster_tasks::certs::Certificate;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use crate::api::{Api, Node};
use crate::version::Version;

const OLDEST: Version = Version(1, 26, 0);

pub struct Cluster {
    pub api: Api,
    pub version: Version,
    /// Where workers reach the API server.
    pub endpoint: Url,
    /// More than one only while the CA is being rotated.
    pub authorities: Vec<Certificate>,
    pub kubeadm: KubeadmConfig,
    pub kubelet: KubeletConfig,
    /// As they were when the run began.
    pub nodes: BTreeMap<String, Node>,
    clock_ahead: i64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct KubeadmConfig {
    kubernetes_version: String,
    certificates_dir: String,
    pub image_repository: Option<String>,
    pub networking: Networking,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Networking {
    pub dns_domain: Option<String>,
    /// Comma-separated, like the next.
    pub pod_subnet: String,
    pub service_subnet: String,
}

/// The part of the cluster's KubeletConfiguration that a host must be made ready for.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct KubeletConfig {
    cgroup_driver: Option<String>,
    pub fail_swap_on: Option<bool>,
    pub fail_cgroup_v1: Option<bool>,
    pub protect_kernel_defaults: bool,
    #[serde(rename = "serverTLSBootstrap")]
    pub server_tls_bootstrap: bool,
    pub resolv_conf: Option<String>,
}

impl KubeletConfig {
    /// kubeadm's default, which is not the kubelet's.
    pub fn uses_systemd_cgroups(&self) -> bool {
        self.cgroup_driver.as_deref().is_none_or(|driver| driver == "systemd")
    }
}

impl Cluster {
    /// `clock_ahead` is from [`Api::readiness`].
    pub async fn read(api: Api, clock_ahead: i64) -> Result<Self> {
        let (served, info, kubeadm, kubelet, nodes) = tokio::try_join!(
            api.version(),
            entry(&api, "kube-public", "cluster-info", "kubeconfig"),
            document::<KubeadmConfig>(&api, "kubeadm-config", "ClusterConfiguration"),
            document::<KubeletConfig>(&api, "kubelet-config", "kubelet"),
            api.nodes(),
        )?;
        if kubeadm.certificates_dir.trim_end_matches('/').ends_with("/ssl") {
            bail!(
                "kubespray built this cluster (its certificates are in {}), and its workers are laid \
                 out differently; only clusters built by kubeadm itself are supported",
                kubeadm.certificates_dir
            );
        }
        let served = Version::find(&served)
            .with_context(|| format!("the API server's version is '{served}'"))?;
        // During an upgrade a worker must not be newer than the oldest API server.
        let version =
            Version::find(&kubeadm.kubernetes_version).map_or(served, |stated| stated.min(served));
        ensure!(
            version >= OLDEST,
            "the cluster runs Kubernetes {version}; the oldest supported is {OLDEST}"
        );
        let (endpoint, authorities) =
            public_info(&info).context("the ConfigMap kube-public/cluster-info")?;
        Ok(Self { api, version, endpoint, authorities, kubeadm, kubelet, nodes, clock_ahead })
    }

    /// Seconds since the Unix epoch by the API server's clock.
    pub fn now(&self) -> i64 {
        Timestamp::now().as_second() + self.clock_ahead
    }

    pub fn trusts_any(&self, authorities: &[Certificate]) -> bool {
        share_an_authority(&self.authorities, authorities)
    }
}

pub fn share_an_authority(some: &[Certificate], others: &[Certificate]) -> bool {
    some.iter().any(|one| others.iter().any(|other| one.is_same_authority(other)))
}

async fn entry(api: &Api, namespace: &str, name: &str, key: &str) -> Result<String> {
    api.config_entry(namespace, name, key).await?.with_context(|| {
        format!("the cluster has no ConfigMap {namespace}/{name}; only clusters built by kubeadm are supported")
    })
}

async fn document<T: DeserializeOwned>(api: &Api, name: &str, key: &str) -> Result<T> {
    let text = entry(api, "kube-system", name, key).await?;
    serde_yaml::from_str(&text)
        .with_context(|| format!("the ConfigMap kube-system/{name} is malformed"))
}

fn public_info(kubeconfig: &str) -> Result<(Url, Vec<Certificate>)> {
    let clusters = Kubeconfig::from_yaml(kubeconfig)?.clusters;
    let cluster =
        clusters.into_iter().find_map(|named| named.cluster).context("it names no cluster")?;
    let authority =
        BASE64_STANDARD.decode(cluster.certificate_authority_data.context("it has no CA")?)?;
    Ok((cluster.server.context("it has no server")?.parse()?, Certificate::all_in(&authority)?))
}
