//! The `password` lookup, which generates a password once and keeps it in a file on the controller.

use std::fs::{DirBuilder, OpenOptions};
use std::io::{Seek, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use muster_values::Value;
use muster_values::paths::expand_path;
use muster_values::text::{decode, read_limited, read_text};

use super::Term;
use crate::Random;
use crate::call::{Builtin, Call, builtin};
use crate::filters::secrets::{hash_password, mask_plaintext, new_salt, salt_as_used};

pub(crate) const LOOKUPS: &[Builtin] =
    &[builtin("password", "* length chars encrypt ident seed", password).with_side_effects()];

const LOWER: &str = "abcdefghijklmnopqrstuvwxyz";

fn password(call: &Call<'_>) -> Result<Value> {
    let term = Term::of(call, "length chars encrypt ident seed")?;
    let non_empty = |name| term.option(name).filter(|value| value.is_true()).map(Value::to_string);
    let scheme = non_empty("encrypt");
    let given_ident = non_empty("ident");
    let complete_line = |stored: &str| -> Result<String> {
        let password = match stored {
            "" => Random::new(term.option("seed"))
                .text(term.number("length")?.unwrap_or(20).try_into()?, &alphabet(&term))?,
            _ => stored.to_owned(),
        };
        match &scheme {
            Some(scheme) => with_salt_and_ident(password, scheme, given_ident.as_deref()),
            None => Ok(password),
        }
    };
    let path = call.render.scope.controller().playbook_dir().join(expand_path(&term.subject));
    let line = match path == Path::new("/dev/null") {
        true => complete_line("")?,
        false => update(&path, complete_line)
            .with_context(|| format!("cannot keep a password in {}", path.display()))?,
    };
    let (password, rest) = line.rsplit_once(" salt=").unwrap_or((&line, ""));
    mask_plaintext(call, password);
    let (salt, stored_ident) = match rest.split_once(" ident=") {
        Some((salt, ident)) => (salt, Some(ident)),
        None => (rest, None),
    };
    if let Some((given, stored)) = given_ident.as_deref().zip(stored_ident) {
        ensure!(given == stored, "ident is {given}, but {} has {stored}", path.display());
    }
    Ok(Value::from_iter([match scheme {
        Some(scheme) => {
            let salt = salt_as_used(salt, &scheme, call.release())?;
            let ident = stored_ident.or(given_ident.as_deref());
            hash_password(password, &scheme, Some(&salt), None, ident)?
        }
        None => password.to_owned(),
    }]))
}

/// Adds to a password file's line what keeps its hash the same in later runs. As in Ansible, a
/// given `ident` is stored only together with a new salt.
fn with_salt_and_ident(mut line: String, scheme: &str, ident: Option<&str>) -> Result<String> {
    let salt_and_ident = line.rsplit_once(" salt=").map(|(_, rest)| rest);
    let default_ident = (scheme == "bcrypt").then_some("2b");
    let new_ident = match salt_and_ident {
        None => ident.or(default_ident),
        Some(stored) if ident.is_none() && !stored.contains(" ident=") => default_ident,
        Some(_) => None,
    };
    if salt_and_ident.is_none() {
        line += &format!(" salt={}", new_salt(scheme, None)?);
    }
    if let Some(ident) = new_ident {
        line += &format!(" ident={ident}");
    }
    Ok(line)
}

/// Reads the password file, and writes it if `complete_line` adds anything to it. The write
/// holds a file lock, so that two runs do not generate two different passwords.
fn update(path: &Path, complete_line: impl Fn(&str) -> Result<String>) -> Result<String> {
    let existing = if path.exists() { read_text(path)? } else { String::new() };
    if !existing.trim_end().is_empty() && complete_line(existing.trim_end())? == existing.trim_end()
    {
        return Ok(existing.trim_end().to_owned());
    }
    DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(path))?;
    let mut file = OpenOptions::new()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .mode(0o600)
        .open(path)?;
    file.lock()?;
    let stored = decode(&read_limited(&file)?, &path.display().to_string())?;
    let line = complete_line(stored.trim_end())?;
    file.rewind()?;
    writeln!(file, "{line}")?;
    // Truncate the file, because the old content is longer if it was UTF-16.
    file.set_len(line.len() as u64 + 1)?;
    Ok(line)
}

fn alphabet(term: &Term<'_>) -> String {
    let names: Vec<String> = match term.option("chars") {
        Some(Value::List(names)) => names.iter().map(ToString::to_string).collect(),
        Some(text) => {
            let text = text.to_string();
            text.contains(",,")
                .then_some(",")
                .into_iter()
                .chain(text.split(','))
                .map(str::to_owned)
                .collect()
        }
        None => ["ascii_letters", "digits", ".,:-_"].map(String::from).into(),
    };
    let all = names.iter().map(|name| match name.as_str() {
        "ascii_lowercase" => LOWER.to_owned(),
        "ascii_uppercase" => LOWER.to_uppercase(),
        "ascii_letters" => LOWER.to_owned() + &LOWER.to_uppercase(),
        "digits" => "0123456789".into(),
        "hexdigits" => "0123456789abcdefABCDEF".into(),
        "octdigits" => "01234567".into(),
        "punctuation" => ('!'..='~').filter(char::is_ascii_punctuation).collect(),
        literal => literal.into(),
    });
    all.collect::<String>().replace(['"', '\''], "")
}
