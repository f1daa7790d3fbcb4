//! `service_facts`.

use anyhow::Result;
use muster_inventory::{Map, map};

use crate::catalogue::{Spec, module};
use crate::{Call, Reply};

pub const SERVICE_FACTS: Spec = module("service_facts", "", |call| Box::pin(service_facts(call)));

const PROBE: &str = r#"field scripts; ! has service || service --status-all 2>&1
    [ -d /run/systemd/system ] || exit 0
    field units; systemctl list-units --no-pager --no-legend --plain --type service --all || exit
    field files; systemctl list-unit-files --no-pager --no-legend --type service --all"#;

async fn service_facts(call: &Call<'_>) -> Result<Reply> {
    let found = call.examine(call.script(PROBE)).await?;
    let rows = |name| {
        found
            .text(name)
            .lines()
            .map(|line| line.split_whitespace().map(String::from).collect())
            .collect::<Vec<Vec<_>>>()
    };
    let (mut services, files) = (Map::new(), rows("files"));
    for row in rows("scripts") {
        if let [open, sign, _, name] = &row[..]
            && open == "["
        {
            services.insert(name.into(), map! { "name" => name, "state" => if sign == "+" { "running" } else { "stopped" }, "source" => "sysv" }.into());
        }
    }
    let unit = |name: &String, state: &str, status: &str| {
        (
            name.into(),
            map! { "name" => name, "state" => state, "status" => status, "source" => "systemd" }
                .into(),
        )
    };
    services.extend(files.iter().filter_map(|row| {
        Some(unit(
            row.first()?,
            if row.first()?.contains("@.") { "unknown" } else { "inactive" },
            row.get(1)?,
        ))
    }));
    for row in rows("units") {
        let [name, load, active, detail, ..] = &row[..] else { continue };
        let trouble = [load, active]
            .into_iter()
            .find(|word| ["not-found", "masked", "failed"].contains(&word.as_str()));
        let status = trouble
            .or(files.iter().find(|file| file.first() == Some(name)).and_then(|file| file.get(1)))
            .unwrap_or(active);
        services.extend([unit(
            name,
            if detail == "running" { "running" } else { "stopped" },
            status,
        )]);
    }
    if services.is_empty() {
        return Ok(Reply::skipped("Failed to find any services."));
    }
    Ok(Reply::of_facts(map! { "services" => services }))
}
