//! Filters on dictionaries.

use anyhow::{Context, Result, anyhow, ensure};
use muster_values::merge::merge_maps;
use muster_values::print::Repr;
use muster_values::{Map, Value};

use super::lists::{flattened, fold_case, sorted};
use crate::call::{Arguments, Builtin, Call, builtin};
use crate::evaluate::resolve;
use crate::functions::dictionary;
use crate::methods;
use crate::operators::{self, entries};
use crate::phrase::phrase;

pub(crate) const FILTERS: &[Builtin] = &[
    builtin("combine", "* recursive list_merge **", combine),
    builtin("dict2items", "key_name value_name", |call| match is_dictionary(&call.input) {
        true => to_items(call),
        false => Err(phrase!("dict2items requires a dictionary, got {}", call.input.kind())),
    }),
    builtin("items2dict", "key_name value_name", from_items),
    builtin("items", "", |call| {
        if call.input.is_undefined() { Ok(Vec::new().into()) } else { pairs(call) }
    })
    .taking_undefined(),
    builtin("dictsort", "case_sensitive by reverse", sort),
    builtin("extract", "container morekeys", extract).taking_undefined(),
    builtin("subelements", "subelements skip_missing", subelements),
    builtin("json_query", "expr", json_query),
    builtin("attr", "name", attribute).taking_undefined(),
    builtin("dict", "", |call| {
        Ok(dictionary(&Arguments { positional: vec![call.input.clone()], named: Map::new() })?
            .into())
    }),
    builtin("dict_kv", "key", |call| {
        Ok(Map::from([(call.required("key")?.clone(), call.input.clone())]).into())
    }),
    builtin("rekey_on_member", "key duplicates", rekey),
];

pub(crate) fn pairs(call: &Call<'_>) -> Result<Value> {
    Ok(entries(&call.input)?
        .iter()
        .map(|(key, value)| Value::tuple([key.clone(), value.clone()]))
        .collect())
}

/// The `attr` filter. In Python a method is an attribute too, but here it cannot be held as a
/// value, so asking for one is an error.
fn attribute(call: &Call<'_>) -> Result<Value> {
    let name = call.string("name")?;
    let found = match &call.input {
        Value::Undefined(_) => return Ok(call.input.clone()),
        Value::Map(_) => Value::undefined("a dictionary's entries are not attributes"),
        other => operators::item(other, &name.as_str().into())?,
    };
    ensure!(
        !found.is_undefined() || !methods::exists(&call.input, &name),
        "the method {name} cannot be used as a value; call it as `.{name}()`"
    );
    Ok(found)
}

fn combine(call: &Call<'_>) -> Result<Value> {
    if !call.rest.named.is_empty() {
        return Err(phrase!("'recursive' and 'list_merge' are the only valid keyword arguments"));
    }
    let lists = call.string_or("list_merge", "replace")?.parse()?;
    let terms: Vec<_> = [&call.input].into_iter().chain(&call.rest.positional).cloned().collect();
    let mut combined = Map::new();
    for term in flattened(&terms, 1, true) {
        if !is_dictionary(term.defined()?) {
            return Err(phrase!(
                "failed to combine variables, expected dicts but got {}",
                term.kind()
            ));
        }
        merge_maps(&mut combined, &*entries(&term)?, call.flag("recursive"), lists);
    }
    Ok(combined.into())
}

pub(crate) fn is_dictionary(value: &Value) -> bool {
    matches!(value, Value::Map(_) | Value::Lazy(_))
}

fn field_names(call: &Call<'_>) -> Result<(Value, Value)> {
    Ok((call.string_or("key_name", "key")?.into(), call.string_or("value_name", "value")?.into()))
}

pub(crate) fn to_items(call: &Call<'_>) -> Result<Value> {
    let (key_name, value_name) = field_names(call)?;
    let item = |(key, value): (&Value, &Value)| {
        Map::from([(key_name.clone(), key.clone()), (value_name.clone(), value.clone())])
    };
    Ok(entries(&call.input)?.iter().map(item).collect())
}

/// Returns the field `name` of `item`. A missing field is an error and not an undefined value, so
/// `default` does not hide it.
pub(super) fn field(item: &Value, name: &Value) -> Result<Value> {
    ensure!(operators::contains(item, name)?, "an item has no {name}");
    operators::item(item, name)
}

