//! Filters on numbers.

use anyhow::{Context, Result, bail, ensure};
use muster_values::Value;

use crate::call::{Builtin, Call, builtin};
use crate::operators;

pub(crate) const FILTERS: &[Builtin] = &[
    builtin("int", "default base", integer),
    builtin("float", "default", |call| {
        Ok(decimal(&call.input).map_or_else(|| fallback(call, Value::Float(0.0)), Value::Float))
    }),
    builtin("abs", "", |call| {
        if number(&call.input)? < 0.0 {
            operators::negate(&call.input)
        } else {
            Ok(call.input.clone())
        }
    }),
    builtin("round", "precision method", round),
    builtin("pow", "y", |call| {
        Ok(Value::Float(number(&call.input)?.powf(number(call.required("y")?)?)))
    }),
    builtin("root", "base", |call| {
        let value = number(&call.input)?;
        let base = call.optional("base").map_or(Ok(2.0), number)?;
        Ok(Value::Float(value.powf(base.recip())))
    }),
    builtin("log", "base", logarithm),
    builtin("human_to_bytes", "default_unit isbits", human_to_bytes),
    builtin("human_readable", "isbits unit", human_readable),
    builtin("filesizeformat", "binary", file_size),
];

fn number(value: &Value) -> Result<f64> {
    value
        .as_float()
        .with_context(|| format!("it can only be used on numbers, not on {}", value.kind()))
}

fn decimal(value: &Value) -> Option<f64> {
    value.nearest_float().or_else(|| value.as_str()?.trim().replace('_', "").parse().ok())
}

fn fallback(call: &Call<'_>, zero: Value) -> Value {
    call.given("default").cloned().unwrap_or(zero)
}

pub(crate) fn truncated(number: f64) -> Result<Value> {
    i64::try_from(number as i128).map(Value::Int).map_err(|_| operators::overflow())
}

fn integer(call: &Call<'_>) -> Result<Value> {
    let base = u32::try_from(call.integer("base")?.unwrap_or(10))
        .ok()
        .filter(|base| *base == 0 || (2..=36).contains(base));
    let base = base.context("base must be 0, or from 2 to 36")?;
    if matches!(call.input, Value::BigInt(_)) {
        return Ok(call.input.clone());
    }
    let exact = call.input.as_int().map(Value::Int);
    let exact = exact.or_else(|| parse_integer(call.input.as_str()?, base));
    match (exact, decimal(&call.input).filter(|number| number.is_finite())) {
        (Some(exact), _) => Ok(exact),
        (None, Some(number)) => truncated(number),
        (None, None) => Ok(fallback(call, Value::Int(0))),
    }
}

/// Python's `int(text, base)`. With the base 0, a prefix such as `0x` gives the base.
fn parse_integer(text: &str, base: u32) -> Option<Value> {
    let text = text.trim().replace('_', "").to_lowercase();
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(&text);
    let sign = &text[..text.len() - unsigned.len()];
    for (radix, prefix) in [(16, "0x"), (8, "0o"), (2, "0b")] {
        if let Some(digits) = unsigned.strip_prefix(prefix).filter(|_| base == 0 || base == radix) {
            return Value::parse_integer(&format!("{sign}{digits}"), radix);
        }
    }
    Value::parse_integer(&text, if base == 0 { 10 } else { base })
}

fn round(call: &Call<'_>) -> Result<Value> {
    let value = number(&call.input)?;
    let precision = call.integer("precision")?.unwrap_or(0).clamp(-300, 300) as i32;
    let scale = 10_f64.powi(precision);
    let rounded = match (call.string_or("method", "common")?.as_str(), usize::try_from(precision)) {
        ("ceil", _) => return Ok(Value::Float((value * scale).ceil() / scale)),
        ("floor", _) => return Ok(Value::Float((value * scale).floor() / scale)),
        ("common", Ok(_)) if call.input.as_int().is_some() => return Ok(call.input.clone()),
        // Printing rounds the exact binary value, as Python does; scaling would not.
        ("common", Ok(digits)) => format!("{value:.digits$}").parse()?,
        ("common", Err(_)) => (value * scale).round_ties_even() * 10_f64.powi(-precision),
        _ => bail!("method must be common, ceil or floor"),
    };
    if call.input.as_int().is_some() { truncated(rounded) } else { Ok(Value::Float(rounded)) }
}

fn logarithm(call: &Call<'_>) -> Result<Value> {
    let value = number(&call.input)?;
    ensure!(value > 0.0, "the number must be positive");
    Ok(Value::Float(match call.optional("base").map(number).transpose()? {
        None => value.ln(),
        Some(10.0) => value.log10(),
        Some(base) => value.ln() / base.ln(),
    }))
}

fn human_to_bytes(call: &Call<'_>) -> Result<Value> {
    let text = call.text()?;
    let (amount, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let amount: f64 = amount.trim().parse().ok().context("expected a number and a unit")?;
    let unit =
        if unit.is_empty() { call.string_or("default_unit", "B")? } else { unit.trim().to_owned() };
    let mut letters = unit.chars();
    let power = letters.next().and_then(|letter| "BKMGTPE".find(letter.to_ascii_uppercase()));
    let power = power
        .filter(|_| ["", if call.flag("isbits") { "b" } else { "B" }].contains(&letters.as_str()))
        .context("the unit must be one of B, K, M, G, T, P and E")?;
    truncated((amount * (1_u64 << (10 * power)) as f64).round_ties_even())
}

fn human_readable(call: &Call<'_>) -> Result<Value> {
    const LETTERS: &str = "BKMGTPEZY";
    let size = number(&call.input).context("failed on bad input")?;
    let power = match call.optional("unit") {
        Some(unit) => {
            LETTERS.find(unit.to_string().to_uppercase().chars().next().unwrap_or('B')).unwrap_or(0)
        }
        None => (0..LETTERS.len()).rfind(|&power| size >= 1024_f64.powi(power as i32)).unwrap_or(0),
    };
    let unit = match (power, call.flag("isbits")) {
        (0, bits) => if bits { "bits" } else { "Bytes" }.to_owned(),
        (_, bits) => format!("{}{}", &LETTERS[power..=power], if bits { "b" } else { "B" }),
    };
    Ok(format!("{:.2} {unit}", size / 1024_f64.powi(power as i32)).into())
}

fn file_size(call: &Call<'_>) -> Result<Value> {
    let size = decimal(&call.input).context("expected a number")?;
    let (base, letters, end) =
        if call.flag("binary") { (1024_f64, "KMGTPEZY", "iB") } else { (1000.0, "kMGTPEZY", "B") };
    Ok(match letters.chars().zip(1..).filter(|(_, power)| size >= base.powi(*power)).last() {
        Some((letter, power)) => format!("{:.1} {letter}{end}", size / base.powi(power)),
        None if size == 1.0 => "1 Byte".into(),
        None => format!("{} Bytes", size as i64),
    }
    .into())
}
