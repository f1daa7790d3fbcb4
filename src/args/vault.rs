//! The flags and settings that say where vault passwords come from.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use muster_inventory::{Config, DEFAULT_VAULT_ID, Keyring, Password, VaultKey, expand_path};
use secrecy::ExposeSecret;

use crate::commands::warn_all;
use crate::prompt;

#[derive(clap::Args)]
pub struct VaultArgs {
    /// A vault password as [ID@]FILE or [ID@]prompt; may be repeated
    #[arg(long, value_name = "ID@SOURCE")]
    pub vault_id: Vec<String>,

    /// Ask for a vault password
    #[arg(short = 'J', long, alias = "ask-vault-password", conflicts_with = "vault_password_file")]
    ask_vault_pass: bool,

    /// A file that holds a vault password, or a script that prints one; may be repeated
    #[arg(long, alias = "vault-pass-file", value_name = "FILE")]
    vault_password_file: Vec<String>,
}

/// Where one password comes from.
pub struct KeySource {
    pub id: String,
    /// Whether the id was written out. Only then is it shown in a prompt.
    has_explicit_id: bool,
    /// The password file. If it is `None`, the password is asked for on the terminal.
    file: Option<PathBuf>,
}

impl VaultArgs {
    /// The flags under the names that Ansible's plugins read them by.
    pub fn flags_for_plugins(&self) -> muster_inventory::Map {
        muster_inventory::map! {
            "ask_vault_pass" => self.ask_vault_pass,
            "vault_ids" => muster_inventory::Value::from_iter(&self.vault_id),
            "vault_password_files" => muster_inventory::Value::from_iter(&self.vault_password_file),
        }
    }

    /// Every password that can be read. A source that fails is an error only if all of them fail.
    pub fn keyring(&self, config: &Config) -> Result<Keyring> {
        keyring(&self.sources(config)?, config)
    }

    pub fn sources(&self, config: &Config) -> Result<Vec<KeySource>> {
        let ids = [configured_ids(config), self.vault_id.clone()].concat();
        let mut sources = sources(&ids, &self.vault_password_file, config);
        let always_ask = config.flag("defaults", "ask_vault_pass", &["ANSIBLE_ASK_VAULT_PASS"])?;
        if self.ask_vault_pass || always_ask == Some(true) {
            sources.push(KeySource::prompt(config));
        }
        Ok(sources)
    }
}

pub fn configured_ids(config: &Config) -> Vec<String> {
    config
        .list("defaults", "vault_identity_list", &["ANSIBLE_VAULT_IDENTITY_LIST"])
        .unwrap_or_default()
}

/// The sources that `ids` and `files` name, followed by the configured password file.
pub fn sources(ids: &[String], files: &[String], config: &Config) -> Vec<KeySource> {
    let by_id = ids.iter().map(|text| {
        let (id, source) = text.split_once('@').unwrap_or(("", text));
        KeySource {
            id: if id.is_empty() { default_id(config) } else { id.to_owned() },
            has_explicit_id: !id.is_empty(),
            file: (source != "prompt").then(|| expand_path(source)),
        }
    });
    let configured =
        config.path("defaults", "vault_password_file", &["ANSIBLE_VAULT_PASSWORD_FILE"]);
    let files = files.iter().map(|file| expand_path(file)).chain(configured);
    by_id
        .chain(files.map(|file| KeySource {
            id: default_id(config),
            has_explicit_id: true,
            file: Some(file),
        }))
        .collect()
}

pub fn keyring(sources: &[KeySource], config: &Config) -> Result<Keyring> {
    let match_ids = config.flag("defaults", "vault_id_match", &["ANSIBLE_VAULT_ID_MATCH"])?;
    let mut keyring = Keyring { keys: Vec::new(), match_ids: match_ids == Some(true) };
    let mut failures: Vec<_> = sources
        .iter()
        .filter_map(|source| source.read().and_then(|key| keyring.add(key)).err())
        .collect();
    let fatal = failures.pop_if(|_| keyring.keys.is_empty());
    warn_all(failures.iter().map(|error| format!("a vault password is left out: {error:#}")));
    fatal.map_or(Ok(keyring), Err)
}

fn default_id(config: &Config) -> String {
    config
        .text("defaults", "vault_identity", &["ANSIBLE_VAULT_IDENTITY"])
        .unwrap_or_else(|| DEFAULT_VAULT_ID.into())
}

impl KeySource {
    pub fn prompt(config: &Config) -> Self {
        Self { id: default_id(config), has_explicit_id: false, file: None }
    }

    fn read(&self) -> Result<VaultKey> {
        let password = match &self.file {
            Some(file) => Password::read(file, self.has_explicit_id.then_some(&self.id))?,
            None => self.ask("Vault password")?.into(),
        };
        Ok(VaultKey { id: self.id.clone(), password })
    }

    /// Reads a password to encrypt with. A typed password is asked for twice, because a typo would
    /// make the data unreadable.
    pub fn read_new(&self) -> Result<VaultKey> {
        if self.file.is_some() {
            return self.read();
        }
        let typed = self.ask("New vault password")?;
        let confirmation = self.ask("Confirm new vault password")?;
        ensure!(
            typed.expose_secret() == confirmation.expose_secret(),
            "the passwords do not match"
        );
        Ok(VaultKey { id: self.id.clone(), password: typed.into() })
    }

    fn ask(&self, question: &str) -> Result<secrecy::SecretString> {
        let id = if self.has_explicit_id { format!(" ({})", self.id) } else { String::new() };
        let typed = prompt::password(&format!("{question}{id}: "))?;
        ensure!(!typed.expose_secret().trim().is_empty(), "the vault password is empty");
        Ok(typed)
    }
}
