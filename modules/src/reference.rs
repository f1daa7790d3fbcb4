//! Generates the manual's page of modules from their declarations.

use crate::Spec;
use crate::catalogue::CATEGORIES;
use crate::parameters::{FILE_PARAMETERS, Parameter};

const INTRODUCTION: &str = "# Modules

This page is generated from the code: `MUSTER_UPDATE_DOCS=1 cargo test --test suite manual` rewrites it.

Each module answers to its short name and its collection's, and means what it means in Ansible. \
A parameter in **bold** is
required. Any other module, or a parameter under \"Refused\", needs [the bridge](bridge.md). \
[Playbooks](playbooks.md) lists the differences.
";

pub fn reference() -> String {
    let files: Vec<_> = FILE_PARAMETERS.split(' ').map(parameter).collect();
    let mut page = format!("{INTRODUCTION}\n*File attributes* are {}.\n", files.join(", "));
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
    let names: Vec<_> = spec.names.split(' ').map(|name| format!("`{prefix}{name}`")).collect();
    let parameters: Vec<_> = spec
        .parameters
        .split_whitespace()
        .filter(|word| !word.starts_with('_'))
        .map(parameter)
        .collect();
    let unsupported: Vec<_> =
        spec.unsupported.split_whitespace().map(|name| format!("`{name}`")).collect();
    let notes = [
        spec.skipped_in_check_mode.then(|| "Skipped in check mode.".to_owned()),
        (!unsupported.is_empty()).then(|| format!("Refused: {}.", unsupported.join(", "))),
        (!spec.untested.is_empty()).then(|| format!("Not run for real: {}.", spec.untested)),
    ];
    let notes: Vec<_> = notes.into_iter().flatten().collect();
    format!("| {} | {} | {} |\n", names.join(", "), parameters.join(", "), notes.join(" "))
}

fn parameter(word: &'static str) -> String {
    let parameter = match word {
        "+files" => return "*file attributes*".into(),
        "*" => return "*any other*".into(),
        _ => Parameter::parse(word),
    };
    let names: Vec<_> =
        parameter.names.iter().filter(|name| !name.starts_with('_')).copied().collect();
    let stars = if parameter.required { "**" } else { "" };
    let choices = if parameter.kind.contains(',') {
        format!(" ({})", parameter.kind.replace(',', " "))
    } else {
        String::new()
    };
    format!("{stars}`{}`{stars}{choices}", names.join("/"))
}
