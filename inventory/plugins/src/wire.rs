//! Values as JSON, for a helper. `python/muster_helper/values.py` is the other side.
//!
//! Null, booleans, 64-bit integers, lists and text that may be a template are plain JSON. Any other
//! value is an object with one key, which names its type. A lazy map and an undefined value stay
//! here, and the helper gets a handle.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use muster_values::{Map, Value};
use serde_json::{Value as Json, json};

/// What one call has sent that must come back as the same object.
#[derive(Default)]
pub(crate) struct Wire {
    handles: Vec<Value>,
    secrets: Vec<Arc<str>>,
    /// Whether a `!vault` value has been received.
    pub has_vault: bool,
}

impl Wire {
    /// `is_secret` tells whether text is the plaintext of a `!vault` value.
    pub fn encode(&mut self, value: &Value, is_secret: &dyn Fn(&Arc<str>) -> bool) -> Json {
        let mut all = |items: &mut dyn Iterator<Item = &Value>| -> Json {
            items.map(|item| self.encode(item, is_secret)).collect()
        };
        let (tag, content) = match value {
            Value::Null => return Json::Null,
            Value::Bool(flag) => return (*flag).into(),
            Value::Int(number) => return (*number).into(),
            Value::Str(text) => return (**text).into(),
            Value::List(items) => return all(&mut items.iter()),
            Value::Tuple(items) => ("tuple", all(&mut items.iter())),
            Value::Map(map) => ("map", all(&mut map.iter().flat_map(<[&Value; 2]>::from))),
            Value::BigInt(number) => ("integer", number.to_string().into()),
            Value::Float(number) => ("float", format!("{number:?}").into()),
            Value::Unsafe(text) | Value::Verbatim(text) => {
                self.secrets.extend(is_secret(text).then(|| text.clone()));
                ("unsafe", (**text).into())
            }
            Value::Timestamp(text) => ("time", (**text).into()),
            Value::Duration(microseconds) => ("duration", (*microseconds).into()),
            Value::Vault(text) => ("vault", (**text).into()),
            Value::Lazy(_) => ("lazy", self.new_handle(value).into()),
            Value::Undefined(missing) => {
                ("undefined", json!([self.new_handle(value), missing.to_string(), missing.name()]))
            }
        };
        Json::Object([(tag.to_owned(), content)].into_iter().collect())
    }

    fn new_handle(&mut self, value: &Value) -> usize {
        self.handles.push(value.clone());
        self.handles.len() - 1
    }

    pub fn by_handle(&self, handle: &Json) -> Option<&Value> {
        self.handles.get(usize::try_from(handle.as_u64()?).ok()?)
    }

    pub fn decode(&mut self, json: Json) -> Result<Value> {
        let (tag, content) = match json {
            Json::String(text) => return Ok(self.secret(&text).unwrap_or_else(|| text.into())),
            Json::Array(items) => return items.into_iter().map(|item| self.decode(item)).collect(),
            Json::Object(tagged) => tagged.into_iter().next().context("a value has no type")?,
            scalar => return Ok(Value::from_json(scalar)),
        };
        Ok(match (tag.as_str(), content) {
            ("map", Json::Array(parts)) => {
                let mut parts = parts.into_iter();
                let mut map = Map::new();
                while let (Some(key), Some(value)) = (parts.next(), parts.next()) {
                    map.insert(self.decode(key)?, self.decode(value)?);
                }
                map.into()
            }
            ("tuple", items) => Value::tuple(self.decode(items)?.one_or_many().to_vec()),
            ("unsafe", Json::String(text)) => {
                self.secret(&text).unwrap_or_else(|| Value::Unsafe(text.into()))
            }
            ("integer", Json::String(digits)) => Value::parse_json(&digits)?,
            ("float", Json::String(text)) => Value::Float(text.parse()?),
            ("time", Json::String(text)) => Value::Timestamp(text.into()),
            ("duration", number) => {
                Value::Duration(number.as_i64().context("a duration is too long")?)
            }
            ("vault", Json::String(text)) => {
                self.has_vault = true;
                Value::Vault(text.into())
            }
            ("lazy", handle) => self.by_handle(&handle).context("a map is gone")?.clone(),
            ("undefined", parts) => match self.by_handle(&parts[0]) {
                Some(original) => original.clone(),
                None => Value::undefined(parts[1].as_str().unwrap_or_default()),
            },
            (other, _) => bail!("a value has the unknown type {other}"),
        })
    }

    fn secret(&self, text: &str) -> Option<Value> {
        self.secrets.iter().find(|secret| &***secret == text).cloned().map(Value::Unsafe)
    }
}

#[cfg(fuzzing)]
pub fn fuzz(bytes: &[u8]) {
    let decoded = serde_json::from_slice(bytes).map(|json| Wire::default().decode(json));
    std::hint::black_box(decoded.is_ok());
}

#[cfg(test)]
mod tests {
    use muster_values::map;

    use super::*;

    #[test]
    fn every_type_comes_back_as_it_was_sent() {
        let secret: Arc<str> = "s3cret".into();
        let sent = Value::from(map! {
            1 => Value::tuple([Value::Null, true.into()]),
            "numbers" => vec![Value::Float(0.1), Value::Float(f64::INFINITY), Value::Duration(5)],
            "large" => Value::parse_json("123456789012345678901234567890").unwrap(),
            "text" => vec![Value::from("{{ a }}"), Value::Unsafe("{{ b }}".into())],
            "day" => Value::Timestamp("2020-01-02".into()),
            "missing" => Value::undefined_name("x", "'x' is undefined".into()),
            "secret" => Value::Unsafe(secret.clone()),
        });
        let mut wire = Wire::default();
        let json = wire.encode(&sent, &|text| Arc::ptr_eq(text, &secret));
        let received = wire.decode(json).unwrap();
        assert_eq!(format!("{received:?}"), format!("{sent:?}"));
        let Some(Value::Unsafe(text)) = received.get("secret") else { unreachable!() };
        assert!(Arc::ptr_eq(text, &secret));
    }
}
