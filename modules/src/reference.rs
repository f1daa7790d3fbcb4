//! The manual's page of modules, from their declarations.

use crate::Spec;
use crate::catalogue::SUBJECTS;
use crate::parameters::{OF_FILES, Parameter};

const INTRODUCTION: &str = "# Modules

This page is generated from the code: `MUSTER_UPDATE_DOCS=1 cargo test --test suite manual` rewrites it.

Each module answers to its short name and its collection's, and means what it means in Ansible. A parameter in **bold** is
required. Any other module, or a parameter under \"Refused\", needs [the bridge](bridge.md). [Playbooks](playbooks.md) lists the differences.
";

pub fn reference() -> String {
    let files: Vec<_> = OF_FILES.split(' ').map(parameter).collect();
    let mut page = format!("{INTRODUCTION}\n*File attributes* are {}.\n", files.join(", "));
    for (subject, modules) in SUBJECTS {
        page += &format!("\n## {subject}\n\n| module | parameters | notes |\n|---|---|---|\n");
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
    let lacks: Vec<_> = spec.lacks.split_whitespace().map(|name| format!("`{name}`")).collect();
    let notes = [
        spec.skipped_in_check_mode.then(|| "Skipped in check mode.".to_owned()),
        (!lacks.is_empty()).then(|| format!("Refused: {}.", lacks.join(", "))),
        (!spec.untried.is_empty()).then(|| format!("Not run for real: {}.", spec.untried)),
    ];
    let notes: Vec<_> = notes.into_iter().flatten().collect();
    format!("| {} | {} | {} |\n", names.join(", "), parameters.join(", "), notes.join(" "))
}

fn parameter(word: &'static str) -> String {
    let parameter = match word {
        "+files" => return "*file attributes*".into(),
        "*" => return "*any other*".into(),
        _ => Parameter::read(word),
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
