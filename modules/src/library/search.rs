//! Which module a name means.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Error, Result, anyhow, bail, ensure};
use muster_inventory::PYTHON_VARIABLE;

use super::{CORE, Library};
use crate::Spec;
use crate::bridge::BridgedModule;
use crate::catalogue::{find, may_exist_in_ansible};

/// The longest chain of redirects. A longer one is taken for a cycle.
const MAX_REDIRECTS: usize = 16;

#[derive(Clone)]
pub enum Module {
    Native(&'static Spec),
    Bridged(Arc<BridgedModule>),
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

    pub(super) fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Native(this), Self::Native(other)) => this.name() == other.name(),
            (Self::Bridged(this), Self::Bridged(other)) => this.path == other.path,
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
        if !name.contains('.') {
            for collection in collections {
                if let Some(found) = self.resolve(&format!("{collection}.{name}"), MAX_REDIRECTS)? {
                    return Ok(found);
                }
            }
        }
        self.resolve(name, MAX_REDIRECTS)?.ok_or_else(|| self.not_found_error(name))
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
                if let Some(parameter) = parameters.iter().find(|name| plugin_only.contains(name)) {
                    bail!(
                        "{parameter} of {} needs an action plugin, and muster runs no Python \
                         plugins",
                        bridged.name
                    );
                }
                return Ok(module.clone());
            }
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
                || collection.action(spec.name()).ok()?.is_none();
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

    fn resolve(&self, full_name: &str, redirects: usize) -> Result<Option<Module>> {
        ensure!(redirects > 0, "the redirects of the module {full_name} form a cycle");
        let (mut collection, name) = split(full_name);
        if name.contains('/') {
            return Ok(None);
        }
        if collection == "ansible.legacy" {
            // A project's own module takes precedence over a native module of the same name.
            let local = self.local_modules.lock().get(name).cloned();
            refuse_action(name, self.actions.lock().get(name))?;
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
                .resolve(target, redirects - 1)?
                .ok_or_else(|| self.not_found_error(target))
                .map(Some);
        }
        let plugin =
            collection.action(name)?.filter(|_| plugin_only_parameters(&full_name).is_none());
        refuse_action(&full_name, plugin)?;
        collection
            .module(name)
            .map(|path| self.ensure_runnable(self.load(&full_name, path)?))
            .transpose()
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
            !module.needs_core() || self.installation().is_some(),
            "the module {} ({}) is written in Python; {}",
            module.name,
            module.path.display(),
            self.install_advice(&module.name)
        );
        Ok(Module::Bridged(module))
    }

    fn not_found_error(&self, name: &str) -> Error {
        let (collection, _) = split(name);
        let is_installed = self.installation().is_some()
            && (is_core(collection) || self.collection(collection).is_some());
        let unknown = UnknownModule { name: name.into(), hint: String::new() };
        match may_exist_in_ansible(name) && !is_installed {
            true => anyhow!("{unknown}; {}", self.install_advice(name)),
            false => unknown.into(),
        }
    }

    fn install_advice(&self, name: &str) -> String {
        let (collection, _) = split(name);
        let core = match std::env::var_os(PYTHON_VARIABLE) {
            Some(_) => format!(
                "ansible-core for the Python that {} names (pip install ansible-core)",
                PYTHON_VARIABLE
            ),
            None => "ansible-core on this machine (pip install ansible-core)".into(),
        };
        let wanted = [
            self.installation().is_none().then_some(core),
            (!is_core(collection) && self.collection(collection).is_none()).then(|| {
                format!("its collection (ansible-galaxy collection install {collection})")
            }),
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

fn refuse_action(name: &str, plugin: Option<impl AsRef<Path>>) -> Result<()> {
    plugin.map_or(Ok(()), |plugin| {
        bail!(
            "{name} needs an action plugin ({}), and muster runs no Python plugins",
            plugin.as_ref().display()
        )
    })
}
