//! Version numbers of the form `x.y.z`.

use std::fmt;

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

    pub fn minor(self) -> (u32, u32) {
        (self.0, self.1)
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
