//! Filters, in tables by subject. Adding one is one line in its table.

pub(crate) mod certificates;
pub(crate) mod combinations;
pub(crate) mod community;
pub(crate) mod encoding;
pub(crate) mod layout;
pub(crate) mod lists;
pub(crate) mod maps;
pub(crate) mod network;
pub(crate) mod numbers;
pub(crate) mod paths;
pub(crate) mod patterns;
pub(crate) mod secrets;
pub(crate) mod text;
mod type_name;

use anyhow::Result;
use muster_values::Value;

pub(crate) use self::type_name::python_type;
use crate::call::{Arguments, Builtin, Call, builtin};
use crate::phrase::phrase;
use crate::plugins;
use crate::registry::{self, Found, Kind};
use crate::render::Render;

pub(crate) const GENERAL: &[Builtin] = &[
    builtin("default", "default_value boolean", default).taking_markers(),
    builtin("d", "default_value boolean", default).taking_markers(),
    builtin("mandatory", "msg", mandatory).taking_markers(),
    builtin("ternary", "true_val false_val none_val", ternary).taking_markers().taking_blank(),
    builtin("bool", "", |call| Ok(boolean(call))).taking_blank(),
    builtin("type_debug", "", type_name::type_debug).taking_markers(),
];

pub(crate) fn apply(
    render: &Render,
    name: &str,
    input: Value,
    arguments: Arguments,
) -> Result<Value> {
    let filter = match registry::resolve(render.scope.controller(), Kind::Filter, name)? {
        Found::Builtin(filter) => filter,
        Found::Plugin(plugin) => return plugins::apply(render, &plugin, input, arguments),
    };
    let is_empty = input.is_blank() && filter.takes_blank;
    let result = filter.apply(render, if is_empty { "".into() } else { input }, arguments)?;
    // A range that a filter passes on becomes a list.
    Ok(if result.is_range() { result.one_or_many().iter().collect() } else { result })
}

fn default(call: &Call<'_>) -> Result<Value> {
    let is_missing = match &call.input {
        blank if blank.is_blank() => !call.release().evaluates_lazily(),
        input => input.is_undefined(),
    };
    if is_missing || (call.flag("boolean") && !call.input.truth()?) {
        return Ok(call.given("default_value").cloned().unwrap_or_else(|| "".into()));
    }
    Ok(call.input.clone())
}

fn mandatory(call: &Call<'_>) -> Result<Value> {
    let missing = match &call.input {
        Value::Undefined(missing) if call.input.is_undefined() => missing,
        other => return Ok(other.clone()),
    };
    let name = missing.name().map(|name| format!("'{name}' ")).unwrap_or_default();
    let space = if call.release().doubles_space_in_mandatory() { " " } else { "" };
    let message = format!("Mandatory variable {name}{space}not defined.");
    Err(phrase!("{}", call.string_or("msg", &message)?))
}

fn ternary(call: &Call<'_>) -> Result<Value> {
    let branch = match call.input.defined()? {
        Value::Null if call.optional("none_val").is_some() => "none_val",
        value if value.is_true() => "true_val",
        _ => "false_val",
    };
    call.required(branch).cloned()
}

/// The `bool` filter. It is stricter than a boolean argument: `y` and `t` are false here.
fn boolean(call: &Call<'_>) -> Value {
    let value = &call.input;
    match value.as_str() {
        Some(text) => ["yes", "on", "1", "true"].contains(&text.to_lowercase().as_str()).into(),
        None if value.is_null() && !call.release().has_consistent_filter_types() => Value::Null,
        None => (value.as_float() == Some(1.0)).into(),
    }
}
