//! A worker's certificates, through the CSR API. Each key is made on the worker and stays there.

use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use muster_tasks::certs::{Certificate, Request};
use muster_tasks::{Facts, Permit, Script, Target};

use crate::api::{Api, Signer};
use crate::settings::is_dns_name;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Credential {
    Client,
    Serving,
    Proxy,
}

/// What a worker's certificates may name.
pub struct Identity {
    node: String,
    addresses: Vec<IpAddr>,
}

impl Identity {
    /// The addresses are those that its kubelet may report: the `stated`, or the default route's.
    pub fn new(node: &str, facts: &Facts, stated: &[IpAddr]) -> Result<Self> {
        ensure!(is_dns_name(node), "'{node}' cannot name a Node");
        let own = [facts.default_address, facts.default_address6].into_iter().flatten();
        let addresses = if stated.is_empty() { own.collect() } else { stated.to_vec() };
        Ok(Self { node: node.into(), addresses })
    }
}

impl Credential {
    pub const ALL: [Self; 3] = [Self::Client, Self::Serving, Self::Proxy];

    /// The certificate and its key, so that one rename replaces both.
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
        own: &Identity,
    ) -> Result<()> {
        let (signer, group) = match self {
            Self::Client => (Signer::KubeletClient, Some("system:nodes")),
            Self::Serving => (Signer::KubeletServing, Some("system:nodes")),
            Self::Proxy => (Signer::Client, None),
        };
        let (names, addresses) = match self {
            Self::Serving => (std::slice::from_ref(&own.node), &own.addresses[..]),
            _ => (&[][..], &[][..]),
        };
        let common_name = self.common_name(&own.node);
        let script = |body| Script::new(body).var("FILE", self.path());
        let listed = names
            .iter()
            .map(|name| format!("DNS:{name}"))
            .chain(addresses.iter().map(|address| format!("IP:{address}")));
        let subject = format!(
            "{}/CN={common_name}",
            group.map(|group| format!("/O={group}")).unwrap_or_default()
        );
        let ask = script(include_str!("request.sh"))
            .var("SUBJECT", subject)
            .var("NAMES", listed.collect::<Vec<_>>().join(","));
        let found = target.write(permit, ask).await.context("cannot make a key")?;
        // It is signed as it is, and on an administrator's word.
        let pem = found.bytes("request").unwrap_or_default();
        let request = Request::parse(pem)?;
        ensure!(
            request.common_name == common_name
                && request.organizations.iter().map(String::as_str).eq(group)
                && (&request.dns_names[..], &request.addresses[..]) == (names, addresses)
                && !request.other_names
                && String::from_utf8_lossy(pem).matches("-----BEGIN").count() == 1,
            "the host asks for another certificate than {common_name}'s"
        );
        let issued = Certificate::all_in(&api.certify(permit, signer, &own.node, pem).await?)?;
        let is_its_own = issued.first().is_some_and(|first| first.public_key == request.public_key);
        ensure!(is_its_own, "the cluster signed another key than the host's");
        let chain: String = issued.iter().map(Certificate::to_pem).collect();
        target
            .write(permit, script(include_str!("install.sh")).var("CERTIFICATE", chain))
            .await
            .map(drop)
    }
}
