//! Gives templates what they need of the inventory, its settings and its vault passwords.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::Result;
use muster_plugins::{Caller, Plugins};
use muster_templates::{Controller, FetchUrl, Vault};
use muster_values::Release;

use crate::inventory::Inventory;
use crate::loader::Loader;
use crate::settings::Settings;

impl Controller for Inventory {
    fn settings(&self) -> &dyn muster_templates::Settings {
        &self.loader().settings
    }

    fn vault(&self) -> &dyn Vault {
        self.loader().as_ref()
    }

    fn plugins(&self) -> &Plugins {
        &self.loader().plugins
    }

    fn plugin_caller(&self) -> &dyn Caller {
        self.loader().as_ref()
    }

    fn playbook_dir(&self) -> PathBuf {
        Inventory::playbook_dir(self)
    }

    fn hosts_matching(&self, pattern: &str) -> Result<Vec<String>> {
        // As in Ansible, a pattern that is an error matches nothing here.
        Ok(self.select(pattern, None).unwrap_or_default())
    }

    fn url_fetcher(&self) -> Option<FetchUrl> {
        self.loader().fetch_url.get().copied()
    }

    fn is_read_only(&self) -> bool {
        self.loader().is_read_only.load(Ordering::Relaxed)
    }

    fn warn(&self, warning: &str) {
        let loader = self.loader();
        loader.warn(loader.mask(warning));
    }
}

impl muster_templates::Settings for Settings {
    fn text(&self, section: &str, key: &str, env: &[&str]) -> Option<String> {
        self.config.text(section, key, env)
    }

    fn roles_path(&self) -> Vec<PathBuf> {
        self.config.roles_path()
    }

    fn collections_path(&self) -> Vec<PathBuf> {
        self.config.collections_path()
    }

    fn has_native_types(&self) -> bool {
        self.native_templates
    }

    fn release(&self) -> Release {
        self.config.release()
    }

    fn allows_embedded_templates(&self) -> bool {
        self.allows_embedded_templates
    }

    fn exists(&self, name: &str) -> bool {
        crate::support::entries().iter().any(|entry| entry.name == name)
    }
}

impl Vault for Loader {
    fn open(&self, bytes: &[u8]) -> Result<Option<Vec<u8>>> {
        self.open_vault(bytes)
    }

    fn record_secret(&self, text: &str) {
        self.record_named_value("", &text.into());
    }

    fn mask_in_output(&self, text: &str) {
        self.keep_secret(text);
    }

    fn masked(&self, text: &str, placeholder: &str) -> String {
        let mut secrets = self.secrets_to_mask();
        // A secret that is part of a longer one must not break that one up first.
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        let known = secrets.iter().filter(|secret| !secret.is_empty());
        known.fold(text.to_owned(), |text, secret| text.replace(secret, placeholder))
    }

    fn is_decrypted_value(&self, text: &Arc<str>) -> bool {
        Loader::is_decrypted_value(self, text)
    }
}
