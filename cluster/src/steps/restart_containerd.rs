//! Changing containerd's files, with a rollback if it does not work with the new ones.

use anyhow::{Context, Result, anyhow};
use muster_cluster_node::containerd::CheckedRestart;
use muster_tasks::modules::Service;
use muster_tasks::{Changes, Module, Permit, Target, Unreachable};

/// Converges `modules`, has containerd check the result, and converges `service`. On a failure
/// it restores the old files.
pub async fn restart_containerd(
    restart: &CheckedRestart,
    target: &Target,
    permit: Permit,
    modules: &[&dyn Module],
    service: &Service,
) -> Result<Changes> {
    if target.differences(&[modules, &[service]].concat()).await?.is_empty() {
        return Ok(Changes::default());
    }
    let was_active = target.write(permit, restart.script(r#"save "$@""#)).await?.has("active");
    let must_run = was_active || restart.must_run;
    let mut changes = match write_and_check(restart, target, modules).await {
        Ok(changes) => changes,
        Err(error) => {
            let action = if must_run { "start" } else { "" };
            return Err(roll_back(restart, target, permit, action, error).await);
        }
    };
    let start = async {
        let inputs_changed = service.inputs_changed || !changes.is_empty();
        changes.append(target.converge(&Service { inputs_changed, ..service.clone() }).await?);
        target.write(permit, restart.script("confirm")).await
    };
    if let Err(error) = start.await {
        let action = if must_run { "restart" } else { "stop" };
        return Err(roll_back(restart, target, permit, action, error).await);
    }
    Ok(changes)
}

async fn write_and_check(
    restart: &CheckedRestart,
    target: &Target,
    modules: &[&dyn Module],
) -> Result<Changes> {
    let changes = target.converge_all(modules).await?;
    let dump = target.read(restart.script("dump")).await;
    let dump = dump.context("containerd refuses the new configuration")?;
    restart.check_dump(&dump.text("dump"))?;
    Ok(changes)
}

/// Restores the old files. Returns `cause`, extended with the state that the host is left in.
async fn roll_back(
    restart: &CheckedRestart,
    target: &Target,
    permit: Permit,
    action: &str,
    cause: anyhow::Error,
) -> anyhow::Error {
    if cause.is::<Unreachable>() {
        return cause;
    }
    match target.write(permit, restart.script(r#"roll_back "$@""#).var("ACTION", action)).await {
        Ok(_) => anyhow!("{cause:#}; containerd's old files are back"),
        Err(error) => anyhow!("{cause:#}; going back to the old files failed too: {error:#}"),
    }
}
