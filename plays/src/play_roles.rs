//! The roles that a play has used so far. A loop over `include_role` may add thousands.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use muster_values::{Map, Value, map};

use crate::model::Role;

#[derive(Default)]
pub(crate) struct PlayRoles {
    /// Each use, with whether the rest of the play sees its variables.
    uses: Vec<(Arc<Role>, bool)>,
    names: Arc<Vec<Value>>,
    public: Vec<Arc<Role>>,
    /// The first use under each name, which stands for the later ones in the lists of names.
    distinct: IndexMap<String, Arc<Role>>,
}

impl PlayRoles {
    pub fn add(&mut self, role: Arc<Role>, is_public: bool) {
        Arc::make_mut(&mut self.names).push(role.name.as_str().into());
        self.public.extend(is_public.then(|| role.clone()));
        self.distinct.entry(role.name.clone()).or_insert_with(|| role.clone());
        self.uses.push((role, is_public));
    }

    pub fn count(&self) -> usize {
        self.uses.len()
    }

    /// Forgets all but the first `count` uses.
    pub fn truncate(&mut self, count: usize) {
        if count < self.count() {
            let kept = std::mem::take(self).uses.into_iter().take(count);
            kept.for_each(|(role, is_public)| self.add(role, is_public));
        }
    }

    pub fn public(&self) -> &[Arc<Role>] {
        &self.public
    }

    /// `role_names` and the related magic variables.
    pub fn magic(&self) -> Map {
        let direct: IndexSet<_> = self.distinct.values().map(|role| role.name.clone()).collect();
        let dependencies = self.distinct.values().flat_map(|role| role.all_dependencies());
        let needed: IndexSet<_> = dependencies.map(|role| role.name.clone()).collect();
        map! {
            "role_names" => Value::List(self.names.clone()),
            "ansible_play_role_names" => Value::List(self.names.clone()),
            "ansible_dependent_role_names" => Value::from_iter(&needed),
            "ansible_role_names" => needed.union(&direct).collect::<Value>(),
        }
    }
}
