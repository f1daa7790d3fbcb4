//! Hosts from the state of Terraform or OpenTofu, as the collection `cloud.terraform` and
//! kubespray's `contrib/terraform` find them.

mod instances;
mod kubespray;
pub(crate) mod state;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use muster_values::paths::expand_path;
use muster_values::yaml::Node;
use muster_values::{Map, Value};

pub(super) use self::instances::read_backend;
use self::state::{Instance, Program};
use super::options::Options;
use crate::inventory::graph::{Definition, Graph, HostId, UNGROUPED};
use crate::loader::{Origin, Source};
use crate::{Inventory, Variables};

/// Reads a state file that is itself a source.
pub(super) fn read_state_file(graph: &mut Graph, path: &Path) -> Result<()> {
    let (text, source) = graph.loader.read(path)?;
    let mut read = || {
        let instances = state::parse(&text)?;
        let is_host = |instance: &Instance| {
            instance.kind == "ansible_host" || kubespray::KINDS.contains(&instance.kind.as_str())
        };
        ensure!(
            instances.iter().any(is_host),
            "it has no resource of the types ansible_host, {}; for other machines, use the \
             plugin cloud.terraform.terraform_state",
            kubespray::KINDS.join(" or ")
        );
        add_declared(graph, &instances, &source.at(0))?;
        kubespray::add_machines(graph, instances, &source.at(0))
    };
    read().with_context(|| source.name.clone())
}

/// The plugin `terraform_provider`.
pub(super) fn read_projects(graph: &mut Graph, root: &Node, source: &Arc<Source>) -> Result<()> {
    const KNOWN: &str = "plugin project_path state_file search_child_modules binary_path";
    let options = Options::of(root, source, &[KNOWN], graph)?;
    let projects = rendered(&options, "project_path", graph)?;
    let projects: Vec<PathBuf> = match projects.one_or_many() {
        [] => vec![std::env::current_dir()?],
        paths => paths.iter().map(|path| expand_path(&path.to_string())).collect(),
    };
    let state_file = rendered(&options, "state_file", graph)?;
    let searches_modules = options.flag("search_child_modules")? != Some(false);
    let mut instances = Vec::new();
    for project in projects {
        let found = if state_file.is_true() {
            let path = project.join(expand_path(&state_file.to_string()));
            state::parse(&graph.loader.read(&path)?.0).with_context(|| path.display().to_string())
        } else {
            program(&options, graph)?
                .pull_state(&project)
                .with_context(|| project.display().to_string())
        };
        instances.extend(found?.into_iter().filter(|one| searches_modules || !one.is_in_module));
    }
    add_declared(graph, &instances, &source.at(0))
}

fn program(options: &Options<'_>, graph: &Graph) -> Result<Program> {
    Program::find(rendered(options, "binary_path", graph)?.as_str().map(String::from))
}

/// An option with its templates evaluated, or null.
fn rendered(options: &Options<'_>, name: &str, graph: &Graph) -> Result<Value> {
    let Some(node) = options.get(name) else { return Ok(Value::Null) };
    let inventory = Inventory::of_graph(Graph::new(graph.loader.clone())?, Vec::new())?;
    let extra_vars = graph.loader.known_extra_vars.get().cloned().unwrap_or_default();
    let vars = Variables::new(inventory, extra_vars)?.no_host();
    vars.render(&node.value).with_context(|| format!("line {}", node.line))
}

/// Adds the resources `ansible_host` and `ansible_group` of the provider `ansible/ansible`.
fn add_declared(graph: &mut Graph, instances: &[Instance], origin: &Origin) -> Result<()> {
    let mut hosts = HashSet::new();
    for instance in instances {
        let name = instance.get("name").as_str().unwrap_or_default();
        let names = |key| instance.get(key).one_or_many().iter().map(Value::to_string);
        let variables = instance.get("variables").as_map().cloned().unwrap_or_default();
        if instance.kind == "ansible_host" {
            ensure!(hosts.insert(name), "two resources declare the host {name}");
            add_host(graph, name, names("groups"), variables, origin)?;
        } else if instance.kind == "ansible_group" {
            let group = graph.add_group(name)?;
            for child in names("children") {
                let child = graph.add_group(&child)?;
                graph.add_child(group, child)?;
            }
            for (name, value) in variables {
                graph.set_group_variable(
                    group,
                    name,
                    Definition { value, origin: origin.clone() },
                )?;
            }
        }
    }
    Ok(())
}

fn add_host(
    graph: &mut Graph,
    name: &str,
    groups: impl IntoIterator<Item = String>,
    variables: Map,
    origin: &Origin,
) -> Result<HostId> {
    let host = graph.add_host(name, UNGROUPED, None, origin)?;
    for group in groups {
        let group = graph.add_group(&group)?;
        graph.add_member(host, group);
    }
    for (name, value) in variables {
        graph.set_host_variable(host, name, Definition { value, origin: origin.clone() })?;
    }
    Ok(host)
}
