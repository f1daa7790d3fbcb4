//! `debug`, `assert` and `fail`.

use anyhow::{Context, Result};
use muster_inventory::{Undefined, Value};

use crate::catalogue::{Spec, module};
use crate::{Call, Reply};

pub const DEBUG: Spec =
    module("debug", "msg:raw var:raw verbosity:int=0", |call| Box::pin(async { debug(call) }))
        .on_controller();

pub const ASSERT: Spec =
    module("assert", "that:raw! fail_msg|msg:raw success_msg:raw quiet:bool", |call| {
        Box::pin(async { assert(call) })
    })
    .on_controller();

pub const FAIL: Spec = module("fail", "msg:raw", |call| {
    Box::pin(async { Ok(Reply::failed(message(call, "msg", "Failed as requested from task"))) })
})
.on_controller();

fn message(call: &Call<'_>, name: &str, default: &str) -> Value {
    call.value(name).cloned().unwrap_or_else(|| default.into())
}

/// A parameter that holds expressions. The untemplated value is used, unless that is a string,
/// which may itself be a template.
fn expressions<'a>(call: &'a Call<'_>, name: &str) -> Option<&'a Value> {
    let raw = call.task.raw_arguments.get(name);
    raw.filter(|value| value.as_str().is_none()).or(call.value(name))
}

fn debug(call: &Call<'_>) -> Result<Reply> {
    call.at_most_one_of(&["msg", "var"])?;
    if call.number("verbosity") > Some(call.task.verbosity.into()) {
        return Ok(Reply::new(false)
            .with("skipped", true)
            .with("skipped_reason", "Verbosity threshold not met."));
    }
    let reply = Reply { show: true, ..Reply::new(false) };
    let Some(name) = call.value("var") else {
        let default = if call.task.raw_arguments.contains_key("msg") { "" } else { "Hello world!" };
        return Ok(reply.with("msg", message(call, "msg", default)));
    };
    // Text that came from a host is shown as it is, and is evaluated only if it is a plain variable
    // path.
    let is_path = |text: &str| text.chars().all(|c| c.is_alphanumeric() || "_.[]'\"-".contains(c));
    let rendered = name
        .as_str()
        .filter(|text| !name.has_unsafe() || is_path(text))
        .map(|text| call.vars().render(&format!("{{{{ {text} }}}}").into()));
    let value = match rendered {
        Some(Err(error)) if error.is::<Undefined>() => {
            format!("VARIABLE IS NOT DEFINED!{}", hint(&error, call)).into()
        }
        Some(value) => value?,
        None => name.clone(),
    };
    Ok(reply.with(&name.to_string(), value))
}

fn hint(error: &anyhow::Error, call: &Call<'_>) -> String {
    if call.task.verbosity > 0 { format!(": {error}") } else { String::new() }
}

fn assert(call: &Call<'_>) -> Result<Reply> {
    for condition in expressions(call, "that").map_or(&[][..], Value::one_or_many) {
        let is_true = call
            .vars()
            .holds(condition)
            .with_context(|| format!("The conditional check '{condition}' failed"))?;
        if !is_true {
            let failed = Reply::failed(message(call, "fail_msg", "Assertion failed"));
            return Ok(failed.with("assertion", condition).with("evaluated_to", false));
        }
    }
    Ok(Reply { show: !call.flag("quiet"), ..Reply::new(false) }
        .with("msg", message(call, "success_msg", "All assertions passed")))
}
