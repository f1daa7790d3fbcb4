//! Evaluates a playbook's templates and loops with a host's variables. A missing
//! variable is an [`Undefined`] error.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Error, Result};
use muster_templates::{FileSyntax, Scope};
use muster_values::{Map, Release, Undefined, Value, did_you_mean};

use super::HostVars;

impl HostVars {
    /// Templates every text in `value`.
    pub fn render(&self, value: &Value) -> Result<Value> {
        self.finalized(self.expand(value)).map_err(|error| self.explain_error(&error))
    }

    /// The value of a Jinja expression, of whatever type it is.
    pub fn expression(&self, text: &str) -> Result<Value> {
        self.finalized(muster_templates::expression(text, &self.scope()))
            .map_err(|error| self.explain_error(&error))
    }

    /// The items of `with_NAME: terms`. Files are looked for in `folder`.
    pub fn items_of(&self, lookup: &str, terms: &Value, folder: &str) -> Result<Vec<Value>> {
        let terms = match lookup.ends_with("first_found") {
            true => terms.map_leaves(&mut |leaf| match self.expand(leaf) {
                Err(error) if error.is::<Undefined>() => Ok(Value::undefined("")),
                other => other,
            })?,
            false => self.render(terms)?,
        };
        let items = muster_templates::loop_items(lookup, &terms, folder, &self.scope());
        let items = self.finalized(items).map_err(|error| self.explain_error(&error))?;
        Ok(items.one_or_many().to_vec())
    }

    /// Finds the file `name` of a role or play, in the subfolder `folder` or next to that
    /// subfolder.
    pub fn find_file(&self, folder: &str, name: &str) -> Result<PathBuf> {
        muster_templates::find_file(&self.scope(), folder, name)
    }

    /// Renders a template file. `overrides` take precedence over every variable.
    pub fn render_file(&self, path: &Path, syntax: &FileSyntax, overrides: Map) -> Result<String> {
        muster_templates::render_file(path, syntax, overrides, &self.scope())
            .map_err(|error| self.explain_error(&error))
    }

    pub(super) fn scope(&self) -> Arc<dyn Scope> {
        Arc::new(self.clone())
    }

    /// Masks the secrets in `error`. If it is about an undefined variable, adds a similar name as a
    /// suggestion.
    pub(super) fn explain_error(&self, error: &Error) -> Error {
        let mut message = self.inventory().loader().mask(&format!("{error:#}"));
        if !error.is::<Undefined>() {
            return Error::msg(message);
        }
        let missing =
            message.rsplit_once("' is undefined").and_then(|(before, _)| before.rsplit_once('\''));
        match missing {
            Some((_, "_task")) if !self.release().has_unified_results() => {
                let advice = self.release().advice(Release::V2_21);
                message += &format!("; it needs ansible-core 2.21, but {advice}");
            }
            Some((_, name)) => message += &did_you_mean(name, self.variable_names()),
            None => {}
        }
        Undefined::new(message).into()
    }
}
