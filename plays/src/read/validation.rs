//! The tasks that check the arguments of a role or a play against its argument spec.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use muster_values::{Map, Release, Value, map};

use super::paths::role_file;
use super::playbook::implicit_tags;
use super::role::RoleUse;
use super::{Place, Reader, read_file};
use crate::model::Task;
use crate::scope::Scope;

impl Reader<'_> {
    /// The task that checks a role's arguments, if it declares any.
    pub(super) fn role_validation(
        &self,
        entry: &RoleUse<'_>,
        meta: Place<'_>,
        scope: &Scope,
    ) -> Result<Option<Arc<Task>>> {
        let specs_file = role_file(&entry.found.path.join("meta"), "argument_specs")
            .map(|file| read_file(self.variables, &file))
            .transpose()?;
        let name = entry.entry_point("tasks").unwrap_or_else(|| "main".into());
        let specs =
            specs_file.as_ref().map_or(meta.value(), |(node, _)| &node.value).get("argument_specs");
        let Some(spec) = specs
            .and_then(|specs| specs.get(&name))
            .filter(|spec| spec.is_true() && entry.flag("rolespec_validate") != Some(false))
        else {
            return Ok(None);
        };
        let description =
            spec.get("short_description").map(|text| format!(" - {text}")).unwrap_or_default();
        let prefix = entry.found.collection.as_ref().map_or(0, |collection| collection.len() + 1);
        let context = map! {
            "type" => "role",
            "name" => entry.found.name.get(prefix..),
            "argument_spec_name" => &name,
            "path" => entry.found.path.display().to_string(),
        };
        let options = spec
            .get("options")
            .filter(|options| !options.is_null())
            .map_or(Map::new().into(), |options| options.clone().into_unsafe());
        let task = map! {
            "name" => format!("Validating arguments against arg spec '{name}'{description}"),
            "validate_argument_spec" => map! {
                "argument_spec" => options,
                "provided_arguments" => entry.parameters.clone(),
                "validate_args_context" => context,
            },
            "tags" => "always",
        };
        self.implicit_task(task, scope, entry.origin).map(Some)
    }

    /// The task that checks a play's variables, if the play has `validate_argspec`.
    pub(super) fn play_validation(
        &self,
        play: Place<'_>,
        scope: &Scope,
    ) -> Result<Option<Arc<Task>>> {
        let Some(keyword) = play.get("validate_argspec") else { return Ok(None) };
        self.require(Release::V2_20, "the keyword validate_argspec", keyword)?;
        let Some(name) = self.spec_name(play, keyword, scope)? else { return Ok(None) };
        let path =
            meta_file(Path::new(&play.source.name)).map_err(|error| keyword.parse_error(error))?;
        let (meta, _) = read_file(self.variables, &path)?;
        let spec = meta.value.get("argument_specs").and_then(|specs| specs.get(&name));
        let options =
            spec.and_then(|spec| spec.get("options")).filter(|found| found.as_map().is_some());
        let options = options.ok_or_else(|| {
            keyword.parse_error(format!(
                "{} has no argument spec named '{name}' with a dictionary of options",
                path.display()
            ))
        })?;
        let context = map! {
            "type" => "play",
            "name" => &name,
            "argument_spec_name" => &name,
            "path" => path.display().to_string(),
        };
        let task = map! {
            "name" => format!("Validating arguments against arg spec {name}"),
            "validate_argument_spec" => map! {
                "argument_spec" => options.clone().into_unsafe(),
                "validate_args_context" => context,
            },
            "tags" => implicit_tags(scope),
        };
        self.implicit_task(task, scope, &play.origin()).map(Some)
    }

    /// The name of the argument spec that `keyword` asks for, if it asks for one.
    fn spec_name(
        &self,
        play: Place<'_>,
        keyword: Place<'_>,
        scope: &Scope,
    ) -> Result<Option<String>> {
        let rendered = self.render_static(keyword.value(), scope, &keyword.origin())?;
        match self.variables.no_host().without_omitted(rendered) {
            None | Some(Value::Bool(false)) => Ok(None),
            Some(Value::Bool(true)) => {
                let name = play.get("name").ok_or_else(|| {
                    keyword.parse_error("validate_argspec: true needs a play that has a name")
                })?;
                Ok(Some(self.render_static(name.value(), scope, &name.origin())?.to_string()))
            }
            Some(name) if name.as_str().is_some() => Ok(name.is_true().then(|| name.to_string())),
            Some(other) => Err(keyword.parse_error(format!(
                "validate_argspec must be a boolean or a name, not {}",
                other.kind()
            ))),
        }
    }
}

/// The file beside a playbook that has its argument specs: `site.meta.yml` for `site.yml`.
fn meta_file(playbook: &Path) -> Result<PathBuf> {
    let has_extension =
        ["yml", "yaml", "json"].iter().any(|known| playbook.extension() == Some(known.as_ref()));
    let name = if has_extension { playbook.file_stem() } else { playbook.file_name() };
    let name = format!("{}.meta", name.unwrap_or_default().to_string_lossy());
    role_file(playbook.parent().unwrap_or(playbook), &name).ok_or_else(|| {
        anyhow::anyhow!("validate_argspec needs the file {name}.yml beside the playbook")
    })
}
