//! Registering a worker, normally by `kubeadm join`, with a token that exists only while it runs.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use muster_cluster_api::{List, Token};
use muster_cluster_node::binaries::Binary;
use muster_cluster_node::containerd::{CRI_FUNCTIONS, SOCKET, image_request};
use muster_cluster_node::direct::Setup;
use muster_cluster_node::host::{Membership, State};
use muster_cluster_node::join_config;
use muster_cluster_node::layout::{Blueprint, WorkerSpec};
use muster_cluster_node::paths::search_path;
use muster_runner::Stopped;
use muster_tasks::certs::Certificate;
use muster_tasks::{Command, Permit, Script, last_lines};
use secrecy::ExposeSecret;
use url::Url;

use super::approve_requests::approve_client_certificate;
use super::await_ready::await_node;
use super::context::StepContext;
use super::join_directly;
use crate::observe::{Diagnoser, HostChecks, Worker, read_membership};

/// How long a token stays valid after the join's timeout, in case the run dies before deleting it.
const TOKEN_MARGIN: Duration = Duration::from_secs(5 * 60);

pub struct JoinRequest<'a> {
    pub spec: &'a WorkerSpec,
    pub blueprint: &'a Blueprint,
    pub host_checks: &'a HostChecks,
    /// The URL at which the worker reaches the API server.
    pub api_url: &'a Url,
    /// `Some` if it joins without kubeadm.
    pub direct: Option<&'a Setup>,
}

pub async fn join_cluster(
    context: StepContext<'_>,
    worker: &Worker,
    join: &JoinRequest<'_>,
) -> Result<(), Stopped> {
    if worker.state == State::Unfinished {
        return Ok(());
    }
    let pins: Vec<_> =
        context.snapshot.cluster.spec.authorities.iter().map(Certificate::pin).collect();
    let mut summaries = vec![format!(
        "join as the Node {}, with the CA pinned to {}",
        worker.name,
        pins.join(", ")
    )];
    let settings = &join.spec.desired.settings;
    summaries
        .extend(settings.taints.iter().map(|taint| format!("register with the taint {taint}")));
    summaries.extend(join.direct.iter().flat_map(|setup| setup.summaries.clone()));
    let work = async |permit| {
        let api = &context.snapshot.cluster.api;
        let name = &worker.name;
        api.set_list_entry(permit, List::Joining, name, "").await?;
        if let Some(node) = context.snapshot.removed_as(&worker.host.name) {
            api.remove_list_entry(permit, List::Removed, node).await?;
        }
        if worker.state == State::Reimaged {
            reuse_node(context, permit, worker, join).await?;
        }
        // The kubelet of an interrupted join may have registered by itself since the plan was made.
        if worker.state == State::Abandoned
            && worker.membership.joining
            && worker.membership.configured
        {
            worker.host.target.write(permit, Script::new("systemctl stop kubelet")).await?;
            let certificate_name = read_membership(&worker.host.target).await?.node_name;
            if certificate_name.as_ref() == Some(name) && api.node(name).await?.is_some() {
                let start = Script::new("systemctl start kubelet");
                return worker.host.target.write(permit, start).await.map(drop);
            }
        }
        if let Some(setup) = join.direct {
            return join_directly::register(context, permit, worker, setup, settings.join_timeout)
                .await;
        }
        let token_lifetime = settings.join_timeout + TOKEN_MARGIN;
        let expires = context.snapshot.cluster.now() + token_lifetime.as_secs() as i64;
        let token = context.resources.tokens.create(api, permit, name, expires).await?;
        context.run.keep_secret(token.text.expose_secret());
        let joined = tokio::select! {
            joined = run_kubeadm(context, permit, worker, join, &token) => joined,
            never = approve_client_certificate(context, permit, worker, &token.id) => match never {},
        };
        // If this fails the token stays on the list, and the end of the run tries again and warns.
        context.resources.tokens.delete(api, permit, &token.id).await.ok();
        joined
    };
    worker.host.change("join the cluster", summaries, work).await
}

/// Prepares the Node of a reimaged host for reuse, so that it keeps what the operator set on it.
/// The taints are set here because a kubelet sets them only on a Node that it creates. It then
/// waits, because kubeadm refuses a name whose Node still counts as Ready.
async fn reuse_node(
    context: StepContext<'_>,
    permit: Permit,
    worker: &Worker,
    join: &JoinRequest<'_>,
) -> Result<()> {
    const NOT_READY_TIMEOUT: Duration = Duration::from_secs(120);
    let api = &context.snapshot.cluster.api;
    let taints = &join.spec.desired.settings.taints;
    if !taints.is_empty() {
        api.edit_node(permit, &worker.name, |node| {
            taints.iter().for_each(|taint| node.taint(taint))
        })
        .await?;
    }
    let reason = "Kubernetes to notice that the old machine is gone";
    await_node(api, worker, NOT_READY_TIMEOUT, reason, None, |node| {
        node.is_none_or(|node| !node.ready)
    })
    .await
}

async fn run_kubeadm(
    context: StepContext<'_>,
    permit: Permit,
    worker: &Worker,
    join: &JoinRequest<'_>,
    token: &Token,
) -> Result<()> {
    let target = &worker.host.target;
    let settings = &join.spec.desired.settings;
    let token = token.text.expose_secret();
    let cluster = &context.snapshot.cluster;
    let resolv_conf = join.host_checks.lacks_resolv_conf().then_some("/etc/resolv.conf");
    let configuration =
        join_config::configuration(&cluster.spec, &worker.name, settings, resolv_conf, token);
    let pause_image = &join.spec.desired.containerd.sandbox_image;
    let first_images = [pause_image].into_iter().chain(&join.blueprint.proxy_image);
    let script = Script::new(include_str!("join.sh"))
        .using(CRI_FUNCTIONS)
        .var("SEARCH_PATH", search_path(&settings.bin_dir))
        .var("KUBEADM", join.host_checks.installed.final_path(Binary::Kubeadm, &settings.bin_dir))
        .var("JOINING", Membership::JOINING)
        .var("FOLDER", join_config::FOLDER)
        .var("DISCOVERY", join_config::discovery(&cluster.spec, join.api_url, token))
        .var("CONFIGURATION", configuration)
        .var("SECONDS_LEFT", settings.join_timeout.as_secs())
        .var("SOCKET", SOCKET)
        .args(first_images.map(|image| image_request(image)));
    let diagnoser = Diagnoser::new(&cluster.api, worker);
    let found = target
        .write(permit, Command::from(script).deadline(settings.join_timeout + TOKEN_MARGIN))
        .await?;
    if found.has("failed") {
        let why = found.filled("failed").unwrap_or_else(|| kubeadm_errors(&found.text("output")));
        return diagnoser.explain(Err(anyhow!("kubeadm join failed: {why}"))).await;
    }
    let certificate_name = read_membership(target).await?.node_name;
    ensure!(
        certificate_name.as_ref() == Some(&worker.name),
        "kubeadm ended, but the kubelet has no certificate for {}",
        worker.name
    );
    Ok(())
}

/// kubeadm's errors, without its progress and its advice to ignore them.
fn kubeadm_errors(output: &str) -> String {
    let is_error = |line: &&str| line.contains("[ERROR") || line.starts_with("error");
    let errors: Vec<_> = output.lines().filter(is_error).map(str::trim).collect();
    if errors.is_empty() { last_lines(output, 6) } else { last_lines(&errors.join("\n"), 8) }
}
