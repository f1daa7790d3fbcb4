//! A task once on one host: its condition, its connection, its module, and the judgement of the result.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use muster_events::Kind;
use muster_inventory::{HostVars, Map, Undefined, Value, map};
use muster_modules::{Effect, Job, Module, Reply, Setting};
use muster_runner::stop_if_cancelled;
use muster_tasks::Gate;

use super::forks::TaskRun;
use super::outcome::{Inclusion, Outcome};
use crate::model::{Action, Task};
use crate::read::find_module;

pub(super) struct Attempt<'a> {
    pub shared: &'a TaskRun,
    pub task: &'a Task,
    pub host: &'a str,
    /// The host's place in the task's order.
    pub position: usize,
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

fn usual_poll_seconds(vars: &HostVars) -> Result<u64> {
    let config = vars.variables().inventory().loader().config();
    Ok(config.number("defaults", "poll_interval", &["ANSIBLE_POLL_INTERVAL"])?.unwrap_or(15))
}

impl<'a> Attempt<'a> {
    pub fn new(shared: &'a TaskRun, host: &'a str, position: usize) -> Self {
        Self { shared, task: &shared.task, host, position }
    }

    pub fn skipped(condition: &Value) -> Outcome {
        let values = map! { "skipped" => true, "skip_reason" => "Conditional result was False", "false_condition" => condition.clone().into_unsafe() };
        Reply::new(false).with_all(values).into()
    }

    /// # Errors
    /// If the task's condition, keywords or arguments cannot be evaluated. That also ends its loop.
    pub async fn once(&self, vars: &HostVars, item: &Map) -> Result<Outcome> {
        let outcome = match first_false(&self.task.scope.when, vars)? {
            Some(condition) => Self::skipped(condition),
            None => self.carry_out(vars, item).await?,
        };
        Ok(self.judged(outcome, vars))
    }

    pub fn judged(&self, mut outcome: Outcome, vars: &HostVars) -> Outcome {
        outcome.is_secret |= self.is_secret(vars);
        let keyword =
            if outcome.is("unreachable") { "ignore_unreachable" } else { "ignore_errors" };
        outcome.is_ignored =
            outcome.is_bad() && self.task.scope.flag(keyword, vars).unwrap_or(false);
        outcome
    }

    /// If `no_log` cannot be evaluated, the task is treated as secret.
    fn is_secret(&self, vars: &HostVars) -> bool {
        self.task
            .scope
            .get("no_log", vars)
            .and_then(|own| own.map_or_else(|| self.shared.switch("no_log"), |own| Ok(Some(own))))
            .map_or(true, |flag| flag == Some(true))
    }

