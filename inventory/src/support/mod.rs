//! What muster does about each of Ansible's settings, keywords and connection variables.
//!
//! `table.tsv` has a line for each. The columns are its heading in the manual, its name, its
//! status, the ways of writing it, the values that are accepted despite that status, and a note.

mod page;

use std::sync::LazyLock;

use anyhow::{Result, ensure};
use muster_values::Value;
use muster_values::secrets::is_secret_name;

pub use self::page::page;
use crate::{Config, HostVars};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Obeyed,
    /// Ignored, because the hosts end up the same with it or without it.
    NoEffect,
    /// Ignored like `NoEffect`, but with a warning, because the operator would notice its absence.
    Warned,
    /// Refused by every command that reads an inventory.
    Refused,
    /// Refused by the commands that run tasks.
    RefusedInPlays,
    /// Refused by the code that would use it, because only that code knows whether it applies.
    RefusedOnUse,
}

pub struct Entry {
    heading: &'static str,
    pub name: &'static str,
    pub status: Status,
    /// The ways of writing it: `section.key` in `ansible.cfg`, `ANSIBLE_NAME` in the environment, a
    /// variable, or `keyword:`.
    pub spellings: Vec<&'static str>,
    accepted: Vec<&'static str>,
    note: &'static str,
}

pub fn entries() -> &'static [Entry] {
    static ALL: LazyLock<Vec<Entry>> =
        LazyLock::new(|| include_str!("table.tsv").lines().filter_map(Entry::parse).collect());
    &ALL
}

impl Entry {
    fn parse(line: &'static str) -> Option<Self> {
        let mut fields = line.split('\t');
        Some(Self {
            heading: fields.next()?,
            name: fields.next()?,
            status: match fields.next()? {
                "obeyed" => Status::Obeyed,
                "no_effect" => Status::NoEffect,
                "warned" => Status::Warned,
                "refused" => Status::Refused,
                "refused_in_plays" => Status::RefusedInPlays,
                "refused_on_use" => Status::RefusedOnUse,
                _ => return None,
            },
            spellings: fields.next().unwrap_or_default().split_whitespace().collect(),
            accepted: fields.next().unwrap_or_default().split_whitespace().collect(),
            note: fields.next().unwrap_or_default(),
        })
    }

    /// Whether `text` is an accepted value. A comma-separated list is accepted if each of its items
    /// is.
    fn accepts(&self, text: &str) -> bool {
        text.split(',').map(|item| item.trim().trim_matches(['"', '\''])).all(|item| {
            let as_flag = Value::from(item).as_flag().map(|flag| flag.to_string());
            let is_same = |allowed: &&str| *allowed == item || as_flag.as_deref() == Some(allowed);
            item.is_empty() || self.accepted.iter().any(is_same)
        })
    }

    /// Whether an error must not quote the value.
    fn is_secret(&self) -> bool {
        is_secret_name(self.name)
    }

    fn expectation(&self) -> String {
        let values: Vec<_> = ["unset"].iter().chain(&self.accepted).copied().collect();
        format!("{} under muster", values.join(" or "))
    }

    /// Fails if `ansible.cfg` or the environment gives this setting a value that is not accepted.
    fn check(&self, config: &Config) -> Result<()> {
        let environment: Vec<_> = self.spellings.iter().copied().filter(is_env_variable).collect();
        for name in environment.iter().filter(|_| self.is_secret()) {
            let value = config.text("", "", &[name]).unwrap_or_default();
            ensure!(value.is_empty(), "{name} must be {}", self.expectation());
        }
        let keys = self.spellings.iter().filter_map(|spelling| spelling.split_once('.'));
        // No file has the key without a name, so it stands for the environment alone.
        keys.chain([("", "")]).try_for_each(|(section, key)| {
            let accepted = |text: &str| self.accepts(text).then_some(());
            config.parsed(section, key, &environment, &self.expectation(), accepted).map(drop)
        })
    }
}

fn is_env_variable(name: &&str) -> bool {
    name.trim_start_matches('_').starts_with("ANSIBLE_")
}

fn with_status(status: Status) -> impl Iterator<Item = &'static Entry> {
    entries().iter().filter(move |entry| entry.status == status)
}

/// # Errors
/// If a setting with that status has a value that is not accepted. The error says where it is set.
pub fn refuse_settings(config: &Config, status: Status) -> Result<()> {
    with_status(status).try_for_each(|entry| entry.check(config))
}

/// # Errors
/// If one of the host's variables is a refused setting.
pub fn refuse_variables(vars: &HostVars) -> Result<()> {
    for entry in with_status(Status::RefusedInPlays) {
        for name in entry.spellings.iter().filter(|name| name.starts_with("ansible_")) {
            let value = vars.get::<Vec<String>>(name)?.unwrap_or_default().join(",");
            ensure!(
                !entry.is_secret() || value.is_empty(),
                "{name} must be {}",
                entry.expectation()
            );
            ensure!(entry.accepts(&value), "{name} must be {}, not `{value}`", entry.expectation());
        }
    }
    Ok(())
}

/// A warning for each setting that is set and whose absence the operator would notice.
pub fn ignored_settings(config: &Config) -> Vec<String> {
    let set = with_status(Status::Warned).filter(|entry| entry.check(config).is_err());
    let warning = |entry: &Entry| {
        let key = entry.spellings.iter().find_map(|spelling| Some(spelling.split_once('.')?.1));
        format!("the setting {} is ignored: {}", key.unwrap_or(entry.name), entry.note)
    };
    set.map(warning).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_of_the_table_is_an_entry() {
        assert_eq!(entries().len(), include_str!("table.tsv").lines().count());
    }

    #[test]
    fn a_setting_that_is_checked_here_has_a_key_or_an_environment_variable() {
        let checked = [Status::Warned, Status::Refused, Status::RefusedInPlays];
        for entry in checked.into_iter().flat_map(with_status) {
            assert!(
                entry.spellings.iter().any(|name| name.contains('.') || is_env_variable(name)),
                "{}",
                entry.name
            );
        }
    }
}
