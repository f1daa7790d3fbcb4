//! The server's own key. It encrypts the passwords that launches give, and makes digests that
//! reveal nothing of the secrets in what they are digests of.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use aws_lc_rs::hmac;

const FILE: &str = "secret.key";
/// The file's one line has its format's version before the key.
const VERSION: &str = "1:";

pub struct SecretKey {
    cipher: RandomizedNonceKey,
    digests: hmac::Key,
}

impl SecretKey {
    /// Makes the key if the state folder has none.
    pub fn open(state: &Path) -> Result<Self> {
        let path = state.join(FILE);
        let open = || {
            if !path.exists() {
                let mut bytes = [0; 64];
                aws_lc_rs::rand::fill(&mut bytes)?;
                let mut file = tempfile::NamedTempFile::new_in(state)?;
                writeln!(file, "{VERSION}{}", hex::encode(bytes))?;
                file.as_file().sync_all()?;
                file.persist_noclobber(&path)?;
            }
            let text = std::fs::read_to_string(&path)?;
            let bytes = text.trim().strip_prefix(VERSION).and_then(|key| hex::decode(key).ok());
            let bytes = bytes.filter(|bytes| bytes.len() == 64);
            let bytes = bytes.context("it is damaged, or from a newer muster")?;
            let (for_cipher, for_digests) = bytes.split_at(32);
            let cipher = RandomizedNonceKey::new(&AES_256_GCM, for_cipher)?;
            anyhow::Ok(Self { cipher, digests: hmac::Key::new(hmac::HMAC_SHA256, for_digests) })
        };
        open().with_context(|| format!("cannot use {}", path.display()))
    }

    pub fn digest(&self, text: &str) -> String {
        hex::encode(hmac::sign(&self.digests, text.as_bytes()))
    }

    pub fn encrypt(&self, text: &str) -> Result<String> {
        let mut bytes = text.as_bytes().to_vec();
        let nonce = self.cipher.seal_in_place_append_tag(Aad::empty(), &mut bytes)?;
        Ok(hex::encode(nonce.as_ref()) + &hex::encode(bytes))
    }

    pub fn decrypt(&self, encrypted: &str) -> Result<String> {
        let decrypt = || {
            let mut bytes = hex::decode(encrypted).ok()?;
            let (nonce, content) = bytes.split_at_mut_checked(NONCE_LEN)?;
            let nonce = Nonce::try_assume_unique_for_key(nonce).ok()?;
            let text = self.cipher.open_in_place(nonce, Aad::empty(), content).ok()?;
            String::from_utf8(text.to_vec()).ok()
        };
        decrypt().ok_or_else(|| anyhow!("Its passwords were encrypted with another {FILE}."))
    }
}
