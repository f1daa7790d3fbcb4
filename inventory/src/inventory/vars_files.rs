//! `group_vars` and `host_vars`, each file read once and only when needed.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Result, bail, ensure};
use muster_values::paths::sorted_names;
use muster_values::yaml::Node;
use muster_values::{Value, limits, lock, map};

use super::graph::{ALL, Definition, Graph, GroupId, Host, Vars, values_of};
use crate::error::ParseError;
use crate::loader::{Loader, Source};
use crate::vars_plugins::{self, Supplier};

/// A vars plugin's name, the names of what it was asked about, and whether that is a host.
type PluginCall = (String, Vec<String>, bool);

/// An inventory's or a playbook's folder, with its `group_vars` and `host_vars`.
pub(super) struct VarsRoot {
    folder: PathBuf,
    pub groups: VarsFolder,
    hosts: VarsFolder,
    /// What vars plugins gave, by the plugin's name and the entities that it was asked about.
    of_plugins: Mutex<HashMap<PluginCall, Arc<Vars>>>,
}

/// What variables are wanted for.
#[derive(Clone, Copy)]
pub(super) enum Entities<'a> {
    Groups(&'a [GroupId]),
    Host(&'a str, &'a Host),
}

impl VarsRoot {
    pub fn new(folder: &Path, loader: &Loader) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            folder: folder.into(),
            groups: VarsFolder::new(folder.join("group_vars"), loader)?,
            hosts: VarsFolder::new(folder.join("host_vars"), loader)?,
            of_plugins: Mutex::default(),
        }))
    }

    /// The variables from the folder's files and from vars plugins, later ones winning.
    pub fn layers(&self, entities: Entities<'_>, graph: &Graph) -> Result<Vec<Arc<Vars>>> {
        let loader = &graph.loader;
        let mut layers = Vec::new();
        for supplier in loader.settings.vars_plugins.suppliers(loader).iter() {
            match (supplier, entities) {
                (Supplier::Files, Entities::Host(name, _)) => {
                    layers.extend(self.hosts.layers(name, loader)?);
                }
                (Supplier::Files, Entities::Groups(groups)) => {
                    for &id in groups {
                        layers.extend(self.groups.layers(graph.group_name(id), loader)?);
                    }
                }
                (Supplier::Plugin(_), Entities::Groups([])) => {}
                (Supplier::Plugin(name), _) => layers.push(self.of_plugin(name, entities, graph)?),
            }
        }
        Ok(layers)
    }

    fn of_plugin(&self, name: &str, entities: Entities<'_>, graph: &Graph) -> Result<Arc<Vars>> {
        let names =
            |ids: &[GroupId]| Vec::from_iter(ids.iter().map(|&id| graph.group_name(id).into()));
        let key = match entities {
            Entities::Groups(ids) => (name.to_owned(), names(ids), false),
            Entities::Host(host, _) => (name.to_owned(), vec![host.to_owned()], true),
        };
        if let Some(known) = lock(&self.of_plugins).get(&key) {
            return Ok(known.clone());
        }
        let describe = |name: &str, vars: &Vars, groups: Option<Vec<String>>| {
            let groups = groups.map(Value::from_iter);
            map! { "name" => name, "variables" => values_of(vars), "groups" => groups }
        };
        let described = match entities {
            Entities::Groups(ids) => Value::from_iter(
                ids.iter().map(|&id| describe(graph.group_name(id), &graph.groups[id].vars, None)),
            ),
            Entities::Host(name, host) => {
                let groups = names(&[vec![ALL], graph.groups_of(host)].concat());
                Value::from_iter([describe(name, &host.vars, Some(groups))])
            }
        };
        let vars = match graph.loader.settings.vars_plugins.may_apply(name, &self.folder)? {
            true => {
                let inventory = || graph.for_plugin(&[]);
                vars_plugins::run(name, &self.folder, described, &inventory, &graph.loader)?
            }
            false => Arc::default(),
        };
        lock(&self.of_plugins).insert(key, vars.clone());
        Ok(vars)
    }
}

pub(super) struct VarsFolder {
    path: PathBuf,
    /// The names in the folder. It is listed once, so that a host without a file costs no system
    /// call and no host or group name can lead outside the folder.
    listing: HashSet<String>,
    cache: Mutex<HashMap<String, Vec<Arc<Vars>>>>,
}

