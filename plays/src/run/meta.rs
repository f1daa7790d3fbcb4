//! `meta`, which acts on the run itself and is not counted.

use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow, ensure};
use muster_inventory::VarsUpdate;

use super::attempt::Attempt;
use super::batch::{Batch, Context};
use super::hosts::Host;
use crate::model::Task;

impl Batch<'_> {
    pub async fn meta(&self, task: &Arc<Task>, hosts: &[&Host], context: Context) -> Result<()> {
        let at_task = |error: anyhow::Error| anyhow!("{error:#}\n{}", task.origin.excerpt());
        let action = task.arguments.get("_raw_params").map(ToString::to_string).unwrap_or_default();
        let action = action.trim();
        let session = self.session;
        let task_run = Arc::new(self.task_run(task, "", self.prepare(task)?, context));
        let is_for_each = ["noop", "flush_handlers", "end_host", "end_role", "reset_connection"]
            .contains(&action);
        let hosts = if is_for_each { hosts } else { hosts.get(..1).unwrap_or_default() };
        let holds = self.conditions_hold(&task_run, hosts).await.map_err(at_task)?;
        self.report_meta(&task_run, action, hosts, &holds)?;
        let chosen: Vec<_> =
            hosts.iter().zip(holds).filter_map(|(host, holds)| holds.then_some(*host)).collect();
        match action {
            _ if chosen.is_empty() => {}
            "flush_handlers" => {
                ensure!(
                    !context.is_flushing,
                    at_task(anyhow!("flush_handlers cannot be used as a handler"))
                );
                Box::pin(self.flush(&chosen, context)).await?;
            }
            "reset_connection" => {
                for (position, host) in chosen.iter().enumerate() {
                    let vars = task_run.vars_of(&host.name)?;
                    let attempt = Attempt::new(&task_run, &host.name, position);
                    let settings = attempt.connection_settings(&vars, &vars).map_err(at_task)?;
                    session.pool.reset(&settings).await;
                }
            }
            "end_host" => chosen.iter().for_each(|host| host.has_ended.set(true)),
            "end_role" => {
                let role = task
                    .scope
                    .role()
                    .filter(|_| !context.is_flushing)
                    .context("end_role is only for a role's tasks")
                    .map_err(at_task)?;
                chosen
                    .iter()
                    .for_each(|host| *host.leaving_role.borrow_mut() = Some(role.key.clone()));
            }
            "end_batch" | "end_play" => {
                self.hosts.iter().for_each(|host| host.has_ended.set(true));
                self.ends_play.set(action == "end_play");
            }
            "clear_facts" => self
                .hosts
                .iter()
                .for_each(|host| session.update_variables(&host.name, VarsUpdate::ClearFacts)),
            "clear_host_errors" => self.hosts.iter().for_each(|host| self.clear_errors(host)),
            "refresh_inventory" => session.refresh_inventory()?,
            _ => {}
        }
        Ok(())
    }

    /// Clears a host's errors. A host that failed takes part again from the next play, and one that
    /// was unreachable at once.
    fn clear_errors(&self, host: &Host) {
        self.session.lost.borrow_mut().remove(&host.name);
        host.has_ended.set(host.has_ended.get() | host.is_failing.take());
        host.deferred_failures.set(0);
        self.cached_magic.take();
        host.is_counted_failed.set(false);
        host.is_unreachable.set(false);
    }
}
