//! Generates the manual's page of modules from their declarations.

use crate::Spec;
use crate::arguments::Field;
use crate::catalogue::CATEGORIES;
use crate::files::AttributeArgs;
use crate::parameters::{Kind, Parameter};

const INTRODUCTION: &str = "# Modules

This page is generated from the code: `MUSTER_UPDATE_DOCS=1 cargo test --workspace --test suite manual` rewrites it.

Each module answers to its short name and its collection's, and means what it means in Ansible. \
A parameter in **bold** is
required. Any other module, or a parameter under \"Refused\", needs [the bridge](bridge.md). \
[Playbooks](playbooks.md) lists the differences.
A parameter with a release in brackets is accepted only under a [release](releases.md) that has it.
";

const FILE_ATTRIBUTES: &[Parameter] = AttributeArgs::KIND.members();

pub fn reference() -> String {
    let attributes = parameter_list(FILE_ATTRIBUTES);
    let mut page = format!("{INTRODUCTION}\n*File attributes* are {attributes}.\n");
    for (category, modules) in CATEGORIES {
        page += &format!("\n## {category}\n\n| module | parameters | notes |\n|---|---|---|\n");
        page.extend(modules.iter().copied().map(row));
    }
    page
}

fn row(spec: &Spec) -> String {
    let prefix = if spec.collection == "ansible.builtin" {
        String::new()
    } else {
        format!("{}.", spec.collection)
    };
    let names: Vec<_> = spec.names().map(|name| format!("`{prefix}{name}`")).collect();
    let parameters = parameter_list(spec.parameters);
    let unsupported: Vec<_> = spec.unsupported.iter().map(|name| format!("`{name}`")).collect();
    let notes = [
        spec.skipped_in_check_mode.then(|| "Skipped in check mode.".to_owned()),
        (!unsupported.is_empty()).then(|| format!("Refused: {}.", unsupported.join(", "))),
        (!spec.untested.is_empty()).then(|| format!("Not run for real: {}.", spec.untested)),
    ];
    let notes: Vec<_> = notes.into_iter().flatten().collect();
    format!("| {} | {parameters} | {} |\n", names.join(", "), notes.join(" "))
}

/// Lists `parameters`, without the internal ones, whose names start with an underscore.
fn parameter_list(parameters: &[Parameter]) -> String {
    let shown = parameters.iter().filter(|parameter| !parameter.name.starts_with('_'));
    shown.map(describe).collect::<Vec<_>>().join(", ")
}

fn describe(parameter: &Parameter) -> String {
    let choices = match parameter.kind {
        Kind::Group(members) if is_file_attributes(members) => return "*file attributes*".into(),
        Kind::Group(members) => return parameter_list(members),
        Kind::Others => return "*any other*".into(),
        Kind::Choice(choices) => format!(" ({})", choices.join(" ")),
        _ => String::new(),
    };
    let names: Vec<_> = parameter.names().filter(|name| !name.starts_with('_')).collect();
    let stars = if parameter.is_required { "**" } else { "" };
    let releases = match (parameter.added_in, parameter.removed_in) {
        (Some(release), _) => format!(" [since {release}]"),
        (_, Some(release)) => format!(" [before {release}]"),
        _ => String::new(),
    };
    format!("{stars}`{}`{stars}{choices}{releases}", names.join("/"))
}

fn is_file_attributes(group: &[Parameter]) -> bool {
    let name = |parameter: &Parameter| parameter.name;
    group.iter().map(name).eq(FILE_ATTRIBUTES.iter().map(name))
}
