//! What a probe reports: `field NAME` starts a field, and all that follows is its value.

use std::str::FromStr;

use memchr::memmem;

const START: &[u8] = b"\x1efield ";

/// Not `Debug`: a field may hold a secret.
#[derive(Clone, Default)]
pub struct Fields(Vec<(String, Vec<u8>)>);

impl Fields {
    pub fn parse(output: &[u8]) -> Self {
        let starts: Vec<_> = memmem::find_iter(output, START).collect();
        let ends = starts.iter().copied().skip(1).chain([output.len()]);
        let fields = starts.iter().zip(ends).filter_map(|(start, end)| {
            let field = output.get(start + START.len()..end)?;
            let (name, value) = field.split_at(memchr::memchr(b'\n', field)?);
            Some((String::from_utf8_lossy(name).into_owned(), value.get(1..)?.to_vec()))
        });
        Self(fields.collect())
    }

    /// What a script printed before its first field.
    pub fn preamble(output: &[u8]) -> &[u8] {
        memmem::find(output, START).and_then(|start| output.get(..start)).unwrap_or(output)
    }

    pub fn only(&self, is_kept: impl Fn(&str) -> bool) -> Self {
        Self(self.0.iter().filter(|(name, _)| is_kept(name)).cloned().collect())
    }

    /// The fields that follow each one named `mark`.
    pub fn split(self, mark: &str) -> Vec<Self> {
        let mut parts: Vec<Self> = Vec::new();
        for field in self.0 {
            match parts.last_mut() {
                Some(part) if field.0 != mark => part.0.push(field),
                _ => parts.push(Self::default()),
            }
        }
        parts
    }

    /// The fields whose names start with `prefix`, under the rest of their names.
    pub fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a [u8])> {
        let rest = move |(name, value): &'a (String, Vec<u8>)| {
            Some((name.strip_prefix(prefix)?, value.as_slice()))
        };
        self.0.iter().filter_map(rest)
    }

    pub fn bytes(&self, name: &str) -> Option<&[u8]> {
        self.0.iter().find(|(found, _)| found == name).map(|(_, value)| value.as_slice())
    }

    pub fn has(&self, name: &str) -> bool {
        self.bytes(name).is_some()
    }

    /// The field without surrounding space; empty if it is absent.
    pub fn text(&self, name: &str) -> String {
        String::from_utf8_lossy(self.bytes(name).unwrap_or_default()).trim().to_owned()
    }

    /// The field, unless it is absent or blank.
    pub fn filled(&self, name: &str) -> Option<String> {
        Some(self.text(name)).filter(|text| !text.is_empty())
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Option<T> {
        self.text(name).parse().ok()
    }

    pub fn words(&self, name: &str) -> Vec<String> {
        self.text(name).split_whitespace().map(str::to_owned).collect()
    }

    /// The value of `key` in a field of `key=value` lines, without its quotes.
    pub fn setting(&self, name: &str, key: &str) -> Option<String> {
        self.text(name)
            .lines()
            .find_map(|line| line.strip_prefix(key)?.strip_prefix('='))
            .map(|value| value.trim().trim_matches(['"', '\'']).to_owned())
    }
}

impl<const N: usize> From<[(&str, &str); N]> for Fields {
    fn from(fields: [(&str, &str); N]) -> Self {
        Self(fields.map(|(name, value)| (name.to_owned(), value.into())).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_kept_byte_for_byte() {
        let fields =
            Fields::parse(b"noise\x1efield a\n\0\xff no newline\x1efield b\n\x1efield c\n7\n");
        assert_eq!(fields.bytes("a"), Some(&b"\0\xff no newline"[..]));
        assert!(fields.has("b") && fields.filled("b").is_none());
        assert_eq!(fields.number("c"), Some(7));
        assert!(!fields.has("noise"));
    }

    #[test]
    fn a_setting_is_found_by_its_whole_key() {
        let fields = Fields::from([("os", "ID_LIKE=\"rhel fedora\"\nID=rocky\n")]);
        assert_eq!(fields.setting("os", "ID").as_deref(), Some("rocky"));
        assert_eq!(fields.setting("os", "ID_LIKE").as_deref(), Some("rhel fedora"));
    }
}
