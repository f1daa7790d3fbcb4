//! The plugin `terraform_state`: a cloud's machines, from the state in a backend.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use muster_values::yaml::Node;
use muster_values::{Value, map};

use super::state::{Instance, short_provider};
use super::{add_host, program, rendered};
use crate::inventory::graph::Graph;
use crate::loader::Source;
use crate::sources::constructed::{Rules, SHARED_OPTIONS, group_name};
use crate::sources::options::Options;

const OWN_OPTIONS: &str = "plugin backend_type backend_config backend_config_files \
    search_child_modules binary_path provider_mapping hostnames";

/// The providers and types of the resources that are machines, besides those of `provider_mapping`.
const MACHINES: [(&str, &str); 5] = [
    ("hashicorp/aws", "aws_instance"),
    ("hashicorp/azurerm", "azurerm_virtual_machine"),
    ("hashicorp/azurerm", "azurerm_linux_virtual_machine"),
    ("hashicorp/azurerm", "azurerm_windows_virtual_machine"),
    ("hashicorp/google", "google_compute_instance"),
];

pub(in crate::sources) fn read_backend(
    graph: &mut Graph,
    root: &Node,
    source: &Arc<Source>,
) -> Result<()> {
    let options = Options::of(root, source, &[OWN_OPTIONS, SHARED_OPTIONS], graph)?;
    let machines = machine_types(&options, graph)?;
    let searches_modules = options.flag("search_child_modules")? == Some(true);
    let preferences = options.get("hostnames").map_or(&[][..], |node| node.value.one_or_many());
    let mut names = HashSet::new();
    let mut hosts = Vec::new();
    for instance in pull_state(&options, graph)? {
        let is_machine = machines.contains(&(instance.provider.clone(), instance.kind.clone()));
        if !is_machine || instance.is_in_module && !searches_modules {
            continue;
        }
        let resource = format!("{}.{}", instance.kind, instance.name);
        let name = match preferences {
            [] => Some(resource.replace('.', "_")),
            _ => preferences.iter().find_map(|preference| host_name(preference, &instance)),
        };
        let Some(name) = name else {
            graph.loader.warn(format!("{}: {resource} has none of the hostnames", source.name));
            continue;
        };
        let name = if name.contains(':') { group_name(&name) } else { name };
        // The collection would keep only the last of them, and the others would silently be left out.
        ensure!(
            names.insert(name.clone()),
            "several machines get the name {name}; set hostnames to something that each has \
             for itself, such as [id] or [tag:Name]"
        );
        hosts.push(add_host(graph, &name, [], instance.into_data()?.attributes, &source.at(0))?);
    }
    Rules { options: &options, sources: &[] }.apply(graph, &hosts)
}

fn machine_types(options: &Options<'_>, graph: &Graph) -> Result<HashSet<(String, String)>> {
    let mut all = HashSet::from(MACHINES.map(|(provider, kind)| (provider.into(), kind.into())));
    for mapping in options.list_of_options("provider_mapping", "provider_name types", graph)? {
        let provider = short_provider(&mapping.required("provider_name")?.value.to_string());
        let kinds = mapping.required("types")?.value.one_or_many();
        all.extend(kinds.iter().map(|kind| (provider.clone(), kind.to_string())));
    }
    Ok(all)
}

/// Makes a project that has nothing but the backend. Its settings go in a private file, because
/// they may hold keys.
fn pull_state(options: &Options<'_>, graph: &Graph) -> Result<Vec<Instance>> {
    options.required("backend_type")?;
    let kind = rendered(options, "backend_type", graph)?.to_string().to_lowercase();
    let settings = rendered(options, "backend_config", graph)?;
    let files = rendered(options, "backend_config_files", graph)?;
    ensure!(
        settings.is_true() || files.is_true(),
        "backend_config or backend_config_files is missing"
    );
    let settings = settings.as_map().cloned().unwrap_or_default();
    let block = match kind.as_str() {
        "cloud" => map! { "cloud" => settings },
        _ => map! { "backend" => map! { kind => settings } },
    };
    let owner_only = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    let project = tempfile::Builder::new().permissions(owner_only).tempdir()?;
    let configuration = Value::from(map! { "terraform" => block }).to_python_json()?;
    std::fs::write(project.path().join("main.tf.json"), configuration)?;
    let mut arguments = ["init", "-input=false", "-no-color"].map(String::from).to_vec();
    for file in files.one_or_many() {
        let path = std::path::absolute(file.to_string()).context("backend_config_files")?;
        arguments.push(format!("-backend-config={}", path.display()));
    }
    let program = program(options, graph)?;
    program.run(project.path(), &Vec::from_iter(arguments.iter().map(String::as_str)))?;
    program.pull_state(project.path())
}

/// What one entry of `hostnames` gives: an attribute, tags, a literal, or a name with a prefix.
fn host_name(preference: &Value, instance: &Instance) -> Option<String> {
    if let Some(name) = preference.get("name") {
        let name = host_name(name, instance)?;
        let separator = preference.get("separator").map_or("_".into(), Value::to_string);
        let prefix = preference.get("prefix").and_then(|prefix| host_name(prefix, instance));
        return Some(prefix.map_or(name.clone(), |prefix| format!("{prefix}{separator}{name}")));
    }
    let text = preference.as_str()?;
    let tag = |name: &str| instance.get("tags").get(name)?.as_str();
    let of_tag = |wanted: &str| match wanted.split_once('=') {
        Some((name, value)) => (tag(name) == Some(value)).then(|| format!("{name}_{value}")),
        None => tag(wanted).filter(|value| !value.is_empty()).map(String::from),
    };
    match (text.strip_prefix("tag:"), instance.attributes.get(text)) {
        (Some(tags), _) => tags.rsplit(',').find_map(of_tag),
        (None, Some(value)) => value.is_true().then(|| value.to_string()),
        (None, None) => Some(text.into()),
    }
}
