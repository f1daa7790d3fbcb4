//! One task on a set of hosts: all run it, and then their results take effect in the hosts' order.

use std::cell::Cell;
use std::sync::Arc;

use anyhow::Result;
use muster_events::Status;
use muster_inventory::{HostVars, Layer, VarsUpdate};
use muster_modules::Effect;
use muster_templates::TASK_FOLDER_VARIABLE;
use muster_values::text::has_tags;
use muster_values::{FirstFoundFolder, Map, Value, map};
use tokio::sync::Semaphore;

use super::batch::{Batch, Context};
use super::connection::connection_vars;
use super::hosts::Host;
use super::outcome::Outcome;
use crate::model::{Action, Task};
use crate::play_vars::PreparedVars;

/// Under the free strategy each host would wait for a write of all hosts' pending handlers. With
/// more hosts than this, none waits.
const MAX_FREE_HOSTS_FLUSHED: usize = 100;

impl Batch<'_> {
    pub fn prepare(&self, task: &Task) -> Result<PreparedVars> {
        let variables = self.session.variables();
        let config = variables.inventory().loader().config();
        let mut defaults = connection_vars(&task.scope, &self.session.options.connection, config);
        if matches!(config.release().first_found_folder(), FirstFoundFolder::OfTask) {
            defaults.insert(TASK_FOLDER_VARIABLE.into(), task.search_folder().into());
        }
        self.play.vars.prepare(
            &task.scope,
            &variables.no_host(),
            Some(Layer::unevaluated(defaults)),
            Some(self.magic()),
        )
    }

    pub fn vars_of(&self, host: &str, prepared: &PreparedVars) -> Result<HostVars> {
        prepared.on(&self.play.vars, &self.session.variables().any_host(host)?)
    }

    /// Emits the start of the task, and returns its name as rendered for the first host.
    pub fn announce(&self, task: &Task, vars: &HostVars) -> String {
        let written = task.name.as_ref().unwrap_or(&task.module);
        let rendered = has_tags(written).then(|| vars.render(&written.into()).ok()).flatten();
        let name = task.in_role(&rendered.map_or_else(|| written.clone(), |name| name.to_string()));
        self.report_step(task, &name, vars);
        name
    }

    pub async fn task(&self, task: &Arc<Task>, hosts: &[&Host], context: Context) -> Result<()> {
        let Some(first) = hosts.first() else { return Ok(()) };
        let prepared = self.prepare(task)?;
        let vars = self.vars_of(&first.name, &prepared)?;
        if !super::prompts::confirm_step(self.session, task).await? {
            return Ok(());
        }
        let name = self.announce(task, &vars);
        let is_for_all = match &task.action {
            Action::Module(module) => module.bypasses_host_loop(),
            _ => false,
        };
        let flag = |keyword| task.scope.get::<bool>(keyword, &vars).ok().flatten();
        let shares_result = flag("run_once") == Some(true) && !self.settings.is_free();
        let is_once = is_for_all || flag("run_once") == Some(true);
        let release = vars.variables().inventory().loader().config().release();
        let counts_as_true = |keyword| {
            let written = task.scope.written(keyword).and_then(Value::as_str);
            written.is_some_and(has_tags) && !release.templates_fatal_keywords()
        };
        let asks_fatal =
            flag("any_errors_fatal").or(self.session.switch("any_errors_fatal")?) == Some(true);
        let is_fatal =
            (asks_fatal || counts_as_true("any_errors_fatal")) && !counts_as_true("ignore_errors");
        if self.settings.is_free()
            && (is_once || is_fatal || self.settings.max_fail_percentage.is_some())
        {
            self.session.run.warn(
                "with the free strategy, run_once, any_errors_fatal and max_fail_percentage \
                 have no effect",
            );
        }
        let is_once = is_once && !self.settings.is_free();
        if let Some(limit) =
            task.scope.get::<usize>("throttle", &vars).ok().flatten().filter(|limit| *limit > 0)
        {
            task.slots.get_or_init(|| Semaphore::new(limit.min(Semaphore::MAX_PERMITS)));
        }
        let running = if is_once { std::slice::from_ref(first) } else { hosts };
        // The pending handlers are written first, because the run may be killed during a task on a
        // host.
        if task.may_need_host()
            && (!self.settings.is_free() || self.hosts.len() <= MAX_FREE_HOSTS_FLUSHED)
        {
            self.pending_handlers.flush();
        }
        // While `vars` exists, updating the host's variables would copy all of them.
        drop(vars);
        let outcomes = self.on_each(self.task_run(task, &name, prepared, context), running).await;
        let results: Vec<_> = running.iter().copied().zip(outcomes).collect();
        self.apply_results(task, &results, shares_result, context)?;
        self.session.emit_warnings();
        let has_failure = results
            .iter()
            .any(|(_, outcome)| outcome.is_failed_or_unreachable() && !outcome.is_ignored);
        let (included, has_unreadable_include) =
            self.read_included(task, &name, results, context)?;
        if (has_failure || has_unreadable_include) && !self.settings.is_free() {
            let others =
                self.hosts.iter().filter(|host| is_once && context.has_rescue && host.is_active());
            others.for_each(|host| host.misses_rescue.set(true));
            if is_fatal != asks_fatal {
                self.session.run.warn(format!(
                    "{}: as in Ansible, a template in any_errors_fatal or ignore_errors counts as true \
                     in deciding whether the other hosts go on",
                    task.origin
                ));
            }
            if is_fatal && context.has_rescue {
                self.count_others_as_failed();
            }
            if is_once || is_fatal {
                self.fail_all();
            }
            self.check_max_failures(context);
        }
        for (step, hosts) in included {
            self.steps(&[step], &hosts, context, &Cell::new(false)).await?;
        }
        Ok(())
    }

    fn apply_results(
        &self,
        task: &Task,
        results: &[(&Host, Outcome)],
        shares_result: bool,
        context: Context,
    ) -> Result<()> {
        let mut changes = Vec::new();
        let mut notified = Vec::new();
        for (host, outcome) in results {
            let sharing = if shares_result {
                self.hosts.iter().filter(|host| !host.is_unreachable.get()).collect()
            } else {
                vec![*host]
            };
            let status = outcome.status();
            for (target_host, effect) in
                outcome.effects.iter().filter(|_| matches!(status, Status::Ok | Status::Changed))
            {
                let names = target_host.as_ref().map_or_else(
                    || sharing.iter().map(|host| &host.name).collect(),
                    |name| vec![name],
                );
                match effect {
                    Effect::SetVariables(update) => names
                        .iter()
                        .for_each(|name| self.session.update_variables(name, update.clone())),
                    Effect::ChangeInventory(change) => changes.push(change),
                    Effect::Stats { data, per_host, aggregate } => {
                        let hosts = if *per_host {
                            names.iter().map(|name| name.as_str()).collect()
                        } else {
                            Vec::new()
                        };
                        self.session.stats.borrow_mut().add(data, hosts, *aggregate);
                    }
                }
            }
            if task.scope.written("register").is_some() {
                let mut registered = outcome.registered.clone();
                registered.extend(
                    task.registered_name()
                        .map(|name| (name.clone(), outcome.values.clone().into())),
                );
                for host in &sharing {
                    self.session.update_variables(&host.name, VarsUpdate::Set(registered.clone()));
                }
            }
            if status != Status::Skipped
                && !outcome.is("unreachable")
                && let Some(role) = task.scope.role()
            {
                host.roles_begun.borrow_mut().insert(role.key.clone());
            }
            match status {
                Status::Changed => {
                    notified.extend(outcome.notifications.iter().map(|name| (*host, name.as_str())))
                }
                Status::Unreachable => host.is_unreachable.set(true),
                Status::Failed => self.fail(task, host, outcome, &sharing, context),
                _ => {}
            }
        }
        self.notify(task, &notified, context)?;
        self.session.add_to_inventory(&changes, &task.origin)
    }

    pub fn fail(
        &self,
        task: &Task,
        host: &Host,
        outcome: &Outcome,
        sharing: &[&Host],
        context: Context,
    ) {
        host.is_failing.set(true);
        if context.has_rescue {
            let mut failed_task: Map =
                task.scope.keywords.last().and_then(Value::as_map).cloned().unwrap_or_default();
            failed_task.extend(map! {
                "name" => task.name.clone().unwrap_or_default(),
                "action" => &task.module,
                "args" => task.arguments.clone(),
            });
            let failure_vars = map! {
                "ansible_failed_task" => Value::from(failed_task).into_unsafe(),
                "ansible_failed_result" => outcome.values.clone(),
            };
            sharing.iter().for_each(|host| {
                self.session.update_variables(&host.name, VarsUpdate::Set(failure_vars.clone()))
            });
        }
    }
}
