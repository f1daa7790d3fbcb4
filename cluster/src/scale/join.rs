//! Registering a worker: as a rule by `kubeadm join`, with a token that exists only while it runs.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use muster_runner::Stopped;
use muster_tasks::certs::Certificate;
use muster_tasks::{Command, Permit, Script, last_lines};
use secrecy::ExposeSecret;

use super::approve_requests::approve_client_certificate;
use super::await_ready::await_node;
use super::preflight::Join;
use super::{Scale, join_config, join_directly, kubelet_log};
use crate::api::{List, Token};
use crate::containerd::SOCKET;
use crate::layout::search_path;
use crate::node::Worker;
use crate::node::{Membership, State};
use crate::programs::Program;

/// How long a token outlasts the join's own limit, should nobody be left to delete it.
const TOKEN_MARGIN: Duration = Duration::from_secs(5 * 60);

pub async fn join_cluster(scale: &Scale<'_>, worker: &Worker, join: &Join) -> Result<(), Stopped> {
    if worker.state == State::Unfinished {
        return Ok(());
    }
    let pins: Vec<_> = scale.site.cluster.authorities.iter().map(Certificate::pin).collect();
    let mut summaries = vec![format!(
        "join as the Node {}, with the CA pinned to {}",
        worker.name,
        pins.join(", ")
    )];
    summaries.extend(
        join.design
            .wishes
            .settings
            .taints
            .iter()
            .map(|taint| format!("register with the taint {taint}")),
    );
    summaries.extend(join.direct.iter().flat_map(|setup| setup.summaries.clone()));
    let work = async |permit| {
        let api = &scale.site.cluster.api;
        let name = &worker.name;
        api.note(permit, List::Joining, name, "").await?;
        if let Some(node) = scale.site.removed_as(&worker.host.name) {
            api.forget(permit, List::Removed, node).await?;
        }
        if worker.state == State::Reimaged {
            reclaim_node(scale, permit, worker, join).await?;
        }
        // The kubelet of a join that was cut short may have got there by itself since the plan.
        if worker.state == State::Abandoned
            && worker.membership.joining
            && worker.membership.configured
        {
            worker.host.target.write(permit, Script::new("systemctl stop kubelet")).await?;
            let certified = Membership::read(&worker.host.target).await?.node_name;
            if certified.as_ref() == Some(name) && api.node(name).await?.is_some() {
                return worker
                    .host
                    .target
                    .write(permit, Script::new("systemctl start kubelet"))
                    .await
                    .map(drop);
            }
        }
        if let Some(setup) = &join.direct {
            return join_directly::register(scale, permit, worker, join, setup).await;
        }
        let expires = scale.site.cluster.now()
            + (join.design.wishes.settings.join_timeout + TOKEN_MARGIN).as_secs() as i64;
        let token = scale.holdings.tokens.create(api, permit, name, expires).await?;
        scale.run.keep_secret(token.text.expose_secret());
        let joined = tokio::select! {
            joined = run_kubeadm(scale, permit, worker, join, &token) => joined,
            never = approve_client_certificate(scale, permit, worker, &token.id) => match never {},
        };
        // If this fails the token stays on the list, and the end of the run tries again and tells.
        scale.holdings.tokens.delete(api, permit, &token.id).await.ok();
        joined
    };
    worker.host.change("join the cluster", summaries, work).await
}

/// The old Node keeps what the operator gave it. A kubelet sets taints only on a Node that it
/// creates, and kubeadm refuses a name whose Node still counts as Ready.
async fn reclaim_node(
    scale: &Scale<'_>,
    permit: Permit,
    worker: &Worker,
    join: &Join,
) -> Result<()> {
    const NOTICED_WITHIN: Duration = Duration::from_secs(120);
    let taints = &join.design.wishes.settings.taints;
    if !taints.is_empty() {
        scale
            .site
            .cluster
            .api
            .edit_node(permit, &worker.name, |node| {
                taints.iter().for_each(|taint| node.taint(taint))
            })
            .await?;
    }
    let reason = "Kubernetes to notice that the old machine is gone";
    await_node(&scale.site.cluster.api, worker, NOTICED_WITHIN, reason, |node| {
        node.is_none_or(|node| !node.ready)
    })
    .await
}

async fn run_kubeadm(
    scale: &Scale<'_>,
    permit: Permit,
    worker: &Worker,
    join: &Join,
    token: &Token,
) -> Result<()> {
    let target = &worker.host.target;
    let settings = &join.design.wishes.settings;
    let token = token.text.expose_secret();
    let pause_image = &join.design.wishes.containerd.sandbox_image;
    let first_images = [pause_image].into_iter().chain(&join.blueprint.proxy_image);
    let script = Script::new(include_str!("join.sh"))
        .var("SEARCH_PATH", search_path(&settings.bin_dir))
        .var("KUBEADM", join.fitness.installed.final_path(Program::Kubeadm, &settings.bin_dir))
        .var("JOINING", Membership::JOINING)
        .var("FOLDER", join_config::FOLDER)
        .var("DISCOVERY", join_config::discovery(&scale.site.cluster, &join.door, token))
        .var(
            "CONFIGURATION",
            join_config::configuration(
                &scale.site.cluster,
                &worker.name,
                settings,
                join.fitness.lacks_resolv_conf().then_some("/etc/resolv.conf"),
                token,
            ),
        )
        .var("SECONDS_LEFT", settings.join_timeout.as_secs())
        .var("CONTAINER_RUNTIME_ENDPOINT", format!("unix://{SOCKET}"))
        .args(first_images);
    let found = target
        .write(permit, Command::from(script).deadline(settings.join_timeout + TOKEN_MARGIN))
        .await?;
    if found.has("failed") {
        let why = found.filled("failed").unwrap_or_else(|| kubeadm_complaint(&found.text("said")));
        bail!(
            "kubeadm join failed: {why}{}",
            kubelet_log::decisive_lines(target, found.number("started")).await
        );
    }
    let certified = Membership::read(target).await?.node_name;
    ensure!(
        certified.as_ref() == Some(&worker.name),
        "kubeadm ended, but the kubelet has no certificate for {}",
        worker.name
    );
    Ok(())
}

/// kubeadm's errors, without its progress and its advice to ignore them.
fn kubeadm_complaint(said: &str) -> String {
    let is_error = |line: &&str| line.contains("[ERROR") || line.starts_with("error");
    let errors: Vec<_> = said.lines().filter(is_error).map(str::trim).collect();
    if errors.is_empty() { last_lines(said, 6) } else { last_lines(&errors.join("\n"), 8) }
}
