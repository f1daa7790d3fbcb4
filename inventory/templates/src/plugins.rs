//! Filters, tests and lookups that are written in Python.

use std::sync::Arc;

use anyhow::{Result, ensure};
use muster_plugins::{Plugin, Request};
use muster_values::{Map, Value, map};

use crate::call::Arguments;
use crate::evaluate::propagate_taint;
use crate::render::Render;

/// How many items of a `map` go to the helper in one message.
const ITEMS_AT_ONCE: usize = 500;

/// Calls a filter or a test.
pub(crate) fn apply(
    render: &Render,
    plugin: &Arc<Plugin>,
    input: Value,
    arguments: Arguments,
) -> Result<Value> {
    let given = map! {
        "kind" => plugin.kind.name(),
        "arguments" => Value::from_iter([input].into_iter().chain(arguments.positional)),
        "named" => arguments.named,
        "evaluated" => render.scope.evaluated_map(),
    };
    match call(render, plugin, plugin.kind.name(), given) {
        Err(error) if render.release.evaluates_lazily() => Ok(Value::marker_for(&error)),
        result => result,
    }
}

/// Calls a filter for each item. A message to the helper costs more than most filters do, so one
/// message has many items.
pub(crate) fn map_with(
    render: &Render,
    plugin: &Arc<Plugin>,
    items: &[Value],
    arguments: &Arguments,
) -> Result<Vec<Value>> {
    let mut results = Vec::new();
    for chunk in items.chunks(ITEMS_AT_ONCE) {
        let given = map! {
            "inputs" => chunk.to_vec(),
            "arguments" => arguments.positional.clone(),
            "named" => arguments.named.clone(),
            "evaluated" => render.scope.evaluated_map(),
        };
        let done = call(render, plugin, "map", given)?;
        results.extend_from_slice(done.one_or_many());
        // The helper stops at an item that fails. A call for that item alone gives its error.
        for item in chunk.iter().skip(done.one_or_many().len()) {
            results.push(apply(render, plugin, item.clone(), arguments.clone())?);
        }
    }
    Ok(results)
}

pub(crate) fn look_up(
    render: &Render,
    plugin: &Arc<Plugin>,
    terms: &[Value],
    named: &Map,
) -> Result<Vec<Value>> {
    ensure!(!render.scope.controller().is_read_only(), "an audit does not run {plugin}");
    let given = map! { "arguments" => terms.to_vec(), "named" => named.clone() };
    let found = call(render, plugin, "lookup", given)?;
    found.one_or_many().iter().map(|item| item.defined().cloned()).collect()
}

fn call(render: &Render, plugin: &Plugin, function: &str, mut given: Map) -> Result<Value> {
    let scope = &render.scope;
    let controller = scope.controller();
    // Nothing tells what a plugin's result depends on.
    scope.mark_volatile();
    given.extend(map! {
        "name" => &plugin.name,
        "written" => scope.written_map(),
        "folder" => controller.playbook_dir().display().to_string(),
    });
    let mut call = controller.plugins().call(plugin, controller.plugin_caller())?;
    call.start(function, given, scope.omit());
    let result = call.finish(Request::unexpected)?;
    let result = call.decrypted(&result)?;
    render.charge(&result)?;
    propagate_taint(&result);
    Ok(result)
}
