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
mod type_name;

use anyhow::{Result, bail};

pub(super) use self::type_name::python_type;
use super::call::{self, Arguments, Builtin, Call, builtin, require};
use super::render::Render;
use crate::value::Value;

const TABLES: &[&[Builtin]] = &[
    GENERAL,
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

/// As in Ansible, these filters must be called with their collection's name, because a project's
/// own filter may have the same short name.
const QUALIFIED: &[&[Builtin]] = &[certificates::FILTERS, community::FILTERS];

fn qualified(name: &str) -> Option<&'static Builtin> {
    name.starts_with("community.").then(|| call::find(QUALIFIED, name)).flatten()
}

const GENERAL: &[Builtin] = &[
    builtin("default", "default_value boolean", default).taking_undefined(),
    builtin("d", "default_value boolean", default).taking_undefined(),
    builtin("mandatory", "msg", mandatory).taking_undefined(),
    builtin("ternary", "true_val false_val none_val", ternary).taking_undefined(),
    builtin("bool", "", |call| Ok(boolean(&call.input))),
    builtin("type_debug", "", type_name::type_debug).taking_undefined(),
];

/// These filters only print, count or test their input, so they treat a false inline `if` with no
/// `else` as empty text.
const ACCEPT_BLANK: &str = "string lower upper capitalize title trim replace quote center bool \
    ternary length count list join first last sort unique map select reject selectattr rejectattr";

pub(super) fn apply(
    render: &Render,
    name: &str,
    input: Value,
    arguments: Arguments,
) -> Result<Value> {
    let filter = qualified(name).map_or_else(|| require("filter", TABLES, name), Ok)?;
    let is_empty = input.is_blank() && ACCEPT_BLANK.split(' ').any(|name| name == filter.name);
    filter.call(render, if is_empty { "".into() } else { input }, arguments)
}

fn default(call: &Call<'_>) -> Result<Value> {
    let replaced = call.input.is_undefined() || (call.flag("boolean") && !call.input.is_true());
    Ok(if replaced {
        call.given("default_value").cloned().unwrap_or_else(|| "".into())
    } else {
        call.input.clone()
    })
}

/// The `mandatory` filter. Playbooks test for the words of its message, so the message is
/// Ansible's, including its doubled space.
fn mandatory(call: &Call<'_>) -> Result<Value> {
    let Value::Undefined(missing) = &call.input else { return Ok(call.input.clone()) };
    let name = missing.name().map(|name| format!("'{name}' ")).unwrap_or_default();
    bail!(call.string_or("msg", &format!("Mandatory variable {name} not defined."))?)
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
fn boolean(value: &Value) -> Value {
    match value.as_str() {
        Some(text) => ["yes", "on", "1", "true"].contains(&text.to_lowercase().as_str()).into(),
        None if value.is_null() => Value::Null,
        None => (value.as_float() == Some(1.0)).into(),
    }
}

pub(super) fn has(name: &str) -> bool {
    qualified(name).or_else(|| call::find(TABLES, name)).is_some()
}

pub(super) fn names() -> Vec<&'static str> {
    call::names(&[TABLES, QUALIFIED].concat())
}
