//! The files on a host that show whether, and how, it has joined a cluster.

use base64::prelude::{BASE64_STANDARD, Engine};
use muster_tasks::certs::Certificate;
use muster_tasks::{Fields, Script};

use super::role::JoinMethod;
use crate::paths::DIRECT_FLAGS;

#[derive(Debug, Default)]
pub struct Membership {
    /// Whether the kubelet has a kubeconfig of its own.
    pub configured: bool,
    /// The CA that the host trusts, if it has one.
    pub authorities: Vec<Certificate>,
    /// The Node that the kubelet's certificate is for.
    pub node_name: Option<String>,
    /// Whether muster began a join here and did not finish it.
    pub joining: bool,
    /// Whether the kubelet still has its bootstrap credentials.
    pub bootstrapping: bool,
    /// Whether files are left that would stop `kubeadm join`.
    pub leftovers: bool,
    pub control_plane: bool,
    /// Whether kops made the host, in which case muster leaves its files alone.
    pub by_kops: bool,
    pub join_method: JoinMethod,
    /// Whether the host has been converted for OpenYurt, at least in part.
    pub openyurt: bool,
}

impl Membership {
    /// A marker file that exists from before `kubeadm join` until the Node is labelled and Ready.
    /// Only its existence matters; its text is its format's version.
    pub const JOINING: &str = "/etc/kubernetes/muster-joining";

    pub fn probe() -> Script {
        Script::new(include_str!("membership.sh"))
            .var("JOINING", Self::JOINING)
            .var("DIRECT", DIRECT_FLAGS)
    }

    pub fn parse(found: &Fields) -> Self {
        let kubeconfig = found.text("kubeconfig");
        let embedded_or_file = |key, field| match embedded_certificates(&kubeconfig, key) {
            none if none.is_empty() => {
                Certificate::all_in(found.bytes(field).unwrap_or_default()).unwrap_or_default()
            }
            embedded => embedded,
        };
        let client = embedded_or_file("client-certificate-data", "client-certificate");
        Self {
            configured: found.has("kubeconfig"),
            authorities: embedded_or_file("certificate-authority-data", "ca"),
            node_name: client
                .first()
                .and_then(|certificate| certificate.common_name.strip_prefix("system:node:"))
                .map(str::to_owned),
            joining: found.has("joining"),
            bootstrapping: found.has("bootstrap"),
            leftovers: found.has("ca") || found.has("bootstrap"),
            control_plane: found.has("control-plane"),
            by_kops: found.has("kops"),
            join_method: JoinMethod::parse(found),
            openyurt: found.has("openyurt"),
        }
    }
}

/// The certificates under `key` in a kubeconfig's text.
pub fn embedded_certificates(kubeconfig: &str, key: &str) -> Vec<Certificate> {
    let value =
        kubeconfig.lines().find_map(|line| line.trim().strip_prefix(key)?.strip_prefix(':'));
    let pem = value.and_then(|value| BASE64_STANDARD.decode(value.trim().trim_matches('"')).ok());
    pem.and_then(|pem| Certificate::all_in(&pem).ok()).unwrap_or_default()
}
