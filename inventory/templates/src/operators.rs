//! Python's operators, subscripts and iteration.

use std::sync::Arc;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use muster_values::limits::ensure_fits;
use muster_values::print::Repr;
use muster_values::{Map, Value, list_contains};

use crate::evaluate::text_of;
use crate::filters::python_type;
use crate::{dates, format};

pub(crate) fn overflow() -> Error {
    anyhow!("an integer does not fit in 64 bits")
}

/// The items that a loop over `value` yields.
pub(crate) fn items(value: &Value) -> Result<Arc<Vec<Value>>> {
    if value.is_blank() {
        return Ok(Arc::default());
    }
    Ok(match (value.defined()?, value.as_str()) {
        (Value::List(items) | Value::Tuple(items), _) => items.clone(),
        (Value::Map(map), _) => Arc::new(map.keys().cloned().collect()),
        (Value::Lazy(map), _) => Arc::new(map.keys()),
        (_, Some(text)) => {
            ensure_fits(text.len(), size_of::<Value>())?;
            Arc::new(text.chars().map(|c| c.to_string().into()).collect())
        }
        (other, _) => bail!(
            "expected a list, found {} ('{}' object is not iterable)",
            other.kind(),
            python_type(other)
        ),
    })
}

/// A dictionary's entries. Those of a lazy one are computed.
pub(crate) fn entries(value: &Value) -> Result<Arc<Map>> {
    match value.defined()? {
        Value::Map(map) => Ok(map.clone()),
        Value::Lazy(lazy) => {
            let is_kept = |value: &Value| !value.is_undefined() || lazy.lists_undefined_entries();
            let mut map = Map::new();
            for key in lazy.keys() {
                let value = lazy.get(key.as_str().unwrap_or_default())?;
                map.extend(value.filter(is_kept).map(|value| (key, value)));
            }
            Ok(Arc::new(map))
        }
        other => bail!("expected a dictionary, found {}", other.kind()),
    }
}

/// Converts an index to a position in a sequence, counting from the end if it is negative.
pub(crate) fn position(index: &Value, length: usize) -> Option<usize> {
    let index = isize::try_from(index.as_int()?).ok()?;
    let position = if index < 0 { length.checked_add_signed(index) } else { index.try_into().ok() };
    position.filter(|&position| position < length)
}

/// Evaluates `container[key]` and `container.key`. A missing item is undefined, and so is any item
/// of an undefined value.
pub(crate) fn item(container: &Value, key: &Value) -> Result<Value> {
    let found = match (container, key) {
        (Value::Undefined(_), _) => Some(container.clone()),
        // Python hashes the key, which fails at once for an undefined key, so `default` does not
        // apply.
        (Value::Map(_) | Value::Lazy(_), Value::Undefined(_)) if !key.is_blank() => {
            return key.defined().cloned();
        }
        (_, Value::Undefined(_)) => Some(key.clone()),
        (Value::Map(map), _) => map.get(key).cloned(),
        (Value::Lazy(map), _) => key.as_str().map_or(Ok(None), |key| map.get(key))?,
        (Value::Timestamp(_) | Value::Duration(_), _) => {
            key.as_str().and_then(|name| dates::attribute(container, name))
        }
        // A pair from `groupby` has names for its two parts.
        (Value::Tuple(pair), _) if key.as_str() == Some("grouper") => pair.first().cloned(),
        (Value::Tuple(pair), _) if key.as_str() == Some("list") => pair.get(1).cloned(),
        (Value::List(items) | Value::Tuple(items), _) => {
            position(key, items.len()).and_then(|at| items.get(at)).cloned()
        }
        _ => container.as_str().and_then(|text| {
            Some(text.chars().nth(position(key, text.chars().count())?)?.to_string().into())
        }),
    };
    Ok(found.unwrap_or_else(|| {
        let part = if key.as_str().is_some() { "attribute" } else { "element" };
        let reason = format!("'{} object' has no {part} {}", python_type(container), Repr(key));
        Value::undefined_name(key.to_string(), reason)
    }))
}

/// `value[start:stop:step]`.
pub(crate) fn slice(value: &Value, bounds: &[Value]) -> Result<Value> {
    if matches!(value, Value::Undefined(_)) {
        return Ok(value.clone());
    }
    ensure!(
        value.as_str().is_some() || value.as_list().is_some(),
        "{} cannot be sliced",
        value.kind()
    );
    let bound = |index: usize| {
        let bound = bounds.get(index).filter(|bound| !bound.is_null());
        bound
            .map(|bound| {
                bound.defined()?.as_int().context("the bounds of a slice must be integers")
            })
            .transpose()
    };
    let all = items(value)?;
    let length = i64::try_from(all.len())?;
    let step = bound(2)?.unwrap_or(1);
    ensure!(step != 0, "the step of a slice cannot be zero");
    let (low, high) = if step > 0 { (0, length) } else { (-1, length - 1) };
    let clamp = |bound: i64| if bound < 0 { bound + length } else { bound }.clamp(low, high);
    let start = bound(0)?.map_or(if step > 0 { low } else { high }, clamp);
    let stop = bound(1)?.map_or(if step > 0 { high } else { low }, clamp);
    let picked =
        steps(start, stop, step).filter_map(|index| all.get(usize::try_from(index).ok()?).cloned());
    Ok(match value {
        Value::List(_) => picked.collect(),
        Value::Tuple(_) => Value::tuple(picked),
        _ => picked.map(|c| c.to_string()).collect::<String>().into(),
    })
}

/// Python's `range`.
pub(crate) fn steps(start: i64, stop: i64, step: i64) -> impl Iterator<Item = i64> {
    std::iter::successors(Some(start), move |index| index.checked_add(step))
        .take_while(move |&index| if step > 0 { index < stop } else { index > stop })
}

