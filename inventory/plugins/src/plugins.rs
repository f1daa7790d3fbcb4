//! A run's plugin folders, and which plugin a name means.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use indexmap::IndexSet;
use muster_values::{Map, Value, map};
use parking_lot::RwLock;

use crate::defined_names::DefinedNames;
use crate::pool::Pool;
use crate::{
    Call, Caller, Helper, Installation, Kind, Plugin, Request, install_advice, python_files,
};

/// What Ansible's settings say about plugins.
pub struct Setup {
    pub config_file: Option<PathBuf>,
    pub collections_path: Vec<PathBuf>,
    pub folders: HashMap<Kind, Vec<PathBuf>>,
    /// How long a plugin may work without a result or a request.
    pub time_limit: Duration,
}

pub struct Plugins {
    pub(crate) setup: Setup,
    pub(crate) pool: Pool,
    state: RwLock<State>,
    /// Whether the project has any filter, test or lookup. Every call of a built-in one reads this.
    has_template_plugins: AtomicBool,
}

#[derive(Default)]
struct State {
    /// Rises whenever there is something new that a helper must be told.
    generation: u64,
    /// The folders of playbooks and roles that have plugins.
    folders: IndexSet<PathBuf>,
    /// The folders that may have `collections` in them.
    playbook_folders: IndexSet<PathBuf>,
    flags: Map,
    /// The project's files come before those of the configured folders.
    files: Vec<(Plugin, DefinedNames)>,
    project_files: usize,
    located: HashMap<(Kind, String), Option<Arc<Plugin>>>,
}

impl Plugins {
    pub fn new(setup: Setup) -> Self {
        let configured = |kind: Kind| setup.folders.get(&kind).cloned().unwrap_or_default();
        let files = files_in(configured);
        let has_template_plugins = has_template_plugin(&files).into();
        let state = State { generation: 1, files, ..State::default() };
        Self { setup, pool: Pool::default(), state: state.into(), has_template_plugins }
    }

    /// Adds the plugins of a playbook's or a role's folder. As in Ansible, they serve the whole run.
    pub fn add_folder(&self, folder: &Path) {
        // Other plugins load these.
        let supporting = ["cache_plugins", "doc_fragments"].map(String::from);
        let mut names = Kind::ALL.map(Kind::folder).into_iter().chain(supporting);
        let has_plugins = names.any(|name| folder.join(name).is_dir());
        if !has_plugins || self.state.read().folders.contains(folder) {
            return;
        }
        let files = files_in(|kind| vec![folder.join(kind.folder())]);
        self.has_template_plugins.fetch_or(has_template_plugin(&files), Ordering::Relaxed);
        self.change(|state| {
            state.folders.insert(folder.into());
            let end = state.project_files;
            state.project_files += files.len();
            state.files.splice(end..end, files);
        });
    }

    pub fn add_collections_beside(&self, playbook_folder: &Path) {
        if !self.state.read().playbook_folders.contains(playbook_folder) {
            self.change(|state| state.playbook_folders.extend([playbook_folder.to_owned()]));
        }
    }

    /// Sets the command's flags, under the names that they have in Ansible's `context.CLIARGS`.
    pub fn set_flags(&self, flags: Map) {
        self.change(|state| state.flags.extend(flags));
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.write();
        change(&mut state);
        state.generation += 1;
        state.located.clear();
    }

    /// The files of one kind in the project's and the configured folders, each under its own name.
    pub fn files(&self, kind: Kind) -> Vec<Plugin> {
        let state = self.state.read();
        state.files.iter().map(|(file, _)| file).filter(|file| file.kind == kind).cloned().collect()
    }

    /// The project's own plugin that Ansible would use in place of the built-in `name`.
    pub fn replacement(
        &self,
        kind: Kind,
        name: &str,
        caller: &dyn Caller,
    ) -> Result<Option<Arc<Plugin>>> {
        if !self.has_template_plugins.load(Ordering::Relaxed) {
            return Ok(None);
        }
        let name = name.strip_prefix("ansible.legacy.").unwrap_or(name);
        let may_define = |(file, names): &(Plugin, DefinedNames)| {
            let is_unknown = || !names.is_complete && Installation::get().is_some();
            file.kind == kind && (names.likely.contains(name) || is_unknown())
        };
        if name.contains('.') || !self.state.read().files.iter().any(may_define) {
            return Ok(None);
        }
        let is_core = |plugin: &Plugin| {
            Installation::get().is_some_and(|found| plugin.file.starts_with(&found.core))
        };
        Ok(self.find(kind, name, caller)?.filter(|plugin| !is_core(plugin)))
    }

