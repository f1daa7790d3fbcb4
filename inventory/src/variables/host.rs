//! One host's variables: picks the definition with the highest precedence and evaluates its
//! template.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Error, Result, anyhow, bail, ensure};
use indexmap::IndexSet;
use muster_templates::{Controller, Scope};
use muster_values::merge::HashBehaviour;
use muster_values::text::has_tags;
use muster_values::{Content, Map, Undefined, Value, limits, lock};
use serde::de::DeserializeOwned;

use super::layers::{DefinitionRef, Layer, Layers, TaskLayers};
use super::runtime::VarsUpdate;
use super::{Variables, magic};
use crate::inventory::Inventory;
use crate::loader::Origin;

thread_local! {
    /// The hosts and variables being evaluated, outermost first. Evaluation never leaves its
    /// thread.
    static EVALUATING: RefCell<Vec<(String, String)>> = const { RefCell::new(Vec::new()) };
}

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
        self.expand(value).map_err(|error| self.public_error(&error))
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

    pub(super) fn is_set(&self, name: &str) -> bool {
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
        if let Some(cached) = lock(&self.state.evaluated).get(name) {
            return Ok(Some(cached.clone()));
        }
        let overridden = self.state.layers.overrides.iter().any(|layer| layer.get(name).is_some());
        if let Some(magic) = magic::get(self, name).filter(|_| !overridden) {
            return Ok(Some(magic));
        }
        let Some(winner) = self.definitions(name).next_back() else { return Ok(None) };
        let value = match self.inventory().loader().settings.hash_behaviour {
            behaviour @ HashBehaviour::Merge if winner.value.as_map().is_some() && !overridden => {
                let mut merged = Value::Null;
                self.definitions(name).for_each(|found| behaviour.apply(&mut merged, found.value));
                self.evaluate(name, &merged)?
            }
            _ if winner.is_evaluated
                && !self.variables.0.run_state.postponed.covers_value(winner.value) =>
            {
                return Ok(Some(winner.value.clone()));
            }
            _ => self.evaluate(name, winner.value)?,
        };
        Ok(Some(lock(&self.state.evaluated).entry(name.to_owned()).or_insert(value).clone()))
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

    pub(super) fn expand(&self, value: &Value) -> Result<Value> {
        self.expand_in(value, &(Arc::new(self.clone()) as Arc<dyn Scope>))
    }

    pub(super) fn expand_in(&self, value: &Value, scope: &Arc<dyn Scope>) -> Result<Value> {
        if value.is_container() && !value.may_have(Content::Template) {
            return Ok(value.clone());
        }
        let mut bytes = 0;
        let expanded = value.map_leaves(&mut |leaf| {
            let expanded = match leaf {
                Value::Str(text) if has_tags(text) => muster_templates::evaluate(text, scope)?,
                Value::Vault(encrypted) => self.inventory().loader().decrypt_value(encrypted)?,
                other => return Ok(other.clone()),
            };
            bytes += expanded.measure()?;
            limits::ensure_expanded_fits(bytes).map(|()| expanded)
        })?;
        expanded.measure()?;
        Ok(expanded)
    }

    fn evaluate(&self, name: &str, written: &Value) -> Result<Value> {
        let cache = &self.variables.0.run_state.cache;
        let error = match Evaluating::enter(self.name(), name)
            .and_then(|_guard| cache.expand(self, name, written))
        {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        // The error from an encrypted file is hidden. Otherwise a password that happens to contain
        // `{{` would be quoted as an undefined name or in a syntax error.
        let encrypted = self
            .definitions(name)
            .next_back()
            .and_then(|found| found.origin)
            .is_some_and(|origin| origin.source.encrypted);
        let message = if encrypted {
            format!(
                "{}: its template fails; the reason is not shown because the file is encrypted",
                self.describe(name)
            )
        } else {
            format!("{}: {error:#}", self.describe(name))
        };
        // A variable that needs something undefined is itself undefined, so that `default` applies
        // to it.
        if error.is::<Undefined>() {
            Ok(Value::undefined_name(name, message))
        } else {
            Err(Error::msg(message))
        }
    }

    fn describe(&self, name: &str) -> String {
        self.origin(name).map_or_else(|| name.to_owned(), |origin| format!("{name} ({origin})"))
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

    fn is_written_as_text(&self, name: &str) -> bool {
        self.definitions(name).next_back().is_some_and(|found| found.value.as_str().is_some())
    }

    fn variable_names(&self) -> Vec<String> {
        let mut names = names_in(self.layers());
        names.extend(magic::names().map(str::to_owned));
        names.into_iter().collect()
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

/// Marks a variable as being evaluated until dropped.
struct Evaluating;

impl Evaluating {
    fn enter(host: &str, name: &str) -> Result<Self> {
        EVALUATING.with_borrow_mut(|stack| {
            let entry = (host.to_owned(), name.to_owned());
            if stack.contains(&entry) {
                bail!("it is defined in terms of itself");
            }
            ensure!(
                stack.len() < limits::NESTING,
                "variables refer to each other more than {} levels deep",
                limits::NESTING
            );
            stack.push(entry);
            Ok(Self)
        })
    }
}

impl Drop for Evaluating {
    fn drop(&mut self) {
        EVALUATING.with_borrow_mut(Vec::pop);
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
