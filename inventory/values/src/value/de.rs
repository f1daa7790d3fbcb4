//! Reading a value into a Rust type as leniently as Ansible reads a module's arguments.

use std::fmt::Display;

use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{self, Deserializer, Error as _, Expected, IntoDeserializer, Unexpected, Visitor};

use super::{Value, literal};

/// A conversion error. It says what was expected but never quotes the value, which may be a secret.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Mismatch(String);

impl de::Error for Mismatch {
    fn custom<T: Display>(message: T) -> Self {
        Self(message.to_string())
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        let found = match found {
            Unexpected::Bool(_) => "a boolean",
            Unexpected::Signed(_) | Unexpected::Unsigned(_) => "an integer",
            Unexpected::Float(_) => "a decimal number",
            Unexpected::Seq => "a list",
            Unexpected::Map => "a dictionary",
            Unexpected::Unit => "null",
            _ => "other text",
        };
        Self(format!("expected {}, found {found}", in_plain_words(expected)))
    }

    fn invalid_value(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self(format!("the value does not fit: expected {}", in_plain_words(expected)))
    }

    fn unknown_variant(_: &str, expected: &'static [&'static str]) -> Self {
        Self(format!("expected one of: {}", expected.join(", ")))
    }
}

/// serde names a kind of number by its Rust type.
fn in_plain_words(expected: &dyn Expected) -> String {
    let name = expected.to_string();
    let words = match name.as_str() {
        "i32" | "i64" => "a whole number",
        "u8" => "a whole number from 0 to 255",
        "u16" => "a whole number from 0 to 65535",
        "u32" | "u64" | "usize" => "a whole number that is not negative",
        "f64" => "a number",
        other => other,
    };
    words.into()
}

pub(crate) struct Lenient(pub Value);

impl IntoDeserializer<'_, Mismatch> for Lenient {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl Lenient {
    /// Passes the converted `value` to the visitor. If there is none, passes the original, so that
    /// the visitor can report the mismatch.
    fn converted<'de, V: Visitor<'de>>(
        self,
        value: Option<Value>,
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        value.map_or(self, Self).deserialize_any(visitor)
    }

    fn decimal(&self) -> Option<f64> {
        self.0.as_str().map_or(self.0.as_float(), |text| text.trim().parse().ok())
    }

    fn integer(&self) -> Option<Value> {
        const EXACT: f64 = (1_u64 << 53) as f64;
        let exact = self.0.as_str().and_then(|text| text.trim().parse().ok());
        let rounded =
            || self.decimal().filter(|n| n.fract() == 0.0 && n.abs() < EXACT).map(|n| n as i64);
        match self.0 {
            Value::Int(_) | Value::Bool(_) => None,
            _ => exact.or_else(rounded).map(Value::Int),
        }
    }

    /// Parses text that starts with `open` as a list or dictionary. `-e name=[...]` gives such
    /// text.
    fn parse_literal(&self, open: char) -> Option<Value> {
        self.0.as_str().filter(|text| text.starts_with(open)).and_then(literal::python_or_json)
    }
}

macro_rules! integers {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
            let integer = self.integer();
            self.converted(integer, visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Lenient {
    type Error = Mismatch;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        match self.0 {
            Value::Null => visitor.visit_unit(),
            Value::Bool(flag) => visitor.visit_bool(flag),
            Value::Int(number) => visitor.visit_i64(number),
            Value::Float(number) => visitor.visit_f64(number),
            Value::BigInt(number) => match u64::try_from(number.as_ref()) {
                Ok(number) => visitor.visit_u64(number),
                Err(_) => visitor.visit_str(&number.to_string()),
            },
            Value::Duration(_) => visitor.visit_str(&self.0.to_string()),
            Value::Str(text)
            | Value::Unsafe(text)
            | Value::Verbatim(text)
            | Value::Timestamp(text) => visitor.visit_str(&text),
            Value::List(items) | Value::Tuple(items) => {
                SeqDeserializer::new(items.iter().cloned().map(Self)).deserialize_any(visitor)
            }
            Value::Map(map) => {
                let entries =
                    map.iter().map(|(key, value)| (Self(key.clone()), Self(value.clone())));
                MapDeserializer::new(entries).deserialize_any(visitor)
            }
            Value::Vault(_) | Value::Lazy(_) | Value::Undefined(_) => {
                Err(Mismatch::custom("the value was not evaluated"))
            }
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        let flag = self.0.as_flag().map(Value::Bool);
        self.converted(flag, visitor)
    }

    integers!(deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64);
    integers!(deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64);

    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        self.deserialize_f64(visitor)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        let decimal = self.decimal().map(Value::Float);
        self.converted(decimal, visitor)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        let text = self.0.nearest_float().map(|_| self.0.to_string().into());
        self.converted(text, visitor)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        self.deserialize_str(visitor)
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        let list = self.parse_literal('[').or_else(|| match self.0.as_str() {
            Some("") => Some(Vec::new().into()),
            Some(text) => Some(text.split(',').collect()),
            None => self.0.nearest_float().map(|_| vec![self.0.clone()].into()),
        });
        self.converted(list, visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        let map = self.parse_literal('{');
        self.converted(map, visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        self.deserialize_map(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        match self.0 {
            Value::Map(map) => {
                let entries =
                    map.iter().map(|(key, value)| (Self(key.clone()), Self(value.clone())));
                visitor.visit_enum(MapAccessDeserializer::new(MapDeserializer::new(entries)))
            }
            other => visitor.visit_enum(other.to_string().into_deserializer()),
        }
    }

    serde::forward_to_deserialize_any! {
        char bytes byte_buf unit unit_struct tuple tuple_struct ignored_any
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde::de::DeserializeOwned;

    use super::*;

    fn read<T: DeserializeOwned>(python: &str) -> Result<T, String> {
        T::deserialize(Lenient(literal::python(python).unwrap())).map_err(|error| error.to_string())
    }

    #[test]
    fn scalars_convert_as_module_arguments_do() {
        assert_eq!(read("'Yes'"), Ok(true));
        assert_eq!(read("' 22'"), Ok(22_u16));
        assert_eq!(read("'22.0'"), Ok(22_u16));
        assert_eq!(read("1.5"), Ok("1.5".to_owned()));
        assert_eq!(read("'1,2'"), Ok(vec![1, 2]));
        assert_eq!(read("'[1, 2]'"), Ok(vec![1, 2]));
        assert_eq!(read("{1: 'off'}"), Ok(BTreeMap::from([("1".to_owned(), false)])));
    }

    #[test]
    fn a_mismatch_does_not_quote_the_value() {
        assert_eq!(
            read::<u16>("'hunter2'"),
            Err("expected a whole number from 0 to 65535, found other text".into())
        );
        assert_eq!(
            read::<u16>("70000"),
            Err("the value does not fit: expected a whole number from 0 to 65535".into())
        );
        assert!(
            read::<u16>("1.5").is_err()
                && read::<bool>("'maybe'").is_err()
                && read::<String>("[]").is_err()
        );
    }
}
