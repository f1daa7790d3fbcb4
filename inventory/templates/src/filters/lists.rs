//! Filters on lists.

use std::cmp::Ordering;
use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use indexmap::IndexSet;
use muster_values::Value;
use muster_values::limits::{NESTING, ensure_fits};

use crate::call::{Arguments, Builtin, Call, builtin, collect_limited, count};
use crate::evaluate::text_of;
use crate::plugins;
use crate::registry::{self, Found, Kind};
use crate::{operators, predicates};

pub(crate) const FILTERS: &[Builtin] = &[
    builtin("list", "", |call| Ok(Value::List(call.items()?))).taking_blank(),
    builtin("length", "", length).taking_blank(),
    builtin("count", "", length).taking_blank(),
    builtin("first", "", |call| Ok(or_undefined(call.items()?.first()))).taking_blank(),
    builtin("last", "", |call| Ok(or_undefined(call.items()?.last()))).taking_blank(),
    builtin("reverse", "", reverse),
    builtin("sort", "reverse case_sensitive attribute", sort).taking_blank(),
    builtin("min", "case_sensitive attribute", |call| min_or_max(call, Ordering::Less)),
    builtin("max", "case_sensitive attribute", |call| min_or_max(call, Ordering::Greater)),
    builtin("unique", "case_sensitive attribute", unique).taking_blank(),
    builtin("groupby", "attribute default case_sensitive", group_by),
    builtin("sum", "attribute start", sum),
    builtin("flatten", "levels skip_nulls", |call| {
        let items = call.items()?;
        let levels = call.size("levels")?.unwrap_or(usize::MAX);
        Ok(flattened(&items, levels, call.flag_or("skip_nulls", true)).into())
    }),
    builtin("map", "* **", map).taking_undefined().taking_blank(),
    builtin("select", "* **", |call| select(call, true)).taking_blank(),
    builtin("reject", "* **", |call| select(call, false)).taking_blank(),
    builtin("selectattr", "attribute * **", |call| select(call, true)).taking_blank(),
    builtin("rejectattr", "attribute * **", |call| select(call, false)).taking_blank(),
    builtin("union", "other", |call| {
        set_operation(call, |left, right| left.union(right).copied().cloned().collect())
    }),
    builtin("intersect", "other", |call| {
        set_operation(call, |left, right| left.intersection(right).copied().cloned().collect())
    }),
    builtin("difference", "other", |call| {
        set_operation(call, |left, right| left.difference(right).copied().cloned().collect())
    }),
    builtin("symmetric_difference", "other", |call| {
        set_operation(call, |left, right| {
            left.symmetric_difference(right).copied().cloned().collect()
        })
    }),
    builtin("zip", "*", |call| zip(call, false)),
    builtin("zip_longest", "* fillvalue", |call| zip(call, true)),
    builtin("product", "*", product),
    builtin("batch", "linecount fill_with", batch),
];

fn length(call: &Call<'_>) -> Result<Value> {
    Ok(count(match call.input.as_str() {
        Some(text) => text.chars().count(),
        None => call.items()?.len(),
    }))
}

fn or_undefined(item: Option<&Value>) -> Value {
    item.cloned().unwrap_or_else(|| Value::undefined("the list is empty"))
}

fn reverse(call: &Call<'_>) -> Result<Value> {
    Ok(match call.input.as_str() {
        Some(text) => text.chars().rev().collect::<String>().into(),
        None => call.items()?.iter().rev().cloned().collect(),
    })
}

/// Returns the part of `item` at a path such as `a.b.0`.
fn get_path(item: &Value, path: &Value) -> Result<Value> {
    let Some(path) = path.as_str() else { return operators::item(item, path) };
    path.split('.').try_fold(item.clone(), |value, key| {
        operators::item(&value, &key.parse().map_or_else(|_| key.into(), Value::Int))
    })
}

/// The part of `item` that the call's `attribute` names, or all of it.
pub(super) fn attribute_of(call: &Call<'_>, item: &Value) -> Result<Value> {
    call.optional("attribute")
        .map_or_else(|| Ok(item.clone()), |path| get_path_or_default(call, item, path))
}

fn get_path_or_default(call: &Call<'_>, item: &Value, path: &Value) -> Result<Value> {
    let found = get_path(item, path)?;
    Ok(call.optional("default").filter(|_| found.is_undefined()).cloned().unwrap_or(found))
}

