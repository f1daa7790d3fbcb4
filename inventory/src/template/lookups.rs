//! Global functions, and the lookups that `lookup` and `query` reach.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use super::call::{Arguments, Builtin, Call, builtin, collect_limited, find};
use super::filters::{lists, maps};
use super::{operators, text_of};
use crate::config::expand_path;
use crate::inventory::vars_files::sorted_names;
use crate::value::{Map, Value};
use crate::{program, regex, text};

pub(super) const FUNCTIONS: &[Builtin] = &[
    builtin("lookup", "name * errors wantlist **", |call| lookup(call, call.flag("wantlist"))),
    builtin("query", "name * errors wantlist **", |call| lookup(call, true)),
    builtin("q", "name * errors wantlist **", |call| lookup(call, true)),
    builtin("range", "*", range),
    builtin("dict", "* **", |call| Ok(dictionary(&call.rest)?.into())).taking_undefined(),
    builtin("undef", "hint", |call| {
        Ok(Value::undefined(call.string_or("hint", "it must be set")?))
    }),
];

/// Each gets one term as its input, and gives a list.
const LOOKUPS: &[Builtin] = &[
    builtin("env", "* default", environment),
    builtin("file", "* lstrip rstrip", file),
    builtin("fileglob", "", fileglob),
    builtin("pipe", "", |call| Ok(Value::from_iter([shell_output(call)?.trim_end()]))),
    builtin("lines", "", |call| {
        collect_limited(shell_output(call)?.lines().map(|line| Ok(line.into())))
    }),
    builtin("vars", "* default", variable),
    builtin("varnames", "", variable_names),
    builtin("inventory_hostnames", "", |call| {
        Ok(Value::from_iter(call.render.scope.inventory().select(&call.text()?, None)?))
    }),
    builtin("list", "", |call| Ok(Value::from_iter([call.input.clone()]))),
    builtin("items", "", |call| {
        Ok(lists::flattened(std::slice::from_ref(&call.input), 1, false).into())
    }),
    builtin("dict", "", maps::to_items),
];

fn lookup(call: &Call<'_>, want_list: bool) -> Result<Value> {
    let name = call.string("name")?;
    let plugin =
        find(&[LOOKUPS], &name).with_context(|| format!("the lookup {name} is not supported"))?;
    let options = Arguments { positional: Vec::new(), named: call.rest.named.clone() };
    let found = call
        .rest
        .positional
        .iter()
        .map(|term| plugin.call(call.render, term.clone(), options.clone()));
    let found = match (collect_limited(found), call.string_or("errors", "strict")?.as_str()) {
        (Ok(found), _) => lists::flattened(&operators::items(&found)?, 1, false),
        (Err(error), "strict") => return Err(error),
        (Err(error), handling) => {
            let loader = call.render.scope.inventory().loader();
            if handling == "warn" {
                loader.warn(loader.mask(&format!("a lookup failed: {error:#}")));
            }
            return Ok(if want_list { Vec::new().into() } else { Value::Null });
        }
    };
    Ok(match (&found[..], found.iter().map(Value::as_str).collect::<Option<Vec<_>>>()) {
        _ if want_list || found.is_empty() => found.into(),
        (_, Some(texts)) => texts.join(",").into(),
        ([only], None) => only.clone(),
        _ => found.into(),
    })
}

fn range(call: &Call<'_>) -> Result<Value> {
    let bounds: Option<Vec<_>> = call.rest.positional.iter().map(Value::as_int).collect();
    let (start, stop, step) = match bounds.as_deref() {
        Some(&[stop]) => (0, stop, 1),
        Some(&[start, stop]) => (start, stop, 1),
        Some(&[start, stop, step]) if step != 0 => (start, stop, step),
        _ => bail!("expected one to three integers, and a step other than zero"),
    };
    collect_limited(operators::steps(start, stop, step).map(|number| Ok(number.into())))
}

