//! OpenSSH's known_hosts format.

use std::fs::{DirBuilder, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, Engine};
use muster_values::text::is_utf16;
use russh::keys::{Certificate, PublicKey, PublicKeyBase64, parse_public_key_base64};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    HostKey,
    Authority,
    Revoked,
}

pub struct Record {
    pub key: PublicKey,
    pub role: Role,
    pub file: String,
    pub line: usize,
}

/// The keys that `file` holds for `host`. A missing file holds none.
pub fn read(file: &Path, host: &str) -> io::Result<Vec<Record>> {
    match std::fs::read(file) {
        Ok(bytes) => Ok(records(&text_of(&bytes, file)?, &file.to_string_lossy(), host)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(error),
    }
}

fn text_of(bytes: &[u8], file: &Path) -> io::Result<String> {
    muster_values::text::decode(bytes, &file.to_string_lossy()).map_err(io::Error::other)
}

/// Parses the records for `host`. Like OpenSSH, skips lines that it cannot read.
pub(super) fn records(text: &str, file: &str, host: &str) -> Vec<Record> {
    let record = |(index, line): (usize, &str)| {
        let mut words = line.split_whitespace().peekable();
        let role = match words.next_if(|word| word.starts_with('@')) {
            None => Role::HostKey,
            Some("@cert-authority") => Role::Authority,
            Some("@revoked") => Role::Revoked,
            Some(_) => return None,
        };
        words.next().filter(|names| !names.starts_with('#') && names_match(names, host))?;
        let kind = words.next()?;
        let data = words.next()?;
        let certified = || {
            let certificate = Certificate::from_openssh(&format!("{kind} {data}")).ok()?;
            Some(certificate.public_key().clone().into())
        };
        let key = if kind.contains("-cert-") {
            certified().filter(|_| role == Role::Revoked)
        } else {
            parse_public_key_base64(data).ok()
        }?;
        Some(Record { key, role, file: file.to_owned(), line: index + 1 })
    };
    text.lines().enumerate().filter_map(record).collect()
}

fn names_match(names: &str, host: &str) -> bool {
    if let Some(hashed) = names.strip_prefix("|1|") {
        let salt = hashed.split('|').next().and_then(|salt| BASE64_STANDARD.decode(salt).ok());
        return salt.is_some_and(|salt| hash(&salt, host) == names);
    }
    matches_list(&names.to_lowercase(), host)
}

/// Whether `text` matches a comma-separated list of patterns.
pub fn matches_list(list: &str, text: &str) -> bool {
    matches_patterns(list.split(','), text)
}

/// Whether `text` matches one of the patterns, and none of those that begin with `!`.
pub fn matches_patterns<'a>(
    mut patterns: impl Iterator<Item = &'a str> + Clone,
    text: &str,
) -> bool {
    let is_excluded = patterns
        .clone()
        .filter_map(|pattern| pattern.strip_prefix('!'))
        .any(|pattern| matches_wildcards(pattern, text));
    !is_excluded && patterns.any(|pattern| matches_wildcards(pattern, text))
}

fn hash(salt: &[u8], host: &str) -> String {
    let tag =
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, salt), host.as_bytes());
    format!("|1|{}|{}", BASE64_STANDARD.encode(salt), BASE64_STANDARD.encode(tag))
}

/// `*` and `?` are the only special characters: `[host]:port` is plain text.
pub fn matches_wildcards(pattern: &str, text: &str) -> bool {
    wildmatch::WildMatch::new(pattern).matches(text)
}

/// Adds a line, unless another connection has just done so.
pub fn add(file: &Path, host: &str, key: &PublicKey, hashed: bool) -> io::Result<()> {
    if let Some(folder) = file.parent() {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    }
    let mut writer = OpenOptions::new().create(true).append(true).open(file)?;
    if writer.metadata()?.is_file() {
        writer.lock()?;
    }
    let saved = std::fs::read(file)?;
    let text = text_of(&saved, file)?;
    if records(&text, "", host)
        .iter()
        .any(|record| record.role == Role::HostKey && record.key.key_data() == key.key_data())
    {
        return Ok(());
    }
    if is_utf16(&saved) {
        return Err(io::Error::other("a line cannot be added to a UTF-16 file; save it as UTF-8"));
    }
    let mut salt = [0; 20];
    aws_lc_rs::rand::fill(&mut salt).map_err(|_| io::Error::other("no random numbers"))?;
    let name = if hashed { hash(&salt, host) } else { host.to_owned() };
    let separator = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    writer.write_all(
        format!("{separator}{name} {} {}\n", key.algorithm(), key.public_key_base64()).as_bytes(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str = "AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f";

    #[test]
    fn names_match_as_in_openssh() {
        let text = format!(
            "# w1 ssh-ed25519 {KEY}\nW1,192.0.2.1\tssh-ed25519 {KEY} comment\r\n[w1]:2222 ssh-ed25519 {KEY}\n\
             *.lab,!bad.lab ssh-ed25519 {KEY}\n@revoked w? ssh-ed25519 {KEY}\n\
             @cert-authority w1 ssh-ed25519 {KEY}\nw1 ssh-ed25519 damaged"
        );
        let found = |host| -> Vec<_> {
            records(&text, "f", host).iter().map(|record| (record.line, record.role)).collect()
        };
        assert_eq!(found("w1"), [(2, Role::HostKey), (5, Role::Revoked), (6, Role::Authority)]);
        assert_eq!(found("[w1]:2222"), [(3, Role::HostKey)]);
        assert_eq!(found("a.lab"), [(4, Role::HostKey)]);
        assert_eq!(found("bad.lab"), []);
    }

    #[test]
    fn a_key_is_added_once_on_a_line_of_its_own() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("known_hosts");
        std::fs::write(&file, format!("other ssh-ed25519 {KEY}")).unwrap();
        let key = parse_public_key_base64(KEY).unwrap();
        add(&file, "w1", &key, true).unwrap();
        add(&file, "w1", &key, false).unwrap();

        let text = std::fs::read_to_string(&file).unwrap();
        assert_eq!(text.lines().count(), 2);
        assert!(!text.contains("w1 "));
        assert_eq!(read(&file, "w1").unwrap()[0].line, 2);
        assert_eq!(read(&file, "other").unwrap()[0].line, 1);
    }
}
