//! What a cluster requires of its nodes, apart from the state that they are in.

use muster_cluster_api::Version;
use muster_tasks::certs::Certificate;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

/// The tool that built the cluster. It decides the layout of a worker's files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavour {
    Kubeadm,
    /// kubespray, which runs kubeadm but keeps the files in places of its own.
    Kubespray,
    /// A tool that does not use kubeadm, such as kops.
    WithoutKubeadm,
}

/// What the cluster requires of every node.
pub struct ClusterSpec {
    pub flavour: Flavour,
    /// The version of Kubernetes that a node is to run.
    pub version: Version,
    /// Where workers reach the API server.
    pub endpoint: Url,
    /// The cluster's CA certificates. There is more than one only while the CA is being rotated.
    pub authorities: Vec<Certificate>,
    /// Empty in a cluster without kubeadm, as is `kubelet`.
    pub kubeadm: KubeadmConfig,
    /// The kubelet configuration stored in the cluster. kubespray's kubelets do not use it.
    pub kubelet: KubeletConfig,
}

impl ClusterSpec {
    pub fn has_kubeadm(&self) -> bool {
        self.flavour != Flavour::WithoutKubeadm
    }

    pub fn is_kubespray(&self) -> bool {
        self.flavour == Flavour::Kubespray
    }

    pub fn name(&self) -> &str {
        self.kubeadm.cluster_name.as_deref().unwrap_or("kubernetes")
    }

    /// The hash of the CA's public key.
    pub fn pin(&self) -> String {
        self.authorities.first().map(Certificate::pin).unwrap_or_default()
    }

    pub fn authorities_as_pem(&self) -> String {
        self.authorities.iter().map(Certificate::to_pem).collect()
    }

    pub fn trusts_any(&self, authorities: &[Certificate]) -> bool {
        share_an_authority(&self.authorities, authorities)
    }
}

pub fn share_an_authority(authorities: &[Certificate], others: &[Certificate]) -> bool {
    authorities
        .iter()
        .any(|authority| others.iter().any(|other| authority.is_same_authority(other)))
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct KubeadmConfig {
    pub kubernetes_version: String,
    pub cluster_name: Option<String>,
    pub certificates_dir: String,
    pub image_repository: Option<String>,
    pub networking: Networking,
    pub etcd: Value,
    api_server: Value,
}

impl KubeadmConfig {
    /// Whether etcd runs in kubeadm's static pods, and not as a service.
    pub fn has_stacked_etcd(&self) -> bool {
        self.etcd.get("external").is_none()
    }

    pub fn certificate_folder(&self) -> &str {
        match self.certificates_dir.trim_end_matches('/') {
            "" => "/etc/kubernetes/pki",
            folder => folder,
        }
    }

    /// Looks up one of the API server's `extraArgs`, which are a map up to kubeadm's v1beta3, and a
    /// list since.
    pub fn api_server_flag(&self, name: &str) -> Option<&str> {
        match &self.api_server["extraArgs"] {
            Value::Array(flags) => {
                flags.iter().find(|flag| flag["name"] == name)?["value"].as_str()
            }
            flags => flags[name].as_str(),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Networking {
    pub dns_domain: Option<String>,
    /// A comma-separated list, as is `service_subnet`.
    pub pod_subnet: String,
    pub service_subnet: String,
}

impl Networking {
    /// The services' subnets: IPv4 and IPv6.
    pub fn subnets(&self) -> (Option<&str>, Option<&str>) {
        by_family(&self.service_subnet)
    }
}

pub(crate) fn by_family(subnets: &str) -> (Option<&str>, Option<&str>) {
    let find =
        |separator| subnets.split(',').map(str::trim).find(|subnet| subnet.contains(separator));
    (find('.'), find(':'))
}

/// The part of a KubeletConfiguration that a host must be made ready for.
#[derive(Clone, Default, Deserialize)]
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
    /// An unset driver counts as systemd. That is kubeadm's default, though not the kubelet's.
    pub fn uses_systemd_cgroups(&self) -> bool {
        self.cgroup_driver.as_deref().is_none_or(|driver| driver == "systemd")
    }
}
