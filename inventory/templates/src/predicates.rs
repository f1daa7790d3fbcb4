//! Jinja's and Ansible's tests, as in `x is defined`.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use muster_values::text::read_bytes;
use muster_values::vault::vault_text;
use muster_values::{Map, Value};

use crate::call::{Arguments, Builtin, Call, builtin};
use crate::filters::{network, paths, patterns};
use crate::registry::{self, Found, Kind};
use crate::render::Render;
use crate::{operators, plugins, version};

pub(crate) const TESTS: &[Builtin] = &[
    builtin("defined", "", |call| Ok((!is_undefined(call)?).into())).taking_markers(),
    builtin("undefined", "", |call| Ok(is_undefined(call)?.into())).taking_markers(),
    builtin("none", "", |call| Ok(call.input.is_null().into())).taking_undefined(),
    builtin("boolean", "", |call| Ok(matches!(call.input, Value::Bool(_)).into()))
        .taking_undefined(),
    builtin("true", "", |call| Ok(matches!(call.input, Value::Bool(true)).into()))
        .taking_undefined(),
    builtin("false", "", |call| Ok(matches!(call.input, Value::Bool(false)).into()))
        .taking_undefined(),
    builtin(
        "integer",
        "",
        |call| Ok(matches!(call.input, Value::Int(_) | Value::BigInt(_)).into()),
    )
    .taking_undefined(),
    builtin("float", "", |call| Ok(matches!(call.input, Value::Float(_)).into()))
        .taking_undefined(),
    builtin("number", "", |call| Ok(call.input.nearest_float().is_some().into()))
        .taking_undefined(),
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
    builtin("subset", "other", |call| is_subset(&call.input, call.required("other")?))
        .with_test_aliases(&["issubset"]),
    builtin("superset", "other", |call| is_subset(call.required("other")?, &call.input))
        .with_test_aliases(&["issuperset"]),
    builtin("any", "", |call| Ok(has_item_that_is(call, true)?.into())),
    builtin("all", "", |call| Ok((!has_item_that_is(call, false)?).into())),
    builtin("match", "pattern ignorecase multiline", |call| patterns::test(call, "match")),
    builtin("search", "pattern ignorecase multiline", |call| patterns::test(call, "search")),
    builtin("regex", "pattern ignorecase multiline match_type", |call| {
        patterns::test(call, &call.string_or("match_type", "search")?)
    }),
    builtin("version", "version operator strict version_type", version::test)
        .with_test_aliases(&["version_compare"]),
    builtin("abs", "", |call| path(call, Path::is_absolute)),
    builtin("exists", "", |call| path(call, Path::exists)).volatile(),
    builtin("file", "", |call| path(call, Path::is_file)).volatile(),
    builtin("directory", "", |call| path(call, Path::is_dir))
        .volatile()
        .with_test_aliases(&["is_dir"]),
    builtin("link", "", |call| path(call, Path::is_symlink)).volatile(),
    builtin("link_exists", "", |call| path(call, |path| path.symlink_metadata().is_ok()))
        .volatile(),
    builtin("mount", "", |call| {
        path(call, |path| match (file_id(path), file_id(&path.join(".."))) {
            (Some(id), Some(parent_id)) => {
                !path.is_symlink() && (id.0 != parent_id.0 || id == parent_id)
            }
            _ => false,
        })
    })
    .volatile(),
    builtin("same_file", "other", |call| {
        let id = file_id(Path::new(&call.text()?)).context("there is no such file")?;
        Ok((Some(id) == file_id(Path::new(&call.string("other")?))).into())
    })
    .volatile(),
    builtin("failed", "", |call| result_flag_is(call, "failed", true))
        .with_test_aliases(&["failure"]),
    builtin("succeeded", "", |call| result_flag_is(call, "failed", false))
        .with_test_aliases(&["success", "successful"]),
    builtin("skipped", "", |call| result_flag_is(call, "skipped", true))
        .with_test_aliases(&["skip"]),
    builtin("unreachable", "", |call| result_flag_is(call, "unreachable", true)),
    builtin("reachable", "", |call| result_flag_is(call, "unreachable", false)),
    builtin("timedout", "", |call| {
        let result = call.input.as_map().context("expected a task's result")?;
        let period = result.get("timedout").and_then(|details| details.get("period"));
        if call.release().has_consistent_filter_types() {
            return Ok(period.is_some_and(Value::is_true).into());
        }
        Ok(period.cloned().unwrap_or(false.into()))
    }),
    builtin("changed", "", |call| {
        match call.input.get("results").filter(|_| call.input.get("changed").is_none()) {
            Some(items) => Ok(items
                .one_or_many()
                .iter()
                .any(|item| item.get("changed").is_some_and(Value::is_true))
                .into()),
            None => result_flag_is(call, "changed", true),
        }
    })
    .with_test_aliases(&["change"]),
    builtin("started", "", |call| job_has(call, "started")),
    builtin("finished", "", |call| job_has(call, "finished")),
    builtin("nan", "", |call| Ok(call.input.as_float().is_some_and(f64::is_nan).into()))
        .with_test_aliases(&["isnan"]),
    builtin("callable", "", |_| Ok(false.into())),
    builtin("escaped", "", |_| Ok(false.into())),
    builtin("filter", "", |call| {
        let name = call.text()?;
        let is_later = |filter: &Builtin| !call.release().has(filter.added_in);
        let is_known = registry::names(Kind::Filter).contains(&short_name(&name));
        let is_builtin = is_known && !registry::find(Kind::Filter, &name).is_some_and(is_later);
        Ok((is_builtin || is_plugin(call, Kind::Filter, &name)).into())
    }),
    builtin("test", "", |call| {
        let name = call.text()?;
        let canonical = registry::canonical_test_name(short_name(&name));
        let is_builtin = registry::names(Kind::Test).contains(&canonical);
        Ok((is_builtin || is_plugin(call, Kind::Test, &name)).into())
    }),
    builtin("uri", "schemes", |call| Ok(uri(call)?.is_some().into())),
    builtin("url", "schemes", |call| {
        let has_location =
            |parts: Map| parts["netloc"].is_true() || parts["scheme"] == "file".into();
        Ok(uri(call)?.is_some_and(has_location).into())
    }),
    builtin("urn", "", |call| {
        Ok(uri(call)?.is_some_and(|parts| parts["scheme"] == "urn".into()).into())
    }),
    builtin("vault_encrypted", "", |call| {
        let vault = call.render.scope.controller().vault();
        Ok(match &call.input {
            Value::Str(text) | Value::Unsafe(text) => vault.is_decrypted_value(text).into(),
            _ => false.into(),
        })
    }),
    builtin("vaulted_file", "", |call| {
        Ok(vault_text(&read_bytes(Path::new(&call.text()?))?).is_some().into())
    })
    .volatile(),
    builtin("in_network", "network", |call| network::is_in(&call.input, call.required("network")?)),
    builtin("ip_address", "", |call| Ok(call.text()?.parse::<std::net::IpAddr>().is_ok().into())),
    builtin("ipv4_address", "", |call| {
        Ok(call.text()?.parse::<std::net::Ipv4Addr>().is_ok().into())
    }),
    builtin("ipv6_address", "", |call| {
        Ok(call.text()?.parse::<std::net::Ipv6Addr>().is_ok().into())
    }),
    builtin("ip", "", |call| network::is_family(call, None)),
    builtin("ipv4", "", |call| network::is_family(call, Some(32))),
    builtin("ipv6", "", |call| network::is_family(call, Some(128))),
];

