//! `add_host` and `group_by`.

use anyhow::{Context, Result};
use muster_inventory::{Inventory, Value, map};

use crate::catalogue::{Spec, module};
use crate::{Call, Effect, InventoryChange, Reply};

pub const ADD_HOST: Spec = module("add_host", "name|hostname groups|groupname:list *", |call| {
    Box::pin(async { add_host(call) })
})
.on_controller();

pub const GROUP_BY: Spec =
    module("group_by", "key! parents:list=all", |call| Box::pin(async { Ok(group_by(call)) }))
        .on_controller();

fn add_host(call: &Call<'_>) -> Result<Reply> {
    // Ansible also accepts `host` for `name` and `group` for `groups`, but still keeps those two as
    // host variables.
    let address = call
        .value("name")
        .or(call.value("host"))
        .context("name, host or hostname needs to be provided")?
        .to_string();
    let (name, port) = Inventory::split_address(&address);
    let listed = call.list(if call.has("groups") { "groups" } else { "group" });
    let groups: Vec<String> =
        listed.iter().flat_map(|names| names.split(',')).map(|name| name.trim().into()).collect();
    let mut vars = call.0.clone();
    vars.retain(|name, _| !matches!(name.as_str(), Some("name" | "groups")));
    vars.extend(port.map(|port| ("ansible_ssh_port".into(), port.into())));
    let changed = !call.vars().variables().inventory().has_host_with(name, &groups, &vars);
    let summary = map! {
        "host_name" => name,
        "groups" => Value::from_iter(&groups),
        "host_vars" => vars.clone(),
    };
    Ok(Reply::new(changed).with("add_host", summary).with_effect(Effect::ChangeInventory(
        InventoryChange::AddHost { name: name.into(), groups, vars },
    )))
}

fn group_by(call: &Call<'_>) -> Reply {
    let host = call.vars().name().to_owned();
    let group = call.text_or_empty("key").replace(' ', "-");
    let parents: Vec<_> = call.list("parents").iter().map(|name| name.replace(' ', "-")).collect();
    Reply::new(!call.vars().variables().inventory().is_member(&host, &group, &parents))
        .with("add_group", &group)
        .with("parent_groups", Value::from_iter(&parents))
        .with_effect(Effect::ChangeInventory(InventoryChange::AddToGroup { host, group, parents }))
}
