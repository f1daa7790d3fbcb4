//! The `constructed` inventory plugin: variables and groups that are worked out from hosts' variables.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use muster_templates::registry::Kind;
use muster_templates::uses_in_text;
use muster_values::text::is_identifier;
use muster_values::yaml::Node;
use muster_values::{Map, Release, Value};

use super::options::Options;
use crate::inventory::graph::{Definition, Graph, HostId};
use crate::loader::Source;
use crate::{HostVars, Inventory, Variables};

/// The options that other plugins share with `constructed`.
pub(super) const SHARED_OPTIONS: &str =
    "strict compose groups keyed_groups use_extra_vars leading_separator";
const KEY_OPTIONS: &str = "key prefix separator parent_group default_value trailing_separator";

/// `sources` are the files that were read before this one.
pub(super) fn read(
    graph: &mut Graph,
    root: &Node,
    source: &Arc<Source>,
    sources: &[PathBuf],
) -> Result<()> {
    let options = Options::of(root, source, &["plugin use_vars_plugins", SHARED_OPTIONS], graph)?;
    let sources = if options.flag("use_vars_plugins")? == Some(true) { sources } else { &[] };
    let hosts = Vec::from_iter(0..graph.hosts.len());
    Rules { options: &options, sources }.apply(graph, &hosts)
}

pub(super) struct Rules<'a> {
    pub options: &'a Options<'a>,
    /// The sources whose `group_vars` and `host_vars` the rules can read.
    pub sources: &'a [PathBuf],
}

impl Rules<'_> {
    /// Sets the variables of `compose` first, so that the rules for groups can read them.
    pub fn apply(&self, graph: &mut Graph, hosts: &[HostId]) -> Result<()> {
        let variables = self.variables_of(graph)?;
        for &host in hosts {
            self.compose(graph, host, &variables.host(graph.host_name(host))?)?;
        }
        let variables = self.variables_of(graph)?;
        let keyed_groups = self.options.list_of_options("keyed_groups", KEY_OPTIONS, graph)?;
        for &host in hosts {
            let vars = variables.host(graph.host_name(host))?;
            self.add_to_groups(graph, host, &vars)?;
            for keyed in &keyed_groups {
                self.add_to_keyed_groups(graph, host, keyed, &vars)?;
            }
        }
        Ok(())
    }

    fn variables_of(&self, graph: &Graph) -> Result<Variables> {
        let loader = &graph.loader;
        let variable = ["ANSIBLE_INVENTORY_USE_EXTRA_VARS"];
        let configured = loader.config().flag("inventory_plugins", "use_extra_vars", &variable)?;
        let extra_vars = match self.options.flag("use_extra_vars")?.or(configured) {
            Some(true) => loader.known_extra_vars.get().cloned().unwrap_or_default(),
            _ => Map::new(),
        };
        let inventory = Inventory::of_graph(graph.clone(), self.sources.into())?;
        Ok(Variables::new(inventory, extra_vars)?.for_inventory_rules())
    }

    /// Without `strict`, a rule that fails for a host is skipped for that host.
    fn evaluated<T>(&self, result: Result<T>, rule: &Node, vars: &HostVars) -> Result<Option<T>> {
        match self.options.flag("strict")? {
            Some(true) => {
                result.map(Some).with_context(|| format!("line {}, for {}", rule.line, vars.name()))
            }
            _ => Ok(result.ok()),
        }
    }

    fn compose(&self, graph: &mut Graph, host: HostId, vars: &HostVars) -> Result<()> {
        for (name, rule) in self.options.entries("compose")? {
            if let Some(mut value) = self.evaluated(value_of(rule, vars), rule, vars)? {
                if vars.release().distrusts_composed_text() && !only_copies(rule, vars) {
                    value = value.into_unsafe();
                }
                let origin = self.options.source.at(name.line);
                graph.set_host_variable(host, name.value.clone(), Definition { value, origin })?;
            }
        }
        Ok(())
    }

    fn add_to_groups(&self, graph: &mut Graph, host: HostId, vars: &HostVars) -> Result<()> {
        for (name, rule) in self.options.entries("groups")? {
            if self.evaluated(vars.holds(&rule.value), rule, vars)? == Some(true) {
                let group = graph.add_group(&group_name(&name.value.to_string()))?;
                graph.add_member(host, group);
            }
        }
        Ok(())
    }

    fn add_to_keyed_groups(
        &self,
        graph: &mut Graph,
        host: HostId,
        keyed: &Options<'_>,
        vars: &HostVars,
    ) -> Result<()> {
        let rule = keyed.required("key")?;
        let Some(key) = self.evaluated(value_of(rule, vars), rule, vars)? else { return Ok(()) };
        let names = names_for(&key, keyed).with_context(|| format!("line {}", rule.line))?;
        if names.is_empty() {
            let has_no_value =
                if key.is_container() { Ok(()) } else { Err(anyhow::anyhow!("the key is empty")) };
            return self.evaluated(has_no_value, rule, vars).map(drop);
        }
        let parent = match keyed.get("parent_group") {
            Some(parent) => match self.evaluated(vars.render(&parent.value), parent, vars)? {
                Some(name) => Some(name).filter(Value::is_true),
                None => return Ok(()),
            },
            None => None,
        };
        let prefix = keyed.text("prefix").unwrap_or_default();
        let is_bare = prefix.is_empty() && self.options.flag("leading_separator")? == Some(false);
        let separator = if is_bare { String::new() } else { separator_of(keyed) };
        for name in names {
            let group = graph.add_group(&group_name(&format!("{prefix}{separator}{name}")))?;
            graph.add_member(host, group);
            if let Some(parent) = &parent {
                let parent = graph.add_group(&group_name(&parent.to_string()))?;
                graph.add_child(parent, group)?;
            }
        }
        Ok(())
    }
}

