//! Parses durations such as `120s` or `5m`.

use std::time::Duration;

use anyhow::{Result, anyhow};

/// Parses a duration in the format of the `timeout` command: seconds, or a number followed by `s`,
/// `m`, `h` or `d`.
pub fn duration(text: &str) -> Result<Duration> {
    let units = [('s', 1), ('m', 60), ('h', 3600), ('d', 86400)];
    let with_unit =
        units.into_iter().find_map(|(unit, seconds)| Some((text.strip_suffix(unit)?, seconds)));
    let (number, unit) = with_unit.unwrap_or((text, 1));
    let number: u16 = number
        .parse()
        .map_err(|_| anyhow!("'{text}' is not a duration such as 120s, 5m or 30d"))?;
    Ok(Duration::from_secs(u64::from(number) * unit))
}
