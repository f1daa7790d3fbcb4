//! A project's plugins that Ansible would run even though the playbook names no plugin that muster
//! lacks.

use std::path::{Path, PathBuf};

use muster_inventory::active_vars_plugins;
use muster_modules::Library;
use muster_templates::Use;
use muster_values::paths::sorted_names;
use muster_values::regex::{self, Flags};
use muster_values::text::read_bytes;

/// Each kind of plugin. Some kinds list the names under which a plugin would replace a part of
/// muster.
const KINDS: [(&str, &str); 10] = [
    ("vars", ""),
    ("filter", ""),
    ("test", ""),
    ("lookup", ""),
    ("become", "sudo su doas"),
    ("cache", "jsonfile memory"),
    ("connection", "ssh local paramiko_ssh"),
    ("inventory", "auto host_list ini script yaml"),
    ("shell", "sh"),
    ("strategy", "linear free host_pinned"),
];

/// Matches the name in `{'name': f}` and `all['name'] = f`.
const QUOTED_KEY: &str = r#"['"](\w+)['"]\s*(?::|\]\s*=)"#;
/// Matches the name in `dict(name=f)`.
const KEYWORD_ARGUMENT: &str = r"[(,]\s*(\w+)\s*=[^=]";

pub(crate) struct Plugin {
    /// `vars`, `filter` and so on.
    pub kind: &'static str,
    pub name: String,
    pub file: PathBuf,
}

impl Plugin {
    /// Whether the plugin affects only the templates that name it.
    pub fn is_for_templates(&self) -> bool {
        ["filter", "test", "lookup"].contains(&self.kind)
    }
}

/// Every folder that the library would look for plugins in, with the kind of plugin.
pub(crate) fn folders_of(library: &Library) -> Vec<(&'static str, PathBuf)> {
    let of_kind = |kind: &'static str| {
        let folders = library.plugin_folders(&format!("{kind}_plugins"));
        folders.into_iter().map(move |folder| (kind, folder))
    };
    KINDS.iter().flat_map(|(kind, _)| of_kind(kind)).collect()
}

pub(crate) fn of_library(library: &Library) -> Vec<Plugin> {
    folders_of(library).iter().flat_map(|(kind, folder)| in_folder(kind, folder)).collect()
}

pub(crate) fn of_role(role: &Path) -> Vec<Plugin> {
    KINDS
        .iter()
        .flat_map(|(kind, _)| in_folder(kind, &role.join(format!("{kind}_plugins"))))
        .collect()
}

pub(crate) fn in_folder(kind: &'static str, folder: &Path) -> Vec<Plugin> {
    if kind == "vars" {
        let found = active_vars_plugins(folder).into_iter();
        return found.map(|(name, file)| Plugin { kind, name, file }).collect();
    }
    let mut found = Vec::new();
    for (stem, file) in python_files(folder) {
        let names = match kind {
            "filter" | "test" => names_defined_in(&file, kind),
            _ => vec![stem],
        };
        let replacing = names.into_iter().filter(|name| is_builtin(kind, name));
        found.extend(replacing.map(|name| Plugin { kind, name, file: file.clone() }));
    }
    found
}

/// The Python files in `folder`, each with its name without the extension.
pub(crate) fn python_files(folder: &Path) -> Vec<(String, PathBuf)> {
    let names = sorted_names(folder).unwrap_or_default();
    let named = |name: &String| Some((name.strip_suffix(".py")?.to_owned(), folder.join(name)));
    names
        .iter()
        .filter(|name| !name.starts_with('.') && *name != "__init__.py")
        .filter_map(named)
        .collect()
}

fn is_builtin(kind: &'static str, name: &str) -> bool {
    match KINDS.iter().find(|(known, names)| *known == kind && !names.is_empty()) {
        Some((_, names)) => names.split(' ').any(|builtin| builtin == name),
        None => Use { kind, name: name.into(), line: 0 }.is_native(),
    }
}

/// The keys of the dictionary that `filters()` or `tests()` returns, as far as the file's text
/// tells.
fn names_defined_in(file: &Path, kind: &str) -> Vec<String> {
    let bytes = read_bytes(file).unwrap_or_default();
    let source = String::from_utf8_lossy(&bytes);
    let body = method_body(&source, &format!("def {kind}s("));
    let in_method = [names_in(&body, QUOTED_KEY), names_in(&body, KEYWORD_ARGUMENT)].concat();
    if in_method.is_empty() { names_in(&source, QUOTED_KEY) } else { in_method }
}

fn method_body(source: &str, heading: &str) -> String {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let mut lines = source.lines().skip_while(|line| !line.trim_start().starts_with(heading));
    let Some(first) = lines.next() else { return String::new() };
    let body = lines.take_while(|line| line.trim().is_empty() || indent(line) > indent(first));
    body.collect::<Vec<_>>().join("\n")
}

fn names_in(code: &str, pattern: &str) -> Vec<String> {
    let Ok(pattern) = regex::compile(pattern, Flags::default()) else { return Vec::new() };
    let found = pattern.captures_iter(code).flatten();
    found.filter_map(|parts| Some(parts.get(1)?.as_str().to_owned())).collect()
}
