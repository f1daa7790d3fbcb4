//! Where a connection's options are set: a host's variables, then keywords and flags, then the
//! environment and `ansible.cfg`.

use anyhow::Result;
use muster_inventory::{Config, HostVars};
use secrecy::SecretString;
use serde::de::DeserializeOwned;

use super::ConnectionFlags;

/// The names of one option. In each list the first that is set counts.
#[derive(Clone, Copy)]
pub struct Names<'a> {
    pub vars: &'a [&'a str],
    pub env: &'a [&'a str],
    /// Sections and keys of `ansible.cfg`.
    pub ini: &'a [(&'a str, &'a str)],
}

#[derive(Clone, Copy)]
pub struct Sources<'a> {
    pub vars: &'a HostVars,
    pub flags: &'a ConnectionFlags,
    pub config: &'a Config,
}

impl Sources<'_> {
    /// The first of `names` that is set.
    pub fn var<T: DeserializeOwned>(&self, names: &[&str]) -> Result<Option<T>> {
        names.iter().find_map(|name| self.vars.get(name).transpose()).transpose()
    }

    pub fn secret(&self, names: &[&str]) -> Result<Option<SecretString>> {
        Ok(self.var::<String>(names)?.filter(|secret| !secret.is_empty()).map(SecretString::from))
    }

    /// `given` comes from a keyword or a flag. `read` is one of the getters of [`Config`].
    pub fn option<T: DeserializeOwned>(
        &self,
        names: Names<'_>,
        given: Option<T>,
        read: impl Fn(&Config, &str, &str, &[&str]) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        if let Some(value) = self.var(names.vars)?.or(given) {
            return Ok(Some(value));
        }
        let mut entries = names.ini.iter();
        entries
            .find_map(|(section, key)| read(self.config, section, key, names.env).transpose())
            .transpose()
    }

    /// Reads a text option. An empty value is returned as it is, and overrides sources of lower
    /// precedence.
    pub fn text(&self, names: Names<'_>, given: Option<&str>) -> Result<Option<String>> {
        let given = given.map(str::to_owned);
        self.option(names, given, |config, section, key, env| Ok(config.text(section, key, env)))
    }

    /// Like [`Self::text`], but an empty value gives `None`.
    pub fn non_empty(&self, names: Names<'_>, given: Option<&str>) -> Result<Option<String>> {
        Ok(self.text(names, given)?.filter(|text| !text.is_empty()))
    }

    pub fn flag(&self, names: Names<'_>, given: Option<bool>) -> Result<Option<bool>> {
        self.option(names, given, Config::flag)
    }
}

/// A plugin's name without its collection.
pub fn short_name(plugin: &str) -> &str {
    plugin.trim_start_matches("ansible.builtin.").trim_start_matches("ansible.legacy.")
}
