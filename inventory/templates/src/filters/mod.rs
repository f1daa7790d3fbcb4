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

use anyhow::{Result, bail};
use muster_values::Value;

pub(crate) use self::type_name::python_type;
use crate::call::{Arguments, Builtin, Call, builtin};
use crate::registry::{self, Kind};
use crate::render::Render;

pub(crate) const GENERAL: &[Builtin] = &[
    builtin("default", "default_value boolean", default).taking_undefined(),
    builtin("d", "default_value boolean", default).taking_undefined(),
    builtin("mandatory", "msg", mandatory).taking_undefined(),
    builtin("ternary", "true_val false_val none_val", ternary).taking_undefined().taking_blank(),
    builtin("bool", "", |call| Ok(boolean(&call.input))).taking_blank(),
    builtin("type_debug", "", type_name::type_debug).taking_undefined(),
];

pub(crate) fn apply(
    render: &Render,
    name: &str,
    input: Value,
    arguments: Arguments,
) -> Result<Value> {
    let filter = registry::require(Kind::Filter, name)?;
    let is_empty = input.is_blank() && filter.takes_blank;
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
