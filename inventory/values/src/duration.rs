//! Parses durations such as `120s` or `5m`.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};

const DAY: u64 = 86400;
/// A longer duration could overflow when it is added to a time.
const MAX_DAYS: u64 = 65535;

/// Parses a duration in the format of the `timeout` command: seconds, or a number followed by `s`,
/// `m`, `h` or `d`.
pub fn duration(text: &str) -> Result<Duration> {
    let units = [('s', 1), ('m', 60), ('h', 3600), ('d', DAY)];
    let with_unit =
        units.into_iter().find_map(|(unit, seconds)| Some((text.strip_suffix(unit)?, seconds)));
    let (number, unit) = with_unit.unwrap_or((text, 1));
    let number: u64 = number
        .parse()
        .map_err(|_| anyhow!("'{text}' is not a duration such as 120s, 5m or 30d"))?;
    let seconds = number.saturating_mul(unit);
    ensure!(seconds <= MAX_DAYS * DAY, "'{text}' is longer than the limit of {MAX_DAYS} days");
    Ok(Duration::from_secs(seconds))
}

#[cfg(test)]
mod tests {
    use super::duration;

    #[test]
    fn the_limit_is_the_same_in_every_unit() {
        for text in ["86400", "86400s", "1440m", "24h", "1d"] {
            assert_eq!(duration(text).unwrap().as_secs(), 86400, "{text}");
        }
        assert!(duration("65535d").is_ok());
        for text in ["65536d", "18446744073709551615h"] {
            assert!(duration(text).unwrap_err().to_string().contains("limit of 65535 days"));
        }
    }
}
