//! Reading files that may be encrypted, and keeping track of the secrets and warnings that this yields.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use anyhow::{Context, Result, bail};
use indexmap::IndexSet;

use crate::config::Config;
use crate::secrets;
use crate::settings::{Duplicates, Settings};
use crate::template::Replacement;
use crate::text;
use crate::value::{Map, Value};
use crate::vault::{Keyring, is_encrypted, vault_text};
use crate::yaml::{self, Document, Node};

/// A shorter line of a longer secret is usually punctuation or a keyword, which hides nothing.
const SHORTEST_SECRET_LINE: usize = 6;

/// What everything that reads an inventory's files shares.
pub struct Loader {
    pub(crate) settings: Settings,
    keyring: Keyring,
    /// Each warning, and how many of them were taken already.
    warnings: Mutex<(IndexSet<String>, usize)>,
    /// The plaintext of `!vault` values, by their encrypted text.
    revealed: Mutex<HashMap<Arc<str>, Arc<str>>>,
    /// The same, in each form that output may have them.
    spellings: Mutex<IndexSet<String>>,
    /// The text values of encrypted files.
    sealed_values: Mutex<IndexSet<Arc<str>>>,
    /// What vault files held, spelt as `spellings` are, until `mask_vaults` moves it there.
    unmasked: Mutex<Option<IndexSet<String>>>,
    pub(crate) replacements: Mutex<Vec<Replacement>>,
    /// Serves the `url` lookup. It is handed in, since this crate has no network.
    pub fetch_url: OnceLock<FetchUrl>,
    /// While it is set, the lookups that run programs, write files or use the network fail.
    pub is_only_reading: AtomicBool,
}

type FetchUrl = fn(&UrlRequest) -> Result<Vec<u8>>;

pub struct UrlRequest {
    pub url: String,
    /// The lookup's own, by name.
    pub options: Map,
}

/// A file that values come from.
#[derive(Debug)]
pub struct Source {
    pub name: String,
    /// Messages must not quote anything from it.
    pub encrypted: bool,
}

/// Where something was written.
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

    /// A piece of the file, as a message may show it.
    pub fn quote(&self, text: impl fmt::Display) -> String {
        if self.encrypted {
            "(encrypted)".into()
        } else {
            format!("`{:.80}`", text.to_string().escape_debug().to_string())
        }
    }
}

impl Origin {
    /// The line as it is written, but for its passwords, unless the file is encrypted or gone.
    fn written_line(&self) -> Option<String> {
        let text = text::read_text(Path::new(&self.source.name))
            .ok()
            .filter(|_| !self.source.encrypted)?;
        let mut line: String =
            text.lines().nth(self.line.checked_sub(1)?)?.chars().take(4096).collect();
        secrets::mask_assignments(&mut line);
        Some(line.chars().take(160).collect())
    }

