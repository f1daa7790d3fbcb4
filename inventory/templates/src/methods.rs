//! Python's methods of text, lists and dictionaries.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use minijinja::{ErrorKind, State};
use muster_values::Value;
use muster_values::limits::ensure_fits;
use muster_values::text::is_identifier;

use crate::call::{Arguments, Builtin, Call, builtin, collect_limited, count};
use crate::evaluate::resolve;
use crate::filters::text::{Side, join, pad, replace, titled};
use crate::registry::find_in;
use crate::render::Render;
use crate::{bridge, dates, functions, operators};

/// The text methods that minijinja's `pycompat` lacks, or in which it counts bytes or applies no
/// size limit.
const TEXT: &[Builtin] = &[
    builtin("split", "sep maxsplit", |call| split(call, false)),
    builtin("rsplit", "sep maxsplit", |call| split(call, true)),
    builtin("partition", "sep", |call| partition(call, false)),
    builtin("rpartition", "sep", |call| partition(call, true)),
    builtin("replace", "old new count", replace),
    builtin("join", "items", |call| {
        join(&operators::items(call.required("items")?)?, &call.text()?)
    }),
    builtin("format", "* **", |call| {
        crate::format::with_braces(&call.text()?, &call.rest.positional, &call.rest.named)
    }),
    builtin("encode", "encoding errors", |call| Ok(call.input.clone())),
    builtin("decode", "encoding errors", |call| Ok(call.input.clone())),
    builtin("casefold", "", |call| Ok(call.text()?.to_lowercase().replace('ß', "ss").into())),
    builtin("swapcase", "", |call| {
        let swapped = |c: char| {
            if c.is_lowercase() {
                c.to_uppercase().to_string()
            } else {
                c.to_lowercase().to_string()
            }
        };
        Ok(call.text()?.chars().map(swapped).collect::<String>().into())
    }),
    builtin("istitle", "", |call| {
        let text = call.text()?;
        Ok((text.contains(char::is_alphabetic)
            && titled(&text, |c| !c.is_alphabetic()) == call.input)
            .into())
    }),
    builtin("isdecimal", "", |call| {
        let text = call.text()?;
        Ok((!text.is_empty() && text.chars().all(|c| c.is_ascii_digit())).into())
    }),
    builtin("isidentifier", "", |call| Ok(is_identifier(&call.text()?).into())),
    builtin("expandtabs", "tabsize", expand_tabs),
    builtin("rindex", "sub start end", |call| locate(call, true)?.context("the text is not there")),
    builtin("find", "sub start end", |call| Ok(locate(call, false)?.unwrap_or(Value::Int(-1)))),
    builtin("rfind", "sub start end", |call| Ok(locate(call, true)?.unwrap_or(Value::Int(-1)))),
    builtin("index", "sub start end", |call| locate(call, false)?.context("the text is not there")),
    builtin("count", "sub", |call| Ok(count(call.text()?.matches(&call.string("sub")?).count()))),
    builtin("removeprefix", "prefix", |call| {
        Ok(call
            .text()?
            .strip_prefix(&call.string("prefix")?)
            .map_or(call.input.clone(), Value::from))
    }),
    builtin("removesuffix", "suffix", |call| {
        Ok(call
            .text()?
            .strip_suffix(&call.string("suffix")?)
            .map_or(call.input.clone(), Value::from))
    }),
    builtin("title", "", |call| Ok(titled(&call.text()?, |c| !c.is_alphabetic()))),
    builtin("ljust", "width fill", |call| pad(call, Side::Right)),
    builtin("rjust", "width fill", |call| pad(call, Side::Left)),
    builtin("center", "width fill", |call| pad(call, Side::Both)),
    builtin("zfill", "width", |call| pad(call, Side::AfterSign)),
];

const LIST: &[Builtin] = &[
    builtin("index", "item", |call| {
        let wanted = call.required("item")?;
        call.items()?
            .iter()
            .position(|item| item == wanted)
            .map(count)
            .context("the item is not in the list")
    }),
    builtin("count", "item", |call| {
        let wanted = call.required("item")?;
        Ok(count(call.items()?.iter().filter(|&item| item == wanted).count()))
    }),
    builtin("copy", "", |call| Ok(call.input.clone())),
];

