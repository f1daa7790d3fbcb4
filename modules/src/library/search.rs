//! Which module a name means.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Error, Result, anyhow, bail, ensure};
use muster_plugins::{Installation, Kind, Plugin, install_advice};

use super::{CORE, Library};
use crate::Spec;
use crate::action::ActionPlugin;
use crate::bridge::BridgedModule;
use crate::catalogue::{find, may_exist_in_ansible};

/// The longest chain of redirects. A longer one is taken for a cycle.
const MAX_REDIRECTS: usize = 16;

#[derive(Clone)]
pub enum Module {
    Native(&'static Spec),
    Bridged(Arc<BridgedModule>),
    Action(Arc<ActionPlugin>),
}

/// What a name may mean.
#[derive(Clone, Copy, PartialEq)]
enum Wanted {
    /// A task runs a module's action plugin, if it has one.
    ForTask,
    /// An action plugin runs the module itself, even one of its own name.
    ForAction,
}

/// The error for a name that no module has, which is most likely a typo.
#[derive(Debug)]
pub struct UnknownModule {
    name: String,
    hint: String,
}

impl UnknownModule {
    #[must_use]
    pub fn with_hint(self, hint: String) -> Self {
        Self { hint, ..self }
    }
}

impl fmt::Display for UnknownModule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "muster has no module '{}'{}", self.name, self.hint)
    }
}

impl std::error::Error for UnknownModule {}

impl Module {
    pub fn needs_host(&self) -> bool {
        !matches!(self, Self::Native(spec) if !spec.needs_host)
    }

    pub fn is_native(&self, name: &str) -> bool {
        matches!(self, Self::Native(spec) if spec.name() == name)
    }

    /// Whether the module runs for the first host only.
    pub fn bypasses_host_loop(&self) -> bool {
        match self {
            Self::Action(action) => action.plugin.sets("BYPASS_HOST_LOOP", "True"),
            _ => self.is_native("add_host") || self.is_native("pause"),
        }
    }

    pub(super) fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Native(this), Self::Native(other)) => this.name() == other.name(),
            (Self::Bridged(this), Self::Bridged(other)) => this.path == other.path,
            (Self::Action(this), Self::Action(other)) => this.module == other.module,
            _ => false,
        }
    }
}

impl Library {
    /// Finds the module that `name` means. A short name is first looked up in `collections`.
    ///
    /// # Errors
    /// [`UnknownModule`], or the reason why a module that probably exists cannot run.
    pub fn find(&self, name: &str, collections: &[String]) -> Result<Module> {
        self.search(name, collections, Wanted::ForTask)
    }

    /// Finds the module that an action plugin asks for, with those `parameters`.
    pub(crate) fn find_for_action(
        &self,
        name: &str,
        parameters: &[&str],
        collections: &[String],
    ) -> Result<Module> {
        let module = self.search(name, collections, Wanted::ForAction)?;
        let Module::Native(spec) = &module else { return Ok(module) };
        // muster's versions of these do the work of their action plugins too, and so read `src` on
        // the controller.
        let is_also_action = ["copy", "unarchive", "assemble", "uri"].contains(&spec.name());
        let is_undocumented = |name: &&str| name.starts_with('_') && *name != "_raw_params";
        let needs_original = is_also_action || parameters.iter().any(is_undocumented);
        let original = || self.collection(CORE)?.module(spec.name());
        match needs_original.then(original).flatten() {
            Some(path) => {
                self.ensure_runnable(self.load(&format!("{CORE}.{}", spec.name()), path)?)
            }
            None => self.with_parameters(&module, parameters),
        }
    }

    fn search(&self, name: &str, collections: &[String], wanted: Wanted) -> Result<Module> {
        for collection in collections.iter().filter(|_| !name.contains('.')) {
            let full_name = format!("{collection}.{name}");
            if let Some(found) = self.resolve(&full_name, wanted, MAX_REDIRECTS)? {
                return Ok(found);
            }
        }
        self.resolve(name, wanted, MAX_REDIRECTS)?.ok_or_else(|| self.not_found_error(name))
    }

