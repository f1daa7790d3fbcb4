//! Facts that the login and the host's own files give.

use muster_inventory::{Map, Value, map, text_from};

use super::raw::RawFacts;

pub(super) fn user(raw: &RawFacts) -> Map {
    let line = raw.text("user");
    let column = |index| line.split(':').nth(index).unwrap_or_default();
    let id = |key, index| {
        raw.value("/proc/self/status", key)
            .split_whitespace()
            .nth(index)
            .and_then(|id| id.parse::<i64>().ok())
    };
    map! {
        "user_id" => raw.text("login"),
        "user_uid" => column(2).parse::<i64>().ok(),
        "user_gid" => column(3).parse::<i64>().ok(),
        "user_gecos" => column(4),
        "user_dir" => column(5),
        "user_shell" => column(6),
        "real_user_id" => id("Uid", 0),
        "effective_user_id" => id("Uid", 1),
        "real_group_id" => id("Gid", 0),
        "effective_group_id" => id("Gid", 1),
    }
}

pub(super) fn environment(raw: &RawFacts) -> Map {
    let listed = text_from(raw.bytes("env").unwrap_or_default());
    let pairs = listed.split('\0').filter_map(|pair| pair.split_once('='));
    map! { "env" => pairs.map(|(name, value)| (name.into(), value.into())).collect::<Map>() }
}

pub(super) fn capabilities(raw: &RawFacts) -> Map {
    let output = raw.text("capabilities");
    let current = output.lines().find_map(|line| line.strip_prefix("Current:")).map(str::trim);
    let (enforced, capabilities) = match current {
        None => ("N/A", Value::from("N/A")),
        Some("=ep") => ("False", Vec::new().into()),
        Some(text) => {
            let listed = text.split('=').nth(1).unwrap_or_default();
            ("True", listed.split(',').map(str::trim).collect())
        }
    };
    map! { "system_capabilities_enforced" => enforced, "system_capabilities" => capabilities }
}

/// The host's public SSH keys, from the first folder that has any.
pub(super) fn host_keys(raw: &RawFacts) -> Map {
    let keys_in = |folder: &str| {
        let mut facts = Map::new();
        for kind in ["dsa", "rsa", "ecdsa", "ed25519"] {
            let path = format!("{folder}/ssh_host_{kind}_key.pub");
            let mut words = raw.file(&path).split_whitespace();
            if let Some((key_type, key)) = words.next().zip(words.next()) {
                let name = format!("ssh_host_key_{kind}_public");
                facts.extend(map! { &name => key, format!("{name}_keytype") => key_type });
            }
        }
        facts
    };
    let mut by_folder = ["/etc/ssh", "/etc/openssh", "/etc"].into_iter().map(keys_in);
    by_folder.find(|facts| !facts.is_empty()).unwrap_or_default()
}

pub(super) fn dns(raw: &RawFacts) -> Map {
    let mut dns = Map::new();
    for line in raw.file("/etc/resolv.conf").lines() {
        let mut words = line.split_whitespace();
        let (name, value) = match words.next() {
            Some("nameserver") => {
                let earlier = dns.get("nameservers").map_or(&[][..], Value::one_or_many);
                ("nameservers", earlier.iter().cloned().chain(words.map(Value::from)).collect())
            }
            Some("domain") => ("domain", words.next().into()),
            Some(name @ ("search" | "sortlist")) => (name, words.collect()),
            Some("options") => {
                let option = |word: &str| {
                    word.split_once(':').map_or((word.into(), true.into()), |(name, value)| {
                        (name.into(), value.into())
                    })
                };
                ("options", words.map(option).collect::<Map>().into())
            }
            _ => continue,
        };
        dns.insert(name.into(), value);
    }
    map! { "dns" => dns }
}
