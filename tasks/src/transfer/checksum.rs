//! A file's expected digest.

use std::fmt;
use std::str::FromStr;

use anyhow::{Error, Result, bail, ensure};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checksum {
    /// `sha256` or `sha512`.
    pub algorithm: &'static str,
    pub hex: String,
}

impl Checksum {
    /// Finds the digest of `file_name` in what `sha256sum` prints, or in a file that is a digest
    /// alone. A PGP signature around the list does no harm.
    pub fn listed_in(list: &str, file_name: &str) -> Option<Self> {
        if let Ok(alone) = list.parse() {
            return Some(alone);
        }
        list.lines().find_map(|line| {
            let (hex, path) = line.trim().split_once(' ')?;
            let name = path.trim_start_matches([' ', '*']).rsplit('/').next()?;
            (name == file_name).then(|| hex.parse().ok())?
        })
    }
}

impl FromStr for Checksum {
    type Err = Error;

    /// Takes `sha256:HEX`, `sha512:HEX`, or the bare digits that kubespray used up to 2.27.
    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim().to_ascii_lowercase();
        let (named, hex) = text.split_once(':').unwrap_or(("sha256", &text));
        let (algorithm, digits) = match named {
            "sha256" => ("sha256", 64),
            "sha512" => ("sha512", 128),
            other => bail!("the checksum type {other} is not supported; use sha256 or sha512"),
        };
        ensure!(
            hex.len() == digits && hex.bytes().all(|byte| byte.is_ascii_hexdigit()),
            "a {algorithm} checksum is {digits} hexadecimal digits, not '{hex}'"
        );
        Ok(Self { algorithm, hex: hex.to_owned() })
    }
}

impl fmt::Display for Checksum {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.algorithm, self.hex)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_each_form_that_upstream_publishes() {
        let right = "ab".repeat(32);
        let wrong = "cd".repeat(32);
        let signed = format!(
            "-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n{wrong}  runc.arm64\n{right}  runc.amd64\n"
        );
        for list in [right.clone(), format!("{right} *./out/runc.amd64\r\n"), signed] {
            assert_eq!(Checksum::listed_in(&list, "runc.amd64").unwrap().hex, right);
        }
        assert_eq!(Checksum::listed_in(&format!("{right}  other"), "runc.amd64"), None);
        assert_eq!(Checksum::listed_in("<html>Not found</html>", "runc.amd64"), None);
    }

    #[test]
    fn refuses_what_is_not_a_strong_digest() {
        assert!("md5:00".parse::<Checksum>().unwrap_err().to_string().contains("md5"));
        assert!("sha256:abc".parse::<Checksum>().is_err());
        assert_eq!("AB".repeat(32).parse::<Checksum>().unwrap().hex, "ab".repeat(32));
    }
}