/// Python's `dict(...)`.
pub(super) fn dictionary(arguments: &Arguments) -> Result<Map> {
    let mut map = Map::new();
    match &arguments.positional[..] {
        [] => {}
        [source @ (Value::Map(_) | Value::Lazy(_))] => {
            map.clone_from(&*operators::entries(source)?)
        }
        [pairs] => {
            for pair in operators::items(pairs)?.iter() {
                let Some([key, value]) = pair.defined()?.as_list() else {
                    bail!("expected pairs of a key and a value")
                };
                map.insert(key.defined()?.clone(), value.clone());
            }
        }
        _ => bail!("expected at most one dictionary or list of pairs"),
    }
    map.extend(arguments.named.clone());
    Ok(map)
}

fn environment(call: &Call<'_>) -> Result<Value> {
    let term = call.text()?;
    let value = std::env::var_os(term.split_whitespace().next().unwrap_or_default());
    let value = value.map(|value| value.to_string_lossy().into_owned().into());
    Ok(Value::from_iter([value.or(call.given("default").cloned()).unwrap_or_else(|| "".into())]))
}

fn playbook_dir(call: &Call<'_>) -> PathBuf {
    call.render.scope.inventory().playbook_dir.clone().unwrap_or_else(|| ".".into())
}

/// Where a relative path may be: under `files/` beside the playbook, or beside it.
fn candidates(call: &Call<'_>, path: &Path) -> [PathBuf; 2] {
    let base = playbook_dir(call);
    [base.join("files").join(path), base.join(path)]
}

fn file(call: &Call<'_>) -> Result<Value> {
    let name = call.text()?;
    let path = candidates(call, &expand_path(&name)).into_iter().find(|path| path.exists());
    let loader = call.render.scope.inventory().loader();
    let (content, source) =
        loader.read(&path.with_context(|| format!("there is no file {name}"))?)?;
    let content = if call.flag("lstrip") { content.trim_start() } else { &content };
    let content =
        Value::from(if call.flag_or("rstrip", true) { content.trim_end() } else { content });
    loader.note_value(&content, &source);
    Ok(Value::from_iter([content]))
}

fn fileglob(call: &Call<'_>) -> Result<Value> {
    let pattern = expand_path(&call.text()?);
    let name = pattern.file_name().unwrap_or_default().to_string_lossy();
    let wildcard = regex::wildcard(&name)?;
    for folder in candidates(call, pattern.parent().unwrap_or(&pattern))
        .iter()
        .filter(|folder| folder.is_dir())
    {
        let mut found = Vec::new();
        for entry in sorted_names(folder)? {
            let path = std::path::absolute(folder.join(&entry))?;
            if wildcard.is_match(&entry)?
                && (name.starts_with('.') || !entry.starts_with('.'))
                && path.is_file()
            {
                found.push(path.display().to_string());
            }
        }
        if !found.is_empty() {
            return Ok(Value::from_iter(found));
        }
    }
    Ok(Vec::new().into())
}

fn shell_output(call: &Call<'_>) -> Result<String> {
    let mut shell = Command::new("/bin/sh");
    let output =
        program::output_of(shell.args(["-c", &call.text()?]).current_dir(playbook_dir(call)))?;
    text::decode(&output, "its output")
}

fn variable(call: &Call<'_>) -> Result<Value> {
    let name = call.text()?;
    let value = call
        .render
        .scope
        .variable(&name)?
        .unwrap_or_else(|| Value::undefined(format!("{name} is undefined")));
    let value = call.optional("default").filter(|_| value.is_undefined()).unwrap_or(&value);
    Ok(Value::from_iter([value.defined()?.clone()]))
}

fn variable_names(call: &Call<'_>) -> Result<Value> {
    ensure!(
        call.input.as_str().is_some(),
        "expected a regular expression, found {}",
        call.input.kind()
    );
    let pattern = regex::compile(&text_of(&call.input)?, regex::Flags::default())?;
    let names = call.render.scope.variable_names().into_iter();
    Ok(names.filter(|name| pattern.is_match(name).unwrap_or(false)).collect())
}
