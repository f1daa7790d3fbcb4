//! Approving a new kubelet's certificate requests, and no others.

use std::convert::Infallible;
use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use muster_cluster_api::Signer;
use muster_cluster_node::cluster::KubeletConfig;
use muster_cluster_node::settings::Read;
use muster_runner::Stopped;
use muster_tasks::certs::Request;
use muster_tasks::{Permit, Script};
use tokio::time::sleep;

use super::context::StepContext;
use crate::observe::Worker;
use crate::wait::Wait;

/// The names and addresses that a host may ask for in a certificate.
#[derive(Default)]
struct HostIdentity {
    node: String,
    names: Vec<String>,
    addresses: Vec<IpAddr>,
}

impl HostIdentity {
    /// Collects the host's own names and addresses, and those at which the inventory reaches it.
    fn of(worker: &Worker) -> Self {
        let mut names = vec![worker.name.clone(), worker.facts.hostname.to_lowercase()];
        let variables = ["access_ip", "access_ip6", "ansible_host"];
        names.extend(variables.iter().filter_map(|name| worker.vars.filled(name).ok()?));
        let local = worker.facts.interfaces.iter().map(|(address, _)| *address);
        let addresses = local.chain(names.iter().filter_map(|name| name.parse().ok()));
        Self {
            node: worker.name.clone(),
            addresses: addresses.filter(|address| !address.is_loopback()).collect(),
            names,
        }
    }

    fn check(&self, request: &Request, usages: &[String], purpose: &str) -> Result<()> {
        ensure!(
            request.common_name == format!("system:node:{}", self.node)
                && request.organizations == ["system:nodes"],
            "its subject is not the Node {}",
            self.node
        );
        let is_allowed = |usage: &&String| {
            ["digital signature", "key encipherment", purpose].contains(&usage.as_str())
        };
        if let Some(usage) = usages.iter().find(|usage| !is_allowed(usage)) {
            bail!("it asks for the usage '{usage}'");
        }
        if let Some(name) = request.dns_names.iter().find(|name| !self.names.contains(name)) {
            bail!("it asks for the name {name}, which is not this host's");
        }
        if let Some(address) =
            request.addresses.iter().find(|address| !self.addresses.contains(address))
        {
            bail!("it asks for the address {address}, which is not this host's");
        }
        ensure!(
            !request.other_names,
            "it asks for a name that is neither a DNS name nor an address"
        );
        Ok(())
    }
}

/// Approves the pending requests of `user` that match `identity`. Returns the reasons why the
/// others were refused.
async fn approve_pending(
    context: StepContext<'_>,
    permit: Permit,
    identity: &HostIdentity,
    signer: Signer,
    user: &str,
) -> Result<Vec<String>> {
    let api = &context.snapshot.cluster.api;
    let mut refusals = Vec::new();
    let requests = api.signing_requests(signer, user).await?;
    for pending in requests.iter().filter(|request| request.is_pending()) {
        let checked = Request::parse(pending.pem())
            .and_then(|request| identity.check(&request, pending.usages(), signer.key_usage()));
        match checked {
            Ok(()) => api.approve(permit, pending).await?,
            Err(reason) => {
                refusals.push(format!("the request {} was not approved: {reason}", pending.name()))
            }
        }
    }
    Ok(refusals)
}

/// Approves the kubelet's request for a client certificate, for clusters whose automatic approval
/// has been turned off. It never returns, and is dropped when the join ends.
pub async fn approve_client_certificate(
    context: StepContext<'_>,
    permit: Permit,
    worker: &Worker,
    token_id: &str,
) -> Infallible {
    let identity = HostIdentity { node: worker.name.clone(), ..HostIdentity::default() };
    let user = format!("system:bootstrap:{token_id}");
    loop {
        sleep(Duration::from_secs(3)).await;
        // Errors are ignored, since the join's own failure says more than they would.
        approve_pending(context, permit, &identity, Signer::KubeletClient, &user).await.ok();
    }
}

/// Whether the kubelet has a serving certificate that the cluster signed.
pub async fn has_serving_certificate(worker: &Worker) -> Result<bool> {
    let probe = "[ ! -s /var/lib/kubelet/pki/kubelet-server-current.pem ] || field issued";
    Ok(worker.host.target.read(Script::new(probe)).await?.has("issued"))
}

pub async fn approve_serving_certificate(
    context: StepContext<'_>,
    worker: &Worker,
    kubelet: &KubeletConfig,
) -> Result<(), Stopped> {
    /// How long to keep waiting after a request is refused. That request may be an earlier
    /// machine's, so this kubelet gets time to make its own.
    const WAIT_AFTER_REFUSAL: Duration = Duration::from_secs(15);
    if !kubelet.server_tls_bootstrap {
        return Ok(());
    }
    let work = async |permit| {
        let identity = HostIdentity::of(worker);
        let user = format!("system:node:{}", worker.name);
        let limit = context.ready_timeout;
        let wait = Wait::backing_off(limit);
        while !has_serving_certificate(worker).await? {
            let refusals =
                approve_pending(context, permit, &identity, Signer::KubeletServing, &user).await?;
            ensure!(
                refusals.is_empty() || wait.elapsed() < WAIT_AFTER_REFUSAL,
                "{}",
                refusals.join("\n")
            );

            ensure!(
                !wait.is_over(),
                "the kubelet got no serving certificate in {} s; see kubectl get csr",
                limit.as_secs()
            );
            wait.pause().await;
        }
        Ok(())
    };
    let summary =
        "approve the kubelet's request, if its names and addresses are this host's".to_owned();
    worker.host.change("approve the serving certificate", vec![summary], work).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_host_s_own_names_and_addresses_pass() {
        let address = |text: &str| text.parse::<IpAddr>().unwrap();
        let identity = HostIdentity {
            node: "w1".into(),
            names: vec!["w1".into()],
            addresses: vec![address("192.0.2.1")],
        };
        let good = || Request {
            common_name: "system:node:w1".into(),
            organizations: vec!["system:nodes".into()],
            dns_names: vec!["w1".into()],
            addresses: vec![address("192.0.2.1")],
            ..Request::default()
        };
        let passes = |request: Request, usage: &str| {
            identity.check(&request, &[usage.into()], "server auth").is_ok()
        };
        assert!(passes(good(), "server auth"));
        assert!(!passes(good(), "client auth"));
        for bad in [
            Request { dns_names: vec!["w1".into(), "kubernetes".into()], ..good() },
            Request { addresses: vec![address("192.0.2.2")], ..good() },
            Request { common_name: "system:node:w2".into(), ..good() },
            Request {
                organizations: vec!["system:nodes".into(), "system:masters".into()],
                ..good()
            },
            Request { other_names: true, ..good() },
        ] {
            assert!(!passes(bad, "server auth"));
        }
    }
}
