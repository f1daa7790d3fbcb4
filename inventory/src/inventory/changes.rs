//! What a playbook may change in an inventory while it runs.

use std::path::Path;
use std::sync::atomic::Ordering;

use anyhow::Result;
use muster_values::Map;

use super::Inventory;
use super::graph::{ALL, Definition};
use super::vars_files::VarsRoot;
use crate::loader::Origin;

impl Inventory {
    /// Sets the playbook's folder. Its `group_vars` and `host_vars` apply in addition to the
    /// inventory's own.
    pub fn set_playbook_dir(&mut self, folder: &Path) -> Result<()> {
        self.playbook_vars_root = Some(VarsRoot::new(folder, self.loader())?);
        self.playbook_dir = Some(folder.to_owned());
        Ok(())
    }

    /// Reads the same sources again into a new inventory.
    pub fn reloaded(&self) -> Result<Self> {
        let sources: Vec<_> = self.sources.iter().map(|path| path.display().to_string()).collect();
        self.loader().refreshes_inventory.store(true, Ordering::Relaxed);
        let reloaded =
            Self::load_or_empty(self.loader().clone(), &sources, self.playbook_dir.as_deref())?;
        Ok(Self { shard: self.shard, ..reloaded })
    }

    /// Splits `host:port`.
    pub fn split_address(text: &str) -> (&str, Option<i64>) {
        super::address::parse(text).unwrap_or((text, None))
    }

    /// Whether [`Self::add_host`] would change nothing.
    pub fn has_host_with(&self, name: &str, groups: &[String], vars: &Map) -> bool {
        self.graph.hosts.get(name).is_some_and(|host| {
            groups.iter().all(|group| self.is_member(name, group, &[]))
                && vars.iter().all(|(key, value)| {
                    host.vars.get(key).is_some_and(|definition| definition.value == *value)
                })
        })
    }

    /// Whether the host is directly in `group`, and `group` is a child of each of `parents`.
    pub fn is_member(&self, host: &str, group: &str, parents: &[String]) -> bool {
        let graph = &self.graph;
        let find = |name: &str| graph.groups.get_index_of(&graph.canonical_group_name(name));
        let (Some(host), Some(group)) = (graph.hosts.get(host), find(group)) else { return false };
        let is_parent = |name: &String| {
            find(name).is_some_and(|id| id == ALL || graph.groups[id].children.contains(&group))
        };
        (group == ALL || host.groups.contains(&group)) && parents.iter().all(is_parent)
    }

    /// Adds a host with its groups and variables. Call [`Self::reconcile`] afterwards.
    pub fn add_host(
        &mut self,
        name: &str,
        groups: &[String],
        vars: &Map,
        origin: &Origin,
    ) -> Result<()> {
        self.graph.current_file = None;
        let host = self.graph.add_host(name, ALL, None, origin)?;
        for (key, value) in vars {
            let definition = Definition { value: value.clone(), origin: origin.clone() };
            self.graph.set_host_variable(host, key.clone(), definition)?;
        }
        groups.iter().try_for_each(|group| self.add_to_group(name, group, &[]))
    }

    /// Adds a host to `group`, and `group` to each of `parents`. Call [`Self::reconcile`]
    /// afterwards.
    pub fn add_to_group(&mut self, host: &str, group: &str, parents: &[String]) -> Result<()> {
        let group = self.graph.add_group(group)?;
        for parent in parents {
            let parent = self.graph.add_group(parent)?;
            self.graph.add_child(parent, group)?;
        }
        // The implicit localhost becomes a host like any other.
        if !self.graph.hosts.contains_key(host)
            && let Some(implicit) = self.host(host).cloned()
        {
            self.graph.hosts.insert(host.to_owned(), implicit);
        }
        if let Some(host) = self.graph.hosts.get_index_of(host) {
            self.graph.add_member(host, group);
        }
        Ok(())
    }

    /// Puts new groups under `all`, and updates `ungrouped` to hold exactly the hosts without a
    /// group.
    pub fn reconcile(&mut self) -> Result<()> {
        self.graph.reconcile()
    }
}
