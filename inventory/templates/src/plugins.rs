//! Filters, tests and lookups that are written in Python.

use std::sync::Arc;

use anyhow::{Result, ensure};
use muster_plugins::{Plugin, Request};
use muster_values::{Map, Value, map};

use crate::call::Arguments;
use crate::evaluate::propagate_taint;
use crate::render::Render;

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
    match call(render, plugin, given) {
        Err(error) if render.release.evaluates_lazily() => Ok(Value::marker_for(&error)),
        result => result,
    }
}

pub(crate) fn look_up(
    render: &Render,
    plugin: &Arc<Plugin>,
    terms: &[Value],
    named: &Map,
) -> Result<Vec<Value>> {
    ensure!(!render.scope.controller().is_read_only(), "an audit does not run {plugin}");
    let given = map! { "arguments" => terms.to_vec(), "named" => named.clone() };
    let found = call(render, plugin, given)?;
    found.one_or_many().iter().map(|item| item.defined().cloned()).collect()
}

fn call(render: &Render, plugin: &Plugin, mut given: Map) -> Result<Value> {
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
    call.start(plugin.kind.name(), given, scope.omit());
    let result = call.finish(Request::unexpected)?;
    let result = call.decrypted(&result)?;
    render.charge(&result)?;
    propagate_taint(&result);
    Ok(result)
}
