//! Running a task once on one host: its condition, its connection, its module, and the evaluation
//! of the result.

use std::cell::RefCell;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use muster_inventory::HostVars;
use muster_modules::{Effect, Job, Module, Reply, TaskContext};
use muster_plugins::TaskRules;
use muster_runner::stop_if_cancelled;
use muster_tasks::Gate;
use muster_values::{Map, Release, Undefined, Value, map};

use super::forks::TaskRun;
use super::observer::keywords_for_plugin;
use super::outcome::{Inclusion, NO_TRACEBACK, Outcome};
use crate::model::{Action, Task};
use crate::read::find_module;

pub(super) struct Attempt<'a> {
    pub shared: &'a TaskRun,
    pub task: &'a Task,
    pub host: &'a str,
    /// The host's position in the task's order.
    pub position: usize,
    /// The results of the loop's items so far.
    pub item_results: RefCell<Vec<Value>>,
}

pub(super) fn first_false<'c>(
    conditions: &'c [Value],
    vars: &HostVars,
) -> Result<Option<&'c Value>> {
    for condition in conditions {
        if !vars
            .holds(condition)
            .with_context(|| format!("The conditional check '{condition}' failed"))?
        {
            return Ok(Some(condition));
        }
    }
    Ok(None)
}

fn seconds(amount: Option<f64>) -> Option<Duration> {
    amount.and_then(|amount| Duration::try_from_secs_f64(amount.min(1e9)).ok())
}

fn default_poll_seconds(vars: &HostVars) -> Result<u64> {
    let config = vars.variables().inventory().loader().config();
    Ok(config.number("defaults", "poll_interval", &["ANSIBLE_POLL_INTERVAL"])?.unwrap_or(15))
}

impl<'a> Attempt<'a> {
    pub fn new(shared: &'a TaskRun, host: &'a str, position: usize) -> Self {
        Self { shared, task: &shared.task, host, position, item_results: RefCell::default() }
    }

    pub fn release(&self) -> Release {
        self.shared.variables.inventory().loader().config().release()
    }

    pub fn skipped(condition: &Value) -> Outcome {
        let values = map! {
            "skipped" => true,
            "skip_reason" => "Conditional result was False",
            "false_condition" => condition.clone().into_unsafe(),
        };
        Reply::new(false).with_all(values).into()
    }

    /// # Errors
    /// If the task's condition, keywords or arguments cannot be evaluated.
    pub async fn run_item(&self, vars: &HostVars, item: &Map) -> Result<Outcome> {
        let _plugin_rules = self.plugin_rules(vars).apply();
        let outcome = match first_false(&self.task.scope.when, vars)? {
            Some(condition) => Self::skipped(condition),
            None => self.run_with_retries(vars, item).await?,
        };
        Ok(self.complete(outcome, vars))
    }

    pub fn plugin_rules(&self, vars: &HostVars) -> TaskRules {
        // An invalid timeout is reported later, and only for a task that is not skipped.
        let time_limit = self.timeout(vars).unwrap_or_default();
        TaskRules { time_limit, is_secret: self.is_secret(vars) }
    }

    /// Applies `no_log` and `ignore_errors`, and adds the keys that the release gives every result.
    pub fn complete(&self, mut outcome: Outcome, vars: &HostVars) -> Outcome {
        if outcome.is("failed") && self.release().marks_failures_with_exception() {
            outcome.values.entry("exception".into()).or_insert(NO_TRACEBACK.into());
        }
        if self.release().has_unified_results() {
            outcome.values.entry("failed".into()).or_insert(false.into());
        }
        outcome.is_secret |= self.is_secret(vars);
        let keyword =
            if outcome.is("unreachable") { "ignore_unreachable" } else { "ignore_errors" };
        outcome.is_ignored = outcome.is_failed_or_unreachable()
            && self.task.scope.flag(keyword, vars).unwrap_or(false);
        outcome
    }

