//! The graph of hosts, groups and their memberships.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use indexmap::{IndexMap, IndexSet};
use muster_values::limits::NESTING;
use muster_values::{Map, Value};

use crate::limits;
use crate::loader::{Loader, Origin};

pub(crate) const ALL: GroupId = 0;
pub(crate) const UNGROUPED: GroupId = 1;
pub(crate) const PRIORITY_VARIABLE: &str = "ansible_group_priority";

pub(crate) type GroupId = usize;
pub(crate) type HostId = usize;

/// The variables that one source sets.
pub(crate) type Vars = IndexMap<Value, Definition>;

#[derive(Clone)]
pub(crate) struct Definition {
    pub value: Value,
    pub origin: Origin,
}

pub(crate) fn values_of(vars: &Vars) -> Map {
    vars.iter().map(|(name, definition)| (name.clone(), definition.value.clone())).collect()
}

#[derive(Clone, Default)]
pub(crate) struct Host {
    pub groups: Vec<GroupId>,
    pub vars: Arc<Vars>,
    /// The inventory file that first named it.
    pub file: Option<Arc<Path>>,
}

#[derive(Clone)]
pub(crate) struct Group {
    pub hosts: IndexSet<HostId>,
    pub children: IndexSet<GroupId>,
    parents: Vec<GroupId>,
    pub vars: Arc<Vars>,
    pub priority: i64,
    /// The length of the longest path from `all` to this group.
    depth: usize,
}

/// Ids are positions in these maps. Nothing is ever removed, so every id stays valid.
#[derive(Clone)]
pub(crate) struct Graph {
    pub hosts: IndexMap<String, Host>,
    pub groups: IndexMap<String, Group>,
    pub loader: Arc<Loader>,
    /// The inventory file being read. Each host that it adds records it.
    pub current_file: Option<Arc<Path>>,
    host_entries: usize,
}

impl Graph {
    pub fn new(loader: Arc<Loader>) -> Result<Self> {
        let mut graph = Self {
            hosts: IndexMap::new(),
            groups: IndexMap::new(),
            loader,
            current_file: None,
            host_entries: 0,
        };
        graph.add_group("all")?;
        graph.add_group("ungrouped")?;
        graph.add_child(ALL, UNGROUPED)?;
        Ok(graph)
    }

    pub fn host_name(&self, id: HostId) -> &str {
        self.hosts.get_index(id).map_or("", |(name, _)| name)
    }

    pub fn group_name(&self, id: GroupId) -> &str {
        self.groups.get_index(id).map_or("", |(name, _)| name)
    }

    /// The name under which a group is kept.
    pub fn canonical_group_name(&self, name: &str) -> String {
        let valid = |at: usize, c: char| {
            (c.is_alphanumeric() || c == '_') && !(at == 0 && c.is_ascii_digit())
        };
        let fix = self.loader.settings.fix_group_names;
        name.char_indices().map(|(at, c)| if fix && !valid(at, c) { '_' } else { c }).collect()
    }

    pub fn add_group(&mut self, name: &str) -> Result<GroupId> {
        ensure!(!name.is_empty(), "a group has an empty name");
        let entry = self.groups.entry(self.canonical_group_name(name));
        let id = entry.index();
        entry.or_insert_with(|| Group {
            hosts: IndexSet::new(),
            children: IndexSet::new(),
            parents: Vec::new(),
            vars: Arc::default(),
            priority: 1,
            depth: usize::from(id != ALL),
        });
        Ok(id)
    }

    pub fn add_child(&mut self, parent: GroupId, child: GroupId) -> Result<()> {
        ensure!(
            child != ALL && !self.with_ancestors([parent]).contains(&child),
            "this makes the group {} a member of itself",
            self.group_name(child)
        );
        if self.groups[parent].children.insert(child) {
            self.groups[child].parents.push(parent);
        }
        let mut queue = VecDeque::from([(child, self.groups[parent].depth + 1)]);
        while let Some((id, depth)) = queue.pop_front() {
            ensure!(depth <= NESTING, "groups are nested more than {NESTING} levels deep");
            let group = &mut self.groups[id];
            if depth > group.depth {
                group.depth = depth;
                queue.extend(group.children.iter().map(|&child| (child, depth + 1)));
            }
        }
        Ok(())
    }

    /// Adds a host to `group`, and creates the host if it is new. `port` is used only when the host
    /// is created.
    pub fn add_host(
        &mut self,
        name: &str,
        group: GroupId,
        port: Option<i64>,
        origin: &Origin,
    ) -> Result<HostId> {
        ensure!(!name.is_empty(), "a host has an empty name");
        self.count_host_entry()?;
        let id = match self.hosts.get_index_of(name) {
            Some(id) => id,
            None => {
                ensure!(
                    self.hosts.len() < limits::HOSTS,
                    "there are more hosts than the limit of {}",
                    limits::HOSTS
                );
                let port = port.filter(|&port| port != 0).map(|port| {
                    let definition = Definition { value: port.into(), origin: origin.clone() };
                    ("ansible_port".into(), definition)
                });
                let vars = Arc::new(port.into_iter().collect());
                let host = Host { groups: Vec::new(), vars, file: self.current_file.clone() };
                self.hosts.insert_full(name.into(), host).0
            }
        };
        self.add_member(id, group);
        Ok(id)
    }

