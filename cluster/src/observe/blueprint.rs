//! Building a worker's blueprint from what was observed, and comparing it with the host.

use anyhow::Result;
use muster_cluster_node::desired::DesiredState;
use muster_cluster_node::layout::{Blueprint, InstallState, Warning, WorkerSpec};
use muster_runner::Host;

use super::peers::peers;
use super::references::Reference;
use super::snapshot::Snapshot;
use super::worker::Worker;

/// `reference` is the existing node whose versions a joining worker gets.
pub fn desired_state(
    snapshot: &Snapshot<'_>,
    worker: &Worker,
    reference: Option<&Reference>,
) -> Result<DesiredState> {
    let installed = reference.map(|reference| &reference.installed);
    DesiredState::read(snapshot, worker, installed, &|secret| snapshot.run.keep_secret(secret))
}

pub async fn worker_spec(
    snapshot: &Snapshot<'_>,
    worker: &Worker,
    reference: Option<&Reference>,
) -> Result<WorkerSpec> {
    let desired = desired_state(snapshot, worker, reference)?;
    WorkerSpec::new(snapshot, worker, desired, peers(snapshot).await)
}

/// Builds the worker's blueprint, and reports its warnings.
pub async fn build_blueprint(
    spec: &WorkerSpec,
    snapshot: &Snapshot<'_>,
    worker: &Worker,
    install_state: Option<InstallState<'_>>,
) -> Result<Blueprint> {
    let peers = peers(snapshot).await;
    let mut warnings = Vec::new();
    let blueprint = spec.blueprint(snapshot, worker, peers, install_state, &mut warnings);
    for warning in warnings {
        match warning {
            Warning::ForRun(message) => snapshot.run.warn(message),
            Warning::ForHost(message) => worker.host.warn(message),
        }
    }
    blueprint
}

/// Returns the units that applying the blueprint would start or restart.
pub async fn units_to_restart(blueprint: &Blueprint, host: &Host) -> Result<Vec<&'static str>> {
    let mut units = Vec::new();
    for step in &blueprint.steps {
        let Some(service) = &step.service else { continue };
        let mut modules: Vec<_> = step.modules.iter().map(Box::as_ref).collect();
        modules.push(service);
        if !host.target.differences(&modules).await?.is_empty() {
            units.push(service.unit);
        }
    }
    Ok(units)
}
