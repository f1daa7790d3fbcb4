//! Giving a registered Node its labels, taints and annotations.

use std::collections::BTreeMap;

use anyhow::Result;
use muster_cluster_api::Node;
use muster_cluster_node::labels_and_taints::LabelTaintDiff;
use muster_runner::Stopped;

use super::await_ready::await_node;
use super::context::StepContext;
use crate::observe::{Diagnoser, Worker};

/// Sets the Node's labels, taints and annotations. This goes through the API, because a kubelet
/// that is given a role label refuses to start.
pub async fn label_node(
    context: StepContext<'_>,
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
        let api = &context.snapshot.cluster.api;
        let limit = context.ready_timeout;
        let diagnoser = Diagnoser::new(api, worker);
        let registered =
            await_node(api, worker, limit, "the Node to register", Some(&diagnoser), |node| {
                node.is_some()
            });
        diagnoser.explain(registered.await).await?;
        let edit = |node: &mut Node| {
            labels_and_taints.apply_to(node);
            node.annotations.extend(annotations.clone());
        };
        api.edit_node(permit, &worker.name, edit).await
    };
    worker.host.change("label the Node", summaries, work).await
}
