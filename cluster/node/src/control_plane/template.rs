//! An existing control-plane host's files, as the pattern for a new host's.
//!
//! The manifests are copied, and not made anew by kubeadm, because many operators edit them by
//! hand. An API server without its peers' encryption flag could not read the cluster's Secrets.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, Result, ensure};
use muster_tasks::certs::Certificate;
use url::Url;

use super::files::{HostFile, HostFiles};
use super::kubeadm_config::{self, KUBESPRAY_CONFIG, KubeadmDocuments};
use super::manifest_text::{with_address, with_flag, without_flag};
use super::server_change::{Server, ServerChange, can_be_in_certificate, kubeconfig_server};
use super::static_pod::{API_SERVER, ETCD, StaticPod, manifest_path};
use crate::cluster::ClusterSpec;
use crate::paths::{MANIFESTS, UNITS};
use crate::upgrade::COMPONENTS;
use crate::urls::without_last_slash;

/// The names of a control-plane host's kubeconfigs, which are also kubeadm's names for their phases.
pub const KUBECONFIGS: [&str; 4] = ["admin", "controller-manager", "scheduler", "kubelet"];

/// kubespray's timer that renews the host's certificates.
pub const RENEWAL_TIMER: &str = "k8s-certs-renew.timer";

/// The certificates that each host has its own of: the stem of its files, and kubeadm's phase.
const OWN_CERTIFICATES: [(&str, &str); 3] = [
    ("apiserver", "apiserver"),
    ("apiserver-kubelet-client", "apiserver-kubelet-client"),
    ("front-proxy-client", "front-proxy-client"),
];
const OWN_ETCD_CERTIFICATES: [(&str, &str); 4] = [
    ("apiserver-etcd-client", "apiserver-etcd-client"),
    ("etcd/server", "etcd-server"),
    ("etcd/peer", "etcd-peer"),
    ("etcd/healthcheck-client", "etcd-healthcheck-client"),
];

const SHARED_KEYS: [&str; 6] =
    ["ca.crt", "ca.key", "sa.pub", "sa.key", "front-proxy-ca.crt", "front-proxy-ca.key"];
const SHARED_ETCD_KEYS: [&str; 2] = ["etcd/ca.crt", "etcd/ca.key"];

pub struct Template {
    /// The name of the host that the files are from.
    pub host: String,
    pub files: HostFiles,
    pub api_server: StaticPod,
    /// `Some` if etcd runs in kubeadm's static pods.
    pub etcd: Option<StaticPod>,
    pub certificate_folder: String,
    address: IpAddr,
}

impl Template {
    /// The files outside `/etc/kubernetes` that belong to a control-plane host and that no flag names.
    pub fn extra_paths(bin_dir: &str) -> Vec<String> {
        vec![
            format!("{bin_dir}/k8s-certs-renew.sh"),
            format!("{UNITS}/k8s-certs-renew.service"),
            format!("{UNITS}/{RENEWAL_TIMER}"),
        ]
    }

    /// # Errors
    /// If the host lacks a manifest.
    pub fn new(host: &str, files: HostFiles, cluster: &ClusterSpec) -> Result<Self> {
        let pod = |name: &str| {
            let path = manifest_path(name);
            let manifest = files.text(&path).with_context(|| format!("it has no {path}"))?;
            StaticPod::parse(manifest).context(path)
        };
        for component in COMPONENTS {
            pod(component)?;
        }
        let api_server = pod(API_SERVER)?;
        let address = api_server.flag("advertise-address").and_then(|text| text.parse().ok());
        Ok(Self {
            host: host.into(),
            address: address.context("its API server has no --advertise-address")?,
            etcd: cluster.kubeadm.has_stacked_etcd().then(|| pod(ETCD)).transpose()?,
            certificate_folder: cluster.kubeadm.certificate_folder().into(),
            api_server,
            files,
        })
    }

    /// Checks that the host has the keys that a new host needs.
    pub fn check_keys(&self) -> Result<()> {
        for path in self.key_paths() {
            ensure!(self.files.has(&path), "{} has no {path}", self.host);
        }
        Ok(())
    }

    pub fn has_own_files(&self) -> bool {
        self.own_paths().iter().all(|path| self.files.has(path))
    }

    pub fn address(&self) -> IpAddr {
        self.address
    }

    pub fn port(&self) -> u16 {
        self.api_server.flag("secure-port").and_then(|port| port.parse().ok()).unwrap_or(6443)
    }

    pub fn etcd_data_folder(&self) -> Option<String> {
        self.etcd.as_ref()?.flag_path("data-dir")
    }

    pub fn encryption_config(&self) -> Option<String> {
        self.api_server.flag_path("encryption-provider-config")
    }

    pub fn images(&self) -> Vec<String> {
        let components = COMPONENTS.into_iter().filter_map(|name| self.files.static_pod(name));
        let images = components.map(|pod| pod.image);
        images.chain(self.etcd.iter().map(|pod| pod.image.clone())).collect()
    }

