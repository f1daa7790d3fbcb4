//! The values of ssh_config's tokens, such as `%h`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use muster_values::paths::expand_path;

use super::RawOptions;
use crate::connection::local_user;

const FROM_INVENTORY: [&str; 5] = ["%n", "%h", "%j", "%k", "%r"];

pub struct Tokens {
    /// The host's name before `HostName` is applied.
    pub name: String,
    pub host: String,
    pub port: u16,
    pub user: String,
    alias: Option<String>,
    jump: String,
}

impl Tokens {
    /// Takes the tokens' values from the options that have been read so far.
    pub fn of(name: &str, raw_options: &RawOptions) -> Result<Self> {
        let host = raw_options.first("HostName").map_or_else(
            || name.to_owned(),
            |host| {
                host.split("%%").map(|part| part.replace("%h", name)).collect::<Vec<_>>().join("%")
            },
        );
        let host = host.trim_matches(['[', ']']);
        Ok(Self {
            name: name.into(),
            // An IPv6 address may end in an interface's name.
            host: if host.contains('%') { host.into() } else { host.to_lowercase() },
            port: raw_options
                .number("Port", 22)
                .or_else(|error| service(raw_options).ok_or(error))?,
            user: raw_options.first("User").or_else(local_user).context("set ansible_user")?,
            alias: raw_options.first("HostKeyAlias"),
            jump: raw_options.first("ProxyJump").filter(|jump| jump != "none").unwrap_or_default(),
        })
    }

    pub fn expand(&self, text: &str) -> Result<String> {
        let local_hostname =
            || nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned();
        let mut expanded = String::new();
        let mut characters = text.chars();
        while let Some(character) = characters.next() {
            if character != '%' {
                expanded.push(character);
                continue;
            }
            expanded += &match characters.next() {
                Some('%') => "%".into(),
                Some('C') => hex::encode(digest(
                    &SHA1_FOR_LEGACY_USE_ONLY,
                    self.expand("%l%h%p%r%j")?.as_bytes(),
                )),
                Some('d') => {
                    std::env::home_dir().unwrap_or_default().to_string_lossy().into_owned()
                }
                Some('h') => self.host.clone(),
                Some('i') => nix::unistd::getuid().to_string(),
                Some('j') => self.jump.clone(),
                Some('k') => self.alias.clone().unwrap_or_else(|| self.name.clone()),
                Some('L') => local_hostname().split('.').next().unwrap_or_default().into(),
                Some('l') => local_hostname(),
                Some('n') => self.name.clone(),
                Some('p') => self.port.to_string(),
                Some('r') => self.user.clone(),
                Some('u') => local_user().unwrap_or_default(),
                other => bail!("%{} is not a token of ssh's", other.unwrap_or(' ')),
            };
        }
        Ok(expanded)
    }

    /// Expands a command for `sh -c`, after checking the tokens that it uses.
    pub fn command(&self, text: &str) -> Result<String> {
        let used = FROM_INVENTORY.into_iter().filter(|token| text.contains(token));
        self.check(used).and_then(|()| self.expand(text))
    }

    /// Checks all tokens that come from the inventory, since `ssh` may put any of them into a
    /// command.
    pub fn check_plain(&self) -> Result<()> {
        self.check(FROM_INVENTORY.into_iter())
    }

    /// Refuses unsafe characters in the tokens' values. The values become shell text, and an
    /// inventory may come from a cloud's tags.
    fn check<'a>(&self, tokens: impl Iterator<Item = &'a str>) -> Result<()> {
        for token in tokens {
            let word = self.expand(token)?;
            let is_plain = |c: char| {
                c.is_alphanumeric() || "._-:@%+=,/[]".contains(c) || (token, c) == ("%r", '\\')
            };
            ensure!(
                !word.starts_with('-') && word.chars().all(is_plain),
                "'{word}' has characters that are not safe in a command of ssh's"
            );
        }
        Ok(())
    }

    pub fn path(&self, path: &str) -> Result<PathBuf> {
        Ok(expand_path(&self.expand(path)?))
    }
}

/// The port, if it is given by its service's name.
fn service(raw_options: &RawOptions) -> Option<u16> {
    let name = raw_options.first("Port")?;
    std::fs::read_to_string("/etc/services").ok()?.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        words.next().filter(|service_name| *service_name == name)?;
        words.next()?.strip_suffix("/tcp")?.parse().ok()
    })
}
