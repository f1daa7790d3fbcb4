//! The variables that a host gains during a run: facts, included variables and registered results.

use std::sync::Arc;

use muster_values::{Map, Value, map};

use super::layers::{Layer, Layers};

#[derive(Clone)]
pub enum VarsUpdate {
    /// Facts under the names that a module gives them, such as `ansible_distribution`.
    Facts(Map),
    Included(Layer),
    /// Variables from `set_fact` and `register`.
    Set(Map),
    ClearFacts,
}

#[derive(Clone, Default)]
pub(super) struct RuntimeVars {
    pub facts: Arc<Map>,
    /// The same facts under the names that they have in `ansible_facts`.
    namespaced: Arc<Map>,
    included: Vec<Layer>,
    set: Arc<Map>,
    /// The variables that the current task has set, which override `set`. They are kept separately
    /// so that `set` is not copied for each task.
    set_by_task: Arc<Map>,
}

impl RuntimeVars {
    pub fn apply(&mut self, update: VarsUpdate) {
        match update {
            VarsUpdate::Facts(facts) => {
                let without_prefix = |name: &Value| {
                    let rest = name.as_str().and_then(|name| name.strip_prefix("ansible_"));
                    rest.filter(|rest| *rest != "local").map_or_else(|| name.clone(), Value::from)
                };
                let namespaced =
                    facts.iter().map(|(name, value)| (without_prefix(name), value.clone()));
                Arc::make_mut(&mut self.namespaced).extend(namespaced);
                Arc::make_mut(&mut self.facts).extend(facts);
            }
            VarsUpdate::Included(layer) => {
                let is_shadowed = |old: &Layer| {
                    old.entries().all(|(name, value)| {
                        value.as_map().is_none() && layer.get(&name.to_string()).is_some()
                    })
                };
                self.included.retain(|old| !is_shadowed(old));
                self.included.push(layer);
            }
            VarsUpdate::Set(values) => Arc::make_mut(&mut self.set).extend(values),
            VarsUpdate::ClearFacts => {
                self.facts = Arc::default();
                self.namespaced = Arc::default();
            }
        }
    }

    /// Like `apply`, for a copy that is dropped when its task ends.
    pub fn apply_within_task(&mut self, update: VarsUpdate) {
        match update {
            VarsUpdate::Set(values) => {
                Arc::make_mut(&mut self.set_by_task).extend(values);
                // `set_by_task` is copied for each item of a loop, so it is kept short by merging
                // it into `set`. That costs an occasional copy of `set`.
                if self.set_by_task.len() > self.set.len().isqrt().max(16) {
                    let newer = std::mem::take(&mut self.set_by_task);
                    Arc::make_mut(&mut self.set).extend(Arc::unwrap_or_clone(newer));
                }
            }
            other => self.apply(other),
        }
    }

    pub fn fill_layers(&self, layers: &mut Layers, inject_facts: bool) {
        let mut base_facts = map! { "ansible_facts" => Value::Map(self.namespaced.clone()) };
        base_facts.extend(
            self.facts
                .get_key_value("ansible_local")
                .map(|(name, value)| (name.clone(), value.clone())),
        );
        layers.facts = vec![Layer::evaluated(base_facts)];
        layers.facts.extend(inject_facts.then(|| Layer::evaluated(self.facts.clone())));
        layers.runtime.clone_from(&self.included);
        layers.runtime.push(Layer::updated(self.set.clone(), self.set_by_task.clone()));
        layers.runtime_source = Some(self.clone());
    }
}