    fn key_paths(&self) -> Vec<String> {
        let for_etcd = SHARED_ETCD_KEYS.into_iter().filter(|_| self.etcd.is_some());
        let names = SHARED_KEYS.into_iter().chain(for_etcd);
        names.map(|name| format!("{}/{name}", self.certificate_folder)).collect()
    }

    fn own_certificates(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let for_etcd = OWN_ETCD_CERTIFICATES.into_iter().filter(|_| self.etcd.is_some());
        OWN_CERTIFICATES.into_iter().chain(for_etcd)
    }

    /// The phases of `kubeadm init phase certs` that a new host needs. None of them makes a CA.
    pub fn certificate_phases(&self) -> Vec<&'static str> {
        self.own_certificates().map(|(_, phase)| phase).collect()
    }

    /// The certificates, keys and kubeconfigs that differ from host to host.
    pub fn own_paths(&self) -> Vec<String> {
        let folder = &self.certificate_folder;
        let pairs = self
            .own_certificates()
            .flat_map(|(stem, _)| ["crt", "key"].map(|kind| format!("{folder}/{stem}.{kind}")));
        pairs.chain(KUBECONFIGS.map(kubeconfig_path)).collect()
    }

    /// The files that are the same on every control-plane host.
    pub fn shared_files(&self) -> HostFiles {
        let keys = self.key_paths();
        let named = self.files.named_paths();
        // kubespray links /etc/kubernetes/pki to its own folder, so a file may have two paths.
        let own = self.own_paths();
        let is_own = |path: &str| {
            let in_folder = path.replacen("/etc/kubernetes/pki", &self.certificate_folder, 1);
            own.contains(&in_folder)
        };
        self.files.only(|path| {
            keys.iter().any(|key| key == path)
                || named.contains(path) && !is_own(path)
                || path.starts_with("/etc/kubernetes/patches/")
                || path.contains("/k8s-certs-renew.")
        })
    }

    /// Whether `path` is Kubernetes's alone. Another file that a flag names, such as a bundle of
    /// CAs, may be the system's, and is neither replaced nor deleted.
    pub fn owns(&self, path: &str) -> bool {
        let etcd_client =
            ["etcd-certfile", "etcd-keyfile"].map(|name| self.api_server.flag_path(name));
        path.starts_with("/etc/kubernetes/")
            || path.starts_with(&format!("{}/", self.certificate_folder))
            || path.contains("/k8s-certs-renew.")
            || etcd_client
                .into_iter()
                .chain([self.encryption_config()])
                .flatten()
                .any(|own| own == path)
    }

    /// The host's static pods that are not the control plane's, such as kube-vip.
    pub fn other_manifests(&self) -> HostFiles {
        let known: Vec<_> = COMPONENTS.into_iter().chain([ETCD]).map(manifest_path).collect();
        self.files.only(|path| {
            let name = path.strip_prefix(MANIFESTS).and_then(|rest| rest.strip_prefix('/'));
            name.is_some_and(|name| !name.starts_with('.')) && !known.iter().any(|one| one == path)
        })
    }

    /// Those static pods for a new host. kube-vip has its host's name and address in variables, and
    /// on kubespray's first host it mounts a kubeconfig that no other host has.
    pub fn other_manifests_for(&self, node: &str, address: IpAddr) -> HostFiles {
        let own_values =
            [(self.host.clone(), node.to_owned()), (self.address.to_string(), address.to_string())];
        let adapt = |line: &str| {
            let (start, value) = line.split_once("value: ").unwrap_or_default();
            match own_values.iter().find(|(old, _)| old == value.trim().trim_matches('"')) {
                Some((_, new)) => format!("{start}value: \"{new}\"\n"),
                None => line.replace("/super-admin.conf", "/admin.conf"),
            }
        };
        let mut manifests = self.other_manifests();
        for file in manifests.0.values_mut() {
            let text = String::from_utf8_lossy(&file.content);
            file.content = text.split_inclusive('\n').map(adapt).collect::<String>().into();
        }
        manifests
    }

    /// Whether that static pod is kube-vip, which every control-plane host must run.
    pub fn is_kube_vip(&self, path: &str) -> bool {
        let pod = self.files.text(path).and_then(|manifest| StaticPod::parse(manifest).ok());
        pod.is_some_and(|pod| pod.image.contains("kube-vip"))
    }

    fn manifest_at(&self, component: &str, address: IpAddr) -> String {
        let manifest = self.files.text(&manifest_path(component)).unwrap_or_default();
        with_address(manifest, self.address, address)
    }

    /// The manifests of the API server, the controller manager and the scheduler for a new host.
    pub fn manifests_at(&self, address: IpAddr) -> HostFiles {
        let file = |name| (manifest_path(name), HostFile::private(self.manifest_at(name, address)));
        HostFiles(COMPONENTS.map(file).into())
    }

    /// A new host's manifest for etcd, apart from its list of members.
    pub fn etcd_pod_at(&self, address: IpAddr) -> Result<StaticPod> {
        StaticPod::parse(&self.manifest_at(ETCD, address))
    }

    /// `members` is the value of `--initial-cluster`. The state `existing` keeps a member that has
    /// lost its data from starting an empty cluster.
    pub fn etcd_manifest(&self, name: &str, address: IpAddr, members: &str) -> HostFiles {
        let mut manifest = without_flag(&self.manifest_at(ETCD, address), "force-new-cluster");
        let flags =
            [("name", name), ("initial-cluster", members), ("initial-cluster-state", "existing")];
        for (flag, value) in flags {
            manifest = with_flag(&manifest, flag, value);
        }
        HostFiles([(manifest_path(ETCD), HostFile::private(manifest))].into())
    }

    /// kubespray's file for kubeadm, for the new host `server`. It is empty in kubeadm's layout.
    pub fn kubespray_config_for(&self, server: &Server) -> Result<HostFiles> {
        let Some(config) = self.files.text(KUBESPRAY_CONFIG) else {
            return Ok(HostFiles::default());
        };
        let config = kubeadm_config::for_host(config, server).context(KUBESPRAY_CONFIG)?;
        Ok(HostFiles([(KUBESPRAY_CONFIG.into(), HostFile::private(config))].into()))
    }

    /// The server in a new host's kubeconfig `name`. A loopback address or a load balancer is kept.
    /// In place of one control-plane host, each host uses itself.
    pub fn server_in(&self, name: &str, server: &Server, change: &ServerChange) -> String {
        let is_one_host = |url: &Url| url.host_str().is_some_and(|host| change.is_known(host));
        let found = self.files.text(&kubeconfig_path(name)).and_then(kubeconfig_server);
        let own = server.own_address().map(|address| SocketAddr::new(address, self.port()));
        let own = own.map(|socket| format!("https://{socket}"));
        let kept = found.filter(|url| !is_one_host(url));
        kept.map(|url| without_last_slash(&url).to_owned()).or(own).unwrap_or_default()
    }

    /// The names for a new host's API server beside its own: the configured ones, and any that
    /// the operator has put into this host's certificate by hand.
    pub fn certificate_names(
        &self,
        documents: &KubeadmDocuments,
        change: &ServerChange,
    ) -> Result<Vec<String>> {
        let mut names = documents.certificate_names()?;
        let pem = self.files.text(&format!("{}/apiserver.crt", self.certificate_folder));
        let certificates = Certificate::all_in(pem.unwrap_or_default().as_bytes());
        for name in certificates.iter().flatten().take(1).flat_map(Certificate::alternative_names) {
            let is_usable = can_be_in_certificate(name.trim_start_matches("*."));
            if is_usable && !change.is_known(&name) && !names.contains(&name) {
                names.push(name);
            }
        }
        Ok(names)
    }

    /// The files that a host must lose when it leaves the control plane. The CA's certificate is
    /// left for the reset, which knows the host's cluster by it.
    pub fn paths_to_delete(&self) -> Vec<String> {
        let shared = self.shared_files().0.into_keys().filter(|path| self.owns(path));
        let others = [KUBESPRAY_CONFIG.into(), kubeconfig_path("super-admin")];
        let kept = [format!("{}/ca.crt", self.certificate_folder), kubeconfig_path("kubelet")];
        let all = shared.chain(self.own_paths()).chain(others);
        all.filter(|path| !kept.contains(path)).collect()
    }
}

