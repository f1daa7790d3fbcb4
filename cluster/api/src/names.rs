//! Kubernetes's rules for names and labels.

use anyhow::{Result, ensure};

/// Checks the key and value of a label or a taint.
pub fn check_label(key: &str, value: &str) -> Result<()> {
    const RULE: &str = "at most 63 letters, digits and -_., with a letter or digit at each end";
    let (prefix, name) =
        key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    ensure!(
        is_label_name(name) && prefix.is_none_or(is_dns_name),
        "the key '{key}' must be {RULE}, after an optional DNS name and '/'"
    );
    ensure!(
        value.is_empty() || is_label_name(value),
        "the value '{value}' of {key} must be {RULE}"
    );
    Ok(())
}

fn is_label_name(text: &str) -> bool {
    text.len() <= 63 && is_made_of(text, |c| c.is_ascii_alphanumeric(), "-_.")
}

pub fn is_dns_name(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.len() <= 253 && text.split('.').all(|part| is_made_of(part, is_plain, "-"))
}

fn is_made_of(text: &str, is_plain: fn(char) -> bool, also_allowed_inside: &str) -> bool {
    text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|c| is_plain(c) || also_allowed_inside.contains(c))
}
