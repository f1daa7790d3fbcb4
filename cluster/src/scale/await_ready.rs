//! Labelling a registered Node, and waiting for it to become Ready.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use muster_cluster_api::{Api, Node};
use muster_cluster_node::labels_and_taints::LabelTaintDiff;
use muster_cluster_node::layout::Route;
use muster_runner::Stopped;
use muster_tasks::Script;
use tokio::time::{Instant, sleep};
use url::Url;

use super::Scale;
use crate::observe::{Worker, with_kubelet_log};

/// The pause between polls: short at first, when success may be a moment away, and longer as the
/// wait goes on.
pub fn poll_interval(started: Instant) -> Duration {
    (started.elapsed() / 20).clamp(Duration::from_millis(100), Duration::from_secs(1))
}

/// Repeats `check` until its inner result is `Ok`. An inner `Err` holds text to add to the error if
/// time runs out. An outer `Err` ends the wait at once.
async fn poll(
    worker: &Worker,
    limit: Duration,
    reason: &str,
    check: impl AsyncFn() -> Result<Result<(), String>>,
) -> Result<()> {
    const ANNOUNCE_AFTER: Duration = Duration::from_secs(3);
    let started = Instant::now();
    let mut announced = false;
    while let Err(condition) = check().await? {
        ensure!(started.elapsed() <= limit, "waited {} s for {reason}{condition}", limit.as_secs());
        if started.elapsed() > ANNOUNCE_AFTER && !announced {
            announced = true;
            worker.host.waiting_for(reason);
        }
        sleep(poll_interval(started)).await;
    }
    Ok(())
}

/// Polls the worker's Node until `done` returns true for it.
pub async fn await_node(
    api: &Api,
    worker: &Worker,
    limit: Duration,
    reason: &str,
    done: impl Fn(Option<&Node>) -> bool,
) -> Result<()> {
    let check = async || {
        let node = api.node(&worker.name).await?;
        let condition =
            || node.as_ref().map(|node| format!(": {}", node.condition)).unwrap_or_default();
        Ok(done(node.as_ref()).then_some(()).ok_or_else(condition))
    };
    poll(worker, limit, reason, check).await
}

/// Sets the Node's labels, taints and annotations. This goes through the API, because a kubelet
/// that is given a role label refuses to start.
pub async fn label_node(
    scale: &Scale<'_>,
    worker: &Worker,
    labels_and_taints: &LabelTaintDiff,
    annotations: &BTreeMap<String, String>,
) -> Result<(), Stopped> {
    let mut summaries = labels_and_taints.summaries();
    summaries.extend(annotations.keys().map(|key| format!("set the annotation {key}")));
    if summaries.is_empty() && labels_and_taints.needs_record() {
        summaries.push("note which labels and taints are the inventory's".into());
    }
    if summaries.is_empty() {
        return Ok(());
    }
    let work = async |permit| {
        let api = &scale.site.cluster.api;
        let limit = scale.options.ready_timeout;
        let registered =
            await_node(api, worker, limit, "the Node to register", |node| node.is_some());
        with_kubelet_log(&worker.host, registered.await).await?;
        let edit = |node: &mut Node| {
            labels_and_taints.apply_to(node);
            node.annotations.extend(annotations.clone());
        };
        api.edit_node(permit, &worker.name, edit).await
    };
    worker.host.change("label the Node", summaries, work).await
}

/// Waits for the local API proxy to answer, if the route has one. A kubelet that is pointed at a
/// proxy which does not run is cut off from the cluster.
pub async fn await_proxy(scale: &Scale<'_>, worker: &Worker, route: &Route) -> Result<(), Stopped> {
    let Some(port) = route.local_proxy_url().and_then(Url::port_or_known_default) else {
        return Ok(());
    };
    let probe = Script::new(include_str!("await_proxy.sh")).var("PORT", port);
    let answers = async || {
        let found = worker.host.target.read(probe.clone()).await?;
        Ok(found.has("answers").then_some(()).ok_or_else(String::new))
    };
    let work = async {
        if scale.run.gate().pass().is_some() {
            let reason = format!("the local API proxy to answer on port {port}");
            let waited = poll(worker, scale.options.ready_timeout, &reason, answers).await;
            with_kubelet_log(&worker.host, waited).await?;
        }
        Ok(())
    };
    worker.host.read_only_task("wait for the API proxy", work).await
}

