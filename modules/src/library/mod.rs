//! Where a run's modules come from: muster, `library` folders, collections and ansible-core.

mod collection;
mod defaults;
mod search;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexSet;
use muster_inventory::{Config, expand_path, sorted_names};
use muster_plugins::Installation;
use parking_lot::Mutex;

pub(crate) use self::collection::Collection;
pub use self::search::{Module, UnknownModule};
use crate::bridge::{BridgedModule, PayloadCache};

const CORE: &str = "ansible.builtin";

/// How far below a configured folder a module may lie.
const MAX_DEPTH: usize = 2;

#[derive(Default)]
pub struct Library {
    config: Config,
    /// The folders of the playbooks and roles read so far. As in Ansible, their plugins are
    /// available to every later task.
    folders: Mutex<IndexSet<PathBuf>>,
    playbook_folders: Mutex<IndexSet<PathBuf>>,
    /// The modules of `library` folders, by name.
    local_modules: Mutex<HashMap<String, PathBuf>>,
    /// The plugins of `action_plugins` folders, by name.
    actions: Mutex<HashMap<String, PathBuf>>,
    collections: Mutex<HashMap<String, Arc<Collection>>>,
    loaded: Mutex<HashMap<PathBuf, Arc<BridgedModule>>>,
    /// The modules that each key of `module_defaults` stands for, until a folder is added.
    defaults_keys: Mutex<HashMap<String, Arc<[Module]>>>,
    pub(crate) payloads: PayloadCache,
}

impl Library {
    /// `module_path` holds the values of `-M`.
    pub fn new(config: &Config, module_path: &[String]) -> Self {
        let library = Self { config: config.clone(), ..Self::default() };
        let given =
            module_path.iter().flat_map(|paths| paths.split(':')).filter(|path| !path.is_empty());
        let folders = given.map(expand_path).chain(config.plugin_path("library"));
        let found = folders.flat_map(|folder| modules_in(&folder, MAX_DEPTH));
        library.local_modules.lock().extend(found.collect::<Vec<_>>().into_iter().rev());
        let folders = config.plugin_path("action_plugins");
        library.actions.lock().extend(folders.iter().flat_map(|folder| modules_in(folder, 0)));
        library
    }

    pub fn add_collections_beside(&self, folder: &Path) {
        self.playbook_folders.lock().insert(folder.into());
        self.defaults_keys.lock().clear();
    }

    /// Adds the modules and action plugins in `folder`, which is a playbook's or a role's.
    pub fn add_plugins_in(&self, folder: &Path) {
        if !self.folders.lock().insert(folder.into()) {
            return;
        }
        self.actions.lock().extend(modules_in(&folder.join("action_plugins"), 0));
        let mut local_modules = self.local_modules.lock();
        for (name, path) in modules_in(&folder.join("library"), 0) {
            // A playbook's or role's module overrides a configured one. Among playbooks and roles,
            // the first to have the name wins.
            let is_from_project = |known: &PathBuf| {
                self.folders.lock().iter().any(|folder| known.starts_with(folder.join("library")))
            };
            if !local_modules.get(&name).is_some_and(is_from_project) {
                local_modules.insert(name, path);
            }
        }
        self.defaults_keys.lock().clear();
    }

    /// The folder of `namespace.collection`.
    pub fn collection_folder(&self, name: &str) -> Option<PathBuf> {
        Some(self.collection(name)?.folder.clone())
    }

    /// The name of the collection that `path` lies in, unless another copy of it is the one in use.
    pub fn collection_containing(&self, path: &Path) -> Option<String> {
        let is_root = |folder: &Path| folder.ends_with("ansible_collections");
        let folder =
            path.ancestors().find(|folder| folder.ancestors().nth(2).is_some_and(is_root))?;
        let namespace = folder.parent()?.file_name()?.to_str()?;
        let name = format!("{namespace}.{}", folder.file_name()?.to_str()?);
        let in_use = self.collection_folder(&name)?.canonicalize().ok()?;
        (in_use == folder.canonicalize().ok()?).then_some(name)
    }

    pub(crate) fn collection(&self, name: &str) -> Option<Arc<Collection>> {
        if let Some(known) = self.collections.lock().get(name) {
            return Some(known.clone());
        }
        let folder =
            if name == CORE { Installation::get()?.core.clone() } else { self.locate(name)? };
        let found = Arc::new(Collection::new(folder, name == CORE));
        self.collections.lock().insert(name.into(), found.clone());
        Some(found)
    }

    fn locate(&self, name: &str) -> Option<PathBuf> {
        let (namespace, collection) = name.split_once('.').filter(|_| !name.contains('/'))?;
        let within = |root: &PathBuf| {
            let root = if root.ends_with("ansible_collections") {
                root.clone()
            } else {
                root.join("ansible_collections")
            };
            Some(root.join(namespace).join(collection)).filter(|folder| folder.is_dir())
        };
        let mut roots: Vec<_> = self
            .playbook_folders
            .lock()
            .iter()
            .rev()
            .map(|folder| folder.join("collections"))
            .collect();
        roots.extend(self.config.collections_path());
        if let Some(found) = roots.iter().find_map(within) {
            return Some(found);
        }
        if !self.config.scans_python_packages() {
            return None;
        }
        Installation::get()?.packages.iter().find_map(within)
    }

    /// A library with the same folders, to which more can be added without changing this one.
    #[must_use]
    pub fn fork(&self) -> Self {
        Self {
            config: self.config.clone(),
            folders: self.folders.lock().clone().into(),
            playbook_folders: self.playbook_folders.lock().clone().into(),
            local_modules: self.local_modules.lock().clone().into(),
            actions: self.actions.lock().clone().into(),
            ..Self::default()
        }
    }

    /// The project's and then the configured folders of `module_utils`, `filter_plugins` and their
    /// like.
    pub fn plugin_folders(&self, kind: &str) -> Vec<PathBuf> {
        let of_project: Vec<_> =
            self.folders.lock().iter().map(|folder| folder.join(kind)).collect();
        [of_project, self.config.plugin_path(kind)].concat()
    }

    pub(crate) fn config(&self) -> &Config {
        &self.config
    }
}

/// The modules in `folder`, down to `depth` levels of subfolders, each with its name without the
/// extension. Those nearest the top come first.
fn modules_in(folder: &Path, depth: usize) -> Vec<(String, PathBuf)> {
    const IGNORED_EXTENSIONS: [&str; 11] =
        ["pyc", "pyo", "swp", "bak", "rpm", "md", "txt", "rst", "yml", "yaml", "ini"];
    let mut found = Vec::new();
    let mut deeper = Vec::new();
    for name in sorted_names(folder).unwrap_or_default() {
        let path = folder.join(&name);
        let (stem, extension) = name.rsplit_once('.').unwrap_or((&name, ""));
        if name.starts_with('.')
            || name.starts_with("__")
            || name.ends_with('~')
            || IGNORED_EXTENSIONS.contains(&extension)
        {
            continue;
        }
        match depth.checked_sub(1) {
            _ if path.is_file() => found.push((stem.to_owned(), path)),
            Some(depth) => deeper.extend(modules_in(&path, depth)),
            None => {}
        }
    }
    [found, deeper].concat()
}
