//! Registering a worker without kubeadm.

use std::time::Duration;

use anyhow::{Result, ensure};
use muster_cluster_api::Api;
use muster_cluster_node::direct::{KUBECONFIG, Setup, kube_proxy};
use muster_cluster_node::host::Membership;
use muster_cluster_node::paths::{CA_CERT, MANIFESTS};
use muster_tasks::modules::File;
use muster_tasks::{Permit, Script};

use super::context::StepContext;
use super::issue_credential::issue_credential;
use crate::observe::{Diagnoser, Worker};
use crate::wait::Wait;

pub async fn register(
    context: StepContext<'_>,
    permit: Permit,
    worker: &Worker,
    setup: &Setup,
    limit: Duration,
) -> Result<()> {
    let api = &context.snapshot.cluster.api;

    let diagnoser = Diagnoser::new(api, worker);
    start_kubelet(setup, api, permit, worker).await?;
    let wait = Wait::backing_off(limit);
    let probe = Script::new("field restarts; systemctl show --value -p NRestarts kubelet");
    let registered = async {
        while api.node(&worker.name).await?.is_none() {
            let restarts = worker.host.target.read(probe.clone()).await?.number::<u32>("restarts");
            ensure!(restarts < Some(2), "the kubelet keeps exiting");
            ensure!(
                !wait.is_over(),
                "after {} s there is no Node; if it came and went, a cloud controller deleted it",
                limit.as_secs()
            );
            diagnoser.fail_if_hopeless("the Node to register").await?;
            wait.pause().await;
        }
        Ok(())
    };
    diagnoser.explain(registered.await).await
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
