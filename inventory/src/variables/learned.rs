//! What a run learns about a host: facts, included variables and registered results.

use std::sync::Arc;

use super::layers::{Layer, Layers};
use crate::value::{Map, Value};

#[derive(Clone)]
pub enum Lesson {
    /// Under the names that a module gives them: `ansible_distribution`.
    Facts(Map),
    Included(Layer),
    /// From `set_fact` and `register`.
    Set(Map),
    ForgetFacts,
}

#[derive(Clone, Default)]
pub(super) struct Learned {
    pub facts: Arc<Map>,
    /// The same, as `ansible_facts` has them.
    namespaced: Arc<Map>,
    included: Vec<Layer>,
    set: Arc<Map>,
    /// What the task under way has set, which beats `set`. It is apart so that `set` is not copied for each task.
    set_by_task: Arc<Map>,
}

impl Learned {
    pub fn learn(&mut self, lesson: Lesson) {
        match lesson {
            Lesson::Facts(facts) => {
                let short = |name: &Value| {
                    let rest = name.as_str().and_then(|name| name.strip_prefix("ansible_"));
                    rest.filter(|rest| *rest != "local").map_or_else(|| name.clone(), Value::from)
                };
                let namespaced = facts.iter().map(|(name, value)| (short(name), value.clone()));
                Arc::make_mut(&mut self.namespaced).extend(namespaced);
                Arc::make_mut(&mut self.facts).extend(facts);
            }
            Lesson::Included(layer) => {
                let is_hidden = |old: &Layer| {
                    old.entries().all(|(name, value)| {
                        value.as_map().is_none() && layer.get(&name.to_string()).is_some()
                    })
                };
                self.included.retain(|old| !is_hidden(old));
                self.included.push(layer);
            }
            Lesson::Set(values) => Arc::make_mut(&mut self.set).extend(values),
            Lesson::ForgetFacts => (self.facts, self.namespaced) = Default::default(),
        }
    }

    /// For a copy that lasts until its task ends.
    pub fn learn_within_task(&mut self, lesson: Lesson) {
        match lesson {
            Lesson::Set(values) => {
                Arc::make_mut(&mut self.set_by_task).extend(values);
                // It is copied for each item of a loop, so it is kept short, at the price of a rare copy of `set`.
                if self.set_by_task.len() > self.set.len().isqrt().max(16) {
                    let newer = std::mem::take(&mut self.set_by_task);
                    Arc::make_mut(&mut self.set).extend(Arc::unwrap_or_clone(newer));
                }
            }
            other => self.learn(other),
        }
    }

    pub fn fill(&self, layers: &mut Layers, inject_facts: bool) {
        let mut always = crate::map! { "ansible_facts" => Value::Map(self.namespaced.clone()) };
        always.extend(
            self.facts
                .get_key_value("ansible_local")
                .map(|(name, value)| (name.clone(), value.clone())),
        );
        layers.facts = vec![Layer::results(always)];
        layers.facts.extend(inject_facts.then(|| Layer::results(self.facts.clone())));
        layers.learned.clone_from(&self.included);
        layers.learned.push(Layer::updated(self.set.clone(), self.set_by_task.clone()));
        layers.source = Some(self.clone());
    }
}
