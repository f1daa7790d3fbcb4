//! A configuration file's meaning: its settings, without their order, layout or comments.

use indexmap::IndexMap;
use serde_json::{Map, Value};

pub type Path = Vec<String>;

/// It is not `Debug`, because a setting may be a password.
#[derive(Clone, Default)]
pub struct Document(pub IndexMap<Path, Value>);

/// Splits a path such as `a/b/c`. A key that contains a slash cannot be written this way, and must
/// be inserted as part of a map.
pub(crate) fn path_of(text: &str) -> Path {
    text.split('/').filter(|key| !key.is_empty()).map(str::to_owned).collect()
}

impl Document {
    pub fn of(value: Value) -> Self {
        let mut document = Self::default();
        document.insert(Vec::new(), value);
        document
    }

    /// Null and empty text mean that a setting is absent.
    pub fn insert(&mut self, path: Path, value: Value) {
        match value {
            Value::Object(entries) => {
                for (key, value) in entries {
                    self.insert([path.as_slice(), &[key]].concat(), value);
                }
            }
            _ if value.is_null() || value == "" => drop(self.0.shift_remove(&path)),
            _ => drop(self.0.insert(path, value)),
        }
    }

    pub fn get(&self, path: &str) -> Option<&Value> {
        self.0.get(&path_of(path))
    }

    pub fn to_value(&self) -> Value {
        let mut root = Value::Object(Map::new());
        for (path, value) in &self.0 {
            let mut place = &mut root;
            for key in path {
                if !place.is_object() {
                    *place = Value::Object(Map::new());
                }
                place = &mut place[key];
            }
            *place = value.clone();
        }
        root
    }

    pub fn map_paths(&self, convert_path: fn(&[String]) -> Path) -> Self {
        Self(self.0.iter().map(|(path, value)| (convert_path(path), value.clone())).collect())
    }

    pub fn has_secret(&self) -> bool {
        self.0.keys().any(is_secret)
    }

    /// Describes each setting in which `present` differs from this document. The list is empty if
    /// the two mean the same.
    pub fn differences(&self, present: &Self) -> Vec<String> {
        let extra = present.0.keys().filter(|path| !self.0.contains_key(*path));
        let difference = |path: &Path| {
            let found = present.0.get(path);
            let wanted = self.0.get(path);
            let name = path.join(".");
            let show = |value: Option<&Value>| value.map_or("absent".into(), Value::to_string);
            (!same_value(found, wanted)).then(|| match is_secret(path) {
                true => format!("{name} differs"),
                false => format!("{name}: {} -> {}", show(found), show(wanted)),
            })
        };
        self.0.keys().chain(extra).filter_map(difference).collect()
    }
}

pub(crate) fn is_secret(path: &Path) -> bool {
    path.iter().any(|key| matches!(key.as_str(), "auth" | "auths" | "header" | "headers"))
}

/// Compares two values. A number equals the string with the same digits, because a quantity may or
/// may not be quoted.
pub(crate) fn same_value(left: Option<&Value>, right: Option<&Value>) -> bool {
    match (left, right) {
        (Some(Value::Number(number)), Some(Value::String(text)))
        | (Some(Value::String(text)), Some(Value::Number(number))) => number.to_string() == *text,
        _ => left == right,
    }
}
