//! Making a host match its blueprint.

use anyhow::{Result, ensure};
use muster_cluster_node::layout::{Blueprint, JoinStage, Step};
use muster_events::Status;
use muster_runner::{Host, Stopped};
use muster_tasks::modules::Service;
use muster_tasks::{Changes, Unreachable};

use super::restart_containerd::restart_containerd;

/// Applies the steps of `stage`, and returns the units of those that changed something.
pub async fn apply_blueprint(
    blueprint: &Blueprint,
    host: &Host,
    stage: JoinStage,
) -> Result<Vec<&'static str>, Stopped> {
    let mut units = Vec::new();
    for step in blueprint.steps.iter().filter(|step| step.stage == stage) {
        if apply_step(step, host).await? {
            units.extend(step.service.as_ref().map(|service| service.unit));
        }
    }
    Ok(units)
}

/// Applies and reports the step. Returns whether anything changed.
pub async fn apply_step(step: &Step, host: &Host) -> Result<bool, Stopped> {
    if step.modules.is_empty() && step.service.is_none() {
        return Ok(false);
    }
    let started = host.begin(step.task);
    match converge(step, host).await {
        Ok(changes) => {
            let changed = !changes.is_empty();
            let status = if changed { Status::Changed } else { Status::Ok };
            host.finish(step.task, status, changes, started.elapsed());
            Ok(changed)
        }
        Err(error) if step.optional && !error.is::<Unreachable>() => {
            let message = format!("a worker runs without them, so the join goes on: {error:#}");
            host.report(step.task, Status::Ignored, vec![message], started.elapsed());
            Ok(false)
        }
        Err(error) => Err(host.fail(step.task, &error, started.elapsed())),
    }
}

async fn converge(step: &Step, host: &Host) -> Result<Changes> {
    let modules: Vec<_> = step.modules.iter().map(Box::as_ref).collect();
    let permit = host.run.gate().pass();
    if let (Some(restart), Some(service), Some(permit)) =
        (&step.checked_restart, &step.service, permit)
    {
        return restart_containerd(restart, &host.target, permit, &modules, service).await;
    }
    let mut changes = host.target.converge_all(&modules).await?;
    if step.verify_after_change && permit.is_some() && !changes.is_empty() {
        let remaining = host.target.differences(&modules).await?;
        ensure!(
            remaining.is_empty(),
            "the change had no effect: {}",
            remaining.summaries.join("; ")
        );
    }
    if let Some(service) = &step.service {
        let inputs_changed = service.inputs_changed || !changes.is_empty();
        let service = Service { inputs_changed, ..service.clone() };
        changes.append(host.target.converge(&service).await?);
    }
    Ok(changes)
}