const MAP: &[Builtin] = &[
    builtin("keys", "", |call| Ok(Value::List(call.items()?))),
    builtin("values", "", |call| Ok(operators::entries(&call.input)?.values().cloned().collect())),
    builtin("items", "", crate::filters::maps::pairs),
    builtin("copy", "", |call| Ok(call.input.clone())),
    builtin("get", "key default", |call| match call.required("key")? {
        key if operators::contains(&call.input, key)? => operators::item(&call.input, key),
        _ => Ok(call.given("default").cloned().unwrap_or(Value::Null)),
    })
    .taking_undefined(),
];

fn table_for(receiver: &Value) -> &'static [Builtin] {
    match receiver {
        Value::List(_) | Value::Tuple(_) => LIST,
        Value::Map(_) | Value::Lazy(_) => MAP,
        Value::Timestamp(_) | Value::Duration(_) => dates::METHODS,
        _ if receiver.as_str().is_some() => TEXT,
        _ => &[],
    }
}

pub(crate) fn exists(receiver: &Value, name: &str) -> bool {
    const PYCOMPAT_METHODS: &str = "upper lower capitalize strip lstrip rstrip splitlines \
        startswith endswith islower isupper isspace isdigit isnumeric isalnum isalpha isascii";
    find_in(&[table_for(receiver)], name).is_some()
        || match receiver {
            Value::List(_) | Value::Map(_) => changes_receiver(name),
            _ => {
                receiver.as_str().is_some()
                    && PYCOMPAT_METHODS.split(' ').any(|known| known == name)
            }
        }
}

pub(crate) fn call(
    render: &Render,
    state: &mut State<'_, '_>,
    name: &str,
    receiver: Value,
    arguments: Arguments,
) -> Result<Value> {
    if let Some(method) = find_in(&[table_for(&receiver)], name) {
        return method.apply(render, receiver, arguments);
    }
    let unknown = || anyhow!("the method {name} of {} is not supported", receiver.kind());
    let text = receiver.as_str().ok_or_else(unknown)?;
    let values = arguments.positional.iter().map(resolve).collect::<Result<Vec<_>>>()?;
    let values = bridge::jinja_arguments(&values, &arguments.named);
    match minijinja_contrib::pycompat::unknown_method_callback(state, &text.into(), name, &values) {
        Ok(result) => bridge::from_jinja(&result),
        Err(error) if error.kind() == ErrorKind::UnknownMethod => Err(unknown()),
        Err(error) => Err(bridge::from_jinja_error(error).context(name.to_owned())),
    }
}

pub(crate) fn changes_receiver(name: &str) -> bool {
    const NAMES: &str =
        "append extend insert remove pop update setdefault sort reverse clear popitem __setitem__";
    NAMES.split(' ').any(|known| known == name)
}

pub(crate) fn change(receiver: &mut Value, name: &str, arguments: Arguments) -> Result<Value> {
    let kind = receiver.kind();
    match (receiver, name, &arguments.positional[..]) {
        (Value::List(items), "append", [item]) => Arc::make_mut(items).push(item.clone()),
        (Value::List(items), "extend", [more]) => {
            Arc::make_mut(items).extend_from_slice(&operators::items(more)?)
        }
        (Value::List(items), "insert", [index @ Value::Int(number), item]) => {
            let nearest_end = if *number < 0 { 0 } else { items.len() };
            let at = operators::position(index, items.len()).unwrap_or(nearest_end);
            Arc::make_mut(items).insert(at, item.clone());
        }
        (Value::List(items), "remove", [wanted]) => {
            let at = items
                .iter()
                .position(|item| item == wanted)
                .context("remove: the item is not in the list")?;
            Arc::make_mut(items).remove(at);
        }
        (Value::List(items), "pop", index @ ([] | [_])) => {
            let at = operators::position(index.first().unwrap_or(&Value::Int(-1)), items.len());
            return Ok(Arc::make_mut(items).remove(at.context("pop: there is no such item")?));
        }
        (Value::List(items), "sort", []) => {
            let reverse = arguments.named.get("reverse").is_some_and(Value::is_true);
            let keyed = items.iter().map(|item| (item.clone(), item.clone())).collect();
            let sorted = crate::filters::lists::sorted(keyed, reverse)?;
            *items = Arc::new(sorted.into_iter().map(|(item, _)| item).collect());
        }
        (Value::List(items), "reverse", []) => Arc::make_mut(items).reverse(),
        (Value::List(items), "clear", []) => Arc::make_mut(items).clear(),
        (Value::List(items), "__setitem__", [index, item]) => {
            let at = operators::position(index, items.len()).context("there is no such item")?;
            Arc::make_mut(items)[at] = item.clone();
        }
        (Value::Map(map), "clear", []) => Arc::make_mut(map).clear(),
        (Value::Map(map), "popitem", []) => {
            let (key, value) = Arc::make_mut(map).pop().context("popitem: it is empty")?;
            return Ok(Value::tuple([key, value]));
        }
        (Value::Map(map), "__setitem__", [key, value]) => {
            drop(Arc::make_mut(map).insert(key.defined()?.clone(), value.clone()))
        }
        (Value::Map(map), "update", _) => {
            Arc::make_mut(map).extend(functions::dictionary(&arguments)?)
        }
        (Value::Map(map), "pop", [key, default @ ..]) => {
            return Arc::make_mut(map)
                .shift_remove(key)
                .or(default.first().cloned())
                .context("pop: there is no such key");
        }
        (Value::Map(map), "setdefault", [key, default @ ..]) => {
            let default = default.first().cloned().unwrap_or(Value::Null);
            return Ok(Arc::make_mut(map).entry(key.defined()?.clone()).or_insert(default).clone());
        }
        _ => bail!("{kind} has no method {name} that takes these arguments"),
    }
    Ok(Value::Null)
}

