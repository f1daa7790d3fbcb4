//! `meta`, which acts on the run itself and is not counted.

use anyhow::{Context as _, Result, anyhow, ensure};
use muster_inventory::Lesson;

use super::attempt::{Attempt, first_false};
use super::batch::{Batch, Context};
use super::hosts::Host;
use crate::model::Task;

impl Batch<'_> {
    pub async fn meta(&self, task: &Task, hosts: &[&Host], context: Context) -> Result<()> {
        let at_task = |error: anyhow::Error| anyhow!("{error:#}\n{}", task.origin.excerpt());
        let action = task.arguments.get("_raw_params").map(ToString::to_string).unwrap_or_default();
        let (action, session, prepared) = (action.trim(), self.session, self.prepare(task)?);
        let is_for_each =
            ["flush_handlers", "end_host", "end_role", "reset_connection"].contains(&action);
        let mut chosen = Vec::new();
        for (index, host) in hosts.iter().enumerate().take(if is_for_each { usize::MAX } else { 1 })
        {
            let vars = self.vars_of(&host.name, &prepared)?;
            if index == 0 {
                self.announce(task, &vars);
            }
            if first_false(&task.scope.when, &vars).map_err(at_task)?.is_none() {
                chosen.push(*host);
                if action == "reset_connection" {
                    let attempt = Attempt {
                        batch: self,
                        task,
                        name: "",
                        prepared: &prepared,
                        host: &host.name,
                    };
                    session
                        .pool
                        .reset(&attempt.connection_settings(&vars, &vars).map_err(at_task)?)
                        .await;
                }
            }
        }
        match action {
            _ if chosen.is_empty() => {}
            "flush_handlers" => {
                ensure!(
                    !context.is_flushing,
                    at_task(anyhow!("flush_handlers cannot be used as a handler"))
                );
                Box::pin(self.flush(&chosen, context)).await?;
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
            "clear_facts" => {
                self.hosts.iter().for_each(|host| session.learn(&host.name, Lesson::ForgetFacts))
            }
            "clear_host_errors" => self.hosts.iter().for_each(|host| self.clear_errors(host)),
            "refresh_inventory" => session.refresh_inventory()?,
            _ => {}
        }
        Ok(())
    }

    /// A host that failed is back for the next play, and one that was unreachable at once.
    fn clear_errors(&self, host: &Host) {
        self.session.failed.borrow_mut().remove(&host.name);
        self.session.unreachable.borrow_mut().remove(&host.name);
        host.has_ended.set(host.has_ended.get() | host.is_failing.take());
        host.failures_held.set(0);
        host.is_counted_failed.set(false);
        host.is_unreachable.set(false);
    }
}