    /// If `no_log` cannot be evaluated, the task is treated as secret.
    pub fn is_secret(&self, vars: &HostVars) -> bool {
        self.task
            .scope
            .get("no_log", vars)
            .and_then(|keyword| {
                keyword.map_or_else(|| self.shared.switch("no_log"), |flag| Ok(Some(flag)))
            })
            .map_or(true, |flag| flag == Some(true))
    }

    async fn run_with_retries(&self, vars: &HostVars, item: &Map) -> Result<Outcome> {
        let task = self.task;
        let scope = &self.task.scope;
        let module = match &task.action {
            Action::Module(module) => module.clone(),
            Action::Include { .. } | Action::Meta => {
                let arguments = vars.without_omitted_entries(self.arguments(vars)?);
                let inclusions = vec![Inclusion { arguments, item: item.clone() }];
                return Ok(Outcome { inclusions, ..Reply::new(false).into() });
            }
            Action::Unresolved => {
                let name = vars.render(&task.module.as_str().into())?.to_string();
                find_module(&self.shared.options.library, &name, scope)?
            }
        };
        self.check_keywords(vars)?;
        let delegate = self.delegate(vars)?;
        let vars = &self.with_delegated_vars(delegate.as_deref(), vars)?;
        let arguments = match &delegate {
            Some(name) => self.arguments(&self.with_connection_of(name, vars)?)?,
            None => self.arguments(vars)?,
        };
        let until = scope.conditions("until");
        let retries = scope
            .get::<i64>("retries", vars)?
            .unwrap_or(if until.is_empty() { 0 } else { 3 })
            .max(0);
        let mut attempts = 0;
        let mut outcome = loop {
            attempts += 1;
            let mut outcome =
                self.call(&module, arguments.clone(), vars, item, delegate.as_deref()).await?;
            if outcome.is("unreachable") || outcome.values.contains_key("timedout") {
                break outcome;
            }
            outcome.values.extend((retries > 0).then(|| ("attempts".into(), attempts.into())));
            self.apply_changed_and_failed_when(&mut outcome, vars);
            if retries == 0 {
                break outcome;
            }
            let has_succeeded = if until.is_empty() {
                !outcome.is("failed")
            } else {
                first_false(until, &self.vars_with_outcome(&outcome, vars))?.is_none()
            };
            if has_succeeded {
                break outcome;
            }
            if attempts > retries {
                outcome.is_failure_overridden = outcome
                    .values
                    .get("failed_when_result")
                    .is_some_and(|result| !result.is_true());
                let shows_failed =
                    !outcome.is_failure_overridden || !self.release().has_unified_results();
                outcome.values.extend(map! { "attempts" => retries, "failed" => shows_failed });
                break outcome;
            }
            self.report_retry(vars, delegate.as_deref(), retries - attempts + 1);
            let delay = seconds(scope.get("delay", vars)?.or(Some(5.0)));
            tokio::time::sleep(delay.unwrap_or(Duration::from_secs(1))).await;
        };
        self.add_version_hint(&module, &mut outcome, vars);
        if delegate.is_some() && scope.flag("delegate_facts", vars)? {
            outcome
                .effects
                .iter_mut()
                .filter(|(_, effect)| matches!(effect, Effect::SetVariables(_)))
                .for_each(|(target_host, _)| target_host.clone_from(&delegate));
        }
        outcome.notifications = Value::from(scope.value("notify", vars)?)
            .one_or_many()
            .iter()
            .map(ToString::to_string)
            .collect();
        let delegate_address = self.address_of(delegate.as_deref());
        Ok(Outcome { delegate, delegate_address, ..outcome })
    }

