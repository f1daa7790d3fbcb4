//! A play's handlers, and which of them a notification may mean.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use muster_values::Value;
use muster_values::text::has_tags;

use crate::model::{Step, Task, tasks_of};

/// A play's handlers. This is cheap to clone.
#[derive(Clone, Default)]
pub(crate) struct Handlers {
    /// The handlers in the order in which they run. Each group is one file's, under its role's key.
    groups: Vec<(String, Arc<[Arc<Task>]>)>,
    index: Arc<OnceLock<Index>>,
}

/// Finds handlers by rank, which is their position in `ranked`. A later file's handlers come first,
/// since they shadow an earlier file's.
#[derive(Default)]
struct Index {
    ranked: Vec<Arc<Task>>,
    by_name: HashMap<String, usize>,
    /// The ranks of the handlers whose names are templates.
    templated: Vec<usize>,
    by_topic: HashMap<String, Vec<usize>>,
}

impl Handlers {
    pub fn add(&mut self, key: &str, steps: &[Step]) {
        self.groups.retain(|(group_key, _)| group_key != key);
        self.groups.push((key.into(), tasks_of(steps, true).into()));
        self.index = Arc::default();
    }

    /// All handlers, in the order in which they run.
    pub fn all(&self) -> impl Iterator<Item = &Arc<Task>> {
        self.groups.iter().flat_map(|(_, group)| group.iter())
    }

    /// The handler named `notification`, and all that listen to it. `render_name` renders a name
    /// that is a template.
    pub fn notified_by(
        &self,
        notification: &str,
        render_name: impl Fn(&Task) -> Option<String>,
    ) -> Vec<Arc<Task>> {
        let index = self.index.get_or_init(|| self.make_index());
        let plain = index.by_name.get(notification).copied();
        let has_name = |rank: &usize| {
            let handler = &index.ranked[*rank];
            render_name(handler)
                .is_some_and(|name| spellings(handler, &name).any(|name| name == notification))
        };
        let earlier = index
            .templated
            .iter()
            .copied()
            .take_while(|rank| plain.is_none_or(|plain| *rank < plain));
        let named = earlier.into_iter().find(has_name).or(plain);
        let mut seen = HashSet::new();
        let listeners = index.by_topic.get(notification).into_iter().flatten().copied();
        let listeners = listeners
            .filter(|rank| index.ranked[*rank].name.as_ref().is_none_or(|name| seen.insert(name)));
        named.into_iter().chain(listeners).map(|rank| index.ranked[rank].clone()).collect()
    }

    fn make_index(&self) -> Index {
        let mut index = Index::default();
        let ranked = self.groups.iter().rev().flat_map(|(_, group)| group.iter());
        for (rank, handler) in ranked.enumerate() {
            index.ranked.push(handler.clone());
            match &handler.name {
                Some(name) if has_tags(name) => index.templated.push(rank),
                Some(name) => {
                    for spelling in spellings(handler, name) {
                        index.by_name.entry(spelling).or_insert(rank);
                    }
                }
                None => {}
            }
            let topics = handler.scope.conditions("listen").iter().filter_map(Value::as_str);
            let topics = topics.flat_map(|topic| spellings(handler, topic));
            for topic in topics.collect::<HashSet<_>>() {
                index.by_topic.entry(topic).or_default().push(rank);
            }
        }
        index
    }
}

/// The names that notify a handler with that name or topic. A role's handler also matches
/// `ROLE : NAME`, with or without the role's collection.
fn spellings(handler: &Task, name: &str) -> impl Iterator<Item = String> {
    let short = handler.scope.role().map(|role| format!("{} : {name}", role.short_name()));
    [name.to_owned(), handler.in_role(name)].into_iter().chain(short)
}
