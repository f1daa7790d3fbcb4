//! Roles: their variables, dependencies, handlers and tasks.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use muster_inventory::{Layer, Origin, ParseError};
use muster_values::paths::absolute;
use muster_values::yaml::Node;
use muster_values::{Map, Value, map};

use super::keywords::{COMMON_KEYWORDS, ROLE_KEYWORDS, is_among};
use super::paths::{FoundRole, role_file};
use super::task::MAX_INCLUDE_DEPTH;
use super::{Place, Reader, error_at, read_file};
use crate::model::{Role, Step};
use crate::options::switch;
use crate::scope::Scope;

pub(super) const ROLE_INCLUDE_OPTIONS: &str =
    "tasks_from vars_from defaults_from handlers_from public allow_duplicates rolespec_validate";

/// One use of a role, before its files are read.
pub(super) struct RoleUse<'a> {
    pub found: FoundRole,
    /// The arguments of `include_role` or `import_role`.
    arguments: &'a Value,
    pub parameters: Map,
    entry_vars: Option<Layer>,
    /// The text that distinguishes this use from another of the same role.
    identity: String,
    /// Whether the rest of the play sees the role's variables. `None` for a dependency.
    is_public: Option<bool>,
    pub origin: &'a Origin,
    /// Whether a file that the role lacks fails only the task, and not the whole run.
    is_rescuable: bool,
}

impl RoleUse<'_> {
    pub fn flag(&self, name: &str) -> Option<bool> {
        self.arguments.get(name).and_then(Value::as_flag)
    }

    /// The file that `FOLDER_from` names. `None` means `main`.
    pub fn entry_point(&self, folder: &str) -> Option<String> {
        self.arguments
            .get(&format!("{folder}_from"))
            .filter(|name| !name.is_null())
            .map(ToString::to_string)
    }

    fn file_error(&self, message: String) -> anyhow::Error {
        let error = error_at(self.origin, message);
        if self.is_rescuable { error } else { ParseError::wrap(error) }
    }

    fn fail_if_named(&self, folder: &str) -> Result<()> {
        let Some(name) = self.entry_point(folder) else { return Ok(()) };
        Err(self.file_error(format!("Could not find specified file in role: {folder}/{name}")))
    }

    /// The name of the file to read in `folder`, which must not lead out of it.
    fn file_name(&self, folder: &str) -> Result<String> {
        let name = self.entry_point(folder).unwrap_or_else(|| "main".into());
        let folder = self.found.path.join(folder);
        if !absolute(&folder.join(&name))?.starts_with(&folder) {
            return Err(self.file_error(format!(
                "{name} cannot be read, as it is not inside the expected role path: {}",
                folder.display()
            )));
        }
        Ok(name)
    }

    fn file(&self, folder: &str) -> Result<Option<PathBuf>> {
        let found = role_file(&self.found.path.join(folder), &self.file_name(folder)?);
        if found.is_none() { self.fail_if_named(folder).map(|()| None) } else { Ok(found) }
    }
}

