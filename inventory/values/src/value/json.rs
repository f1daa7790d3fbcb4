//! JSON: conversion from serde_json, and a writer that matches Python's byte for byte.

use std::fmt::Write;

use anyhow::{Result, anyhow, ensure};
use num_bigint::BigInt;
use serde::ser::{Error, Serialize, Serializer};

use super::{Map, Value, print};
use crate::bytes::python_surrogate;
use crate::limits;

const VAULT_KEY: &str = "__ansible_vault";
const UNSAFE_KEY: &str = "__ansible_unsafe";

impl Value {
    /// Writes JSON as Python's `json.dumps` does by default.
    pub fn to_python_json(&self) -> Result<String> {
        self.to_single_line_json(false)
    }

    /// Like [`Self::to_python_json`], but marks unsafe text so that it is still unsafe when it is
    /// read back.
    pub fn to_marked_json(&self) -> Result<String> {
        self.to_single_line_json(true)
    }

    fn to_single_line_json(&self, mark_unsafe: bool) -> Result<String> {
        let separators = (", ", ": ");
        to_json(
            self,
            JsonStyle { indent: None, sort_keys: false, ascii_only: true, separators, mark_unsafe },
        )
    }

    /// Reads JSON, with integers of any size.
    pub fn parse_json(text: &str) -> Result<Self> {
        let json =
            serde_json::from_str(text).map_err(|error| anyhow!("not valid JSON: {error}"))?;
        let value = Self::from_json(json);
        // serde_json rounds an integer beyond 64 bits to a float. If that may have happened, parse
        // again with the YAML reader, which also reads JSON and keeps such an integer exact.
        let may_be_rounded =
            |leaf: &Self| matches!(leaf, Self::Float(number) if number.abs() >= i64::MAX as f64);
        if value.find_leaf(&may_be_rounded).is_none() {
            return Ok(value);
        }
        let list = crate::yaml::parse_yaml(&format!("[{text}]"), "the JSON")?;
        Ok(list.items().first().map_or(value, |exact| exact.value.clone()))
    }

    pub fn from_json(json: serde_json::Value) -> Self {
        use serde_json::Value as Json;
        match json {
            Json::Null => Self::Null,
            Json::Bool(flag) => flag.into(),
            Json::Number(number) => match (number.as_i64(), number.as_f64()) {
                (Some(whole), _) => whole.into(),
                (None, Some(decimal)) if number.is_f64() => Self::Float(decimal),
                _ => BigInt::from(number.as_u64().unwrap_or_default()).into(),
            },
            Json::String(text) => text.into(),
            Json::Array(items) => items.into_iter().map(Self::from_json).collect(),
            Json::Object(map) => {
                let entries =
                    map.into_iter().map(|(key, value)| (key.into(), Self::from_json(value)));
                entries.collect::<Map>().into()
            }
        }
    }
}

/// If `map` is one of Ansible's marker objects, returns the vaulted or unsafe text that it
/// represents.
pub(crate) fn from_marker(map: &Map) -> Option<Value> {
    match map.get(VAULT_KEY).and_then(Value::as_str) {
        Some(text) => Some(Value::Vault(text.into())),
        None => map.get(UNSAFE_KEY).cloned().map(Value::into_unsafe),
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_unit(),
            Self::Bool(flag) => serializer.serialize_bool(*flag),
            Self::Int(number) => serializer.serialize_i64(*number),
            Self::BigInt(number) => match u64::try_from(number.as_ref()) {
                Ok(number) => serializer.serialize_u64(number),
                // A `serde_json::Value` cannot hold a larger integer, so it is written as text.
                Err(_) => serializer.collect_str(number),
            },
            Self::Float(number) => serializer.serialize_f64(*number),
            Self::Str(text) | Self::Unsafe(text) | Self::Verbatim(text) | Self::Timestamp(text) => {
                serializer.serialize_str(text)
            }
            Self::Duration(_) => serializer.collect_str(self),
            Self::Vault(text) => serializer.collect_map([(VAULT_KEY, text)]),
            Self::List(items) | Self::Tuple(items) => items.serialize(serializer),
            Self::Map(map) => map.serialize(serializer),
            Self::Lazy(_) | Self::Undefined(_) => {
                Err(S::Error::custom("the value was not evaluated"))
            }
        }
    }
}

