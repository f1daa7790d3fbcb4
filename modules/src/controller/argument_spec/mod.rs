//! `validate_argument_spec`, which checks a role's arguments.
//!
//! Playbooks compare the entries of `argument_errors` whole, so each has Ansible's form.

mod rules;
mod types;
mod validator;

use anyhow::Result;
use muster_inventory::{Map, Value, is_identifier};

use self::validator::Validator;
use crate::arguments::arguments;
use crate::catalogue::{Spec, module};
use crate::{Call, Reply};

pub const VALIDATE: Spec =
    module!("validate_argument_spec", ValidateArgs, validate).on_controller();

arguments! {
    struct ValidateArgs {
        argument_spec: Map,
        provided_arguments: Option<Map>,
        validate_args_context: Option<Map>,
    }
}

async fn validate(call: &Call<'_>, args: &ValidateArgs) -> Result<Reply> {
    let spec = &args.argument_spec;
    let mut given = Map::new();
    for name in spec.keys() {
        given.extend(variable(call, &name.to_string())?.map(|value| (name.clone(), value)));
    }
    given.extend(args.provided_arguments.clone().unwrap_or_default());
    let errors = Validator::new(call).errors(spec, given);
    let reply = if errors.is_empty() {
        Reply::new(false).with("msg", "The arg spec validation passed")
    } else {
        Reply::failed(format!("Validation of arguments failed:\n{}", errors.join("\n")))
            .with("argument_errors", Value::from_iter(errors))
            .with("argument_spec_data", spec.clone())
    };
    let context = args.validate_args_context.clone().unwrap_or_default();
    Ok(reply.with("validate_args_context", context))
}

/// A variable's value, or `None` if it is not set. A variable that is null counts as set.
fn variable(call: &Call<'_>, name: &str) -> Result<Option<Value>> {
    if let Some(value) = call.vars().get::<serde_json::Value>(name)? {
        return Ok(Some(Value::from_json(value)));
    }
    let test = format!("({name} | default(0)) is none");
    let is_null = is_identifier(name) && call.vars().expression(&test).is_ok_and(|is| is.is_true());
    Ok(is_null.then_some(Value::Null))
}

/// The list under `key`, which is empty if there is none.
fn items<'a>(dictionary: &'a Value, key: &str) -> &'a [Value] {
    dictionary.get(key).and_then(Value::as_list).unwrap_or_default()
}

fn joined<'a>(names: impl IntoIterator<Item = &'a Value>, separator: &str) -> String {
    names.into_iter().map(ToString::to_string).collect::<Vec<_>>().join(separator)
}
