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

/// A parameter that is code: as it was written, unless it was written as a template.
fn code<'a>(call: &'a Call<'_>, name: &str) -> Option<&'a Value> {
    call.setting.written.get(name).filter(|written| written.as_str().is_none()).or(call.value(name))
}

fn debug(call: &Call<'_>) -> Result<Reply> {
    call.at_most_one_of(&["msg", "var"])?;
    if call.number("verbosity") > Some(call.setting.verbosity.into()) {
        return Ok(Reply::new(false)
            .with("skipped", true)
            .with("skipped_reason", "Verbosity threshold not met."));
    }
    let reply = Reply { show: true, ..Reply::new(false) };
    let Some(name) = call.value("var") else {
        let default = if call.setting.written.contains_key("msg") { "" } else { "Hello world!" };
        return Ok(reply.with("msg", message(call, "msg", default)));
    };
    // What a host has said is shown, and never run.
    let is_path = |text: &str| text.chars().all(|c| c.is_alphanumeric() || "_.[]'\"-".contains(c));
    let value = match name
        .as_str()
        .filter(|text| !name.has_unsafe() || is_path(text))
        .map(|text| call.vars().render(&format!("{{{{ {text} }}}}").into()))
    {
        Some(Err(error)) if error.is::<Undefined>() => {
            format!("VARIABLE IS NOT DEFINED!{}", hint(&error, call)).into()
        }
        Some(value) => value?,
        None => name.clone(),
    };
    Ok(reply.with(&name.to_string(), value))
}

fn hint(error: &anyhow::Error, call: &Call<'_>) -> String {
    if call.setting.verbosity > 0 { format!(": {error}") } else { String::new() }
}

fn assert(call: &Call<'_>) -> Result<Reply> {
    for condition in code(call, "that").map_or(&[][..], Value::one_or_many) {
        if !call
            .vars()
            .holds(condition)
            .with_context(|| format!("The conditional check '{condition}' failed"))?
        {
            let failed = Reply::failed(message(call, "fail_msg", "Assertion failed"));
            return Ok(failed.with("assertion", condition).with("evaluated_to", false));
        }
    }
    Ok(Reply { show: !call.flag("quiet"), ..Reply::new(false) }
        .with("msg", message(call, "success_msg", "All assertions passed")))
}
