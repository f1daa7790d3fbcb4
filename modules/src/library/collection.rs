//! A collection, or ansible-core itself: its plugins, and its redirects for names that have moved.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::Result;
use muster_inventory::{Value, parse_yaml, read_text};

use super::modules_in;

pub(crate) struct Collection {
    pub folder: PathBuf,
    is_core: bool,
    runtime: OnceLock<Value>,
}

impl Collection {
    pub fn new(folder: PathBuf, is_core: bool) -> Self {
        Self { folder, is_core, runtime: OnceLock::new() }
    }

    /// The folder of `modules` or `module_utils`.
    pub fn plugins(&self, kind: &str) -> PathBuf {
        self.folder.join(if self.is_core { "" } else { "plugins" }).join(kind)
    }

    /// The file of the module `name`. Dots in `name` separate the subfolders that the module is in.
    pub fn module(&self, name: &str) -> Option<PathBuf> {
        let path = self.plugins("modules").join(name.replace('.', "/"));
        let python_file = path.with_extension("py");
        let stem = path.file_name()?.to_str()?;
        // The Python file beside a module for Windows holds only its documentation.
        let found =
            [path.with_extension("ps1"), python_file].into_iter().find(|path| path.is_file());
        found.or_else(|| {
            modules_in(path.parent()?, 0)
                .into_iter()
                .find(|(module_name, _)| module_name == stem)
                .map(|(_, path)| path)
        })
    }

    /// The file of the collection's own action plugin `name`.
    pub fn action(&self, name: &str) -> Option<PathBuf> {
        let plugin = self.folder.join(format!("plugins/action/{}.py", name.replace('.', "/")));
        plugin.is_file().then_some(plugin)
    }

    /// The name of another action plugin that runs the module `name`.
    pub fn routed_action(&self, name: &str) -> Result<Option<&str>> {
        let of_module = self.route("modules", name)?.and_then(|route| route.get("action_plugin"));
        Ok(of_module.and_then(Value::as_str).or(self.redirect("action", name)?))
    }

    pub fn route(&self, kind: &str, name: &str) -> Result<Option<&Value>> {
        let routing = self.runtime()?.get("plugin_routing");
        Ok(routing.and_then(|routing| routing.get(kind)?.get(name)))
    }

    pub fn redirect(&self, kind: &str, name: &str) -> Result<Option<&str>> {
        Ok(self.route(kind, name)?.and_then(|route| route.get("redirect")?.as_str()))
    }

    /// The entries of a group that `module_defaults` may name.
    pub fn group(&self, name: &str) -> Result<Option<&[Value]>> {
        let groups = self.runtime()?.get("action_groups");
        Ok(groups.and_then(|groups| groups.get(name)).map(Value::one_or_many))
    }

    fn runtime_file(&self) -> PathBuf {
        self.folder.join(if self.is_core {
            "config/ansible_builtin_runtime.yml"
        } else {
            "meta/runtime.yml"
        })
    }

    fn runtime(&self) -> Result<&Value> {
        if let Some(known) = self.runtime.get() {
            return Ok(known);
        }
        let read = |path: &Path| {
            anyhow::Ok(parse_yaml(&read_text(path)?, &path.display().to_string())?.value)
        };
        let path = self.runtime_file();
        let value = if path.is_file() { read(&path)? } else { Value::Null };
        Ok(self.runtime.get_or_init(|| value))
    }
}
