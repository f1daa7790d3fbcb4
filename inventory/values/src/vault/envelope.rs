//! The vault file format, versions 1.1 and 1.2.

use std::num::NonZeroU32;

use anyhow::{Context, Result, bail, ensure};
use aws_lc_rs::cipher::{AES_256, EncryptingKey, EncryptionContext, UnboundCipherKey};
use aws_lc_rs::{hmac, pbkdf2};
use secrecy::zeroize::Zeroizing;

const MAGIC: &str = "$ANSIBLE_VAULT";
const ROUNDS: NonZeroU32 = NonZeroU32::MIN.saturating_add(9_999);
const BLOCK_BYTES: usize = 16;
const LINE_WIDTH: usize = 80;

/// Whether `text` starts as a vault does.
pub fn is_encrypted(text: &str) -> bool {
    text.trim_start().starts_with(MAGIC)
}

pub(super) struct Envelope {
    pub label: Option<String>,
    salt: Vec<u8>,
    signature: Vec<u8>,
    ciphertext: Vec<u8>,
}

impl Envelope {
    pub fn parse(text: &str) -> Result<Self> {
        ensure!(is_encrypted(text), "it is not vault encrypted");
        let (header, body) =
            text.trim_start().split_once('\n').context("the vault has a header and no content")?;
        let label = match header.split(';').map(str::trim).collect::<Vec<_>>()[..] {
            [MAGIC, "1.1" | "1.2", "AES256"] => None,
            [MAGIC, "1.1" | "1.2", "AES256", label] => Some(label.to_owned()),
            _ => bail!("only vault formats 1.1 and 1.2 with AES256 are supported"),
        };
        let parts = hex::decode(body.split_whitespace().collect::<String>()).and_then(|inner| {
            inner.split(|&byte| byte == b'\n').map(hex::decode).collect::<Result<Vec<_>, _>>()
        });
        let parts = parts.ok().and_then(|parts| <[_; 3]>::try_from(parts).ok());
        let [salt, signature, ciphertext] =
            parts.context("the vault is damaged: its content is cut short or altered")?;
        Ok(Self { label, salt, signature, ciphertext })
    }

    pub fn seal(
        plaintext: &[u8],
        password: &[u8],
        label: Option<&str>,
        salt: Vec<u8>,
    ) -> Result<Self> {
        let keys = Keys::derive(password, &salt);
        // The vault format pads the plaintext, although counter mode does not need it.
        let padding = BLOCK_BYTES - plaintext.len() % BLOCK_BYTES;
        let mut ciphertext = [plaintext, &[padding as u8; BLOCK_BYTES][..padding]].concat();
        keys.apply_stream(&mut ciphertext)?;
        let signature = hmac::sign(&keys.signing(), &ciphertext).as_ref().to_vec();
        Ok(Self { label: label.map(str::to_owned), salt, signature, ciphertext })
    }

    /// The plaintext, or `None` if the password is wrong or the content was altered.
    pub fn open(&self, password: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
        let keys = Keys::derive(password, &self.salt);
        hmac::verify(&keys.signing(), &self.ciphertext, &self.signature).ok()?;
        let mut plaintext = Zeroizing::new(self.ciphertext.clone());
        keys.apply_stream(&mut plaintext).ok()?;
        let length = plaintext.len().checked_sub(usize::from(*plaintext.last()?))?;
        plaintext.truncate(length);
        Some(plaintext)
    }

    pub fn to_text(&self) -> String {
        let mut text = match &self.label {
            Some(label) => format!("{MAGIC};1.2;AES256;{label}\n"),
            None => format!("{MAGIC};1.1;AES256\n"),
        };
        let inner = [&self.salt, &self.signature, &self.ciphertext].map(hex::encode).join("\n");
        for line in inner.as_bytes().chunks(LINE_WIDTH / 2) {
            text += &hex::encode(line);
            text.push('\n');
        }
        text
    }
}

/// The cipher's key, the signing key and the first counter block, in that order.
struct Keys(Zeroizing<[u8; 80]>);

impl Keys {
    fn derive(password: &[u8], salt: &[u8]) -> Self {
        let mut bytes = Zeroizing::new([0; 80]);
        pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, ROUNDS, salt, password, &mut *bytes);
        Self(bytes)
    }

    fn signing(&self) -> hmac::Key {
        hmac::Key::new(hmac::HMAC_SHA256, &self.0[32..64])
    }

    /// Encrypts or decrypts: in counter mode they are the same.
    fn apply_stream(&self, data: &mut [u8]) -> Result<()> {
        let key = EncryptingKey::ctr(UnboundCipherKey::new(&AES_256, &self.0[..32])?)?;
        key.less_safe_encrypt(data, EncryptionContext::Iv128(self.0[64..].try_into()?))?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(8))]

        #[test]
        fn only_the_password_opens_an_unaltered_vault(
            plaintext in prop::collection::vec(any::<u8>(), 0..70),
            password in ".{1,20}",
            label in prop::option::of("[a-z]{1,8}"),
        ) {
            let salt = vec![7; 32];
            let sealed = Envelope::seal(&plaintext, password.as_bytes(), label.as_deref(), salt);
            let text = sealed.unwrap().to_text();
            let mut envelope = Envelope::parse(&text.replace('\n', " \r\n")).unwrap();
            prop_assert_eq!(&envelope.label, &label);
            prop_assert_eq!(&*envelope.open(password.as_bytes()).unwrap(), &plaintext);
            prop_assert!(envelope.open(b"another password, and a longer one").is_none());
            envelope.ciphertext[0] ^= 1;
            prop_assert!(envelope.open(password.as_bytes()).is_none());
        }
    }
}
