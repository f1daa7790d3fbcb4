//! From a registered Node to a labelled and Ready one.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use muster_runner::Stopped;
use muster_tasks::{Changes, Script};
use tokio::time::{Instant, sleep};

use super::preflight::Join;
use super::survey::Worker;
use super::{Scale, kubelet_log};
use crate::api::Node;
use crate::node::Membership;

/// Short while the answer may be a moment away, and longer as the wait goes on.
pub fn poll_interval(started: Instant) -> Duration {
    (started.elapsed() / 20).clamp(Duration::from_millis(100), Duration::from_secs(1))
}

/// Polls the worker's Node until `done` holds of it.
pub async fn await_node(
    scale: &Scale<'_>,
    worker: &Worker,
    limit: Duration,
    reason: &str,
    done: impl Fn(Option<&Node>) -> bool,
) -> Result<()> {
    const QUIET: Duration = Duration::from_secs(3);
    let (started, mut announced) = (Instant::now(), false);
    loop {
        let node = scale.cluster.api.node(&worker.name).await?;
        if done(node.as_ref()) {
            return Ok(());
        }
        if started.elapsed() > limit {
            let condition = node.map(|node| format!(": {}", node.condition)).unwrap_or_default();
            bail!("waited {} s for {reason}{condition}", limit.as_secs());
        }
        if started.elapsed() > QUIET && !std::mem::replace(&mut announced, true) {
            worker.host.waiting_for(reason);
        }
        sleep(poll_interval(started)).await;
    }
}

async fn with_kubelet_log(worker: &Worker, waited: Result<()>) -> Result<()> {
    match waited {
        Ok(()) => Ok(()),
        Err(error) => Err(anyhow!(
            "{error:#}{}",
            kubelet_log::decisive_lines(&worker.host.target, None).await
        )),
    }
}

/// Through the API, because a kubelet that is given a role label refuses to start.
pub async fn label_node(scale: &Scale<'_>, worker: &Worker, join: &Join) -> Result<(), Stopped> {
    let present = scale.cluster.nodes.get(&worker.name).map(|node| &node.labels);
    let mut labels = join.settings.labels.clone();
    labels.retain(|key, value| present.and_then(|present| present.get(key)) != Some(value));
    if labels.is_empty() {
        return Ok(());
    }
    let summaries =
        labels.iter().map(|(key, value)| format!("set the label {key}={value}")).collect();
    let work = async |permit| {
        let registered = await_node(
            scale,
            worker,
            scale.options.ready_timeout,
            "the Node to register",
            |node| node.is_some(),
        );
        with_kubelet_log(worker, registered.await).await?;
        scale.cluster.api.set_labels(permit, &worker.name, &labels).await
    };
    worker.host.change("label the Node", summaries, work).await
}

/// Only once the Node is Ready does the host stop counting as half-joined.
pub async fn await_ready(scale: &Scale<'_>, worker: &Worker) -> Result<(), Stopped> {
    let work = async {
        if let Some(permit) = scale.run.gate().pass() {
            let is_ready = |node: Option<&Node>| node.is_some_and(|node| node.ready);
            let ready = await_node(
                scale,
                worker,
                scale.options.ready_timeout,
                "the Node to become Ready",
                is_ready,
            );
            with_kubelet_log(worker, ready.await).await?;
            scale.cluster.api.delete_stale_tokens(permit, &worker.name).await?;
            worker
                .host
                .target
                .write(
                    permit,
                    Script::new(r#"rm -f "$JOINING""#).var("JOINING", Membership::JOINING),
                )
                .await?;
        }
        Ok(((), Changes::default()))
    };
    worker.host.task("wait for Ready", work).await
}
