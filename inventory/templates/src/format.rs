//! Python's `%` operator and `str.format`.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use minijinja::formatting::FormatStyle;
use muster_values::limits::ensure_fits;
use muster_values::print::Repr;
use muster_values::{Map, Value};

use crate::bridge;
use crate::evaluate::resolve;
use crate::filters::numbers::truncated;
use crate::operators::{entries, item, items};

const TOO_FEW_VALUES: &str = "the format needs more values";

/// `pattern % values`. minijinja has no `%r`, so each becomes a `%s` of the value's `repr`. Nor
/// does its `%d` drop a number's fraction, so that is done here.
pub(crate) fn printf(pattern: &str, values: &[Value]) -> Result<Value> {
    let fields = Vec::from_iter(printf_fields(pattern).filter(|field| field.conversion != '%'));
    if !fields.iter().any(|field| matches!(field.conversion, 'r' | 'd' | 'i')) {
        return format(FormatStyle::Printf, pattern, values, &Map::new());
    }
    let has_keys = fields.iter().any(|field| field.key.is_some());
    ensure!(has_keys || values.len() <= fields.len(), "the format has fewer fields than values");
    // One key may be printed in two ways, so every field gets a value of its own, by position.
    let mut plain_pattern = String::new();
    let mut plain_values = Vec::new();
    let mut copied = 0;
    for (position, field) in fields.iter().enumerate() {
        let value = match field.key {
            Some(key) => item(values.first().context(TOO_FEW_VALUES)?, &key.into())?,
            None => values.get(position).context(TOO_FEW_VALUES)?.clone(),
        };
        plain_pattern += &pattern[copied..field.place.start];
        plain_pattern.extend(["%", field.layout]);
        plain_pattern.push(if field.conversion == 'r' { 's' } else { field.conversion });
        plain_values.push(match (field.conversion, value) {
            ('r', value) => repr(&value)?,
            ('d' | 'i', Value::Float(number)) if number.is_finite() => truncated(number)?,
            (_, value) => value,
        });
        copied = field.place.end;
    }
    plain_pattern += &pattern[copied..];
    format(FormatStyle::Printf, &plain_pattern, &plain_values, &Map::new())
}

/// `pattern.format(*values, **named)`.
pub(crate) fn with_braces(pattern: &str, values: &[Value], named: &Map) -> Result<Value> {
    format(FormatStyle::StrFormat, pattern, values, named)
}

struct PrintfField<'a> {
    key: Option<&'a str>,
    /// The flags, the width and the precision.
    layout: &'a str,
    conversion: char,
    place: Range<usize>,
}

/// The fields of `pattern` up to the first that is cut short, which minijinja reports.
fn printf_fields(pattern: &str) -> impl Iterator<Item = PrintfField<'_>> {
    let mut rest = pattern;
    std::iter::from_fn(move || {
        let (_, field) = rest.split_once('%')?;
        let keyed = field.strip_prefix('(').and_then(|inside| inside.split_once(')'));
        let specification = keyed.map_or(field, |(_, after)| after);
        let end = specification.trim_start_matches(|c: char| "#-+ .0123456789".contains(c));
        let conversion = end.chars().next()?;
        rest = &end[conversion.len_utf8()..];
        let key = keyed.map(|(key, _)| key);
        let layout = &specification[..specification.len() - end.len()];
        let place = pattern.len() - field.len() - 1..pattern.len() - rest.len();
        Some(PrintfField { key, layout, conversion, place })
    })
}

fn repr(value: &Value) -> Result<Value> {
    let text = match value {
        Value::Undefined(missing) if value.is_undefined() => {
            let name = missing.name().map_or(Value::Null, Value::from);
            format!("AnsibleUndefined(hint=None, obj=missing, name={})", Repr(&name))
        }
        _ => Repr(&resolve(value)?).to_string(),
    };
    Ok(text.into())
}

fn format(style: FormatStyle, pattern: &str, values: &[Value], named: &Map) -> Result<Value> {
    let values = resolve(&values.to_vec().into())?;
    let named = resolve(&named.clone().into())?;
    let largest = values.measure()? + named.measure()?;
    let fields = pattern.split(if style == FormatStyle::Printf { '%' } else { '{' }).skip(1);
    // Keys must be ASCII, because minijinja steps through a key byte by byte and would panic
    // otherwise.
    let (opening, closing) = if style == FormatStyle::Printf { ("%(", ')') } else { ("[", ']') };
    let is_in_field = |at: usize| {
        style == FormatStyle::Printf || pattern[..at].rfind('{') > pattern[..at].rfind('}')
    };
    let mut keys = pattern
        .match_indices(opening)
        .filter(|(at, _)| is_in_field(*at))
        .filter_map(|(at, _)| pattern[at..].split(closing).next());
    ensure!(keys.all(str::is_ascii), "a key in a format must be ASCII");
    let widths = fields.map(|field| {
        let specification = field
            .split(|c: char| c == '}' || (style == FormatStyle::Printf && c.is_alphabetic()))
            .next();
        let numbers = specification
            .unwrap_or_default()
            .split(|c: char| !c.is_ascii_digit())
            .filter(|digits| !digits.is_empty());
        numbers.map(|digits| digits.parse().unwrap_or(usize::MAX)).fold(largest, usize::max)
    });
    ensure_fits(widths.fold(0, usize::saturating_add), 1)?;
    let arguments = bridge::jinja_arguments(&items(&values)?, &*entries(&named)?);
    Ok(minijinja::formatting::format(style, pattern, &arguments)
        .map_err(bridge::from_jinja_error)?
        .into())
}
