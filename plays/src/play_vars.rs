//! The variables that a play and its roles add to a host's, in Ansible's order.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use indexmap::IndexSet;
use muster_inventory::{HostVars, Layer, TaskLayers};
use muster_values::paths::expand_path;
use muster_values::text::has_tags;
use muster_values::{Undefined, Value, map};
use parking_lot::Mutex;

use crate::play_roles::PlayRoles;
use crate::scope::Scope;

#[derive(Default)]
pub(crate) struct PlayVars {
    /// The playbook's folder.
    pub folder: PathBuf,
    /// `vars`, and then the answers to `vars_prompt`.
    pub own_vars: Mutex<Vec<Layer>>,
    pub files: Vec<Value>,
    pub roles: Mutex<PlayRoles>,
    pub read_files: Mutex<HashMap<PathBuf, Vec<Layer>>>,
}

/// One task's layers, which all its hosts share unless the names of `vars_files` are templates.
pub(crate) struct PreparedVars {
    layers: Arc<TaskLayers>,
    /// Where among the layers the files go, if each host must find its own.
    files_at: Option<usize>,
}

impl PlayVars {
    /// Builds a task's layers. `lowest` has the lowest precedence, and `magic` the highest.
    pub fn prepare(
        &self,
        scope: &Scope,
        no_host: &HostVars,
        lowest: Option<Layer>,
        magic: Option<Layer>,
    ) -> Result<PreparedVars> {
        let mut layers = TaskLayers {
            fallback: lowest,
            vars: self.own_vars.lock().clone(),
            ..TaskLayers::default()
        };
        let depends_on_host = self
            .files
            .iter()
            .flat_map(Value::one_or_many)
            .any(|name| name.as_str().is_some_and(has_tags));
        let files_at = depends_on_host.then_some(layers.vars.len());
        for names in self.files.iter().filter(|_| !depends_on_host) {
            layers.vars.extend(self.read_first(names, no_host)?);
        }
        let public = self.roles.lock().public().to_vec();
        for role in
            public.iter().flat_map(|role| role.all_dependencies().into_iter().chain([role.clone()]))
        {
            layers.defaults.extend(role.defaults.iter().cloned());
            layers.vars.extend(role.vars.iter().cloned());
        }
        if let Some((role, parents)) = scope.roles.split_last() {
            let needed = role.all_dependencies();
            layers
                .defaults
                .extend(needed.iter().chain(&scope.roles).flat_map(|role| role.defaults.clone()));
            layers.vars.extend(
                parents
                    .iter()
                    .flat_map(|parent| parent.entry_vars.iter().chain(&parent.vars))
                    .cloned(),
            );
            layers.vars.extend(
                needed
                    .iter()
                    .chain([role])
                    .flat_map(|role| &role.vars)
                    .chain(&role.entry_vars)
                    .cloned(),
            );
        }
        layers.vars.extend(scope.vars.iter().cloned());
        layers.parameters = scope
            .roles
            .iter()
            .map(|role| &role.parameters)
            .chain(&scope.parameters)
            .cloned()
            .collect();
        Layer::drop_repeats(&mut layers.defaults);
        Layer::drop_repeats(&mut layers.parameters);
        if files_at.is_none() {
            Layer::drop_repeats(&mut layers.vars);
        }
        layers.magic = magic.into_iter().chain([self.magic(scope)]).collect();
        Ok(PreparedVars { layers: layers.into(), files_at })
    }

    /// The variables for values that are rendered once for all hosts.
    pub fn without_host(&self, scope: &Scope, no_host: &HostVars) -> Result<HostVars> {
        self.prepare(scope, no_host, None, None)?.on(self, no_host)
    }

    fn magic(&self, scope: &Scope) -> Layer {
        let text = |path: &Path| path.display().to_string();
        let folders: IndexSet<_> =
            scope.search_path().iter().chain([&self.folder]).map(|path| text(path)).collect();
        let mut magic = map! { "ansible_search_path" => Value::from_iter(folders) };
        magic.extend(self.roles.lock().magic());
        magic.extend(map! { "environment" => scope.environment.clone() });
        if let Some(role) = scope.role() {
            magic.extend(map! {
                "role_name" => role.short_name(),
                "ansible_role_name" => &role.name,
                "role_path" => text(&role.path),
            });
            magic.extend(map! {
                "role_uuid" => format!("{:p}", *role),
                "ansible_collection_name" => role.collection.clone(),
            });
        }
        Layer::evaluated(magic)
    }

    /// Reads the first of `names` that exists. Like Ansible, it skips a file whose name is not
    /// known yet.
    fn read_first(&self, names: &Value, vars: &HostVars) -> Result<Vec<Layer>> {
        let loader = vars.variables().inventory().loader();
        let names = match vars.render(names) {
            Err(error)
                if error.is::<Undefined>()
                    && !vars.variables().facts_of(vars.name()).contains_key("module_setup") =>
            {
                return Ok(Vec::new());
            }
            names => names.context("vars_files")?,
        };
        let places = names.one_or_many().iter().map(|name| expand_path(&name.to_string()));
        let Some(path) = places
            .flat_map(|name| [self.folder.join("vars").join(&name), self.folder.join(name)])
            .find(|path| path.is_file())
        else {
            if !vars.name().is_empty() || !self.files.iter().any(|name| has_tags(&name.to_string()))
            {
                loader.warn(format!(
                    "vars_files: {names} is not found from {}",
                    self.folder.display()
                ));
            }
            return Ok(Vec::new());
        };
        if let Some(known) = self.read_files.lock().get(&path) {
            return Ok(known.clone());
        }
        let (node, source) = loader.read_yaml(&path).map_err(muster_inventory::ParseError::wrap)?;
        let parts =
            if node.value.as_list().is_some() { node.items() } else { std::slice::from_ref(&node) };
        let layers =
            parts.iter().map(|part| Layer::of(part, &source)).collect::<Result<Vec<_>>>()?;
        self.read_files.lock().insert(path, layers.clone());
        Ok(layers)
    }
}

impl PreparedVars {
    pub fn on(&self, play: &PlayVars, host: &HostVars) -> Result<HostVars> {
        let Some(mut at) = self.files_at else { return Ok(host.in_task(self.layers.clone())) };
        let mut layers = TaskLayers::clone(&self.layers);
        for names in &play.files {
            let read = play.read_first(names, &host.in_task(layers.clone().into()))?;
            let count = read.len();
            layers.vars.splice(at..at, read);
            at += count;
        }
        Ok(host.in_task(layers.into()))
    }
}