    /// Returns `module` if it accepts all of `parameters`. If a native module does not, and the
    /// Python module that it replaces does, returns that Python module.
    pub fn with_parameters(&self, module: &Module, parameters: &[&str]) -> Result<Module> {
        if let Some(name) = parameters.iter().find(|name| name.starts_with("_ansible_")) {
            bail!("{name}: a name that starts with _ansible_ is reserved for internal use only.");
        }
        let spec = match module {
            Module::Native(spec) => spec,
            Module::Bridged(bridged) => {
                ensure!(
                    !parameters.contains(&"_raw_params"),
                    "{} takes only name=value words; is a quote missing?",
                    bridged.name
                );
                let plugin_only = plugin_only_parameters(&bridged.name).unwrap_or_default();
                let needs_plugin = parameters.iter().any(|name| plugin_only.contains(name));
                let plugin = needs_plugin.then(|| self.action_for(&bridged.name, MAX_REDIRECTS));
                return match plugin.transpose()?.flatten() {
                    Some(plugin) => action(&bridged.name, plugin),
                    None => Ok(module.clone()),
                };
            }
            Module::Action(_) => return Ok(module.clone()),
        };
        spec.check_release(self.config.release(), parameters)?;
        let Err(error) = spec.check_names(parameters.iter().copied()) else {
            return Ok(module.clone());
        };
        let name = format!("{}.{}", spec.collection, spec.name());
        let is_unsupported = |parameter: &str| spec.unsupported.contains(&parameter);
        let mut others =
            parameters.iter().copied().filter(|parameter| spec.check_names([*parameter]).is_err());
        let original = self.collection(spec.collection).and_then(|collection| {
            let runs_without_plugin = plugin_only_parameters(&name).is_some()
                || self.action_for(&name, MAX_REDIRECTS).ok()?.is_none();
            Some((collection.module(spec.name())?, runs_without_plugin))
        });
        match original {
            Some((path, true)) => {
                let original = self.load(&name, path)?;
                let has_all = others
                    .all(|parameter| is_unsupported(parameter) || original.documents(parameter));
                if has_all {
                    self.with_parameters(&self.ensure_runnable(original)?, parameters)
                } else {
                    Err(error)
                }
            }
            None if others.all(is_unsupported) => {
                bail!("{error} natively; {}", self.install_advice(&name))
            }
            _ => Err(error),
        }
    }

    fn resolve(&self, full_name: &str, wanted: Wanted, redirects: usize) -> Result<Option<Module>> {
        ensure!(redirects > 0, "the redirects of the module {full_name} form a cycle");
        let (mut collection, name) = split(full_name);
        if name.contains('/') {
            return Ok(None);
        }
        if collection == "ansible.legacy" {
            // A project's own module takes precedence over a native module of the same name.
            let local = self.local_modules.lock().get(name).cloned();
            let own_action = self.actions.lock().get(name).cloned();
            if let Some(file) = own_action.filter(|_| wanted == Wanted::ForTask) {
                return action(name, Plugin { kind: Kind::Action, name: name.into(), file })
                    .map(Some);
            }
            if let Some(path) = local {
                return self.ensure_runnable(self.load(name, path)?).map(Some);
            }
            collection = CORE;
        }
        let full_name = format!("{collection}.{name}");
        if let Some(spec) = find(&full_name) {
            return Ok(Some(Module::Native(spec)));
        }
        let Some(collection) = self.collection(collection) else { return Ok(None) };
        if let Some(tombstone) =
            collection.route("modules", name)?.and_then(|route| route.get("tombstone"))
        {
            let reason = tombstone.get("warning_text").map(|text| format!(": {text}"));
            bail!("the module {full_name} has been removed{}", reason.unwrap_or_default());
        }
        if let Some(target) = collection.redirect("modules", name)? {
            return self
                .resolve(target, wanted, redirects - 1)?
                .ok_or_else(|| self.not_found_error(target))
                .map(Some);
        }
        if wanted == Wanted::ForTask
            && plugin_only_parameters(&full_name).is_none()
            && let Some(plugin) = self.action_for(&full_name, MAX_REDIRECTS)?
        {
            return action(&full_name, plugin).map(Some);
        }
        collection
            .module(name)
            .map(|path| self.ensure_runnable(self.load(&full_name, path)?))
            .transpose()
    }