impl Reader<'_> {
    /// Unless `private_role_vars` is set either way, only an included role's variables are private.
    fn is_public_by_default(&self, is_static: bool) -> Result<bool> {
        Ok(switch(self.config(), "private_role_vars")?.map_or(is_static, |is_private| !is_private))
    }

    /// Reads an entry of a play's `roles`, or of a role's `dependencies`.
    pub(super) fn listed_role(
        &self,
        place: Place<'_>,
        outer: &Scope,
        is_dependency: bool,
    ) -> Result<Step> {
        let origin = place.origin();
        let mut written =
            place.value().as_map().cloned().unwrap_or_else(|| map! { "role" => place.value() });
        // A dependency may be written as Galaxy's requirements are.
        let name = ["role", "name", "src"]
            .iter()
            .find_map(|key| written.get(*key))
            .ok_or_else(|| place.parse_error("role definitions must contain a role name"))?;
        let name = self.render_static(name, outer, &origin)?.to_string();
        if place.value().as_str().is_some() && name.contains(',') {
            return Err(place.parse_error(format!("Invalid old style role requirement: {name}")));
        }
        let found = self.find_role(&name, outer).map_err(|error| error_at(&origin, error))?;
        written.retain(|key, _| !is_among(&key.to_string(), &[COMMON_KEYWORDS, ROLE_KEYWORDS]));
        let identity = ["when", "tags", "vars"]
            .map(|key| Value::from(place.value().get(key)).to_string())
            .join(" ");
        let is_public = (!is_dependency).then_some(self.is_public_by_default(true)?);
        let mut scope = self.inherit(outer, place)?;
        // A role's parameter must not act as a keyword, even if tasks have a keyword of that name.
        if let Some(Value::Map(keywords)) = scope.keywords.last_mut() {
            std::sync::Arc::make_mut(keywords).retain(|key, _| !written.contains_key(key));
        }
        self.role(
            RoleUse {
                found,
                arguments: &Value::Null,
                parameters: written,
                entry_vars: place.own_vars()?,
                identity,
                is_public,
                origin: &origin,
                is_rescuable: false,
            },
            scope,
        )
    }

    pub(super) fn included_role(
        &self,
        arguments: &Value,
        is_static: bool,
        outer: &Scope,
        origin: &Origin,
    ) -> Result<Step> {
        let name = Value::from(arguments.get("name").or(arguments.get("role"))).to_string();
        let rescuable = arguments.get("rescuable").and_then(Value::as_flag) != Some(false);
        let found = self.find_role(&name, outer).map_err(|error| error_at(origin, error));
        let found = if rescuable { found? } else { found.map_err(ParseError::wrap)? };
        let is_rescuable = rescuable && self.release().rescues_missing_role_files();
        let mut scope = outer.clone();
        if let Some(parent) = outer.role() {
            let each = |part: fn(&Role) -> String| {
                outer.roles.iter().rev().map(|role| part(role)).collect::<Value>()
            };
            let parents = map! {
                "ansible_parent_role_names" => each(|role| role.name.clone()),
                "ansible_parent_role_paths" => each(|role| role.path.display().to_string()),
            };
            scope.parameters.extend([parent.parameters.clone(), Layer::evaluated(parents)]);
        }
        let own_vars = outer
            .keywords
            .last()
            .filter(|_| is_static)
            .and_then(|keywords| keywords.get("vars"))
            .cloned();
        let given =
            outer.parameters.iter().map(|layer| Value::from(layer.to_map())).chain(own_vars);
        let from = ["tasks_from", "vars_from", "defaults_from", "handlers_from"]
            .map(|key| Value::from(arguments.get(key)));
        let identity = format!("included {}", given.chain(from).collect::<Value>());
        let stated = arguments.get("public").and_then(Value::as_flag);
        let is_public = Some(stated.unwrap_or(self.is_public_by_default(is_static)?));
        self.role(
            RoleUse {
                found,
                arguments,
                parameters: Map::new(),
                entry_vars: None,
                identity,
                is_public,
                origin,
                is_rescuable,
            },
            scope,
        )
    }

    fn role(&self, entry: RoleUse<'_>, mut scope: Scope) -> Result<Step> {
        let path = &entry.found.path;
        let is_own_dependency = entry.is_public.is_none()
            && scope.roles.iter().filter(|role| role.path == *path).count() > 2;
        ensure!(
            !is_own_dependency && scope.roles.len() < MAX_INCLUDE_DEPTH,
            error_at(
                entry.origin,
                format!("the role {} needs itself without end", entry.found.name)
            )
        );
        self.options.library.add_plugins_in(path);
        self.variables.inventory().loader().plugins.add_folder(path);
        let (node, source) = match role_file(&path.join("meta"), "main") {
            Some(file) => read_file(self.variables, &file)?,
            None => (Node::of(Value::Null, 0), entry.origin.source.clone()),
        };
        let meta = Place { node: &node, source: &source };
        let meta_allows_duplicates =
            meta.value().get("allow_duplicates").and_then(Value::as_flag) == Some(true);
        let role = Arc::new(Role {
            name: entry.found.name.clone(),
            collection: entry.found.collection.clone(),
            path: path.clone(),
            key: format!(
                "{} {} {}",
                path.display(),
                Value::from(entry.parameters.clone()),
                entry.identity
            ),
            allows_duplicates: if entry.arguments.is_null() {
                meta_allows_duplicates
            } else {
                entry.flag("allow_duplicates") != Some(false)
            },
            defaults: self.role_vars(&entry, "defaults")?,
            vars: self.role_vars(&entry, "vars")?,
            entry_vars: entry.entry_vars.clone(),
            parameters: Layer::unevaluated(entry.parameters.clone()),
            dependencies: Default::default(),
        });
        if let Some(is_public) = entry.is_public {
            self.play.roles.lock().add(role.clone(), is_public);
        }
        scope.roles.push(role.clone());
        let listed = meta
            .get("collections")
            .map_or(&[][..], |listed| listed.value().one_or_many())
            .iter()
            .map(ToString::to_string);
        scope.collections.splice(0..0, role.collection.clone().into_iter().chain(listed));
        let mut dependencies = Vec::new();
        let entries =
            meta.get("dependencies").map(|list| list.items("dependencies")).transpose()?;
        for place in entries.into_iter().flatten() {
            if let Step::Role { role: needed, .. } =
                dependencies.push_mut(self.listed_role(place, &scope, true)?)
            {
                role.dependencies.lock().push(needed.clone());
            }
        }
        if let Some(file) = entry.file("handlers")? {
            let steps = self.steps_in(&file, &Scope { is_handler: true, ..scope.clone() })?;
            self.handlers.borrow_mut().add(&role.key, &steps);
        }
        let mut tasks = Vec::from_iter(self.role_validation(&entry, meta, &scope)?.map(Step::Task));
        if let Some(file) = entry.file("tasks")? {
            tasks.extend(self.steps_in(&file, &scope)?);
        }
        Ok(Step::Role { role, dependencies, tasks })
    }

    fn role_vars(&self, entry: &RoleUse<'_>, folder: &str) -> Result<Vec<Layer>> {
        let path = entry.found.path.join(folder).join(entry.file_name(folder)?);
        let files = self.variables.inventory().loader().vars_files_at(path)?;
        if files.is_empty() {
            entry.fail_if_named(folder)?;
        }
        let read = |file: &Path| {
            if let Some(known) = self.options.role_files.lock().get(file) {
                return Ok(known.clone());
            }
            let (node, source) = read_file(self.variables, file)?;
            let layer = Layer::of(&node, &source).map_err(ParseError::wrap)?;
            Ok(self.options.role_files.lock().entry(file.into()).or_insert(layer).clone())
        };
        files.iter().map(|file| read(file)).collect()
    }
}
