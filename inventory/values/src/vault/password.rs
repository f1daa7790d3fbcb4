//! Passwords from files, scripts and standard input.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use secrecy::zeroize::Zeroizing;
use secrecy::{ExposeSecret, SecretSlice, SecretString};

use crate::{program, text};

/// A password, which need not be text.
#[derive(Clone, Debug)]
pub struct Password {
    pub(super) bytes: SecretSlice<u8>,
    /// The file's undecoded bytes, if a byte order mark or UTF-16 makes them differ from `bytes`.
    /// Ansible encrypts with these.
    pub(super) raw_bytes: Option<SecretSlice<u8>>,
}

impl Password {
    /// Reads a file, standard input for `-`, or what a program prints.
    /// A program named `*-client` is told which vault id is wanted.
    pub fn read(path: &Path, vault_id: Option<&str>) -> Result<Self> {
        let password = if path == Path::new("-") {
            Self::from_file_contents(&Zeroizing::new(text::read_limited(std::io::stdin())?))
        } else if program::is_program(path) {
            Self::from_program(path, vault_id).with_context(|| {
                format!("cannot get a password from the script {}", path.display())
            })?
        } else {
            Self::from_file_contents(&Zeroizing::new(text::read_bytes(path)?))
        };
        ensure!(
            !password.bytes.expose_secret().is_empty(),
            "the password from {} is empty",
            path.display()
        );
        Ok(password)
    }

    pub fn from_file_contents(contents: &[u8]) -> Self {
        let trimmed = contents.trim_ascii();
        let has_bom = encoding_rs::Encoding::for_bom(contents).is_some();
        match has_bom.then(|| text::decode(contents, "").map(Zeroizing::new)) {
            Some(Ok(text)) => Self {
                bytes: text.trim_ascii().as_bytes().to_vec().into(),
                raw_bytes: Some(trimmed.to_vec().into()),
            },
            _ => Self { bytes: trimmed.to_vec().into(), raw_bytes: None },
        }
    }

    fn from_program(path: &Path, vault_id: Option<&str>) -> Result<Self> {
        let mut command = Command::new(std::path::absolute(path)?);
        let is_client =
            path.file_stem().is_some_and(|stem| stem.as_encoded_bytes().ends_with(b"-client"));
        if let Some(id) = vault_id.filter(|_| is_client) {
            command.args(["--vault-id", id]);
        }
        let output = Zeroizing::new(program::output_of(&mut command)?);
        let mut line = output.as_slice();
        while let [b'\r' | b'\n', rest @ ..] | [rest @ .., b'\r' | b'\n'] = line {
            line = rest;
        }
        Ok(Self { bytes: line.to_vec().into(), raw_bytes: None })
    }

    /// The password as text, for SSH and sudo.
    pub fn to_text(&self) -> Result<SecretString> {
        Ok(str::from_utf8(self.bytes.expose_secret())
            .ok()
            .context("the password is not UTF-8")?
            .into())
    }
}

impl From<SecretString> for Password {
    fn from(typed: SecretString) -> Self {
        Self {
            bytes: typed.expose_secret().trim_ascii().as_bytes().to_vec().into(),
            raw_bytes: None,
        }
    }
}
