//! Ansible Vault: encrypted files and values, and the passwords that open them.

mod envelope;
mod password;

use anyhow::{Context, Result, ensure};
use secrecy::ExposeSecret;
use secrecy::zeroize::Zeroizing;

use self::envelope::Envelope;
pub use self::envelope::is_encrypted;
pub use self::password::Password;

/// The vault id of a password that was given without one. It is not written into a vault's header.
pub const DEFAULT_VAULT_ID: &str = "default";

/// Decodes a file's bytes if they are a vault, in any encoding that muster reads. The text is still
/// encrypted.
pub fn vault_text(bytes: &[u8]) -> Option<String> {
    // Check only the start, so that a large file is not decoded just to find that it is not a
    // vault. Most files are not.
    let (start, _, _) = encoding_rs::UTF_8.decode(bytes.get(..256).unwrap_or(bytes));
    is_encrypted(&start).then(|| crate::text::decode(bytes, "").ok()).flatten()
}

/// A password and its vault id.
#[derive(Clone, Debug)]
pub struct VaultKey {
    pub id: String,
    pub password: Password,
}

impl VaultKey {
    /// Encrypts `plaintext` and returns the vault's text. The salt is random unless one is given.
    pub fn encrypt(&self, plaintext: &[u8], salt: Option<&str>) -> Result<String> {
        ensure!(!self.id.contains([';', '\n']), "a vault id cannot contain `;` or a line break");
        let salt = match salt {
            Some(salt) => salt.into(),
            None => aws_lc_rs::rand::generate::<[u8; 32]>(&aws_lc_rs::rand::SystemRandom::new())?
                .expose()
                .into(),
        };
        let label = Some(self.id.as_str()).filter(|&id| id != DEFAULT_VAULT_ID && !id.is_empty());
        Ok(Envelope::seal(plaintext, self.password.bytes.expose_secret(), label, salt)?.to_text())
    }
}

/// The passwords given to a command.
#[derive(Clone, Debug, Default)]
pub struct Keyring {
    pub keys: Vec<VaultKey>,
    /// Try only the passwords whose id is the vault's, as `vault_id_match` asks.
    pub match_ids: bool,
}

/// An opened vault.
pub struct Decrypted {
    pub plaintext: Zeroizing<Vec<u8>>,
    /// The key for encrypting the vault again as it was: the password that worked, with the vault's
    /// own id.
    pub key: VaultKey,
}

impl Keyring {
    /// Adds a key. Its password may itself be a vault, which an earlier key must open.
    pub fn add(&mut self, mut key: VaultKey) -> Result<()> {
        if let Some(text) = vault_text(key.password.bytes.expose_secret()) {
            let decrypted = self.decrypt(&text).context("the password file is itself a vault")?;
            key.password = Password::from_file_contents(&decrypted.plaintext);
        }
        self.keys.push(key);
        Ok(())
    }

    pub fn decrypt(&self, text: &str) -> Result<Decrypted> {
        let envelope = Envelope::parse(text)?;
        ensure!(
            !self.keys.is_empty(),
            "it is encrypted and no vault password was given; \
             use --ask-vault-pass, --vault-password-file or --vault-id"
        );
        let id = envelope.label.as_deref().unwrap_or(DEFAULT_VAULT_ID);
        let (matching, others): (Vec<_>, Vec<_>) = self.keys.iter().partition(|key| key.id == id);
        let keys = matching.into_iter().chain(others.into_iter().filter(|_| !self.match_ids));
        keys.flat_map(|key| [Some(&key.password.bytes), key.password.raw_bytes.as_ref()])
            .flatten()
            .find_map(|bytes| {
                let plaintext = envelope.open(bytes.expose_secret())?;
                let password = Password { bytes: bytes.clone(), raw_bytes: None };
                Some(Decrypted { plaintext, key: VaultKey { id: id.to_owned(), password } })
            })
            .with_context(|| {
                format!(
                    "decryption failed: none of the vault passwords opens it (its vault id is {id})"
                )
            })
    }
}
