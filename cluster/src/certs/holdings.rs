//! The certificates that a host has.

use anyhow::Result;
use muster_runner::Host;
use muster_tasks::Script;
use muster_tasks::certs::{Certificate, public_key_from_pem};

use crate::fleet::Fleet;
use crate::node::embedded_certificates;
use crate::settings::Read;

/// Lists what must be restarted, from before a certificate is replaced until that is done. Its first
/// line is its format's number. Each other is a program, or the path of a file that pods may have mounted.
pub const OWED: &str = "/var/lib/muster-restarts";

pub struct Held {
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
    pub is_etcd_s: bool,
}

pub struct Holdings {
    pub host: Host,
    pub certificates: Vec<Held>,
    pub authorities: Vec<Authority>,
    pub runs_control_plane: bool,
    /// It joined without kubeadm, and its certificates come through the API.
    pub is_direct: bool,
    /// What an earlier run meant to restart, as [`OWED`] lists it.
    pub owed: Vec<String>,
    pub now: i64,
}

impl Holdings {
    pub async fn read(fleet: &Fleet, host: &Host) -> Result<Self> {
        let folder = fleet.vars(&host.name)?.absolute_path("etcd_cert_dir")?;
        let found = host
            .target
            .read(
                Script::new(include_str!("holdings.sh"))
                    .var("ETCD_FOLDER", &folder)
                    .var("OWED", OWED)
                    .var("DIRECT", crate::direct::FLAGS),
            )
            .await?;
        let in_files = found
            .under("pem ")
            .map(|(path, pem)| (path, Certificate::all_in(pem).unwrap_or_default(), false));
        let in_kubeconfigs = found.under("kubeconfig ").map(|(path, line)| {
            (
                path,
                embedded_certificates(&String::from_utf8_lossy(line), "client-certificate-data"),
                true,
            )
        });
        let mut certificates = Vec::new();
        for (path, chain, is_in_kubeconfig) in in_files.chain(in_kubeconfigs) {
            match chain.into_iter().next() {
                Some(certificate) => certificates.push(Held {
                    name: name_of(path, &folder, &host.name),
                    path: path.into(),
                    certificate,
                    is_in_kubeconfig,
                }),
                None => host.warn(format!("{path} holds no certificate that can be read")),
            }
        }
        // A kubelet that has a serving certificate of the cluster's does not use its own.
        if certificates.iter().any(|held| held.path.ends_with("kubelet-server-current.pem")) {
            certificates.retain(|held| !held.is_self_made());
        }
        let authority = |(key_path, pem): (&str, &[u8])| {
            let key = public_key_from_pem(pem)?;
            let own = certificates
                .iter()
                .filter(|held| held.certificate.public_key == key)
                .max_by_key(|held| held.certificate.not_after)?;
            let is_etcd_s = key_path.starts_with(&folder) || key_path.contains("/etcd/");
            Some(Authority {
                host: host.clone(),
                certificate: own.certificate.clone(),
                key_path: key_path.into(),
                is_etcd_s,
            })
        };
        Ok(Self {
            host: host.clone(),
            authorities: found.under("key ").filter_map(authority).collect(),
            certificates,
            runs_control_plane: found.has("control-plane"),
            is_direct: found.has("direct"),
            owed: found.text("owed").lines().skip(1).map(String::from).collect(),
            now: found.number("now").unwrap_or(0),
        })
    }

    /// The Node that its kubelet's certificate is for.
    pub fn node_name(&self) -> Option<&str> {
        self.kubelet_client()?.common_name.strip_prefix("system:node:")
    }

    pub fn kubelet_client(&self) -> Option<&Certificate> {
        let of_kubelet = self.certificates.iter().filter(|held| held.user() == Some("kubelet"));
        let mut certificates = of_kubelet.map(|held| &held.certificate);
        certificates.find(|certificate| certificate.common_name.starts_with("system:node:"))
    }
}

impl Held {
    /// The kubelet signed it itself, and makes another if it is gone.
    pub fn is_self_made(&self) -> bool {
        self.path.ends_with("/kubelet/pki/kubelet.crt")
    }

    /// The program that must start again to use a new one. etcd reads its files for each connection.
    pub fn user(&self) -> Option<&'static str> {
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
        own if path.starts_with(etcd_folder) || path.contains("/etcd/") => format!("etcd-{own}"),
        _ => stem.into(),
    }
}
