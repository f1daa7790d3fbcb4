//! Facts about the network.

use std::collections::HashMap;
use std::net::IpAddr;

use indexmap::{IndexMap, IndexSet};
use ipnet::IpNet;
use muster_inventory::{Map, Value, map};

use super::raw::{RawFacts, values_in};
use crate::files::base_name;

struct Address<'a> {
    device: &'a str,
    /// The device's name, or an alias such as `eth0:1`.
    label: &'a str,
    ip: IpAddr,
    is_secondary: bool,
    facts: Map,
}

fn word_after<'a>(line: &'a str, word: &str) -> Option<&'a str> {
    line.split_whitespace().skip_while(|current| *current != word).nth(1)
}

impl<'a> Address<'a> {
    /// Parses a line of `ip -o address`.
    fn parse(line: &'a str) -> Option<Self> {
        let line = line.split('\\').next()?;
        let words: Vec<_> = line.split_whitespace().collect();
        let [_, device, "inet" | "inet6", text, rest @ ..] = &words[..] else { return None };
        let net: IpNet =
            text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from))?;
        let mut facts = map! { "address" => text.split('/').next() };
        match net {
            IpNet::V4(net) => facts.extend(map! {
                // Ansible sees a broadcast address only if it comes straight after the address.
                "broadcast" => if let ["brd", broadcast, ..] = rest { *broadcast } else { "" },
                "netmask" => net.netmask().to_string(),
                "network" => net.network().to_string(),
                "prefix" => net.prefix_len().to_string(),
            }),
            IpNet::V6(_) => facts.extend(map! {
                "prefix" => word_after(line, "peer").unwrap_or(text).split('/').nth(1),
                "scope" => word_after(line, "scope"),
            }),
        }
        let device = device.split('@').next()?;
        let label = if net.addr().is_ipv4() { *rest.last()? } else { device };
        let is_secondary = rest.contains(&"secondary") || rest.contains(&"temporary");
        Some(Self { device, label, ip: net.addr(), is_secondary, facts })
    }
}

/// The network facts. A host without `ip` has none of them.
pub(super) fn network(raw: &RawFacts) -> Map {
    if !raw.has_program("ip") {
        return Map::new();
    }
    let mut interfaces = IndexMap::<String, Map>::new();
    let listed = raw.text("addresses");
    let mut by_device = HashMap::<&str, Vec<Address<'_>>>::new();
    for address in listed.lines().filter_map(Address::parse) {
        by_device.entry(address.device).or_default().push(address);
    }
    let mut addresses = Vec::new();
    for name in raw.words("folder /sys/class/net") {
        // The folder also holds files, such as `bonding_masters`.
        if raw.content(&format!("/sys/class/net/{name}/mtu")).is_none() {
            continue;
        }
        interfaces.insert(name.clone(), interface(raw, &name));
        let mut of_device = by_device.remove(name.as_str()).unwrap_or_default();
        of_device.sort_by_key(|address| address.is_secondary);
        for address in of_device {
            add_address(&mut interfaces, &address);
            addresses.push(address);
        }
    }
    let non_loopback = |is_v4: bool| -> Value {
        let all = addresses
            .iter()
            .filter(|address| address.ip.is_ipv4() == is_v4 && !address.ip.is_loopback());
        all.map(|address| address.facts.get("address")).collect()
    };
    let mut facts = map! {
        "interfaces" => interfaces.keys().collect::<Value>(),
        "default_ipv4" => default_route_facts(raw, &raw.text("route4"), &addresses, &interfaces),
        "default_ipv6" => default_route_facts(raw, &raw.text("route6"), &addresses, &interfaces),
        "all_ipv4_addresses" => non_loopback(true),
        "all_ipv6_addresses" => non_loopback(false),
        "locally_reachable_ips" => locally_reachable(&raw.text("local_routes")),
    };
    for (name, interface) in interfaces {
        facts.entry(name.into()).or_insert(interface.into());
    }
    facts
}

/// Adds an address to its interface. An alias counts as an interface of its own, which has only its
/// address.
fn add_address(interfaces: &mut IndexMap<String, Map>, address: &Address<'_>) {
    let append = |interface: &mut Map, key: &str| {
        let list = interface.entry(key.into()).or_insert(Value::Null);
        *list = list.one_or_many().iter().cloned().chain([address.facts.clone().into()]).collect();
    };
    let is_alias = address.label != address.device;
    let owner = interfaces.entry(address.label.replace(':', "_")).or_default();
    if is_alias {
        owner.clear();
    }
    if address.ip.is_ipv6() {
        append(owner, "ipv6");
    } else if address.is_secondary || owner.contains_key("ipv4") {
        append(owner, "ipv4_secondaries");
    } else {
        owner.insert("ipv4".into(), address.facts.clone().into());
    }
    if is_alias && address.is_secondary {
        append(interfaces.entry(address.device.into()).or_default(), "ipv4_secondaries");
    }
}

