//! `muster inventory --explain HOST VARIABLE`.

use anyhow::{Result, bail};
use muster_inventory::{Origin, Value, Variables, did_you_mean};

/// Each place that sets the variable, from the weakest to the one that wins.
pub fn explain(variables: &Variables, host: &str, name: &str, as_json: bool) -> Result<String> {
    let vars = variables.host(host)?;
    let places = vars.places_of(name);
    if places.is_empty() {
        bail!(
            "nothing in the inventory or -e sets {name} for {host}{}",
            did_you_mean(name, vars.names())
        );
    }
    let is_secret = |(origin, value): &(Origin, Value)| {
        origin.source.encrypted || matches!(value, Value::Vault(_))
    };
    let loader = variables.inventory().loader();
    let outcome = match vars.template(&format!("{{{{ {name} }}}}").into()) {
        _ if places.last().is_some_and(is_secret) => "(encrypted)".into(),
        Ok(value) => loader.mask(&value.to_python_json()?),
        Err(error) => format!("(not known before a run: {error:#})"),
    };
    let shown = |place: &(Origin, Value)| {
        if is_secret(place) { Ok("(encrypted)".into()) } else { place.1.to_python_json() }
    };
    let rows = places
        .iter()
        .map(|place| Ok((place.0.to_string(), shown(place)?)))
        .collect::<Result<Vec<_>>>()?;
    if as_json {
        let read = |text: &str| {
            serde_json::from_str(text).unwrap_or_else(|_| serde_json::Value::from(text))
        };
        let each = rows.iter().enumerate().map(|(index, (place, value))| serde_json::json!({ "place": place, "value": read(value), "wins": index + 1 == rows.len() }));
        let all = serde_json::json!({ "host": host, "variable": name, "value": read(&outcome), "places": each.collect::<Vec<_>>() });
        return Ok(serde_json::to_string_pretty(&all)?);
    }
    let width = rows.iter().map(|(place, _)| place.chars().count()).max().unwrap_or(0);
    let line = |(index, (place, value)): (usize, &(String, String))| {
        format!(
            "  {:<5} {place:<width$}  {value}\n",
            if index + 1 == rows.len() { "wins" } else { "loses" }
        )
    };
    Ok(crate::output::printable(&format!(
        "{name} of {host} is {outcome}\n{}",
        rows.iter().enumerate().map(line).collect::<String>()
    )))
}
