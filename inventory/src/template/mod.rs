//! Jinja as ansible-core 2.18 has it.
//!
//! minijinja parses templates and runs their statements. Its operators, filters and undefined
//! values differ from Python's, so `rewrite` turns every use of them into a call to one of our
//! helpers, and `bridge` converts values in both directions.

mod bridge;
mod budget;
mod call;
mod dates;
mod files;
mod filters;
mod functions;
mod lookups;
mod methods;
mod operators;
mod predicates;
mod prepare;
mod random;
mod render;
mod rewrite;
mod stack;
mod uses;
mod version;

use std::cell::Cell;
use std::sync::Arc;

use anyhow::Result;

pub use self::files::FileSyntax;
pub(crate) use self::files::{find_file, render_file};
pub use self::filters::secrets::hash_password;
pub(crate) use self::lookups::loop_items;
pub use self::random::Random;
use self::render::Render;
pub use self::uses::{Replacement, Use, uses_in_file, uses_in_text};
use crate::inventory::Inventory;
use crate::value::{Content, Map, Value, literal};

/// The variables and inventory that a template can read.
pub(crate) trait Scope: Send + Sync {
    /// Returns a variable with its own templates evaluated, or `None` if it is not set.
    fn variable(&self, name: &str) -> Result<Option<Value>>;
    /// Whether a variable is written as text, as opposed to a number, a list and so on.
    fn is_written_as_text(&self, name: &str) -> bool;
    fn variable_names(&self) -> Vec<String>;
    /// Returns this scope with `overrides` taking precedence over every variable.
    fn with(&self, overrides: Map) -> Arc<dyn Scope>;
    /// Like `with`, for values that are templated when they are read.
    fn with_unevaluated(&self, overrides: Map) -> Arc<dyn Scope>;
    fn inventory(&self) -> &Inventory;
    /// Whether all tags in `text` come from templates that `hostvars` returned unevaluated.
    fn is_postponed(&self, text: &str) -> bool;
    /// Records that the template may give a different result next time, even with the same
    /// variables.
    fn mark_volatile(&self) {}
}

thread_local! {
    /// Whether the template being run has read anything unsafe, which makes its result unsafe.
    static TAINTED: Cell<bool> = const { Cell::new(false) };
}

pub(crate) fn propagate_taint(value: &Value) {
    TAINTED.set(TAINTED.get() || value.has_unsafe());
}

fn is_tainted() -> bool {
    TAINTED.get()
}

/// The names of all filters, tests and lookups.
pub fn template_names() -> [Vec<&'static str>; 3] {
    [filters::names(), predicates::names(), lookups::names()]
}

fn run(source: &str, scope: &Arc<dyn Scope>) -> Result<(String, Option<Value>)> {
    stack::sized_for(source, || Render::run(source, scope))
}

pub(crate) fn expression(text: &str, scope: &Arc<dyn Scope>) -> Result<Value> {
    let source = format!("{{% set value = {text} %}}{{{{ value }}}}");
    let (printed, value) = run(&source, scope)?;
    Ok(value.unwrap_or_else(|| printed.into()).into_unsafe())
}

pub(crate) fn is_true(text: &str, scope: &Arc<dyn Scope>) -> Result<bool> {
    // The expression goes through `set`, which accepts an inline `if`; the `if` statement does not.
    let source = format!("{{% set value = {text} %}}{{% if value %}}yes{{% endif %}}");
    Ok(run(&source, scope)?.0 == "yes")
}

pub fn has_tags(text: &str) -> bool {
    text.match_indices('{').any(|(at, _)| text[at + 1..].starts_with(['{', '%', '#']))
}

/// The value of a template that is written as a YAML or INI string.
pub(crate) fn evaluate(source: &str, scope: &Arc<dyn Scope>) -> Result<Value> {
    let outer = TAINTED.replace(false);
    let rendered = run(source, scope);
    let tainted = TAINTED.replace(outer);
    let (mut text, sole_value) = rendered?;
    let native = scope.inventory().loader().settings.native_templates;
    let value = match sole_value {
        Some(value @ (Value::List(_) | Value::Map(_) | Value::Verbatim(_))) => value,
        Some(value) if value.as_str().is_none() && (native || is_bare_variable(source, scope)) => {
            value
        }
        // Ansible finds a result's type by reading its text back.
        sole_value => {
            let typed = native || text.starts_with(['[', '{']) || text == "True" || text == "False";
            let read = if native { literal::python } else { literal::python_or_json };
            typed
                .then(|| read(&text))
                .flatten()
                .filter(|value| value.as_str().is_none())
                .unwrap_or_else(|| {
                    let newlines = |text: &str| text.len() - text.trim_end_matches('\n').len();
                    text.push_str(&"\n".repeat(newlines(source).saturating_sub(newlines(&text))));
                    // Reuse the original string if the text is unchanged, because `type_debug`
                    // identifies a string by its address.
                    let is_same =
                        |value: &Value| matches!(value, Value::Str(sole) if **sole == *text);
                    sole_value.filter(is_same).unwrap_or_else(|| text.into())
                })
        }
    };
    if !value.may_have(if tainted { Content::PlainText } else { Content::Template }) {
        return Ok(value);
    }
    // A result is final. Tags in it came from data and must never be run, unless `hostvars`
    // postponed them.
    let is_data = |text: &str| has_tags(text) && !scope.is_postponed(text);
    value.map_leaves(&mut |leaf| match leaf {
        Value::Str(text) if tainted || is_data(text) => Ok(Value::Unsafe(text.clone())),
        other => Ok(other.clone()),
    })
}

/// Whether `source` is just `{{ name }}`, for a variable that is not written as text. Such a
/// template keeps a number or null as it is, where any other template gives text.
fn is_bare_variable(source: &str, scope: &Arc<dyn Scope>) -> bool {
    let inside = source
        .strip_suffix('\n')
        .unwrap_or(source)
        .strip_prefix("{{")
        .and_then(|rest| rest.strip_suffix("}}"));
    inside.map(str::trim).is_some_and(|name| {
        !name.starts_with(|c: char| c.is_ascii_digit())
            && !matches!(name, "none" | "None")
            && name.chars().all(|c| c.is_alphanumeric() || c == '_')
            && !scope.is_written_as_text(name)
    })
}

/// Turns `value` into plain data: lazy maps are computed, and anything undefined at any depth is an
/// error.
pub(crate) fn resolve(value: &Value) -> Result<Value> {
    if !value.may_have(Content::Unresolved) {
        return Ok(value.clone());
    }
    let mut bytes = 0;
    value.map_leaves(&mut |leaf| match leaf.defined()? {
        Value::Lazy(_) => {
            let resolved = resolve(&Map::clone(&*operators::entries(leaf)?).into())?;
            bytes += resolved.measure()?;
            crate::limits::ensure_expanded_fits(bytes).map(|()| resolved)
        }
        other => Ok(other.clone()),
    })
}

/// Python's `str`.
fn text_of(value: &Value) -> Result<String> {
    if value.is_blank() { Ok(String::new()) } else { resolve(value)?.to_text() }
}

#[cfg(test)]
mod limit_tests;
#[cfg(test)]
mod tests;
