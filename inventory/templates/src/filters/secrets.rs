//! Password hashes, and vaults made or opened inside a template.

use anyhow::{Result, anyhow, bail, ensure};
use muster_values::vault::{DEFAULT_VAULT_ID, Keyring, Password, VaultKey, vault_text};
use muster_values::{bytes_of, text_from};

use crate::Random;
use crate::call::{Builtin, Call, builtin};

const SALT_CHARACTERS: &str = "./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

pub(crate) const FILTERS: &[Builtin] = &[
    builtin("password_hash", "hashtype salt salt_size rounds ident", |call| {
        let scheme = call.string_or("hashtype", "sha512")?;
        let salt = call.optional("salt").map_or_else(
            || new_salt(&scheme, call.size("salt_size")?),
            |salt| Ok(salt.to_string()),
        )?;
        let ident = call.optional("ident").map(ToString::to_string);
        let password = call.text()?;
        let rounds = call.size("rounds")?;
        Ok(hash_password(&password, &scheme, Some(&salt), rounds, ident.as_deref())?.into())
    })
    .volatile(),
    builtin("vault", "secret salt vault_id wrap_object", |call| {
        let salt = call.optional("salt").map(ToString::to_string);
        let id = call.string_or("vault_id", "filter_default")?;
        Ok(VaultKey { id, ..key(call)? }.encrypt(&bytes_of(&call.text()?), salt.as_deref())?.into())
    })
    .volatile(),
    builtin("unvault", "secret vault_id", |call| match vault_text(call.text()?.as_bytes()) {
        Some(vault) => {
            let keyring = Keyring { keys: vec![key(call)?], match_ids: false };
            let decrypted = keyring.decrypt(&vault)?;
            Ok(text_from(&decrypted.plaintext).into())
        }
        None => Ok(call.input.clone()),
    }),
];

fn key(call: &Call<'_>) -> Result<VaultKey> {
    Ok(VaultKey {
        id: DEFAULT_VAULT_ID.into(),
        password: Password::from_file_contents(call.string("secret")?.as_bytes()),
    })
}

/// The scheme's id in a hash, and the length of its salt.
fn scheme_of(name: &str) -> Result<(&'static str, usize)> {
    Ok(match name.trim_end_matches("_crypt") {
        "md5" => ("1", 8),
        "sha256" => ("5", 16),
        "sha512" => ("6", 16),
        "blowfish" | "bcrypt" => ("2b", 22),
        _ => bail!("the hash {name} is not supported; use sha512, sha256, bcrypt or md5"),
    })
}

pub(crate) fn new_salt(scheme: &str, length: Option<usize>) -> Result<String> {
    Random::System.text(length.unwrap_or(scheme_of(scheme)?.1), SALT_CHARACTERS)
}

/// Hashes a password in the format of `crypt(3)`. The salt is random unless one is given.
pub fn hash_password(
    password: &str,
    scheme: &str,
    salt: Option<&str>,
    rounds: Option<usize>,
    ident: Option<&str>,
) -> Result<String> {
    let salt = salt.map_or_else(|| new_salt(scheme, None), |salt| Ok(salt.to_owned()))?;
    ensure!(
        salt.chars().all(|c| SALT_CHARACTERS.contains(c)),
        "a salt may hold only letters, digits, . and /"
    );
    let setup = match (scheme_of(scheme)?.0, rounds) {
        ("2b", Some(21..)) | (_, Some(10_000_001..)) => bail!("rounds is more than the limit"),
        ("2b", _) => format!("${}${:02}${salt}", ident.unwrap_or("2b"), rounds.unwrap_or(12)),
        ("5" | "6", Some(5000)) => format!("${}${salt}", scheme_of(scheme)?.0),
        // These default rounds are those of passlib, which Ansible uses for hashing.
        ("5", _) => format!("$5$rounds={}${salt}", rounds.unwrap_or(535_000)),
        ("6", _) => format!("$6$rounds={}${salt}", rounds.unwrap_or(656_000)),
        (id, _) => format!("${id}${salt}"),
    };
    pwhash::unix::crypt(bytes_of(password), &setup).map_err(|error| anyhow!("{error}"))
}
