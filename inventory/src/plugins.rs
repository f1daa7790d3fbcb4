//! Gives Python plugins what they need of the settings, the vault passwords and the warnings.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use muster_plugins::{Caller, Kind, Message, Plugin, Plugins, Setup, Stream};
use muster_values::{Value, text_from};

use crate::{Config, Loader};

/// How long a plugin may work without a result or a request, unless a setting says otherwise.
const DEFAULT_TIMEOUT_SECONDS: u64 = 600;
/// A longer limit would overflow a timer.
const MAX_TIMEOUT_SECONDS: u64 = 1 << 30;

pub(crate) fn configured(config: &Config) -> Result<Plugins> {
    let seconds = match config.number("muster", "plugin_timeout", &["MUSTER_PLUGIN_TIMEOUT"])? {
        None => DEFAULT_TIMEOUT_SECONDS,
        Some(0) => MAX_TIMEOUT_SECONDS,
        Some(seconds) => seconds.min(MAX_TIMEOUT_SECONDS),
    };
    Ok(Plugins::new(Setup {
        config_file: config.file().map(Into::into),
        collections_path: config.collections_path(),
        folders: Kind::ALL.map(|kind| (kind, config.plugin_path(&kind.folder()))).into(),
        time_limit: Duration::from_secs(seconds),
    }))
}

impl Caller for Loader {
    /// Standard output belongs to the run's own result, so a plugin's text becomes a warning.
    fn show(&self, plugin: &Plugin, message: Message) {
        let text = message.text.trim();
        let warning = match message.stream {
            _ if text.is_empty() => return,
            Stream::Warning => text.to_owned(),
            Stream::Stdout | Stream::Stderr => format!("{plugin} printed: {text}"),
        };
        self.warn(self.mask(&warning));
    }

    fn decrypt_value(&self, vault: &Arc<str>) -> Result<Value> {
        Loader::decrypt_value(self, vault)
    }

    fn decrypt_file(&self, vault: &str) -> Result<Value> {
        let plaintext = self.open_vault(vault.as_bytes())?.context("it is not a vault")?;
        Ok(text_from(&plaintext).into())
    }

    fn is_secret(&self, text: &Arc<str>) -> bool {
        self.is_decrypted_value(text)
    }
}
