//! Host names with ports and ranges, such as `web[01:20].example.com:2222`.

use std::net::Ipv6Addr;

use anyhow::{Context, Result, bail, ensure};

use crate::limits;

const LETTERS: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

/// Splits `text` into host and port, if it is a valid host name or address. The host may contain
/// ranges.
pub(crate) fn parse(text: &str) -> Option<(&str, Option<i64>)> {
    let with_port = text.rsplit_once(':').and_then(|(host, port)| {
        let port = port.parse().ok().filter(|_| port.bytes().all(|byte| byte.is_ascii_digit()))?;
        let bracketed = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        let host = bracketed
            .filter(|inner| is_name(inner) || is_ipv6(inner))
            .or(is_name(host).then_some(host))?;
        Some((host, Some(port)))
    });
    with_port.or_else(|| (is_name(text) || is_ipv6(text)).then_some((text, None)))
}

/// `text` with a digit in place of each range.
fn without_ranges(text: &str) -> Option<String> {
    let mut pieces = text.split('[');
    let mut out = pieces.next()?.to_owned();
    for piece in pieces {
        let (range, rest) = piece.split_once(']')?;
        let bounds: Vec<_> = range.split(':').collect();
        let well_formed = bounds
            .iter()
            .all(|bound| !bound.is_empty() && bound.chars().all(char::is_alphanumeric));
        (well_formed && matches!(bounds.len(), 2 | 3)).then(|| out.extend(["0", rest]))?;
    }
    Some(out)
}

fn is_name(text: &str) -> bool {
    without_ranges(text).is_some_and(|name| {
        name.split('.').all(|label| {
            label.ends_with(char::is_alphanumeric)
                && !label.starts_with('-')
                && label.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-')
        })
    })
}

fn is_ipv6(text: &str) -> bool {
    without_ranges(text).is_some_and(|address| address.parse::<Ipv6Addr>().is_ok())
}

/// Expands the ranges in `pattern` into host names. The last range varies fastest.
pub(crate) fn expand(pattern: &str) -> Result<Vec<String>> {
    ensure!(
        pattern.len() <= limits::HOST_NAME_BYTES,
        "a host name is longer than the limit of {} bytes",
        limits::HOST_NAME_BYTES
    );
    let mut pieces = pattern.split('[');
    let mut names = vec![pieces.next().unwrap_or_default().to_owned()];
    for piece in pieces {
        let (range, rest) =
            piece.split_once(']').context("a `[` in a host name is never closed")?;
        let values = range_values(range, limits::RANGE_HOSTS / names.len().max(1))?;
        names = names
            .iter()
            .flat_map(|name| values.iter().map(move |value| format!("{name}{value}{rest}")))
            .collect();
    }
    Ok(names)
}

fn range_values(range: &str, max_count: usize) -> Result<Vec<String>> {
    let (first, last, step) = match range.split(':').collect::<Vec<_>>()[..] {
        [first, last] => (first, last, "1"),
        [first, last, step] => (first, last, step),
        _ => bail!("a host range is [first:last] or [first:last:step]"),
    };
    let first = if first.is_empty() { "0" } else { first };
    let step = step
        .parse()
        .ok()
        .filter(|&step: &usize| step > 0)
        .context("a host range's step must be 1 or more")?;
    let letter = |bound: &str| LETTERS.find(bound).filter(|_| bound.len() == 1);
    let values: Vec<_> = if let (Some(first), Some(last)) = (letter(first), letter(last)) {
        ensure!(first <= last, "a host range must not end before it begins");
        LETTERS[first..=last].chars().step_by(step).map(String::from).collect()
    } else if let (Ok(low), Ok(high)) = (first.parse::<u64>(), last.parse::<u64>()) {
        let width = if first.len() > 1 && first.starts_with('0') { first.len() } else { 0 };
        ensure!(
            width == 0 || width == last.len(),
            "both ends of a zero-padded host range need the same length"
        );
        (low..=high)
            .step_by(step)
            .take(max_count + 1)
            .map(|number| format!("{number:0width$}"))
            .collect()
    } else {
        bail!("a host range needs two numbers or two letters")
    };
    ensure!(
        values.len() <= max_count,
        "a host range is larger than the limit of {} hosts",
        limits::RANGE_HOSTS
    );
    Ok(values)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ports_are_told_from_addresses_and_ranges() {
        assert_eq!(parse("a.b:22"), Some(("a.b", Some(22))));
        assert_eq!(parse("w[1:3]:22"), Some(("w[1:3]", Some(22))));
        assert_eq!(parse("2001:db8::22"), Some(("2001:db8::22", None)));
        assert_eq!(parse("[2001:db8::[1:2]]:22"), Some(("2001:db8::[1:2]", Some(22))));
        assert_eq!(parse("web:db"), None);
    }

    #[test]
    fn ranges_expand_within_the_limit() {
        assert_eq!(
            expand("[y:A]-[08:12:4]").unwrap(),
            ["y-08", "y-12", "z-08", "z-12", "A-08", "A-12"]
        );
        for pattern in [
            "a[0:18446744073709551615]",
            "a[1:999][1:999]",
            "a[1:2:0]",
            "a[01:100]",
            "a[1",
            "a[é:b]",
        ] {
            assert!(expand(pattern).is_err(), "{pattern}");
        }
    }
}
