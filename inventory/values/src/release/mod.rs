//! The release of ansible-core that muster behaves as, and every way in which the releases differ.
//!
//! Only this module compares releases. Other code asks a question that is named for the behaviour.

mod language;
mod modules;
mod output;

use std::fmt;

use anyhow::{Result, ensure};

pub use self::language::FirstFoundFolder;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Release {
    #[default]
    V2_18 = 18,
    V2_19,
    V2_20,
    V2_21,
    V2_22,
}

impl Release {
    /// From the oldest to the newest.
    pub const ALL: [Self; 5] = [Self::V2_18, Self::V2_19, Self::V2_20, Self::V2_21, Self::V2_22];

    /// The environment variable that picks the release.
    pub const VARIABLE: &str = "MUSTER_ANSIBLE_VERSION";

    /// Reads `2.19`, or `2.19.3`, which means the same.
    pub fn parse(text: &str) -> Option<Self> {
        let numbers: Option<Vec<u8>> = text.split('.').map(|part| part.parse().ok()).collect();
        let ([2, minor] | [2, minor, _]) = numbers?[..] else { return None };
        Self::ALL.into_iter().find(|release| release.minor() == minor)
    }

    pub fn minor(self) -> u8 {
        self as u8
    }

    /// The patch release that the conformance cases were recorded from.
    pub fn patch(self) -> u8 {
        match self {
            Self::V2_18 => 19,
            Self::V2_19 => 15,
            Self::V2_20 => 10,
            Self::V2_21 => 6,
            Self::V2_22 => 1,
        }
    }

    /// The version that `ansible_version` and `--version` report, such as `2.19.15`.
    pub fn full(self) -> String {
        format!("{self}.{}", self.patch())
    }

    /// The releases after this one, from the oldest to the newest.
    pub fn newer(self) -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(move |other| other.minor() > self.minor())
    }

    /// Whether this release has something that `added_in` introduced.
    pub fn has(self, added_in: Self) -> bool {
        self.minor() >= added_in.minor()
    }

    /// Fails unless this release has `what`, which `added_in` introduced. The error names the
    /// setting.
    pub fn require(self, added_in: Self, what: impl fmt::Display) -> Result<()> {
        ensure!(
            self.has(added_in),
            "{what} needs ansible-core {added_in}, but {}",
            self.advice(added_in)
        );
        Ok(())
    }

    /// The end of a message that tells the operator how to get `wanted` in place of this release.
    pub fn advice(self, wanted: Self) -> String {
        format!(
            "muster behaves as {self}; set {}={wanted}, \
             or ansible_version = {wanted} under [muster] in ansible.cfg",
            Self::VARIABLE
        )
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "2.{}", self.minor())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_is_named_with_or_without_its_patch_number() {
        assert_eq!(Release::parse("2.20"), Some(Release::V2_20));
        assert_eq!(Release::parse("2.19.3"), Some(Release::V2_19));
        for unknown in ["2.2", "2.17", "2.23", "12", "2", "2.19.x", "2.19.3.1", "latest", ""] {
            assert_eq!(Release::parse(unknown), None, "{unknown}");
        }
    }
}
