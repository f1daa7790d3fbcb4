//! Merging dictionaries, for `hash_behaviour = merge` and the `combine` filter.

use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Error, Result, bail};

use super::{Map, Value};

/// What happens when both sides have a list under one key.
#[derive(Clone, Copy)]
pub enum ListMerge {
    Replace,
    Keep,
    Append { remove_present: bool },
    Prepend { remove_present: bool },
}

impl FromStr for ListMerge {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let remove_present = name.ends_with("_rp");
        Ok(match name {
            "replace" => Self::Replace,
            "keep" => Self::Keep,
            "append" | "append_rp" => Self::Append { remove_present },
            "prepend" | "prepend_rp" => Self::Prepend { remove_present },
            _ => {
                bail!("list_merge must be replace, keep, append, prepend, append_rp or prepend_rp")
            }
        })
    }
}

pub fn merge_maps(base: &mut Map, overrides: &Map, recursive: bool, lists: ListMerge) {
    if base == overrides {
        return;
    }
    for (key, new) in overrides {
        match (base.get_mut(key), new) {
            (Some(Value::Map(old)), Value::Map(new)) if recursive => {
                merge_maps(Arc::make_mut(old), new, recursive, lists);
            }
            (Some(Value::List(old)), Value::List(new)) => *old = merge_lists(old, new, lists),
            _ => {
                base.insert(key.clone(), new.clone());
            }
        }
    }
}

fn merge_lists(old: &Arc<Vec<Value>>, new: &Arc<Vec<Value>>, mode: ListMerge) -> Arc<Vec<Value>> {
    let kept = |remove_present: bool| {
        old.iter().filter(move |item| !(remove_present && new.contains(item)))
    };
    match mode {
        ListMerge::Replace => new.clone(),
        ListMerge::Keep => old.clone(),
        ListMerge::Append { remove_present } => {
            Arc::new(kept(remove_present).chain(new.iter()).cloned().collect())
        }
        ListMerge::Prepend { remove_present } => {
            Arc::new(new.iter().chain(kept(remove_present)).cloned().collect())
        }
    }
}

impl Value {
    /// Merges `later` into this value: key by key where both are dictionaries, and otherwise by
    /// replacing it.
    pub fn merge(&mut self, later: &Self) {
        HashBehaviour::Merge.apply(self, later);
    }
}

/// What a later definition of a variable does to an earlier one when both are dictionaries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum HashBehaviour {
    #[default]
    Replace,
    Merge,
}

impl HashBehaviour {
    pub fn apply(self, earlier: &mut Value, later: &Value) {
        match (self, earlier, later) {
            (Self::Merge, Value::Map(old), Value::Map(new)) => {
                merge_maps(Arc::make_mut(old), new, true, ListMerge::Replace);
            }
            (_, earlier, _) => *earlier = later.clone(),
        }
    }
}
