//! The value type. It behaves like Ansible's values, which are mostly Python's.

mod by_address;
mod convert;
mod de;
mod integer;
pub mod json;
pub mod literal;
pub mod merge;
pub mod print;
mod range;
mod search;
mod size;
mod undefined;

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use anyhow::{Result, bail};
use indexmap::{Equivalent, IndexMap};
use num_bigint::BigInt;

pub use self::search::list_contains;
pub use self::size::Content;
pub use self::undefined::Undefined;

/// The prefix of the placeholder text that `omit` evaluates to.
pub const OMIT_PREFIX: &str = "__omit_place_holder__";

/// A dictionary in the order written. Keys are values, as in YAML; `get` also takes a `&str`.
pub type Map = IndexMap<Value, Value>;

/// Cheap to clone. Equality is Python's: `1`, `1.0` and `true` are equal, as are all kinds of text.
#[derive(Clone, Debug)]
pub enum Value {
    Null,
    Bool(bool),
    Int(i64),
    /// An integer beyond 64 bits. It can be printed and compared, but not computed with.
    BigInt(Arc<BigInt>),
    Float(f64),
    /// Text that may hold a template.
    Str(Arc<str>),
    /// Text that is never templated.
    Unsafe(Arc<str>),
    /// Text from `to_json` and similar filters. It is never templated, and never parsed back into a
    /// list or map.
    Verbatim(Arc<str>),
    /// A YAML date or time, as Python prints it.
    Timestamp(Arc<str>),
    /// The difference of two dates, in microseconds.
    Duration(i64),
    /// The encrypted text of a `!vault` value.
    Vault(Arc<str>),
    List(Arc<Vec<Value>>),
    Tuple(Arc<Vec<Value>>),
    Map(Arc<Map>),
    /// Only inside a template: a map whose entries are computed when read.
    Lazy(Arc<dyn LazyMap>),
    /// Only inside a template: something that does not exist or has failed, which is an error once
    /// used.
    Undefined(Undefined),
}

/// A map such as `hostvars`, too costly to compute whole.
pub trait LazyMap: fmt::Debug + Send + Sync {
    fn keys(&self) -> Vec<Value>;
    fn contains(&self, key: &str) -> bool;
    fn get(&self, key: &str) -> Result<Option<Value>>;
    /// Whether an entry that is undefined is part of the whole map, or is left out of it.
    fn lists_undefined_entries(&self) -> bool {
        false
    }
}

impl Value {
    pub fn tuple(items: impl IntoIterator<Item = Self>) -> Self {
        Self::Tuple(Arc::new(items.into_iter().collect()))
    }

    /// Marks all text inside as never to be templated.
    #[must_use]
    pub fn into_unsafe(self) -> Self {
        match self {
            Self::Str(text) => Self::Unsafe(text),
            _ if !self.may_have(Content::PlainText) => self,
            Self::List(items) => items.iter().cloned().map(Self::into_unsafe).collect(),
            Self::Tuple(items) => Self::tuple(items.iter().cloned().map(Self::into_unsafe)),
            Self::Map(map) => {
                let entries =
                    map.iter().map(|(key, value)| (key.clone(), value.clone().into_unsafe()));
                entries.collect::<Map>().into()
            }
            other => other,
        }
    }

    /// Whether any text inside is from a host or a lookup, and so must never become code.
    pub fn has_unsafe(&self) -> bool {
        self.may_have(Content::Unsafe)
    }

    pub fn is_container(&self) -> bool {
        matches!(self, Self::List(_) | Self::Tuple(_) | Self::Map(_))
    }

    /// A dictionary's entry.
    pub fn get(&self, key: &str) -> Option<&Self> {
        self.as_map()?.get(key)
    }

    /// The items of a list, nothing for null, and otherwise the value alone.
    pub fn one_or_many(&self) -> &[Self] {
        if self.is_null() { &[] } else { self.as_list().unwrap_or(std::slice::from_ref(self)) }
    }

    /// Converts the value to `T`, as leniently as Ansible converts a module's argument.
    pub fn read_as<T: serde::de::DeserializeOwned>(&self) -> Result<T> {
        Ok(T::deserialize(de::Lenient(self.clone()))?)
    }

