//! The filters, tests, lookups and connection plugins that a project's files name.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use muster_inventory::{Origin, Source};
use muster_runner::ConnectionSettings;
use muster_templates::registry::{self, Kind};
use muster_templates::{FileSyntax, Use, uses_in_file, uses_in_text};
use muster_values::map;
use muster_values::text::{has_tags, read_bytes, read_text};
use muster_values::yaml::Node;

use super::includes::matching;
use super::releases::Usage;
use super::{Audit, Verdict, files_in, is_yaml, start_of};
use crate::model::{Play, Task};

/// What a part of a YAML file is.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    /// Plays or tasks.
    Steps,
    Roles,
    /// A dictionary that is plain data, except for the entry of this name.
    MapWith(&'static str),
    /// An expression without braces.
    Expression,
    Condition,
    /// A dictionary of variables.
    Variables,
    /// The arguments of `set_fact`.
    Facts,
    Data(Usage),
}

impl Part {
    fn under(self, key: &str) -> Self {
        match (self, key.trim_start_matches("ansible.builtin.")) {
            (
                Self::Steps,
                "tasks" | "pre_tasks" | "post_tasks" | "handlers" | "block" | "rescue" | "always",
            ) => Self::Steps,
            (Self::Steps, "roles") | (Self::MapWith("dependencies"), "dependencies") => Self::Roles,
            (Self::Steps, "until" | "changed_when" | "failed_when")
            | (Self::Steps | Self::Roles, "when") => Self::Condition,
            (Self::Steps, "assert") => Self::MapWith("that"),
            (Self::Steps, "debug") => Self::MapWith("var"),
            (Self::Steps, "loop_control") => Self::MapWith("break_when"),
            (Self::MapWith("var"), "var") => Self::Expression,
            (Self::MapWith(entry), key) if entry == key => Self::Condition,
            (Self::Steps | Self::Roles, "vars") => Self::Variables,
            (Self::Steps, "set_fact") => Self::Facts,
            (Self::Steps, "loop" | "with_items" | "with_list") => Self::Data(Usage::LoopItems),
            (Self::Facts, "cacheable") => Self::Data(Usage::Argument),
            (Self::Facts, _) => Self::Data(Usage::Fact),
            (Self::Variables | Self::Data(Usage::Fact), _) => Self::Data(Usage::Variable),
            (Self::Data(_), _) => self,
            _ => Self::Data(Usage::Argument),
        }
    }

    fn of_item(self) -> Self {
        if self == Self::Data(Usage::Fact) { Self::Data(Usage::Variable) } else { self }
    }

    fn usage(self) -> Usage {
        match self {
            Self::Condition => Usage::Condition,
            Self::Data(usage) => usage,
            _ => Usage::Argument,
        }
    }
}

/// A file that is being scanned.
struct ScannedFile<'a> {
    origin: Origin,
    lines: Vec<&'a str>,
}

