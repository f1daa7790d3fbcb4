//! Which algorithms are offered.

use anyhow::{Result, ensure};
use russh::keys::Algorithm;
use russh::{Preferred, cipher, kex, mac};

use super::known_hosts::{matches_list, matches_wildcards};

#[derive(Clone)]
pub struct Algorithms(Preferred);

impl Algorithms {
    /// `option` gives the value of an OpenSSH option.
    pub fn choose(option: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let mut offer = Preferred::default();
        // OpenSSH spends a fifth of a second on each sntrup761 exchange, so it goes last.
        offer.kex.to_mut().sort_by_key(|name| name.as_ref().starts_with("sntrup"));
        // AES-256-GCM goes first, since it is the fastest with the processor's AES instructions.
        offer.cipher.to_mut().sort_by_key(|name| *name != cipher::AES_256_GCM);

        if let Some(list) = option("KexAlgorithms") {
            let is_flag = |name: &kex::Name| {
                name.as_ref().starts_with("ext-info") || name.as_ref().starts_with("kex-strict")
            };
            let (flags, methods): (Vec<_>, Vec<_>) = offer.kex.iter().copied().partition(is_flag);
            let methods = apply(&list, &methods, |name| {
                kex::Name::try_from(name).ok().filter(|_| name != "none")
            })?;
            offer.kex = [methods, flags].concat().into();
        }
        if let Some(list) = option("Ciphers") {
            let parse = |name: &str| {
                cipher::Name::try_from(name).ok().filter(|_| !matches!(name, "none" | "clear"))
            };
            offer.cipher = apply(&list, &offer.cipher, parse)?.into();
        }
        if let Some(list) = option("MACs") {
            offer.mac = apply(&list, &offer.mac, |name| {
                mac::Name::try_from(name).ok().filter(|_| name != "none")
            })?
            .into();
        }
        if let Some(list) = option("HostKeyAlgorithms") {
            offer.key = apply(&list, &offer.key, |name| {
                Algorithm::new(name.trim_end_matches("-cert-v01@openssh.com"))
                    .ok()
                    .filter(|kind| !matches!(kind, Algorithm::Other(_)))
            })?
            .into();
        }
        Ok(Self(offer))
    }

    /// Puts the recorded kinds of host key first. Otherwise a known host could look unknown.
    pub fn preferring(&self, recorded: &[Algorithm], has_authority: bool) -> Preferred {
        let mut offer = self.0.clone();
        offer.key.to_mut().sort_by_key(|offered| {
            !recorded.iter().any(|known| {
                known == offered || (known.clone().is_rsa() && offered.clone().is_rsa())
            })
        });
        if has_authority {
            offer.host_key_certificates = offer.key.clone();
        }
        offer
    }
}

/// Whether `list` still allows an algorithm that is on by default.
pub fn allows(list: &str, algorithm: &Algorithm) -> bool {
    match list.strip_prefix('-') {
        Some(removed) => !matches_list(removed, algorithm.as_str()),
        None => list.starts_with(['+', '^']) || matches_list(list, algorithm.as_str()),
    }
}

/// Applies an OpenSSH algorithm list to `defaults`: `+` appends, `-` removes, `^` prepends, and
/// anything else replaces.
fn apply<T: Clone + AsRef<str>>(
    list: &str,
    defaults: &[T],
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Vec<T>> {
    let names = || list.trim_start_matches(['+', '-', '^']).split(',');
    let named: Vec<_> = names().filter_map(parse).collect();
    let chosen = match list.chars().next() {
        Some('+') => [defaults, &named].concat(),
        Some('^') => [&named, defaults].concat(),
        Some('-') => {
            let kept =
                |default: &&T| !names().any(|name| matches_wildcards(name, default.as_ref()));
            defaults.iter().filter(kept).cloned().collect()
        }
        _ => named,
    };
    ensure!(!chosen.is_empty(), "none of the algorithms '{list}' is supported");
    Ok(chosen)
}
