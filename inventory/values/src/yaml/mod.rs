//! YAML 1.1 as Ansible reads and writes it.

mod emit;
mod interned;
mod read;
mod scalar;
mod style;

use std::sync::Arc;

use anyhow::{Result, bail};

pub use self::emit::{Flow, YamlStyle, to_yaml};
pub use self::interned::is_from_file;
pub use self::read::{Document, parse, parse_all};
use crate::value::{Map, Value, json};

/// A value together with where it, and each of its parts, was written.
#[derive(Clone, Debug)]
pub struct Node {
    pub value: Value,
    /// The line number, counted from 1. It is 0 if the value has no position in a file.
    pub line: usize,
    pub column: usize,
    parts: Parts,
}

#[derive(Clone, Debug)]
enum Parts {
    None,
    Items(Arc<[Node]>),
    Entries(Arc<[(Node, Node)]>),
}

impl Node {
    /// The items of a list; none for anything else.
    pub fn items(&self) -> &[Self] {
        match &self.parts {
            Parts::Items(items) => items,
            _ => &[],
        }
    }

    /// The keys and values of a dictionary; none for anything else.
    pub fn entries(&self) -> &[(Self, Self)] {
        match &self.parts {
            Parts::Entries(entries) => entries,
            _ => &[],
        }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        let index = self.value.as_map()?.get_index_of(key)?;
        self.entries().get(index).map(|(_, value)| value)
    }

    /// Builds a node as if all of `value` had been written on `line`.
    pub fn of(value: Value, line: usize) -> Self {
        let part = |value: &Value| Self::of(value.clone(), line);
        let parts = match (value.as_list(), value.as_map()) {
            (Some(items), _) => Parts::Items(items.iter().map(part).collect()),
            (_, Some(map)) => {
                Parts::Entries(map.iter().map(|(key, value)| (part(key), part(value))).collect())
            }
            _ => Parts::None,
        };
        Self { value, line, column: 0, parts }
    }

    fn leaf(value: Value) -> Self {
        Self { value, line: 0, column: 0, parts: Parts::None }
    }

    fn list(items: Vec<Self>) -> Self {
        let value = items.iter().map(|item| item.value.clone()).collect();
        Self { parts: Parts::Items(items.into()), ..Self::leaf(value) }
    }

    /// Builds a dictionary node. The keys must be distinct.
    fn map(entries: Vec<(Self, Self)>, from_json: bool) -> Self {
        let map: Map =
            entries.iter().map(|(key, value)| (key.value.clone(), value.value.clone())).collect();
        match from_json.then(|| json::from_marker(&map)).flatten() {
            Some(marked) => Self::leaf(marked),
            None => Self { parts: Parts::Entries(entries.into()), ..Self::leaf(map.into()) },
        }
    }

    pub fn from_json(json: serde_json::Value) -> Self {
        match json {
            serde_json::Value::Array(items) => {
                Self::list(items.into_iter().map(Self::from_json).collect())
            }
            serde_json::Value::Object(map) => {
                let entries = map
                    .into_iter()
                    .map(|(key, value)| (Self::leaf(key.into()), Self::from_json(value)));
                Self::map(entries.collect(), true)
            }
            scalar => Self::leaf(Value::from_json(scalar)),
        }
    }
}

/// Reads one YAML or JSON document. `origin` names it in errors.
pub fn parse_yaml(text: &str, origin: &str) -> Result<Node> {
    Ok(read::parse_text(text, origin)?.root)
}

/// Reads a YAML or JSON dictionary. An empty document gives an empty dictionary.
pub fn parse_yaml_map(text: &str, origin: &str) -> Result<Map> {
    let Node { value, line, .. } = parse_yaml(text, origin)?;
    match value {
        Value::Null => Ok(Map::new()),
        Value::Map(map) => Ok(Arc::unwrap_or_clone(map)),
        other => bail!("{origin}:{line}: expected a dictionary, found {}", other.kind()),
    }
}
