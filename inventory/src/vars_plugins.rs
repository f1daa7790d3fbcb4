//! Which vars plugins a run has. muster implements `host_group_vars`, and the others are Python.

use std::path::Path;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use anyhow::{Result, bail};
use muster_plugins::{Installation, Kind, Plugin, Request};
use muster_values::paths::sorted_names;
use muster_values::yaml::Node;
use muster_values::{Value, lock, map};

use crate::config::Config;
use crate::inventory::graph::Vars;
use crate::inventory::vars_files::{ensure_safe_to_descend, vars_in};
use crate::loader::{Loader, Source};

const FILES: &str = "host_group_vars";
const SOPS: &str = "community.sops.sops";

/// Something that supplies variables for the hosts and groups of a folder.
#[derive(Clone)]
pub(crate) enum Supplier {
    /// The files in `group_vars` and `host_vars`.
    Files,
    /// A Python plugin, by the name under which Ansible loads it.
    Plugin(String),
}

pub(crate) struct VarsPlugins {
    /// What `vars_plugins_enabled` lists.
    enabled: Vec<String>,
    /// The endings of the files that the SOPS plugin decrypts.
    sops_endings: Vec<String>,
    /// The suppliers, with the number of plugin files that the project had when they were listed.
    listed: Mutex<Option<(usize, Arc<[Supplier]>)>>,
}

impl VarsPlugins {
    pub fn read(config: &Config) -> Self {
        let names = config.list("defaults", "vars_plugins_enabled", &["ANSIBLE_VARS_ENABLED"]);
        let variable = "ANSIBLE_VARS_SOPS_PLUGIN_VALID_EXTENSIONS";
        let endings = config.list("community.sops", "valid_extensions", &[variable]);
        let usual_endings = || [".sops.yml", ".sops.yaml", ".sops.json"].map(String::from).into();
        Self {
            enabled: names.unwrap_or_else(|| vec![FILES.into()]),
            sops_endings: endings.unwrap_or_else(usual_endings),
            listed: Mutex::default(),
        }
    }

    /// In rising precedence: the project's plugins that need no enabling, and then the enabled ones.
    pub fn suppliers(&self, loader: &Loader) -> Arc<[Supplier]> {
        let files = loader.plugins.files(Kind::Vars);
        let mut listed = lock(&self.listed);
        if let Some((_, suppliers)) = listed.as_ref().filter(|(count, _)| *count == files.len()) {
            return suppliers.clone();
        }
        let automatic = files.iter().filter(|file| !file.sets("REQUIRES_ENABLED", "True"));
        let mut names = indexmap::IndexSet::<&str>::from_iter(automatic.map(|file| &*file.name));
        names.extend(self.enabled.iter().map(|name| name.trim_start_matches("ansible.legacy.")));
        let is_replaced = files.iter().any(|file| file.name == FILES);
        let supplier = |name: &str| match name.strip_prefix("ansible.builtin.") {
            Some(FILES) => Supplier::Files,
            None if name == FILES && !is_replaced => Supplier::Files,
            _ => Supplier::Plugin(name.into()),
        };
        let suppliers: Arc<[_]> = names.into_iter().map(supplier).collect();
        *listed = Some((files.len(), suppliers.clone()));
        suppliers
    }

    pub fn reads_files(&self) -> bool {
        self.enabled.iter().any(|name| name.rsplit('.').next() == Some(FILES))
    }

    /// Whether the plugin `name` can have anything for `folder`. That is known only of SOPS, which
    /// many projects enable and only some of their inventories use.
    pub fn may_apply(&self, name: &str, folder: &Path) -> Result<bool> {
        Ok(name != SOPS
            || self.has_sops_file(&folder.join("group_vars"), 0)?
            || self.has_sops_file(&folder.join("host_vars"), 0)?)
    }

    fn has_sops_file(&self, folder: &Path, depth: usize) -> Result<bool> {
        if !folder.is_dir() {
            return Ok(false);
        }
        ensure_safe_to_descend(folder, depth)?;
        for name in sorted_names(folder)?.iter().filter(|name| !name.starts_with('.')) {
            if self.is_sops_name(name) || self.has_sops_file(&folder.join(name), depth + 1)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn is_sops_name(&self, name: &str) -> bool {
        self.sops_endings.iter().any(|ending| name.ends_with(ending))
    }

    /// Whether the file is left to the SOPS plugin.
    pub fn is_for_sops(&self, path: &Path) -> bool {
        self.enabled.iter().any(|name| name == SOPS) && self.is_sops_name(&path.to_string_lossy())
    }
}

/// Runs a vars plugin for one host, or for groups.
pub(crate) fn run(
    name: &str,
    folder: &Path,
    entities: Value,
    inventory: &dyn Fn() -> Value,
    loader: &Loader,
) -> Result<Arc<Vars>> {
    // An audit goes on, to report the project's plugin with everything else that is missing.
    let is_own = || loader.plugins.files(Kind::Vars).iter().any(|file| file.name == name);
    if loader.is_for_audit.load(Ordering::Relaxed) && Installation::get().is_none() && is_own() {
        return Ok(Arc::default());
    }
    let plugin: Arc<Plugin> = loader.plugins.require(Kind::Vars, name, loader)?;
    let arguments =
        map! { "name" => name, "folder" => folder.display().to_string(), "entities" => entities };
    let mut call = loader.plugins.call(&plugin, loader)?;
    call.start("vars", arguments, &Value::Null);
    let variables = call.finish(|request: &Request| match request.name.as_str() {
        "inventory" => Ok(inventory()),
        _ => request.unexpected(),
    })?;
    let source = Arc::new(Source { name: plugin.to_string(), encrypted: name == SOPS });
    loader.record_if_encrypted(&variables, &source);
    vars_in(&Node::of(variables, 0), &source)
}

/// Fails if `document` is encrypted with SOPS. Without the plugin, its ciphertext would be used as
/// the variables' values.
pub(crate) fn refuse_sops_content(path: &Path, document: &Value) -> Result<()> {
    let checksum = document.get("sops").and_then(|metadata| metadata.get("mac")?.as_str());
    if checksum.is_some_and(|checksum| checksum.starts_with("ENC[")) {
        bail!(
            "{} is encrypted with SOPS; add {SOPS} to vars_plugins_enabled, and end the file's \
             name in .sops.yml",
            path.display()
        );
    }
    Ok(())
}