impl Audit<'_> {
    pub(super) fn scan_yaml(&mut self, file: &Path) {
        if !self.scanned.insert(file.into()) {
            return;
        }
        // Neither failure stops the audit: a vault cannot be read without its password, and a file
        // that is not YAML is not in use.
        let text = read_text(file).unwrap_or_default();
        let loader = self.variables.inventory().loader();
        match loader.open_vault(text.as_bytes()).and_then(|_| loader.read_yaml(file)) {
            Ok((node, source)) => {
                let lines = if source.encrypted { Vec::new() } else { text.lines().collect() };
                let part = if node.value.as_list().is_some() {
                    Part::Steps
                } else if file.parent().is_some_and(|folder| folder.ends_with("meta")) {
                    Part::MapWith("dependencies")
                } else {
                    Part::Variables
                };
                self.node(&node, part, &ScannedFile { origin: source.at(1), lines });
            }
            Err(error) if file.extension().is_some() => self.add_unreadable_file(file, &error),
            Err(_) => {}
        }
    }

    fn add_unreadable_file(&mut self, file: &Path, error: &anyhow::Error) {
        let reason = format!("{error:#}");
        self.add_finding(Verdict::Unknown, "file", &name_of(file), &start_of(file), reason);
    }

    fn node(&mut self, node: &Node, part: Part, text: &ScannedFile<'_>) {
        for item in node.items() {
            let outer_line = self.task_line;
            if part == Part::Steps {
                self.task_line = Some(item.line);
            }
            self.node(item, part.of_item(), text);
            self.task_line = outer_line;
        }
        for (name, value) in node.entries() {
            let origin = text.origin.source.at(name.line);
            let name = name.value.to_string();
            if let Some(lookup) = name.strip_prefix("with_").filter(|_| part == Part::Steps) {
                self.record_use(&Use { kind: Kind::Lookup, name: lookup.into(), line: 0 }, &origin);
            }
            let setting =
                name.strip_prefix("ansible_")
                    .or(matches!(part, Part::Steps | Part::Roles).then_some(&name));
            self.setting(setting.unwrap_or_default(), value.value.as_str(), &origin);
            if let (Part::Variables | Part::Facts, Some(comparison)) = (part, &mut self.comparison)
            {
                comparison.add_definition(&name, &value.value);
            }
            self.node(value, part.under(&name), text);
        }
        let Some(source) = node.value.as_str().filter(|_| !node.value.has_unsafe()) else { return };
        if let Some(comparison) = &mut self.comparison {
            comparison.add_text(part.usage(), source, text.origin.source.at(node.line));
        }
        let is_expression = matches!(part, Part::Condition | Part::Expression);
        let release = self.variables.inventory().loader().config().release();
        let template = if has_tags(source) {
            source.into()
        } else if !is_expression || source.trim().is_empty() {
            return;
        } else if part == Part::Expression || release.has_typed_templates() {
            format!("{{% set _ = {source} %}}")
        } else {
            format!("{{% if {source} %}}{{% endif %}}")
        };
        let found = uses_in_text(&template);
        if found.is_err() && self.is_invalid_in_jinja(&template) {
            self.mistakes.insert((text.origin.source.name.clone(), node.line));
        }
        // YAML may have folded the value's lines, so each name is looked for in the file's own.
        let line_of = |used: &Use| {
            let mut below = text.lines.iter().skip(node.line.saturating_sub(1)).take(source.len());
            node.line + below.position(|line| line.contains(&used.name)).unwrap_or(0)
        };
        self.record_uses(found, &text.origin.source.at(node.line), line_of);
    }

    /// Without ansible-core that is not known.
    fn is_invalid_in_jinja(&self, template: &str) -> bool {
        let loader = self.variables.inventory().loader();
        loader.plugins.is_invalid_template(template, loader.as_ref()).unwrap_or(false)
    }

    fn setting(&mut self, name: &str, value: Option<&str>, origin: &Origin) {
        let Some(value) = value.filter(|value| !has_tags(value)) else { return };
        let (kind, checked) = match name {
            "connection" => ("connection", ConnectionSettings::check_connection(value)),
            "become_method" => ("become method", ConnectionSettings::check_become_method(value)),
            _ => return,
        };
        checked.unwrap_or_else(|error| {
            self.add_finding(Verdict::CannotRun, kind, value, origin, error)
        });
    }

    fn record_uses(
        &mut self,
        found: Result<Vec<Use>>,
        origin: &Origin,
        line_of: impl Fn(&Use) -> usize,
    ) {
        match found {
            Ok(found) => {
                for used in &found {
                    let origin = origin.source.at(line_of(used));
                    self.record_use(used, &origin);
                    self.compare_use(used, &origin);
                }
            }
            Err(error) => {
                let message = format!("{error:#}");
                let placed = message
                    .strip_prefix(&format!("{}:", origin.source.name))
                    .and_then(|rest| rest.split_once(": "));
                let (line, reason) = placed
                    .and_then(|(line, reason)| Some((line.parse().ok()?, reason)))
                    .unwrap_or((origin.line, &message));
                self.add_finding(
                    Verdict::CannotRun,
                    "template",
                    &name_of(Path::new(&origin.source.name)),
                    &origin.source.at(line),
                    reason,
                );
            }
        }
    }

    fn record_use(&mut self, used: &Use, origin: &Origin) {
        let kind = used.kind.name();
        match registry::plugin_for(self.variables.inventory(), used.kind, &used.name) {
            Ok(None) => {
                let name = used.name.rsplit('.').next().unwrap_or_default();
                self.add_finding(Verdict::Native, kind, name, origin, "");
            }
            Ok(Some(plugin)) => {
                self.add_finding(Verdict::Bridged, kind, &used.name, origin, plugin.file.display());
            }
            Err(error) => {
                self.add_finding(
                    Verdict::CannotRun,
                    kind,
                    &used.name,
                    origin,
                    format!("{error:#}"),
                );
            }
        }
    }

    /// Scans the files that a task of a native module reads templates from.
    pub(super) fn scan_task_files(&mut self, play: &Play, task: &Task, module: &str) {
        let bases: Vec<_> =
            task.scope.search_path().into_iter().chain([play.vars.folder.clone()]).collect();
        let named = |keys: &[&str]| {
            keys.iter().find_map(|key| task.arguments.get(*key)).map(ToString::to_string)
        };
        match module {
            "include_vars" => {
                named(&["file", "_raw_params"])
                    .iter()
                    .for_each(|name| self.vars_file(name, &bases));
                let folders = named(&["dir"])
                    .filter(|name| !has_tags(name))
                    .map(|name| matching(&name, &search_folders(&bases, "vars")));
                let files = folders.into_iter().flatten().flat_map(|folder| files_in(&folder));
                files.filter(|file| is_yaml(file)).for_each(|file| self.scan_yaml(&file));
            }
            "template" => {
                let mut syntax = FileSyntax::default();
                // An argument that is a template, or is invalid, leaves the default syntax in
                // place.
                task.arguments
                    .iter()
                    .for_each(|(name, value)| drop(syntax.set(&name.to_string(), value)));
                let name = named(&["src"])
                    .filter(|name| !has_tags(name) || name.contains('.') && !name.ends_with("}}"));
                let files = name
                    .map(|name| matching(&name, &search_folders(&bases, "templates")))
                    .unwrap_or_default();
                files.iter().for_each(|file| self.template(file, &syntax));
            }
            _ => {}
        }
    }

    pub(super) fn vars_file(&mut self, name: &str, bases: &[PathBuf]) {
        let files = matching(name, &search_folders(bases, "vars"));
        files
            .iter()
            .filter(|file| file.is_file() && is_yaml(file) && !name.ends_with("}}"))
            .for_each(|file| self.scan_yaml(file));
    }

    fn template(&mut self, file: &Path, syntax: &FileSyntax) {
        if file.is_file() && self.scanned.insert(file.into()) {
            let found = uses_in_file(self.variables.inventory().loader().as_ref(), file, syntax);
            let bytes = read_bytes(file).unwrap_or_default();
            let opened = self.variables.inventory().loader().open_vault(&bytes);
            let origin = Arc::new(Source {
                name: file.display().to_string(),
                encrypted: !matches!(opened, Ok(None)),
            })
            .at(1);
            match opened {
                Ok(_) => self.record_uses(found, &origin, |used| used.line),
                Err(error) => self.add_unreadable_file(file, &error),
            }
        }
    }

    pub(super) fn scan_remaining_templates(&mut self) {
        let files: Vec<_> =
            self.template_folders.iter().flat_map(|folder| files_in(folder)).collect();
        let loader = self.variables.inventory().loader().clone();
        let syntax = FileSyntax::default();
        // Projects also keep keys and other programs' templates there, which they only copy.
        let is_template = |file: &&PathBuf| {
            file.extension().is_some_and(|extension| extension == "j2")
                || uses_in_file(loader.as_ref(), file, &syntax).is_ok()
        };
        files.iter().filter(is_template).for_each(|file| self.template(file, &syntax));
    }

    pub(super) fn inventory(&mut self) {
        let variables = self.variables.clone();
        let hosts = variables.inventory().group_hosts("all");
        for vars in hosts.iter().filter_map(|host| variables.host(host).ok()) {
            for name in vars.names() {
                for (origin, value) in vars.definitions_of(&name) {
                    if !self.scanned.contains(Path::new(&origin.source.name))
                        && self.followed.insert(format!("{name} {origin}"))
                    {
                        let node = Node::of(map! { &name => value }.into(), origin.line);
                        self.node(
                            &node,
                            Part::Variables,
                            &ScannedFile { origin, lines: Vec::new() },
                        );
                    }
                }
            }
        }
    }
}

fn search_folders(bases: &[PathBuf], folder: &str) -> Vec<PathBuf> {
    bases.iter().flat_map(|base| [base.join(folder), base.clone()]).collect()
}

fn name_of(file: &Path) -> String {
    file.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
