//! Collections' versions, and ranges of them.

use std::cmp::Ordering;
use std::fmt;

use anyhow::{Context, Result};
use semver::Version;

/// Stands for any version in a range, and for that of a collection which states none.
pub const ANY: &str = "*";

/// Each operator with the orderings that it accepts. The longer ones come first.
const OPERATORS: [(&str, &[Ordering]); 7] = [
    ("==", &[Ordering::Equal]),
    ("!=", &[Ordering::Less, Ordering::Greater]),
    (">=", &[Ordering::Greater, Ordering::Equal]),
    ("<=", &[Ordering::Less, Ordering::Equal]),
    ("=", &[Ordering::Equal]),
    (">", &[Ordering::Greater]),
    ("<", &[Ordering::Less]),
];

/// Reads a semantic version, whose minor and patch numbers may be left out.
pub fn parse(text: &str) -> Option<Version> {
    let (numbers, rest) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let zeros = ".0".repeat(2_usize.saturating_sub(numbers.matches('.').count()));
    Version::parse(&format!("{numbers}{zeros}{rest}")).ok()
}

pub fn is_prerelease(text: &str) -> bool {
    parse(text).is_some_and(|version| !version.pre.is_empty())
}

/// Bounds with commas between them, such as `>=1.2,<2`.
#[derive(Clone, Debug)]
pub struct Range {
    text: String,
    bounds: Vec<(&'static [Ordering], Version)>,
}

impl Range {
    pub fn any() -> Self {
        Self { text: ANY.into(), bounds: Vec::new() }
    }

    pub fn parse(text: &str) -> Result<Self> {
        let mut bounds = Vec::new();
        for bound in text.split(',').map(str::trim) {
            let with_operator = OPERATORS.iter().find_map(|(operator, accepted)| {
                Some((*accepted, bound.strip_prefix(operator)?.trim_start()))
            });
            let (accepted, version) = with_operator.unwrap_or((&[Ordering::Equal], bound));
            if version != ANY {
                let version = parse(version).with_context(|| {
                    format!("`{text}` is not a version such as 1.2.3, or a range such as >=1.2,<2")
                })?;
                bounds.push((accepted, version));
            }
        }
        Ok(Self { text: text.into(), bounds })
    }

    pub fn contains(&self, version: &str) -> bool {
        let parsed = parse(version);
        let meets = |(accepted, bound): &(&[Ordering], Version)| {
            parsed.as_ref().is_some_and(|parsed| accepted.contains(&parsed.cmp_precedence(bound)))
        };
        version == ANY || self.bounds.iter().all(meets)
    }

    /// Whether the range names one version, which may then be a pre-release.
    pub fn is_exact(&self) -> bool {
        self.bounds.iter().any(|(accepted, _)| *accepted == [Ordering::Equal])
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_compare_numbers_and_pre_releases() {
        for (range, inside, outside) in [
            (">=1.2,<2", "1.10.0", "2.0.0"),
            (">= 1.2.0, != 1.3.0", "1.2.0", "1.3.0"),
            ("1.2", "1.2.0+build", "1.2.1"),
            ("<2.0.0", "2.0.0-rc.1", "2.0.0"),
            (">1.0.0-rc.2", "1.0.0-rc.10", "1.0.0-rc.1"),
            ("==3.0.0", ANY, "latest"),
        ] {
            let range = Range::parse(range).unwrap();
            assert!(range.contains(inside) && !range.contains(outside), "{range}");
        }
        for wrong in ["", "~1.2", "1.x", ">=1,", "main"] {
            assert!(Range::parse(wrong).is_err(), "{wrong}");
        }
    }
}
