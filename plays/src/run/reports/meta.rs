//! What a `meta` task reports. Programs match on these phrases, so they are Ansible's.

use std::time::Duration;

use anyhow::Result;
use muster_events::Kind;
use muster_modules::Reply;
use muster_values::map;

use crate::run::batch::Batch;
use crate::run::forks::TaskRun;
use crate::run::hosts::Host;
use crate::run::outcome::Outcome;

impl Batch<'_> {
    /// Reports the task for each of `hosts`. `holds` says for each whether the task's `when` holds.
    pub fn report_meta(
        &self,
        task_run: &TaskRun,
        action: &str,
        hosts: &[&Host],
        holds: &[bool],
    ) -> Result<()> {
        let task = &task_run.task;
        let role = task.scope.role().map_or("", |role| &role.name);
        let release = task_run.variables.inventory().loader().config().release();
        for (host, holds) in hosts.iter().zip(holds) {
            let name = self.announce(task, &task_run.vars_of(&host.name)?);
            let mut outcome = if *holds {
                if action == "flush_handlers" {
                    self.report_notified(&[host]);
                }
                Outcome::from(Reply::new(false).with("msg", done(action, &host.name, role)))
            } else {
                skipped(action, &host.name, role)
            };
            if release.marks_skipped_meta_unchanged() {
                outcome.set("changed", false);
            }
            let report = outcome.report(task, &name, &host.name, Duration::ZERO, true);
            self.session.run.emit(Kind::MetaFinished(report));
        }
        Ok(())
    }
}

fn done(action: &str, host: &str, role: &str) -> String {
    match action {
        "flush_handlers" => format!("triggered running handlers for {host}"),
        "refresh_inventory" => "inventory successfully refreshed".into(),
        "clear_facts" => "facts cleared".into(),
        "clear_host_errors" => "cleared host errors".into(),
        "end_batch" => "ending batch".into(),
        "end_play" => "ending play".into(),
        "end_host" => format!("ending play for {host}"),
        "end_role" => format!("ending role {role} for {host}"),
        "reset_connection" => "reset connection".into(),
        other => other.into(),
    }
}

fn skipped(action: &str, host: &str, role: &str) -> Outcome {
    let consequence = match action {
        "flush_handlers" => format!(", not running handlers for {host}"),
        "clear_facts" => format!(", not clearing facts and fact cache for {host}"),
        "clear_host_errors" => format!(", not clearing host error state for {host}"),
        "end_batch" => ", continuing current batch".into(),
        "end_play" => ", continuing play".into(),
        "end_host" => format!(", continuing execution for {host}"),
        "end_role" => format!(", continuing role {role} for {host}"),
        _ => String::new(),
    };
    let message = match action {
        "end_host" => format!("{action} conditional evaluated to false{consequence}"),
        other => other.into(),
    };
    let reason = format!("{action} conditional evaluated to False{consequence}");
    let values = map! { "msg" => message, "skipped" => true, "skip_reason" => reason };
    Outcome { values, ..Outcome::default() }
}
