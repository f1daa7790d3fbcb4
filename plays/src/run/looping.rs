//! A task's loop on one host.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use muster_events::Kind;
use muster_inventory::{HostVars, Layer, VarsUpdate};
use muster_modules::Effect;
use muster_runner::stop_if_cancelled;
use muster_values::{Map, Release, Undefined, Value, map};

use super::attempt::{Attempt, first_false};
use super::outcome::Outcome;
use crate::model::TaskLoop;
use crate::scope::Scope;

const NO_ITEMS: &str = "No items in the list";

impl Attempt<'_> {
    pub async fn all_items(self) -> Outcome {
        let vars = match self.shared.vars_of(self.host) {
            Ok(vars) => vars,
            Err(error) => return Outcome::failed(&error),
        };
        let outcome = match &self.task.task_loop {
            Some(task_loop) => {
                let _plugin_rules = self.plugin_rules(&vars).apply();
                self.run_loop(task_loop, &vars).await
            }
            None => self.run_item(&vars, &Map::new()).await,
        };
        let outcome = outcome.unwrap_or_else(|error| self.complete(Outcome::failed(&error), &vars));
        self.register_expressions(outcome, &vars)
    }

    async fn run_loop(&self, task_loop: &TaskLoop, vars: &HostVars) -> Result<Outcome> {
        match self.items(task_loop, vars) {
            Ok(items) => self.run_items(task_loop, items, vars).await,
            // An undefined list is no error if `when` is false, since the condition may be there to
            // guard it.
            Err(error) if error.is::<Undefined>() => first_false(&self.task.scope.when, vars)
                .ok()
                .flatten()
                .map(|condition| self.complete(Self::skipped(condition), vars))
                .ok_or(error),
            Err(error) => Err(error),
        }
    }

    fn items(&self, task_loop: &TaskLoop, vars: &HostVars) -> Result<Vec<Value>> {
        if let Some(lookup) = &task_loop.lookup {
            return vars.items_of(lookup, &task_loop.items, self.task.search_folder());
        }
        let items = vars.render(&task_loop.items)?;
        ensure!(
            items.as_list().is_some(),
            "Invalid data passed to 'loop', it requires a list, got {} instead",
            items.kind()
        );
        Ok(items.one_or_many().to_vec())
    }

    async fn run_items(
        &self,
        task_loop: &TaskLoop,
        items: Vec<Value>,
        task_vars: &HostVars,
    ) -> Result<Outcome> {
        let control = Scope { keywords: vec![task_loop.control.clone()], ..Scope::default() };
        let pause = Duration::try_from_secs_f64(control.get("pause", task_vars)?.unwrap_or(0.0))
            .context("loop_control's pause")?;
        let mut combined = Outcome {
            looped: !items.is_empty(),
            is_ignored: true,
            is_failure_overridden: true,
            ..Outcome::default()
        };
        let release = self.release();
        let keeps_results = self.shared.keeps_results() || self.task.reads_loop_result;
        let mut is_any_ignored = false;
        let mut current_vars = task_vars.clone();
        let items = Value::from(items);
        for index in 0..items.one_or_many().len() {
            stop_if_cancelled().await;
            if index > 0 && !pause.is_zero() {
                tokio::time::sleep(pause).await;
            }
            let started = Instant::now();
            let item = item_vars(&control, &items, index, task_vars)?;
            let with_item = |vars: &HostVars| {
                self.vars_after_last_item(vars.with_layer(Layer::evaluated(item.clone())))
            };
            let vars = with_item(&current_vars);
            let mut outcome = match self.run_item(&vars, &item).await {
                Ok(outcome) => outcome,
                Err(error) if release.continues_loop_after_error() => {
                    self.complete(Outcome::failed(&error), &vars)
                }
                // No later item runs, and the earlier ones' results are not kept.
                Err(error) => {
                    let failure =
                        Outcome { is_secret: combined.is_secret, ..Outcome::failed(&error) };
                    return Ok(self.complete(failure, &vars));
                }
            };
            outcome.values.extend(item.clone());
            let updates = outcome.variable_updates(self.task.registered_name());
            if !updates.is_empty() {
                current_vars = current_vars.with_updates(updates);
            }
            let mut vars = current_vars.with_layer(Layer::evaluated(item.clone()));
            if release.has_unified_results() {
                vars = self.vars_with_outcome(&outcome, &vars);
                is_any_ignored |= self.task.scope.flag("ignore_errors", &vars).unwrap_or(false);
            }
            let label = self.label(&control, &mut outcome, &vars);
            let is_last = self.ends_loop(&control, &mut outcome, &vars)?;
            if outcome.inclusions.is_empty() {
                self.report_item(&outcome, label.as_ref().or(item.values().next()), started);
            }
            // Only the latest result can be read, as `_task.result`, unless all are kept.
            let mut results = self.item_results.borrow_mut();
            if let Some(previous) = results.last_mut().filter(|_| !keeps_results) {
                keep_only_status(previous);
            }
            results.push(combined.merge_item(outcome));
            if is_last {
                break;
            }
        }
        combined.values = loop_summary(self.item_results.take(), release);
        combined.is_ignored |= is_any_ignored && !combined.is("unreachable");
        Ok(combined)
    }

    /// The item's `label`, if the loop has one.
    fn label(&self, control: &Scope, outcome: &mut Outcome, vars: &HostVars) -> Option<Value> {
        let error = match control.value("label", vars) {
            Ok(label) => return label,
            Err(error) => error.context("Failed to template loop_control.label"),
        };
        if !self.release().has_unified_results() {
            outcome.values.extend(Outcome::failed(&error).values);
            outcome.is_ignored = self.task.scope.flag("ignore_errors", vars).unwrap_or(false);
        } else if !outcome.is_secret {
            self.shared.run.warn(format!("{}: {error:#}", self.task.origin));
        }
        None
    }

    /// Whether the loop ends after the item that gave `outcome`.
    fn ends_loop(&self, control: &Scope, outcome: &mut Outcome, vars: &HostVars) -> Result<bool> {
        if outcome.is("unreachable") && !outcome.is_ignored && outcome.delegate.is_none() {
            return Ok(true);
        }
        let conditions = control.conditions("break_when");
        if conditions.is_empty() {
            return Ok(false);
        }
        let breaks = first_false(conditions, vars).map(|found| found.is_none());
        if !self.release().has_unified_results() {
            return breaks;
        }
        match &breaks {
            Ok(breaks) => outcome.set("break_when_result", *breaks),
            Err(error) => {
                outcome
                    .values
                    .extend(map! { "failed" => true, "break_when_result" => format!("{error:#}") });
                *outcome = self.complete(std::mem::take(outcome), vars);
            }
        }
        Ok(breaks.unwrap_or(true))
    }

    fn report_item(&self, outcome: &Outcome, label: Option<&Value>, started: Instant) {
        let shared = self.shared;
        let took = started.elapsed();
        let mut report =
            outcome.report(self.task, &shared.name, self.host, took, shared.options.all_results);
        let label = label.filter(|_| !outcome.is_secret).map(super::outcome::without_diffs);
        report
            .play
            .iter_mut()
            .for_each(|play| play.item = Some(Value::from(label.clone()).to_string()));
        shared.reports.emit(self.position, Kind::ItemFinished(report));
    }
}