fn value_of(expression: &Node, vars: &HostVars) -> Result<Value> {
    let template = format!("{{{{ {} }}}}", expression.value);
    let release = vars.release();
    if release.composes_with_lookups() || !names_a_lookup(&template) {
        return vars.render(&template.into());
    }
    // Only a call in the expression itself fails. A variable that it reads may use lookups.
    let without_lookups = format!("{{% set lookup, query, q = none, none, none %}}{template}");
    vars.render(&without_lookups.into()).with_context(|| {
        format!("a lookup here needs ansible-core 2.19, but {}", release.advice(Release::V2_19))
    })
}

/// Whether an expression only names a variable that somebody wrote, or one of its entries.
fn only_copies(expression: &Node, vars: &HostVars) -> bool {
    let text = expression.value.to_string();
    let variable = text.split('.').next().unwrap_or_default();
    text.split('.').all(is_identifier) && vars.is_set(variable)
}

fn names_a_lookup(template: &str) -> bool {
    // This is asked for every host, so only a template that has one of these words is parsed.
    let mut words = template.split(|c: char| !c.is_alphanumeric() && c != '_');
    words.any(|word| matches!(word, "lookup" | "query" | "q"))
        && uses_in_text(template)
            .is_ok_and(|uses| uses.iter().any(|used| used.kind == Kind::Lookup))
}

fn separator_of(keyed: &Options<'_>) -> String {
    keyed.text("separator").unwrap_or_else(|| "_".into())
}

/// The groups for one key, without their prefix.
fn names_for(key: &Value, keyed: &Options<'_>) -> Result<Vec<String>> {
    let default = keyed.text("default_value");
    let has_trailing_separator = keyed.flag("trailing_separator")?;
    ensure!(
        default.is_none() || has_trailing_separator.is_none(),
        "default_value and trailing_separator exclude each other"
    );
    let or_default = |value: &Value| match &default {
        Some(default) if value.as_str() == Some("") => default.clone(),
        _ => value.to_string(),
    };
    let of_entry = |(name, value): (&Value, &Value)| match or_default(value) {
        empty if empty.is_empty() && has_trailing_separator == Some(false) => name.to_string(),
        value => format!("{name}{}{value}", separator_of(keyed)),
    };
    Ok(match key {
        Value::Map(entries) => entries.iter().map(of_entry).collect(),
        Value::List(items) => items.iter().map(or_default).collect(),
        _ if key.as_str().is_some() && (key.is_true() || default.is_some()) => {
            vec![or_default(key)]
        }
        _ if !key.is_true() => Vec::new(),
        _ => bail!("a key must give text, a list or a dictionary, not {}", key.kind()),
    })
}

/// Replaces what a variable's name could not have.
pub(super) fn group_name(name: &str) -> String {
    let is_valid = |at: usize, c: char| c.is_alphanumeric() && !(at == 0 && c.is_ascii_digit());
    name.char_indices().map(|(at, c)| if is_valid(at, c) { c } else { '_' }).collect()
}
