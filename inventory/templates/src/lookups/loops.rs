//! Lookups that rearrange their terms, which is what most `with_` loops use.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use muster_values::limits::ensure_fits;
use muster_values::{Map, Value};

use super::Term;
use crate::call::{Arguments, Builtin, Call, builtin, collect_limited};
use crate::filters::{self, lists, maps};
use crate::{Random, operators};

pub(crate) const LOOKUPS: &[Builtin] = &[
    builtin("list", "", |call| Ok(Value::from_iter([call.input.clone()]))),
    builtin("items", "", |call| {
        Ok(lists::flattened(std::slice::from_ref(&call.input), 1, false).into())
    }),
    builtin("flattened", "", |call| {
        Ok(lists::flattened(std::slice::from_ref(&call.input), usize::MAX, true).into())
    }),
    builtin("dict", "", maps::to_items),
    builtin("sequence", "* start end count stride format", sequence),
    builtin("nested", "", |call| combined(call, "product")).taking_all_terms(),
    builtin("cartesian", "", |call| combined(call, "product")).taking_all_terms(),
    builtin("together", "", |call| combined(call, "zip_longest")).taking_all_terms(),
    builtin("indexed_items", "", |call| {
        let items = lists::flattened(&call.items()?, 1, false).into_iter().enumerate();
        Ok(items.map(|(index, item)| vec![index.into(), item]).collect())
    })
    .taking_all_terms(),
    builtin("random_choice", "", |call| match &call.items()?[..] {
        [] => Ok(Vec::new().into()),
        items => Ok(vec![Random::System.choose(items)?].into()),
    })
    .taking_all_terms(),
    builtin("subelements", "", subelements).taking_all_terms(),
];

/// Applies a filter to all terms, and flattens each of its rows by one level.
fn combined(call: &Call<'_>, filter: &str) -> Result<Value> {
    let terms = call.items()?;
    let mut terms = terms
        .iter()
        .map(|term| Value::from(term.as_list().unwrap_or(std::slice::from_ref(term)).to_vec()));
    let first = terms.next().context("it needs at least one list")?;
    let rows = filters::apply(
        call.render,
        filter,
        first,
        Arguments { positional: terms.collect(), named: Map::new() },
    )?;
    operators::items(&rows)?
        .iter()
        .map(|row| Ok(lists::flattened(&operators::items(row)?, 1, false)))
        .collect()
}

fn sequence(call: &Call<'_>) -> Result<Value> {
    let mut term = Term::of(call, "start end count stride format")?;
    // The short form: [start-]end[/stride][:format]
    let mut rest = term.subject.as_str();
    let mut parts = Vec::new();
    for (separator, name) in [(':', "format"), ('/', "stride")] {
        if let Some((before, after)) = rest.split_once(separator) {
            parts.push((name, after));
            rest = before;
        }
    }
    match rest.split_once('-') {
        Some((start, end)) => parts.extend([("start", start), ("end", end)]),
        None => parts.extend((!rest.is_empty()).then_some(("end", rest))),
    }
    term.options.extend(parts.into_iter().map(|(name, value)| (name.into(), value.into())));
    let start = term.number("start")?.unwrap_or(1);
    let stride = term.number("stride")?.unwrap_or(1);
    let stop = match (term.number("count")?, term.number("end")?) {
        (Some(count), None) => start.saturating_add(count.saturating_mul(stride)),
        (None, Some(end)) => {
            ensure!(
                stride == 0 || end == start || (end > start) == (stride > 0),
                "the stride leads away from the end"
            );
            end.saturating_add(stride.signum())
        }
        _ => bail!("it needs either count or end"),
    };
    let format = Value::from(term.text("format", "%d"));
    ensure_fits(operators::step_count(start, stop, stride), 2 * size_of::<Value>())?;
    let numbers = operators::steps(start, stop, stride).take_while(|_| stride != 0);
    collect_limited(numbers.map(|number| operators::apply(&format, "%", &number.into())))
}

fn subelements(call: &Call<'_>) -> Result<Value> {
    let terms = call.items()?;
    let [elements, path, flags @ ..] = &terms[..] else {
        bail!("it needs a list and the name of a key")
    };
    let is_skipped = |element: &Value| element.get("skipped").is_some_and(Value::is_true);
    let skip_missing =
        flags.first().and_then(|flags| flags.get("skip_missing")?.as_flag()).unwrap_or(false);
    let path: Vec<Value> = path.to_string().split('.').map(Value::from).collect();
    let mut rows = Vec::new();
    for element in maps::elements(elements)?
        .iter()
        .filter(|element| !is_skipped(element) && !is_skipped(elements))
    {
        // Unlike the filter, the lookup leaves the list out of the element.
        let mut rest = element.clone();
        remove(&mut rest, &path);
        let parts = maps::list_at(element, &path, skip_missing)?;
        rows.extend(parts.into_iter().map(|part| Value::from(vec![rest.clone(), part])));
    }
    Ok(rows.into())
}

fn remove(value: &mut Value, path: &[Value]) {
    match (value, path) {
        (Value::Map(map), [last]) => drop(Arc::make_mut(map).shift_remove(last)),
        (Value::Map(map), [first, rest @ ..]) => {
            Arc::make_mut(map).get_mut(first).into_iter().for_each(|inner| remove(inner, rest))
        }
        _ => {}
    }
}
