//! Detects the kind of each `-i` source, and reads it into the graph.

mod constructed;
mod ini;
mod options;
mod plugins;
mod script;
pub(crate) mod terraform;
mod yaml;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use muster_values::paths::{absolute, expand_path, sorted_names};
use muster_values::yaml::parse as parse_document;
use muster_values::{Value, program};

use crate::inventory::address;
use crate::inventory::graph::{Definition, Graph, GroupId, UNGROUPED};
use crate::inventory::vars_files::ensure_safe_to_descend;
use crate::loader::{Loader, Origin, Source};

const SYSTEM_INVENTORY: &str = "/etc/ansible/hosts";

/// What a command needs of its inventory.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Need {
    Hosts,
    /// It can work with `localhost` alone, but an inventory is expected.
    Localhost,
    /// It has a use with no inventory at all.
    Nothing,
}

/// Reads all sources. Returns the graph, and the sources as absolute paths or comma-separated host
/// lists.
pub(crate) fn read_all(
    loader: Arc<Loader>,
    arguments: &[String],
    need: Need,
) -> Result<(Graph, Vec<PathBuf>)> {
    let settings = &loader.settings;
    let sources = match (arguments, &settings.default_sources) {
        ([], Some(configured)) => configured.clone(),
        ([], None) => {
            Vec::from_iter(Some(PathBuf::from(SYSTEM_INVENTORY)).filter(|path| path.exists()))
        }
        _ => arguments.iter().map(|argument| resolve(argument)).collect::<Result<_>>()?,
    };
    let graph = Graph::new(loader.clone())?;
    let mut reader = Reader { graph, parsed: 0, finished: Vec::new(), skipped_ini: None };
    for source in &sources {
        reader.source(source, 0)?;
    }
    let Reader { mut graph, parsed, skipped_ini, .. } = reader;
    graph.reconcile()?;
    let needs_no_inventory = need == Need::Nothing && sources.is_empty();
    if !needs_no_inventory && (graph.hosts.is_empty() || parsed == 0) {
        let names: Vec<_> = sources.iter().map(|source| source.display().to_string()).collect();
        let problem = match names.join(", ") {
            names if names.is_empty() => {
                "there is no inventory; name one with -i, or with `inventory` in ansible.cfg".into()
            }
            names if parsed == 0 => {
                format!("no inventory could be read from {names}{}", ini_hint(skipped_ini))
            }
            names => format!("the inventory {names} has no hosts{}", ini_hint(skipped_ini)),
        };
        ensure!(
            (need != Need::Hosts || !settings.any_unparsed_is_failed)
                && (parsed > 0 || !settings.unparsed_is_failed),
            problem
        );
        loader.warn(problem);
    }
    Ok((graph, sources))
}

fn ini_hint(skipped: Option<PathBuf>) -> String {
    let hint = |path: PathBuf| {
        format!("; .ini files in a folder are skipped, as by Ansible, so use -i {}", path.display())
    };
    skipped.map(hint).unwrap_or_default()
}

fn resolve(argument: &str) -> Result<PathBuf> {
    ensure!(!argument.is_empty(), "-i was given an empty name");
    let path = expand_path(argument);
    if argument.contains(',') && !path.exists() { Ok(argument.into()) } else { absolute(&path) }
}

struct Reader {
    graph: Graph,
    parsed: usize,
    /// The files that have been read.
    finished: Vec<PathBuf>,
    skipped_ini: Option<PathBuf>,
}

impl Reader {
    fn source(&mut self, path: &Path, depth: usize) -> Result<()> {
        let outcome = if path.is_dir() {
            self.folder(path, depth)
        } else {
            self.single_source(path).map(|()| {
                self.parsed += 1;
                self.finished.push(path.into());
            })
        };
        match outcome {
            Err(error) if !self.graph.loader.settings.any_unparsed_is_failed => {
                self.graph
                    .loader
                    .warn(format!("skipping the rest of an inventory source: {error:#}"));
                Ok(())
            }
            outcome => outcome,
        }
    }