/// The loop's variables for one item. The item itself is the first entry.
fn item_vars(control: &Scope, items: &Value, index: usize, vars: &HostVars) -> Result<Map> {
    let all = items.one_or_many();
    let name = control.get::<String>("loop_var", vars)?.unwrap_or_else(|| "item".into());
    let mut item = map! { &name => all.get(index), "ansible_loop_var" => &name };
    if let Some(name) = control.get::<String>("index_var", vars)? {
        item.extend(map! { &name => index, "ansible_index_var" => &name });
    }
    if control.flag("extended", vars)? {
        let left = all.len() - index;
        let mut loop_info = map! {
            "index" => index + 1,
            "index0" => index,
            "first" => index == 0,
            "last" => left == 1,
            "length" => all.len(),
            "revindex" => left,
            "revindex0" => left - 1,
        };
        let more = [
            ("allitems", (control.get("extended_allitems", vars)? != Some(false)).then_some(items)),
            ("nextitem", all.get(index + 1)),
            ("previtem", index.checked_sub(1).and_then(|before| all.get(before))),
        ];
        loop_info.extend(
            more.into_iter().filter_map(|(name, value)| Some((name.into(), value?.clone()))),
        );
        item.insert("ansible_loop".into(), loop_info.into());
    }
    Ok(item)
}

impl Outcome {
    /// Merges an item's outcome into the loop's, and returns the item's values.
    fn merge_item(&mut self, item: Self) -> Value {
        self.is_ignored &= item.is_ignored || !item.is_failed_or_unreachable();
        self.is_failure_overridden &= !item.has_failed();
        self.is_secret |= item.is_secret;
        item.effects
            .into_iter()
            .for_each(|(target_host, effect)| self.add_effect(target_host, effect));
        self.notifications.extend(item.notifications);
        self.inclusions.extend(item.inclusions);
        item.values.into()
    }

    /// Adds an effect. Later values replace earlier ones at once, or a loop that adds to a list
    /// would keep every version of it.
    fn add_effect(&mut self, target_host: Option<String>, effect: Effect) {
        match (self.effects.last_mut(), effect) {
            (
                Some((last_host, Effect::SetVariables(VarsUpdate::Set(known)))),
                Effect::SetVariables(VarsUpdate::Set(more)),
            ) if *last_host == target_host => known.extend(more),
            (_, effect) => self.effects.push((target_host, effect)),
        }
    }
}

/// Frees an item's result that nothing will read, such as a command's output.
fn keep_only_status(result: &mut Value) {
    let mut outcome =
        Outcome { values: result.as_map().cloned().unwrap_or_default(), ..Outcome::default() };
    if !outcome.is_failed_or_unreachable() {
        outcome.keep_only_status();
        *result = outcome.values.into();
    }
}

/// The result of a whole loop, given those of its items.
pub(super) fn loop_summary(results: Vec<Value>, release: Release) -> Map {
    let count =
        |name| results.iter().filter(|result| result.get(name).is_some_and(Value::is_true)).count();
    let is_skipped = count("skipped") == results.len();
    let has_failed = count("failed") > 0;
    let mut summary = map! { "changed" => count("changed") > 0 };
    if is_skipped || !release.has_unified_results() {
        summary.insert("skipped".into(), is_skipped.into());
    }
    if has_failed || release.has_unified_results() {
        summary.insert("failed".into(), has_failed.into());
    }
    if count("unreachable") > 0 {
        summary.insert("unreachable".into(), true.into());
    }
    if results.is_empty() && release.has_unified_results() {
        summary.insert("skip_reason".into(), NO_ITEMS.into());
    }
    let (key, message) = match results.is_empty() {
        true => ("skipped_reason", NO_ITEMS),
        false if is_skipped => ("msg", "All items skipped"),
        false if has_failed => ("msg", "One or more items failed"),
        false => ("msg", "All items completed"),
    };
    summary.extend(map! { key => message, "results" => results });
    summary
}
