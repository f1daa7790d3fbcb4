//! Filters, in tables by subject. Adding one is one line in its table.

mod certificates;
mod combinations;
mod community;
mod encoding;
mod layout;
pub(super) mod lists;
pub(super) mod maps;
pub(super) mod network;
mod numbers;
pub(super) mod paths;
pub(super) mod patterns;
pub(super) mod secrets;
pub(super) mod text;

use anyhow::{Result, bail};

use super::call::{self, Arguments, Builtin, Call, builtin, require};
use super::render::Render;
use crate::value::Value;

const TABLES: &[&[Builtin]] = &[
    CHOICES,
    text::FILTERS,
    numbers::FILTERS,
    lists::FILTERS,
    maps::FILTERS,
    patterns::FILTERS,
    encoding::FILTERS,
    paths::FILTERS,
    network::FILTERS,
    combinations::FILTERS,
    layout::FILTERS,
    secrets::FILTERS,
    super::dates::FILTERS,
];

/// As in Ansible these need their collection's name, since a project's own filter may have the short one.
const QUALIFIED: &[&[Builtin]] = &[certificates::FILTERS, community::FILTERS];

fn qualified(name: &str) -> Option<&'static Builtin> {
    name.starts_with("community.").then(|| call::find(QUALIFIED, name)).flatten()
}

const CHOICES: &[Builtin] = &[
    builtin("default", "default_value boolean", default).taking_undefined(),
    builtin("d", "default_value boolean", default).taking_undefined(),
    builtin("mandatory", "msg", mandatory).taking_undefined(),
    builtin("ternary", "true_val false_val none_val", ternary).taking_undefined(),
    builtin("bool", "", |call| Ok(boolean(&call.input))),
    builtin("type_debug", "", |call| Ok(python_type(&call.input).into())).taking_undefined(),
];

pub(super) fn apply(
    render: &Render,
    name: &str,
    input: Value,
    arguments: Arguments,
) -> Result<Value> {
    qualified(name)
        .map_or_else(|| require("filter", TABLES, name), Ok)?
        .call(render, input, arguments)
}

fn default(call: &Call<'_>) -> Result<Value> {
    let replaced = call.input.is_undefined() || (call.flag("boolean") && !call.input.is_true());
    Ok(if replaced {
        call.given("default_value").cloned().unwrap_or_else(|| "".into())
    } else {
        call.input.clone()
    })
}

fn mandatory(call: &Call<'_>) -> Result<Value> {
    match &call.input {
        Value::Undefined(missing) => bail!(call.string_or("msg", &missing.reason)?),
        value => Ok(value.clone()),
    }
}

fn ternary(call: &Call<'_>) -> Result<Value> {
    let branch = match call.input.defined()? {
        Value::Null if call.optional("none_val").is_some() => "none_val",
        value if value.is_true() => "true_val",
        _ => "false_val",
    };
    call.required(branch).cloned()
}

/// Stricter than a boolean argument: `y` and `t` are false here.
fn boolean(value: &Value) -> Value {
    match value.as_str() {
        Some(text) => ["yes", "on", "1", "true"].contains(&text.to_lowercase().as_str()).into(),
        None if value.is_null() => Value::Null,
        None => (value.as_float() == Some(1.0)).into(),
    }
}

pub(super) fn python_type(value: &Value) -> &'static str {
    match value {
        Value::Null => "NoneType",
        Value::Bool(_) => "bool",
        Value::Int(_) => "int",
        Value::Float(_) => "float",
        Value::Str(_) | Value::Unsafe(_) | Value::Verbatim(_) | Value::Vault(_) => "str",
        Value::Timestamp(text) if text.contains(':') => "datetime",
        Value::Timestamp(_) => "date",
        Value::Duration(_) => "timedelta",
        Value::List(_) => "list",
        Value::Tuple(_) => "tuple",
        Value::Map(_) | Value::Lazy(_) => "dict",
        Value::Undefined(_) => "AnsibleUndefined",
    }
}

pub(super) fn has(name: &str) -> bool {
    qualified(name).or_else(|| call::find(TABLES, name)).is_some()
}

pub(super) fn names() -> Vec<&'static str> {
    call::names(&[TABLES, QUALIFIED].concat())
}
