//! `set_fact` and `set_stats`.

use anyhow::{Result, ensure};
use muster_inventory::{Map, Value, VarsUpdate, is_identifier, map};
use muster_values::Content;

use crate::arguments::{OtherArguments, arguments};
use crate::catalogue::{Spec, module};
use crate::{Call, Effect, Reply};

pub const SET_FACT: Spec = module!("set_fact", SetFactArgs, set_fact).on_controller();

arguments! {
    struct SetFactArgs {
        cacheable: bool,
        others: OtherArguments,
    }
}

pub const SET_STATS: Spec = module!("set_stats", SetStatsArgs, set_stats).on_controller();

arguments! {
    struct SetStatsArgs {
        data: Map,
        per_host: bool,
        aggregate: bool = true,
    }
}

async fn set_fact(call: &Call<'_>, args: &SetFactArgs) -> Result<Reply> {
    let config = call.vars().variables().inventory().loader().config();
    let is_native = call.release().set_fact_keeps_boolean_words()
        || config.flag("defaults", "jinja2_native", &["ANSIBLE_JINJA2_NATIVE"])? == Some(true);
    let mut facts = Map::new();
    for (name, value) in &args.others.0 {
        let name = call.vars().render(name)?.to_string();
        ensure!(
            is_identifier(&name),
            "The variable name '{name}' is not valid: use letters, digits and _, and no digit first"
        );
        let is_boolean_word = value.as_str().is_some_and(|text| {
            ["true", "false", "yes", "no"].contains(&text.to_lowercase().as_str())
        });
        let boolean = value.as_flag().filter(|_| is_boolean_word && !is_native);
        facts.insert(name.into(), boolean.map_or_else(|| without_tuples(value), Value::from));
    }
    ensure!(!facts.is_empty(), "No key/value pairs provided");
    let mut reply = Reply::new(false).with("ansible_facts", facts.clone());
    if args.cacheable {
        reply.effects.push(Effect::SetVariables(VarsUpdate::Facts(facts.clone())));
    }
    Ok(reply.with_effect(Effect::SetVariables(VarsUpdate::Set(facts))))
}

/// Ansible makes a list of each tuple in a fact when a template reads it.
fn without_tuples(value: &Value) -> Value {
    match value {
        _ if !value.may_have(Content::Tuple) || value.is_range() => value.clone(),
        Value::Map(map) => {
            Map::from_iter(map.iter().map(|(key, value)| (key.clone(), without_tuples(value))))
                .into()
        }
        Value::List(items) | Value::Tuple(items) => items.iter().map(without_tuples).collect(),
        _ => value.clone(),
    }
}

async fn set_stats(_call: &Call<'_>, args: &SetStatsArgs) -> Result<Reply> {
    let data = args.data.clone();
    let per_host = args.per_host;
    let aggregate = args.aggregate;
    let stats = map! { "data" => data.clone(), "per_host" => per_host, "aggregate" => aggregate };
    Ok(Reply::new(false).with("ansible_stats", stats).with_effect(Effect::Stats {
        data,
        per_host,
        aggregate,
    }))
}