    pub fn add_member(&mut self, host: HostId, group: GroupId) {
        if self.groups[group].hosts.insert(host) {
            self.hosts[host].groups.push(group);
        }
    }

    fn count_host_entry(&mut self) -> Result<()> {
        self.host_entries += 1;
        ensure!(
            self.host_entries <= limits::HOST_ENTRIES,
            "there are more hosts and host variables than the limit of {}",
            limits::HOST_ENTRIES
        );
        Ok(())
    }

    pub fn set_host_variable(
        &mut self,
        host: HostId,
        name: Value,
        definition: Definition,
    ) -> Result<()> {
        self.count_host_entry()?;
        // Ansible looks the name up among groups first, so the group of the same name gets the
        // variable.
        if let Some(group) = self.groups.get_index_of(self.host_name(host)) {
            return self.set_group_variable(group, name, definition);
        }
        define(&mut self.hosts[host].vars, name, definition, &self.loader);
        Ok(())
    }

    pub fn set_group_variable(
        &mut self,
        group: GroupId,
        name: Value,
        definition: Definition,
    ) -> Result<()> {
        if name.as_str() == Some(PRIORITY_VARIABLE) {
            let value = &definition.value;
            let priority = value
                .as_float()
                .map(|number| number as i64)
                .or_else(|| value.as_str()?.trim().parse().ok());
            self.groups[group].priority =
                priority.with_context(|| format!("{PRIORITY_VARIABLE} must be a number"))?;
        } else {
            define(&mut self.groups[group].vars, name, definition, &self.loader);
        }
        Ok(())
    }

    /// Puts groups without a parent under `all`, and exactly the hosts without a group in
    /// `ungrouped`.
    pub fn reconcile(&mut self) -> Result<()> {
        for id in UNGROUPED..self.groups.len() {
            if self.groups[id].parents.is_empty() {
                self.add_child(ALL, id)?;
            }
        }
        let has_group = |host: &Host| host.groups.iter().any(|&group| group > UNGROUPED);
        self.groups[UNGROUPED].hosts.retain(|&id| !has_group(&self.hosts[id]));
        for id in 0..self.hosts.len() {
            if has_group(&self.hosts[id]) {
                self.hosts[id].groups.retain(|&group| group != UNGROUPED);
            } else {
                self.add_member(id, UNGROUPED);
            }
        }
        for name in self.groups.keys().filter(|name| self.hosts.contains_key(*name)) {
            self.loader.warn(format!(
                "{name} is both a host and a group; the host's inline variables go to the group"
            ));
        }
        Ok(())
    }

    /// The groups reachable from `start` through `next`. The search is breadth first, which is the
    /// order in which Ansible lists a group's hosts.
    fn reachable<'a, I: IntoIterator<Item = &'a GroupId>>(
        &'a self,
        start: impl IntoIterator<Item = GroupId>,
        next: impl Fn(&'a Group) -> I,
    ) -> IndexSet<GroupId> {
        let mut found = IndexSet::from_iter(start);
        let mut position = 0;
        while let Some(&id) = found.get_index(position) {
            found.extend(next(&self.groups[id]));
            position += 1;
        }
        found
    }

    fn with_ancestors(&self, groups: impl IntoIterator<Item = GroupId>) -> IndexSet<GroupId> {
        self.reachable(groups, |group| &group.parents)
    }

    /// The hosts of a group and of all groups under it.
    pub fn members(&self, group: GroupId) -> IndexSet<HostId> {
        let groups = self.reachable([group], |group| &group.children);
        groups.into_iter().flat_map(|id| &self.groups[id].hosts).copied().collect()
    }

    /// Every group of a host except `all`, in rising order of variable precedence.
    pub fn groups_of(&self, host: &Host) -> Vec<GroupId> {
        let mut groups: Vec<_> = self
            .with_ancestors(host.groups.iter().copied())
            .into_iter()
            .filter(|&id| id != ALL)
            .collect();
        groups.sort_by_key(|&id| {
            (self.groups[id].depth, self.groups[id].priority, self.group_name(id))
        });
        groups
    }
}

fn define(vars: &mut Arc<Vars>, name: Value, mut definition: Definition, loader: &Loader) {
    let vars = Arc::make_mut(vars);
    if let Some(earlier) = vars.get_mut(&name) {
        loader.settings.hash_behaviour.apply(&mut earlier.value, &definition.value);
        definition.value = earlier.value.clone();
    }
    vars.insert(name, definition);
}
