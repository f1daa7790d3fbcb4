//! One host's variables: picks the definition with the highest precedence, and keeps its value.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Error, Result, anyhow, bail};
use indexmap::IndexSet;
use muster_templates::{Controller, Scope};
use muster_values::merge::HashBehaviour;
use muster_values::text::has_tags;
use muster_values::{Content, Map, Release, Undefined, Value, lock};
use serde::de::DeserializeOwned;

use super::layers::{DefinitionRef, Layer, Layers, TaskLayers};
use super::runtime::VarsUpdate;
use super::{Variables, magic};
use crate::inventory::Inventory;
use crate::loader::Origin;

/// One host's variables. Cheap to clone. A variable is evaluated once, and only when something
/// needs it.
#[derive(Clone)]
pub struct HostVars {
    pub(super) variables: Variables,
    state: Arc<State>,
}

pub(super) struct State {
    name: String,
    layers: Layers,
    evaluated: Mutex<HashMap<String, Value>>,
    without_defaults: OnceLock<Arc<State>>,
}

/// The definition of a variable that takes effect.
enum Winner {
    /// A value that is not templated.
    Final(Value),
    Written(Value),
}

impl State {
    pub fn new(name: &str, layers: Layers) -> Self {
        Self {
            name: name.to_owned(),
            layers,
            evaluated: Mutex::default(),
            without_defaults: OnceLock::new(),
        }
    }
}

impl HostVars {
    pub(super) fn new(variables: Variables, state: Arc<State>) -> Self {
        Self { variables, state }
    }

    pub fn name(&self) -> &str {
        &self.state.name
    }

    /// Adds variables at the level of role defaults, the lowest. Later calls win over earlier ones.
    #[must_use]
    pub fn with_defaults(&self, defaults: Map) -> Self {
        self.with_changed_layers(|layers| layers.defaults.push(Layer::unevaluated(defaults)))
    }

    /// Adds host facts, which override the inventory and are overridden by `-e`.
    #[must_use]
    pub fn with_facts(&self, facts: Map) -> Self {
        self.with_changed_layers(|layers| layers.facts.push(Layer::unevaluated(facts)))
    }

    /// Adds variables that override all others.
    #[must_use]
    pub fn with_overrides(&self, overrides: Map) -> Self {
        self.with_changed_layers(|layers| layers.overrides.push(Layer::unevaluated(overrides)))
    }

    /// Adds a layer that overrides all others, as a loop's item does.
    #[must_use]
    pub fn with_layer(&self, layer: Layer) -> Self {
        self.with_changed_layers(|layers| layers.overrides.push(layer))
    }

    #[must_use]
    pub fn in_task(&self, task: Arc<TaskLayers>) -> Self {
        self.with_changed_layers(|layers| layers.task = Some(task))
    }

    #[must_use]
    pub fn without_fallback(&self) -> Self {
        self.with_changed_layers(|layers| layers.hides_fallback = true)
    }

    /// Returns these variables with `updates` applied, for the rest of the task that produced the
    /// updates. Every variable is evaluated again, so that `until` sees a lookup's current result.
    #[must_use]
    pub fn with_updates(&self, updates: Vec<VarsUpdate>) -> Self {
        let mut runtime = self.state.layers.runtime_source.clone().unwrap_or_default();
        updates.into_iter().for_each(|update| runtime.apply_within_task(update));
        let inject_facts = self.inventory().loader().settings.inject_facts;
        self.with_changed_layers(|layers| runtime.fill_layers(layers, inject_facts))
    }

    pub fn variables(&self) -> &Variables {
        &self.variables
    }

    pub(crate) fn inventory(&self) -> &Inventory {
        self.variables.inventory()
    }

