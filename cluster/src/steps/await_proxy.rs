//! Waiting for a worker's local API proxy.

use std::time::Duration;

use anyhow::Result;
use muster_cluster_node::layout::Route;
use muster_runner::Stopped;
use muster_tasks::Script;
use url::Url;

use super::context::StepContext;
use crate::observe::{Diagnoser, Worker, with_kubelet_log};
use crate::wait::poll;

/// Waits for the local API proxy to answer, if the route has one. A kubelet that is pointed at a
/// proxy which does not run is cut off from the cluster.
pub async fn await_proxy(
    context: StepContext<'_>,
    worker: &Worker,
    route: &Route,
) -> Result<(), Stopped> {
    let Some(port) = route.local_proxy_url().and_then(Url::port_or_known_default) else {
        return Ok(());
    };
    let probe = Script::new(include_str!("await_proxy.sh")).var("PORT", port);
    let reason = format!("the local API proxy to answer on port {port}");
    let diagnoser = Diagnoser::new(&context.snapshot.cluster.api, worker);
    let answers = async || {
        if worker.host.target.read(probe.clone()).await?.has("answers") {
            return Ok(Ok(()));
        }
        diagnoser.fail_if_hopeless(&reason).await?;
        Ok(Err(String::new()))
    };
    let work = async {
        if context.run.gate().pass().is_some() {
            let waited = poll(&worker.host, context.ready_timeout, &reason, answers).await;
            diagnoser.explain(waited).await?;
        }
        Ok(())
    };
    worker.host.read_only_task("wait for the API proxy", work).await
}

/// Waits until the API shows a proxy container other than `old`. The old proxy answers for a while
/// after its manifest has changed, and the Node stays Ready for longer, so neither proves anything.
/// The kubelet can report the new container only through the new proxy.
pub async fn await_new_proxy(
    context: StepContext<'_>,
    worker: &Worker,
    old: Option<String>,
) -> Result<(), Stopped> {
    /// The wait is capped because the pods of a Node that is cut off are evicted after five
    /// minutes.
    const MAX_WAIT: Duration = Duration::from_secs(120);
    let is_reported = async || {
        let now = context.snapshot.cluster.api.proxy_container(&worker.name).await?;
        Ok((now.is_some() && now != old).then_some(()).ok_or_else(String::new))
    };
    let limit = context.ready_timeout.min(MAX_WAIT);
    let work = async {
        let waited = poll(&worker.host, limit, "its new API proxy to run", is_reported).await;
        with_kubelet_log(&worker.host, waited).await
    };
    worker.host.read_only_task("wait for the new API proxy", work).await
}