    /// The action plugin of a collection's module, if it has one.
    fn action_for(&self, full_name: &str, redirects: usize) -> Result<Option<Plugin>> {
        ensure!(redirects > 0, "the redirects of the action plugin {full_name} form a cycle");
        let (home, name) = split(full_name);
        let Some(collection) = self.collection(home) else { return Ok(None) };
        let target = collection.routed_action(name)?.map(|target| match target.contains('.') {
            true => target.to_owned(),
            false => format!("{home}.{target}"),
        });
        if let Some(target) = target.filter(|target| target != full_name) {
            let found = self.action_for(&target, redirects - 1)?;
            return found.ok_or_else(|| self.not_found_error(&target)).map(Some);
        }
        let plugin = |file| Plugin { kind: Kind::Action, name: full_name.into(), file };
        Ok(collection.action(name).map(plugin))
    }

    /// The collection that the module or plugin `name` is in, if that is not installed.
    pub fn missing_collection(&self, name: &str) -> Option<String> {
        let (mut home, name) = split(name);
        let core = self.collection(CORE).filter(|_| is_core(home));
        if let Some(core) = &core {
            home = split(core.redirect("modules", name).ok()??).0;
        }
        (!is_core(home) && self.collection(home).is_none()).then(|| home.to_owned())
    }

    fn load(&self, name: &str, path: PathBuf) -> Result<Arc<BridgedModule>> {
        if let Some(known) = self.loaded.lock().get(&path) {
            return Ok(known.clone());
        }
        let module = Arc::new(BridgedModule::read(name, &path)?);
        self.loaded.lock().insert(path, module.clone());
        Ok(module)
    }

    fn ensure_runnable(&self, module: Arc<BridgedModule>) -> Result<Module> {
        ensure!(
            !module.needs_core() || Installation::get().is_some(),
            "the module {} ({}) is written in Python; {}",
            module.name,
            module.path.display(),
            self.install_advice(&module.name)
        );
        Ok(Module::Bridged(module))
    }

    fn not_found_error(&self, name: &str) -> Error {
        let (collection, _) = split(name);
        let is_installed = Installation::get().is_some()
            && (is_core(collection) || self.collection(collection).is_some());
        let unknown = UnknownModule { name: name.into(), hint: String::new() };
        match may_exist_in_ansible(name) && !is_installed {
            true => anyhow!("{unknown}; {}", self.install_advice(name)),
            false => unknown.into(),
        }
    }

    fn install_advice(&self, name: &str) -> String {
        let (collection, _) = split(name);
        let wanted = [
            Installation::get().is_none().then(install_advice),
            (!is_core(collection) && self.collection(collection).is_none())
                .then(|| format!("its collection (muster galaxy collection install {collection})")),
        ];
        format!(
            "to run it through the bridge, install {}",
            wanted.into_iter().flatten().collect::<Vec<_>>().join(" and ")
        )
    }
}

/// Some action plugins only run their module, unless certain parameters are given. For such a
/// module, returns those parameters.
fn plugin_only_parameters(module: &str) -> Option<&'static [&'static str]> {
    match split(module) {
        (CORE, "uri") => Some(&["src"]),
        (CORE, "dnf") => Some(&[]),
        ("kubernetes.core", _) => Some(&["template"]),
        _ => None,
    }
}

fn is_core(collection: &str) -> bool {
    [CORE, "ansible.legacy"].contains(&collection)
}

/// Splits a module's name into its collection and the rest.
pub(super) fn split(name: &str) -> (&str, &str) {
    name.match_indices('.')
        .nth(1)
        .map_or(("ansible.legacy", name), |(at, _)| (&name[..at], &name[at + 1..]))
}

fn action(module: &str, plugin: Plugin) -> Result<Module> {
    ensure!(
        Installation::get().is_some(),
        "{plugin} is written in Python; install {}",
        install_advice()
    );
    Ok(Module::Action(Arc::new(ActionPlugin { module: module.into(), plugin })))
}