    fn folder(&mut self, path: &Path, depth: usize) -> Result<()> {
        ensure_safe_to_descend(path, depth)?;
        let loader = self.graph.loader.clone();
        let settings = &loader.settings;
        let parsed_before = self.parsed;
        for name in sorted_names(path)? {
            let skipped = name.starts_with('.')
                || matches!(name.as_str(), "group_vars" | "host_vars" | "vars_plugins")
                || settings.ignored_endings.iter().any(|ending| name.ends_with(ending))
                || settings
                    .ignored_patterns
                    .iter()
                    .any(|pattern| pattern.is_match(&name).unwrap_or(false));
            if !skipped {
                self.source(&path.join(name), depth + 1)?;
            } else if name.ends_with(".ini") {
                self.skipped_ini.get_or_insert(path.join(name));
            }
        }
        ensure!(
            depth > 0 || self.parsed > parsed_before,
            "the folder {} holds no inventory{}",
            path.display(),
            ini_hint(self.skipped_ini.take())
        );
        Ok(())
    }

    fn single_source(&mut self, path: &Path) -> Result<()> {
        // File paths have been made absolute, so a relative path is a comma-separated host list.
        self.graph.current_file = path.is_absolute().then(|| path.into());
        if path.is_relative() {
            self.read_as("host_list", path, |reader| reader.host_list(&path.to_string_lossy()))
        } else if program::is_program(path) {
            self.read_as("script", path, |reader| script::read(&mut reader.graph, path))
        } else if path.extension().is_some_and(|extension| extension == "tfstate") {
            terraform::read_state_file(&mut self.graph, path)
        } else {
            self.file(path)
        }
    }

    fn host_list(&mut self, list: &str) -> Result<()> {
        let origin = Source::named("-i").at(0);
        for entry in list.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
            let (host, port) = address::parse(entry)
                .filter(|(host, _)| !host.contains('['))
                .unwrap_or((entry, None));
            self.graph.add_host(host, UNGROUPED, port, &origin)?;
        }
        Ok(())
    }

    /// Reads an inventory file. If its name allows YAML and it parses as a dictionary, it is read
    /// as YAML; otherwise it is read as INI.
    fn file(&mut self, path: &Path) -> Result<()> {
        let loader = self.graph.loader.clone();
        let (text, source) = loader.read(path)?;
        let extension =
            path.extension().map(|extension| format!(".{}", extension.to_string_lossy()));
        if extension.as_deref() == Some(".toml") {
            let read = self.read_as("toml", path, |reader| reader.run_plugin("toml", path));
            return read.with_context(|| format!("{}: ansible-core reads TOML", source.name));
        }
        let is_yaml = |extension: String| {
            loader
                .settings
                .yaml_extensions
                .iter()
                .any(|known| known.eq_ignore_ascii_case(&extension))
        };
        if extension.is_none_or(is_yaml) {
            match parse_document(&text, &source.name) {
                Ok(document) if document.root.value.as_map().is_some() => {
                    let root = loader.accept(document, &source)?;
                    if root.get("plugin").is_some_and(|plugin| plugin.value.is_true()) {
                        return self.plugin_file(path, &root, &source);
                    }
                    return self.read_as("yaml", path, |reader| {
                        yaml::read(&mut reader.graph, &root, &source)
                    });
                }
                Ok(document) if looks_like_yaml(&text) => bail!(
                    "{}: expected a dictionary of groups, found {}",
                    source.at(document.root.line),
                    document.root.value.kind()
                ),
                Err(error) if looks_like_yaml(&text) => return Err(error),
                _ => {}
            }
        }
        let outcome =
            self.read_as("ini", path, |reader| ini::read(&mut reader.graph, &text, &source));
        if text.starts_with("#!") {
            return outcome.with_context(|| {
                format!("{} looks like a script, but it is not executable", source.name)
            });
        }
        outcome
    }
}

/// Whether the first line that is not blank or a comment could not be INI.
fn looks_like_yaml(text: &str) -> bool {
    let first = text
        .lines()
        .map(str::trim)
        .find(|line| !line.is_empty() && !line.starts_with('#'))
        .unwrap_or_default();
    let word = first.split_whitespace().next().unwrap_or_default();
    matches!(word, "---" | "-" | "[" | "%YAML")
        || ["{", "```", "//"].iter().any(|start| word.starts_with(start))
        || word.ends_with(':')
        || word.starts_with("[\"")
}

/// Adds the hosts that `pattern` expands to, each with the same variables.
fn add_hosts(
    graph: &mut Graph,
    pattern: &str,
    group: GroupId,
    variables: &[(Value, Definition)],
    origin: &Origin,
) -> Result<()> {
    let (pattern, port) = address::parse(pattern).unwrap_or((pattern, None));
    for name in address::expand(pattern)? {
        let host = graph.add_host(&name, group, port, origin)?;
        for (name, definition) in variables {
            graph.set_host_variable(host, name.clone(), definition.clone())?;
        }
    }
    Ok(())
}
