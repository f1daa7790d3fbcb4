//! Reading a host's variables.

use anyhow::{Context, Result, ensure};
use muster_inventory::{HostVars, Map, Value};
use serde::de::DeserializeOwned;

/// Reading variables, with errors that say where the value is set.
pub trait Read {
    /// Reads a variable that has a default. It fails if the inventory sets the variable to `null`.
    fn required<T: DeserializeOwned>(&self, name: &str) -> Result<T>;
    fn or_default<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T>;
    /// Reads a variable as trimmed text. `None` if it is unset or blank.
    fn filled(&self, name: &str) -> Result<Option<String>>;
    /// Reads a variable as text and parses it. `None` if it is unset or blank.
    fn parsed<T>(&self, name: &str, parse: impl Fn(&str) -> Result<T>) -> Result<Option<T>>;
    fn absolute_path(&self, name: &str) -> Result<String>;
    /// Whether the inventory or `-e` sets any of `names`.
    fn sets_any(&self, names: &[&str]) -> bool;
    /// The variable's name followed by where it is set, for use in messages.
    fn name_with_origin(&self, name: &str) -> String;

    /// Whether the inventory names DNS servers, which a join gives the host before it downloads.
    fn has_name_servers(&self) -> bool {
        self.sets_any(&["nameservers", "upstream_dns_servers"])
    }

    /// Whether Cilium is deployed, as the network plugin or beside it.
    fn has_cilium(&self) -> Result<bool> {
        Ok(self.required::<String>("kube_network_plugin")? == "cilium"
            || self.or_default("cilium_deploy_additionally")?)
    }
}

impl Read for HostVars {
    fn required<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        self.get(name)?.with_context(|| format!("{} has no value", self.name_with_origin(name)))
    }

    fn or_default<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T> {
        Ok(self.get(name)?.unwrap_or_default())
    }

    fn filled(&self, name: &str) -> Result<Option<String>> {
        Ok(self
            .get::<String>(name)?
            .map(|text| text.trim().to_owned())
            .filter(|text| !text.is_empty()))
    }

    fn parsed<T>(&self, name: &str, parse: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
        self.filled(name)?
            .map(|text| parse(&text))
            .transpose()
            .with_context(|| self.name_with_origin(name))
    }

    fn absolute_path(&self, name: &str) -> Result<String> {
        let path: String = self.required(name)?;
        let path = path.trim_end_matches('/');
        // These paths go into systemd units and kubelet flags, which have quoting rules of their
        // own.
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "/._-+".contains(c);
        ensure!(
            path.starts_with('/') && path.chars().all(is_allowed),
            "{} must be an absolute path of letters, digits and /._-+, not '{path}'",
            self.name_with_origin(name)
        );
        Ok(path.to_owned())
    }

    fn sets_any(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self.origin(name).is_some())
    }

    fn name_with_origin(&self, name: &str) -> String {
        self.origin(name).map_or_else(|| name.to_owned(), |origin| format!("{name} ({origin})"))
    }
}

pub fn map_of<const N: usize>(entries: [(&str, Value); N]) -> Map {
    let mut map = Map::default();
    for (name, value) in entries {
        map.insert(name.into(), value);
    }
    map
}
