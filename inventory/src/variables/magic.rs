//! Ansible's magic variables, such as `inventory_hostname`, `groups` and `hostvars`.

use std::fmt;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use muster_templates::Scope;
use muster_values::{LazyMap, Map, Value};

use super::HostVars;

type Compute = fn(&HostVars) -> Option<Value>;

const OF_HOST: &[(&str, Compute)] = &[
    ("inventory_hostname", |host| Some(name_of(host)?.into())),
    ("inventory_hostname_short", |host| Some(short_name(name_of(host)?).into())),
    ("inventory_file", |host| inventory_file(host).map(path)),
    ("inventory_dir", |host| inventory_file(host)?.parent().map(path)),
    ("group_names", group_names),
];

/// These are undefined while the inventory's sources are read.
const OF_RUN: &[(&str, Compute)] = &[
    ("groups", |host| Some(groups(host))),
    ("playbook_dir", |host| Some(path(&host.inventory().playbook_dir()))),
    ("ansible_config_file", |host| {
        Some(host.inventory().loader().config().file().map_or(Value::Null, path))
    }),
    ("ansible_inventory_sources", |host| {
        Some(host.inventory().sources.iter().map(|source| path(source)).collect())
    }),
    ("omit", |host| Some(host.variables.0.run_state.omit.clone())),
];

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    OF_HOST.iter().chain(OF_RUN).map(|(name, _)| *name)
}

pub(super) fn get(host: &HostVars, name: &str) -> Option<Value> {
    let from = |table: &[(&str, Compute)]| {
        table.iter().find(|(magic, _)| *magic == name).and_then(|(_, compute)| compute(host))
    };
    match name {
        "omit" if host.release().has_global_omit() => from(OF_RUN),
        _ if host.variables.0.run_state.is_reading_sources => from(OF_HOST),
        "hostvars" => Some(Value::Lazy(Arc::new(AllHosts(host.clone())))),
        "vars" => Some(host.as_value()),
        _ => from(OF_HOST).or_else(|| from(OF_RUN)),
    }
}

impl HostVars {
    /// All the variables as one dictionary, whose entries are evaluated when they are read.
    pub fn as_value(&self) -> Value {
        Value::Lazy(Arc::new(OneHost { host: self.clone(), postpones: false }))
    }
}

fn name_of(host: &HostVars) -> Option<&str> {
    Some(host.name()).filter(|name| !name.is_empty())
}

fn path(path: &Path) -> Value {
    path.to_string_lossy().as_ref().into()
}

fn short_name(name: &str) -> &str {
    name.split_once('.')
        .filter(|_| name.parse::<IpAddr>().is_err())
        .map_or(name, |(short, _)| short)
}

fn inventory_file(host: &HostVars) -> Option<&Path> {
    host.inventory().host(host.name())?.file.as_deref()
}

fn group_names(host: &HostVars) -> Option<Value> {
    let graph = &host.inventory().graph;
    let groups = graph.groups_of(host.inventory().host(host.name())?);
    let mut names: Vec<_> = groups.into_iter().map(|id| graph.group_name(id)).collect();
    names.sort_unstable();
    Some(Value::from_iter(names))
}

fn groups(host: &HostVars) -> Value {
    let inventory = host.inventory();
    let compute = || {
        let groups = inventory
            .graph
            .groups
            .keys()
            .map(|name| (name.as_str().into(), Value::from_iter(inventory.group_hosts(name))));
        Value::from(groups.collect::<Map>())
    };
    host.variables.0.groups.get_or_init(compute).clone()
}

/// `hostvars`, as one host sees it.
#[derive(Debug)]
struct AllHosts(HostVars);

impl LazyMap for AllHosts {
    fn keys(&self) -> Vec<Value> {
        self.0.inventory().graph.hosts.keys().map(|name| name.as_str().into()).collect()
    }

    fn contains(&self, name: &str) -> bool {
        self.0.inventory().host(name).is_some()
    }

    fn get(&self, name: &str) -> Result<Option<Value>> {
        let host = match name {
            _ if name == self.0.name() => self.0.without_defaults(),
            _ if self.contains(name) => self.0.variables.any_host(name)?,
            _ => return Ok(None),
        };
        // Templates are postponed only in a playbook's task. The cluster commands have fewer facts
        // than Ansible would, so for them an undefined variable stays an error.
        let postpones = self.0.is_in_task() && !self.0.release().evaluates_lazily();
        Ok(Some(Value::Lazy(Arc::new(OneHost { host, postpones }))))
    }
}

#[derive(Debug)]
struct OneHost {
    host: HostVars,
    /// Whether a template that needs something undefined is returned as written.
    postpones: bool,
}

impl LazyMap for OneHost {
    fn keys(&self) -> Vec<Value> {
        self.host.variable_names().into_iter().map(Value::from).collect()
    }

    fn contains(&self, name: &str) -> bool {
        self.host.is_set(name) || get(&self.host, name).is_some()
    }

    fn get(&self, name: &str) -> Result<Option<Value>> {
        if self.postpones {
            self.host.variable_with_postponing(name)
        } else {
            self.host.variable(name)
        }
    }

    fn lists_undefined_entries(&self) -> bool {
        self.host.release().evaluates_lazily()
    }
}

/// A host's variables as a Python plugin gets them, which templates them itself.
#[derive(Debug)]
pub(super) struct AsWritten(pub HostVars);

impl LazyMap for AsWritten {
    fn keys(&self) -> Vec<Value> {
        let names = self.0.variable_names().into_iter().chain(["hostvars".into()]);
        names.filter(|name| self.contains(name)).map(Value::from).collect()
    }

    fn contains(&self, name: &str) -> bool {
        self.0.is_set(name) || get(&self.0, name).is_some()
    }

    fn get(&self, name: &str) -> Result<Option<Value>> {
        self.0.as_written(name)
    }
}

impl fmt::Debug for HostVars {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HostVars").field(&self.name()).finish()
    }
}
