//! Version numbers of the form `x.y.z`.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u32, pub u32, pub u32);

impl Version {
    /// The first `x.y.z` in `text`, whatever a program or a distribution puts around it.
    pub fn find(text: &str) -> Option<Self> {
        text.split(|c: char| !c.is_ascii_digit() && c != '.').find_map(|word| {
            let mut numbers = word.split('.').map(|number| number.parse().ok());
            Some(Self(numbers.next()??, numbers.next()??, numbers.next()??))
        })
    }

    /// The version in an image's tag.
    pub fn of_image(image: &str) -> Option<Self> {
        let name = image.split('@').next()?.rsplit('/').next()?;
        Self::find(name.split_once(':')?.1)
    }

    pub fn minor(self) -> (u32, u32) {
        (self.0, self.1)
    }
}

/// Accepts only a whole release, such as `1.34.3` or `v1.34.3`.
impl FromStr for Version {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let numbers = text.strip_prefix('v').unwrap_or(text);
        Self::find(numbers)
            .filter(|version| version.to_string() == numbers)
            .with_context(|| format!("'{text}' is not a version such as 1.34.3"))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}.{}", self.0, self.1, self.2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_is_three_numbers_and_no_more() {
        assert_eq!("v1.34.3".parse::<Version>().unwrap(), Version(1, 34, 3));
        for text in ["1.34", "1.34.3-rc.1", "1.34.3.1", "latest", ""] {
            assert!(text.parse::<Version>().unwrap_err().to_string().contains("such as"), "{text}");
        }
    }

    #[test]
    fn finds_the_version_in_what_programs_print() {
        for (text, version) in [
            ("Kubernetes v1.34.3", Some(Version(1, 34, 3))),
            (
                "containerd github.com/containerd/containerd/v2 v2.1.4 75cb2b7",
                Some(Version(2, 1, 4)),
            ),
            ("containerd://1.7.24~ds1", Some(Version(1, 7, 24))),
            ("runc version 1.1.12-0ubuntu3.1", Some(Version(1, 1, 12))),
            ("CNI loopback plugin version unknown", None),
        ] {
            assert_eq!(Version::find(text), version, "{text}");
        }
    }
}
