//! Which entries of `module_defaults` apply to a module.

use std::sync::Arc;

use anyhow::{Result, ensure};
use indexmap::{IndexMap, IndexSet};
use muster_plugins::Installation;
use muster_values::{Value, did_you_mean};

use super::search::split;
use super::{CORE, Library, Module, UnknownModule};

impl Library {
    /// The `module_defaults` entries that apply to `module`: first those of its groups, and last
    /// its own. `all` goes from the play inwards, and an inner entry replaces an outer one.
    pub fn defaults_for<'a>(&self, module: &Module, all: &'a [(String, Value)]) -> Vec<&'a Value> {
        let mut of_groups = IndexMap::new();
        let mut of_module = None;
        for (key, defaults) in all {
            if !self.modules_of_key(key).iter().any(|named| named.is_same(module)) {
                continue;
            }
            if let Some(group) = group_named_by(key) {
                of_groups.insert(group, defaults);
            } else {
                of_module = Some(defaults);
            }
        }
        of_groups.into_values().chain(of_module).collect()
    }

    /// Fails if a key of `module_defaults` names a module or a group that does not exist. One whose
    /// collection is not installed passes, since no task that it applies to can run.
    pub fn check_defaults_key(&self, key: &str) -> Result<()> {
        if let Some(group) = group_named_by(key) {
            return self.group_members(&group).map(drop);
        }
        let Err(error) = self.find(key, &[]) else { return Ok(()) };
        let Ok(unknown) = error.downcast::<UnknownModule>() else { return Ok(()) };
        let hint = did_you_mean(split(key).1, crate::names());
        // Only ansible-core knows the short names of modules that have moved to collections.
        if hint.is_empty() && Installation::get().is_none() {
            return Ok(());
        }
        Err(unknown.with_hint(hint).into())
    }

    /// The modules that a key of `module_defaults` stands for. They are cached, because every task
    /// on every host asks for them.
    fn modules_of_key(&self, key: &str) -> Arc<[Module]> {
        if let Some(known) = self.defaults_keys.lock().get(key) {
            return known.clone();
        }
        let modules = Arc::<[Module]>::from(match group_named_by(key) {
            Some(group) => self.group_members(&group).unwrap_or_default(),
            None => self.modules_named(key),
        });
        self.defaults_keys.lock().insert(key.into(), modules.clone());
        modules
    }

    /// As in Ansible, the `collections` keyword plays no part, and the name of a project's own
    /// module also stands for the built-in one that it overrides.
    fn modules_named(&self, name: &str) -> Vec<Module> {
        let mut modules = Vec::from_iter(self.find(name, &[]));
        let (collection, short_name) = split(name);
        if collection == "ansible.legacy" && self.local_modules.lock().contains_key(short_name) {
            modules.extend(self.find(&format!("{CORE}.{short_name}"), &[]));
        }
        modules
    }

    /// The modules of the action group with that full name, and of the groups that it extends.
    /// Those that are not installed are left out.
    fn group_members(&self, group: &str) -> Result<Vec<Module>> {
        let mut members = Vec::new();
        let mut groups = IndexSet::from([group.to_owned()]);
        let mut done = 0;
        while let Some(name) = groups.get_index(done).cloned() {
            done += 1;
            let (home, short_name) = split(&name);
            let Some(collection) = self.collection(home) else { continue };
            let entries = collection.group(&name)?.or(collection.group(short_name)?);
            // A group may extend one that only other versions of a collection have.
            ensure!(entries.is_some() || name != group, "{home} has no group '{short_name}'");
            for entry in entries.unwrap_or_default() {
                if let Some(module) = entry.as_str() {
                    members.extend(self.find(&full_name(module, home), &[]));
                }
                groups.extend(extended_groups(entry).map(|other| full_name(other, home)));
            }
        }
        Ok(members)
    }
}

/// The full name of the action group, if `key` of `module_defaults` names one.
fn group_named_by(key: &str) -> Option<String> {
    key.strip_prefix("group/").map(|group| full_name(group, CORE))
}

fn extended_groups(entry: &Value) -> impl Iterator<Item = &str> {
    let extended = entry.get("metadata").and_then(|metadata| metadata.get("extend_group"));
    extended.into_iter().flat_map(Value::one_or_many).filter_map(Value::as_str)
}

/// A name without a collection belongs to the collection `home`.
fn full_name(name: &str, home: &str) -> String {
    let has_collection = name.split('.').count() >= 3;
    if has_collection { name.to_owned() } else { format!("{home}.{name}") }
}
