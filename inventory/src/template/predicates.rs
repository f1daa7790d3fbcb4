//! Jinja's and Ansible's tests, as in `x is defined`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::call::{Arguments, Builtin, Call, builtin, find};
use super::filters::{network, patterns};
use super::render::Render;
use super::{operators, version};
use crate::value::Value;

const TESTS: &[Builtin] = &[
    builtin("defined", "", |call| Ok((!call.input.is_undefined()).into())).taking_undefined(),
    builtin("undefined", "", |call| Ok(call.input.is_undefined().into())).taking_undefined(),
    builtin("none", "", |call| Ok(call.input.is_null().into())).taking_undefined(),
    builtin("boolean", "", |call| Ok(matches!(call.input, Value::Bool(_)).into()))
        .taking_undefined(),
    builtin("true", "", |call| Ok(matches!(call.input, Value::Bool(true)).into()))
        .taking_undefined(),
    builtin("false", "", |call| Ok(matches!(call.input, Value::Bool(false)).into()))
        .taking_undefined(),
    builtin("integer", "", |call| Ok(matches!(call.input, Value::Int(_)).into()))
        .taking_undefined(),
    builtin("float", "", |call| Ok(matches!(call.input, Value::Float(_)).into()))
        .taking_undefined(),
    builtin("number", "", |call| Ok(call.input.as_float().is_some().into())).taking_undefined(),
    builtin("string", "", |call| Ok(call.input.as_str().is_some().into())).taking_undefined(),
    builtin("mapping", "", |call| Ok(matches!(call.input, Value::Map(_) | Value::Lazy(_)).into()))
        .taking_undefined(),
    builtin("sequence", "", |call| Ok(call.items().is_ok().into())).taking_undefined(),
    builtin("iterable", "", |call| Ok(call.items().is_ok().into())),
    builtin("truthy", "convert_bool", |call| Ok(truthy(call).into())),
    builtin("falsy", "convert_bool", |call| Ok((!truthy(call)).into())),
    builtin("sameas", "other", |call| {
        let other = call.required("other")?;
        Ok((call.input.kind() == other.kind() && call.input == *other).into())
    }),
    builtin("==", "other", |call| compare(call, "==")),
    builtin("!=", "other", |call| compare(call, "!=")),
    builtin("<", "other", |call| compare(call, "<")),
    builtin("<=", "other", |call| compare(call, "<=")),
    builtin(">", "other", |call| compare(call, ">")),
    builtin(">=", "other", |call| compare(call, ">=")),
    builtin("in", "other", |call| compare(call, "in")),
    builtin("contains", "item", |call| {
        Ok(operators::contains(&call.input, call.required("item")?)?.into())
    }),
    builtin("odd", "", |call| Ok((!divides(call, &Value::Int(2))?).into())),
    builtin("even", "", |call| Ok(divides(call, &Value::Int(2))?.into())),
    builtin("divisibleby", "num", |call| Ok(divides(call, call.required("num")?)?.into())),
    builtin("lower", "", |call| cased(call, char::is_lowercase, char::is_uppercase)),
    builtin("upper", "", |call| cased(call, char::is_uppercase, char::is_lowercase)),
    builtin("subset", "other", |call| is_subset(&call.input, call.required("other")?)),
    builtin("superset", "other", |call| is_subset(call.required("other")?, &call.input)),
    builtin("any", "", |call| Ok(call.items()?.iter().any(Value::is_true).into())),
    builtin("all", "", |call| Ok(call.items()?.iter().all(Value::is_true).into())),
    builtin("match", "pattern ignorecase multiline", |call| patterns::test(call, "match")),
    builtin("search", "pattern ignorecase multiline", |call| patterns::test(call, "search")),
    builtin("regex", "pattern ignorecase multiline match_type", |call| {
        patterns::test(call, &call.string_or("match_type", "search")?)
    }),
    builtin("version", "version operator strict version_type", version::test),
    builtin("abs", "", |call| path(call, Path::is_absolute)),
    builtin("exists", "", |call| path(call, Path::exists)),
    builtin("file", "", |call| path(call, Path::is_file)),
    builtin("directory", "", |call| path(call, Path::is_dir)),
    builtin("link", "", |call| path(call, Path::is_symlink)),
    builtin("ip", "", |call| network::is_family(call, None)),
    builtin("ipv4", "", |call| network::is_family(call, Some(32))),
    builtin("ipv6", "", |call| network::is_family(call, Some(128))),
];

pub(super) fn check(
    render: &Render,
    name: &str,
    input: Value,
    arguments: Arguments,
) -> Result<bool> {
    let name = match name {
        "version_compare" => "version",
        "issubset" | "issuperset" => &name[2..],
        other => comparison_symbol(other).unwrap_or(other),
    };
    let test = find(&[TESTS], name).with_context(|| format!("the test {name} is not supported"))?;
    Ok(test.call(render, input, arguments)?.is_true())
}

/// The operator that a word such as `ge` stands for.
pub(super) fn comparison_symbol(name: &str) -> Option<&'static str> {
    Some(match name {
        "==" | "=" | "eq" | "equalto" => "==",
        "!=" | "<>" | "ne" => "!=",
        "<" | "lt" | "lessthan" => "<",
        "<=" | "le" => "<=",
        ">" | "gt" | "greaterthan" => ">",
        ">=" | "ge" => ">=",
        _ => return None,
    })
}

fn compare(call: &Call<'_>, symbol: &str) -> Result<Value> {
    operators::apply(&call.input, symbol, call.required("other")?)
}

fn truthy(call: &Call<'_>) -> bool {
    call.input
        .as_flag()
        .filter(|_| call.flag("convert_bool"))
        .unwrap_or_else(|| call.input.is_true())
}

fn divides(call: &Call<'_>, divisor: &Value) -> Result<bool> {
    if call.input.as_float().is_none() {
        bail!("expected a number, found {}", call.input.kind());
    }
    Ok(!operators::apply(&call.input, "%", divisor)?.is_true())
}

fn cased(call: &Call<'_>, wanted: fn(char) -> bool, unwanted: fn(char) -> bool) -> Result<Value> {
    let text = call.text()?;
    Ok((text.contains(wanted) && !text.contains(unwanted)).into())
}

fn is_subset(part: &Value, whole: &Value) -> Result<Value> {
    let whole = operators::items(whole)?;
    let whole: std::collections::HashSet<_> = whole.iter().collect();
    Ok(operators::items(part)?.iter().all(|item| whole.contains(item)).into())
}

fn path(call: &Call<'_>, holds: fn(&Path) -> bool) -> Result<Value> {
    Ok(holds(&PathBuf::from(call.text()?)).into())
}
