//! What `muster inventory` prints. Variables appear as written, not templated.

use std::collections::HashSet;
use std::fmt::{Display, Write};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use muster_values::json::{JsonStyle, to_json};
use muster_values::yaml::{YamlStyle, to_yaml};
use muster_values::{Map, Value, limits, map};

use super::Inventory;
use super::graph::{ALL, GroupId, PRIORITY_VARIABLE, Vars};
use crate::error::UsageError;

/// Variables that Ansible sets itself, and so leaves out of its output even when an inventory
/// defines them.
const RESERVED: &str = "ansible_async_path ansible_collection_name ansible_config_file \
    ansible_dependent_role_names ansible_diff_mode ansible_facts ansible_forks \
    ansible_inventory_sources ansible_limit ansible_play_batch ansible_play_hosts \
    ansible_play_hosts_all ansible_play_role_names ansible_playbook_python ansible_role_name \
    ansible_role_names ansible_run_tags ansible_skip_tags ansible_verbosity ansible_version \
    group_names groups hostvars inventory_dir inventory_file inventory_hostname \
    inventory_hostname_short omit play_hosts playbook_dir role_name role_names role_path role_uuid";

#[derive(Clone, Copy)]
pub enum Format {
    Json,
    Yaml,
}

pub struct Report<'a> {
    inventory: &'a Inventory,
    extra_vars: &'a Map,
    export: bool,
    reserved: HashSet<&'static str>,
}

/// What a YAML listing has written already, and which hosts it may write.
struct Progress<'a> {
    wanted: HashSet<&'a str>,
    hosts: HashSet<&'a str>,
    groups: HashSet<GroupId>,
}

impl<'a> Report<'a> {
    /// With `export`, variables are shown on the group or host that sets them instead of merged per
    /// host.
    pub fn new(inventory: &'a Inventory, extra_vars: &'a Map, export: bool) -> Self {
        Self { inventory, extra_vars, export, reserved: RESERVED.split_whitespace().collect() }
    }

    /// The variables of the one host that `pattern` matches.
    pub fn host(&self, pattern: &str, format: Format) -> Result<String> {
        match &self.inventory.select(pattern, None)?[..] {
            [host] => self.write(self.host_variables(host)?, format, !self.has_profile()),
            hosts => bail!(UsageError(format!(
                "--host needs exactly one host, and `{pattern}` matches {}",
                hosts.len()
            ))),
        }
    }

    pub fn list(&self, limit: Option<&str>, format: Format) -> Result<String> {
        let hosts = self.inventory.targets("all", limit)?;
        let wanted = hosts.iter().map(String::as_str).collect();
        let listing = match format {
            Format::Json => self.flat_listing(&hosts, &wanted)?,
            Format::Yaml => {
                let mut progress =
                    Progress { wanted, hosts: HashSet::new(), groups: HashSet::new() };
                without_empty([("all", self.nested_group(ALL, &mut progress)?.into())])
            }
        };
        self.write(listing, format, true)
    }

    fn has_profile(&self) -> bool {
        self.inventory.loader().config().release().lists_inventory_with_profile()
    }

    fn write(&self, map: Map, format: Format, mark_unsafe: bool) -> Result<String> {
        let json = JsonStyle {
            indent: Some(4),
            sort_keys: true,
            ascii_only: false,
            separators: (",", ": "),
            mark_unsafe,
        };
        let yaml = YamlStyle { aliases: true, ..YamlStyle::default() };
        let value = Value::from(map);
        match (format, self.has_profile()) {
            (Format::Json, true) => to_json(&copied(&value, key_as_text), json),
            (Format::Json, false) => to_json(&value, json),
            (Format::Yaml, true) => to_yaml(&value, YamlStyle { date_aliases: false, ..yaml }),
            (Format::Yaml, false) => to_yaml(&value, yaml),
        }
    }

    fn flat_listing(&self, hosts: &[String], wanted: &HashSet<&str>) -> Result<Map> {
        let graph = &self.inventory.graph;
        let mut listing = Map::new();
        for (id, (name, group)) in graph.groups.iter().enumerate() {
            let entry = without_empty([
                ("hosts", self.shown_hosts(id).filter(|host| wanted.contains(host)).collect()),
                ("children", group.children.iter().map(|&child| graph.group_name(child)).collect()),
                ("vars", self.exported_variables(id)?),
            ]);
            listing.extend(without_empty([(name.as_str(), entry.into())]));
        }
        let mut hostvars = Map::with_capacity(hosts.len());
        let mut bytes = 0;
        for host in hosts {
            let variables = Value::from(self.host_variables(host)?);
            bytes += variables.measure()?;
            ensure_printable(bytes)?;
            hostvars.extend(variables.is_true().then(|| (host.as_str().into(), variables)));
        }
        let mut meta = map! { "hostvars" => hostvars };
        meta.extend(self.has_profile().then(|| ("profile".into(), "inventory_legacy".into())));
        listing.insert("_meta".into(), meta.into());
        Ok(listing)
    }

