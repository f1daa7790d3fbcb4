//! Everything that a task inherits from its play, roles, blocks and imports, and its own keywords.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use muster_inventory::{HostVars, Layer};
use muster_values::Value;
use serde::de::DeserializeOwned;

use crate::model::Role;

/// In each list the innermost comes last.
#[derive(Clone, Default)]
pub(crate) struct Scope {
    /// Dictionaries, as they were written. The innermost that has a keyword decides it.
    pub keywords: Vec<Value>,
    pub when: Vec<Value>,
    pub tags: Vec<String>,
    pub environment: Vec<Value>,
    pub module_defaults: Vec<(String, Value)>,
    pub collections: Vec<String>,
    pub vars: Vec<Layer>,
    pub parameters: Vec<Layer>,
    pub roles: Vec<Arc<Role>>,
    /// The chain of files that imported or included the task, ending with its own.
    pub files: Vec<PathBuf>,
    /// Tags do not apply to handlers.
    pub is_handler: bool,
    pub is_in_rescue: bool,
    /// The task is inside a block of its own file.
    pub is_in_block: bool,
    /// The collection that the playbook is part of. Short names are looked for there first.
    pub own_collection: Option<String>,
}

impl Scope {
    /// Whether a run may end without any host getting to the task.
    pub fn may_be_skipped(&self, tags: &crate::Tags) -> bool {
        !self.when.is_empty() || self.is_handler || self.is_in_rescue || !tags.select(&self.tags)
    }

    pub fn role(&self) -> Option<&Arc<Role>> {
        self.roles.last()
    }

    /// A keyword's value before templating.
    pub fn written(&self, keyword: &str) -> Option<&Value> {
        self.keywords
            .iter()
            .rev()
            .find_map(|keywords| keywords.get(keyword))
            .filter(|value| !value.is_null())
    }

    /// The conditions of a keyword such as `until`.
    pub fn conditions(&self, keyword: &str) -> &[Value] {
        self.written(keyword).map_or(&[], Value::one_or_many)
    }

    /// A keyword's value after templating. If it is `omit`, the next scope out decides.
    pub fn value(&self, keyword: &str, vars: &HostVars) -> Result<Option<Value>> {
        for written in self.keywords.iter().rev().filter_map(|keywords| keywords.get(keyword)) {
            let rendered =
                vars.render(written).with_context(|| format!("the keyword {keyword}"))?;
            if let Some(value) = vars.without_omitted(rendered) {
                return Ok(Some(value).filter(|value| !value.is_null()));
            }
        }
        Ok(None)
    }

    pub fn get<T: DeserializeOwned>(&self, keyword: &str, vars: &HostVars) -> Result<Option<T>> {
        let value = self.value(keyword, vars)?.filter(|value| value.as_str() != Some(""));
        value
            .map(|value| value.read_as().with_context(|| format!("the keyword {keyword}")))
            .transpose()
    }

    pub fn boolean(&self, keyword: &str, vars: &HostVars) -> Result<Option<bool>> {
        let value = self.value(keyword, vars)?.filter(|value| value.as_str() != Some(""));
        let read = |value: Value| {
            let invalid = || format!("the keyword {keyword} is not a valid boolean");
            value.read_as().with_context(invalid)
        };
        value.map(read).transpose()
    }

    pub fn flag(&self, keyword: &str, vars: &HostVars) -> Result<bool> {
        Ok(self.boolean(keyword, vars)?.unwrap_or(false))
    }

    /// Where a task's relative paths are looked for.
    pub fn search_path(&self) -> Vec<PathBuf> {
        let file_folder = self.files.last().and_then(|file| file.parent()).map(PathBuf::from);
        self.roles.iter().rev().map(|role| role.path.clone()).chain(file_folder).collect()
    }
}
