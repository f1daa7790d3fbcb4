//! The layers that set a host's variables, and their precedence.

use std::sync::Arc;

use anyhow::Result;
use muster_values::yaml::Node;
use muster_values::{Map, Value};

use super::runtime::RuntimeVars;
use crate::inventory::graph::Vars;
use crate::inventory::vars_files::vars_in;
use crate::loader::{Origin, Source};

/// The variables that one source sets. Cheap to clone.
#[derive(Clone)]
pub struct Layer(Kind);

#[derive(Clone)]
enum Kind {
    WithOrigins(Arc<Vars>),
    Unevaluated(Arc<Map>),
    Evaluated(Arc<Map>),
    /// Evaluated values, where those in `newer` replace those in `older`.
    Updated {
        older: Arc<Map>,
        newer: Arc<Map>,
    },
}

/// One definition of a variable.
pub(super) struct DefinitionRef<'a> {
    pub value: &'a Value,
    pub origin: Option<&'a Origin>,
    /// The value is already evaluated, so no template is left in it.
    pub is_evaluated: bool,
}

impl Layer {
    /// Makes a layer from a dictionary in a file.
    pub fn of(node: &Node, source: &Arc<Source>) -> Result<Self> {
        Ok(Self::with_origins(vars_in(node, source)?))
    }

    /// Makes a layer of values that may hold templates.
    pub fn unevaluated(map: Map) -> Self {
        Self(Kind::Unevaluated(map.into()))
    }

    /// Makes a layer of values that are not templated again.
    pub fn evaluated(map: impl Into<Arc<Map>>) -> Self {
        Self(Kind::Evaluated(map.into()))
    }

    pub(super) fn with_origins(vars: Arc<Vars>) -> Self {
        Self(Kind::WithOrigins(vars))
    }

    pub(super) fn updated(older: Arc<Map>, newer: Arc<Map>) -> Self {
        Self(if newer.is_empty() { Kind::Evaluated(older) } else { Kind::Updated { older, newer } })
    }

    pub fn entries(&self) -> Box<dyn Iterator<Item = (&Value, &Value)> + '_> {
        match &self.0 {
            Kind::WithOrigins(vars) => {
                Box::new(vars.iter().map(|(name, found)| (name, &found.value)))
            }
            Kind::Unevaluated(map) | Kind::Evaluated(map) => Box::new(map.iter()),
            Kind::Updated { older, newer } => {
                let kept = older.iter().filter(|(name, _)| !newer.contains_key(*name));
                Box::new(kept.chain(newer.iter()))
            }
        }
    }

    /// Removes empty layers, and keeps only the last occurrence of a repeated layer, which is the
    /// one that takes effect.
    pub fn drop_repeats(layers: &mut Vec<Self>) {
        let mut seen = std::collections::HashSet::new();
        layers.reverse();
        layers.retain(|layer| match &layer.0 {
            Kind::WithOrigins(vars) => !vars.is_empty() && seen.insert(Arc::as_ptr(vars)),
            Kind::Unevaluated(map) | Kind::Evaluated(map) => !map.is_empty(),
            Kind::Updated { .. } => true,
        });
        layers.reverse();
    }

    pub fn to_map(&self) -> Map {
        self.entries().map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    pub(super) fn get(&self, name: &str) -> Option<DefinitionRef<'_>> {
        match &self.0 {
            Kind::WithOrigins(vars) => vars.get(name).map(|found| DefinitionRef {
                value: &found.value,
                origin: Some(&found.origin),
                is_evaluated: false,
            }),
            Kind::Unevaluated(map) => map.get(name).map(|value| DefinitionRef {
                value,
                origin: None,
                is_evaluated: false,
            }),
            Kind::Evaluated(map) => {
                map.get(name).map(|value| DefinitionRef { value, origin: None, is_evaluated: true })
            }
            Kind::Updated { older, newer } => {
                let value = newer.get(name).or_else(|| older.get(name))?;
                Some(DefinitionRef { value, origin: None, is_evaluated: true })
            }
        }
    }
}

/// What a play and a task add to every host's variables.
#[derive(Clone, Default)]
pub struct TaskLayers {
    /// Values for variables that no other layer sets.
    pub fallback: Option<Layer>,
    /// The defaults of roles.
    pub defaults: Vec<Layer>,
    /// The `vars` of the play, its roles, the enclosing blocks and the task.
    pub vars: Vec<Layer>,
    /// The parameters of roles and includes.
    pub parameters: Vec<Layer>,
    /// Magic variables, which override even `-e`.
    pub magic: Vec<Layer>,
}

#[derive(Clone, Default)]
pub(super) struct Layers {
    pub defaults: Vec<Layer>,
    pub inventory: Arc<[Layer]>,
    pub facts: Vec<Layer>,
    pub task: Option<Arc<TaskLayers>>,
    pub hides_fallback: bool,
    /// The variables from `include_vars`, `set_fact` and `register`.
    pub runtime: Vec<Layer>,
    /// The state that `facts` and `runtime` were built from.
    pub runtime_source: Option<RuntimeVars>,
    pub overrides: Vec<Layer>,
}

impl Layers {
    pub fn by_precedence<'a>(
        &'a self,
        extra: &'a Layer,
    ) -> impl DoubleEndedIterator<Item = &'a Layer> {
        let task_layers =
            |part: fn(&TaskLayers) -> &[Layer]| self.task.as_deref().map_or(&[][..], part);
        [
            if self.hides_fallback { &[] } else { task_layers(|task| task.fallback.as_slice()) },
            &self.defaults[..],
            task_layers(|task| &task.defaults),
            &self.inventory,
            &self.facts,
            task_layers(|task| &task.vars),
            &self.runtime,
            task_layers(|task| &task.parameters),
            std::slice::from_ref(extra),
            task_layers(|task| &task.magic),
            &self.overrides,
        ]
        .into_iter()
        .flatten()
    }
}