pub(crate) fn check(
    render: &Render,
    name: &str,
    input: Value,
    arguments: Arguments,
) -> Result<Value> {
    match registry::resolve(render.scope.controller(), Kind::Test, name)? {
        Found::Builtin(test) => test.apply(render, input, arguments),
        Found::Plugin(plugin) => plugins::apply(render, &plugin, input, arguments),
    }
}

fn is_plugin(call: &Call<'_>, kind: Kind, name: &str) -> bool {
    matches!(registry::plugin_for(call.render.scope.controller(), kind, name), Ok(Some(_)))
}

/// A value whose template failed is neither defined nor undefined, so its error is raised.
fn is_undefined(call: &Call<'_>) -> Result<bool> {
    if call.input.is_undefined() {
        return Ok(true);
    }
    call.input.defined().map(|_| false)
}

fn has_item_that_is(call: &Call<'_>, truth: bool) -> Result<bool> {
    for item in call.items()?.iter() {
        if item.truth()? == truth {
            return Ok(true);
        }
    }
    Ok(false)
}

fn short_name(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

/// Whether the flag `key` in a task's result equals `wanted`. A missing flag counts as false.
fn result_flag_is(call: &Call<'_>, key: &str, wanted: bool) -> Result<Value> {
    let result = call.input.as_map().context("expected a task's result")?;
    Ok((result.get(key).is_some_and(Value::is_true) == wanted).into())
}

/// The `started` and `finished` tests. A task that was not asynchronous counts as both started and
/// finished.
fn job_has(call: &Call<'_>, key: &str) -> Result<Value> {
    let result = call.input.as_map().context("expected a task's result")?;
    Ok(result.get(key).is_none_or(Value::is_true).into())
}

fn uri(call: &Call<'_>) -> Result<Option<Map>> {
    let is_wanted = |parts: &Map| {
        call.optional("schemes")
            .is_none_or(|schemes| schemes.one_or_many().contains(&parts["scheme"]))
    };
    Ok(paths::url_parts(&call.text()?).ok().filter(is_wanted))
}

fn file_id(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|meta| (meta.dev(), meta.ino()))
}

/// The operator that a word such as `ge` stands for.
pub(crate) fn comparison_symbol(name: &str) -> Option<&'static str> {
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

fn path(call: &Call<'_>, predicate: fn(&Path) -> bool) -> Result<Value> {
    Ok(predicate(&PathBuf::from(call.text()?)).into())
}
