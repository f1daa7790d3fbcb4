//! A task's loop on one host.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use muster_events::Kind;
use muster_inventory::{HostVars, Layer, Lesson, Map, Undefined, Value, map};
use muster_modules::Effect;
use muster_runner::stop_if_cancelled;

use super::attempt::{Attempt, first_false};
use super::outcome::Outcome;
use crate::model::Repeat;
use crate::scope::Scope;

impl Attempt<'_> {
    pub async fn all_items(self) -> Outcome {
        let vars = match self.shared.vars_of(self.host) {
            Ok(vars) => vars,
            Err(error) => return Outcome::failed(&error),
        };
        let outcome = match &self.task.repeat {
            Some(repeat) => self.looped(repeat, &vars).await,
            None => self.once(&vars, &Map::new()).await,
        };
        outcome.unwrap_or_else(|error| self.judged(Outcome::failed(&error), &vars))
    }

    async fn looped(&self, repeat: &Repeat, vars: &HostVars) -> Result<Outcome> {
        match self.items(repeat, vars) {
            Ok(items) => self.each(repeat, items, vars).await,
            // A condition may be there to say that the list is not needed.
            Err(error) if error.is::<Undefined>() => first_false(&self.task.scope.when, vars)
                .ok()
                .flatten()
                .map(Self::skipped)
                .ok_or(error),
            Err(error) => Err(error),
        }
    }

    fn items(&self, repeat: &Repeat, vars: &HostVars) -> Result<Vec<Value>> {
        if let Some(lookup) = &repeat.lookup {
            let folder = [("template", "templates"), ("var", "vars")]
                .into_iter()
                .find(|(word, _)| self.task.module.contains(word));
            return vars.items_of(
                lookup,
                &repeat.items,
                folder.map_or("files", |(_, folder)| folder),
            );
        }
        let items = vars.render(&repeat.items)?;
        ensure!(
            items.as_list().is_some(),
            "Invalid data passed to 'loop', it requires a list, got {} instead",
            items.kind()
        );
        Ok(items.one_or_many().to_vec())
    }

    async fn each(&self, repeat: &Repeat, items: Vec<Value>, plain: &HostVars) -> Result<Outcome> {
        let control = Scope { keywords: vec![repeat.control.clone()], ..Scope::default() };
        let pause = Duration::try_from_secs_f64(control.get("pause", plain)?.unwrap_or(0.0))
            .context("loop_control's pause")?;
        let mut whole = Outcome {
            looped: !items.is_empty(),
            is_ignored: true,
            is_excused: true,
            ..Outcome::default()
        };
        let mut results = Vec::new();
        let keeps_results = self.shared.keeps_results();
        let mut learned = plain.clone();
        let items = Value::from(items);
        for index in 0..items.one_or_many().len() {
            stop_if_cancelled().await;
            if index > 0 && !pause.is_zero() {
                tokio::time::sleep(pause).await;
            }
            let started = Instant::now();
            let item = item_vars(&control, &items, index, plain)?;
            let with_item = learned.with_layer(Layer::results(item.clone()));
            let mut outcome = match self.once(&with_item, &item).await {
                Ok(outcome) => outcome,
                // As in Ansible, no later item runs, and the earlier ones' results are not kept.
                Err(error) => {
                    let failure = Outcome { is_secret: whole.is_secret, ..Outcome::failed(&error) };
                    return Ok(self.judged(failure, &with_item));
                }
            };
            outcome.values.extend(item.clone());
            let lessons = outcome.lessons(self.task.scope.written("register"));
            if !lessons.is_empty() {
                learned = learned.having_learned(lessons);
            }
            let vars = learned.with_layer(Layer::results(item.clone()));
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
            let is_last =
                outcome.is("unreachable") && !outcome.is_ignored && outcome.delegate.is_none()
                    || !breaks.is_empty() && first_false(breaks, &vars)?.is_none();
            if !outcome.is_bad() && !keeps_results {
                outcome.keep_only_status();
            }
            results.push(whole.absorb(outcome));
            if is_last {
                break;
            }
        }
        whole.sum_up(results);
        Ok(whole)
    }
}

/// The item comes first.
fn item_vars(control: &Scope, items: &Value, index: usize, vars: &HostVars) -> Result<Map> {
    let all = items.one_or_many();
    let name = control.get::<String>("loop_var", vars)?.unwrap_or_else(|| "item".into());
    let mut item = map! { &name => all.get(index), "ansible_loop_var" => &name };
    if let Some(name) = control.get::<String>("index_var", vars)? {
        item.extend(map! { &name => index, "ansible_index_var" => &name });
    }
    if control.flag("extended", vars)? {
        let left = all.len() - index;
        let mut about = map! { "index" => index + 1, "index0" => index, "first" => index == 0, "last" => left == 1 };
        about.extend(map! { "length" => all.len(), "revindex" => left, "revindex0" => left - 1 });
        let more = [
            ("allitems", (control.get("extended_allitems", vars)? != Some(false)).then_some(items)),
            ("nextitem", all.get(index + 1)),
            ("previtem", index.checked_sub(1).and_then(|before| all.get(before))),
        ];
        about.extend(
            more.into_iter().filter_map(|(name, value)| Some((name.into(), value?.clone()))),
        );
        item.insert("ansible_loop".into(), about.into());
    }
    Ok(item)
}

impl Outcome {
    /// Takes in an item's outcome, and gives its values.
    fn absorb(&mut self, item: Self) -> Value {
        self.is_ignored &= item.is_ignored || !item.is_bad();
        self.is_excused &= !item.has_failed();
        self.is_secret |= item.is_secret;
        item.effects.into_iter().for_each(|(about, effect)| self.add_effect(about, effect));
        self.notifications.extend(item.notifications);
        self.inclusions.extend(item.inclusions);
        item.values.into()
    }

    /// Later values replace earlier ones at once, or a loop that adds to a list would keep every version of it.
    fn add_effect(&mut self, about: Option<String>, effect: Effect) {
        match (self.effects.last_mut(), effect) {
            (
                Some((whose, Effect::Learn(Lesson::Set(known)))),
                Effect::Learn(Lesson::Set(more)),
            ) if *whose == about => known.extend(more),
            (_, effect) => self.effects.push((about, effect)),
        }
    }

    fn sum_up(&mut self, results: Vec<Value>) {
        let count = |name| {
            results.iter().filter(|result| result.get(name).is_some_and(Value::is_true)).count()
        };
        self.values = map! { "changed" => count("changed") > 0, "skipped" => count("skipped") == results.len() };
        self.values.extend(
            ["failed", "unreachable"]
                .into_iter()
                .filter(|name| count(name) > 0)
                .map(|name| (name.into(), true.into())),
        );
        match () {
            () if results.is_empty() => self.set("skipped_reason", "No items in the list"),
            () if self.is("skipped") => self.set("msg", "All items skipped"),
            () if self.is("failed") => self.set("msg", "One or more items failed"),
            () => self.set("msg", "All items completed"),
        }
        self.set("results", results);
    }
}
