//! `add_host` and `group_by`.

use anyhow::{Context, Result};
use muster_inventory::{Inventory, Value, map};

use crate::arguments::{OtherArguments, arguments, texts_of};
use crate::catalogue::{Spec, module};
use crate::{Call, Effect, InventoryChange, Reply};

pub const ADD_HOST: Spec = module!("add_host", AddHostArgs, add_host).on_controller();

arguments! {
    struct AddHostArgs {
        #[aliases("hostname")]
        name: Option<String>,
        #[aliases("groupname")]
        groups: Option<Vec<String>>,
        others: OtherArguments,
    }
}

pub const GROUP_BY: Spec = module!("group_by", GroupByArgs, group_by).on_controller();

arguments! {
    struct GroupByArgs {
        key: String,
        parents: Vec<String> = "all",
    }
}

async fn add_host(call: &Call<'_>, args: &AddHostArgs) -> Result<Reply> {
    // Ansible also accepts `host` for `name` and `group` for `groups`, but still keeps those two as
    // host variables.
    let mut vars = args.others.0.clone();
    let address = args.name.clone().or_else(|| vars.get("host").map(ToString::to_string));
    let address = address.context("name, host or hostname needs to be provided")?;
    let (name, port) = Inventory::split_address(&address);
    let listed = match &args.groups {
        Some(groups) => groups.clone(),
        None => texts_of(vars.get("group").map_or(&[][..], Value::one_or_many)),
    };
    let groups: Vec<String> =
        listed.iter().flat_map(|names| names.split(',')).map(|name| name.trim().into()).collect();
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

async fn group_by(call: &Call<'_>, args: &GroupByArgs) -> Result<Reply> {
    let host = call.vars().name().to_owned();
    let group = args.key.replace(' ', "-");
    let parents: Vec<_> = args.parents.iter().map(|name| name.replace(' ', "-")).collect();
    Ok(Reply::new(!call.vars().variables().inventory().is_member(&host, &group, &parents))
        .with("add_group", &group)
        .with("parent_groups", Value::from_iter(&parents))
        .with_effect(Effect::ChangeInventory(InventoryChange::AddToGroup { host, group, parents })))
}