/// How many numbers [`steps`] gives.
pub(crate) fn step_count(start: i64, stop: i64, step: i64) -> usize {
    if step == 0 || (stop > start) != (step > 0) {
        return 0;
    }
    stop.abs_diff(start).div_ceil(step.unsigned_abs()).try_into().unwrap_or(usize::MAX)
}

pub(crate) fn contains(container: &Value, wanted: &Value) -> Result<bool> {
    Ok(match (container.defined()?, wanted.defined()?, container.as_str()) {
        (Value::Map(map), _, _) => map.contains_key(wanted),
        (Value::Lazy(map), _, _) => wanted.as_str().is_some_and(|key| map.contains(key)),
        (_, _, Some(text)) => text.contains(
            wanted
                .as_str()
                .with_context(|| format!("cannot look for {} in text", wanted.kind()))?,
        ),
        _ if list_contains(&items(container)?, wanted) => true,
        _ => container.wholly_defined().map(|_| false)?,
    })
}

pub(crate) fn negate(value: &Value) -> Result<Value> {
    match value.defined()? {
        Value::Float(number) => Ok(Value::Float(-number)),
        other => apply(&Value::Int(0), "-", other),
    }
}

pub(crate) fn apply(left: &Value, symbol: &str, right: &Value) -> Result<Value> {
    if symbol == "~" {
        return Ok((text_of(left)? + &text_of(right)?).into());
    }
    let left = left.defined()?;
    let right = right.defined()?;
    Ok(match symbol {
        "==" => are_equal(left, right)?.into(),
        "!=" => (!are_equal(left, right)?).into(),
        "<" => left.compare(right)?.is_lt().into(),
        "<=" => left.compare(right)?.is_le().into(),
        ">" => left.compare(right)?.is_gt().into(),
        ">=" => left.compare(right)?.is_ge().into(),
        "in" => contains(right, left)?.into(),
        "not in" => (!contains(right, left)?).into(),
        _ => match (left.as_float(), right.as_float()) {
            (Some(a), Some(b)) => {
                ensure!(b != 0.0 || !matches!(symbol, "/" | "//" | "%"), "division by zero");
                match (left.as_int(), right.as_int()) {
                    (Some(a), Some(b)) if symbol != "/" && (symbol != "**" || b >= 0) => {
                        integer_arithmetic(a, symbol, b).ok_or_else(overflow)?.into()
                    }
                    _ => Value::Float(float_arithmetic(a, symbol, b)),
                }
            }
            _ => match dates::arithmetic(left, symbol, right) {
                Some(result) => result,
                None => sequence_arithmetic(left, symbol, right)?,
            },
        },
    })
}

/// Python compares two lists or dictionaries of one length part by part, which fails at a part that
/// is undefined.
fn are_equal(left: &Value, right: &Value) -> Result<bool> {
    let length = |value: &Value| value.as_list().map(<[_]>::len).or(value.as_map().map(Map::len));
    if length(left).is_some() && length(left) == length(right) {
        left.wholly_defined()?;
        right.wholly_defined()?;
    }
    Ok(left == right)
}

fn integer_arithmetic(a: i64, symbol: &str, b: i64) -> Option<i64> {
    // Python rounds a quotient down, and gives a remainder the sign of the divisor.
    let rounded_up =
        || a.checked_rem(b).map(|remainder| remainder != 0 && (remainder < 0) != (b < 0));
    match symbol {
        "+" => a.checked_add(b),
        "-" => a.checked_sub(b),
        "*" => a.checked_mul(b),
        "//" => Some(a.checked_div(b)? - i64::from(rounded_up()?)),
        "%" => Some(a.checked_rem(b)? + if rounded_up()? { b } else { 0 }),
        _ => a.checked_pow(b.try_into().ok()?),
    }
}

fn float_arithmetic(a: f64, symbol: &str, b: f64) -> f64 {
    match symbol {
        "+" => a + b,
        "-" => a - b,
        "*" => a * b,
        "/" => a / b,
        "//" => (a / b).floor(),
        "%" => a - b * (a / b).floor(),
        _ => a.powf(b),
    }
}

fn sequence_arithmetic(left: &Value, symbol: &str, right: &Value) -> Result<Value> {
    let unsupported =
        || anyhow!("`{symbol}` cannot be used on {} and {}", left.kind(), right.kind());
    match (symbol, left, right) {
        ("+", Value::List(a), Value::List(b)) => Value::concatenate(a, b).map(Value::List),
        ("+", Value::Tuple(a), Value::Tuple(b)) => Value::concatenate(a, b).map(Value::Tuple),
        ("+", _, _) => {
            let left_text = left.as_str().ok_or_else(unsupported)?;
            let right_text = right.as_str().ok_or_else(unsupported)?;
            Ok([left_text, right_text].concat().into())
        }
        ("*", Value::Int(times), repeated) | ("*", repeated, Value::Int(times)) => {
            let times = usize::try_from(*times).unwrap_or(0);
            ensure_fits(times, repeated.as_str().map_or(repeated.measure()?, str::len))?;
            match (repeated.as_str(), repeated.as_list()) {
                (Some(text), _) => Ok(text.repeat(times).into()),
                (_, Some(items)) => {
                    Ok(std::iter::repeat_n(items, times).flatten().cloned().collect())
                }
                _ => Err(unsupported()),
            }
        }
        ("%", _, _) => {
            let values =
                if let Value::Tuple(values) = right { values } else { std::slice::from_ref(right) };
            format::printf(left.as_str().ok_or_else(unsupported)?, values)
        }
        _ => Err(unsupported()),
    }
}
