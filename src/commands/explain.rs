//! `muster inventory --explain HOST VARIABLE`.

use anyhow::{Result, bail};
use muster_inventory::{Origin, Value, Variables, did_you_mean};

/// Lists each place that sets the variable, from the lowest precedence to the highest.
pub fn explain(variables: &Variables, host: &str, name: &str, as_json: bool) -> Result<String> {
    let vars = variables.host(host)?;
    let places = vars.definitions_of(name);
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
    let final_value = match vars.template(&format!("{{{{ {name} }}}}").into()) {
        _ if places.last().is_some_and(is_secret) => "(encrypted)".into(),
        Ok(value) => loader.mask(&value.to_python_json()?),
        Err(error) => format!("(not known before a run: {error:#})"),
    };
    let display_value = |place: &(Origin, Value)| {
        if is_secret(place) { Ok("(encrypted)".into()) } else { place.1.to_python_json() }
    };
    let rows = places
        .iter()
        .map(|place| Ok((place.0.to_string(), display_value(place)?)))
        .collect::<Result<Vec<_>>>()?;
    if as_json {
        let parse_json = |text: &str| {
            serde_json::from_str(text).unwrap_or_else(|_| serde_json::Value::from(text))
        };
        let entries = rows.iter().enumerate().map(|(index, (place, value))| {
            serde_json::json!({
                "place": place,
                "value": parse_json(value),
                "wins": index + 1 == rows.len(),
            })
        });
        let report = serde_json::json!({
            "host": host,
            "variable": name,
            "value": parse_json(&final_value),
            "places": entries.collect::<Vec<_>>(),
        });
        return Ok(serde_json::to_string_pretty(&report)?);
    }
    let width = rows.iter().map(|(place, _)| place.chars().count()).max().unwrap_or(0);
    let line = |(index, (place, value)): (usize, &(String, String))| {
        let label = if index + 1 == rows.len() { "wins" } else { "loses" };
        format!("  {label:<5} {place:<width$}  {value}\n")
    };
    let lines: String = rows.iter().enumerate().map(line).collect();
    Ok(crate::output::printable(&format!("{name} of {host} is {final_value}\n{lines}")))
}