    /// The host's variables as `hostvars` shows them, without role defaults or the task's layers.
    pub(super) fn without_defaults(&self) -> Self {
        if self.state.layers.task.is_some()
            && let Ok(plain) = self.variables.any_host(self.name())
        {
            return plain;
        }
        if self.state.layers.defaults.is_empty() {
            return self.clone();
        }
        let state = self
            .state
            .without_defaults
            .get_or_init(|| self.with_changed_layers(|layers| layers.defaults.clear()).state);
        Self::new(self.variables.clone(), state.clone())
    }

    fn with_changed_layers(&self, change: impl FnOnce(&mut Layers)) -> Self {
        let mut layers = self.state.layers.clone();
        change(&mut layers);
        Self::new(self.variables.clone(), Arc::new(State::new(self.name(), layers)))
    }

    /// Templates a variable, then converts it as leniently as a module's argument. Returns `None`
    /// if it is unset, null or `omit`.
    ///
    /// # Errors
    /// If its template fails or needs something undefined, or if the result does not fit `T`.
    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let read = || {
            let Some(value) = self.variable(name)? else { return Ok(None) };
            let value = self.without_omitted(muster_templates::resolve(&value)?);
            let converted = value.filter(|value| !value.is_null()).map(|value| value.read_as());
            converted.transpose().map_err(|error| anyhow!("{}: {error}", self.describe(name)))
        };
        read().map_err(|error| self.public_error(&error))
    }

    /// Templates a value that is not itself a variable.
    pub fn template(&self, value: &Value) -> Result<Value> {
        self.finalized(self.expand(value)).map_err(|error| self.public_error(&error))
    }

    /// Where a variable is set, as `file:line` or `-e`. Returns `None` unless the winning
    /// definition comes from the inventory or from `-e`.
    pub fn origin(&self, name: &str) -> Option<String> {
        self.definitions(name).next_back()?.origin.map(ToString::to_string)
    }

    /// Each place that sets a variable, with its value as written; the last one wins.
    pub fn definitions_of(&self, name: &str) -> Vec<(Origin, Value)> {
        self.definitions(name)
            .filter_map(|found| Some((found.origin?.clone(), found.value.clone())))
            .collect()
    }

    /// The variables that the inventory or `-e` set for this host.
    pub fn names(&self) -> Vec<String> {
        let layers =
            self.state.layers.inventory.iter().chain([&self.variables.0.run_state.extra_vars]);
        names_in(layers).into_iter().collect()
    }

    /// Whether a template in another of the host's variables has `name` as a word. Nothing is
    /// evaluated.
    pub fn is_named_in_a_template(&self, name: &str) -> bool {
        let is_separator = |c: char| !c.is_alphanumeric() && c != '_';
        let has_name = |leaf: &Value| match leaf {
            Value::Str(text) => has_tags(text) && text.split(is_separator).any(|word| word == name),
            _ => false,
        };
        self.layers()
            .flat_map(Layer::entries)
            .filter(|(key, value)| key.as_str() != Some(name) && value.may_have(Content::Template))
            .any(|(_, value)| value.find_leaf(&has_name).is_some())
    }

    /// Removes every `omit` from `value`. Returns `None` if `value` itself is `omit`.
    pub fn without_omitted(&self, value: Value) -> Option<Value> {
        let omit = &self.variables.0.run_state.omit;
        if value.may_have(Content::Omit) && contains(&value, omit) {
            without_omitted(value, omit)
        } else {
            Some(value)
        }
    }

    pub fn without_omitted_entries(&self, entries: Map) -> Map {
        let keep = |(key, value)| Some((key, self.without_omitted(value)?));
        entries.into_iter().filter_map(keep).collect()
    }

    pub(crate) fn is_set(&self, name: &str) -> bool {
        self.definitions(name).next().is_some()
    }

    /// All of the host's layers, from the lowest precedence to the highest.
    fn layers(&self) -> impl DoubleEndedIterator<Item = &Layer> {
        let run_state = &self.variables.0.run_state;
        run_state.run_vars.iter().chain(self.state.layers.by_precedence(&run_state.extra_vars))
    }

    fn definitions<'a>(
        &'a self,
        name: &'a str,
    ) -> impl DoubleEndedIterator<Item = DefinitionRef<'a>> {
        self.layers().filter_map(move |layer| layer.get(name))
    }

    pub(super) fn look_up(&self, name: &str) -> Result<Option<Value>> {
        if let Some(cached) = self.evaluated(name) {
            return Ok(Some(cached));
        }
        match self.winner(name) {
            None => Ok(None),
            Some(Winner::Final(value)) => Ok(Some(value)),
            Some(Winner::Written(written)) => self.evaluate(name, &written).map(Some),
        }
    }

    /// A variable with its templates not evaluated. In a value that is final, tags are marked as
    /// data.
    pub(super) fn as_written(&self, name: &str) -> Result<Option<Value>> {
        let as_data = |leaf: &Value| match leaf {
            Value::Str(text) if has_tags(text) => Value::Unsafe(text.clone()),
            other => other.clone(),
        };
        Ok(match self.winner(name) {
            None => None,
            Some(Winner::Written(value)) => Some(value),
            Some(Winner::Final(value)) => Some(value.map_leaves(&mut |leaf| Ok(as_data(leaf)))?),
        })
    }

    fn winner(&self, name: &str) -> Option<Winner> {
        let overridden = self.state.layers.overrides.iter().any(|layer| layer.get(name).is_some());
        if !overridden && let Some(magic) = magic::get(self, name) {
            return Some(Winner::Final(magic));
        }
        let winner = self.definitions(name).next_back()?;
        let postponed = &self.variables.0.run_state.postponed;
        Some(match self.inventory().loader().settings.hash_behaviour {
            behaviour @ HashBehaviour::Merge if winner.value.as_map().is_some() && !overridden => {
                let mut merged = Value::Null;
                self.definitions(name).for_each(|found| behaviour.apply(&mut merged, found.value));
                Winner::Written(merged)
            }
            _ if winner.is_evaluated && !postponed.covers_value(winner.value) => {
                Winner::Final(winner.value.clone())
            }
            _ => Winner::Written(winner.value.clone()),
        })
    }

    /// The value that the variable or entry at `path` was found to have.
    pub(super) fn evaluated(&self, path: &str) -> Option<Value> {
        lock(&self.state.evaluated).get(path).cloned()
    }

    /// Keeps `value` for `path`. Returns the value that is kept, which is another thread's if that
    /// was first.
    pub(super) fn keep_evaluated(&self, path: &str, value: Value) -> Value {
        // `hostvars` and `vars` refer to this state, which would then never be freed.
        let is_lazy = |leaf: &Value| matches!(leaf, Value::Lazy(_));
        if self.release().evaluates_lazily()
            && value.may_have(Content::Unresolved)
            && value.find_leaf(&is_lazy).is_some()
        {
            return value;
        }
        lock(&self.state.evaluated).entry(path.to_owned()).or_insert(value).clone()
    }

    /// Evaluates a variable as `hostvars` does for a task: each string in it that needs an
    /// undefined variable stays as written.
    pub(super) fn variable_with_postponing(&self, name: &str) -> Result<Option<Value>> {
        let found = self.variable(name)?;
        if !found.as_ref().is_some_and(Value::is_undefined) {
            return Ok(found);
        }
        let behaviour = self.inventory().loader().settings.hash_behaviour;
        let mut written = Value::Null;
        self.definitions(name).for_each(|found| behaviour.apply(&mut written, found.value));
        let value = written.map_leaves(&mut |leaf| match (self.expand(leaf), leaf) {
            (Err(error), Value::Str(text)) if error.is::<Undefined>() => {
                self.variables.0.run_state.postponed.add(text);
                Ok(leaf.clone())
            }
            // The reason is left out, since it may quote an encrypted file.
            (Err(_), _) => bail!("{}: its template fails", self.describe(name)),
            (expanded, _) => expanded,
        })?;
        muster_templates::propagate_taint(&value);
        Ok(Some(value))
    }

    pub(super) fn is_in_task(&self) -> bool {
        self.state.layers.task.is_some()
    }

    pub fn release(&self) -> Release {
        self.inventory().loader().config().release()
    }

    /// Where the variable at the start of `path` is set, if that is known.
    pub(super) fn origin_of_path<'a>(&'a self, path: &'a str) -> Option<&'a Origin> {
        self.definitions(path.split('[').next()?).next_back()?.origin
    }

    pub(super) fn describe(&self, path: &str) -> String {
        self.origin_of_path(path)
            .map_or_else(|| path.to_owned(), |origin| format!("{path} ({origin})"))
    }

    fn public_error(&self, error: &Error) -> Error {
        anyhow!("host {}: {}", self.name(), self.inventory().loader().mask(&format!("{error:#}")))
    }
}

