//! The places that set a host's variables, in rising precedence.

use std::sync::Arc;

use anyhow::Result;

use super::learned::Learned;
use crate::inventory::graph::Vars;
use crate::inventory::vars_files::vars_in;
use crate::loader::{Origin, Source};
use crate::value::{Map, Value};
use crate::yaml::Node;

/// The variables that one place sets. Cheap to clone.
#[derive(Clone)]
pub struct Layer(Kind);

#[derive(Clone)]
enum Kind {
    Written(Arc<Vars>),
    Given(Arc<Map>),
    Final(Arc<Map>),
    /// Final values, of which the newer replace the older.
    Updated {
        older: Arc<Map>,
        newer: Arc<Map>,
    },
}

/// One definition of a variable.
pub(super) struct Found<'a> {
    pub value: &'a Value,
    pub origin: Option<&'a Origin>,
    /// It is a result, with no template left in it.
    pub is_final: bool,
}

impl Layer {
    /// A dictionary in a file.
    pub fn of(node: &Node, source: &Arc<Source>) -> Result<Self> {
        Ok(Self::written(vars_in(node, source)?))
    }

    /// Values that may hold templates.
    pub fn given(map: Map) -> Self {
        Self(Kind::Given(map.into()))
    }

    /// Values that are not templated again.
    pub fn results(map: impl Into<Arc<Map>>) -> Self {
        Self(Kind::Final(map.into()))
    }

    pub(super) fn written(vars: Arc<Vars>) -> Self {
        Self(Kind::Written(vars))
    }

    pub(super) fn updated(older: Arc<Map>, newer: Arc<Map>) -> Self {
        Self(if newer.is_empty() { Kind::Final(older) } else { Kind::Updated { older, newer } })
    }

    pub fn entries(&self) -> Box<dyn Iterator<Item = (&Value, &Value)> + '_> {
        match &self.0 {
            Kind::Written(vars) => Box::new(vars.iter().map(|(name, found)| (name, &found.value))),
            Kind::Given(map) | Kind::Final(map) => Box::new(map.iter()),
            Kind::Updated { older, newer } => {
                let kept = older.iter().filter(|(name, _)| !newer.contains_key(*name));
                Box::new(kept.chain(newer.iter()))
            }
        }
    }

    /// Leaves of each layer only its last place, which is the one that counts.
    pub fn drop_repeats(layers: &mut Vec<Self>) {
        let mut seen = std::collections::HashSet::new();
        layers.reverse();
        layers.retain(|layer| match &layer.0 {
            Kind::Written(vars) => !vars.is_empty() && seen.insert(Arc::as_ptr(vars)),
            Kind::Given(map) | Kind::Final(map) => !map.is_empty(),
            Kind::Updated { .. } => true,
        });
        layers.reverse();
    }

    pub fn to_map(&self) -> Map {
        self.entries().map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    pub(super) fn get(&self, name: &str) -> Option<Found<'_>> {
        match &self.0 {
            Kind::Written(vars) => vars.get(name).map(|found| Found {
                value: &found.value,
                origin: Some(&found.origin),
                is_final: false,
            }),
            Kind::Given(map) => {
                map.get(name).map(|value| Found { value, origin: None, is_final: false })
            }
            Kind::Final(map) => {
                map.get(name).map(|value| Found { value, origin: None, is_final: true })
            }
            Kind::Updated { older, newer } => {
                let value = newer.get(name).or_else(|| older.get(name))?;
                Some(Found { value, origin: None, is_final: true })
            }
        }
    }
}

/// What a play and a task add to every host's variables.
#[derive(Clone, Default)]
pub struct TaskLayers {
    /// What stands in for variables that nothing sets.
    pub lowest: Option<Layer>,
    /// Roles' defaults.
    pub defaults: Vec<Layer>,
    /// The play's, roles', blocks' and the task's own.
    pub vars: Vec<Layer>,
    /// Of roles and includes.
    pub parameters: Vec<Layer>,
    /// These beat even `-e`.
    pub magic: Vec<Layer>,
}

#[derive(Clone, Default)]
pub(super) struct Layers {
    pub defaults: Vec<Layer>,
    pub inventory: Arc<[Layer]>,
    pub facts: Vec<Layer>,
    pub task: Option<Arc<TaskLayers>>,
    pub hides_lowest: bool,
    /// From `include_vars`, `set_fact` and `register`.
    pub learned: Vec<Layer>,
    /// What `facts` and `learned` were made from.
    pub source: Option<Learned>,
    pub overrides: Vec<Layer>,
}

impl Layers {
    pub fn rising<'a>(&'a self, extra: &'a Layer) -> impl DoubleEndedIterator<Item = &'a Layer> {
        let of_task =
            |part: fn(&TaskLayers) -> &[Layer]| self.task.as_deref().map_or(&[][..], part);
        [
            if self.hides_lowest { &[] } else { of_task(|task| task.lowest.as_slice()) },
            &self.defaults[..],
            of_task(|task| &task.defaults),
            &self.inventory,
            &self.facts,
            of_task(|task| &task.vars),
            &self.learned,
            of_task(|task| &task.parameters),
            std::slice::from_ref(extra),
            of_task(|task| &task.magic),
            &self.overrides,
        ]
        .into_iter()
        .flatten()
    }
}
