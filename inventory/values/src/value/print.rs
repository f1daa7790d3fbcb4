//! Python's `str` and `repr`.

use std::fmt::{self, Display, Formatter, Write};

use anyhow::Result;

use super::Value;
use crate::bytes::python_surrogate;
use crate::limits;

impl Value {
    /// Like `to_string`, but it stops at the size limit.
    pub fn to_text(&self) -> Result<String> {
        let mut out = LimitedWriter::default();
        if write!(out, "{self}").is_err() {
            limits::ensure_fits(out.requested_bytes, 1)?;
        }
        Ok(out.text)
    }
}

#[derive(Default)]
struct LimitedWriter {
    text: String,
    /// The bytes written, including those that were refused.
    requested_bytes: usize,
}

impl Write for LimitedWriter {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.requested_bytes += text.len();
        if self.requested_bytes > limits::VALUE_BYTES {
            return Err(fmt::Error);
        }
        self.text.write_str(text)
    }
}

impl Display for Value {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.as_str() {
            Some(text) => f.write_str(text),
            None => Repr(self).fmt(f),
        }
    }
}

/// Prints a value as it appears inside a list: text is quoted.
pub struct Repr<'a>(pub &'a Value);

impl Display for Repr<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.0 {
            Value::Null => f.write_str("None"),
            Value::Bool(flag) => f.write_str(if *flag { "True" } else { "False" }),
            Value::Int(number) => write!(f, "{number}"),
            Value::BigInt(number) => write!(f, "{number}"),
            Value::Float(number) => f.write_str(&float(*number)),
            Value::Str(text)
            | Value::Unsafe(text)
            | Value::Verbatim(text)
            | Value::Timestamp(text)
            | Value::Vault(text) => quoted(text, f),
            Value::List(items) => joined(f, "[", items.iter().map(Repr), "]"),
            Value::Tuple(items) => {
                joined(f, "(", items.iter().map(Repr), if items.len() == 1 { ",)" } else { ")" })
            }
            Value::Map(map) => {
                let entries = map.iter().map(|(key, value)| {
                    fmt::from_fn(move |f| write!(f, "{}: {}", Repr(key), Repr(value)))
                });
                joined(f, "{", entries, "}")
            }
            Value::Duration(micros) => duration(*micros, f),
            Value::Lazy(_) => f.write_str("{...}"),
            Value::Undefined(_) => f.write_str("Undefined"),
        }
    }
}

fn duration(micros: i64, f: &mut Formatter<'_>) -> fmt::Result {
    const DAY: i64 = 86_400_000_000;
    let days = micros.div_euclid(DAY);
    let rest = micros.rem_euclid(DAY);
    if days != 0 {
        write!(f, "{days} day{}, ", if days.abs() == 1 { "" } else { "s" })?;
    }
    let seconds = rest / 1_000_000;
    let fraction = rest % 1_000_000;
    write!(f, "{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)?;
    if fraction == 0 { Ok(()) } else { write!(f, ".{fraction:06}") }
}

fn joined(
    f: &mut Formatter<'_>,
    open: &str,
    items: impl Iterator<Item = impl Display>,
    close: &str,
) -> fmt::Result {
    f.write_str(open)?;
    for (index, item) in items.enumerate() {
        write!(f, "{}{item}", if index == 0 { "" } else { ", " })?;
    }
    f.write_str(close)
}

fn quoted(text: &str, f: &mut Formatter<'_>) -> fmt::Result {
    let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
    f.write_char(quote)?;
    for c in text.chars() {
        if let Some(unit) = python_surrogate(c) {
            write!(f, "\\u{unit:04x}")?;
            continue;
        }
        match c {
            '\n' => f.write_str("\\n")?,
            '\r' => f.write_str("\\r")?,
            '\t' => f.write_str("\\t")?,
            _ if c == quote || c == '\\' => write!(f, "\\{c}")?,
            _ if c.is_control() || c == '\u{a0}' => write!(f, "\\x{:02x}", u32::from(c))?,
            _ => f.write_char(c)?,
        }
    }
    f.write_char(quote)
}

/// Formats a float with the fewest digits that parse back to it, and with an exponent where Python
/// uses one.
pub(crate) fn float(number: f64) -> String {
    let scientific = format!("{number:e}");
    let parts = scientific
        .split_once('e')
        .and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?)));
    match parts {
        None => scientific.to_lowercase(),
        Some((_, -4..16)) if number.fract() == 0.0 => format!("{number}.0"),
        Some((_, -4..16)) => number.to_string(),
        Some((digits, power)) => format!("{digits}e{power:+03}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn floats_print_as_in_python() {
        let printed = [1.0, 1e15, 1e16, 1e-4, 1.5e-5, -0.0, f64::NAN, f64::NEG_INFINITY].map(float);
        assert_eq!(
            printed,
            ["1.0", "1000000000000000.0", "1e+16", "0.0001", "1.5e-05", "-0.0", "nan", "-inf"]
        );
    }
}
