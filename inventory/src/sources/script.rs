//! Executable inventories: programs that answer `--list` and `--host NAME` with JSON.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use indexmap::IndexSet;
use muster_values::yaml::Node;
use muster_values::{program, text};

use super::yaml::definitions;
use crate::inventory::graph::{Graph, HostId};
use crate::loader::Source;

pub(super) fn read(graph: &mut Graph, path: &Path) -> Result<()> {
    let source = Source::named(path.display().to_string());
    read_output(graph, path, &source)
        .with_context(|| format!("the inventory script {}", source.name))
}

fn read_output(graph: &mut Graph, path: &Path, source: &Arc<Source>) -> Result<()> {
    let listing = run_script(path, &["--list"])?.context("--list printed nothing")?;
    let mut hosts = IndexSet::new();
    for (name, content) in listing.entries() {
        if let Some(name) = name.value.as_str().filter(|&name| name != "_meta") {
            hosts.extend(
                read_group(graph, name, content, source)
                    .with_context(|| format!("group {name}"))?,
            );
        }
    }
    let hostvars = listing
        .get("_meta")
        .and_then(|meta| meta.get("hostvars"))
        .filter(|hostvars| !hostvars.value.is_null());
    ensure!(
        hostvars.is_none_or(|hostvars| hostvars.value.as_map().is_some()),
        "_meta.hostvars must be a dictionary"
    );
    for host in hosts {
        let name = graph.host_name(host);
        let variables = match hostvars {
            Some(hostvars) => hostvars.get(name).cloned(),
            None => run_script(path, &["--host", name])?,
        };
        let Some(variables) = variables else { continue };
        ensure!(variables.value.as_map().is_some(), "the variables of {name} must be a dictionary");
        for (name, definition) in definitions(&variables, source) {
            graph.set_host_variable(host, name, definition)?;
        }
    }
    Ok(())
}

/// Runs the script with `arguments` and parses the dictionary that it prints. Returns `None` if it
/// prints nothing.
fn run_script(path: &Path, arguments: &[&str]) -> Result<Option<Node>> {
    let command_line = arguments.join(" ");
    let output =
        program::output_of(Command::new(path).args(arguments)).context(command_line.clone())?;
    let output = text::decode(&output, "output")?;
    if output.trim().is_empty() {
        return Ok(None);
    }
    let json = serde_json::from_str(&output)
        .map_err(|error| anyhow!("{command_line} did not print JSON: {error}"))?;
    let root = Node::from_json(json);
    ensure!(
        root.value.as_map().is_some(),
        "{command_line} printed {}, not a dictionary",
        root.value.kind()
    );
    Ok(Some(root))
}

/// A group is a list of hosts, a dictionary of `hosts`, `vars` and `children`, or else the
/// variables of a group whose one host has the same name.
fn read_group(
    graph: &mut Graph,
    name: &str,
    content: &Node,
    source: &Arc<Source>,
) -> Result<Vec<HostId>> {
    let group = graph.add_group(name)?;
    let (hosts, variables, children) =
        match ["hosts", "vars", "children"].map(|key| content.get(key)) {
            _ if content.value.as_map().is_none() => (names(Some(content))?, None, None),
            [None, None, None] => (vec![name], Some(content), None),
            [hosts, variables, children] => (names(hosts)?, variables, children),
        };
    let origin = source.at(0);
    let hosts = hosts
        .into_iter()
        .map(|host| graph.add_host(host, group, None, &origin))
        .collect::<Result<_>>()?;
    if let Some(variables) = variables {
        ensure!(variables.value.as_map().is_some(), "vars must be a dictionary");
        for (name, definition) in definitions(variables, source) {
            graph.set_group_variable(group, name, definition)?;
        }
    }
    for child in names(children)? {
        let child = graph.add_group(child)?;
        graph.add_child(group, child)?;
    }
    Ok(hosts)
}

fn names(list: Option<&Node>) -> Result<Vec<&str>> {
    let items = list.map_or(Some(&[][..]), |list| list.value.as_list());
    let names = items.and_then(|items| items.iter().map(|item| item.as_str()).collect());
    names.context("hosts and children must be lists of names")
}