/// Lowercases text for comparison, unless the call sets `case_sensitive`.
pub(super) fn fold_case(call: &Call<'_>, value: &Value) -> Result<Value> {
    let text = value.defined()?.as_str().filter(|_| !call.flag("case_sensitive"));
    Ok(text.map_or_else(|| value.clone(), |text| text.to_lowercase().into()))
}

/// Pairs each item with the key that it is compared by, key first. `attribute` may name several
/// keys, separated by commas.
fn keyed(call: &Call<'_>) -> Result<Vec<(Value, Value)>> {
    let key = |item: &Value| match call.optional("attribute").and_then(Value::as_str) {
        Some(paths) => paths
            .split(',')
            .map(|path| fold_case(call, &get_path_or_default(call, item, &path.into())?))
            .collect(),
        None => fold_case(call, &attribute_of(call, item)?),
    };
    call.items()?.iter().map(|item| Ok((key(item)?, item.clone()))).collect()
}

/// Sorts pairs by their keys. The sort is stable, and fails if Python could not order the keys.
pub(crate) fn sorted(mut keyed: Vec<(Value, Value)>, reverse: bool) -> Result<Vec<(Value, Value)>> {
    keyed.sort_by(
        |(left, _), (right, _)| {
            if reverse { right.total_order(left) } else { left.total_order(right) }
        },
    );
    keyed.array_windows().try_for_each(|[(left, _), (right, _)]| left.compare(right).map(drop))?;
    Ok(keyed)
}

fn sort(call: &Call<'_>) -> Result<Value> {
    Ok(sorted(keyed(call)?, call.flag("reverse"))?.into_iter().map(|(_, item)| item).collect())
}

fn min_or_max(call: &Call<'_>, wanted: Ordering) -> Result<Value> {
    Ok(or_undefined(sorted(keyed(call)?, wanted.is_gt())?.first().map(|(_, item)| item)))
}

/// Jinja's filter, which ignores case, cannot compare lists or dictionaries. For those Ansible falls
/// back to one of its own, which compares whole items exactly.
fn unique(call: &Call<'_>) -> Result<Value> {
    let mut keyed = keyed(call)?;
    let is_unhashable = |key: &Value| matches!(key, Value::List(_) | Value::Map(_));
    if call.optional("attribute").is_none() && keyed.iter().any(|(key, _)| is_unhashable(key)) {
        ensure!(
            call.given("case_sensitive") != Some(&false.into()),
            "lists and dictionaries are compared exactly, so it cannot fall back to ignoring case"
        );
        keyed.iter_mut().for_each(|(key, item)| key.clone_from(item));
    }
    let mut seen = HashSet::new();
    Ok(keyed.into_iter().filter_map(|(key, item)| seen.insert(key).then_some(item)).collect())
}

fn group_by(call: &Call<'_>) -> Result<Value> {
    let keyed = sorted(keyed(call)?, false)?;
    let group = |members: &[(Value, Value)]| {
        let shared = attribute_of(call, &or_undefined(members.first().map(|(_, item)| item)))?;
        Ok(Value::tuple([shared, members.iter().map(|(_, item)| item.clone()).collect()]))
    };
    keyed.chunk_by(|(left, _), (right, _)| left == right).map(group).collect()
}

fn sum(call: &Call<'_>) -> Result<Value> {
    call.items()?.iter().try_fold(
        call.given("start").cloned().unwrap_or(Value::Int(0)),
        |total, item| {
            let total = operators::apply(&total, "+", &attribute_of(call, item)?)?;
            call.render.charge(&total).map(|()| total)
        },
    )
}

pub(crate) fn flattened(items: &[Value], levels: usize, skip_nulls: bool) -> Vec<Value> {
    let is_null = |item: &Value| item.is_null() || matches!(item.as_str(), Some("None" | "null"));
    let parts = items.iter().filter(|item| !(skip_nulls && is_null(item))).flat_map(|item| {
        match item.as_list() {
            Some(inner) if levels > 0 => flattened(inner, levels - 1, skip_nulls),
            _ => vec![item.clone()],
        }
    });
    parts.collect()
}

