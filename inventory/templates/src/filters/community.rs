//! Filters of community.general that reshape lists, and its durations.

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexSet;
use muster_values::merge::merge_maps;
use muster_values::{Map, Value};

use super::lists::{flattened, sorted};
use super::maps::field;
use crate::call::{Builtin, Call, builtin};
use crate::operators::{self, entries};
use crate::version;

const CSV_OPTIONS: &str = "dialect fieldnames delimiter skipinitialspace strict";

pub(crate) const FILTERS: &[Builtin] = &[
    builtin("counter", "", counter),
    builtin("groupby_as_dict", "attribute", group_as_map),
    builtin("lists_mergeby", "* recursive list_merge", merge_by),
    builtin("version_sort", "reverse", sort_versions),
    builtin("lists_union", "* flatten", |call| {
        fold_lists(call, |all, next| all.union(next).cloned().collect())
    }),
    builtin("lists_intersect", "* flatten", |call| {
        fold_lists(call, |all, next| all.intersection(next).cloned().collect())
    }),
    builtin("lists_difference", "* flatten", |call| {
        fold_lists(call, |all, next| all.difference(next).cloned().collect())
    }),
    builtin("lists_symmetric_difference", "* flatten", |call| {
        fold_lists(call, |all, next| all.symmetric_difference(next).cloned().collect())
    }),
    builtin("from_csv", CSV_OPTIONS, from_csv),
    builtin("to_milliseconds", "year month", |call| duration_in(call, "ms")),
    builtin("to_seconds", "year month", |call| duration_in(call, "s")),
    builtin("to_minutes", "year month", |call| duration_in(call, "m")),
    builtin("to_hours", "year month", |call| duration_in(call, "h")),
    builtin("to_days", "year month", |call| duration_in(call, "d")),
    builtin("to_weeks", "year month", |call| duration_in(call, "w")),
    builtin("to_months", "year month", |call| duration_in(call, "mo")),
    builtin("to_years", "year month", |call| duration_in(call, "y")),
    builtin("to_time_unit", "unit year month", |call| {
        duration_in(call, &call.string_or("unit", "ms")?)
    }),
];

fn counter(call: &Call<'_>) -> Result<Value> {
    let mut counts = Map::new();
    for item in call.items()?.iter() {
        let count = counts.entry(item.clone()).or_insert(0.into());
        *count = (count.as_int().unwrap_or(0) + 1).into();
    }
    Ok(counts.into())
}

fn group_as_map(call: &Call<'_>) -> Result<Value> {
    let mut all = Map::new();
    for item in call.items()?.iter() {
        let earlier = all.insert(field(item, call.required("attribute")?)?, item.clone());
        ensure!(earlier.is_none(), "two items have the same value of that attribute");
    }
    Ok(all.into())
}

/// Merges lists of dictionaries. The last argument names the key that identifies which items to
/// merge.
fn merge_by(call: &Call<'_>) -> Result<Value> {
    let (key, others) = call.rest.positional.split_last().context("the key is missing")?;
    let list_merge = call.string_or("list_merge", "replace")?.parse()?;
    let mut merged = indexmap::IndexMap::<Value, Map>::new();
    let lists: Vec<_> = [&call.input].into_iter().chain(others).cloned().collect();
    for item in flattened(&lists, 2, true) {
        let fields = entries(&item)?;
        if let Some(name) = fields.get(key) {
            merge_maps(
                merged.entry(name.clone()).or_default(),
                &fields,
                call.flag("recursive"),
                list_merge,
            );
        }
    }
    let keyed = merged.into_iter().map(|(name, item)| (name, item.into())).collect();
    Ok(sorted(keyed, false)?.into_iter().map(|(_, item)| item).collect())
}

fn sort_versions(call: &Call<'_>) -> Result<Value> {
    let keyed = call
        .items()?
        .iter()
        .map(|item| (version::loose(&item.to_string()), item.clone()))
        .collect();
    Ok(sorted(keyed, call.flag("reverse"))?.into_iter().map(|(_, item)| item).collect())
}

fn fold_lists(
    call: &Call<'_>,
    combine: fn(&IndexSet<Value>, &IndexSet<Value>) -> IndexSet<Value>,
) -> Result<Value> {
    let mut lists: Vec<_> =
        [&call.input].into_iter().chain(&call.rest.positional).cloned().collect();
    if call.flag("flatten") {
        lists = flattened(&lists, 1, false);
    }
    let sets = lists
        .iter()
        .map(|list| Ok(operators::items(list)?.iter().cloned().collect()))
        .collect::<Result<Vec<_>>>()?;
    Ok(sets
        .into_iter()
        .reduce(|all, next| combine(&all, &next))
        .unwrap_or_default()
        .into_iter()
        .collect())
}

fn from_csv(call: &Call<'_>) -> Result<Value> {
    let default = match call.string_or("dialect", "excel")?.as_str() {
        "excel" | "unix" => ",",
        "excel-tab" => "\t",
        other => bail!("the dialect {other} is not supported"),
    };
    let [delimiter] = *call.string_or("delimiter", default)?.as_bytes() else {
        bail!("the delimiter must be one character")
    };
    let text = call.text()?;
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let cell = |text: &str| {
        Value::from(if call.flag("skipinitialspace") { text.trim_start_matches(' ') } else { text })
    };
    let mut rows =
        reader.records().map(|row| anyhow::Ok(row?.iter().map(cell).collect::<Vec<_>>()));
    let names = match call.optional("fieldnames") {
        Some(names) => names.one_or_many().to_vec(),
        None => rows.next().transpose()?.unwrap_or_default(),
    };
    let named = |row: Vec<Value>| {
        let mut item: Map = names
            .iter()
            .enumerate()
            .map(|(index, name)| (name.clone(), row.get(index).into()))
            .collect();
        item.extend(
            row.get(names.len()..)
                .filter(|more| !more.is_empty())
                .map(|more| (Value::Null, more.iter().collect())),
        );
        Value::from(item)
    };
    crate::call::collect_limited(rows.map(|row| row.map(named)))
}

/// Converts a duration such as `1h 30m` to the unit `wanted`.
fn duration_in(call: &Call<'_>, wanted: &str) -> Result<Value> {
    const DAY: f64 = 86_400_000.0;
    let days =
        |name, default| call.optional(name).and_then(Value::as_float).unwrap_or(default) * DAY;
    let milliseconds_of = |unit: &str| {
        Ok(match unit.strip_suffix('s').filter(|singular| singular.len() > 2).unwrap_or(unit) {
            "ms" | "msec" | "msecond" | "millisecond" => 1.0,
            "s" | "sec" | "second" => 1e3,
            "m" | "min" | "minute" => 6e4,
            "h" | "hour" => 36e5,
            "d" | "day" => DAY,
            "w" | "week" => 7.0 * DAY,
            "mo" | "month" => days("month", 30.0),
            "y" | "year" => days("year", 365.0),
            "" => bail!("a number lacks its unit, such as s or h"),
            _ => bail!("{unit} is not a unit of time"),
        })
    };
    let mut total = 0.0;
    for word in call.text()?.split_whitespace() {
        let (number, unit) = word.split_at(word.find(char::is_alphabetic).unwrap_or(word.len()));
        let number: f64 =
            number.parse().ok().with_context(|| format!("{word} is not a duration"))?;
        total += number * milliseconds_of(unit)?;
    }
    Ok(format!("{:.12}", total / milliseconds_of(wanted)?).parse::<f64>()?.into())
}
