//! `debug`, `assert` and `fail`.

use anyhow::{Context, Result};
use muster_inventory::{Undefined, Value};

use crate::arguments::{arguments, at_most_one_of};
use crate::catalogue::{Spec, module};
use crate::{Call, Reply};

pub const DEBUG: Spec = module!("debug", DebugArgs, debug).on_controller();

arguments! {
    struct DebugArgs {
        msg: Option<Value>,
        var: Option<Value>,
        verbosity: i64 = 0,
    }
}

pub const ASSERT: Spec = module!("assert", AssertArgs, assert).on_controller();

arguments! {
    struct AssertArgs {
        that: Value,
        #[aliases("msg")]
        fail_msg: Option<Value>,
        success_msg: Option<Value>,
        quiet: bool,
    }
}

pub const FAIL: Spec = module!("fail", FailArgs, fail).on_controller();

arguments! {
    struct FailArgs {
        msg: Option<Value>,
    }
}

fn message(given: Option<&Value>, default: &str) -> Value {
    given.cloned().unwrap_or_else(|| default.into())
}

async fn fail(_call: &Call<'_>, args: &FailArgs) -> Result<Reply> {
    Ok(Reply::failed(message(args.msg.as_ref(), "Failed as requested from task")))
}

async fn debug(call: &Call<'_>, args: &DebugArgs) -> Result<Reply> {
    at_most_one_of!(args.msg, args.var)?;
    if args.verbosity > call.task.verbosity.into() {
        const REASON: &str = "Verbosity threshold not met.";
        let reply = Reply::new(false).with("skipped", true).with("skipped_reason", REASON);
        let has_message = call.release().skipped_debug_has_message();
        return Ok(if has_message { reply.with("msg", REASON) } else { reply });
    }
    let reply = Reply { show: true, ..Reply::new(false) };
    let Some(name) = args.var.as_ref() else {
        let default = if call.task.raw_arguments.contains_key("msg") { "" } else { "Hello world!" };
        return Ok(reply.with("msg", message(args.msg.as_ref(), default)));
    };
    // Text that came from a host is shown as it is, and is evaluated only if it is a plain variable
    // path.
    let is_path = |text: &str| text.chars().all(|c| c.is_alphanumeric() || "_.[]'\"-".contains(c));
    let rendered = name
        .as_str()
        .filter(|text| !name.has_unsafe() || is_path(text))
        .map(|text| call.vars().render(&format!("{{{{ {text} }}}}").into()));
    let value = match rendered {
        Some(Err(error)) if error.is::<Undefined>() => describe_undefined(call, &error).into(),
        Some(value) => value?,
        None => name.clone(),
    };
    Ok(reply.with(&name.to_string(), value))
}

/// What `debug` shows for a `var` that is undefined.
fn describe_undefined(call: &Call<'_>, error: &anyhow::Error) -> String {
    if call.release().debug_marks_undefined_variable() {
        call.warn_in_result(error.to_string());
        return format!("<< error 1 - {error} >>");
    }
    let cause = if call.task.verbosity > 0 { format!(": {error}") } else { String::new() };
    format!("VARIABLE IS NOT DEFINED!{cause}")
}

async fn assert(call: &Call<'_>, args: &AssertArgs) -> Result<Reply> {
    // The conditions are taken before templating, unless `that` is text, which may be a template
    // that gives them.
    let is_one_condition =
        call.release().assert_takes_text_as_condition() && args.that.as_list().is_none();
    let written = call.task.raw_arguments.get("that");
    let untemplated = written.filter(|that| that.as_str().is_none() || is_one_condition);
    for condition in untemplated.unwrap_or(&args.that).one_or_many() {
        let is_true = call
            .vars()
            .holds(condition)
            .with_context(|| format!("The conditional check '{condition}' failed"))?;
        if !is_true {
            let failed = Reply::failed(message(args.fail_msg.as_ref(), "Assertion failed"));
            return Ok(failed.with("assertion", condition).with("evaluated_to", false));
        }
    }
    Ok(Reply { show: !args.quiet, ..Reply::new(false) }
        .with("msg", message(args.success_msg.as_ref(), "All assertions passed")))
}
