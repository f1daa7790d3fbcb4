//! Chooses the inventory plugin for a source, and runs those that are written in Python.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Context, Result, bail};
use muster_plugins::{Installation, Kind};
use muster_values::text::{has_tags, read_text};
use muster_values::yaml::Node;
use muster_values::{Value, map};

use super::{Reader, constructed, terraform};
use crate::loader::Source;

/// The plugins that muster picks by a source's form, and not by asking each in turn.
const BY_FORM: [&str; 6] = ["host_list", "script", "auto", "yaml", "ini", "toml"];
const TERRAFORM_PROVIDER: &str = "cloud.terraform.terraform_provider";
const TERRAFORM_STATE: &str = "cloud.terraform.terraform_state";

fn short_name(name: &str) -> &str {
    name.trim_start_matches("ansible.builtin.").trim_start_matches("ansible.legacy.")
}

impl Reader {
    /// Reads a source that has the form of `plugin`'s with `read`, unless `enable_plugins` lists
    /// another plugin first that accepts it.
    pub(super) fn read_as(
        &mut self,
        plugin: &str,
        path: &Path,
        read: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let loader = self.graph.loader.clone();
        let Some(enabled) = &loader.settings.enabled_plugins else { return read(self) };
        for name in enabled.iter().map(|name| short_name(name)) {
            if name == plugin {
                return read(self);
            }
            let is_native = BY_FORM.contains(&name)
                || ["constructed", TERRAFORM_PROVIDER, TERRAFORM_STATE].contains(&name);
            // Ansible skips an enabled plugin that is not installed.
            let exists = || loader.plugins.find(Kind::Inventory, name, loader.as_ref());
            if !is_native && exists()?.is_some() && self.try_plugin(name, path, false)? {
                return Ok(());
            }
        }
        bail!("{} needs `{plugin}`, which enable_plugins leaves out", path.display())
    }

    /// Reads a YAML file that names its plugin.
    pub(super) fn plugin_file(
        &mut self,
        path: &Path,
        root: &Node,
        source: &Arc<Source>,
    ) -> Result<()> {
        let loader = self.graph.loader.clone();
        let written = root.value.get("plugin").map(Value::to_string).unwrap_or_default();
        let name = short_name(&written);
        if let Some(enabled) = &loader.settings.enabled_plugins {
            let is_meant = |listed: &String| {
                let listed = short_name(listed);
                [name, "auto"].contains(&listed)
                    || name.rsplit('.').next() == listed.rsplit('.').next()
            };
            if !enabled.iter().any(is_meant) {
                bail!("{} needs `auto` or `{name}`, which enable_plugins leaves out", source.name);
            }
        }
        let is_own = loader.plugins.files(Kind::Inventory).iter().any(|own| own.name == written);
        let read = match name {
            "constructed" if !is_own && !self.needs_cached_facts() => {
                constructed::read(&mut self.graph, root, source, &self.finished)
            }
            TERRAFORM_PROVIDER => terraform::read_projects(&mut self.graph, root, source),
            TERRAFORM_STATE => terraform::read_backend(&mut self.graph, root, source),
            _ => self.run_plugin(&written, path),
        };
        read.with_context(|| source.name.clone())
    }

    /// Ansible's `constructed` also reads the fact cache, which only plays know here.
    fn needs_cached_facts(&self) -> bool {
        let loader = &self.graph.loader;
        let cache = loader.config().text("defaults", "fact_caching", &["ANSIBLE_CACHE_PLUGIN"]);
        if cache.is_none_or(|name| ["", "memory"].contains(&short_name(&name))) {
            return false;
        }
        if Installation::get().is_none() {
            loader.warn("without ansible-core, `constructed` does not see cached facts".into());
        }
        Installation::get().is_some()
    }

    pub(super) fn run_plugin(&mut self, name: &str, path: &Path) -> Result<()> {
        self.try_plugin(name, path, true).map(drop)
    }

    /// Returns false if the plugin declines the source, which is an error if it `is_chosen`.
    fn try_plugin(&mut self, name: &str, path: &Path, is_chosen: bool) -> Result<bool> {
        let loader = self.graph.loader.clone();
        let plugin = loader.plugins.require(Kind::Inventory, name, loader.as_ref())?;
        let arguments = map! {
            "name" => name,
            "source" => path.display().to_string(),
            "is_chosen" => is_chosen,
            "uses_cache" => !loader.refreshes_inventory.load(Ordering::Relaxed),
            "extra_vars" => loader.known_extra_vars.get().cloned().unwrap_or_default(),
            "folder" => std::env::current_dir()?.display().to_string(),
        };
        let mut call = loader.plugins.call(&plugin, loader.as_ref())?;
        call.start("inventory", arguments, &Value::Null);
        let changes = call.finish(|request| match request.name.as_str() {
            "inventory" => Ok(self.graph.for_plugin(&self.finished)),
            _ => request.unexpected(),
        })?;
        let is_from_collection = short_name(name).contains('.');
        let changes =
            if is_from_collection { without_foreign_templates(&changes, path)? } else { changes };
        self.graph.apply_changes(&changes, &Source::named(path.display().to_string()).at(0))?;
        Ok(!changes.is_null())
    }
}

/// Whoever may tag a machine in a cloud must not get to run a template on the controller. So text
/// from a collection's plugin is a template only if the operator's `source` has it.
fn without_foreign_templates(changes: &Value, source: &Path) -> Result<Value> {
    let written = read_text(source).unwrap_or_default();
    changes.map_leaves(&mut |leaf| match leaf {
        Value::Str(text) if has_tags(text) && !written.contains(&**text) => {
            Ok(Value::Unsafe(text.clone()))
        }
        other => Ok(other.clone()),
    })
}
