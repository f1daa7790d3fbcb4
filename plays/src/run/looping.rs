//! A task's loop on one host.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use muster_events::Kind;
use muster_inventory::{HostVars, Layer, VarsUpdate};
use muster_modules::Effect;
use muster_runner::stop_if_cancelled;
use muster_values::{Map, Undefined, Value, map};

use super::attempt::{Attempt, first_false};
use super::outcome::Outcome;
use crate::model::TaskLoop;
use crate::scope::Scope;

impl Attempt<'_> {
    pub async fn all_items(self) -> Outcome {
        let vars = match self.shared.vars_of(self.host) {
            Ok(vars) => vars,
            Err(error) => return Outcome::failed(&error),
        };
        let outcome = match &self.task.task_loop {
            Some(task_loop) => self.run_loop(task_loop, &vars).await,
            None => self.run_item(&vars, &Map::new()).await,
        };
        outcome.unwrap_or_else(|error| self.apply_no_log_and_ignore(Outcome::failed(&error), &vars))
    }

    async fn run_loop(&self, task_loop: &TaskLoop, vars: &HostVars) -> Result<Outcome> {
        match self.items(task_loop, vars) {
            Ok(items) => self.run_items(task_loop, items, vars).await,
            // An undefined list is no error if `when` is false, since the condition may be there to
            // guard it.
            Err(error) if error.is::<Undefined>() => first_false(&self.task.scope.when, vars)
                .ok()
                .flatten()
                .map(Self::skipped)
                .ok_or(error),
            Err(error) => Err(error),
        }
    }

    fn items(&self, task_loop: &TaskLoop, vars: &HostVars) -> Result<Vec<Value>> {
        if let Some(lookup) = &task_loop.lookup {
            let folder = [("template", "templates"), ("var", "vars")]
                .into_iter()
                .find(|(word, _)| self.task.module.contains(word));
            return vars.items_of(
                lookup,
                &task_loop.items,
                folder.map_or("files", |(_, folder)| folder),
            );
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
        let mut results = Vec::new();
        let keeps_results = self.shared.keeps_results();
        let mut current_vars = task_vars.clone();
        let items = Value::from(items);
        for index in 0..items.one_or_many().len() {
            stop_if_cancelled().await;
            if index > 0 && !pause.is_zero() {
                tokio::time::sleep(pause).await;
            }
            let started = Instant::now();
            let item = item_vars(&control, &items, index, task_vars)?;
            let with_item = current_vars.with_layer(Layer::evaluated(item.clone()));
            let mut outcome = match self.run_item(&with_item, &item).await {
                Ok(outcome) => outcome,
                // As in Ansible, no later item runs, and the earlier ones' results are not kept.
                Err(error) => {
                    let failure =
                        Outcome { is_secret: combined.is_secret, ..Outcome::failed(&error) };
                    return Ok(self.apply_no_log_and_ignore(failure, &with_item));
                }
            };
            outcome.values.extend(item.clone());
            let updates = outcome.variable_updates(self.task.scope.written("register"));
            if !updates.is_empty() {
                current_vars = current_vars.with_updates(updates);
            }
            let vars = current_vars.with_layer(Layer::evaluated(item.clone()));
            let label = control.value("label", &vars).unwrap_or_else(|error| {
                outcome.values.extend(
                    Outcome::failed(&error.context("Failed to template loop_control.label")).values,
                );
                None
            });
            if outcome.inclusions.is_empty() {
                let mut report = outcome.report(
                    self.task,
                    &self.shared.name,
                    self.host,
                    started.elapsed(),
                    self.shared.options.all_results,
                );
                let label = label
                    .as_ref()
                    .or(item.values().next())
                    .filter(|_| !outcome.is_secret)
                    .map_or("None".into(), |label| {
                        super::outcome::without_diffs(label).to_string()
                    });
                report.play.iter_mut().for_each(|play| play.item = Some(label.clone()));
                self.shared.reports.emit(self.position, Kind::ItemFinished(report));
            }
            let breaks = control.conditions("break_when");
            let is_host_lost =
                outcome.is("unreachable") && !outcome.is_ignored && outcome.delegate.is_none();
            let is_last =
                is_host_lost || (!breaks.is_empty() && first_false(breaks, &vars)?.is_none());
            if !outcome.is_failed_or_unreachable() && !keeps_results {
                outcome.keep_only_status();
            }
            results.push(combined.merge_item(outcome));
            if is_last {
                break;
            }
        }
        combined.summarize(results);
        Ok(combined)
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

    fn summarize(&mut self, results: Vec<Value>) {
        let count = |name| {
            results.iter().filter(|result| result.get(name).is_some_and(Value::is_true)).count()
        };
        self.values = map! {
            "changed" => count("changed") > 0,
            "skipped" => count("skipped") == results.len(),
        };
        self.values.extend(
            ["failed", "unreachable"]
                .into_iter()
                .filter(|name| count(name) > 0)
                .map(|name| (name.into(), true.into())),
        );
        if results.is_empty() {
            self.set("skipped_reason", "No items in the list");
        } else if self.is("skipped") {
            self.set("msg", "All items skipped");
        } else if self.is("failed") {
            self.set("msg", "One or more items failed");
        } else {
            self.set("msg", "All items completed");
        }
        self.set("results", results);
    }
}
