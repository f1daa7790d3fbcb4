//! The types that a field of an argument struct may have.

use std::fmt;
use std::ops::Deref;
use std::time::Duration;

use muster_inventory::{Map, Value};

use super::Arguments;
use crate::parameters::{Kind, flatten};

pub(crate) trait Field {
    const KIND: Kind;
    /// Whether a task must give the parameter, if it has no default.
    const IS_REQUIRED: bool = true;

    /// Reads the parameter `name`. This cannot fail, because validation has already converted the
    /// value to [`Self::KIND`], and has refused a task that lacks a required one.
    fn read(arguments: &Arguments, name: &str) -> Self;
}

/// A type whose field may have a default.
pub(crate) trait WithDefault {
    /// The type that the default is written in. It is converted as a task's own value would be.
    type Literal: Into<Value>;
}

/// A path on the host. `~` and `$NAME` are expanded, and it does not start with a dash.
pub(crate) struct HostPath(String);

/// Text that is masked in all output.
pub(crate) struct Secret(String);

/// A list in which an empty string is one empty item, as it is for all lists in Ansible. For a
/// `Vec`, an empty string is an empty list.
pub(crate) struct Items(Vec<String>);

/// The arguments that no other field declares. A struct with such a field accepts any name.
pub(crate) struct OtherArguments(pub Map);

/// A struct of arguments together with the same values as a dictionary, for a module that echoes,
/// forwards or writes out all of them.
pub(crate) struct WithMap<T> {
    fields: T,
    /// The parameters that are given or have a default, in the order of the fields.
    pub map: Map,
}

fn value<'a>(arguments: &'a Arguments, name: &str) -> &'a Value {
    arguments.declared.get(name).unwrap_or(&Value::Null)
}

pub(crate) fn texts_of(items: &[Value]) -> Vec<String> {
    items.iter().map(ToString::to_string).collect()
}

/// Converts a number of seconds. A negative number counts as zero, and a huge one as a century.
pub(crate) fn duration_of(seconds: f64) -> Duration {
    const CENTURY_IN_SECONDS: f64 = 3.2e9;
    Duration::try_from_secs_f64(seconds.min(CENTURY_IN_SECONDS)).unwrap_or_default()
}

impl Field for String {
    const KIND: Kind = Kind::Text;

    fn read(arguments: &Arguments, name: &str) -> Self {
        value(arguments, name).as_str().unwrap_or_default().to_owned()
    }
}

impl Field for HostPath {
    const KIND: Kind = Kind::Path;

    fn read(arguments: &Arguments, name: &str) -> Self {
        Self(String::read(arguments, name))
    }
}

impl Field for Secret {
    const KIND: Kind = Kind::Secret;

    fn read(arguments: &Arguments, name: &str) -> Self {
        Self(String::read(arguments, name))
    }
}

impl Field for bool {
    const KIND: Kind = Kind::Bool;
    const IS_REQUIRED: bool = false;

    fn read(arguments: &Arguments, name: &str) -> Self {
        value(arguments, name).is_true()
    }
}

impl Field for i64 {
    const KIND: Kind = Kind::Integer;

    fn read(arguments: &Arguments, name: &str) -> Self {
        value(arguments, name).as_int().unwrap_or_default()
    }
}

impl Field for f64 {
    const KIND: Kind = Kind::Float;

    fn read(arguments: &Arguments, name: &str) -> Self {
        value(arguments, name).as_float().unwrap_or_default()
    }
}

impl Field for Duration {
    const KIND: Kind = Kind::Float;

    fn read(arguments: &Arguments, name: &str) -> Self {
        duration_of(f64::read(arguments, name))
    }
}

impl Field for Map {
    const KIND: Kind = Kind::Dictionary;

    fn read(arguments: &Arguments, name: &str) -> Self {
        value(arguments, name).as_map().cloned().unwrap_or_default()
    }
}

impl Field for Value {
    const KIND: Kind = Kind::Raw;

