//! One host's variables: which definition wins, and what its template gives.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Error, Result, anyhow, bail, ensure};
use indexmap::IndexSet;
use serde::de::DeserializeOwned;

use super::{Variables, magic};
use crate::inventory::Inventory;
use crate::inventory::graph::Vars;
use crate::limits;
use crate::loader::{Origin, lock};
use crate::template::{self, Scope};
use crate::value::de::Lenient;
use crate::value::{Map, Undefined, Value};

thread_local! {
    /// The hosts and variables being evaluated, outermost first. Evaluation never leaves its thread.
    static EVALUATING: RefCell<Vec<(String, String)>> = const { RefCell::new(Vec::new()) };
}

/// Cheap to clone. A variable is evaluated once, and only when something needs it.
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

/// In rising precedence, with `-e` coming between facts and overrides.
#[derive(Clone, Default)]
struct Layers {
    defaults: Vec<Arc<Map>>,
    inventory: Vec<Arc<Vars>>,
    facts: Vec<Arc<Map>>,
    overrides: Vec<Arc<Map>>,
}

impl State {
    pub fn new(name: &str, inventory: Vec<Arc<Vars>>) -> Self {
        Self::with_layers(name, Layers { inventory, ..Layers::default() })
    }

    fn with_layers(name: &str, layers: Layers) -> Self {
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
        self.changed(|layers| layers.defaults.push(defaults.into()))
    }

    /// Adds host facts, which beat the inventory and lose to `-e`.
    #[must_use]
    pub fn with_facts(&self, facts: Map) -> Self {
        self.changed(|layers| layers.facts.push(facts.into()))
    }

    /// Adds variables that beat everything.
    #[must_use]
    pub fn with_overrides(&self, overrides: Map) -> Self {
        self.changed(|layers| layers.overrides.push(overrides.into()))
    }

    /// The host as `hostvars` shows it.
    pub(super) fn without_defaults(&self) -> Self {
        if self.state.layers.defaults.is_empty() {
            return self.clone();
        }
        let state = self
            .state
            .without_defaults
            .get_or_init(|| self.changed(|layers| layers.defaults.clear()).state);
        Self::new(self.variables.clone(), state.clone())
    }

    fn changed(&self, change: impl FnOnce(&mut Layers)) -> Self {
        let mut layers = self.state.layers.clone();
        change(&mut layers);
        Self::new(self.variables.clone(), Arc::new(State::with_layers(self.name(), layers)))
    }

