//! Which module a name means.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Error, Result, anyhow, bail, ensure};
use muster_inventory::PYTHON_VARIABLE;

use super::{CORE, Library};
use crate::Spec;
use crate::bridge::Foreign;
use crate::catalogue::{find, is_ansible_s};

/// More redirects than this are a circle.
const REDIRECTS: usize = 16;

#[derive(Clone)]
pub enum Module {
    Native(&'static Spec),
    Foreign(Arc<Foreign>),
}

/// No module anywhere has the name, which is then most likely a slip.
#[derive(Debug)]
pub struct Unknown {
    name: String,
    hint: String,
}

impl Unknown {
    #[must_use]
    pub fn hinting(self, hint: String) -> Self {
        Self { hint, ..self }
    }
}

impl fmt::Display for Unknown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "muster has no module '{}'{}", self.name, self.hint)
    }
}

impl std::error::Error for Unknown {}

impl Module {
    pub fn needs_host(&self) -> bool {
        !matches!(self, Self::Native(spec) if !spec.needs_host)
    }

    pub fn is_native(&self, name: &str) -> bool {
        matches!(self, Self::Native(spec) if spec.name() == name)
    }

    pub(super) fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Native(own), Self::Native(other)) => own.names == other.names,
            (Self::Foreign(own), Self::Foreign(other)) => own.path == other.path,
            _ => false,
        }
    }
}

impl Library {
    /// `collections` are those that a short name is first looked for in.
    ///
    /// # Errors
    /// [`Unknown`], or why a module that may well exist cannot run.
    pub fn find(&self, name: &str, collections: &[String]) -> Result<Module> {
        if !name.contains('.') {
            for collection in collections {
                if let Some(found) = self.follow(&format!("{collection}.{name}"), REDIRECTS)? {
                    return Ok(found);
                }
            }
        }
        self.follow(name, REDIRECTS)?.ok_or_else(|| self.absence(name))
    }

    /// `module`, or the one in Python that it stands for if only that has all of `parameters`.
    pub fn with_parameters(&self, module: &Module, parameters: &[&str]) -> Result<Module> {
        let spec = match module {
            Module::Native(spec) => spec,
            Module::Foreign(foreign) => {
                ensure!(
                    !parameters.contains(&"_raw_params"),
                    "{} takes only name=value words; is a quote missing?",
                    foreign.name
                );
                let of_plugin = left_to_plugin(&foreign.name).unwrap_or_default();
                if let Some(parameter) = parameters.iter().find(|name| of_plugin.contains(name)) {
                    bail!(
                        "{parameter} of {} needs an action plugin, and muster runs no Python plugins",
                        foreign.name
                    );
                }
                return Ok(module.clone());
            }
        };
        let Err(refusal) = spec.check_names(parameters.iter().copied()) else {
            return Ok(module.clone());
        };
        let name = format!("{}.{}", spec.collection, spec.name());
        let is_lacking =
            |parameter: &str| spec.lacks.split_whitespace().any(|own| own == parameter);
        let mut others =
            parameters.iter().copied().filter(|parameter| spec.check_names([*parameter]).is_err());
        let original = self.collection(spec.collection).and_then(|collection| {
            let is_whole =
                left_to_plugin(&name).is_some() || collection.action(spec.name()).ok()?.is_none();
            Some((collection.module(spec.name())?, is_whole))
        });
        match original {
            Some((path, true)) => {
                let original = self.read(&name, path)?;
                let has_all =
                    others.all(|parameter| is_lacking(parameter) || original.documents(parameter));
                if has_all {
                    self.with_parameters(&self.ready(original)?, parameters)
                } else {
                    Err(refusal)
                }
            }
            None if others.all(is_lacking) => bail!("{refusal} natively; {}", self.remedy(&name)),
            _ => Err(refusal),
        }
    }

    fn follow(&self, full_name: &str, redirects: usize) -> Result<Option<Module>> {
        ensure!(redirects > 0, "the redirects of the module {full_name} form a circle");
        let (mut collection, name) = split(full_name);
        if name.contains('/') {
            return Ok(None);
        }
        if collection == "ansible.legacy" {
            // A project's own module is not the one that muster has, whatever its name.
            let own = self.own.lock().get(name).cloned();
            refuse_action(name, self.actions.lock().get(name))?;
            if let Some(path) = own {
                return self.ready(self.read(name, path)?).map(Some);
            }
            collection = CORE;
        }
        let full_name = format!("{collection}.{name}");
        if let Some(spec) = find(&full_name) {
            return Ok(Some(Module::Native(spec)));
        }
        let Some(collection) = self.collection(collection) else { return Ok(None) };
        if let Some(gone) =
            collection.route("modules", name)?.and_then(|route| route.get("tombstone"))
        {
            let reason = gone.get("warning_text").map(|text| format!(": {text}"));
            bail!("the module {full_name} has been removed{}", reason.unwrap_or_default());
        }
        if let Some(target) = collection.redirect("modules", name)? {
            return self
                .follow(target, redirects - 1)?
                .ok_or_else(|| self.absence(target))
                .map(Some);
        }
        refuse_action(
            &full_name,
            collection.action(name)?.filter(|_| left_to_plugin(&full_name).is_none()),
        )?;
        collection.module(name).map(|path| self.ready(self.read(&full_name, path)?)).transpose()
    }

    fn read(&self, name: &str, path: PathBuf) -> Result<Arc<Foreign>> {
        if let Some(known) = self.read.lock().get(&path) {
            return Ok(known.clone());
        }
        let module = Arc::new(Foreign::read(name, &path)?);
        self.read.lock().insert(path, module.clone());
        Ok(module)
    }

    fn ready(&self, module: Arc<Foreign>) -> Result<Module> {
        ensure!(
            !module.needs_core() || self.installation().is_some(),
            "the module {} ({}) is written in Python; {}",
            module.name,
            module.path.display(),
            self.remedy(&module.name)
        );
        Ok(Module::Foreign(module))
    }

    fn absence(&self, name: &str) -> Error {
        let (collection, _) = split(name);
        let is_all_there = self.installation().is_some()
            && (is_core(collection) || self.collection(collection).is_some());
        let unknown = Unknown { name: name.into(), hint: String::new() };
        match is_ansible_s(name) && !is_all_there {
            true => anyhow!("{unknown}; {}", self.remedy(name)),
            false => unknown.into(),
        }
    }

    fn remedy(&self, name: &str) -> String {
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

/// For a module whose action plugin does nothing but run it unless one of some parameters is given: those.
fn left_to_plugin(module: &str) -> Option<&'static [&'static str]> {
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

/// The collection and the rest.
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