fn interface(raw: &RawFacts, name: &str) -> Map {
    let path = |file: &str| format!("/sys/class/net/{name}/{file}");
    let read = |file: &str| raw.file(&path(file));
    let first_word = |file: &str| read(file).split(' ').next();
    let kind = match read("type") {
        "1" => "ether",
        "32" => "infiniband",
        "512" => "ppp",
        "772" => "loopback",
        "65534" => "tunnel",
        _ => "unknown",
    };
    let flags = u32::from_str_radix(read("flags").trim_start_matches("0x"), 16).unwrap_or(0);
    let mut facts = map! {
        "device" => name,
        "type" => kind,
        "mtu" => read("mtu").parse::<i64>().ok(),
        "active" => read("operstate") != "down",
        "promisc" => flags & 0x100 != 0,
    };
    let optional = map! {
        "macaddress" => raw.content(&path("address")).filter(|mac| *mac != "00:00:00:00:00:00"),
        "perm_macaddress" => raw.content(&path("bonding_slave/perm_hwaddr")),
        "speed" => read("speed").parse::<i64>().ok(),
        "module" => raw.link_target(&path("device/driver/module")).map(base_name),
        "pciid" => raw.link_target(&path("device")).map(base_name),
    };
    facts.extend(optional.into_iter().filter(|(_, value)| !value.is_null()));
    if let Some(id) = raw.content(&path("bridge/bridge_id")) {
        facts.extend(map! {
            "type" => "bridge",
            "id" => id,
            "stp" => read("bridge/stp_state") == "1",
            "interfaces" => Value::from_iter(raw.words(&format!("folder {}", path("brif")))),
        });
    }
    if !read("bonding/mode").is_empty() {
        facts.extend(map! {
            "type" => "bonding",
            "slaves" => read("bonding/slaves").split_whitespace().collect::<Value>(),
            "mode" => first_word("bonding/mode"),
            "miimon" => first_word("bonding/miimon"),
            "lacp_rate" => first_word("bonding/lacp_rate"),
        });
    }
    if let Some(primary) = raw.content(&path("bonding/primary")) {
        let all_are_active = read("bonding/all_slaves_active") == "1";
        facts.extend(map! { "primary" => primary, "all_slaves_active" => all_are_active });
    }
    facts.extend(from_ethtool(raw, name));
    facts
}

fn from_ethtool(raw: &RawFacts, name: &str) -> Map {
    let mut facts = Map::new();
    if let Some(output) = raw.filled(&format!("features {name}")) {
        let features = output
            .lines()
            .filter_map(|line| line.split_once(": "))
            .map(|(key, state)| (key.trim().replace('-', "_").into(), state.trim().into()));
        facts.insert("features".into(), features.collect::<Map>().into());
    }
    if let Some(output) = raw.filled(&format!("timestamping {name}")) {
        let constants = |prefix: &str| -> Value {
            let words = output.split(|c: char| !c.is_alphanumeric() && c != '_');
            words.filter_map(|word| word.strip_prefix(prefix)).map(str::to_lowercase).collect()
        };
        facts.insert("timestamping".into(), constants("SOF_TIMESTAMPING_"));
        facts.insert("hw_timestamp_filters".into(), constants("HWTSTAMP_FILTER_"));
        let clock =
            values_in(&output, "PTP Hardware Clock").find_map(|text| text.parse::<u32>().ok());
        facts.extend(clock.map(|index| ("phc_index".into(), index.into())));
    }
    facts
}

/// The facts of `default_ipv4` or `default_ipv6`. They come from the route to a distant address,
/// and from the source address of that route.
fn default_route_facts(
    raw: &RawFacts,
    route: &str,
    addresses: &[Address<'_>],
    interfaces: &IndexMap<String, Map>,
) -> Map {
    let route = route.lines().next().unwrap_or_default();
    let mut facts = Map::new();
    // A usable route starts with an address. Any other starts with a word such as `unreachable`.
    if route.split(' ').next().is_none_or(|first| first.parse::<IpAddr>().is_err()) {
        return facts;
    }
    for (name, word) in [("gateway", "via"), ("interface", "dev"), ("address", "src")] {
        facts.extend(word_after(route, word).map(|value| (name.into(), value.into())));
    }
    let source = word_after(route, "src").and_then(|text| text.parse().ok());
    if let Some(address) = addresses.iter().rfind(|candidate| Some(candidate.ip) == source) {
        let of_device = |key: &str| interfaces.get(address.device)?.get(key);
        facts.extend(address.facts.clone());
        facts.extend(map! {
            "macaddress" => raw.file(&format!("/sys/class/net/{}/address", address.device)),
            "mtu" => of_device("mtu"),
            "type" => of_device("type"),
        });
        facts.extend(address.ip.is_ipv4().then(|| ("alias".into(), address.label.into())));
    }
    facts
}

fn locally_reachable(routes: &str) -> Map {
    let all: IndexSet<_> =
        routes.lines().filter_map(|line| line.strip_prefix("local ")?.split(' ').next()).collect();
    let of_version = |is_v6: bool| -> Value {
        all.iter().copied().filter(|address| address.contains(':') == is_v6).collect()
    };
    map! { "ipv4" => of_version(false), "ipv6" => of_version(true) }
}
