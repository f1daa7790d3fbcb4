//! Python's `datetime` and `timedelta`, as far as templates use them.

use anyhow::{Context, Result};
use jiff::civil::DateTime;
use jiff::fmt::strtime::{self, BrokenDownTime, Config, PosixCustom};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, Zoned};
use muster_values::Value;

use crate::call::{Builtin, Call, builtin};

const DAY: i64 = 86_400_000_000;

pub(crate) const FILTERS: &[Builtin] = &[
    builtin("to_datetime", "format", to_datetime),
    builtin("strftime", "second utc", |call| {
        let second = call.optional("second").map(Value::read_as::<f64>).transpose();
        let second = second.context("Invalid value for epoch value")?;
        let time = second.map_or_else(|| Ok(Zoned::now()), local)?;
        let time = if call.flag("utc") { time.with_time_zone(TimeZone::UTC) } else { time };
        let is_naive = call.release().formats_naive_times() && !call.flag("utc");
        let pattern = if is_naive { without_zone(&call.text()?) } else { call.text()? };
        Ok(format(&pattern, &time)?.into())
    })
    .volatile(),
];

pub(crate) const METHODS: &[Builtin] = &[
    builtin("strftime", "format", |call| {
        Ok(format(&without_zone(&call.string("format")?), &zoned(call)?)?.into())
    }),
    builtin("isoformat", "", |call| Ok(call.text()?.replacen(' ', "T", 1).into())),
    builtin("timestamp", "", |call| {
        Ok((zoned(call)?.timestamp().as_microsecond() as f64 / 1e6).into())
    }),
    builtin("weekday", "", |call| {
        Ok(i64::from(zoned(call)?.weekday().to_monday_zero_offset()).into())
    }),
    builtin("isoweekday", "", |call| {
        Ok(i64::from(zoned(call)?.weekday().to_monday_one_offset()).into())
    }),
    builtin("date", "", |call| Ok(Value::Timestamp(zoned(call)?.date().to_string().into()))),
    builtin("total_seconds", "", |call| match call.input {
        Value::Duration(micros) => Ok((micros as f64 / 1e6).into()),
        _ => anyhow::bail!("expected a duration"),
    }),
];

/// Python prints nothing for the zone of a time that has none.
fn without_zone(pattern: &str) -> String {
    pattern.replace("%z", "").replace("%Z", "")
}

pub(crate) fn now(call: &Call<'_>) -> Result<Value> {
    let now = Zoned::now();
    let now = if call.flag("utc") { now.with_time_zone(TimeZone::UTC) } else { now };
    Ok(match call.optional("fmt") {
        Some(pattern) => format(&pattern.to_string(), &now)?.into(),
        None => value(now.datetime()),
    })
}

pub(crate) fn value(time: DateTime) -> Value {
    let fraction = if time.subsec_nanosecond() >= 1000 { "%.6f" } else { "" };
    Value::Timestamp(time.strftime(&format!("%Y-%m-%d %H:%M:%S{fraction}")).to_string().into())
}

pub(crate) fn local(second: f64) -> Result<Zoned> {
    Ok(Timestamp::from_microsecond((second * 1e6) as i64)?.to_zoned(TimeZone::system()))
}

pub(crate) fn format(pattern: &str, time: &Zoned) -> Result<String> {
    let config = Config::new().custom(PosixCustom::new()).lenient(true);
    Ok(BrokenDownTime::from(time).to_string_with_config(&config, pattern.replace("%f", "%6f"))?)
}

fn civil(value: &Value) -> Option<DateTime> {
    let Value::Timestamp(text) = value else { return None };
    text.parse().ok()
}

fn zoned(call: &Call<'_>) -> Result<Zoned> {
    Ok(civil(&call.input).context("expected a date")?.to_zoned(TimeZone::system())?)
}

fn to_datetime(call: &Call<'_>) -> Result<Value> {
    let text = call.text()?;
    let pattern = call.string_or("format", "%Y-%m-%d %H:%M:%S")?;
    // Python parses these two zone names, and then ignores them.
    let zone = ["UTC", "GMT"].into_iter().find(|zone| text.contains(zone)).unwrap_or_default();
    let offset = if text.ends_with('Z') {
        "Z"
    } else if text.rfind(':') == text.len().checked_sub(3) {
        "%:z"
    } else {
        "%z"
    };
    let mut parsed = strtime::parse(pattern.replace("%Z", zone).replace("%z", offset), &text)?;
    if parsed.to_date().is_err() {
        parsed.set_year(parsed.year().or(Some(1900)))?;
        parsed.set_month(parsed.month().or(Some(1)))?;
        parsed.set_day(parsed.day().or(Some(1)))?;
    }
    let time = parsed.to_datetime()?;
    let utc_offset =
        SignedDuration::from_secs(parsed.offset().map_or(0, |offset| offset.seconds().into()));
    Ok(value(time.checked_sub(utc_offset)?))
}

pub(crate) fn attribute(value: &Value, name: &str) -> Option<Value> {
    Some(Value::Int(match (value, name) {
        (Value::Duration(micros), "days") => micros.div_euclid(DAY),
        (Value::Duration(micros), "seconds") => micros.rem_euclid(DAY) / 1_000_000,
        (Value::Duration(micros), "microseconds") => micros.rem_euclid(1_000_000),
        (_, "year") => civil(value)?.year().into(),
        (_, "month") => civil(value)?.month().into(),
        (_, "day") => civil(value)?.day().into(),
        (_, "hour") => civil(value)?.hour().into(),
        (_, "minute") => civil(value)?.minute().into(),
        (_, "second") => civil(value)?.second().into(),
        (_, "microsecond") => (civil(value)?.subsec_nanosecond() / 1000).into(),
        _ => return None,
    }))
}

/// Adds or subtracts dates and durations. Returns `None` unless both sides are dates or durations
/// that `symbol` applies to.
pub(crate) fn arithmetic(left: &Value, symbol: &str, right: &Value) -> Option<Value> {
    let sign = match symbol {
        "+" => 1,
        "-" => -1,
        _ => return None,
    };
    match (left, right) {
        (Value::Duration(left), Value::Duration(right)) => {
            left.checked_add(right.checked_mul(sign)?).map(Value::Duration)
        }
        (_, Value::Duration(micros)) => civil(left)?
            .checked_add(SignedDuration::from_micros(micros.checked_mul(sign)?))
            .ok()
            .map(value),
        _ if sign < 0 => civil(left)?
            .duration_since(civil(right)?)
            .as_micros()
            .try_into()
            .ok()
            .map(Value::Duration),
        _ => None,
    }
}