    fn read(arguments: &Arguments, name: &str) -> Self {
        value(arguments, name).clone()
    }
}

impl Field for Vec<String> {
    const KIND: Kind = Kind::List;
    const IS_REQUIRED: bool = false;

    fn read(arguments: &Arguments, name: &str) -> Self {
        texts_of(value(arguments, name).one_or_many())
    }
}

impl Field for Vec<Value> {
    const KIND: Kind = Kind::List;
    const IS_REQUIRED: bool = false;

    fn read(arguments: &Arguments, name: &str) -> Self {
        value(arguments, name).one_or_many().to_vec()
    }
}

impl Field for Vec<HostPath> {
    const KIND: Kind = Kind::Paths;

    fn read(arguments: &Arguments, name: &str) -> Self {
        Vec::<String>::read(arguments, name).into_iter().map(HostPath).collect()
    }
}

impl Field for Items {
    const KIND: Kind = Kind::Items;
    const IS_REQUIRED: bool = false;

    fn read(arguments: &Arguments, name: &str) -> Self {
        Self(Vec::read(arguments, name))
    }
}

impl Field for OtherArguments {
    const KIND: Kind = Kind::Others;
    const IS_REQUIRED: bool = false;

    fn read(arguments: &Arguments, _name: &str) -> Self {
        Self(arguments.others.clone())
    }
}

impl<T: Field> Field for Option<T> {
    const KIND: Kind = T::KIND;
    const IS_REQUIRED: bool = false;

    fn read(arguments: &Arguments, name: &str) -> Self {
        if value(arguments, name).is_null() { None } else { Some(T::read(arguments, name)) }
    }
}

impl<T: Field> Field for WithMap<T> {
    const KIND: Kind = T::KIND;
    const IS_REQUIRED: bool = false;

    fn read(arguments: &Arguments, name: &str) -> Self {
        Self { fields: T::read(arguments, name), map: values_of_group(arguments, T::KIND) }
    }
}

fn values_of_group(arguments: &Arguments, group: Kind) -> Map {
    let parameters = flatten(group.members()).into_iter();
    let entries =
        parameters.filter_map(|parameter| arguments.declared.get_key_value(parameter.name));
    entries.map(|(name, value)| (name.clone(), value.clone())).collect()
}

impl WithDefault for String {
    type Literal = &'static str;
}

impl WithDefault for HostPath {
    type Literal = &'static str;
}

impl WithDefault for Value {
    type Literal = &'static str;
}

impl WithDefault for bool {
    type Literal = Self;
}

impl WithDefault for i64 {
    type Literal = Self;
}

/// The default is a number of seconds.
impl WithDefault for Duration {
    type Literal = u32;
}

/// The default has commas between its items.
impl WithDefault for Vec<String> {
    type Literal = &'static str;
}

impl HostPath {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for HostPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self)
    }
}

impl From<&HostPath> for Value {
    fn from(path: &HostPath) -> Self {
        path.as_str().into()
    }
}

impl Deref for HostPath {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Deref for Secret {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Deref for Items {
    type Target = [String];

    fn deref(&self) -> &[String] {
        &self.0
    }
}

impl<T> Deref for WithMap<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.fields
    }
}

/// A field that holds text, or may hold it.
pub(crate) trait TextField {
    /// The text, or `None` if it was not given.
    fn text(&self) -> Option<&str>;

    /// The text, or an empty string if it was not given.
    fn or_empty(&self) -> &str {
        self.text().unwrap_or_default()
    }

    /// The text, or `None` if it was not given or is empty.
    fn non_empty(&self) -> Option<&str> {
        self.text().filter(|text| !text.is_empty())
    }
}

impl TextField for String {
    fn text(&self) -> Option<&str> {
        Some(self)
    }
}

impl<T: Deref<Target = str>> TextField for Option<T> {
    fn text(&self) -> Option<&str> {
        self.as_deref()
    }
}
