//! Waiting for a Node to become Ready.

use std::time::Duration;

use anyhow::{Result, ensure};
use muster_cluster_api::{Api, Node};
use muster_events::Status;
use muster_runner::Stopped;
use muster_tasks::Script;
use tokio::time::{Instant, sleep};

use super::context::StepContext;
use crate::observe::{Diagnoser, Worker};
use crate::wait::poll;

/// Polls the worker's Node until `done` returns true for it. With a `diagnoser`, the wait ends early
/// if it cannot succeed.
pub async fn await_node(
    api: &Api,
    worker: &Worker,
    limit: Duration,
    reason: &str,
    diagnoser: Option<&Diagnoser<'_>>,
    done: impl Fn(Option<&Node>) -> bool,
) -> Result<()> {
    let check = async || {
        let node = api.node(&worker.name).await?;
        if let Some(diagnoser) = diagnoser.filter(|_| !done(node.as_ref())) {
            diagnoser.fail_if_hopeless(reason).await?;
        }
        let condition =
            || node.as_ref().map(|node| format!(": {}", node.condition)).unwrap_or_default();
        Ok(done(node.as_ref()).then_some(()).ok_or_else(condition))
    };
    poll(&worker.host, limit, reason, check).await
}

/// Waits for the Node to be Ready. A Node stays Ready for most of a minute after its kubelet has
/// died, so a kubelet that was `restarted` must first be seen to reach the API server.
pub async fn await_ready(
    context: StepContext<'_>,
    worker: &Worker,
    restarted: bool,
) -> Result<(), Stopped> {
    const TASK: &str = "wait for Ready";
    let host = &worker.host;
    let started = host.begin(TASK);
    let mut messages = Vec::new();
    if context.run.gate().pass().is_some() {
        let api = &context.snapshot.cluster.api;
        let ready = becomes_ready(api, worker, context.ready_timeout, restarted).await;
        ready.map_err(|error| host.fail(TASK, &error, started.elapsed()))?;
        messages.push(format!("the Node {} is Ready", worker.name));
    }
    host.report(TASK, Status::Ok, messages, started.elapsed());
    Ok(())
}

pub async fn becomes_ready(
    api: &Api,
    worker: &Worker,
    limit: Duration,
    restarted: bool,
) -> Result<()> {
    let diagnoser = Diagnoser::new(api, worker);
    let ready = async {
        if restarted {
            await_new_kubelet(api, worker, limit).await?;
        }
        let is_ready = |node: Option<&Node>| node.is_some_and(|node| node.ready);
        await_node(api, worker, limit, "the Node to become Ready", Some(&diagnoser), is_ready).await
    };
    diagnoser.explain(ready.await).await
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
    poll(&worker.host, limit, "the kubelet to reach the API server", has_reported).await?;
    sleep(SETTLE_TIME).await;
    still_runs().await
}