impl Scope for HostVars {
    fn variable(&self, name: &str) -> Result<Option<Value>> {
        let found = self.look_up(name)?.inspect(muster_templates::propagate_taint);
        Ok(found.inspect(|value| muster_values::log_secrets::remember_by_name(name, value)))
    }

    fn unevaluated(&self, name: &str) -> Option<Value> {
        let Winner::Written(written) = self.winner(name)? else { return None };
        (written.is_container() && written.may_have(Content::Template)).then_some(written)
    }

    fn entry(&self, path: &str, written: &Value) -> Value {
        let value = self.evaluated(path).map_or_else(|| self.evaluate(path, written), Ok);
        let value = value.unwrap_or_else(|error| Value::marker_for(&error));
        muster_templates::propagate_taint(&value);
        muster_values::log_secrets::remember_by_name(path.trim_end_matches("']"), &value);
        value
    }

    fn omit(&self) -> &Value {
        &self.variables.0.run_state.omit
    }

    fn is_written_as_text(&self, name: &str) -> bool {
        self.definitions(name).next_back().is_some_and(|found| found.value.as_str().is_some())
    }

    fn variable_names(&self) -> Vec<String> {
        let mut names = names_in(self.layers());
        names.extend(magic::names().map(str::to_owned));
        names.into_iter().collect()
    }

