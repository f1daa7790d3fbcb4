//! `service_facts`.

use anyhow::Result;
use indexmap::IndexMap;
use muster_inventory::{Map, Value, map};
use muster_tasks::Fields;

use crate::catalogue::{Spec, module};
use crate::program::command_line;
use crate::{Call, Reply};

pub const SERVICE_FACTS: Spec =
    module!("service_facts", service_facts).untested("OpenRC and chkconfig");

async fn service_facts(call: &Call<'_>) -> Result<Reply> {
    let found = call.probe_slow(call.script(include_str!("service_facts.sh"))).await?;
    let all = [init_scripts(&found), openrc_services(&found), units(call, &found).await?];
    let services: Map =
        all.into_iter().flatten().map(|facts| (facts.get("name").into(), facts.into())).collect();
    if services.is_empty() {
        return Ok(Reply::skipped("Failed to find any services."));
    }
    Ok(Reply::from_facts(map! { "services" => services }))
}

fn rows(text: &str) -> impl Iterator<Item = Vec<&str>> {
    text.lines().map(|line| line.split_whitespace().collect())
}

fn init_scripts(found: &Fields) -> Vec<Map> {
    let describe = |row: Vec<&str>| match row[..] {
        // A script that cannot tell its state has `?`, and is left out.
        ["[", sign @ ("+" | "-"), "]", name] => {
            let state = if sign == "+" { "running" } else { "stopped" };
            Some(map! { "name" => name, "state" => state, "source" => "sysv" })
        }
        ["chkconfig", name, state, level_3] => {
            let status = if level_3 == "3:on" { "enabled" } else { "disabled" };
            Some(map! { "name" => name, "state" => state, "status" => status, "source" => "sysv" })
        }
        _ => None,
    };
    rows(&found.text("scripts")).filter_map(describe).collect()
}

fn openrc_services(found: &Fields) -> Vec<Map> {
    let levels = found.text("runlevels");
    let describe = |row: Vec<&str>| {
        let [name, state, ..] = row[..] else { return None };
        let listed = rows(&levels).find(|level_row| level_row.starts_with(&[name, "|"]))?;
        let runlevels = Some(listed.into_iter().skip(2).collect::<Value>()).filter(Value::is_true);
        Some(map! {
            "name" => name,
            "runlevels" => runlevels,
            "state" => state,
            "source" => "openrc",
        })
    };
    rows(&found.text("openrc").replace(['[', ']'], " ")).filter_map(describe).collect()
}

async fn units(call: &Call<'_>, found: &Fields) -> Result<Vec<Map>> {
    let unit = |name: &str, state: &str, status: &str| {
        map! { "name" => name, "state" => state, "status" => status, "source" => "systemd" }
    };
    let listed_files = found.text("files");
    let mut files: IndexMap<_, _> =
        rows(&listed_files).filter_map(|row| Some((*row.first()?, *row.get(1)?))).collect();
    let mut units = Vec::new();
    for row in rows(&found.text("units")) {
        let [name, load, active, detail, ..] = row[..] else { continue };
        let problem = [load, active]
            .into_iter()
            .find(|word| ["not-found", "masked", "failed"].contains(word));
        let status = problem.or(files.shift_remove(name)).unwrap_or(active);
        units.push(unit(name, if detail == "running" { "running" } else { "stopped" }, status));
    }
    // A file that is not listed as a unit can be the alias of one that runs. A template has no
    // state.
    let names: Vec<_> = files.keys().filter(|name| !name.contains("@.")).collect();
    let mut answer = String::new();
    if !names.is_empty() {
        answer =
            call.query(&command_line!["systemctl", "is-active", "--"].args(&names)).await?.stdout;
    }
    let states: IndexMap<_, _> = names.into_iter().zip(answer.lines()).collect();
    for (name, status) in &files {
        units.push(unit(name, states.get(&name).unwrap_or(&"unknown"), status));
    }
    Ok(units)
}