impl VarsFolder {
    fn new(path: PathBuf, loader: &Loader) -> Result<Self> {
        if path.is_file() {
            loader.warn(format!("{} is ignored because it is not a folder", path.display()));
        }
        let should_read = loader.settings.vars_plugins.reads_files() && path.is_dir();
        let listing: HashSet<String> =
            if should_read { sorted_names(&path)?.into_iter().collect() } else { HashSet::new() };
        for name in &listing {
            for extension in &loader.settings.yaml_extensions {
                ensure!(
                    name.ends_with(extension) || !name.to_lowercase().ends_with(extension),
                    "{} would be ignored; end its name in {extension}",
                    path.join(name).display()
                );
            }
        }
        Ok(Self { path, listing, cache: Mutex::default() })
    }

    /// The variables of each file for a group or host, later ones winning.
    pub fn layers(&self, name: &str, loader: &Loader) -> Result<Vec<Arc<Vars>>> {
        if self.listing.is_empty() {
            return Ok(Vec::new());
        }
        if let Some(cached) = lock(&self.cache).get(name) {
            return Ok(cached.clone());
        }
        let extensions = &loader.settings.yaml_extensions;
        let candidates = [name.to_owned()]
            .into_iter()
            .chain(extensions.iter().map(|extension| format!("{name}{extension}")));
        let mut present =
            candidates.filter(|name| self.listing.contains(name)).map(|name| self.path.join(name));
        let mut files = Vec::new();
        if let Some(first) = present.next() {
            for other in present {
                loader.warn(format!(
                    "{} is ignored because {} exists",
                    other.display(),
                    first.display()
                ));
            }
            collect_files(first, extensions, 0, &mut files)?;
        }
        let layers = files
            .iter()
            .filter(|file| !loader.settings.vars_plugins.is_for_sops(file))
            .map(|file| read_vars(file, loader).map_err(ParseError::wrap))
            .collect::<Result<Vec<_>>>()?;
        lock(&self.cache).insert(name.to_owned(), layers.clone());
        Ok(layers)
    }
}

/// Refuses a folder that is too deep, or that is one of its own ancestors by way of a link.
pub(crate) fn ensure_safe_to_descend(folder: &Path, depth: usize) -> Result<()> {
    ensure!(
        depth < limits::NESTING,
        "{}: folders are nested more than {} levels deep",
        folder.display(),
        limits::NESTING
    );
    let real = folder.canonicalize()?;
    let mut ancestors = folder.ancestors().skip(1).take(depth);
    ensure!(
        !ancestors.any(|ancestor| ancestor.canonicalize().is_ok_and(|ancestor| ancestor == real)),
        "{} links to a folder that contains it",
        folder.display()
    );
    Ok(())
}

fn collect_files(
    path: PathBuf,
    extensions: &[String],
    depth: usize,
    files: &mut Vec<PathBuf>,
) -> Result<()> {
    if !path.is_dir() {
        files.push(path);
        return Ok(());
    }
    ensure_safe_to_descend(&path, depth)?;
    for name in
        sorted_names(&path)?.iter().filter(|name| !name.starts_with('.') && !name.ends_with('~'))
    {
        let entry = path.join(name);
        let is_yaml =
            extensions.iter().any(|extension| name.ends_with(extension)) && !entry.is_dir();
        if is_yaml || !name.contains('.') {
            collect_files(entry, extensions, depth + 1, files)?;
        }
    }
    Ok(())
}

fn read_vars(path: &Path, loader: &Loader) -> Result<Arc<Vars>> {
    let (root, source) = loader.read_yaml(path)?;
    vars_plugins::refuse_sops_content(path, &root.value)?;
    vars_in(&root, &source)
}

pub(crate) fn vars_in(node: &Node, source: &Arc<Source>) -> Result<Arc<Vars>> {
    if node.value.as_map().is_none() && node.value.is_true() {
        bail!(
            "{}: expected `name: value` lines, found {}",
            source.at(node.line),
            node.value.kind()
        );
    }
    let definitions = node.entries().iter().map(|(name, node)| {
        (name.value.clone(), Definition { value: node.value.clone(), origin: source.at(name.line) })
    });
    Ok(Arc::new(definitions.collect()))
}

impl Loader {
    /// The file that `path` names, with or without an extension, or else the files of variables
    /// under it.
    pub fn vars_files_at(&self, path: PathBuf) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        let extensions = &self.settings.yaml_extensions;
        let named = extensions
            .iter()
            .map(|extension| PathBuf::from(format!("{}{extension}", path.display())));
        if let Some(first) = named.chain([path.clone()]).find(|path| path.exists()) {
            collect_files(first, extensions, 0, &mut files)?;
        }
        Ok(files)
    }
}