    fn evaluated_map(&self) -> Value {
        self.as_value()
    }

    fn written_map(&self) -> Value {
        Value::Lazy(Arc::new(magic::AsWritten(self.clone())))
    }

    fn with(&self, overrides: Map) -> Arc<dyn Scope> {
        Arc::new(self.with_layer(Layer::evaluated(overrides)))
    }

    fn with_unevaluated(&self, overrides: Map) -> Arc<dyn Scope> {
        Arc::new(self.with_layer(Layer::unevaluated(overrides)))
    }

    fn controller(&self) -> &dyn Controller {
        self.inventory()
    }

    fn is_postponed(&self, text: &str) -> bool {
        self.variables.0.run_state.postponed.covers(text)
    }
}

fn names_in<'a>(layers: impl Iterator<Item = &'a Layer>) -> IndexSet<String> {
    let names = layers.flat_map(Layer::entries).filter_map(|(name, _)| name.as_str());
    names.map(str::to_owned).collect()
}

fn contains(value: &Value, wanted: &Value) -> bool {
    match value {
        Value::Map(map) => map.values().any(|part| contains(part, wanted)),
        Value::List(items) => items.iter().any(|part| contains(part, wanted)),
        leaf => leaf == wanted,
    }
}

fn without_omitted(value: Value, omit: &Value) -> Option<Value> {
    let keep = |value: &Value| without_omitted(value.clone(), omit);
    match &value {
        Value::Map(map) => Some(
            map.iter()
                .filter_map(|(key, value)| Some((key.clone(), keep(value)?)))
                .collect::<Map>()
                .into(),
        ),
        Value::List(items) => Some(items.iter().filter_map(keep).collect()),
        _ => (value != *omit).then_some(value),
    }
}
