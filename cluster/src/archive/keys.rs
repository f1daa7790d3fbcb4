//! The public keys that a backup is encrypted to, and the private keys that open it.

use std::path::Path;

use age::ssh::ParseRecipientKeyError;
use anyhow::{Context, Result, anyhow, bail, ensure};
use muster_inventory::read_text;
use secrecy::SecretString;

type Recipient = Box<dyn age::Recipient + Send + Sync>;

pub struct Recipients(Vec<Recipient>);

pub struct Identities(Vec<Box<dyn age::Identity + Send + Sync>>);

impl Recipients {
    /// Each of `values` is a public key, or the path of a file with one on each line.
    ///
    /// # Errors
    /// If one is neither. The error never quotes it, since it may be a private key.
    pub fn parse(values: &[String]) -> Result<Self> {
        let mut recipients = Vec::new();
        for (number, value) in (1..).zip(values) {
            if Path::new(value).is_file() {
                recipients.extend(recipients_in(Path::new(value))?);
            } else {
                recipients.push(recipient(value).with_context(|| format!("recipient {number}"))?);
            }
        }
        let recipients = Self(recipients);
        recipients.encryptor()?;
        Ok(recipients)
    }

    pub(super) fn encryptor(&self) -> Result<age::Encryptor> {
        let recipients = self.0.iter().map(|recipient| recipient.as_ref() as &dyn age::Recipient);
        age::Encryptor::with_recipients(recipients).context("the recipients cannot be used")
    }
}

fn recipients_in(path: &Path) -> Result<Vec<Recipient>> {
    let text = read_text(path)?;
    let lines = (1..).zip(text.lines().map(str::trim));
    let keys = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    let parse =
        |(number, line)| recipient(line).with_context(|| format!("{}:{number}", path.display()));
    let recipients: Vec<_> = keys.map(parse).collect::<Result<_>>()?;
    ensure!(!recipients.is_empty(), "{} holds no public key", path.display());
    Ok(recipients)
}

// The age crate deprecates every kind of key but its post-quantum one, which few operators have.
#[expect(deprecated)]
pub(super) fn recipient(text: &str) -> Result<Recipient> {
    let text = text.trim();
    ensure!(
        !text.contains("AGE-SECRET-KEY-") && !text.contains("PRIVATE KEY"),
        "it is a private key; give its public key"
    );
    if let Ok(key) = text.parse::<age::x25519::Recipient>() {
        return Ok(Box::new(key));
    }
    if let Ok(key) = text.parse::<age::pq::Recipient>() {
        return Ok(Box::new(key));
    }
    match text.parse::<age::ssh::Recipient>() {
        Ok(key) => Ok(Box::new(key)),
        Err(ParseRecipientKeyError::Invalid(_)) => {
            bail!(
                "it is neither a file nor a whole public key such as age1... or ssh-ed25519 AAAA..."
            )
        }
        Err(_) => {
            bail!("of SSH's keys, age takes only ssh-ed25519, and ssh-rsa of 2048 to 4096 bits")
        }
    }
}

impl Identities {
    /// Reads a file of age's keys, or an SSH private key. `ask` is called if that has a passphrase.
    pub fn read(path: &Path, ask: &dyn Fn() -> Result<SecretString>) -> Result<Self> {
        Self::parse(&read_text(path)?, ask)
            .with_context(|| format!("--identity {}", path.display()))
    }

    pub(super) fn parse(text: &str, ask: &dyn Fn() -> Result<SecretString>) -> Result<Self> {
        let lines: String = text.trim().lines().flat_map(|line| [line.trim(), "\n"]).collect();
        if lines.starts_with("-----BEGIN") && lines.contains("PRIVATE KEY") {
            return Ok(Self(vec![Box::new(ssh_identity(&lines, ask)?)]));
        }
        ensure!(recipient(&lines).is_err(), "it is a public key; give its private key");
        let file = age::IdentityFile::from_buffer(lines.as_bytes());
        let identities = file.context("it is neither age's key nor SSH's")?.into_identities()?;
        ensure!(!identities.is_empty(), "it holds no key");
        Ok(Self(identities))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &dyn age::Identity> {
        self.0.iter().map(|identity| identity.as_ref() as &dyn age::Identity)
    }
}

fn ssh_identity(text: &str, ask: &dyn Fn() -> Result<SecretString>) -> Result<age::ssh::Identity> {
    match age::ssh::Identity::from_buffer(text.as_bytes(), None)? {
        age::ssh::Identity::Encrypted(key) => {
            Ok(key.decrypt(ask()?).map_err(|_| anyhow!("the passphrase is wrong"))?.into())
        }
        age::ssh::Identity::Unsupported(_) => {
            bail!("of SSH's keys, age takes only ssh-ed25519 and ssh-rsa, in OpenSSH's format")
        }
        identity => Ok(identity),
    }
}
