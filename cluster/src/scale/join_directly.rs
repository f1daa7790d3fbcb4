//! The steps of a join that kubeadm would otherwise take.

use anyhow::{Context, Result, ensure};
use muster_cluster_api::Api;
use muster_cluster_node::direct::{KUBECONFIG, Setup, kube_proxy};
use muster_cluster_node::host::Membership;
use muster_cluster_node::paths::{CA_CERT, MANIFESTS};
use muster_runner::Stopped;
use muster_tasks::modules::File;
use muster_tasks::{Permit, Script};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::Scale;
use super::await_ready::poll_interval;
use super::preflight::Join;
use crate::observe::{Worker, with_kubelet_log};
use crate::steps::issue_credential;

pub async fn register(
    scale: &Scale<'_>,
    permit: Permit,
    worker: &Worker,
    join: &Join,
    setup: &Setup,
) -> Result<()> {
    let api = &scale.site.cluster.api;
    let limit = join.spec.desired.settings.join_timeout;
    start_kubelet(setup, api, permit, worker).await?;
    let started = Instant::now();
    let probe = Script::new("field restarts; systemctl show --value -p NRestarts kubelet");
    let registered = async {
        while api.node(&worker.name).await?.is_none() {
            let restarts = worker.host.target.read(probe.clone()).await?.number::<u32>("restarts");
            ensure!(restarts < Some(2), "the kubelet keeps exiting");
            ensure!(
                started.elapsed() < limit,
                "after {} s there is no Node; if it came and went, a cloud controller deleted it",
                limit.as_secs()
            );
            sleep(poll_interval(started)).await;
        }
        Ok(())
    };
    with_kubelet_log(&worker.host, registered.await).await
}

/// Lets the node renew its own certificate, and gives it the role label if other Nodes have it.
/// kubeadm's clusters allow that renewal to every node, and kops's controller does this for every
/// node that it knows.
pub async fn admit(scale: &Scale<'_>, worker: &Worker) -> Result<(), Stopped> {
    const ROLE: &str = "node-role.kubernetes.io/node";
    let api = &scale.site.cluster.api;
    let name = &worker.name;
    let binding = format!("muster:renewal:{name}");
    let has_role = scale.site.cluster.nodes.values().any(|node| node.labels.contains_key(ROLE));
    let mut summaries =
        vec![format!("let it renew its own certificate, with the ClusterRoleBinding {binding}")];
    summaries.extend(has_role.then(|| format!("set the label {ROLE}")));
    let work = async |permit| {
        let node = api
            .object(&format!("/api/v1/nodes/{name}"))
            .await?
            .context("its Node is gone; a cloud controller may have deleted it")?;
        // The Node owns the binding, so that the binding is deleted with it.
        let uid = &node["metadata"]["uid"];
        let owner = json!({ "apiVersion": "v1", "kind": "Node", "name": name, "uid": uid });
        let group = "rbac.authorization.k8s.io";
        let role = "system:certificates.k8s.io:certificatesigningrequests:selfnodeclient";
        let user = format!("system:node:{name}");
        let object = json!({
            "apiVersion": format!("{group}/v1"), "kind": "ClusterRoleBinding",
            "metadata": { "name": binding, "ownerReferences": [owner] },
            "roleRef": { "apiGroup": group, "kind": "ClusterRole", "name": role },
            "subjects": [{ "apiGroup": group, "kind": "User", "name": user }],
        });
        let path = format!("/apis/{group}/v1/clusterrolebindings/{binding}");
        api.apply(Some(permit), &path, &object).await?;
        api.edit_node(permit, name, |node| {
            node.labels.extend(has_role.then(|| (ROLE.into(), String::new())))
        })
        .await
    };
    worker.host.change("admit the Node", summaries, work).await
}

/// Issues the worker's credentials and starts its kubelet.
async fn start_kubelet(setup: &Setup, api: &Api, permit: Permit, worker: &Worker) -> Result<()> {
    const BEGIN: &str = concat!(
        r#"echo 1 >"$JOINING" && systemctl stop kubelet && "#,
        r#"rm -f "$KUBECONFIG" /var/lib/kubelet/pki/kubelet*"#,
    );
    let target = &worker.host.target;
    let script = |body| Script::new(body).var("KUBECONFIG", KUBECONFIG);
    target.write(permit, script(BEGIN).var("JOINING", Membership::JOINING)).await?;
    for credential in setup.credentials() {
        issue_credential(credential, api, permit, target, &setup.identity).await?;
    }
    if let Some([manifest, kubeconfig]) = &setup.proxy {
        // Create the log file first, or the container runtime would create a folder at its
        // path.
        let prepare = Script::new(r#"cp "$1" "$2/ca.crt" && touch "$3""#).args([
            CA_CERT,
            kube_proxy::FOLDER,
            kube_proxy::LOG,
        ]);
        target.write(permit, prepare).await?;
        target
            .converge(&File::new(format!("{}/kubeconfig", kube_proxy::FOLDER), kubeconfig))
            .await?;
        target.converge(&File::new(format!("{MANIFESTS}/kube-proxy.manifest"), manifest)).await?;
    }
    target.converge(&File::new(KUBECONFIG, &setup.kubeconfig).secret(true)).await?;
    let start =
        r#"mkdir -p "$1"; systemctl reset-failed kubelet 2>/dev/null; systemctl start kubelet"#;
    target.write(permit, Script::new(start).args([MANIFESTS])).await.map(drop)
}
