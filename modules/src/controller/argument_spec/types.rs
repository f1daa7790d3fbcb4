//! The types that an argument spec may name, and the conversion of a value to one of them.

use anyhow::{Context, Result, bail, ensure};
use muster_inventory::regex::{self, Flags};
use muster_inventory::{KeyValues, Release, Value};

/// The name of a value's type in Python.
pub(super) fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "NoneType",
        Value::Bool(_) => "bool",
        Value::Int(_) | Value::BigInt(_) => "int",
        Value::Float(_) => "float",
        _ if value.as_list().is_some() => "list",
        _ if value.as_map().is_some() => "dict",
        _ => "str",
    }
}

/// # Errors
/// The reason why `value` is not of the type `wanted`.
pub(super) fn convert(value: &Value, wanted: &str, release: Release) -> Result<Value> {
    let wrong_type =
        |target: &str| format!("<class '{}'> cannot be converted to {target}", type_name(value));
    Ok(match wanted {
        "raw" => value.clone(),
        "str" | "path" if value.is_null() && release.null_converts_to_empty_text() => "".into(),
        "str" | "path" => {
            ensure!(!value.is_null(), "'None' is not a string and conversion is not allowed");
            value.to_string().into()
        }
        "bool" => {
            ensure!(!value.is_null() && !value.is_container(), wrong_type("a bool"));
            let flag = value.as_flag();
            flag.with_context(|| format!("The value '{value}' is not a valid boolean"))?.into()
        }
        "int" => integer(value).with_context(|| {
            let quote = if value.as_str().is_some() { "'" } else { "" };
            format!("\"{quote}{value}{quote}\" cannot be converted to an int")
        })?,
        "float" => number(value).with_context(|| wrong_type("a float"))?.into(),
        "list" => list(value).with_context(|| wrong_type("a list"))?,
        "dict" => match value.as_str() {
            Some(text) => dictionary(text)?,
            None => value.as_map().with_context(|| wrong_type("a dict"))?.clone().into(),
        },
        "json" | "jsonarg" => {
            ensure!(value.as_str().is_some() || value.is_container(), wrong_type("a json string"));
            value.clone()
        }
        "bytes" | "bits" => {
            let (letter, word, target) = match wanted {
                "bytes" => ('B', "byte", "a Byte value"),
                _ => ('b', "bit", "a Bit value"),
            };
            ensure!(is_size(value, letter, word)?, wrong_type(target));
            value.clone()
        }
        _ => bail!("there is no such type"),
    })
}

fn number(value: &Value) -> Option<f64> {
    value.as_str().map_or_else(|| value.as_float(), |text| text.trim().parse().ok())
}

fn integer(value: &Value) -> Option<Value> {
    if matches!(value, Value::Bool(_) | Value::Int(_) | Value::BigInt(_)) {
        return Some(value.clone());
    }
    let whole = number(value).filter(|number| number.fract() == 0.0)?;
    Some(value.read_as::<i64>().unwrap_or(whole as i64).into())
}

fn list(value: &Value) -> Option<Value> {
    match value.as_str() {
        Some(text) => Some(text.split(',').collect()),
        None if value.as_list().is_some() => Some(value.clone()),
        None if value.is_null() || value.is_container() => None,
        None => Some(Value::from_iter([value.to_string()])),
    }
}

fn dictionary(text: &str) -> Result<Value> {
    let parsed = KeyValues::dictionary(text).filter(|_| !text.trim().is_empty());
    Ok(parsed.context("dictionary requested, could not parse JSON or key=value")?.into())
}

/// Whether `value` is a size such as `10`, `1.5K`, `2 MB` or `3 gigabyte`. `letter` and `word` are
/// the two ways to write the unit.
fn is_size(value: &Value, letter: char, word: &str) -> Result<bool> {
    let prefix = "(?i:[KMGTPEZY])";
    let long_prefix = "(?i:kilo|mega|giga|tera|peta|exa|zetta|yotta)";
    let unit = format!("[bB]|{prefix}{letter}?|{long_prefix}?(?i:{word})");
    let pattern = regex::compile(&format!(r"^[0-9]*\.?[0-9]+\s*({unit})?\s*$"), Flags::default())?;
    Ok(pattern.is_match(&value.to_string())?)
}