/// Waits until the API shows a proxy container other than `old`. The old proxy answers for a while
/// after its manifest has changed, and the Node stays Ready for longer, so neither proves anything.
/// The kubelet can report the new container only through the new proxy.
pub async fn await_new_proxy(
    scale: &Scale<'_>,
    worker: &Worker,
    old: Option<String>,
) -> Result<(), Stopped> {
    /// The wait is capped because the pods of a Node that is cut off are evicted after five
    /// minutes.
    const MAX_WAIT: Duration = Duration::from_secs(120);
    let is_reported = async || {
        let now = scale.site.cluster.api.proxy_container(&worker.name).await?;
        Ok((now.is_some() && now != old).then_some(()).ok_or_else(String::new))
    };
    let limit = scale.options.ready_timeout.min(MAX_WAIT);
    let work = async {
        let waited = poll(worker, limit, "its new API proxy to run", is_reported).await;
        with_kubelet_log(&worker.host, waited).await
    };
    worker.host.read_only_task("wait for the new API proxy", work).await
}

/// Waits for the Node to be Ready. A Node stays Ready for most of a minute after its kubelet has
/// died, so a kubelet that was `restarted` must first be seen to reach the API server.
pub async fn await_ready(
    scale: &Scale<'_>,
    worker: &Worker,
    restarted: bool,
) -> Result<(), Stopped> {
    let ready =
        becomes_ready(&scale.site.cluster.api, worker, scale.options.ready_timeout, restarted);
    let work = async {
        match scale.run.gate().pass() {
            Some(_) => ready.await,
            None => Ok(()),
        }
    };
    worker.host.read_only_task("wait for Ready", work).await
}

pub async fn becomes_ready(
    api: &Api,
    worker: &Worker,
    limit: Duration,
    restarted: bool,
) -> Result<()> {
    let ready = async {
        if restarted {
            await_new_kubelet(api, worker, limit).await?;
        }
        let is_ready = |node: Option<&Node>| node.is_some_and(|node| node.ready);
        await_node(api, worker, limit, "the Node to become Ready", is_ready).await
    };
    with_kubelet_log(&worker.host, ready.await).await
}

async fn await_new_kubelet(api: &Api, worker: &Worker, limit: Duration) -> Result<()> {
    /// Some kubelet versions report the Node's status at their start only if something has changed.
    /// After this long, a renewed lease is accepted instead.
    const STATUS_PERIOD: Duration = Duration::from_secs(12);
    /// A kubelet may report before it has started everything, and still exit. It is checked again
    /// after this long.
    const SETTLE_TIME: Duration = Duration::from_millis(500);
    let name = &worker.name;
    let last_report = async || anyhow::Ok(api.node(name).await?.and_then(|node| node.reported));
    let still_runs = async || {
        let probe = Script::new("field unit; systemctl show -p SubState -p NRestarts kubelet");
        let found = worker.host.target.read(probe).await?;
        let has_property = |key, value| found.setting("unit", key).as_deref() == Some(value);
        let is_running = has_property("SubState", "running") && has_property("NRestarts", "0");
        ensure!(is_running, "the kubelet exited after its restart");
        Ok(())
    };
    let (reported, renewed) = tokio::try_join!(last_report(), api.last_heartbeat(name))?;
    let started = Instant::now();
    let has_reported = async || {
        if started.elapsed() > SETTLE_TIME * 4 {
            still_runs().await?;
        }
        let has_reported = last_report().await? != reported
            || (started.elapsed() > STATUS_PERIOD && api.last_heartbeat(name).await? != renewed);
        Ok(has_reported.then_some(()).ok_or_else(String::new))
    };
    poll(worker, limit, "the kubelet to reach the API server", has_reported).await?;
    sleep(SETTLE_TIME).await;
    still_runs().await
}
