//! `validate_argument_spec`, which checks a role's arguments.

use anyhow::Result;
use muster_inventory::{Map, Value};

use super::option_rules::{self, is_same};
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
        let variable = call.vars().get::<serde_json::Value>(&name.to_string())?;
        given.extend(variable.map(|value| (name.clone(), Value::from_json(value))));
    }
    given.extend(args.provided_arguments.clone().unwrap_or_default());
    let errors = validation_errors(spec, &given, "");
    let reply = match errors.is_empty() {
        true => Reply::new(false).with("msg", "The arg spec validation passed"),
        false => Reply::failed(format!("Validation of arguments failed:\n{}", errors.join("\n")))
            .with("argument_errors", Value::from_iter(errors)),
    };
    let context = args.validate_args_context.clone().unwrap_or_default();
    Ok(reply.with("validate_args_context", context))
}

fn validation_errors(spec: &Map, given: &Map, location: &str) -> Vec<String> {
    let mut errors = Vec::new();
    let aliases = |rule: &Value| rule.get("aliases").map_or(&[][..], Value::one_or_many).to_vec();
    for name in given.keys().filter(|name| {
        !spec.contains_key(*name) && !spec.values().any(|rule| aliases(rule).contains(name))
    }) {
        errors.push(format!("{name}{location} is not one of the arguments"));
    }
    for (name, rule) in spec {
        let is_required = rule.get("required").and_then(Value::as_flag) == Some(true);
        let default = rule.get("default").filter(|default| !default.is_null());
        if is_required && default.is_some() {
            errors
                .push(format!("required and default are mutually exclusive for {name}{location}"));
        }
        let mut names = [name.clone()].into_iter().chain(aliases(rule));
        let value = names.find_map(|name| given.get(&name)).or(default);
        let no_options = Value::from(Map::new());
        let applies_defaults = rule.get("apply_defaults").is_some_and(Value::is_true);
        let Some(value) = value.filter(|value| !value.is_null() || default.is_some()) else {
            if applies_defaults {
                errors.extend(nested_errors(name, rule, &no_options));
            }
            errors.extend(
                is_required.then(|| format!("missing required arguments: {name}{location}")),
            );
            continue;
        };
        let kind = rule.get("type").and_then(Value::as_str).unwrap_or("str");
        let items: Vec<Value> = match (kind, value.as_str()) {
            ("list", Some(text)) => text.split(',').map(Value::from).collect(),
            ("list" | "raw", _) => value.one_or_many().to_vec(),
            _ => vec![value.clone()],
        };
        let mut typed = vec![(value, Some(kind))];
        if kind == "list" {
            let elements = rule.get("elements").and_then(Value::as_str);
            typed.extend(items.iter().map(|item| (item, elements)));
        }
        for (value, kind) in typed {
            if let Some(kind) = kind.filter(|kind| !has_type(value, kind)) {
                errors.push(format!(
                    "argument '{name}'{location} is {}, and we were unable to convert to {kind}",
                    value.kind()
                ));
            }
            if kind == Some("dict") {
                errors.extend(nested_errors(name, rule, value));
            }
        }
        if let Some(choices) = rule.get("choices").map(Value::one_or_many) {
            let is_choice = |item: &Value| choices.iter().any(|choice| is_same(item, choice));
            let listed = choices.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
            if !items.iter().all(is_choice) {
                errors.push(format!(
                    "value of {name} must be one of: {listed}, got: {value}{location}"
                ));
            }
        }
    }
    errors
}

/// The errors in `value`, a dictionary whose keys the `options` of `rule` describe.
fn nested_errors(name: &Value, rule: &Value, value: &Value) -> Vec<String> {
    let Some((options, given)) = rule.get("options").and_then(Value::as_map).zip(value.as_map())
    else {
        return Vec::new();
    };
    let location = format!(" found in {name}");
    let mut errors = validation_errors(options, given, &location);
    errors.extend(
        option_rules::errors(rule, options, given).into_iter().map(|text| text + &location),
    );
    errors
}

fn has_type(value: &Value, kind: &str) -> bool {
    match kind {
        "raw" => true,
        _ if value.is_null() => false,
        "bool" => value.as_flag().is_some(),
        "int" => value.read_as::<i64>().is_ok(),
        "float" => value.read_as::<f64>().is_ok(),
        "list" => value.as_map().is_none(),
        "dict" => {
            value.as_map().is_some()
                || value.as_str().is_some_and(|text| text.starts_with('{') || text.contains('='))
        }
        _ => true,
    }
}
