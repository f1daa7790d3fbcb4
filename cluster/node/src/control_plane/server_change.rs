//! A change of the API servers, as it applies to what lists them.

use std::net::{IpAddr, SocketAddr};

use serde::{Deserialize, Serialize};
use url::Url;

/// A control-plane host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Server {
    /// Its name in the inventory, or else its Node's.
    pub host: String,
    pub node: String,
    /// The first is the one at which other hosts reach it. Behind NAT, its own is the last.
    pub addresses: Vec<IpAddr>,
}

impl Server {
    pub fn names(&self) -> Vec<String> {
        let addresses = self.addresses.iter().map(IpAddr::to_string);
        addresses.chain([self.host.clone(), self.node.clone()]).collect()
    }

    pub fn is_called(&self, name: &str) -> bool {
        let name = name.trim_matches(['[', ']']);
        match name.parse() {
            Ok(address) => self.addresses.contains(&address),
            Err(_) => name == self.host || name == self.node,
        }
    }

    pub fn is_at(&self, url: &Url) -> bool {
        url.host_str().is_some_and(|host| self.is_called(host))
    }

    pub fn own_address(&self) -> Option<IpAddr> {
        self.addresses.last().copied()
    }

    pub fn socket(&self, port: u16) -> Option<SocketAddr> {
        Some(SocketAddr::new(*self.addresses.first()?, port))
    }
}

#[derive(Clone, Default)]
pub struct ServerChange {
    pub added: Vec<Server>,
    pub removed: Vec<Server>,
    /// The servers that stay. The first takes the place of a removed one where only one is named.
    pub kept: Vec<Server>,
    pub port: u16,
    /// A name or address that stays in use although a removed server had it.
    pub kept_endpoint: Option<String>,
}

impl ServerChange {
    pub fn remaining(&self) -> impl Iterator<Item = &Server> {
        self.kept.iter().chain(&self.added)
    }

    pub fn is_known(&self, name: &str) -> bool {
        self.remaining().chain(&self.removed).any(|server| server.is_called(name))
    }

    /// Whether no API server has this name or address after the change, and one did before.
    pub fn is_gone(&self, name: &str) -> bool {
        self.removed.iter().any(|server| server.is_called(name))
            && !self.remaining().any(|server| server.is_called(name))
    }

    /// Whether a client of `url` is left without a server.
    pub fn cuts_off(&self, url: &Url) -> bool {
        url.host_str().is_some_and(|host| self.is_lost(host))
    }

    /// Whether this name or address is gone, and is not the endpoint that stays in use.
    pub fn is_lost(&self, name: &str) -> bool {
        self.is_gone(name) && self.kept_endpoint.as_deref() != Some(name)
    }

    /// The server that clients of a removed one are to use.
    pub fn successor(&self) -> Option<SocketAddr> {
        self.remaining().find_map(|server| server.socket(self.port))
    }

    pub fn successor_url(&self) -> Option<Url> {
        format!("https://{}", self.successor()?).parse().ok()
    }

    /// Whether a list of a certificate's names is meant to have every server in it.
    pub fn lists_servers(&self, names: &[String]) -> bool {
        names.iter().any(|name| self.is_known(name))
    }

    /// A certificate's names after the change.
    pub fn certificate_names(&self, names: &[String], adds_servers: bool) -> Vec<String> {
        let mut new: Vec<_> = names.iter().filter(|name| !self.is_lost(name)).cloned().collect();
        for name in self.added.iter().filter(|_| adds_servers).flat_map(Server::names) {
            if !new.contains(&name) && can_be_in_certificate(&name) {
                new.push(name);
            }
        }
        new
    }

    /// A kubeconfig's text, with the successor in place of each server that is gone.
    pub fn kubeconfig(&self, text: &str) -> String {
        let edit = |line: &str| match (line.split_once("server:"), self.successor()) {
            (Some((indent, _)), Some(successor))
                if kubeconfig_server(line).is_some_and(|url| self.cuts_off(&url)) =>
            {
                format!("{indent}server: https://{successor}\n")
            }
            _ => line.to_owned(),
        };
        text.split_inclusive('\n').map(edit).collect()
    }

    /// A change for tests: cp1 at 10.0.0.1 goes, cp2 stays, and cp3 comes.
    #[cfg(any(test, fuzzing))]
    pub fn example() -> Self {
        let server = |number| Server {
            host: format!("cp{number}"),
            node: format!("cp{number}"),
            addresses: vec![[10, 0, 0, number].into()],
        };
        Self {
            removed: vec![server(1)],
            kept: vec![server(2)],
            added: vec![server(3)],
            port: 6443,
            kept_endpoint: None,
        }
    }
}

/// An inventory's name for a host need not be a DNS name, and kubeadm refuses any other.
pub(super) fn can_be_in_certificate(name: &str) -> bool {
    name.parse::<IpAddr>().is_ok() || muster_cluster_api::is_dns_name(name)
}

/// The first server in a kubeconfig's text.
pub fn kubeconfig_server(text: &str) -> Option<Url> {
    let value = text.lines().find_map(|line| line.trim().strip_prefix("server:"))?;
    value.trim().trim_matches(['"', '\'']).parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_certificate_loses_the_old_server_and_gains_the_new_one() {
        let change = ServerChange::example();
        let names = ["localhost", "cp1", "10.0.0.1", "10.0.0.2"].map(String::from);
        assert_eq!(change.certificate_names(&names, false), ["localhost", "10.0.0.2"]);
        let grown = change.certificate_names(&names, true);
        assert_eq!(grown, ["localhost", "10.0.0.2", "10.0.0.3", "cp3"]);
        assert_eq!(change.certificate_names(&grown, true), grown);
    }

    #[test]
    fn only_a_kubeconfig_whose_server_is_gone_gets_another() {
        let config =
            |address| format!("- cluster:\n    server: https://{address}:6443\n  name: a\n");
        let mut change = ServerChange::example();
        assert_eq!(change.kubeconfig(&config("10.0.0.1")), config("10.0.0.2"));
        assert_eq!(change.kubeconfig(&config("10.0.0.11")), config("10.0.0.11"));
        change.added[0].addresses = change.removed[0].addresses.clone();
        assert_eq!(change.kubeconfig(&config("10.0.0.1")), config("10.0.0.1"));
    }
}
