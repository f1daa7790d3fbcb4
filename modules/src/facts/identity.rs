//! Facts that the login and the host's own files give.

use muster_inventory::{Map, Value, map, text_from};

use super::found::Found;

pub(super) fn user(found: &Found) -> Map {
    let line = found.text("user");
    let column = |index| line.split(':').nth(index).unwrap_or_default();
    let id = |key, index| {
        found
            .value("/proc/self/status", key)
            .split_whitespace()
            .nth(index)
            .and_then(|id| id.parse::<i64>().ok())
    };
    map! {
        "user_id" => column(0),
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

pub(super) fn environment(found: &Found) -> Map {
    let listed = text_from(found.bytes("env").unwrap_or_default());
    map! { "env" => listed.split('\0').filter_map(|pair| pair.split_once('=')).map(|(name, value)| (name.into(), value.into())).collect::<Map>() }
}

pub(super) fn host_keys(found: &Found) -> Map {
    let facts = found.names("/etc/ssh/ssh_host_", "_key.pub").flat_map(|kind| {
        let mut words = found.file(&format!("/etc/ssh/ssh_host_{kind}_key.pub")).split_whitespace();
        map! { format!("ssh_host_key_{kind}_public_keytype") => words.next(), format!("ssh_host_key_{kind}_public") => words.next() }
    });
    facts.collect()
}

pub(super) fn dns(found: &Found) -> Map {
    let mut dns = Map::new();
    for line in found.file("/etc/resolv.conf").lines() {
        let mut words = line.split_whitespace();
        let (name, value) = match words.next() {
            Some("nameserver") => (
                "nameservers",
                dns.get("nameservers")
                    .map_or(&[][..], Value::one_or_many)
                    .iter()
                    .cloned()
                    .chain(words.map(Value::from))
                    .collect(),
            ),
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

pub(super) fn local(found: &Found) -> Map {
    let read = |bytes: &[u8]| {
        let json = serde_json::from_slice(bytes).ok().map(Value::from_json);
        json.or_else(|| sections(&text_from(bytes)))
            .unwrap_or_else(|| "error loading facts as JSON or ini - please check content".into())
    };
    map! { "local" => found.under("local ").map(|(name, bytes)| (name.trim_end_matches(".fact").into(), read(bytes))).collect::<Map>() }
}

fn sections(text: &str) -> Option<Value> {
    let mut all: Vec<(&str, Map)> = Vec::new();
    for line in
        text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with(['#', ';']))
    {
        match line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            Some(name) => all.push((name, Map::new())),
            None => all.last_mut()?.1.extend([line
                .split_once(['=', ':'])
                .map(|(key, value)| (key.trim().to_lowercase().into(), value.trim().into()))?]),
        }
    }
    Some(
        all.into_iter()
            .map(|(name, settings)| (name.into(), settings.into()))
            .collect::<Map>()
            .into(),
    )
}
