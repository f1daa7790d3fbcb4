//! `NO_PROXY`, read as Go's `httpproxy` reads it for kubectl.

use std::net::IpAddr;

use ipnet::IpNet;
use url::{Host, Url};

/// Whether connections to `server` bypass the environment's proxy. Loopback addresses always do.
pub fn is_exempt(server: &Url, no_proxy: &str) -> bool {
    let address = match server.host() {
        Some(Host::Ipv4(address)) => Some(IpAddr::V4(address)),
        Some(Host::Ipv6(address)) => Some(address.to_canonical()),
        _ => None,
    };
    let name = server.host_str().unwrap_or_default();
    if name == "localhost" || address.is_some_and(|address| address.is_loopback()) {
        return true;
    }
    let server_port = server.port_or_known_default().unwrap_or_default().to_string();
    let covers = |entry: &str| {
        if entry == "*" {
            return true;
        }
        if let Ok(network) = entry.parse::<IpNet>() {
            return address.is_some_and(|address| network.contains(&address));
        }
        let (host, port) = split_port(entry);
        let is_host = match host.parse::<IpAddr>() {
            Ok(listed) => address == Some(listed.to_canonical()),
            Err(_) => address.is_none() && is_in_domain(name, host),
        };
        is_host && (port.is_empty() || port == server_port)
    };
    no_proxy.to_lowercase().split(',').map(str::trim).any(covers)
}

/// Splits an entry into its host and its port, which is empty if there is none. An IPv6 address can
/// have a port only if it is in brackets.
fn split_port(entry: &str) -> (&str, &str) {
    if let Some(parts) = entry.strip_prefix('[').and_then(|rest| rest.split_once("]:")) {
        return parts;
    }
    entry.split_once(':').filter(|(_, port)| !port.contains(':')).unwrap_or((entry, ""))
}

/// Whether `name` matches `domain`. `example.com` matches that name and its subdomains.
/// `.example.com` and `*.example.com` match only the subdomains.
fn is_in_domain(name: &str, domain: &str) -> bool {
    match domain.strip_prefix("*.").or(domain.strip_prefix('.')) {
        Some(parent) => name.ends_with(&format!(".{parent}")),
        None => !domain.is_empty() && (name == domain || name.ends_with(&format!(".{domain}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_entry_covers_what_it_does_for_kubectl() {
        for (server, no_proxy, expected) in [
            ("10.1.2.3:6443", "", false),
            ("10.1.2.3:6443", "example.com, 10.0.0.0/8", true),
            ("10.1.2.3:6443", "10.1.2.200/24", true),
            ("10.1.2.3:6443", "10.1.3.0/24,nonsense/99,,:", false),
            ("10.1.2.3:6443", "10.1.2.3", true),
            ("10.1.2.3:6443", "10.1.2.3:6443", true),
            ("10.1.2.3:6443", "10.1.2.3:443", false),
            ("10.1.2.3:6443", ".2.3", false),
            ("10.1.2.3:6443", "a,*", true),
            ("[fd00::5]:6443", "fd00::/64", true),
            ("[fd00::5]:6443", "FD00:0::5", true),
            ("[fd00::5]:6443", "[fd00::5]:6443", true),
            ("[fd00::5]:6443", "[fd00::5]:1,10.0.0.0/8", false),
            ("api.example.com", "10.0.0.0/0", false),
            ("API.example.com", "Example.COM", true),
            ("api.example.com", "api.example.com:443", true),
            ("api.example.com", "example.com:6443", false),
            ("api.example.com", ".example.com", true),
            ("api.example.com", "*.example.com", true),
            ("example.com", ".example.com,*.example.com", false),
            ("api.example.com", "ample.com", false),
            ("localhost:6443", "", true),
            ("127.0.0.9:6443", "", true),
            ("[::1]:6443", "", true),
        ] {
            let url = format!("https://{server}").parse().unwrap();
            assert_eq!(is_exempt(&url, no_proxy), expected, "{server} with '{no_proxy}'");
        }
    }
}