    /// Applies `change` to every value at any depth that is not a list or map, but not to keys.
    /// Lists and maps in which nothing changes are shared with the original.
    pub fn map_leaves(&self, change: &mut impl FnMut(&Self) -> Result<Self>) -> Result<Self> {
        let mut rebuilt = self.clone();
        match (self, &mut rebuilt) {
            (Self::List(items) | Self::Tuple(items), Self::List(copy) | Self::Tuple(copy)) => {
                for (index, item) in items.iter().enumerate() {
                    let changed = item.map_leaves(change)?;
                    if !changed.is_same_object(item) {
                        Arc::make_mut(copy)[index] = changed;
                    }
                }
            }
            (Self::Map(map), Self::Map(copy)) => {
                for (index, value) in map.values().enumerate() {
                    let changed = value.map_leaves(change)?;
                    if !changed.is_same_object(value) {
                        Arc::make_mut(copy)[index] = changed;
                    }
                }
            }
            (leaf, _) => return change(leaf),
        }
        Ok(rebuilt)
    }

    /// Whether `self` is a clone of `other`, as with Python's `is`.
    fn is_same_object(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::List(left), Self::List(right)) | (Self::Tuple(left), Self::Tuple(right)) => {
                Arc::ptr_eq(left, right)
            }
            (Self::Map(left), Self::Map(right)) => Arc::ptr_eq(left, right),
            (Self::Str(left), Self::Str(right))
            | (Self::Unsafe(left), Self::Unsafe(right))
            | (Self::Verbatim(left), Self::Verbatim(right)) => Arc::ptr_eq(left, right),
            (Self::Float(left), Self::Float(right)) => left.to_bits() == right.to_bits(),
            _ => std::mem::discriminant(self) == std::mem::discriminant(other) && self == other,
        }
    }

    /// Finds the first value at any depth that is not a list or map and that satisfies `is_wanted`.
    /// Keys are not searched.
    pub fn find_leaf(&self, is_wanted: &impl Fn(&Self) -> bool) -> Option<&Self> {
        match self {
            Self::Map(map) => map.values().find_map(|value| value.find_leaf(is_wanted)),
            Self::List(items) | Self::Tuple(items) => {
                items.iter().find_map(|item| item.find_leaf(is_wanted))
            }
            leaf => is_wanted(leaf).then_some(leaf),
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Str(text) | Self::Unsafe(text) | Self::Verbatim(text) | Self::Timestamp(text) => {
                Some(text)
            }
            _ => None,
        }
    }

    /// The items of a list or tuple.
    pub fn as_list(&self) -> Option<&[Self]> {
        match self {
            Self::List(items) | Self::Tuple(items) => Some(items),
            _ => None,
        }
    }

    pub fn as_map(&self) -> Option<&Map> {
        match self {
            Self::Map(map) => Some(map),
            _ => None,
        }
    }

    /// An integer, or a boolean counted as one.
    pub fn as_int(&self) -> Option<i64> {
        match *self {
            Self::Int(number) => Some(number),
            Self::Bool(flag) => Some(flag.into()),
            _ => None,
        }
    }

    pub fn as_float(&self) -> Option<f64> {
        match *self {
            Self::Float(number) => Some(number),
            _ => self.as_int().map(|number| number as f64),
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// Whether Python treats the value as true.
    pub fn is_true(&self) -> bool {
        match self {
            Self::Null | Self::Undefined(_) => false,
            Self::List(items) | Self::Tuple(items) => !items.is_empty(),
            Self::Map(map) => !map.is_empty(),
            other => other.as_str() != Some("") && other.as_float() != Some(0.0),
        }
    }

    /// Converts the value as Ansible converts a boolean argument or setting.
    pub fn as_flag(&self) -> Option<bool> {
        match self.as_str().map(|text| text.trim().to_lowercase()).as_deref() {
            Some("y" | "yes" | "on" | "1" | "true" | "t") => Some(true),
            Some("n" | "no" | "off" | "0" | "false" | "f") => Some(false),
            _ => self
                .as_float()
                .filter(|number| [0.0, 1.0].contains(number))
                .map(|number| number == 1.0),
        }
    }

    /// Names the kind of value for a message. Messages never quote the value itself, because it may
    /// be a secret.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "a boolean",
            Self::Int(_) => "an integer",
            Self::BigInt(_) => "an integer beyond 64 bits",
            Self::Float(_) => "a decimal number",
            Self::Str(_) | Self::Unsafe(_) | Self::Verbatim(_) | Self::Vault(_) => "text",
            Self::Timestamp(_) => "a date",
            Self::Duration(_) => "a duration",
            Self::List(_) | Self::Tuple(_) => "a list",
            Self::Map(_) | Self::Lazy(_) => "a dictionary",
            Self::Undefined(_) => "an undefined value",
        }
    }

    /// Orders two values as Python's `<` does, which fails for values of incompatible types.
    pub fn compare(&self, other: &Self) -> Result<Ordering> {
        let left = self.defined()?;
        let right = other.defined()?;
        if let (Some(left), Some(right)) = (left.as_int(), right.as_int()) {
            Ok(left.cmp(&right))
        } else if let (Self::Duration(left), Self::Duration(right)) = (left, right) {
            Ok(left.cmp(right))
        } else if let (Self::BigInt(left), Self::BigInt(right)) = (left, right) {
            Ok(left.cmp(right))
        } else if let (Self::BigInt(big), Self::Int(small)) = (left, right) {
            Ok(big.as_ref().cmp(&BigInt::from(*small)))
        } else if let (Self::Int(_), Self::BigInt(_)) = (left, right) {
            right.compare(left).map(Ordering::reverse)
        } else if let (Some(left), Some(right)) = (left.nearest_float(), right.nearest_float()) {
            Ok(left.partial_cmp(&right).unwrap_or_else(|| left.is_nan().cmp(&right.is_nan())))
        } else if let (Some(left), Some(right)) = (left.as_str(), right.as_str()) {
            Ok(left.cmp(right))
        } else if let (Some(left), Some(right)) = (left.as_list(), right.as_list()) {
            match left.iter().zip(right).find(|(left, right)| left != right) {
                Some((left, right)) => left.compare(right),
                None => Ok(left.len().cmp(&right.len())),
            }
        } else {
            bail!("cannot compare {} with {}", left.kind(), right.kind())
        }
    }

    /// A total order over all values. It agrees with `compare` wherever `compare` succeeds.
    pub fn total_order(&self, other: &Self) -> Ordering {
        let rank = |value: &Self| {
            (value.as_list().is_some(), value.as_str().is_some(), value.nearest_float().is_some())
        };
        if let (Some(left), Some(right)) = (self.as_list(), other.as_list()) {
            let mut orders = left.iter().zip(right).map(|(left, right)| left.total_order(right));
            return orders.find(|order| order.is_ne()).unwrap_or(left.len().cmp(&right.len()));
        }
        rank(self).cmp(&rank(other)).then_with(|| self.compare(other).unwrap_or(Ordering::Equal))
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Int(left), Self::Int(right)) | (Self::Duration(left), Self::Duration(right)) => {
                left == right
            }
            (Self::BigInt(left), Self::BigInt(right)) => left == right,
            (Self::Vault(left), Self::Vault(right)) => left == right,
            (Self::List(left), Self::List(right)) | (Self::Tuple(left), Self::Tuple(right)) => {
                left == right
            }
            (Self::Map(left), Self::Map(right)) => left == right,
            _ => {
                self.as_str().is_some_and(|text| other.as_str() == Some(text))
                    || self.as_float().is_some_and(|number| other.as_float() == Some(number))
            }
        }
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        if let Some(text) = self.as_str() {
            text.hash(state);
        } else if let Some(number) = self.as_float() {
            // Adding zero turns -0.0 into 0.0, which it equals.
            (number + 0.0).to_bits().hash(state);
        } else if let Some(items) = self.as_list() {
            items.hash(state);
        }
    }
}

impl Equivalent<Value> for str {
    #[inline]
    fn equivalent(&self, key: &Value) -> bool {
        key.as_str() == Some(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_equal_as_in_python() {
        let map =
            Map::from([(Value::Int(1), "one".into()), (Value::Unsafe("a".into()), Value::Null)]);
        assert!(map.contains_key(&Value::Bool(true)) && map.contains_key(&Value::Float(1.0)));
        assert!(map.contains_key("a") && !map.contains_key("1"));
    }
}