fn from_items(call: &Call<'_>) -> Result<Value> {
    let (key_name, value_name) = field_names(call)?;
    let items = call.input.as_list();
    let items =
        items.ok_or_else(|| phrase!("items2dict requires a list, got {}", call.input.kind()))?;
    let entry = |item: &Value| {
        if !is_dictionary(item.defined()?) {
            return Err(phrase!(
                "items2dict requires a list of dictionaries, got {} in it",
                item.kind()
            ));
        }
        if !operators::contains(item, &key_name)? || !operators::contains(item, &value_name)? {
            return Err(phrase!(
                "items2dict requires each dictionary in the list to contain the keys \
                 '{key_name}' and '{value_name}'"
            ));
        }
        Ok((field(item, &key_name)?.defined()?.clone(), field(item, &value_name)?))
    };
    Ok(items.iter().map(entry).collect::<Result<Map>>()?.into())
}

fn sort(call: &Call<'_>) -> Result<Value> {
    let by_value = call.string_or("by", "key")? == "value";
    let map = entries(&call.input)?;
    let keyed = map.iter().map(|(key, value)| {
        Ok((
            fold_case(call, if by_value { value } else { key })?,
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
    let overwrite = match call.string_or("duplicates", "error")?.as_str() {
        "error" => false,
        "overwrite" => true,
        other => {
            return Err(phrase!(
                "duplicates parameter to rekey_on_member has unknown value: {other}"
            ));
        }
    };
    ensure!(
        call.input.is_container() || is_dictionary(&call.input),
        "Type is not a valid list, set, or dict"
    );
    let key = call.required("key")?;
    let mut map = Map::new();
    for item in elements(&call.input)? {
        ensure!(is_dictionary(item.defined()?), "List item is not a valid dict");
        ensure!(operators::contains(&item, key)?, "the key {key} was not found in an item");
        let earlier = map.insert(field(&item, key)?, item);
        ensure!(
            earlier.is_none() || overwrite,
            "an item's {key} is not unique, cannot correctly turn into dict"
        );
    }
    Ok(map.into())
}

/// A list's items or a dictionary's values.
pub(crate) fn elements(value: &Value) -> Result<Vec<Value>> {
    Ok(match value {
        Value::Map(_) | Value::Lazy(_) => entries(value)?.values().cloned().collect(),
        _ => operators::items(value)?.to_vec(),
    })
}

/// The list at `path` in `element`. With `skip_missing`, it is empty if the path leads nowhere.
pub(crate) fn list_at(element: &Value, path: &[Value], skip_missing: bool) -> Result<Vec<Value>> {
    let mut value = element.clone();
    for key in path {
        if skip_missing && !(is_dictionary(value.defined()?) && operators::contains(&value, key)?) {
            return Ok(Vec::new());
        }
        ensure!(
            is_dictionary(value.defined()?),
            "the key before {} should point to a dictionary, not to {}",
            Repr(key),
            value.kind()
        );
        ensure!(
            operators::contains(&value, key)?,
            "could not find {} key in iterated item",
            Repr(key)
        );
        value = field(&value, key)?;
    }
    let list = value.defined()?.as_list();
    let list =
        list.with_context(|| format!("the key should point to a list, not to {}", value.kind()))?;
    Ok(list.to_vec())
}

fn subelements(call: &Call<'_>) -> Result<Value> {
    if !matches!(call.input, Value::List(_)) && !is_dictionary(&call.input) {
        return Err(phrase!("obj must be a list of dicts or a nested dict"));
    }
    let given = call.required("subelements")?;
    let path = match (given, given.as_str()) {
        (Value::List(keys), _) => keys.to_vec(),
        (_, Some(text)) => text.split('.').map(Value::from).collect(),
        _ => return Err(phrase!("subelements must be a list or a string, not {}", given.kind())),
    };
    let mut rows = Vec::new();
    for element in elements(&call.input)? {
        let parts = list_at(&element, &path, call.flag("skip_missing"))?;
        rows.extend(parts.into_iter().map(|part| Value::tuple([element.clone(), part])));
    }
    Ok(rows.into())
}

fn json_query(call: &Call<'_>) -> Result<Value> {
    // Python's JMESPath treats a literal that is not valid JSON as a string, so such literals are
    // quoted here.
    let quoted = |(index, piece): (usize, &str)| {
        let is_literal = index % 2 == 1;
        if is_literal && serde_json::from_str::<serde_json::Value>(piece).is_err() {
            serde_json::Value::from(piece.trim_start()).to_string()
        } else {
            piece.to_owned()
        }
    };
    let query =
        call.string("expr")?.split('`').enumerate().map(quoted).collect::<Vec<_>>().join("`");
    ensure!(query.len() <= 4096, "the query is longer than the limit");
    let reason = |error: jmespath::JmespathError| anyhow!("{}", error.reason);
    let found =
        jmespath::compile(&query).map_err(reason)?.search(resolve(&call.input)?).map_err(reason)?;
    Ok(Value::from_json(serde_json::to_value(&*found)?))
}