pub(crate) fn split(call: &Call<'_>, from_end: bool) -> Result<Value> {
    let text = call.text()?;
    let max_parts = call.size("maxsplit")?.map_or(usize::MAX, |splits| splits.saturating_add(1));
    let list =
        |parts: &mut dyn Iterator<Item = &str>| collect_limited(parts.map(|part| Ok(part.into())));
    let parts = match call.optional("sep").map(Value::as_str) {
        Some(None | Some("")) => bail!("the separator must be text, and not empty"),
        Some(Some(separator)) if from_end => list(&mut text.rsplitn(max_parts, separator))?,
        Some(Some(separator)) => list(&mut text.splitn(max_parts, separator))?,
        None => list(&mut words(&text, max_parts, from_end))?,
    };
    Ok(if from_end { operators::items(&parts)?.iter().rev().cloned().collect() } else { parts })
}

/// Splits text into at most `max_parts` words. The last one takes the remaining text.
fn words(mut rest: &str, max_parts: usize, from_end: bool) -> impl Iterator<Item = &str> {
    (0..max_parts).rev().map_while(move |remaining| {
        let trimmed = if from_end { rest.trim_end() } else { rest.trim_start() };
        let parts = match (remaining, from_end) {
            (0, _) => None,
            (_, true) => {
                trimmed.rsplit_once(char::is_whitespace).map(|(before, word)| (word, before))
            }
            (_, false) => trimmed.split_once(char::is_whitespace),
        };
        let word;
        (word, rest) = parts.unwrap_or((trimmed, ""));
        (!word.is_empty()).then_some(word)
    })
}

fn partition(call: &Call<'_>, from_end: bool) -> Result<Value> {
    let text = call.text()?;
    let separator = call.string("sep")?;
    ensure!(!separator.is_empty(), "the separator is empty");
    let halves = if from_end { text.rsplit_once(&separator) } else { text.split_once(&separator) };
    let parts = match halves {
        Some((before, after)) => [before, &separator, after],
        None if from_end => ["", "", &text],
        None => [&text, "", ""],
    };
    Ok(Value::tuple(parts.map(Value::from)))
}

/// Finds the argument `sub` in the input, and returns its position in characters.
fn locate(call: &Call<'_>, from_end: bool) -> Result<Option<Value>> {
    let bound = |name| call.given(name).cloned().unwrap_or(Value::Null);
    let skipped = operators::slice(
        &call.input,
        &[Value::Null, call.optional("start").cloned().unwrap_or(0.into())],
    )?;
    let text = operators::slice(&call.input, &[bound("start"), bound("end")])?.to_string();
    let wanted = call.string("sub")?;
    let parts = if from_end { text.rsplit_once(&wanted) } else { text.split_once(&wanted) };
    Ok(parts.map(|(before, _)| count(skipped.to_string().chars().count() + before.chars().count())))
}

fn expand_tabs(call: &Call<'_>) -> Result<Value> {
    let text = call.text()?;
    let size = call.size("tabsize")?.unwrap_or(8);
    ensure_fits(text.len(), size)?;
    let mut out = String::new();
    let mut column = 0_usize;
    for c in text.chars() {
        let width =
            if c == '\t' { column.checked_rem(size).map_or(0, |used| size - used) } else { 1 };
        out.extend(std::iter::repeat_n(if c == '\t' { ' ' } else { c }, width));
        column = if c == '\n' { 0 } else { column + width };
    }
    Ok(out.into())
}
