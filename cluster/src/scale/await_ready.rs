//! From a registered Node to a labelled and Ready one.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use muster_runner::Stopped;
use muster_tasks::Script;
use tokio::time::{Instant, sleep};
use url::Url;

use super::Scale;
use crate::api::{Api, Node};
use crate::layout::Route;
use crate::node::kubelet_log::with_kubelet_log;
use crate::node::{Marks, Worker};

/// Short while the answer may be a moment away, and longer as the wait goes on.
pub fn poll_interval(started: Instant) -> Duration {
    (started.elapsed() / 20).clamp(Duration::from_millis(100), Duration::from_secs(1))
}

/// Asks until the answer is `Ok`. The other is what to add to the complaint if time runs out.
async fn poll(
    worker: &Worker,
    limit: Duration,
    reason: &str,
    ask: impl AsyncFn() -> Result<Result<(), String>>,
) -> Result<()> {
    const QUIET: Duration = Duration::from_secs(3);
    let started = Instant::now();
    let mut announced = false;
    while let Err(condition) = ask().await? {
        ensure!(started.elapsed() <= limit, "waited {} s for {reason}{condition}", limit.as_secs());
        if started.elapsed() > QUIET && !std::mem::replace(&mut announced, true) {
            worker.host.waiting_for(reason);
        }
        sleep(poll_interval(started)).await;
    }
    Ok(())
}

/// Polls the worker's Node until `done` holds of it.
pub async fn await_node(
    api: &Api,
    worker: &Worker,
    limit: Duration,
    reason: &str,
    done: impl Fn(Option<&Node>) -> bool,
) -> Result<()> {
    let ask = async || {
        let node = api.node(&worker.name).await?;
        let condition =
            || node.as_ref().map(|node| format!(": {}", node.condition)).unwrap_or_default();
        Ok(done(node.as_ref()).then_some(()).ok_or_else(condition))
    };
    poll(worker, limit, reason, ask).await
}

/// Through the API, because a kubelet that is given a role label refuses to start.
pub async fn mark_node(
    scale: &Scale<'_>,
    worker: &Worker,
    marks: &Marks,
    annotations: &BTreeMap<String, String>,
) -> Result<(), Stopped> {
    let mut summaries = marks.summaries();
    summaries.extend(annotations.keys().map(|key| format!("set the annotation {key}")));
    if summaries.is_empty() && marks.needs_record() {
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
            marks.apply_to(node);
            node.annotations.extend(annotations.clone());
        };
        api.edit_node(permit, &worker.name, edit).await
    };
    worker.host.change("label the Node", summaries, work).await
}

/// A kubelet that is pointed at a proxy which does not run is cut off.
pub async fn await_proxy(scale: &Scale<'_>, worker: &Worker, route: &Route) -> Result<(), Stopped> {
    let Some(port) = route.through_proxy().and_then(Url::port_or_known_default) else {
        return Ok(());
    };
    let probe = Script::new(include_str!("await_proxy.sh")).var("PORT", port);
    let answers = async || {
        Ok(worker
            .host
            .target
            .read(probe.clone())
            .await?
            .has("answers")
            .then_some(())
            .ok_or_else(String::new))
    };
    let work = async {
        if scale.run.gate().pass().is_some() {
            let reason = format!("the local API proxy to answer on port {port}");
            with_kubelet_log(
                &worker.host,
                poll(worker, scale.options.ready_timeout, &reason, answers).await,
            )
            .await?;
        }
        Ok(())
    };
    worker.host.look("wait for the API proxy", work).await
}

/// The `old` proxy answers for a while after its manifest has changed, and the Node stays Ready
/// for longer. Word of the new one can come only through it.
pub async fn await_new_proxy(
    scale: &Scale<'_>,
    worker: &Worker,
    old: Option<String>,
) -> Result<(), Stopped> {
    /// The pods of a Node that is cut off are evicted after five minutes.
    const LONGEST: Duration = Duration::from_secs(120);
    let is_reported = async || {
        let now = scale.site.cluster.api.proxy_container(&worker.name).await?;
        Ok((now.is_some() && now != old).then_some(()).ok_or_else(String::new))
    };
    let limit = scale.options.ready_timeout.min(LONGEST);
    let work = async {
        with_kubelet_log(
            &worker.host,
            poll(worker, limit, "its new API proxy to run", is_reported).await,
        )
        .await
    };
    worker.host.look("wait for the new API proxy", work).await
}

/// A Node stays Ready for most of a minute after its kubelet has died, so one that was `restarted`
/// must first give a sign of life.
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
    worker.host.look("wait for Ready", work).await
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
    /// Some versions report at their start only if something has changed. Then the lease must do.
    const STATUS_PERIOD: Duration = Duration::from_secs(12);
    /// It may report before it has started everything, and yet exit.
    const SETTLING: Duration = Duration::from_millis(500);
    let name = &worker.name;
    let report = async || anyhow::Ok(api.node(name).await?.and_then(|node| node.reported));
    let still_runs = async || {
        let probe = Script::new("field unit; systemctl show -p SubState -p NRestarts kubelet");
        let found = worker.host.target.read(probe).await?;
        let is = |key, value| found.setting("unit", key).as_deref() == Some(value);
        let is_running = is("SubState", "running") && is("NRestarts", "0");
        ensure!(is_running, "the kubelet exited after its restart");
        Ok(())
    };
    let (reported, renewed) = tokio::try_join!(report(), api.last_heartbeat(name))?;
    let started = Instant::now();
    let has_spoken = async || {
        if started.elapsed() > SETTLING * 4 {
            still_runs().await?;
        }
        let has_spoken = report().await? != reported
            || (started.elapsed() > STATUS_PERIOD && api.last_heartbeat(name).await? != renewed);
        Ok(has_spoken.then_some(()).ok_or_else(String::new))
    };
    poll(worker, limit, "the kubelet to reach the API server", has_spoken).await?;
    sleep(SETTLING).await;
    still_runs().await
}
