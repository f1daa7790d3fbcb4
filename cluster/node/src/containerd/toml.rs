//! Writing TOML, with the comments and the order of an existing file kept.

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::Value;
use toml_edit::{DocumentMut, Item, Table, TableLike};

/// Renders `content` as a new TOML document.
pub fn render(content: &Value) -> Result<String> {
    let mut document = DocumentMut::new();
    merge(document.as_table_mut(), content)?;
    Ok(document.to_string())
}

/// Sets each value of `layer` that is not null, keeping the rest of `table` and its comments.
pub(super) fn merge(table: &mut dyn TableLike, layer: &Value) -> Result<()> {
    let entries = layer.as_object().into_iter().flatten();
    for (key, value) in entries.filter(|(_, value)| has_value(value)) {
        if value.is_object() {
            if table.get(key).is_none_or(|item| !item.is_table_like()) {
                let mut inner = Table::new();
                inner.set_implicit(true);
                table.insert(key, inner.into());
            }
            let inner = table.get_mut(key).and_then(Item::as_table_like_mut);
            merge(inner.context("a table is missing")?, value)?;
            continue;
        }
        let mut new = (value.serialize(toml_edit::ser::ValueSerializer::new()))
            .with_context(|| format!("{key} cannot be TOML"))?;
        // Reuse the key's existing spelling. containerd reads keys case-insensitively, so a second
        // spelling would be a second value.
        let existing_key =
            table.iter().map(|(name, _)| name).find(|name| name.eq_ignore_ascii_case(key));
        let key = &existing_key.unwrap_or(key).to_owned();
        match table.get_mut(key).and_then(Item::as_value_mut) {
            Some(old) => {
                *new.decor_mut() = old.decor().clone();
                *old = new;
            }
            None => drop(table.insert(key, new.into())),
        }
    }
    Ok(())
}

fn has_value(value: &Value) -> bool {
    value.as_object().map_or(!value.is_null(), |entries| entries.values().any(has_value))
}