    /// Asks ansible-core which plugin `name` means.
    ///
    /// # Errors
    /// If the project has the plugin, and it cannot be loaded or ansible-core is missing.
    pub fn find(&self, kind: Kind, name: &str, caller: &dyn Caller) -> Result<Option<Arc<Plugin>>> {
        let key = (kind, name.to_owned());
        let state = self.state.read();
        if let Some(known) = state.located.get(&key) {
            return Ok(known.clone());
        }
        let generation = state.generation;
        let defining = state.files.iter().filter(|(_, names)| names.likely.contains(name));
        let suspects: Vec<_> = defining
            .filter(|(file, _)| file.kind == kind)
            .map(|(file, _)| file.file.clone())
            .collect();
        drop(state);
        if suspects.is_empty() && Installation::get().is_none() {
            return Ok(None);
        }
        let file = suspects.first().cloned().unwrap_or_default();
        let wanted = Plugin { kind, name: name.into(), file };
        let arguments =
            map! { "kind" => kind.name(), "name" => name, "suspects" => path_list(&suspects) };
        let mut call = self.call(&wanted, caller)?;
        call.start("locate", arguments, &Value::Null);
        let file = call.finish(Request::unexpected)?;
        let found = file.as_str().map(|file| Plugin { file: file.into(), ..wanted.clone() }.into());
        let mut state = self.state.write();
        if state.generation == generation {
            state.located.insert(key, found.clone());
        }
        Ok(found)
    }

    /// Like [`Self::find`], for a name that nothing else may have.
    pub fn require(&self, kind: Kind, name: &str, caller: &dyn Caller) -> Result<Arc<Plugin>> {
        match self.find(kind, name, caller)? {
            Some(plugin) => Ok(plugin),
            None => bail!("there is no {} plugin {name}{}", kind.name(), Self::advice_for(name)),
        }
    }

    /// What to install for a plugin that is not found, as the end of a sentence.
    pub fn advice_for(name: &str) -> String {
        let collection = name.match_indices('.').nth(1).map(|(end, _)| &name[..end]);
        let collection = collection
            .filter(|name| !["ansible.builtin", "ansible.legacy"].contains(name))
            .map(|name| format!("its collection (muster galaxy collection install {name})"));
        let core = Installation::get().is_none().then(install_advice);
        match Vec::from_iter(core.into_iter().chain(collection)).join(" and ") {
            nothing if nothing.is_empty() => nothing,
            missing => format!("; if it is a Python plugin, install {missing}"),
        }
    }

    /// Whether Jinja itself finds a syntax error in `template`.
    pub fn is_invalid_template(&self, template: &str, caller: &dyn Caller) -> Result<bool> {
        let parser = Plugin { kind: Kind::Test, name: "parser".into(), file: PathBuf::new() };
        let mut call = self.call(&parser, caller)?;
        call.start("is_invalid", map! { "template" => template }, &Value::Null);
        Ok(call.finish(Request::unexpected)?.is_true())
    }

    /// Takes a helper for one call of `plugin`.
    pub fn call<'a>(&'a self, plugin: &'a Plugin, caller: &'a dyn Caller) -> Result<Call<'a>> {
        let installation = Installation::get().with_context(|| {
            format!("{plugin} is written in Python; install {}", install_advice())
        })?;
        let helper = self.pool.take(installation, &self.setup);
        Ok(self.call_in(helper.with_context(|| plugin.to_string())?, plugin, caller))
    }

    /// A call in a helper that [`Call::into_helper`] has kept.
    pub fn call_in<'a>(
        &'a self,
        helper: Helper,
        plugin: &'a Plugin,
        caller: &'a dyn Caller,
    ) -> Call<'a> {
        Call::new(self, plugin, caller, helper)
    }

    /// The folders and flags, unless `helper` already has them.
    pub(crate) fn news_for(&self, helper: &mut Helper) -> Option<Map> {
        let state = self.state.read();
        let known = std::mem::replace(&mut helper.generation, state.generation);
        (known != state.generation).then(|| {
            map! {
                "folders" => path_list(&state.folders),
                "playbook_folders" => path_list(state.playbook_folders.iter().rev()),
                "flags" => state.flags.clone(),
            }
        })
    }
}

fn files_in(folders_of: impl Fn(Kind) -> Vec<PathBuf>) -> Vec<(Plugin, DefinedNames)> {
    let mut files = Vec::new();
    for kind in Kind::ALL {
        for (name, file) in folders_of(kind).iter().flat_map(|folder| python_files(folder)) {
            let file = Plugin { kind, name, file };
            let names = DefinedNames::of(&file);
            files.push((file, names));
        }
    }
    files
}

fn has_template_plugin(files: &[(Plugin, DefinedNames)]) -> bool {
    files.iter().any(|(file, _)| matches!(file.kind, Kind::Filter | Kind::Test | Kind::Lookup))
}

fn path_list<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Value {
    paths.into_iter().map(|path| path.display().to_string()).collect()
}
