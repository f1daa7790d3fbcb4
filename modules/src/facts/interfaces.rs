//! Facts about the network.

use ipnet::IpNet;
use muster_inventory::{Map, Value, map};

use super::found::Found;

struct Address {
    interface: String,
    net: IpNet,
    facts: Map,
}

fn after<'a>(line: &'a str, word: &str) -> Option<&'a str> {
    line.split_whitespace().skip_while(|own| *own != word).nth(1)
}

impl Address {
    /// From a line of `ip -o address`.
    fn read(line: &str) -> Option<Self> {
        let text = after(line, "inet").or(after(line, "inet6"))?;
        let net: IpNet =
            text.parse().ok().or_else(|| text.parse::<std::net::IpAddr>().ok().map(IpNet::from))?;
        let mut facts =
            map! { "address" => net.addr().to_string(), "prefix" => net.prefix_len().to_string() };
        facts.extend(match net {
            IpNet::V4(net) => map! { "broadcast" => after(line, "brd").unwrap_or_default(), "netmask" => net.netmask().to_string(), "network" => net.network().to_string() },
            IpNet::V6(_) => map! { "scope" => after(line, "scope") },
        });
        Some(Self {
            interface: line.split_whitespace().nth(1)?.split('@').next()?.into(),
            net,
            facts,
        })
    }

    fn is_v4(&self) -> bool {
        matches!(self.net, IpNet::V4(_))
    }
}

pub(super) fn network(found: &Found) -> Map {
    let addresses: Vec<_> = found.text("addresses").lines().filter_map(Address::read).collect();
    let names: Vec<_> = found.names("/sys/class/net/", "/mtu").collect();
    let mut facts: Map = names
        .iter()
        .map(|name| ((*name).into(), interface(found, name, &addresses).into()))
        .collect();
    for version in [4, 6] {
        let outward = addresses
            .iter()
            .filter(|own| own.is_v4() == (version == 4) && !own.net.addr().is_loopback());
        facts.insert(
            format!("all_ipv{version}_addresses").into(),
            outward.map(|own| own.net.addr().to_string()).collect(),
        );
        facts.insert(
            format!("default_ipv{version}").into(),
            default(found, &found.text(&format!("route{version}")), &addresses).into(),
        );
    }
    facts.insert("interfaces".into(), Value::from_iter(names));
    facts
}

fn interface(found: &Found, name: &str, addresses: &[Address]) -> Map {
    let path = |file: &str| format!("/sys/class/net/{name}/{file}");
    let read = |file| found.file(&path(file));
    let kind = match (found.value(&path("uevent"), "DEVTYPE"), read("type")) {
        ("bridge", _) => "bridge",
        ("bond", _) => "bonding",
        (_, "1") => "ether",
        (_, "32") => "infiniband",
        (_, "512") => "ppp",
        (_, "772") => "loopback",
        (_, "65534") => "tunnel",
        _ => "unknown",
    };
    let is_promiscuous = u32::from_str_radix(read("flags").trim_start_matches("0x"), 16)
        .is_ok_and(|flags| flags & 0x100 != 0);
    let mut all = map! { "device" => name, "type" => kind, "mtu" => read("mtu").parse::<i64>().ok(), "active" => read("operstate") != "down", "promisc" => is_promiscuous };
    all.extend(
        Some(read("address"))
            .filter(|mac| !["", "00:00:00:00:00:00"].contains(mac))
            .map(|mac| ("macaddress".into(), mac.into())),
    );
    all.extend(read("speed").parse::<i64>().ok().map(|speed| ("speed".into(), speed.into())));
    let own = |is_v4: bool| {
        addresses
            .iter()
            .filter(move |own| own.interface == name && own.is_v4() == is_v4)
            .map(|own| Value::from(own.facts.clone()))
    };
    all.extend(own(true).next().map(|first| ("ipv4".into(), first)));
    let lists = [
        ("ipv4_secondaries", own(true).skip(1).collect::<Value>()),
        ("ipv6", own(false).collect()),
    ];
    all.extend(
        lists
            .into_iter()
            .filter(|(_, list)| list.is_true())
            .map(|(name, list)| (name.into(), list)),
    );
    all
}

fn default(found: &Found, route: &str, addresses: &[Address]) -> Map {
    let (Some(name), Some(source)) = (after(route, "dev"), after(route, "src")) else {
        return Map::new();
    };
    let mut all = map! { "interface" => name, "address" => source };
    all.extend(after(route, "via").map(|gateway| ("gateway".into(), gateway.into())));
    if let Some(address) = addresses.iter().find(|own| own.net.addr().to_string() == source) {
        all.extend(address.facts.clone());
        all.extend(
            interface(found, name, &[])
                .into_iter()
                .filter(|(key, _)| matches!(key.as_str(), Some("macaddress" | "mtu" | "type"))),
        );
        all.extend(address.is_v4().then(|| ("alias".into(), name.into())));
    }
    all
}