    /// A variable, templated and then converted as leniently as a module's argument is.
    /// `None` if it is unset, null or `omit`.
    ///
    /// # Errors
    /// If its template fails or needs something undefined, or if the result does not fit `T`.
    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let read = || {
            let Some(value) = self.variable(name)? else { return Ok(None) };
            let value = without_omitted(template::settle(&value)?, &self.variables.0.omit);
            let converted =
                value.filter(|value| !value.is_null()).map(|value| T::deserialize(Lenient(value)));
            converted.transpose().map_err(|error| anyhow!("{}: {error}", self.describe(name)))
        };
        read().map_err(|error| self.public_error(&error))
    }

    /// Templates a value that is not itself a variable.
    pub fn template(&self, value: &Value) -> Result<Value> {
        self.expand(value).map_err(|error| self.public_error(&error))
    }

    /// `file:line` or `-e`, if the winning definition comes from the inventory or from `-e`.
    pub fn origin(&self, name: &str) -> Option<String> {
        self.definitions(name).last()?.1.map(ToString::to_string)
    }

    /// The variables that the inventory or `-e` set for this host.
    pub fn names(&self) -> Vec<String> {
        let layers = self.state.layers.inventory.iter().chain([&self.variables.0.extra_vars]);
        let names: IndexSet<_> =
            layers.flat_map(|vars| vars.keys()).filter_map(Value::as_str).collect();
        names.into_iter().map(str::to_owned).collect()
    }

    pub(super) fn is_set(&self, name: &str) -> bool {
        self.definitions(name).next().is_some()
    }

    /// In rising precedence.
    fn definitions<'a>(
        &'a self,
        name: &'a str,
    ) -> impl Iterator<Item = (&'a Value, Option<&'a Origin>)> {
        let given = move |maps: &'a [Arc<Map>]| {
            maps.iter().filter_map(move |map| Some((map.get(name)?, None)))
        };
        let written = move |layers: &'a [Arc<Vars>]| {
            layers
                .iter()
                .filter_map(move |vars| vars.get(name))
                .map(|found| (&found.value, Some(&found.origin)))
        };
        let layers = &self.state.layers;
        given(&layers.defaults)
            .chain(written(&layers.inventory))
            .chain(given(&layers.facts))
            .chain(written(std::slice::from_ref(&self.variables.0.extra_vars)))
            .chain(given(&layers.overrides))
    }

    fn expand(&self, value: &Value) -> Result<Value> {
        let scope: Arc<dyn Scope> = Arc::new(self.clone());
        let mut bytes = 0;
        let expanded = value.map_leaves(&mut |leaf| {
            let expanded = match leaf {
                Value::Str(text) if template::has_tags(text) => template::evaluate(text, &scope)?,
                Value::Vault(encrypted) => self.inventory().loader().reveal(encrypted)?,
                other => return Ok(other.clone()),
            };
            bytes += expanded.measure()?;
            limits::ensure_fits(bytes, 1).map(|()| expanded)
        })?;
        expanded.measure()?;
        Ok(expanded)
    }

    fn evaluate(&self, name: &str, written: &Value) -> Result<Value> {
        let error =
            match Evaluating::enter(self.name(), name).and_then(|_guard| self.expand(written)) {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
        // A password that happens to hold `{{` would otherwise be quoted as a name or a syntax error.
        let encrypted = self
            .definitions(name)
            .last()
            .and_then(|(_, origin)| origin)
            .is_some_and(|origin| origin.source.encrypted);
        let message = if encrypted {
            format!(
                "{}: its template fails; the reason is not shown because the file is encrypted",
                self.describe(name)
            )
        } else {
            format!("{}: {error:#}", self.describe(name))
        };
        // What needs something undefined is undefined itself, so that `default` applies to it.
        if error.is::<Undefined>() {
            Ok(Value::undefined(message))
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
        if let Some(known) = lock(&self.state.evaluated).get(name) {
            return Ok(Some(known.clone()));
        }
        let overridden =
            self.state.layers.overrides.iter().any(|overrides| overrides.contains_key(name));
        if let Some(magic) = magic::get(self, name).filter(|_| !overridden) {
            return Ok(Some(magic));
        }
        let behaviour = self.inventory().loader().settings.hash_behaviour;
        let mut written = None;
        for (value, _) in self.definitions(name) {
            behaviour.apply(written.get_or_insert(Value::Null), value);
        }
        let Some(written) = written else { return Ok(None) };
        let value = self.evaluate(name, &written)?;
        Ok(Some(lock(&self.state.evaluated).entry(name.to_owned()).or_insert(value).clone()))
    }

    fn is_written_as_text(&self, name: &str) -> bool {
        self.definitions(name).last().is_some_and(|(value, _)| value.as_str().is_some())
    }

    fn variable_names(&self) -> Vec<String> {
        let Layers { defaults, facts, overrides, .. } = &self.state.layers;
        let given = defaults
            .iter()
            .chain(facts)
            .chain(overrides)
            .flat_map(|map| map.keys())
            .filter_map(Value::as_str);
        let mut names: IndexSet<_> =
            self.names().into_iter().chain(given.map(str::to_owned)).collect();
        names.extend(magic::names().map(str::to_owned));
        names.into_iter().collect()
    }

    fn inventory(&self) -> &Inventory {
        self.variables.inventory()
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
                "variables need each other more than {} levels deep",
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
