//! Evaluates a template or an expression that is written as a string, and gives its result a type.

use std::cell::Cell;
use std::sync::Arc;

use anyhow::Result;
use muster_values::limits::ensure_expanded_fits;
use muster_values::text::has_tags;
use muster_values::{Content, Map, Value, literal};

use crate::render::Render;
use crate::{Scope, operators, stack};

thread_local! {
    /// Whether the template being run has read anything unsafe, which makes its result unsafe.
    static TAINTED: Cell<bool> = const { Cell::new(false) };
}

/// Makes the running template's result unsafe if `value` has unsafe text.
pub fn propagate_taint(value: &Value) {
    TAINTED.set(TAINTED.get() || value.has_unsafe());
}

pub(crate) fn is_tainted() -> bool {
    TAINTED.get()
}

fn run(source: &str, scope: &Arc<dyn Scope>) -> Result<(String, Option<Value>)> {
    stack::sized_for(source, || Render::run(source, scope))
}

/// The value of a Jinja expression, which is written without tags.
pub fn expression(text: &str, scope: &Arc<dyn Scope>) -> Result<Value> {
    let source = format!("{{% set value = {text} %}}{{{{ value }}}}");
    let (printed, value) = run(&source, scope)?;
    Ok(value.unwrap_or_else(|| printed.into()).into_unsafe())
}

/// Whether a Jinja expression, which is written without tags, is true.
pub fn is_true(text: &str, scope: &Arc<dyn Scope>) -> Result<bool> {
    // The expression goes through `set`, which accepts an inline `if`; the `if` statement does not.
    let source = format!("{{% set value = {text} %}}{{% if value %}}yes{{% endif %}}");
    Ok(run(&source, scope)?.0 == "yes")
}

/// The value of a template that is written as a YAML or INI string.
pub fn evaluate(source: &str, scope: &Arc<dyn Scope>) -> Result<Value> {
    let outer = TAINTED.replace(false);
    let rendered = run(source, scope);
    let tainted = TAINTED.replace(outer);
    let (mut text, sole_value) = rendered?;
    let native = scope.controller().settings().has_native_types();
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
pub fn resolve(value: &Value) -> Result<Value> {
    if !value.may_have(Content::Unresolved) {
        return Ok(value.clone());
    }
    let mut bytes = 0;
    value.map_leaves(&mut |leaf| match leaf.defined()? {
        Value::Lazy(_) => {
            let resolved = resolve(&Map::clone(&*operators::entries(leaf)?).into())?;
            bytes += resolved.measure()?;
            ensure_expanded_fits(bytes).map(|()| resolved)
        }
        other => Ok(other.clone()),
    })
}

/// Python's `str`.
pub(crate) fn text_of(value: &Value) -> Result<String> {
    if value.is_blank() { Ok(String::new()) } else { resolve(value)?.to_text() }
}
