//! Whether the plan is being made for the first time, or again.

use std::time::Duration;

use indexmap::IndexMap;
use muster_cluster_node::host::State;
use muster_events::Status;
use muster_runner::Host;

use super::plan::Plan;

/// The plan is made once to see whether anything must change, and again under the lock.
pub(super) enum Pass {
    First,
    /// The hosts that needed a change, with the states that they were in.
    Again(IndexMap<String, State>),
}

impl Pass {
    pub fn after<'p>(plans: impl IntoIterator<Item = &'p Plan>) -> Self {
        Self::Again(
            plans
                .into_iter()
                .map(|plan| (plan.worker.host.name.clone(), plan.worker.state))
                .collect(),
        )
    }

    /// Reports a task as ok on the first pass only, so that a run's recap is the same with the lock
    /// as without.
    pub fn report_ok(&self, host: &Host, task: &str, took: Duration) {
        if let Self::First = self {
            host.report(task, Status::Ok, Vec::new(), took);
        }
    }
}
