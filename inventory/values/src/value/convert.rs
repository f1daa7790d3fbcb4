//! Conversions from Rust types to [`Value`].

use std::sync::Arc;

use super::{Map, Value};

/// Builds a [`Map`] from keys and values of any types that convert to [`Value`].
#[macro_export]
macro_rules! map {
    ($($key:expr => $value:expr),* $(,)?) => {
        $crate::Map::from([$(($crate::Value::from($key), $crate::Value::from($value))),*])
    };
}

macro_rules! convert {
    ($($from:ty => $make:expr),* $(,)?) => {
        $(impl From<$from> for Value {
            fn from(value: $from) -> Self {
                ($make)(value)
            }
        })*
    };
}

convert! {
    &str => |text: &str| Self::Str(text.into()),
    &String => |text: &String| Self::Str(text.as_str().into()),
    String => |text: String| Self::Str(text.into()),
    bool => Self::Bool,
    i64 => Self::Int,
    i32 => |number: i32| Self::Int(number.into()),
    u32 => |number: u32| Self::Int(number.into()),
    u64 => |number: u64| Self::Int(number.try_into().unwrap_or(i64::MAX)),
    usize => |number: usize| Self::Int(number.try_into().unwrap_or(i64::MAX)),
    f64 => Self::Float,
    Vec<Value> => |items| Self::List(Arc::new(items)),
    Map => |map| Self::Map(Arc::new(map)),
    &Value => Value::clone,
}

impl<T: Into<Self>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<T: Into<Self>> FromIterator<T> for Value {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::List(Arc::new(items.into_iter().map(Into::into).collect()))
    }
}