/// The arguments of Python's `json.dumps`.
#[derive(Clone, Copy)]
pub struct JsonStyle<'a> {
    pub indent: Option<usize>,
    pub sort_keys: bool,
    pub ascii_only: bool,
    /// The separator after an item, and the separator after a key.
    pub separators: (&'a str, &'a str),
    /// Write unsafe text as a marker object, so that it is still unsafe when read back.
    pub mark_unsafe: bool,
}

pub fn to_json(value: &Value, style: JsonStyle<'_>) -> Result<String> {
    let mut writer = Writer { out: String::new(), style };
    writer.value(value, 0)?;
    Ok(writer.out)
}

struct Writer<'a> {
    out: String,
    style: JsonStyle<'a>,
}

impl Writer<'_> {
    fn value(&mut self, value: &Value, depth: usize) -> Result<()> {
        ensure!(self.out.len() <= limits::REPORT_BYTES, "the JSON would be larger than the limit");
        match value {
            Value::Vault(text) => self.marker(VAULT_KEY, text, depth)?,
            Value::Unsafe(text) if self.style.mark_unsafe => {
                self.marker(UNSAFE_KEY, text, depth)?
            }
            Value::Duration(_) => self.string(&value.to_string())?,
            Value::Timestamp(text) => self.string(&text.replacen(' ', "T", 1))?,
            Value::Str(text) | Value::Unsafe(text) | Value::Verbatim(text) => self.string(text)?,
            Value::List(items) | Value::Tuple(items) => {
                self.block(['[', ']'], items, depth, |writer, item| writer.value(item, depth + 1))?;
            }
            Value::Map(map) => {
                let mut entries: Vec<_> = map.iter().collect();
                if self.style.sort_keys {
                    entries.sort_by(|left, right| left.0.total_order(right.0));
                }
                self.block(['{', '}'], &entries, depth, |writer, (key, value)| {
                    match key.as_str() {
                        Some(text) => writer.string(text)?,
                        None => writer.string(&unquoted(key))?,
                    }
                    writer.out.push_str(writer.style.separators.1);
                    writer.value(value, depth + 1)
                })?;
            }
            other => self.out.push_str(&unquoted(other)),
        }
        Ok(())
    }

    fn marker(&mut self, key: &str, text: &str, depth: usize) -> Result<()> {
        self.value(&Map::from([(key.into(), text.into())]).into(), depth)
    }

    fn block<T>(
        &mut self,
        [open, close]: [char; 2],
        items: &[T],
        depth: usize,
        mut write: impl FnMut(&mut Self, &T) -> Result<()>,
    ) -> Result<()> {
        self.out.push(open);
        for (index, item) in items.iter().enumerate() {
            if index > 0 {
                self.out.push_str(self.style.separators.0);
            }
            self.new_line(depth + 1);
            write(self, item)?;
        }
        if !items.is_empty() {
            self.new_line(depth);
        }
        self.out.push(close);
        Ok(())
    }

    fn new_line(&mut self, depth: usize) {
        if let Some(indent) = self.style.indent {
            self.out.push('\n');
            self.out.extend(std::iter::repeat_n(' ', indent * depth));
        }
    }

    fn string(&mut self, text: &str) -> Result<()> {
        for c in serde_json::to_string(text)?.chars() {
            if let Some(unit) = python_surrogate(c).filter(|_| self.style.ascii_only) {
                write!(self.out, "\\u{unit:04x}")?;
            } else if self.style.ascii_only && c > '~' {
                for unit in c.encode_utf16(&mut [0; 2]) {
                    write!(self.out, "\\u{unit:04x}")?;
                }
            } else {
                self.out.push(c);
            }
        }
        Ok(())
    }
}

fn unquoted(value: &Value) -> String {
    match value {
        Value::Null => "null".into(),
        Value::Bool(flag) => flag.to_string(),
        Value::Float(number) => {
            print::float(*number).replace("inf", "Infinity").replace("nan", "NaN")
        }
        other => other.to_string(),
    }
}
