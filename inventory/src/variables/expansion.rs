//! Runs the templates in a variable, and names the variable in their errors.

use std::cell::RefCell;
use std::sync::Arc;

use anyhow::{Error, Result, anyhow, ensure};
use muster_templates::{Scope, entry_path};
use muster_values::text::has_tags;
use muster_values::{Content, Map, Release, Undefined, Value, limits};

use super::HostVars;

thread_local! {
    /// The hosts and variables being evaluated, outermost first. Evaluation never leaves its
    /// thread.
    static EVALUATING: RefCell<Vec<(String, String)>> = const { RefCell::new(Vec::new()) };
}

impl HostVars {
    /// Templates every text in `value`. The result may hold undefined values.
    pub(super) fn expand(&self, value: &Value) -> Result<Value> {
        self.expand_leaves(value, &self.scope(), Err)
    }

    /// Makes an expanded value plain data, if the release has not done so for each template.
    pub(super) fn finalized(&self, expanded: Result<Value>) -> Result<Value> {
        if !self.release().has_typed_templates() {
            return expanded;
        }
        muster_templates::finalize(&expanded?, self.omit())
    }

    /// Templates `written`, which is the variable or entry at `path`. If the release evaluates
    /// lazily, a part that fails becomes a marker, and leaves the other parts usable.
    pub(super) fn expand_variable(
        &self,
        path: &str,
        written: &Value,
        scope: &Arc<dyn Scope>,
    ) -> Result<Value> {
        if !self.release().evaluates_lazily() {
            return self.expand_leaves(written, scope, Err);
        }
        let as_marker = |error: Error| Ok(self.marker_for(path, &error));
        let value = self.expand_leaves(written, scope, as_marker)?;
        if !value.may_have(Content::Unresolved) || !self.is_encrypted(path) {
            return Ok(value);
        }
        // A marker that a template put into a list has a reason that may quote the encrypted file.
        value.map_leaves(&mut |leaf| leaf.defined().cloned().or_else(as_marker))
    }

    fn expand_leaves(
        &self,
        value: &Value,
        scope: &Arc<dyn Scope>,
        on_error: impl Fn(Error) -> Result<Value>,
    ) -> Result<Value> {
        if value.is_container() && !value.may_have(Content::Template) {
            return Ok(value.clone());
        }
        let mut bytes = 0;
        let expanded = value.map_leaves(&mut |leaf| {
            let expanded = match leaf {
                Value::Str(text) if has_tags(text) => muster_templates::evaluate(text, scope),
                Value::Vault(encrypted) => self.inventory().loader().decrypt_value(encrypted),
                other => return Ok(other.clone()),
            };
            let expanded = expanded.or_else(&on_error)?;
            bytes += expanded.measure()?;
            limits::ensure_expanded_fits(bytes).map(|()| expanded)
        })?;
        expanded.measure()?;
        Ok(expanded)
    }

    /// Evaluates the variable or entry at `path`, and keeps its value. One that needs something
    /// undefined is itself undefined, so that `default` applies to it.
    pub(super) fn evaluate(&self, path: &str, written: &Value) -> Result<Value> {
        let cache = &self.variables.0.run_state.cache;
        let result = match Evaluating::enter(self.name(), path) {
            Ok(Some(_guard)) => cache.expand(self, path, written),
            Ok(None) => return self.evaluate_again(path, written),
            Err(error) => Err(error),
        };
        let value = result.unwrap_or_else(|error| self.marker_for(path, &error));
        if value.is_marker() && !value.is_undefined() && !self.release().evaluates_lazily() {
            value.defined()?;
        }
        Ok(self.keep_evaluated(path, value))
    }

    /// The value of a variable for one of its own templates. With lazy evaluation, those can read
    /// the variable's other entries.
    fn evaluate_again(&self, path: &str, written: &Value) -> Result<Value> {
        let release = self.release();
        let entry = |key: &Value, part: &Value| self.entry(&entry_path(path, key), part);
        let hint = match written {
            Value::Map(map) if release.evaluates_lazily() => {
                let entries = map.iter().map(|(key, part)| (key.clone(), entry(key, part)));
                return Ok(entries.collect::<Map>().into());
            }
            Value::List(items) if release.evaluates_lazily() => {
                return Ok(items
                    .iter()
                    .zip(0_usize..)
                    .map(|(part, at)| entry(&at.into(), part))
                    .collect());
            }
            Value::Map(_) | Value::List(_) => format!(
                " (an entry can read another since ansible-core 2.19, but {})",
                release.advice(Release::V2_19)
            ),
            _ => String::new(),
        };
        let marker = self.marker_for(path, &anyhow!("it is defined in terms of itself{hint}"));
        if release.evaluates_lazily() { Ok(marker) } else { marker.defined().cloned() }
    }

    fn is_encrypted(&self, path: &str) -> bool {
        self.origin_of_path(path).is_some_and(|origin| origin.source.encrypted)
    }

    /// A marker for the failure of the template at `path`.
    fn marker_for(&self, path: &str, error: &Error) -> Value {
        // The error from an encrypted file is hidden. Otherwise a password that happens to contain
        // `{{` would be quoted as an undefined name or in a syntax error.
        let reason = match self.is_encrypted(path) {
            true => {
                "its template fails; the reason is not shown because the file is encrypted".into()
            }
            false => format!("{error:#}"),
        };
        let message = format!("{}: {reason}", self.describe(path));
        let Some(undefined) = error.downcast_ref::<Undefined>() else {
            return Value::marker_for(&Error::msg(message));
        };
        let names_cause = self.release().evaluates_lazily() && !self.is_encrypted(path);
        Value::undefined_name(undefined.name().filter(|_| names_cause).unwrap_or(path), message)
    }
}

/// Marks a variable as being evaluated until dropped.
struct Evaluating;

impl Evaluating {
    /// Returns `None` if the variable is being evaluated already.
    fn enter(host: &str, path: &str) -> Result<Option<Self>> {
        EVALUATING.with_borrow_mut(|stack| {
            let entry = (host.to_owned(), path.to_owned());
            if stack.contains(&entry) {
                return Ok(None);
            }
            ensure!(
                stack.len() < limits::NESTING,
                "variables refer to each other more than {} levels deep",
                limits::NESTING
            );
            stack.push(entry);
            Ok(Some(Self))
        })
    }
}

impl Drop for Evaluating {
    fn drop(&mut self) {
        EVALUATING.with_borrow_mut(Vec::pop);
    }
}