    /// The place, and under it the line.
    pub fn excerpt(&self) -> String {
        let line = self.written_line().map(|line| format!("\n{:>5} | {line}", self.line));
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

/// No lock in this crate guards an invariant that a panic elsewhere could break.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Loader {
    pub fn new(config: &Config, keyring: Keyring) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            settings: Settings::read(config)?,
            keyring,
            warnings: Mutex::new((config.warnings.iter().cloned().collect(), 0)),
            revealed: Mutex::default(),
            spellings: Mutex::default(),
            sealed_values: Mutex::default(),
            unmasked: Mutex::new(Some(IndexSet::new())),
            replacements: Mutex::default(),
            fetch_url: OnceLock::new(),
            is_only_reading: AtomicBool::new(false),
        }))
    }

    pub fn warn(&self, warning: String) {
        lock(&self.warnings).0.insert(warning);
    }

    /// The warnings that are new since the last call. None is given twice.
    pub fn take_warnings(&self) -> Vec<String> {
        let (warnings, taken) = &mut *lock(&self.warnings);
        warnings.iter().skip(std::mem::replace(taken, warnings.len())).cloned().collect()
    }

    pub(crate) fn read(&self, path: &Path) -> Result<(String, Arc<Source>)> {
        let name = path.display().to_string();
        let mut text = text::read_text(path)?;
        let encrypted = is_encrypted(&text);
        if encrypted {
            let opened =
                self.keyring.decrypt(&text).with_context(|| format!("cannot read {name}"))?;
            text = text::decode(&opened.plaintext, &name)?;
            self.note_opened(&text);
        }
        Ok((text, Arc::new(Source { name, encrypted })))
    }

    /// A YAML file, which may be a vault.
    pub fn read_yaml(&self, path: &Path) -> Result<(Node, Arc<Source>)> {
        let (text, source) = self.read(path)?;
        Ok((self.parse_yaml(&text, &source)?, source))
    }

    /// The plaintext of a file's bytes, if they are a vault.
    pub fn open_vault(&self, bytes: &[u8]) -> Result<Option<Vec<u8>>> {
        let Some(vault) = vault_text(bytes) else { return Ok(None) };
        let plaintext = self.keyring.decrypt(&vault)?.plaintext.to_vec();
        self.note_opened(str::from_utf8(&plaintext).unwrap_or_default());
        Ok(Some(plaintext))
    }

    /// From now on the lines and values of vault files are as secret as `!vault` values.
    pub fn mask_vaults(&self) {
        let so_far = lock(&self.unmasked).take();
        lock(&self.spellings).extend(so_far.into_iter().flatten());
    }

    fn note_opened(&self, text: &str) {
        match &mut *lock(&self.unmasked) {
            Some(unmasked) => unmasked.extend(spellings(text)),
            None => lock(&self.spellings).extend(spellings(text)),
        }
    }

    pub fn config(&self) -> &Config {
        &self.settings.config
    }

    pub(crate) fn parse_yaml(&self, text: &str, source: &Arc<Source>) -> Result<Node> {
        self.accept(yaml::parse(text, &source.name)?, source)
    }

    /// Takes a parsed document into use.
    pub(crate) fn accept(&self, document: Document, source: &Arc<Source>) -> Result<Node> {
        for doubt in document.doubts {
            // Only a doubt about a duplicate has a key.
            match (&doubt.key, self.settings.duplicate_keys) {
                (Some(_), Duplicates::Ignore) => continue,
                (Some(key), Duplicates::Error) => bail!(
                    "{}: the key {} is there twice, and duplicate_dict_key is error",
                    source.at(doubt.line),
                    source.quote(key)
                ),
                _ => {}
            }
            let key = doubt.key.map(|key| format!("{}: ", source.quote(key))).unwrap_or_default();
            self.warn(format!("{}: {key}{}", source.at(doubt.line), doubt.problem));
        }
        self.note_value(&document.root.value, source);
        Ok(document.root)
    }

    /// Remembers text from an encrypted file, so that `mask` can hide it.
    pub(crate) fn note_value(&self, value: &Value, source: &Source) {
        if source.encrypted {
            self.note_named_value("", value);
        }
    }

    fn note_named_value(&self, name: &str, value: &Value) {
        if let Some(map) = value.as_map() {
            return map
                .iter()
                .for_each(|(name, value)| self.note_named_value(&name.to_string(), value));
        }
        if let Some(items) = value.as_list() {
            return items.iter().for_each(|item| self.note_named_value(name, item));
        }
        if matches!(value, Value::Null | Value::Bool(_) | Value::Vault(_)) {
            return;
        }
        let text = value.to_string();
        // Masking every `1` or `yes` would make the output unreadable.
        let is_commonplace = text.len() < SHORTEST_SECRET_LINE
            && (text.parse::<f64>().is_ok() || value.as_flag().is_some());
        if !is_commonplace || secrets::is_secret_name(name) {
            self.note_opened(&text);
            lock(&self.sealed_values).insert(text.into());
        }
    }

    /// The plaintext of a `!vault` value.
    pub(crate) fn reveal(&self, encrypted: &Arc<str>) -> Result<Value> {
        if let Some(known) = lock(&self.revealed).get(encrypted) {
            return Ok(Value::Unsafe(known.clone()));
        }
        let opened = self.keyring.decrypt(encrypted)?;
        let plaintext: Arc<str> = str::from_utf8(&opened.plaintext)
            .ok()
            .context("the decrypted value is not UTF-8")?
            .into();
        lock(&self.spellings).extend(spellings(&plaintext));
        // Another thread may have decrypted it meanwhile, and `is_revealed` knows only the one that is kept.
        Ok(Value::Unsafe(
            lock(&self.revealed).entry(encrypted.clone()).or_insert(plaintext).clone(),
        ))
    }

    /// Whether `text` is the plaintext of a `!vault` value itself, and not a copy.
    pub(crate) fn is_revealed(&self, text: &Arc<str>) -> bool {
        lock(&self.revealed).values().any(|plaintext| Arc::ptr_eq(plaintext, text))
    }

    pub(crate) fn revealed(&self) -> Vec<String> {
        lock(&self.spellings).iter().cloned().collect()
    }

    /// Hides decrypted text that has found its way into a message, as a file name or a key.
    pub fn mask(&self, message: &str) -> String {
        let mut secrets = Vec::from_iter(lock(&self.sealed_values).iter().cloned());
        secrets.extend(self.revealed().into_iter().map(Arc::from));
        let mut message = message.to_owned();
        secrets::mask(&mut message, secrets.iter().map(AsRef::as_ref));
        message
    }
}

/// Whole and line by line; as it is, in JSON, and quoted for a shell.
fn spellings(secret: &str) -> impl Iterator<Item = String> {
    let lines = secret.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_SECRET_LINE);
    lines.chain([secret]).flat_map(|part| {
        let json = Value::from(part).to_python_json().unwrap_or_default();
        let json = json.get(1..json.len().saturating_sub(1)).unwrap_or_default().to_owned();
        [part.to_owned(), json, part.replace('\'', r#"'"'"'"#)]
    })
}