/// The name of a filter or test to apply to each item, and its arguments.
fn inner_call(call: &Call<'_>) -> Result<Option<(String, Arguments)>> {
    let Some((name, rest)) = call.rest.positional.split_first() else { return Ok(None) };
    let arguments = Arguments { positional: rest.to_vec(), named: call.rest.named.clone() };
    Ok(Some((text_of(name)?, arguments)))
}

/// As in Jinja, a false input such as none counts as an empty list.
fn items_or_empty(call: &Call<'_>) -> Result<Vec<Value>> {
    Ok(if call.input.truth()? { call.items()?.to_vec() } else { Vec::new() })
}

fn map(call: &Call<'_>) -> Result<Value> {
    let items = items_or_empty(call)?.into_iter();
    if let Some((name, arguments)) = inner_call(call)? {
        let nested = arguments
            .positional
            .iter()
            .filter(|argument| argument.as_str().is_some_and(|name| name.ends_with("map")));
        ensure!(nested.count() < NESTING, "it is nested too deeply");
        let filter = registry::resolve(call.render.scope.controller(), Kind::Filter, &name);
        if let Ok(Found::Plugin(plugin)) = filter {
            let results = plugins::map_with(call.render, &plugin, items.as_slice(), &arguments)?;
            return collect_limited(results.into_iter().map(Ok));
        }
        return collect_limited(
            items.map(|item| super::apply(call.render, &name, item, arguments.clone())),
        );
    }
    let path =
        call.rest.named.get("attribute").context("it needs the name of a filter, or attribute=")?;
    collect_limited(items.map(|item| {
        let value = get_path(&item, path)?;
        let default = call.rest.named.get("default").filter(|_| value.is_undefined());
        Ok(default.cloned().unwrap_or(value))
    }))
}

fn select(call: &Call<'_>, keep: bool) -> Result<Value> {
    let test = inner_call(call)?;
    let mut kept = Vec::new();
    for item in items_or_empty(call)? {
        let value = attribute_of(call, &item)?;
        let passes = match &test {
            Some((name, arguments)) => {
                predicates::check(call.render, name, value, arguments.clone())?.truth()?
            }
            None => value.truth()?,
        };
        kept.extend((passes == keep).then_some(item));
    }
    Ok(kept.into())
}

/// Applies a set operation to the input and `other`. Items keep the order in which they first
/// appear.
fn set_operation(
    call: &Call<'_>,
    combine: fn(&IndexSet<&Value>, &IndexSet<&Value>) -> Value,
) -> Result<Value> {
    let left = call.items()?;
    let right = operators::items(call.required("other")?)?;
    Ok(combine(
        &left.iter().map(Value::defined).collect::<Result<_>>()?,
        &right.iter().map(Value::defined).collect::<Result<_>>()?,
    ))
}

fn columns(call: &Call<'_>) -> Result<Vec<std::sync::Arc<Vec<Value>>>> {
    [&call.input].into_iter().chain(&call.rest.positional).map(operators::items).collect()
}

fn zip(call: &Call<'_>, longest: bool) -> Result<Value> {
    let columns = columns(call)?;
    let lengths = columns.iter().map(|column| column.len());
    let rows = if longest { lengths.max() } else { lengths.min() }.unwrap_or(0);
    let fill = call.given("fillvalue").unwrap_or(&Value::Null);
    collect_limited((0..rows).map(|row| {
        Ok(Value::tuple(columns.iter().map(|column| column.get(row).unwrap_or(fill).clone())))
    }))
}

fn product(call: &Call<'_>) -> Result<Value> {
    let mut rows = vec![Vec::new()];
    for (width, column) in columns(call)?.iter().enumerate() {
        ensure_fits(rows.len().saturating_mul(column.len()), (width + 1) * size_of::<Value>())?;
        rows = rows
            .iter()
            .flat_map(|row| {
                column.iter().map(|item| [&row[..], std::slice::from_ref(item)].concat())
            })
            .collect();
    }
    Ok(rows.into_iter().map(Value::tuple).collect())
}

fn batch(call: &Call<'_>) -> Result<Value> {
    let size = call
        .size("linecount")?
        .filter(|&size| size > 0)
        .context("the size of a batch must be 1 or more")?;
    ensure_fits(size, size_of::<Value>())?;
    let fill = || call.optional("fill_with").into_iter().cycle();
    Ok(call
        .items()?
        .chunks(size)
        .map(|chunk| Value::from_iter(chunk.iter().chain(fill()).take(size).cloned()))
        .collect())
}
