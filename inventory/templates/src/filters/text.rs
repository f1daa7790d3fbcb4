//! Filters on text.

use anyhow::{Context, Result};
use muster_values::Value;
use muster_values::limits::ensure_fits;
use muster_values::text::is_line_end;

use super::lists::attribute_of;
use crate::call::{Builtin, Call, builtin};
use crate::evaluate::text_of;
use crate::{methods, operators};

pub(crate) const FILTERS: &[Builtin] = &[
    builtin("string", "", |call| Ok(Value::Verbatim(call.text()?.into()))).taking_blank(),
    builtin("safe", "", |call| Ok(call.text()?.into())),
    builtin("lower", "", |call| Ok(call.text()?.to_lowercase().into())).taking_blank(),
    builtin("upper", "", |call| Ok(call.text()?.to_uppercase().into())).taking_blank(),
    builtin("capitalize", "", |call| Ok(capitalized(&call.text()?).into())).taking_blank(),
    builtin("title", "", |call| {
        Ok(titled(&call.text()?, |c| c.is_whitespace() || "-({[<".contains(c)))
    })
    .taking_blank(),
    builtin("trim", "chars", trim).taking_blank(),
    builtin("replace", "old new count", replace).taking_blank(),
    builtin("split", "sep maxsplit", |call| methods::split(call, false)),
    builtin("center", "width", |call| pad(call, Side::Both)).taking_blank(),
    builtin("indent", "width first blank", indent),
    builtin("quote", "", quote).taking_blank(),
    builtin("format", "* **", format).taking_undefined(),
    builtin("join", "d attribute", |call| {
        let items = call
            .items()?
            .iter()
            .map(|item| attribute_of(call, item))
            .collect::<Result<Vec<_>>>()?;
        join(&items, &call.string_or("d", "")?)
    })
    .taking_blank(),
];

pub(crate) fn join(items: &[Value], separator: &str) -> Result<Value> {
    ensure_fits(items.len(), separator.len())?;
    Ok(items.iter().map(text_of).collect::<Result<Vec<_>>>()?.join(separator).into())
}

pub(crate) fn replace(call: &Call<'_>) -> Result<Value> {
    let text = call.text()?;
    let old = call.string("old")?;
    let new = call.string("new")?;
    let times = text.matches(&old).count().min(call.size("count")?.unwrap_or(usize::MAX));
    ensure_fits(times, new.len())?;
    Ok(text.replacen(&old, &new, times).into())
}

/// Where padding goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Left,
    Right,
    Both,
    /// Zeros, between a number's sign and its digits.
    AfterSign,
}

pub(crate) fn pad(call: &Call<'_>, side: Side) -> Result<Value> {
    let text = call.text()?;
    let width = usize::try_from(call.integer("width")?.unwrap_or(80)).unwrap_or(0);
    let fill = call.string_or("fill", if side == Side::AfterSign { "0" } else { " " })?;
    let missing = width.saturating_sub(text.chars().count());
    ensure_fits(missing, fill.len())?;
    let before = match side {
        Side::Left | Side::AfterSign => missing,
        Side::Right => 0,
        Side::Both => missing / 2 + (missing & width & 1),
    };
    let (sign, rest) =
        text.split_at(usize::from(side == Side::AfterSign && text.starts_with(['+', '-'])));
    Ok([sign, &fill.repeat(before), rest, &fill.repeat(missing - before)].concat().into())
}

fn capitalized(text: &str) -> String {
    let mut chars = text.chars();
    chars
        .next()
        .into_iter()
        .flat_map(char::to_uppercase)
        .chain(chars.flat_map(char::to_lowercase))
        .collect()
}

pub(crate) fn titled(text: &str, ends_word: fn(char) -> bool) -> Value {
    text.split_inclusive(ends_word).map(capitalized).collect::<String>().into()
}

fn trim(call: &Call<'_>) -> Result<Value> {
    let chars = call.optional("chars").map(text_of).transpose()?;
    Ok(call
        .text()?
        .trim_matches(|c: char| chars.as_ref().map_or(c.is_whitespace(), |chars| chars.contains(c)))
        .into())
}

fn indent(call: &Call<'_>) -> Result<Value> {
    let text = call.text()?;
    // Jinja does not count a carriage return at the very end as a line end.
    let text = text.strip_suffix('\r').unwrap_or(&text);
    let text = text.replace("\r\n", "\n").replace(is_line_end, "\n");
    let margin = match call.optional("width").and_then(Value::as_str) {
        Some(margin) => margin.into(),
        None => operators::apply(&" ".into(), "*", &call.integer("width")?.unwrap_or(4).into())?,
    };
    let margin = margin.as_str().context("width must be a number or text")?;
    ensure_fits(text.split('\n').count(), margin.len())?;
    let mut out = String::from(if call.flag("first") { margin } else { "" });
    for (index, line) in text.split('\n').enumerate() {
        if index > 0 {
            out.extend(["\n", if line.is_empty() && !call.flag("blank") { "" } else { margin }]);
        }
        out.push_str(line);
    }
    Ok(out.into())
}

/// Python's `shlex.quote`.
fn quote(call: &Call<'_>) -> Result<Value> {
    let text = if call.input.is_null() { String::new() } else { call.text()? };
    let plain = !text.is_empty()
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_@%+=:,./-".contains(c));
    Ok(if plain { text } else { format!("'{}'", text.replace('\'', "'\"'\"'")) }.into())
}

fn format(call: &Call<'_>) -> Result<Value> {
    let by_name = [call.rest.named.clone().into()];
    let values = if call.rest.named.is_empty() { &call.rest.positional[..] } else { &by_name };
    crate::format::printf(&call.text()?, values)
}
