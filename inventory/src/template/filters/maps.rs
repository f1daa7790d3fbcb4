//! Filters on dictionaries.

use anyhow::{Result, ensure};

use super::lists::{flattened, folded, sorted};
use crate::template::call::{Builtin, Call, builtin};
use crate::template::operators::{self, entries};
use crate::value::merge::merge_maps;
use crate::value::{Map, Value};

pub(super) const FILTERS: &[Builtin] = &[
    builtin("combine", "* recursive list_merge", combine),
    builtin("dict2items", "key_name value_name", to_items),
    builtin("items2dict", "key_name value_name", from_items),
    builtin("items", "", pairs),
    builtin("dictsort", "case_sensitive by reverse", sort),
    builtin("extract", "container morekeys", extract),
    builtin("rekey_on_member", "key duplicates", rekey),
];

pub(in crate::template) fn pairs(call: &Call<'_>) -> Result<Value> {
    Ok(entries(&call.input)?
        .iter()
        .map(|(key, value)| Value::tuple([key.clone(), value.clone()]))
        .collect())
}

fn combine(call: &Call<'_>) -> Result<Value> {
    let lists = call.string_or("list_merge", "replace")?.parse()?;
    let terms: Vec<_> = [&call.input].into_iter().chain(&call.rest.positional).cloned().collect();
    let mut combined = Map::new();
    for term in flattened(&terms, 1, true) {
        call.render.charge(&term)?;
        merge_maps(&mut combined, &*entries(&term)?, call.flag("recursive"), lists);
    }
    Ok(combined.into())
}

fn field_names(call: &Call<'_>) -> Result<(Value, Value)> {
    Ok((call.string_or("key_name", "key")?.into(), call.string_or("value_name", "value")?.into()))
}

pub(in crate::template) fn to_items(call: &Call<'_>) -> Result<Value> {
    let (key_name, value_name) = field_names(call)?;
    let item = |(key, value): (&Value, &Value)| {
        Map::from([(key_name.clone(), key.clone()), (value_name.clone(), value.clone())])
    };
    Ok(entries(&call.input)?.iter().map(item).collect())
}

/// A missing field is a plain error, which `default` does not hide.
fn field(item: &Value, name: &Value) -> Result<Value> {
    ensure!(operators::contains(item, name)?, "an item has no {name}");
    operators::item(item, name)
}

fn from_items(call: &Call<'_>) -> Result<Value> {
    let (key_name, value_name) = field_names(call)?;
    let items = call.items()?;
    let entries = items.iter().map(|item| Ok((field(item, &key_name)?, field(item, &value_name)?)));
    Ok(entries.collect::<Result<Map>>()?.into())
}

fn sort(call: &Call<'_>) -> Result<Value> {
    let by_value = call.string_or("by", "key")? == "value";
    let map = entries(&call.input)?;
    let keyed = map.iter().map(|(key, value)| {
        Ok((
            folded(call, if by_value { value } else { key })?,
            Value::tuple([key.clone(), value.clone()]),
        ))
    });
    Ok(sorted(keyed.collect::<Result<_>>()?, call.flag("reverse"))?
        .into_iter()
        .map(|(_, pair)| pair)
        .collect())
}

fn extract(call: &Call<'_>) -> Result<Value> {
    let more = call
        .optional("morekeys")
        .map_or(&[][..], |more| more.as_list().unwrap_or(std::slice::from_ref(more)));
    [&call.input]
        .into_iter()
        .chain(more)
        .try_fold(call.required("container")?.clone(), |value, key| operators::item(&value, key))
}

fn rekey(call: &Call<'_>) -> Result<Value> {
    let overwrite = call.string_or("duplicates", "error")? == "overwrite";
    let items = match call.input.as_map() {
        Some(map) => map.values().cloned().collect(),
        None => call.items()?.to_vec(),
    };
    let mut map = Map::new();
    for item in items {
        let earlier = map.insert(field(&item, call.required("key")?)?, item);
        ensure!(earlier.is_none() || overwrite, "two items have the same key");
    }
    Ok(map.into())
}
