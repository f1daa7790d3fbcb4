//! Evaluates a playbook's templates, conditions and loops with a host's variables. A missing
//! variable is an [`Undefined`] error.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Error, Result, ensure};
use muster_templates::{FileSyntax, Scope};
use muster_values::text::has_tags;
use muster_values::{Map, Undefined, Value, did_you_mean};

use super::HostVars;

impl HostVars {
    /// Templates every text in `value`.
    pub fn render(&self, value: &Value) -> Result<Value> {
        self.expand(value).map_err(|error| self.explain_error(&error))
    }

    /// The value of a Jinja expression, of whatever type it is.
    pub fn expression(&self, text: &str) -> Result<Value> {
        muster_templates::expression(text, &self.scope())
            .map_err(|error| self.explain_error(&error))
    }

    /// Whether a condition, such as a `when`, is true.
    pub fn holds(&self, condition: &Value) -> Result<bool> {
        let Some(text) = condition.as_str() else {
            return Ok(condition.is_null() || condition.is_true());
        };
        let expression = match has_tags(text) {
            true => self.render(condition)?,
            false if text.trim().is_empty() => return Ok(true),
            false => condition.clone(),
        };
        let Some(text) = expression.as_str().filter(|text| !text.trim().is_empty()) else {
            return Ok(expression.is_true());
        };
        ensure!(
            !expression.has_unsafe(),
            "text from a host or a lookup cannot be run as a condition; \
             write the variable without {{{{ }}}}"
        );
        muster_templates::is_true(text, &self.scope()).map_err(|error| self.explain_error(&error))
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
        muster_templates::loop_items(lookup, &terms, folder, &self.scope())
            .map_err(|error| self.explain_error(&error))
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

    fn scope(&self) -> Arc<dyn Scope> {
        Arc::new(self.clone())
    }

    /// Masks the secrets in `error`. If it is about an undefined variable, adds a similar name as a
    /// suggestion.
    fn explain_error(&self, error: &Error) -> Error {
        let mut message = self.inventory().loader().mask(&format!("{error:#}"));
        if !error.is::<Undefined>() {
            return Error::msg(message);
        }
        let missing =
            message.rsplit_once("' is undefined").and_then(|(before, _)| before.rsplit_once('\''));
        if let Some((_, name)) = missing {
            message += &did_you_mean(name, self.variable_names());
        }
        Undefined::new(message).into()
    }
}