    pub fn timeout(&self, vars: &HostVars) -> Result<Option<Duration>> {
        let config = vars.variables().inventory().loader().config();
        let configured = config.number("defaults", "task_timeout", &["ANSIBLE_TASK_TIMEOUT"])?;
        let seconds = self.task.scope.get::<u64>("timeout", vars)?.or(configured);
        let seconds = seconds.filter(|seconds| *seconds > 0);
        Ok(seconds.map(|seconds| Duration::from_secs(seconds.min(1 << 30))))
    }

    /// These keywords are read where an error cannot be reported, so a bad value fails the task
    /// here.
    fn check_keywords(&self, vars: &HostVars) -> Result<()> {
        for keyword in ["run_once", "any_errors_fatal", "ignore_errors", "ignore_unreachable"] {
            self.task.scope.flag(keyword, vars)?;
        }
        self.task.scope.get::<i64>("throttle", vars).map(drop)
    }

    /// An argument may still be `omit`, which also cancels its entry in `module_defaults`.
    fn arguments(&self, vars: &HostVars) -> Result<Map> {
        let mut all = Map::new();
        for set in &self.task.argument_sets {
            let given = vars.render(set)?;
            let entries = given.as_map().with_context(|| {
                format!("the arguments must be a dictionary, not {}", given.kind())
            })?;
            all.extend(entries.clone());
        }
        for (name, value) in &self.task.arguments {
            // Two arguments are not rendered here: `apply` is for later tasks, and `that` holds
            // conditions, whose evaluation stops at the first false one.
            let is_apply = matches!(
                (name.as_str(), &self.task.action),
                (Some("apply"), Action::Include { .. })
            );
            let is_assertion = name.as_str() == Some("that")
                && value.as_list().is_some()
                && self.task.module.ends_with("assert");
            let rendered =
                if is_apply || is_assertion { Ok(value.clone()) } else { vars.render(value) };
            let undefined = |error: anyhow::Error| {
                if error.is::<Undefined>() {
                    anyhow!("The task includes an option with an undefined variable. {error}")
                } else {
                    error
                }
            };
            all.insert(name.clone(), rendered.map_err(undefined)?);
        }
        Ok(all)
    }

    fn apply_changed_and_failed_when(&self, outcome: &mut Outcome, vars: &HostVars) {
        for name in ["changed", "failed"] {
            let conditions = self.task.scope.conditions(&format!("{name}_when"));
            if conditions.is_empty() || outcome.values.contains_key("skipped") {
                continue;
            }
            let evaluated = first_false(conditions, &self.vars_with_outcome(outcome, vars));
            match evaluated.map(|found| found.is_none()) {
                Ok(holds) if name == "failed" => {
                    let release = self.release();
                    // `fail` and `assert` raise no exception, so there is none to suppress.
                    let name = self.task.module.rsplit('.').next().unwrap_or_default();
                    let drops_exception = !holds && !["fail", "assert"].contains(&name);
                    let is_suppressed = outcome.is("failed")
                        && release.marks_failures_with_exception()
                        && (drops_exception || release.has_unified_results());
                    if is_suppressed {
                        outcome.set("failed_when_suppressed_exception", NO_TRACEBACK);
                    }
                    outcome.values.extend(map! { "failed" => holds, "failed_when_result" => holds })
                }
                Ok(holds) if self.release().has_unified_results() => outcome
                    .values
                    .extend(map! { "changed" => holds, "changed_when_result" => holds }),
                Ok(holds) => outcome.set(name, holds),
                Err(error) => {
                    outcome.values.extend(map! {
                        "failed" => true,
                        format!("{name}_when_result") => format!("{error:#}"),
                    });
                    return;
                }
            }
        }
    }

