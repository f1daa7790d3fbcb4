//! Evaluates a template or an expression that is written as a string, and gives its result a type.

use std::cell::Cell;
use std::sync::Arc;

use anyhow::Result;
use muster_values::limits::ensure_expanded_fits;
use muster_values::text::has_tags;
use muster_values::{Content, Map, Value, literal};

use crate::render::{Purpose, Render};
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

fn run(source: &str, scope: &Arc<dyn Scope>, purpose: Purpose) -> Result<(String, Option<Value>)> {
    stack::sized_for(source, || Render::run(source, scope, purpose))
}

/// Like [`run`], but unsafe text that an earlier template on this thread read does not count. Also
/// returns whether this template read any.
fn run_untainted(
    source: &str,
    scope: &Arc<dyn Scope>,
    purpose: Purpose,
) -> Result<((String, Option<Value>), bool)> {
    let outer = TAINTED.replace(false);
    let rendered = run(source, scope, purpose);
    let tainted = TAINTED.replace(outer);
    Ok((rendered?, tainted))
}

/// The value of a Jinja expression, which is written without tags.
pub fn expression(text: &str, scope: &Arc<dyn Scope>) -> Result<Value> {
    Ok(value_of(text, scope, Purpose::Value)?.into_unsafe())
}

/// Like [`expression`], but a string in it that has tags is evaluated as a template.
pub fn condition(text: &str, scope: &Arc<dyn Scope>) -> Result<Value> {
    value_of(text, scope, Purpose::Condition)
}

fn value_of(expression: &str, scope: &Arc<dyn Scope>, purpose: Purpose) -> Result<Value> {
    let source = format!("{{% set value = {expression} %}}{{{{ value }}}}");
    let ((printed, value), _) = run_untainted(&source, scope, purpose)?;
    Ok(value.unwrap_or_else(|| printed.into()))
}

/// Whether a Jinja expression, which is written without tags, is true.
pub fn is_true(text: &str, scope: &Arc<dyn Scope>) -> Result<bool> {
    // The expression goes through `set`, which accepts an inline `if`; the `if` statement does not.
    let source = format!("{{% set value = {text} %}}{{% if value %}}yes{{% endif %}}");
    let ((printed, _), _) = run_untainted(&source, scope, Purpose::Value)?;
    Ok(printed == "yes")
}

/// The value of a template that is written as a YAML or INI string.
pub fn evaluate(source: &str, scope: &Arc<dyn Scope>) -> Result<Value> {
    let ((text, sole_value), tainted) = run_untainted(source, scope, Purpose::Value)?;
    let value = if scope.controller().settings().release().has_typed_templates() {
        with_final_newlines(sole_value.unwrap_or_else(|| text.into()), source, "\n")
    } else {
        guess_type(text, sole_value, source, scope)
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

/// Gives text the line endings that `source` ends in, since Jinja drops one of them.
pub(crate) fn with_final_newlines(value: Value, source: &str, newline: &str) -> Value {
    let count = |text: &str| text.len() - text.trim_end_matches('\n').len();
    let Some(text) = value.as_str().filter(|text| count(text) < count(source)) else {
        return value;
    };
    let completed = [text, &newline.repeat(count(source) - count(text))].concat();
    match value {
        Value::Unsafe(_) | Value::Verbatim(_) => Value::Unsafe(completed.into()),
        _ => completed.into(),
    }
}

/// The type of a result in a release whose templates give text. `sole_value` is the template's only
/// output, if it had just one.
fn guess_type(
    text: String,
    sole_value: Option<Value>,
    source: &str,
    scope: &Arc<dyn Scope>,
) -> Value {
    let native = scope.controller().settings().has_native_types();
    match sole_value {
        Some(value @ (Value::List(_) | Value::Map(_))) => value,
        Some(text @ Value::Verbatim(_)) => with_final_newlines(text, source, "\n"),
        Some(value) if value.as_str().is_none() && (native || is_bare_variable(source, scope)) => {
            value
        }
        // Ansible finds a result's type by reading its text back.
        sole_value => {
            let parsed = if native { literal::python(&text) } else { data_in_text(&text) };
            parsed.filter(|value| value.as_str().is_none()).unwrap_or_else(|| {
                // Reuse the original string if the text is unchanged, because `type_debug`
                // identifies a string by its address.
                let is_same = |value: &Value| matches!(value, Value::Str(sole) if **sole == *text);
                let value = sole_value.filter(is_same).unwrap_or_else(|| text.into());
                with_final_newlines(value, source, "\n")
            })
        }
    }
}

/// The list, dictionary or boolean that a release without typed templates takes `text` for.
pub(crate) fn data_in_text(text: &str) -> Option<Value> {
    let is_data = text.starts_with(['[', '{']) || ["True", "False"].contains(&text);
    is_data.then(|| literal::python_or_json(text)).flatten()
}

/// Whether `source` is just `{{ name }}`, for a variable that is not written as text. Such a
/// template keeps a number or null as it is, where any other template gives text.
pub(crate) fn is_bare_variable(source: &str, scope: &Arc<dyn Scope>) -> bool {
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
