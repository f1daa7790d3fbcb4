//! Lookups that rearrange their terms, which is what most `with_` loops use.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use muster_values::limits::ensure_fits;
use muster_values::{Map, Value};

use super::Term;
use crate::call::{Arguments, Builtin, Call, builtin, collect_limited};
use crate::filters::{self, lists, maps};
use crate::phrase::phrase;
use crate::{Random, operators};

pub(crate) const LOOKUPS: &[Builtin] = &[
    builtin("list", "", |call| Ok(Value::from_iter([call.input.clone()]))),
    builtin("items", "", |call| {
        Ok(lists::flattened(std::slice::from_ref(&call.input), 1, false).into())
    }),
    builtin("flattened", "", |call| {
        Ok(lists::flattened(std::slice::from_ref(&call.input), usize::MAX, true).into())
    }),
    builtin("dict", "", |call| match maps::is_dictionary(&call.input) {
        true => maps::to_items(call),
        false => Err(phrase!("with_dict expects a dict, not {}", call.input.kind())),
    }),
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
    // A dictionary stands for its keys.
    let as_list = |term: &Value| match term.as_list().is_some() || maps::is_dictionary(term) {
        true => operators::items(term).map(Value::List),
        false => Ok(vec![term.clone()].into()),
    };
    let mut terms = call.items()?.iter().map(as_list).collect::<Result<Vec<_>>>()?.into_iter();
    let first = terms.next().ok_or_else(|| match filter {
        "zip_longest" => phrase!("with_together requires at least one element in each list"),
        _ => phrase!("with_nested requires at least one element in the nested list"),
    })?;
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
    let unknown = term.unknown_options()?;
    if !unknown.is_empty() {
        return Err(phrase!("unrecognized arguments to with_sequence: {}", Value::from(unknown)));
    }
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
        (None, Some(end)) if end < start && stride > 0 => {
            return Err(phrase!("to count backwards make stride negative"));
        }
        (None, Some(end)) if end > start && stride < 0 => {
            return Err(phrase!("to count forward don't make stride negative"));
        }
        (None, Some(end)) => end.saturating_add(stride.signum()),
        (None, None) => return Err(phrase!("must specify count or end in with_sequence")),
        (Some(_), Some(_)) => {
            return Err(phrase!("can't specify both count and end in with_sequence"));
        }
    };
    let format = term.text("format", "%d");
    if format.matches('%').count() != 1 {
        return Err(phrase!("bad formatting string: {format}"));
    }
    let format = Value::from(format);
    ensure_fits(operators::step_count(start, stop, stride), 2 * size_of::<Value>())?;
    let numbers = operators::steps(start, stop, stride).take_while(|_| stride != 0);
    collect_limited(numbers.map(|number| operators::apply(&format, "%", &number.into())))
}

fn subelements(call: &Call<'_>) -> Result<Value> {
    let terms = call.items()?;
    let (elements, path, flags) = match &terms[..] {
        [elements, path] => (elements, path, None),
        [elements, path, flags] => (elements, path, Some(flags)),
        _ => bail!("it expects a list of two or three items"),
    };
    let path = path.as_str().context("it needs first a dict or a list, second a string")?;
    ensure!(
        flags.is_none_or(maps::is_dictionary),
        "the optional third item must be a dict, such as skip_missing: true"
    );
    let is_skipped = |element: &Value| element.get("skipped").is_some_and(Value::is_true);
    let skip_missing = flags.and_then(|flags| flags.get("skip_missing")?.as_flag()) == Some(true);
    let path: Vec<Value> = path.split('.').map(Value::from).collect();
    let elements = match elements {
        _ if is_skipped(elements) => Vec::new(),
        _ if elements.is_container() || maps::is_dictionary(elements) => maps::elements(elements)?,
        other => vec![other.clone()],
    };
    let mut rows = Vec::new();
    for element in elements.iter().filter(|element| !is_skipped(element)) {
        ensure!(
            maps::is_dictionary(element.defined()?),
            "it expects a dictionary, not {}",
            element.kind()
        );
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
