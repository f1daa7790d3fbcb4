//! Fuzz targets.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result};
use muster_values::paths::expand_with;
use muster_values::regex::{self, Flags};
use muster_values::secrets::{mask, mask_assignments};
use muster_values::text::decode;
use muster_values::vault::{Keyring, Password, vault_text};
use muster_values::yaml::{YamlStyle, parse_yaml, to_yaml};
use muster_values::{KeyValues, Map, duration};

use crate::{Config, Format, Inventory, Loader, Report, Variables};

/// Writes a file in the working folder and returns its path.
pub fn write_file(name: &str, bytes: &[u8]) -> Result<PathBuf> {
    std::fs::write(name, bytes)?;
    Ok(name.into())
}

fn loader() -> Result<Arc<Loader>> {
    Loader::new(&Config::default(), Keyring::default())
}

/// The variables of a small, fixed inventory.
pub fn variables() -> Result<&'static Variables> {
    static SMALL: LazyLock<Option<Variables>> = LazyLock::new(|| {
        let text = "[web]\nweb[1:3] n=5 l=[1,2] m=\"{'k': 'é'}\"\n\
            [db]\ndb.example:2222\n[prod:children]\nweb\ndb\n";
        let sources = [write_file("small.ini", text.as_bytes()).ok()?.display().to_string()];
        Variables::new(Inventory::load(loader().ok()?, &sources, None).ok()?, Map::new()).ok()
    });
    Ok(SMALL.as_ref().unwrap_or_else(|| std::process::abort()))
}

/// Fuzzes the reading of an inventory file: encodings, format detection, host ranges, addresses and
/// Python literals.
pub fn inventory(name: &str, bytes: &[u8]) -> Result<()> {
    let inventory =
        Inventory::load(loader()?, &[write_file(name, bytes)?.display().to_string()], None)?;
    Report::new(&inventory, &Map::new(), false).list(None, Format::Json).map(drop)
}

pub fn yaml(bytes: &[u8]) -> Result<()> {
    let value = parse_yaml(&decode(bytes, "it")?, "it")?.value;
    parse_yaml(&to_yaml(&value, YamlStyle::default())?, "it").ok();
    inventory("hosts.yml", bytes)
}

pub fn pattern(text: &str) -> Result<()> {
    Inventory::split_address(text);
    variables()?.inventory().select(text, None).ok();
    Inventory::load(loader()?, &[format!("{},", text.replace(['/', '$', '~'], ""))], None).map(drop)
}

/// Fuzzes `ansible.cfg`, `key=value` words, durations, secret masking, password files and vault
/// envelopes.
pub fn settings(bytes: &[u8]) -> Result<()> {
    Password::from_file_contents(bytes).to_text().ok();
    let text = String::from_utf8_lossy(bytes);
    KeyValues::parse(&text, |_| true).ok();
    KeyValues::dictionary(&text);
    duration(&text).ok();
    mask(&mut text.to_string(), text.lines().take(2));
    mask_assignments(&mut text.to_string());
    expand_with(&text, |_| Some("x".into()));
    vault_text(bytes).map(|vault| Keyring::default().decrypt(&vault));
    Loader::new(&Config::from_file(&write_file("ansible.cfg", bytes)?)?, Keyring::default())
        .map(drop)
}

/// Fuzzes the rewriting of Jinja templates, and the parsers inside filters and tests.
pub fn template(text: &str) -> Result<()> {
    variables()?.host("web1")?.template(&text.into()).map(drop)
}

/// Fuzzes regular expressions. The lines of `text` are a pattern, a replacement and the text to
/// search.
pub fn regex(text: &str) -> Result<()> {
    let (pattern, rest) = text.split_once('\n').context("no replacement")?;
    let (replacement, subject) = rest.split_once('\n').unwrap_or((rest, "a1 b22\né"));
    regex::wildcard(pattern).ok();
    let compiled = regex::compile(
        pattern,
        Flags { ignore_case: false, multiline: text.len().is_multiple_of(2) },
    )?;
    regex::substitute(&compiled, subject, replacement, usize::MAX).map(drop)
}
