//! A worker's certificates, through the CSR API. Each key is made on the worker and stays there.

use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use muster_cluster_api::{Api, Signer, is_dns_name};
use muster_tasks::certs::{Certificate, Request};
use muster_tasks::{Facts, Permit, Script, Target};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Credential {
    Client,
    Serving,
    Proxy,
}

/// The names and addresses that a worker's certificates may contain.
pub struct Identity {
    node: String,
    addresses: Vec<IpAddr>,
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

    pub async fn issue(
        self,
        api: &Api,
        permit: Permit,
        target: &Target,
        identity: &Identity,
    ) -> Result<()> {
        let (signer, group) = match self {
            Self::Client => (Signer::KubeletClient, Some("system:nodes")),
            Self::Serving => (Signer::KubeletServing, Some("system:nodes")),
            Self::Proxy => (Signer::Client, None),
        };
        let (names, addresses) = match self {
            Self::Serving => (std::slice::from_ref(&identity.node), &identity.addresses[..]),
            _ => (&[][..], &[][..]),
        };
        let common_name = self.common_name(&identity.node);
        let script = |body| Script::new(body).var("FILE", self.path());
        let alt_names = names
            .iter()
            .map(|name| format!("DNS:{name}"))
            .chain(addresses.iter().map(|address| format!("IP:{address}")));
        let subject = format!(
            "{}/CN={common_name}",
            group.map(|group| format!("/O={group}")).unwrap_or_default()
        );
        let make_request = script(include_str!("request.sh"))
            .var("SUBJECT", subject)
            .var("NAMES", alt_names.collect::<Vec<_>>().join(","));
        let found = target.write(permit, make_request).await.context("cannot make a key")?;
        // Check the request in full, because the cluster signs it unchanged and with an
        // administrator's approval.
        let pem = found.bytes("request").unwrap_or_default();
        let request = Request::parse(pem)?;
        ensure!(
            request.common_name == common_name
                && request.organizations.iter().map(String::as_str).eq(group)
                && (&request.dns_names[..], &request.addresses[..]) == (names, addresses)
                && !request.other_names
                && String::from_utf8_lossy(pem).matches("-----BEGIN").count() == 1,
            "the host's certificate request is not the expected one for {common_name}"
        );
        let issued = Certificate::all_in(
            &api.issue_certificate(permit, signer, &identity.node, pem).await?,
        )?;
        let has_requested_key =
            issued.first().is_some_and(|first| first.public_key == request.public_key);
        ensure!(has_requested_key, "the cluster's certificate is not for the host's key");
        let chain: String = issued.iter().map(Certificate::to_pem).collect();
        target
            .write(permit, script(include_str!("install.sh")).var("CERTIFICATE", chain))
            .await
            .map(drop)
    }
}
