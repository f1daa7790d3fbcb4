//! What an unquoted scalar means in YAML 1.1.

use std::sync::LazyLock;

use fancy_regex::Regex;
use num_bigint::BigInt;

use crate::value::Value;

pub(super) fn resolve(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => true.into(),
        "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => false.into(),
        _ => integer(text)
            .or_else(|| float(text).map(Value::Float))
            .or_else(|| timestamp(text))
            .unwrap_or_else(|| text.into()),
    }
}

/// Whether every YAML 1.1 reader reads `text` as a string when it is unquoted.
pub(super) fn reads_as_text(text: &str) -> bool {
    matches!(resolve(text), Value::Str(_)) && !matches!(text, "<<" | "=")
}

fn split_sign(text: &str) -> (i8, &str) {
    match text.strip_prefix('-') {
        Some(rest) => (-1, rest),
        None => (1, text.strip_prefix('+').unwrap_or(text)),
    }
}

/// Parses digits and underscores. The result saturates, so a huge number is still recognised as a
/// number.
fn digits(text: &str) -> Option<i128> {
    let mut digits = text.chars().filter(|&c| c != '_').peekable();
    digits.peek()?;
    digits.try_fold(0_i128, |sum, c| {
        Some(sum.saturating_mul(10).saturating_add(c.to_digit(10)?.into()))
    })
}

/// Parses a base 60 number, such as `90` or `1:30`.
fn base_60(text: &str) -> Option<i128> {
    let mut parts = text.split(':');
    let first = parts.next().filter(|part| !part.starts_with('_'))?;
    parts.try_fold(digits(first)?, |sum, part| {
        let part =
            digits(part).filter(|&number| number < 60 && part.len() <= 2 && !part.contains('_'))?;
        Some(sum.saturating_mul(60).saturating_add(part))
    })
}

fn integer(text: &str) -> Option<Value> {
    let (sign, body) = split_sign(text);
    let (digits, radix) = match body.as_bytes() {
        [b'0', b'x', ..] => (&body[2..], 16),
        [b'0', b'b', ..] => (&body[2..], 2),
        [b'0', ..] => (body, 8),
        [b'1'..=b'9', ..] if body.contains(':') => {
            return Some(BigInt::from(base_60(body)? * i128::from(sign)).into());
        }
        [b'1'..=b'9', ..] => (body, 10),
        _ => return None,
    };
    if !digits.chars().all(|c| c == '_' || c.is_digit(radix)) {
        return None;
    }
    let signed = format!("{}{}", if sign < 0 { "-" } else { "" }, digits.replace('_', ""));
    Value::parse_integer(&signed, radix)
}

fn float(text: &str) -> Option<f64> {
    let (sign, body) = split_sign(text);
    if matches!(body, ".inf" | ".Inf" | ".INF") {
        return Some(f64::INFINITY * f64::from(sign));
    } else if matches!(text, ".nan" | ".NaN" | ".NAN") {
        return Some(f64::NAN);
    }
    let (whole, rest) = body.split_once('.')?;
    let (fraction, exponent) =
        rest.split_once(['e', 'E']).map_or((rest, None), |(left, right)| (left, Some(right)));
    let well_formed = fraction.chars().all(|c| c.is_ascii_digit() || c == '_')
        && exponent.is_none_or(|power| {
            power.starts_with(['+', '-']) && !power.contains('_') && !whole.contains(':')
        })
        && (!whole.is_empty()
            || (body == text && fraction.starts_with(|c: char| c.is_ascii_digit())));
    let whole = if whole.is_empty() { 0 } else { base_60(whole)? };
    let number: f64 =
        well_formed.then(|| format!("{whole}.{}", rest.replace('_', "")))?.parse().ok()?;
    Some(number * f64::from(sign))
}

fn timestamp(text: &str) -> Option<Value> {
    static PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let time = concat!(
            r"(?:[Tt]|[ \t]+)(\d\d?):(\d\d):(\d\d)(?:\.(\d*))?",
            r"(?:[ \t]*(?:(Z)|([-+])(\d\d?)(?::(\d\d))?))?",
        );
        Regex::new(&format!(r"^(\d{{4}})-(\d\d?)-(\d\d?)(?:{time})?$").replace(r"\d", "[0-9]")).ok()
    });
    if text.as_bytes().get(4) != Some(&b'-') || !text.starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let found = PATTERN.as_ref()?.captures(text).ok()??;
    let [year, month, day, hour, minute, second, fraction, utc, sign, zone_hour, zone_minute] =
        std::array::from_fn(|index| found.get(index + 1).map_or("", |part| part.as_str()));
    let mut printed = format!("{year}-{month:0>2}-{day:0>2}");
    if hour.is_empty() {
        return (printed == text).then(|| Value::Timestamp(text.into()));
    }
    printed += &format!(" {hour:0>2}:{minute}:{second}");
    if fraction.chars().take(6).any(|digit| digit != '0') {
        printed += &format!(".{fraction:0<6.6}");
    }
    if !utc.is_empty() || !sign.is_empty() {
        printed += &format!("{sign:+>1}{zone_hour:0>2}:{zone_minute:0>2}");
    }
    Some(Value::Timestamp(printed.into()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::print::Repr;

    #[test]
    fn plain_scalars_follow_yaml_1_1() {
        let texts = "y On 0644 089 0o7 -1_0 1:30 1:60 08:15 1e3 1.0e3 1.0e+3 .5 -.5 \
            1:30.5 1.2.3 _1 99999999999999999999";
        let values: Vec<_> =
            texts.split(' ').map(|text| Repr(&resolve(text)).to_string()).collect();
        assert_eq!(
            values.join(" "),
            "'y' True 420 '089' '0o7' -10 90 '1:60' '08:15' '1e3' '1.0e3' 1000.0 0.5 '-.5' \
             90.5 '1.2.3' '_1' 99999999999999999999"
        );
    }

    #[test]
    fn times_print_as_in_python() {
        assert_eq!(
            resolve("2001-2-3t4:59:43.10 -5").to_string(),
            "2001-02-03 04:59:43.100000-05:00"
        );
        assert_eq!(resolve("2001-02-03T04:05:06Z").to_string(), "2001-02-03 04:05:06+00:00");
    }
}
