//! `getent`.

use anyhow::{Result, bail, ensure};
use muster_inventory::{Map, Value, map};

use crate::arguments::{TextField, arguments, named};
use crate::catalogue::{Spec, module};
use crate::program::command_line;
use crate::{Call, Reply};

pub const GETENT: Spec = module!("getent", GetentArgs, getent);

arguments! {
    struct GetentArgs {
        database: String,
        key: Option<String>,
        service: Option<String>,
        split: Option<String>,
        fail_key: bool = true,
    }
}

async fn getent(call: &Call<'_>, args: &GetentArgs) -> Result<Reply> {
    const NOT_FOUND: &str = "One or more supplied key could not be found in the database.";
    let database = named!(args.database).operand()?;
    let key = named!(args.key).optional_operand()?;
    ensure!(
        args.split.as_deref() != Some("") || !call.release().getent_refuses_empty_split(),
        "split must not be empty"
    );
    let program =
        command_line!["getent"].option("-s", args.service.non_empty()).arg(database).args(key);
    let result = call.query(&program).await?;
    let facts = |entries: Map| Reply::from_facts(map! { format!("getent_{database}") => entries });
    match result.rc {
        0 => {}
        2 if !args.fail_key => {
            return Ok(
                facts(map! { key.unwrap_or_default() => Value::Null }).with("msg", NOT_FOUND)
            );
        }
        2 => bail!(NOT_FOUND),
        3 => bail!("Enumeration not supported on this database."),
        _ => bail!("Missing arguments, or database unknown: {}", result.stderr.trim()),
    }
    let separator = args
        .split
        .non_empty()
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
