//! `getent`.

use anyhow::{Result, bail};
use muster_inventory::{Map, Value, map};

use crate::catalogue::{Spec, module};
use crate::program::command_line;
use crate::{Call, Reply};

pub const GETENT: Spec =
    module("getent", "database! key service split fail_key:bool=yes", |call| {
        Box::pin(getent(call))
    });

async fn getent(call: &Call<'_>) -> Result<Reply> {
    const NOT_FOUND: &str = "One or more supplied key could not be found in the database.";
    let database = call.operand("database")?;
    let key = call.operands("key")?;
    let program =
        command_line!["getent"].option("-s", call.non_empty("service")).arg(database).args(&key);
    let result = call.query(&program).await?;
    let facts = |entries: Map| Reply::from_facts(map! { format!("getent_{database}") => entries });
    match result.rc {
        0 => {}
        2 if !call.flag("fail_key") => {
            return Ok(facts(map! { key.concat() => Value::Null }).with("msg", NOT_FOUND));
        }
        2 => bail!(NOT_FOUND),
        3 => bail!("Enumeration not supported on this database."),
        _ => bail!("Missing arguments, or database unknown: {}", result.stderr.trim()),
    }
    let separator = call
        .non_empty("split")
        .or(["passwd", "shadow", "group", "gshadow"].contains(&database).then_some(":"));
    let mut records = Map::new();
    for line in result.stdout.lines() {
        let columns: Vec<_> = separator.map_or_else(
            || line.split_whitespace().collect(),
            |separator| line.split(separator).collect(),
        );
        let Some((name, rest)) = columns.split_first() else { continue };
        let known = records.entry((*name).into()).or_insert(Value::Null);
        *known =
            known.one_or_many().iter().cloned().chain([rest.iter().copied().collect()]).collect();
    }
    // A name with one record has that record, and one with several has a list of them.
    let entries: Map = records
        .into_iter()
        .map(|(name, all)| (name, if let [only] = all.one_or_many() { only.clone() } else { all }))
        .collect();
    Ok(facts(entries))
}
