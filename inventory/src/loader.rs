//! Reads files that may be encrypted, and records the secrets and warnings found in them.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use indexmap::IndexSet;
use muster_plugins::Plugins;
use muster_templates::FetchUrl;
use muster_values::vault::{Keyring, is_encrypted, vault_text};
use muster_values::yaml::{self, Document, Node};
use muster_values::{Map, Value, lock, log_secrets, secrets, text};
use percent_encoding::utf8_percent_encode;

use crate::config::Config;
use crate::settings::{Duplicates, Settings};

/// A line of a multi-line secret that is shorter than this is not masked by itself, because it is
/// usually punctuation or a keyword.
const SHORTEST_SECRET_LINE: usize = 6;

/// The settings, vault passwords, warnings and secrets shared by all code that reads an inventory's
/// files.
pub struct Loader {
    pub(crate) settings: Settings,
    keyring: Keyring,
    /// All warnings so far, and how many of them `take_warnings` has already returned.
    warnings: Mutex<(IndexSet<String>, usize)>,
    /// The plaintext of `!vault` values, by their encrypted text.
    decrypted_values: Mutex<HashMap<Arc<str>, Arc<str>>>,
    /// The secrets to mask, in each form in which output may show them.
    secret_forms: Mutex<IndexSet<String>>,
    /// The text values of encrypted files.
    encrypted_file_values: Mutex<IndexSet<Arc<str>>>,
    /// The short numbers and flags of vault files, which only [`Self::redact`] hides.
    trivial_encrypted_values: Mutex<IndexSet<String>>,
    /// The contents of vault files, in the same forms as `secret_forms`. They are not masked until
    /// `mask_vaults` moves them there and sets this to `None`.
    pending_secret_forms: Mutex<Option<IndexSet<String>>>,
    pub plugins: Plugins,
    /// The variables of `-e`, for the inventory plugins that read them.
    pub known_extra_vars: OnceLock<Map>,
    /// Performs the requests of the `url` lookup. The caller supplies it, because this crate has no
    /// network code.
    pub fetch_url: OnceLock<FetchUrl>,
    /// While this is true, lookups that run programs, write files or use the network fail.
    pub is_read_only: AtomicBool,
    /// An audit goes on without a vault's password or a vars plugin's Python, and reports that.
    pub is_for_audit: AtomicBool,
    /// Whether inventory plugins must ask their sources again, and not their caches.
    pub refreshes_inventory: AtomicBool,
}

/// A file that values come from.
#[derive(Debug)]
pub struct Source {
    pub name: String,
    /// Whether the file is a vault. If so, messages must not quote anything from it.
    pub encrypted: bool,
}

/// The file and line where something was written.
#[derive(Clone, Debug)]
pub struct Origin {
    pub source: Arc<Source>,
    /// 0 when the source has no lines.
    pub line: usize,
}

impl Source {
    pub fn named(name: impl Into<String>) -> Arc<Self> {
        Arc::new(Self { name: name.into(), encrypted: false })
    }

    pub fn at(self: &Arc<Self>, line: usize) -> Origin {
        Origin { source: self.clone(), line }
    }

    /// Quotes a piece of the file for a message, or returns a placeholder if the file is encrypted.
    pub fn quote(&self, text: impl fmt::Display) -> String {
        if self.encrypted {
            "(encrypted)".into()
        } else {
            format!("`{:.80}`", text.to_string().escape_debug().to_string())
        }
    }
}

impl Origin {
    /// Reads the line from its file and masks the passwords in it. Returns `None` if the file is
    /// encrypted or can no longer be read.
    fn source_line(&self) -> Option<String> {
        let text = text::read_text(Path::new(&self.source.name))
            .ok()
            .filter(|_| !self.source.encrypted)?;
        let mut line: String =
            text.lines().nth(self.line.checked_sub(1)?)?.chars().take(4096).collect();
        secrets::mask_assignments(&mut line);
        Some(line.chars().take(160).collect())
    }

    /// Formats the file name and line number for an error message, with the line's text below them.
    pub fn excerpt(&self) -> String {
        let line = self.source_line().map(|line| format!("\n{:>5} | {line}", self.line));
        format!("  --> {self}{}", line.unwrap_or_default())
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => f.write_str(&self.source.name),
            line => write!(f, "{}:{line}", self.source.name),
        }
    }
}

