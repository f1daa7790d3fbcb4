//! Choosing the passwords that a vault command works with.

use anyhow::{Context, Result, bail};
use muster_inventory::{Config, Keyring, UsageError, VaultKey};

use crate::args::vault::{self, KeySource, VaultArgs};

#[derive(clap::Args)]
pub struct Keys {
    #[command(flatten)]
    vault: VaultArgs,

    /// Which of several vault ids to encrypt with
    #[arg(long, value_name = "ID")]
    encrypt_vault_id: Option<String>,
}

#[derive(clap::Args)]
#[group(multiple = false)]
pub struct NewKey {
    /// A file that holds the new password, or a script that prints it
    #[arg(long, value_name = "FILE")]
    new_vault_password_file: Option<String>,

    /// The new password as [ID@]FILE or [ID@]prompt
    #[arg(long, value_name = "ID@SOURCE")]
    new_vault_id: Option<String>,
}

impl Keys {
    fn sources(&self, config: &Config) -> Result<Vec<KeySource>> {
        if self.vault.vault_id.iter().any(|id| id.contains(';')) {
            bail!(UsageError("a vault id cannot contain `;`".into()));
        }
        Ok(or_prompt(self.vault.sources(config)?, config))
    }

    fn wanted_id(&self, config: &Config) -> Option<String> {
        let configured = || {
            config.text("defaults", "vault_encrypt_identity", &["ANSIBLE_VAULT_ENCRYPT_IDENTITY"])
        };
        self.encrypt_vault_id.clone().or_else(configured).filter(|id| !id.is_empty())
    }

    pub fn for_decrypting(&self, config: &Config) -> Result<Keyring> {
        vault::keyring(&self.sources(config)?, config)
    }

    pub fn for_encrypting(&self, config: &Config) -> Result<VaultKey> {
        let sources = self.sources(config)?;
        let wanted = self.wanted_id(config);
        if wanted.is_none() && sources.len() > 1 {
            let ids: Vec<_> = sources.iter().map(|source| source.id.as_str()).collect();
            bail!(UsageError(format!(
                "choose one of the vault ids {} with --encrypt-vault-id",
                ids.join(", ")
            )));
        }
        read_new(&sources, wanted.as_deref())
    }

    pub fn for_rekeying(&self, new: &NewKey, config: &Config) -> Result<VaultKey> {
        let wanted = self.wanted_id(config);
        let mut ids = if wanted.is_some() { vault::configured_ids(config) } else { Vec::new() };
        ids.extend(new.new_vault_id.clone());
        let sources = vault::sources(&ids, new.new_vault_password_file.as_slice(), config);
        read_new(&or_prompt(sources, config), wanted.as_deref())
    }

    /// The key that `--encrypt-vault-id` names, if the flag was given.
    pub fn chosen_from<'a>(&self, keyring: &'a Keyring) -> Result<Option<&'a VaultKey>> {
        let find = |id: &String| {
            keyring.keys.iter().find(|key| key.id == *id).with_context(|| no_such_id(id))
        };
        self.encrypt_vault_id.as_ref().map(find).transpose()
    }
}

fn or_prompt(sources: Vec<KeySource>, config: &Config) -> Vec<KeySource> {
    if sources.is_empty() { vec![KeySource::prompt(config)] } else { sources }
}

fn read_new(sources: &[KeySource], wanted: Option<&str>) -> Result<VaultKey> {
    let source = sources.iter().find(|source| wanted.is_none_or(|id| source.id == id));
    source.with_context(|| no_such_id(wanted.unwrap_or_default()))?.read_new()
}

fn no_such_id(id: &str) -> String {
    format!("no password was given for the vault id {id}")
}

pub fn encrypt(key: &VaultKey, plaintext: &[u8], config: &Config) -> Result<String> {
    let salt = config.text("defaults", "vault_encrypt_salt", &["ANSIBLE_VAULT_ENCRYPT_SALT"]);
    key.encrypt(plaintext, salt.as_deref().filter(|salt| !salt.is_empty()))
}
