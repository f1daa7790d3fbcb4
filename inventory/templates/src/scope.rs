//! What a template needs from its caller. `muster-inventory` implements these traits.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use muster_plugins::{Caller, Plugins};
use muster_values::print::Repr;
use muster_values::{Map, Release, Value};

/// The variables that a template can read.
pub trait Scope: Send + Sync {
    /// Returns a variable with its own templates evaluated, or `None` if it is not set.
    fn variable(&self, name: &str) -> Result<Option<Value>>;
    /// A variable as it is written, if it is a list or dictionary with templates in it.
    fn unevaluated(&self, name: &str) -> Option<Value>;
    /// Evaluates `written`, which is such a variable or one of its entries. `path` is the variable's
    /// name, or comes from [`entry_path`].
    fn entry(&self, path: &str, written: &Value) -> Value;
    /// The value of `omit`.
    fn omit(&self) -> &Value;
    /// Whether a variable is written as text, as opposed to a number, a list and so on.
    fn is_written_as_text(&self, name: &str) -> bool;
    fn variable_names(&self) -> Vec<String>;
    /// All variables as a lazy map.
    fn evaluated_map(&self) -> Value;
    /// All variables as a lazy map, with their templates not evaluated.
    fn written_map(&self) -> Value;
    /// Returns this scope with `overrides` taking precedence over every variable.
    fn with(&self, overrides: Map) -> Arc<dyn Scope>;
    /// Like `with`, for values that are templated when they are read.
    fn with_unevaluated(&self, overrides: Map) -> Arc<dyn Scope>;
    fn controller(&self) -> &dyn Controller;
    /// Whether all tags in `text` come from templates that `hostvars` returned unevaluated.
    fn is_postponed(&self, text: &str) -> bool;
    /// Records that the template may give a different result next time, even with the same
    /// variables.
    fn mark_volatile(&self) {}
}

/// Names the entry at `key` of the variable or entry that `parent` names, as in `users[0]['name']`.
pub fn entry_path(parent: &str, key: &Value) -> String {
    format!("{parent}[{}]", Repr(key))
}

/// What a template can ask of the run on the controller. It is the same for every host.
pub trait Controller {
    fn settings(&self) -> &dyn Settings;
    fn vault(&self) -> &dyn Vault;
    fn plugins(&self) -> &Plugins;
    fn plugin_caller(&self) -> &dyn Caller;
    fn playbook_dir(&self) -> PathBuf;
    /// The names of the hosts that match a host pattern.
    fn hosts_matching(&self, pattern: &str) -> Result<Vec<String>>;
    /// The function that performs the `url` lookup's requests, if this run allows them.
    fn url_fetcher(&self) -> Option<FetchUrl>;
    /// Whether lookups that run programs, write files or use the network must fail.
    fn is_read_only(&self) -> bool;
    /// Shows a warning, with any secrets in it masked.
    fn warn(&self, warning: &str);
}

/// The settings from `ansible.cfg` and the environment.
pub trait Settings {
    /// The first variable of `env` that is set, else `key` in `[section]`.
    fn text(&self, section: &str, key: &str, env: &[&str]) -> Option<String>;
    fn roles_path(&self) -> Vec<PathBuf>;
    fn collections_path(&self) -> Vec<PathBuf>;
    /// Whether `jinja2_native` is set.
    fn has_native_types(&self) -> bool;
    fn release(&self) -> Release;
    /// Whether a string in a condition or in a lookup's terms may itself be a template.
    fn allows_embedded_templates(&self) -> bool;
    /// Whether Ansible has a setting of that name, such as `DEFAULT_FORKS`.
    fn exists(&self, name: &str) -> bool;
}

/// Decrypts with the run's vault passwords, and keeps track of what was decrypted.
pub trait Vault {
    /// Decrypts the contents of a file. Returns `None` if they are not a vault.
    fn open(&self, bytes: &[u8]) -> Result<Option<Vec<u8>>>;
    /// Records decrypted text, so that messages mask it.
    fn record_secret(&self, text: &str);
    /// From now on, all output masks `text`.
    fn mask_in_output(&self, text: &str);
    /// Replaces each secret that output masks with `placeholder`.
    fn masked(&self, text: &str, placeholder: &str) -> String;
    /// Whether `text` is the plaintext of a `!vault` value itself, and not a copy.
    fn is_decrypted_value(&self, text: &Arc<str>) -> bool;
}

pub type FetchUrl = fn(&UrlRequest) -> Result<Vec<u8>>;

pub struct UrlRequest {
    pub url: String,
    /// The options of the `url` lookup, by name.
    pub options: Map,
}
