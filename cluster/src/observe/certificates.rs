//! The certificates that a host has.

use anyhow::Result;
use muster_cluster_node::host::{JoinMethod, embedded_certificates};
use muster_cluster_node::paths::DIRECT_FLAGS;
use muster_cluster_node::settings::Read;
use muster_runner::Host;
use muster_tasks::Script;
use muster_tasks::certs::{Certificate, public_key_from_pem};

use crate::fleet::Fleet;

/// A file on the host that lists what must be restarted. It exists from before a certificate is
/// replaced until the restarts are done. Its first line is the format version. Each other line is
/// the name of a component, or the path of a file that pods may have mounted.
pub const PENDING_RESTARTS_FILE: &str = "/var/lib/muster-restarts";

pub struct CertificateFile {
    pub name: String,
    pub path: String,
    pub certificate: Certificate,
    pub is_in_kubeconfig: bool,
}

/// A CA, with its key on `host`.
pub struct Authority {
    pub host: Host,
    pub certificate: Certificate,
    pub key_path: String,
    pub is_for_etcd: bool,
}

pub struct HostCertificates {
    pub host: Host,
    pub certificates: Vec<CertificateFile>,
    pub authorities: Vec<Authority>,
    pub runs_control_plane: bool,
    pub join_method: JoinMethod,
    /// The restarts that an earlier run left pending, as listed in [`PENDING_RESTARTS_FILE`].
    pub pending_restarts: Vec<String>,
    pub now: i64,
}

impl HostCertificates {
    pub async fn read(fleet: &Fleet, host: &Host) -> Result<Self> {
        let folder = fleet.vars(&host.name)?.absolute_path("etcd_cert_dir")?;
        let probe = Script::new(include_str!("certificates.sh"))
            .var("ETCD_FOLDER", &folder)
            .var("PENDING", PENDING_RESTARTS_FILE)
            .var("DIRECT", DIRECT_FLAGS);
        let found = host.target.read(probe).await?;
        let in_files = found
            .under("pem ")
            .map(|(path, pem)| (path, Certificate::all_in(pem).unwrap_or_default(), false));
        let in_kubeconfigs = found.under("kubeconfig ").map(|(path, line)| {
            let line = String::from_utf8_lossy(line);
            (path, embedded_certificates(&line, "client-certificate-data"), true)
        });
        let mut certificates = Vec::new();
        for (path, chain, is_in_kubeconfig) in in_files.chain(in_kubeconfigs) {
            match chain.into_iter().next() {
                Some(certificate) => certificates.push(CertificateFile {
                    name: name_of(path, &folder, &host.name),
                    path: path.into(),
                    certificate,
                    is_in_kubeconfig,
                }),
                None => host.warn(format!("{path} holds no certificate that can be read")),
            }
        }
        // A kubelet that has a serving certificate from the cluster does not use its self-signed
        // one.
        if certificates
            .iter()
            .any(|cert_file| cert_file.path.ends_with("kubelet-server-current.pem"))
        {
            certificates.retain(|cert_file| !cert_file.is_self_signed());
        }
        let authority = |(key_path, pem): (&str, &[u8])| {
            let key = public_key_from_pem(pem)?;
            let newest = certificates
                .iter()
                .filter(|cert_file| cert_file.certificate.public_key == key)
                .max_by_key(|cert_file| cert_file.certificate.not_after)?;
            let is_for_etcd = key_path.starts_with(&folder) || key_path.contains("/etcd/");
            Some(Authority {
                host: host.clone(),
                certificate: newest.certificate.clone(),
                key_path: key_path.into(),
                is_for_etcd,
            })
        };
        Ok(Self {
            host: host.clone(),
            authorities: found.under("key ").filter_map(authority).collect(),
            certificates,
            runs_control_plane: found.has("control-plane"),
            join_method: JoinMethod::parse(&found),
            pending_restarts: found
                .text("pending-restarts")
                .lines()
                .skip(1)
                .map(String::from)
                .collect(),
            now: found.number("now").unwrap_or(0),
        })
    }

    /// The name of the Node in the kubelet's client certificate.
    pub fn node_name(&self) -> Option<&str> {
        self.kubelet_client()?.common_name.strip_prefix("system:node:")
    }

    pub fn kubelet_client(&self) -> Option<&Certificate> {
        let kubelet_files =
            self.certificates.iter().filter(|cert_file| cert_file.used_by() == Some("kubelet"));
        let mut certificates = kubelet_files.map(|cert_file| &cert_file.certificate);
        certificates.find(|certificate| certificate.common_name.starts_with("system:node:"))
    }
}

impl CertificateFile {
    /// Whether this is the kubelet's self-signed certificate. The kubelet creates a new one if it
    /// is deleted.
    pub fn is_self_signed(&self) -> bool {
        self.path.ends_with("/kubelet/pki/kubelet.crt")
    }

    /// The component that must be restarted to use the renewed certificate. etcd needs no restart,
    /// because it reads its files for each connection.
    pub fn used_by(&self) -> Option<&'static str> {
        match self.name.as_str() {
            name if name.starts_with("kubelet") => Some("kubelet"),
            "controller-manager.conf" => Some("kube-controller-manager"),
            "scheduler.conf" => Some("kube-scheduler"),
            name if name.starts_with("apiserver")
                || ["front-proxy-client", "etcd-client"].contains(&name) =>
            {
                Some("kube-apiserver")
            }
            _ => None,
        }
    }
}

fn name_of(path: &str, etcd_folder: &str, host: &str) -> String {
    let file = path.rsplit('/').next().unwrap_or_default();
    let stem = file.trim_end_matches(".pem").trim_end_matches(".crt");
    match stem.strip_suffix(&format!("-{host}")).unwrap_or(stem) {
        "kubelet-client-current" => "kubelet-client".into(),
        "kubelet-server-current" | "kubelet" => "kubelet-serving".into(),
        "config" => "root's kubeconfig".into(),
        "cert" => format!("etcd-client of {}", path.split('/').nth(2).unwrap_or_default()),
        "node" if path.starts_with(etcd_folder) => "etcd-client".into(),
        short_name if path.starts_with(etcd_folder) || path.contains("/etcd/") => {
            format!("etcd-{short_name}")
        }
        _ => stem.into(),
    }
}
