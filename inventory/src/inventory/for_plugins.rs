//! The inventory as a Python plugin reads it, and what such a plugin changes in it.

use std::path::PathBuf;

use anyhow::Result;
use muster_values::{Map, Value, map};

use super::Inventory;
use super::graph::{ALL, Definition, Graph, PRIORITY_VARIABLE, UNGROUPED, values_of};
use crate::loader::Origin;

impl Graph {
    /// `sources` are those that have been read so far.
    pub fn for_plugin(&self, sources: &[PathBuf]) -> Value {
        let hosts =
            self.hosts.iter().map(|(name, host)| (name.into(), values_of(&host.vars).into()));
        let groups = self.groups.iter().map(|(name, group)| {
            let described = map! {
                "hosts" => Value::from_iter(group.hosts.iter().map(|&id| self.host_name(id))),
                "children" => Value::from_iter(group.children.iter().map(|&id| self.group_name(id))),
                "priority" => group.priority,
                "vars" => values_of(&group.vars),
            };
            (name.into(), described.into())
        });
        Value::from(map! {
            "hosts" => Map::from_iter(hosts),
            "groups" => Map::from_iter(groups),
            "sources" => Value::from_iter(sources.iter().map(|path| path.display().to_string())),
        })
    }

    /// `changes` has the form of [`Self::for_plugin`], with only the variables that changed.
    pub fn apply_changes(&mut self, changes: &Value, origin: &Origin) -> Result<()> {
        let define = |value: &Value| Definition { value: value.clone(), origin: origin.clone() };
        for (name, variables) in entries(changes.get("hosts")) {
            let name = name.to_string();
            let host = match self.hosts.get_index_of(&name) {
                Some(known) => known,
                None => self.add_host(&name, UNGROUPED, None, origin)?,
            };
            for (name, value) in entries(Some(variables)) {
                self.set_host_variable(host, name.clone(), define(value))?;
            }
        }
        for (name, _) in entries(changes.get("groups")) {
            self.add_group(&name.to_string())?;
        }
        for (name, described) in entries(changes.get("groups")) {
            let group = self.add_group(&name.to_string())?;
            let listed = |key| described.get(key).map_or(&[][..], Value::one_or_many);
            for host in listed("hosts") {
                self.add_host(&host.to_string(), group, None, origin)?;
            }
            for child in listed("children") {
                let child = self.add_group(&child.to_string())?;
                if child != ALL && !self.groups[group].children.contains(&child) {
                    self.add_child(group, child)?;
                }
            }
            for (name, value) in entries(described.get("vars")) {
                self.set_group_variable(group, name.clone(), define(value))?;
            }
            if let Some(priority) = described.get("priority") {
                self.set_group_variable(group, PRIORITY_VARIABLE.into(), define(priority))?;
            }
        }
        Ok(())
    }
}

impl Inventory {
    /// The hosts and groups with their inline variables, for a Python plugin.
    pub fn for_plugin(&self) -> Value {
        self.graph.for_plugin(&self.sources)
    }

    /// Takes over what a Python plugin has changed in the result of [`Self::for_plugin`].
    pub fn apply_changes(&mut self, changes: &Value, origin: &Origin) -> Result<()> {
        self.graph.current_file = None;
        self.graph.apply_changes(changes, origin)?;
        self.graph.reconcile()
    }
}

fn entries(map: Option<&Value>) -> impl Iterator<Item = (&Value, &Value)> {
    map.and_then(Value::as_map).into_iter().flatten()
}