    async fn carry_out(&self, vars: &HostVars, item: &Map) -> Result<Outcome> {
        let task = self.task;
        let scope = &self.task.scope;
        let module = match &task.action {
            Action::Module(module) => module.clone(),
            Action::Include { .. } | Action::Meta => {
                let inclusions =
                    vec![Inclusion { arguments: self.arguments(vars)?, item: item.clone() }];
                return Ok(Outcome { inclusions, ..Reply::new(false).into() });
            }
            Action::Undecided => {
                let name = vars.render(&task.module.as_str().into())?.to_string();
                find_module(&self.shared.options.library, &name, scope)?
            }
        };
        self.check_keywords(vars)?;
        let delegate = self.delegate(vars)?;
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
            self.apply_whens(&mut outcome, vars);
            if retries == 0
                || if until.is_empty() {
                    !outcome.is("failed")
                } else {
                    first_false(until, &self.knowing(&outcome, vars))?.is_none()
                }
            {
                break outcome;
            }
            if attempts > retries {
                outcome.is_excused =
                    outcome.values.get("failed_when_result").is_some_and(|says| !says.is_true());
                outcome.values.extend(map! { "attempts" => retries, "failed" => true });
                break outcome;
            }
            let reason = format!(
                "{} to succeed ({} retries left)",
                self.shared.name,
                retries - attempts + 1
            );
            self.shared.run.emit(Kind::Waiting { host: self.host.into(), reason });
            tokio::time::sleep(
                seconds(scope.get("delay", vars)?.or(Some(5.0))).unwrap_or(Duration::from_secs(1)),
            )
            .await;
        };
        if delegate.is_some() && scope.flag("delegate_facts", vars)? {
            outcome
                .effects
                .iter_mut()
                .filter(|(_, effect)| matches!(effect, Effect::Learn(_)))
                .for_each(|(about, _)| about.clone_from(&delegate));
        }
        outcome.notifications = Value::from(scope.value("notify", vars)?)
            .one_or_many()
            .iter()
            .map(ToString::to_string)
            .collect();
        Ok(Outcome { delegate, ..outcome })
    }

    /// These keywords are read where an error cannot be reported, so a bad value fails the task here.
    fn check_keywords(&self, vars: &HostVars) -> Result<()> {
        for keyword in ["run_once", "any_errors_fatal", "ignore_errors", "ignore_unreachable"] {
            self.task.scope.flag(keyword, vars)?;
        }
        self.task.scope.get::<i64>("throttle", vars).map(drop)
    }

    fn arguments(&self, vars: &HostVars) -> Result<Map> {
        let mut all = Map::new();
        for set in &self.task.argument_sets {
            let given = vars.render(set)?;
            all.extend(
                given
                    .as_map()
                    .with_context(|| {
                        format!("the arguments must be a dictionary, not {}", given.kind())
                    })?
                    .clone(),
            );
        }
        for (name, value) in &self.task.arguments {
            // These are not text: `apply` is for later tasks, and `that` is code, which stops at its first false part.
            let is_kept = matches!(
                (name.as_str(), &self.task.action),
                (Some("apply"), Action::Include { .. })
            ) || name.as_str() == Some("that")
                && value.as_list().is_some()
                && self.task.module.ends_with("assert");
            let rendered = if is_kept { Ok(value.clone()) } else { vars.render(value) };
            let undefined = |error: anyhow::Error| {
                if error.is::<Undefined>() {
                    anyhow!("The task includes an option with an undefined variable: {error}")
                } else {
                    error
                }
            };
            all.insert(name.clone(), rendered.map_err(undefined)?);
        }
        Ok(vars
            .without_omitted(all.into())
            .as_ref()
            .and_then(Value::as_map)
            .cloned()
            .unwrap_or_default())
    }

    fn knowing(&self, outcome: &Outcome, vars: &HostVars) -> HostVars {
        vars.having_learned(outcome.lessons(self.task.scope.written("register")))
    }

    fn apply_whens(&self, outcome: &mut Outcome, vars: &HostVars) {
        for name in ["changed", "failed"] {
            let conditions = self.task.scope.conditions(&format!("{name}_when"));
            if conditions.is_empty() || outcome.values.contains_key("skipped") {
                continue;
            }
            match first_false(conditions, &self.knowing(outcome, vars)).map(|found| found.is_none()) {
                Ok(holds) if name == "failed" => outcome.values.extend(map! { "failed" => holds, "failed_when_result" => holds }),
                Ok(holds) => outcome.set(name, holds),
                Err(error) => return outcome.values.extend(map! { "failed" => true, format!("{name}_when_result") => format!("{error:#}") }),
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
        let of_host = match delegate.filter(|_| module.needs_host()) {
            Some(name) => self.delegate_vars(name, vars, item)?,
            None => vars.clone(),
        };
        if module.needs_host() {
            muster_inventory::support::refuse_variables(&of_host)?;
        }
        let mut connection = None;
        if module.needs_host() {
            connection = Some(shared.pool.lease(self.connection_settings(vars, &of_host)?).await);
        }
        if let Some(connection) = connection.as_ref().filter(|_| module.is_native("user")) {
            shared.pool.end_become_shells(connection.settings()).await;
        }
        let is_local = connection.as_ref().is_some_and(|connection| connection.address().is_none());
        let limit = seconds(scope.get("async", vars)?).filter(|limit| !limit.is_zero());
        let poll = match seconds(scope.get("poll", vars)?) {
            Some(own) => own,
            None => Duration::from_secs(usual_poll_seconds(vars)?),
        };
        let setting = Setting {
            run: &shared.run,
            host_vars: &of_host,
            library: &shared.options.library,
            collections: &scope.collections,
            vars,
            delegated_from: delegate
                .filter(|_| module.is_native("synchronize"))
                .map(|_| self.connection_settings(vars, vars))
                .transpose()?,
            folder: is_local.then(|| shared.play_vars.folder.display().to_string()),
            gate: if scope.get("check_mode", vars)?.unwrap_or(shared.options.check) {
                Gate::Closed
            } else {
                Gate::Open
            },
            diff: scope.get("diff", vars)?.unwrap_or(shared.options.diff),
            follow: shared.options.follow,
            is_secret: self.is_secret(vars),
            is_result_read: shared.keeps_results(),
            verbosity: shared.options.verbosity,
            environment: if connection.is_some() { self.environment(vars)? } else { Vec::new() },
            connection,
            job: limit.map(|limit| Job { limit, poll }),
            facts: shared.variables.facts_of(of_host.name()),
            module_defaults: &scope.module_defaults,
            written: &self.task.arguments,
            origin: &self.task.origin,
            operator: &*shared.options.operator,
        };
        let configured = || {
            vars.variables().inventory().loader().config().number(
                "defaults",
                "task_timeout",
                &["ANSIBLE_TASK_TIMEOUT"],
            )
        };
        let patience =
            scope.get::<u64>("timeout", vars)?.or(configured()?).filter(|seconds| *seconds > 0);
        // A module may also change files on the controller.
        stop_if_cancelled().await;
        let called = match patience {
            Some(seconds) => tokio::time::timeout(
                Duration::from_secs(seconds.min(1 << 30)),
                module.call(arguments, &setting),
            )
            .await
            .ok(),
            None => Some(module.call(arguments, &setting).await),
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
                let message = format!(
                    "The {} action failed to execute in the expected time frame ({}) and was terminated",
                    self.task.module,
                    patience.unwrap_or(0)
                );
                Reply::failed(message).with("timedout", map! { "period" => patience })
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
