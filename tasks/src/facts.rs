//! What kind of machine a host is.

use std::net::IpAddr;

use crate::{Fields, Script};

#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub is_root: bool,
    pub hostname: String,
    /// As `uname -m` prints it.
    pub architecture: String,
    pub kernel: String,
    pub machine_id: Option<String>,
    /// `ID` in os-release.
    pub distribution: String,
    /// `VERSION_ID` in os-release.
    pub distribution_version: String,
    pub family: Option<Family>,
    pub memory_mb: u64,
    pub systemd: bool,
    pub cgroup_v2: bool,
    /// Each address, with the name of its interface if `ip` is there to tell it.
    pub interfaces: Vec<(IpAddr, String)>,
    /// The source address of the default route.
    pub default_address: Option<IpAddr>,
    pub default_address6: Option<IpAddr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Debian,
    RedHat,
}

impl Facts {
    pub fn probe() -> Script {
        Script::new(include_str!("facts.sh"))
    }

    pub fn has_address(&self, address: &IpAddr) -> bool {
        self.interfaces.iter().any(|(known, _)| known == address)
    }

    /// Whether the host has exactly one IPv4 address, apart from loopback.
    pub fn has_one_ipv4_address(&self) -> bool {
        let addresses = self.interfaces.iter().map(|(address, _)| address);
        addresses.filter(|address| address.is_ipv4() && !address.is_loopback()).count() == 1
    }

    pub fn parse(found: &Fields) -> Self {
        let distribution = found.setting("os-release", "ID").unwrap_or_default();
        let similar_distributions = found.setting("os-release", "ID_LIKE").unwrap_or_default();
        let word_after = |field: &str, word: &str| {
            found.words(field).into_iter().skip_while(|found| found != word).nth(1)
        };
        let source_of = |route| word_after(route, "src")?.parse().ok();
        let memory_kb: Option<u64> =
            word_after("meminfo", "MemTotal:").and_then(|n| n.parse().ok());
        Self {
            is_root: found.text("uid") == "0",
            hostname: found.text("hostname"),
            architecture: found.text("architecture"),
            kernel: found.text("kernel"),
            machine_id: found.filled("machine-id"),
            family: Family::of(&distribution)
                .or_else(|| similar_distributions.split(' ').find_map(Family::of)),
            distribution,
            distribution_version: found.setting("os-release", "VERSION_ID").unwrap_or_default(),
            memory_mb: memory_kb.unwrap_or(0) / 1024,
            systemd: found.has("systemd"),
            cgroup_v2: found.has("cgroup-v2"),
            interfaces: found.text("addresses").lines().filter_map(interface).collect(),
            default_address: source_of("default-route"),
            default_address6: source_of("default-route6"),
        }
    }
}

fn interface(line: &str) -> Option<(IpAddr, String)> {
    let (address, name) = line.split_once(' ').unwrap_or((line, ""));
    Some((address.parse().ok()?, name.to_owned()))
}

impl Family {
    fn of(id: &str) -> Option<Self> {
        match id {
            "debian" | "ubuntu" => Some(Self::Debian),
            "rhel" | "centos" | "fedora" | "openEuler" => Some(Self::RedHat),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_a_rocky_host() {
        let facts = Facts::parse(&Fields::from([
            ("uid", "0\n"),
            ("os-release", "ID=\"rocky\"\nID_LIKE=\"rhel centos fedora\"\n"),
            ("meminfo", "MemTotal:        2010204 kB\nMemFree: 1 kB\n"),
            ("addresses", "127.0.0.1 lo\n192.0.2.7 eth0\nfe80::1 eth0\n"),
            ("default-route", "192.0.2.1 via 192.0.2.254 dev eth0 src 192.0.2.7 uid 0\n cache\n"),
        ]));
        assert!(facts.is_root && !facts.systemd);
        assert_eq!((facts.family, facts.memory_mb), (Some(Family::RedHat), 1963));
        assert_eq!(facts.interfaces[1], ("192.0.2.7".parse().unwrap(), "eth0".into()));
        assert_eq!(facts.default_address, "192.0.2.7".parse().ok());
    }

    #[test]
    fn another_family_is_not_guessed() {
        let suse = Fields::from([("os-release", "ID=opensuse-leap\nID_LIKE=\"suse opensuse\"")]);
        assert_eq!(Facts::parse(&suse).family, None);
    }
}
