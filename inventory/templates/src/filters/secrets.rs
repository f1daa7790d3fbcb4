//! Password hashes, vaults made or opened inside a template, and the masking of secrets.

use anyhow::{Result, anyhow, bail, ensure};
use base64::engine::general_purpose::{GeneralPurpose, NO_PAD};
use base64::{Engine, alphabet};
use muster_values::vault::{DEFAULT_VAULT_ID, Keyring, Password, VaultKey, vault_text};
use muster_values::{Release, Value, bytes_of, text_from};

use crate::Random;
use crate::call::{Builtin, Call, builtin};
use crate::phrase::phrase;

const SALT_CHARACTERS: &str = "./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

/// Ansible cannot use these schemes of passlib's, because they hash a user's name too.
const SCHEMES_WITH_A_USER: [&str; 5] = ["htdigest", "msdcc", "msdcc2", "oracle10", "postgres_md5"];

pub(crate) const FILTERS: &[Builtin] = &[
    builtin("password_hash", "hashtype salt salt_size rounds ident", |call| {
        let scheme = call.string_or("hashtype", "sha512")?;
        let is_refused = call.release().hashes_only_listed_schemes()
            || SCHEMES_WITH_A_USER.contains(&scheme.as_str());
        if is_refused && scheme_of(&scheme).is_err() {
            return Err(phrase!(
                "{scheme} is not in the list of supported passlib algorithms: \
                 md5, blowfish, sha256, sha512"
            ));
        }
        let salt = match call.optional("salt") {
            Some(salt) => salt_as_used(&salt.to_string(), &scheme, call.release())?,
            None => new_salt(&scheme, call.size("salt_size")?)?,
        };
        let ident = call.optional("ident").map(ToString::to_string);
        let password = call.text()?;
        let rounds = call.size("rounds")?;
        Ok(hash_password(&password, &scheme, Some(&salt), rounds, ident.as_deref())?.into())
    })
    .volatile(),
    builtin("vault", "secret salt vault_id wrap_object", |call| {
        let salt = call.optional("salt").map(ToString::to_string);
        let id = call.string_or("vault_id", "filter_default")?;
        mask_plaintext(call, &call.text()?);
        Ok(VaultKey { id, ..key(call)? }.encrypt(&bytes_of(&call.text()?), salt.as_deref())?.into())
    })
    .volatile(),
    builtin("unvault", "secret vault_id", |call| match vault_text(call.text()?.as_bytes()) {
        Some(vault) => {
            let keyring = Keyring { keys: vec![key(call)?], match_ids: false };
            let plaintext = text_from(&keyring.decrypt(&vault)?.plaintext);
            mask_plaintext(call, &plaintext);
            Ok(plaintext.into())
        }
        None => Ok(call.input.clone()),
    }),
    builtin("register_secret", "* validation_action", register_secret).since(Release::V2_22),
    builtin("mask_secrets", "mask_placeholder", |call| {
        let placeholder = call.string_or("mask_placeholder", muster_values::secrets::REDACTED)?;
        Ok(call.render.scope.controller().vault().masked(&call.text()?, &placeholder).into())
    })
    .volatile()
    .since(Release::V2_22),
];

fn register_secret(call: &Call<'_>) -> Result<Value> {
    const PROBLEM: &str = "a secret must be text, and not blank";
    let controller = call.render.scope.controller();
    match call.input.as_str().map(str::trim).filter(|secret| !secret.is_empty()) {
        Some(secret) => controller.vault().mask_in_output(secret),
        None => match call.string_or("validation_action", "error")?.as_str() {
            "error" => bail!(PROBLEM),
            "warn" => controller.warn(&format!("register_secret: {PROBLEM}")),
            _ => {}
        },
    }
    Ok(call.input.clone())
}

pub(crate) fn mask_plaintext(call: &Call<'_>, plaintext: &str) {
    if call.release().masks_looked_up_secrets() {
        call.render.scope.controller().vault().mask_in_output(plaintext);
    }
}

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

/// The salt that a hash gets when a playbook gives `salt`. Newer releases pass it to libxcrypt as
/// random bytes, which that encodes. The result must be the same, or every run would change a
/// password that Ansible has set.
pub fn salt_as_used(salt: &str, scheme: &str, release: Release) -> Result<String> {
    if !release.encodes_given_salts() {
        return Ok(salt.into());
    }
    let (id, max_length) = scheme_of(scheme)?;
    ensure_valid_salt(salt)?;
    ensure!(salt.len() <= max_length, "a salt for {scheme} has at most {max_length} characters");
    if id == "2b" {
        ensure!(salt.len() == max_length, "a salt for {scheme} has {max_length} characters");
        return Ok(GeneralPurpose::new(&alphabet::BCRYPT, NO_PAD).encode(&salt.as_bytes()[..16]));
    }
    // libxcrypt encodes three bytes at a time, and only while a further byte follows them.
    let groups = salt.as_bytes()[..salt.len().saturating_sub(1)].as_chunks::<3>().0;
    let encode = |&[low, middle, high]: &[u8; 3]| {
        let bits = u32::from_le_bytes([low, middle, high, 0]) as usize;
        [0, 6, 12, 18].map(|shift| char::from(SALT_CHARACTERS.as_bytes()[bits >> shift & 63]))
    };
    Ok(groups.iter().flat_map(encode).take(max_length).collect())
}

fn ensure_valid_salt(salt: &str) -> Result<()> {
    ensure!(
        salt.chars().all(|c| SALT_CHARACTERS.contains(c)),
        "a salt may hold only letters, digits, . and /"
    );
    Ok(())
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
    ensure_valid_salt(&salt)?;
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