    async fn call(
        &self,
        module: &Module,
        arguments: Map,
        vars: &HostVars,
        item: &Map,
        delegate: Option<&str>,
    ) -> Result<Outcome> {
        let shared = self.shared;
        let scope = &self.task.scope;
        let host_vars = match delegate.filter(|_| module.needs_host()) {
            Some(name) => self.delegate_vars(name, vars, item)?,
            None => vars.clone(),
        };
        if module.needs_host() {
            muster_inventory::support::refuse_variables(&host_vars)?;
        }
        let mut connection = None;
        if module.needs_host() {
            connection = Some(shared.pool.lease(self.connection_settings(vars, &host_vars)?).await);
        }
        if let Some(connection) = connection.as_ref().filter(|_| module.is_native("user")) {
            shared.pool.end_become_shells(connection.settings()).await;
        }
        let is_local = connection.as_ref().is_some_and(|connection| connection.address().is_none());
        let limit = seconds(scope.get("async", vars)?).filter(|limit| !limit.is_zero());
        let poll = match seconds(scope.get("poll", vars)?) {
            Some(interval) => interval,
            None => Duration::from_secs(default_poll_seconds(vars)?),
        };
        let mut login = None;
        if let (Module::Action(_), Some(connection)) = (module, &connection)
            && connection.settings().has_become()
        {
            login = Some(shared.pool.lease(connection.settings().without_become()).await);
        }
        let stopped_plugin = OnceLock::new();
        let setting = TaskContext {
            login,
            keywords: match module {
                Module::Action(_) => keywords_for_plugin(self.task, vars),
                _ => Map::new(),
            },
            stopped_plugin: &stopped_plugin,
            run: &shared.run,
            host_vars: &host_vars,
            library: &shared.options.library,
            collections: &scope.collections,
            vars,
            delegated_from: delegate
                .filter(|_| module.is_native("synchronize"))
                .map(|_| self.connection_settings(vars, vars))
                .transpose()?,
            folder: is_local.then(|| shared.play_vars.folder.display().to_string()),
            gate: if scope.boolean("check_mode", vars)?.unwrap_or(shared.options.check) {
                Gate::Closed
            } else {
                Gate::Open
            },
            diff: scope.boolean("diff", vars)?.unwrap_or(shared.options.diff),
            follow: shared.options.follow,
            is_secret: self.is_secret(vars),
            is_result_read: shared.keeps_results(),
            verbosity: shared.options.verbosity,
            environment: if connection.is_some() { self.environment(vars)? } else { Vec::new() },
            connection,
            job: limit.map(|limit| Job { limit, poll }),
            facts: shared.variables.facts_of(host_vars.name()),
            module_defaults: &scope.module_defaults,
            raw_arguments: &self.task.arguments,
            origin: &self.task.origin,
            operator: &*shared.options.operator,
        };
        let timeout = self.timeout(vars)?;
        // Cancellation is checked here too, because a module may also change files on the
        // controller.
        stop_if_cancelled().await;
        let call = muster_runner::with_no_log(setting.is_secret, module.call(arguments, &setting));
        let called = match timeout {
            Some(limit) => tokio::time::timeout(limit, call).await.ok(),
            None => Some(call.await),
        };
        let mut reply = match called {
            Some(Ok(reply)) => reply,
            Some(Err(unreachable)) => {
                return Ok(Reply::new(false)
                    .with("unreachable", true)
                    .with("msg", unreachable.0)
                    .into());
            }
            None => {
                let seconds = timeout.unwrap_or_default().as_secs();
                let place = stopped_plugin.get().map(|plugin| format!(" in {plugin}"));
                let message = format!(
                    "The {} action failed to execute in the expected time frame ({seconds}) \
                     and was terminated{}",
                    self.task.module,
                    place.unwrap_or_default()
                );
                Reply::failed(message).with("timedout", map! { "period" => seconds })
            }
        };
        reply.values.entry("failed".into()).or_insert(false.into());
        reply
            .diffs
            .retain(|_| setting.diff && reply.values.get("changed").is_some_and(Value::is_true));
        if module.needs_host() {
            reply.values =
                Value::from(reply.values).into_unsafe().as_map().cloned().unwrap_or_default();
        }
        Ok(reply.into())
    }
}