    /// Builds a group's entry in the YAML listing. A group or host that has already appeared is
    /// written as `{}`.
    fn nested_group<'p>(&'p self, id: GroupId, progress: &mut Progress<'p>) -> Result<Map> {
        let graph = &self.inventory.graph;
        let mut children = Map::new();
        for &child in &graph.groups[id].children {
            let first = progress.groups.insert(child);
            let content = if first { self.nested_group(child, progress)? } else { Map::new() };
            if !first || !content.is_empty() {
                children.insert(graph.group_name(child).into(), content.into());
            }
        }
        let mut hosts = Map::new();
        for host in self.shown_hosts(id).filter(|host| progress.wanted.contains(host)) {
            let mut variables =
                if progress.hosts.insert(host) { self.host_variables(host)? } else { Map::new() };
            let inline = self.inventory.host(host).filter(|_| self.has_profile());
            for name in inline.iter().flat_map(|host| host.vars.keys()) {
                variables
                    .entry(name.clone())
                    .and_modify(|value| *value = copied(value, Value::clone));
            }
            hosts.insert(host.into(), variables.into());
        }
        Ok(without_empty([
            ("children", children.into()),
            ("hosts", hosts.into()),
            ("vars", self.exported_variables(id)?),
        ]))
    }

    /// The tree of groups and hosts under `group`.
    pub fn graph(&self, group: &str, show_variables: bool) -> Result<String> {
        let id = self.inventory.graph.groups.get_index_of(group);
        let id = id.ok_or_else(|| {
            UsageError(format!("--graph needs the name of a group, and `{group}` is not a group"))
        })?;
        let mut out = String::new();
        self.draw_group(id, 0, show_variables, &mut out)?;
        out.pop();
        Ok(out)
    }

    fn draw_group(
        &self,
        id: GroupId,
        depth: usize,
        show_variables: bool,
        out: &mut String,
    ) -> Result<()> {
        let graph = &self.inventory.graph;
        draw_line(format_args!("@{}:", graph.group_name(id)), depth, out)?;
        for &child in &graph.groups[id].children {
            self.draw_group(child, depth + 1, show_variables, out)?;
        }
        for host in self.shown_hosts(id) {
            draw_line(host, depth + 1, out)?;
            if show_variables {
                self.draw_variables(self.host_variables(host)?, depth + 2, out)?;
            }
        }
        if show_variables {
            self.draw_variables(self.group_variables(id)?, depth + 1, out)?;
        }
        Ok(())
    }

    fn draw_variables(&self, mut variables: Map, depth: usize, out: &mut String) -> Result<()> {
        variables.sort_by(|left, _, right, _| left.total_order(right));
        for (name, value) in &variables {
            let value = value.map_leaves(&mut |leaf| match leaf {
                Value::Vault(encrypted) => self.inventory.loader().decrypt_value(encrypted),
                other => Ok(other.clone()),
            });
            let value = value.with_context(|| format!("cannot show {name}"))?;
            draw_line(format_args!("{{{name} = {value}}}"), depth, out)?;
        }
        Ok(())
    }

    /// The hosts to list directly under a group. `all` lists none: its hosts are shown under their
    /// other groups, or under `ungrouped`.
    fn shown_hosts(&self, id: GroupId) -> impl Iterator<Item = &str> {
        let graph = &self.inventory.graph;
        graph.groups[id].hosts.iter().filter(move |_| id != ALL).map(|&host| graph.host_name(host))
    }

    fn host_variables(&self, name: &str) -> Result<Map> {
        let inventory = self.inventory;
        let host = inventory.host(name).with_context(|| format!("there is no host {name}"))?;
        Ok(if self.export {
            self.merged(&inventory.host_layers(name, host)?, &Map::new())
        } else {
            self.merged(&inventory.layers(name, host)?, self.extra_vars)
        })
    }

    fn exported_variables(&self, id: GroupId) -> Result<Value> {
        Ok(if self.export { self.group_variables(id)?.into() } else { Value::Null })
    }

    fn group_variables(&self, id: GroupId) -> Result<Map> {
        let group = &self.inventory.graph.groups[id];
        let layers = [vec![group.vars.clone()], self.inventory.group_files(&[id])?].concat();
        let priority =
            (group.priority != 1).then(|| (PRIORITY_VARIABLE.into(), group.priority.into()));
        Ok(self.merged(&layers, &priority.into_iter().collect()))
    }

    fn merged(&self, layers: &[Arc<Vars>], overrides: &Map) -> Map {
        let behaviour = self.inventory.loader().settings.hash_behaviour;
        let written = layers
            .iter()
            .flat_map(|vars| vars.iter())
            .map(|(name, definition)| (name, &definition.value));
        let mut merged = Map::new();
        for (name, value) in written.chain(overrides) {
            if !name.as_str().is_some_and(|name| self.reserved.contains(name)) {
                behaviour.apply(merged.entry(name.clone()).or_insert(Value::Null), value);
            }
        }
        merged
    }
}

fn without_empty<const N: usize>(entries: [(&str, Value); N]) -> Map {
    entries
        .into_iter()
        .filter(|(_, value)| value.is_true())
        .map(|(key, value)| (key.into(), value))
        .collect()
}

/// A copy of `value` that shares no list or dictionary with it, and has each key passed through
/// `new_key`.
fn copied(value: &Value, new_key: fn(&Value) -> Value) -> Value {
    match value {
        Value::Map(map) => {
            let entries = map.iter().map(|(key, value)| (new_key(key), copied(value, new_key)));
            entries.collect::<Map>().into()
        }
        Value::List(items) => items.iter().map(|item| copied(item, new_key)).collect(),
        other => other.clone(),
    }
}

fn key_as_text(key: &Value) -> Value {
    match key {
        Value::Int(_) | Value::Float(_) => key.to_string().into(),
        other => other.clone(),
    }
}

fn ensure_printable(bytes: usize) -> Result<()> {
    ensure!(
        bytes <= limits::REPORT_BYTES,
        "the output would be larger than the limit of {} GB",
        limits::REPORT_BYTES >> 30
    );
    Ok(())
}

fn draw_line(text: impl Display, depth: usize, out: &mut String) -> Result<()> {
    writeln!(out, "{}{}{text}", "  |".repeat(depth), if depth > 0 { "--" } else { "" })?;
    ensure_printable(out.len())
}