impl Loader {
    pub fn new(config: &Config, keyring: Keyring) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            settings: Settings::read(config)?,
            keyring,
            warnings: Mutex::new((config.warnings.iter().cloned().collect(), 0)),
            decrypted_values: Mutex::default(),
            secret_forms: Mutex::default(),
            encrypted_file_values: Mutex::default(),
            trivial_encrypted_values: Mutex::default(),
            pending_secret_forms: Mutex::new(Some(IndexSet::new())),
            plugins: crate::plugins::configured(config)?,
            known_extra_vars: OnceLock::new(),
            fetch_url: OnceLock::new(),
            is_read_only: AtomicBool::new(false),
            is_for_audit: AtomicBool::new(false),
            refreshes_inventory: AtomicBool::new(false),
        }))
    }

    /// Makes the plugins and collections beside a playbook available to the whole run.
    pub fn add_playbook_folder(&self, folder: &Path) {
        self.plugins.add_collections_beside(folder);
        self.plugins.add_folder(folder);
    }

    pub fn warn(&self, warning: String) {
        lock(&self.warnings).0.insert(warning);
    }

    /// Returns the warnings that are new since the last call. No warning is returned twice.
    pub fn take_warnings(&self) -> Vec<String> {
        let (warnings, taken) = &mut *lock(&self.warnings);
        warnings.iter().skip(std::mem::replace(taken, warnings.len())).cloned().collect()
    }

    pub(crate) fn read(&self, path: &Path) -> Result<(String, Arc<Source>)> {
        let name = path.display().to_string();
        let mut text = text::read_text(path)?;
        let encrypted = is_encrypted(&text);
        if encrypted {
            let decrypted = self.keyring.decrypt(&text);
            if decrypted.is_err() && self.is_for_audit.load(Ordering::Relaxed) {
                self.warn(format!("{name} is not audited, since no vault password opens it"));
                return Ok((String::new(), Arc::new(Source { name, encrypted })));
            }
            let decrypted = decrypted.with_context(|| format!("cannot read {name}"))?;
            text = text::decode(&decrypted.plaintext, &name)?;
            self.record_decrypted_text(&text);
        }
        Ok((text, Arc::new(Source { name, encrypted })))
    }

    /// Reads a YAML file, and decrypts it if it is a vault.
    pub fn read_yaml(&self, path: &Path) -> Result<(Node, Arc<Source>)> {
        let (text, source) = self.read(path)?;
        Ok((self.parse_yaml(&text, &source)?, source))
    }

    /// Decrypts the contents of a file. Returns `None` if they are not a vault.
    pub fn open_vault(&self, bytes: &[u8]) -> Result<Option<Vec<u8>>> {
        let Some(vault) = vault_text(bytes) else { return Ok(None) };
        let plaintext = self.keyring.decrypt(&vault)?.plaintext.to_vec();
        self.record_decrypted_text(str::from_utf8(&plaintext).unwrap_or_default());
        Ok(Some(plaintext))
    }

    /// From now on, masks the lines and values of vault files in the same way as `!vault` values.
    pub fn mask_vaults(&self) {
        let pending = lock(&self.pending_secret_forms).take();
        lock(&self.secret_forms).extend(pending.into_iter().flatten());
    }

    fn record_decrypted_text(&self, text: &str) {
        log_secrets::remember(text);
        match &mut *lock(&self.pending_secret_forms) {
            Some(pending_secret_forms) => pending_secret_forms.extend(secret_forms(text)),
            None => lock(&self.secret_forms).extend(secret_forms(text)),
        }
    }

    pub fn config(&self) -> &Config {
        &self.settings.config
    }

    pub(crate) fn parse_yaml(&self, text: &str, source: &Arc<Source>) -> Result<Node> {
        self.accept(yaml::parse(text, &source.name)?, source)
    }

    /// Reports a parsed document's warnings, records its secrets and returns its root.
    pub(crate) fn accept(&self, document: Document, source: &Arc<Source>) -> Result<Node> {
        for warning in document.warnings {
            // Only a warning about a duplicate key has a `key`.
            match (&warning.key, self.settings.duplicate_keys) {
                (Some(_), Duplicates::Ignore) => continue,
                (Some(key), Duplicates::Error) => bail!(
                    "{}: the key {} is there twice, and duplicate_dict_key is error",
                    source.at(warning.line),
                    source.quote(key)
                ),
                _ => {}
            }
            let key = warning.key.map(|key| format!("{}: ", source.quote(key))).unwrap_or_default();
            self.warn(format!("{}: {key}{}", source.at(warning.line), warning.problem));
        }
        self.record_if_encrypted(&document.root.value, source);
        Ok(document.root)
    }

    /// If `source` is encrypted, records the text in `value` so that `mask` can hide it.
    pub(crate) fn record_if_encrypted(&self, value: &Value, source: &Source) {
        if source.encrypted {
            self.record_named_value("", value);
        }
    }

    /// Records a value of an encrypted INI file. Ansible redacts no short number or flag there.
    pub(crate) fn record_ini_value(&self, value: &Value) {
        let known = lock(&self.trivial_encrypted_values).len();
        self.record_named_value("", value);
        lock(&self.trivial_encrypted_values).truncate(known);
    }

    /// Records the text in `value`, which was decrypted, so that `mask` can hide it. `name` is its
    /// key, if it has one.
    pub(crate) fn record_named_value(&self, name: &str, value: &Value) {
        if let Some(map) = value.as_map() {
            return map
                .iter()
                .for_each(|(name, value)| self.record_named_value(&name.to_string(), value));
        }
        if let Some(items) = value.as_list() {
            return items.iter().for_each(|item| self.record_named_value(name, item));
        }
        if matches!(value, Value::Null | Value::Bool(_) | Value::Vault(_)) {
            return;
        }
        let text = value.to_string();
        // Masking every `1` or `yes` would make the output unreadable.
        let is_trivial = text.len() < SHORTEST_SECRET_LINE
            && (text.parse::<f64>().is_ok() || value.as_flag().is_some());
        if !is_trivial || secrets::is_secret_name(name) {
            self.record_decrypted_text(&text);
            lock(&self.encrypted_file_values).insert(text.into());
        } else {
            lock(&self.trivial_encrypted_values).insert(text);
        }
    }

    /// Decrypts a `!vault` value. The plaintext is cached, and recorded for masking.
    pub(crate) fn decrypt_value(&self, encrypted: &Arc<str>) -> Result<Value> {
        if let Some(cached) = lock(&self.decrypted_values).get(encrypted) {
            return Ok(Value::Unsafe(cached.clone()));
        }
        let decrypted = self.keyring.decrypt(encrypted)?;
        let plaintext: Arc<str> = str::from_utf8(&decrypted.plaintext)
            .ok()
            .context("the decrypted value is not UTF-8")?
            .into();
        self.keep_secret(&plaintext);
        // Another thread may have decrypted the value meanwhile. Return the cached copy, because
        // `is_decrypted_value` recognises only that one.
        let cached =
            lock(&self.decrypted_values).entry(encrypted.clone()).or_insert(plaintext).clone();
        Ok(Value::Unsafe(cached))
    }

    /// From now on, all output masks `text`.
    pub fn keep_secret(&self, text: &str) {
        lock(&self.secret_forms).extend(secret_forms(text).chain([BASE64_STANDARD.encode(text)]));
        log_secrets::remember(text);
    }

    /// Whether `text` is the plaintext of a `!vault` value itself, and not a copy.
    pub(crate) fn is_decrypted_value(&self, text: &Arc<str>) -> bool {
        lock(&self.decrypted_values).values().any(|plaintext| Arc::ptr_eq(plaintext, text))
    }

    /// The decrypted secrets that output must mask, in each form that it may show them.
    pub fn secrets_to_mask(&self) -> Vec<String> {
        lock(&self.secret_forms).iter().cloned().collect()
    }

    /// Masks decrypted text that appears in a message, for example as a file name or a key.
    pub fn mask(&self, message: &str) -> String {
        let mut secrets = Vec::from_iter(lock(&self.encrypted_file_values).iter().cloned());
        secrets.extend(self.secrets_to_mask().into_iter().map(Arc::from));
        let mut message = message.to_owned();
        secrets::mask(&mut message, secrets.iter().map(AsRef::as_ref));
        message
    }

    /// Hides every decrypted value in a listing of the inventory, if the release does so.
    pub fn redact(&self, listing: &str) -> String {
        if !self.config().release().redacts_secrets() {
            return listing.into();
        }
        let mut values = self.secrets_to_mask();
        values.extend(lock(&self.encrypted_file_values).iter().map(|value| value.to_string()));
        values.extend(lock(&self.trivial_encrypted_values).iter().cloned());
        secrets::redact(listing, values.iter().map(String::as_str))
    }
}

/// The forms in which output may show `secret`: whole and line by line, each of them unchanged,
/// escaped for JSON, Python and a URL, and quoted for a shell.
fn secret_forms(secret: &str) -> impl Iterator<Item = String> {
    let lines = secret.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_SECRET_LINE);
    lines.chain([secret]).flat_map(|part| {
        let json = Value::from(part).to_python_json().unwrap_or_default();
        let json = json.get(1..json.len().saturating_sub(1)).unwrap_or_default().to_owned();
        let in_shell = part.replace('\'', r#"'"'"'"#);
        let in_python = part.replace('\\', r"\\");
        let in_path = utf8_percent_encode(part, muster_templates::ENCODED_IN_PATH).to_string();
        let in_query = in_path.replace('/', "%2F");
        [
            part.to_owned(),
            json,
            in_shell,
            in_python.replace('\'', r"\'"),
            in_python,
            in_path,
            in_query.replace("%20", "+"),
            in_query,
        ]
    })
}