fn kubeconfig_path(name: &str) -> String {
    format!("/etc/kubernetes/{name}.conf")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::{Flavour, KubeadmConfig, KubeletConfig};

    #[test]
    fn a_new_host_s_kube_vip_has_its_own_name_address_and_kubeconfig() {
        let kube_vip = |name: &str, address: &str, kubeconfig: &str| {
            format!(
                "spec:\n  containers:\n  - image: ghcr.io/kube-vip/kube-vip:v1\n    env:\n    \
                 - value: \"{name}\"\n    - value: \"{address}\"\n    - value: 10.0.0.100\n  \
                 volumes: [{{hostPath: {{path: /etc/kubernetes/{kubeconfig}}}}}]\n"
            )
        };
        let component = "spec: {containers: [{command: [x, --advertise-address=10.0.0.1]}]}";
        let mut files = HostFiles::default();
        for name in COMPONENTS.into_iter().chain([ETCD]) {
            files.0.insert(manifest_path(name), HostFile::private(component.into()));
        }
        let path = manifest_path("kube-vip");
        files.0.insert(
            path.clone(),
            HostFile::private(kube_vip("cp1", "10.0.0.1", "super-admin.conf")),
        );
        let cluster = ClusterSpec {
            flavour: Flavour::Kubeadm,
            version: muster_cluster_api::Version(1, 34, 3),
            endpoint: "https://10.0.0.100:6443".parse().unwrap(),
            authorities: Vec::new(),
            kubeadm: KubeadmConfig::default(),
            kubelet: KubeletConfig::default(),
        };
        let template = Template::new("cp1", files, &cluster).unwrap();
        let adapted = template.other_manifests_for("cp2", [10, 0, 0, 2].into());
        assert!(template.is_kube_vip(&path) && adapted.0.len() == 1);
        assert_eq!(adapted.text(&path).unwrap(), kube_vip("cp2", "10.0.0.2", "admin.conf"));
    }
}
