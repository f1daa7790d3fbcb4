//! `muster kubeconfig`: a short-lived administrator's kubeconfig.
//!
//! The key is made on this machine, and the cluster signs its certificate through the API.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::jiff::Timestamp;
use muster_cluster_api::{Api, FORMAT, Signer, each};
use muster_cluster_node::urls::without_last_slash;
use muster_tasks::Permit;
use muster_tasks::certs::{Certificate, NewKey};
use serde_json::{Value, json};
use url::{Host, Url};

use crate::observe::Snapshot;
use crate::session::Session;

const BINDINGS: &str = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings";
/// kubeadm has bound this group to cluster-admin since 1.29. The binding has the group's name.
const KUBEADM_GROUP: &str = "kubeadm:cluster-admins";
/// The API server refuses to sign for `system:masters`, so other clusters need a group of muster's.
const OWN_GROUP: &str = "muster:cluster-admins";

pub struct KubeconfigOptions {
    /// The name under which the API server, and its audit log, know the holder.
    pub user: String,
    pub lifetime: Duration,
    /// The API server's URL, in place of the cluster's own.
    pub server: Option<Url>,
}

/// It is not `Debug`, because it holds a private key.
pub struct Kubeconfig {
    pub text: String,
    /// In RFC 3339 format.
    pub expires: String,
}

/// Returns `None` in check mode.
pub async fn make_kubeconfig(
    session: &Session<'_>,
    options: &KubeconfigOptions,
) -> Result<Option<Kubeconfig>> {
    let snapshot = session.snapshot().await?;
    let api = &snapshot.cluster.api;
    let cluster = cluster_entry(&snapshot, options.server.as_ref())?;
    let group = administrators_group(&snapshot).await?;
    let Some(permit) = session.run.gate().pass() else { return Ok(None) };

    let key = NewKey::generate(&options.user, group)?;
    let request = key.request_pem.as_bytes();
    let issued = api.issue_certificate(
        permit,
        Signer::Client,
        "kubeconfig",
        request,
        Some(options.lifetime),
    );
    let certificate_pem = issued.await?;
    let certificates = Certificate::all_in(&certificate_pem)?;
    let not_after = certificates.first().context("the cluster returned no certificate")?.not_after;
    let expires = Timestamp::from_second(not_after)?.to_string();
    // A signer of the cluster's own may ignore the lifetime, and a certificate cannot be revoked.
    let seconds_left = not_after.saturating_sub(snapshot.cluster.now()).max(0).unsigned_abs();
    ensure!(
        Duration::from_secs(seconds_left) <= options.lifetime + Duration::from_secs(600),
        "the cluster's signer ignored --ttl, and signed until {expires}; the key has been discarded"
    );

    let cluster_name =
        snapshot.cluster.spec.kubeadm.cluster_name.as_deref().unwrap_or("kubernetes");
    let context = format!("{}@{cluster_name}", options.user);
    let user = json!({
        "client-certificate-data": BASE64_STANDARD.encode(certificate_pem),
        "client-key-data": BASE64_STANDARD.encode(key.key_pem),
    });
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": context,
        "clusters": [{ "name": cluster_name, "cluster": cluster }],
        "contexts": [{ "name": context, "context": { "cluster": cluster_name, "user": context } }],
        "users": [{ "name": context, "user": user }],
    });
    Ok(Some(Kubeconfig { text: muster_cluster_api::yaml::write(&kubeconfig)?, expires }))
}

/// The kubeconfig's `cluster`: the server, and how it is verified.
fn cluster_entry(snapshot: &Snapshot<'_>, stated: Option<&Url>) -> Result<Value> {
    let spec = &snapshot.cluster.spec;
    let mut server = stated.unwrap_or(&spec.endpoint).clone();
    if stated.is_none() && is_only_for_nodes(&server) {
        let unknown =
            || format!("only the cluster's nodes can use {}; give --server", spec.endpoint);
        let control_plane = snapshot.control_plane.as_ref().with_context(unknown)?;
        let address = control_plane.host.connection.address().unwrap_or("127.0.0.1");
        let host = if address.contains(':') { format!("[{address}]") } else { address.to_owned() };
        server = format!("https://{host}:{}", control_plane.port).parse().with_context(unknown)?;
    }
    let mut entry = json!({
        "server": without_last_slash(&server),
        "certificate-authority-data": BASE64_STANDARD.encode(spec.authorities_as_pem()),
    });
    if server.host() != spec.endpoint.host() {
        // Every API server's certificate has this name, whichever address is dialled.
        entry["tls-server-name"] = "kubernetes".into();
    }
    Ok(entry)
}

/// Whether `endpoint` is a node's local proxy, or the name that kubespray writes to `/etc/hosts`.
fn is_only_for_nodes(endpoint: &Url) -> bool {
    match endpoint.host() {
        Some(Host::Domain(name)) => ["localhost", "lb-apiserver.kubernetes.local"].contains(&name),
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => true,
    }
}

/// Returns a group that is bound to cluster-admin. It creates the binding if there is none.
async fn administrators_group(snapshot: &Snapshot<'_>) -> Result<&'static str> {
    let api = &snapshot.cluster.api;
    for group in [KUBEADM_GROUP, OWN_GROUP] {
        let Some(binding) = api.object(&format!("{BINDINGS}/{group}")).await? else { continue };
        let is_group = |subject: &Value| subject["kind"] == "Group" && subject["name"] == group;
        if binding["roleRef"]["name"] == "cluster-admin" && each(&binding["subjects"]).any(is_group)
        {
            return Ok(group);
        }
        ensure!(
            group != OWN_GROUP,
            "the ClusterRoleBinding {group} no longer binds that group to cluster-admin"
        );
    }
    snapshot.run.warn(format!(
        "the cluster has no administrators' group of kubeadm's, so it gets the ClusterRoleBinding \
         {OWN_GROUP}; deleting that ends the rights of every kubeconfig that muster made"
    ));
    if let Some(permit) = snapshot.run.gate().pass() {
        create_binding(api, permit).await?;
    }
    Ok(OWN_GROUP)
}

async fn create_binding(api: &Api, permit: Permit) -> Result<()> {
    const RBAC: &str = "rbac.authorization.k8s.io";
    let binding = json!({
        "metadata": { "name": OWN_GROUP, "annotations": { FORMAT.0: FORMAT.1 } },
        "roleRef": { "apiGroup": RBAC, "kind": "ClusterRole", "name": "cluster-admin" },
        "subjects": [{ "apiGroup": RBAC, "kind": "Group", "name": OWN_GROUP }],
    });
    api.create(permit, BINDINGS, &binding).await
}
