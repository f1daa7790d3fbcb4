//! The certificates of a worker that joins without kubeadm.

use std::net::IpAddr;

use anyhow::{Result, ensure};
use muster_cluster_api::is_dns_name;
use muster_tasks::Facts;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Credential {
    Client,
    Serving,
    Proxy,
}

/// The names and addresses that a worker's certificates may contain.
pub struct Identity {
    pub node: String,
    pub addresses: Vec<IpAddr>,
}

impl Identity {
    /// The addresses are those that the worker's kubelet may report: `stated`, or if that is empty,
    /// those of the default routes.
    pub fn new(node: &str, facts: &Facts, stated: &[IpAddr]) -> Result<Self> {
        ensure!(is_dns_name(node), "'{node}' cannot name a Node");
        let defaults = [facts.default_address, facts.default_address6].into_iter().flatten();
        let addresses = if stated.is_empty() { defaults.collect() } else { stated.to_vec() };
        Ok(Self { node: node.into(), addresses })
    }
}

impl Credential {
    pub const ALL: [Self; 3] = [Self::Client, Self::Serving, Self::Proxy];

    /// Returns the file that holds both the certificate and its key, so that one rename replaces
    /// both.
    pub fn path(self) -> &'static str {
        match self {
            Self::Client => "/var/lib/kubelet/pki/kubelet-client-current.pem",
            Self::Serving => "/var/lib/kubelet/pki/kubelet-serving.pem",
            Self::Proxy => "/var/lib/kube-proxy/kube-proxy.pem",
        }
    }

    pub fn common_name(self, node: &str) -> String {
        if self == Self::Proxy { "system:kube-proxy".into() } else { format!("system:node:{node}") }
    }

    pub fn summary(self, node: &str) -> String {
        let kind = if self == Self::Serving { "serving" } else { "client" };
        format!(
            "make a key there, and have the cluster sign a {kind} certificate for {}",
            self.common_name(node)
        )
    }
}
