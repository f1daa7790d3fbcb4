//! `set_fact` and `set_stats`.

use anyhow::{Result, ensure};
use muster_inventory::{Map, Value, VarsUpdate, is_identifier, map};

use crate::catalogue::{Spec, module};
use crate::{Call, Effect, Reply};

pub const SET_FACT: Spec =
    module("set_fact", "cacheable:bool *", |call| Box::pin(async { set_fact(call) }))
        .on_controller();

pub const SET_STATS: Spec =
    module("set_stats", "data:dict! per_host:bool aggregate:bool=yes", |call| {
        Box::pin(async { set_stats(call) })
    })
    .on_controller();

fn set_fact(call: &Call<'_>) -> Result<Reply> {
    let config = call.vars().variables().inventory().loader().config();
    let is_native =
        config.flag("defaults", "jinja2_native", &["ANSIBLE_JINJA2_NATIVE"])? == Some(true);
    let mut facts = Map::new();
    for (name, value) in call.0.iter().filter(|(name, _)| name.as_str() != Some("cacheable")) {
        let name = call.vars().render(name)?.to_string();
        ensure!(
            is_identifier(&name),
            "The variable name '{name}' is not valid: use letters, digits and _, and no digit first"
        );
        let is_boolean_word = value.as_str().is_some_and(|text| {
            ["true", "false", "yes", "no"].contains(&text.to_lowercase().as_str())
        });
        let boolean = value.as_flag().filter(|_| is_boolean_word && !is_native);
        facts.insert(name.into(), boolean.map_or_else(|| value.clone(), Value::from));
    }
    ensure!(!facts.is_empty(), "No key/value pairs provided");
    let mut reply = Reply::new(false).with("ansible_facts", facts.clone());
    if call.flag("cacheable") {
        reply.effects.push(Effect::SetVariables(VarsUpdate::Facts(facts.clone())));
    }
    Ok(reply.with_effect(Effect::SetVariables(VarsUpdate::Set(facts))))
}

fn set_stats(call: &Call<'_>) -> Result<Reply> {
    let data = call.value("data").and_then(Value::as_map).cloned().unwrap_or_default();
    let per_host = call.flag("per_host");
    let aggregate = call.flag("aggregate");
    let stats = map! { "data" => data.clone(), "per_host" => per_host, "aggregate" => aggregate };
    Ok(Reply::new(false).with("ansible_stats", stats).with_effect(Effect::Stats {
        data,
        per_host,
        aggregate,
    }))
}
