//! Issuing a worker's certificate through the CSR API. The key is made on the worker and stays
//! there.

use anyhow::{Context, Result, ensure};
use muster_cluster_api::{Api, Signer};
use muster_cluster_node::direct::{Credential, Identity};
use muster_tasks::certs::{Certificate, Request};
use muster_tasks::{Permit, Script, Target};

pub async fn issue_credential(
    credential: Credential,
    api: &Api,
    permit: Permit,
    target: &Target,
    identity: &Identity,
) -> Result<()> {
    let (signer, group) = match credential {
        Credential::Client => (Signer::KubeletClient, Some("system:nodes")),
        Credential::Serving => (Signer::KubeletServing, Some("system:nodes")),
        Credential::Proxy => (Signer::Client, None),
    };
    let (names, addresses) = match credential {
        Credential::Serving => (std::slice::from_ref(&identity.node), &identity.addresses[..]),
        _ => (&[][..], &[][..]),
    };
    let common_name = credential.common_name(&identity.node);
    let script = |body| Script::new(body).var("FILE", credential.path());
    let alt_names = names
        .iter()
        .map(|name| format!("DNS:{name}"))
        .chain(addresses.iter().map(|address| format!("IP:{address}")));
    let subject = format!(
        "{}/CN={common_name}",
        group.map(|group| format!("/O={group}")).unwrap_or_default()
    );
    let make_request = script(include_str!("credential_request.sh"))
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
        &api.issue_certificate(permit, signer, &identity.node, pem, None).await?,
    )?;
    let has_requested_key =
        issued.first().is_some_and(|first| first.public_key == request.public_key);
    ensure!(has_requested_key, "the cluster's certificate is not for the host's key");
    let chain: String = issued.iter().map(Certificate::to_pem).collect();
    target
        .write(permit, script(include_str!("credential_install.sh")).var("CERTIFICATE", chain))
        .await
        .map(drop)
}
