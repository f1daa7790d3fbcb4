//! `--from-node`: the existing worker whose settings a new one copies.

use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use muster_cluster_api::yaml;
use muster_tasks::{Fields, Script};
use url::Url;

use super::kubelet::Settings;
use crate::settings::flags_in;

pub struct SourceNode {
    pub name: String,
    pub settings: Settings,
    /// The output of `kubelet --help` on this node.
    pub help: String,
    pub server: Option<Url>,
    /// The addresses that this node's `/etc/hosts` has for the API server's name.
    pub server_addresses: Vec<IpAddr>,
    pub kube_proxy: Option<String>,
    /// Whether this node uses kubenet, whose pods are reached through the cloud's routes.
    pub uses_kubenet: bool,
}

impl SourceNode {
    /// `kubelet` is the path of the node's kubelet.
    pub fn probe(kubelet: &str) -> Script {
        Script::new(include_str!("source_node.sh")).var("KUBELET", kubelet)
    }

    /// `name` is the host's name in the inventory.
    pub fn parse(name: &str, found: &Fields) -> Result<Self> {
        let flags = flags_in(&found.text("flags"));
        ensure!(!flags.is_empty(), "its kubelet's flags cannot be found");
        let config = found.filled("config").map(|text| yaml::read(&text)).transpose();
        let config = config.context("its kubelet's configuration file")?.unwrap_or_default();
        ensure!(
            config.is_object() || config.is_null(),
            "its kubelet's configuration file is not a map"
        );
        let server = found
            .words("server")
            .first()
            .and_then(|url| url.trim_matches(['"', '\'']).parse::<Url>().ok());
        let address = |line: &str| {
            let mut words = line.split('#').next()?.split_whitespace();
            let address = words.next()?.parse::<IpAddr>().ok()?;
            let name = server.as_ref()?.host_str()?;
            (words.any(|word| word == name) && !address.is_loopback()).then_some(address)
        };
        Ok(Self {
            name: name.to_owned(),
            help: found.text("help"),
            server_addresses: found.text("hosts").lines().filter_map(address).collect(),
            server,
            kube_proxy: found.filled("kube-proxy"),
            uses_kubenet: found.has("kubenet")
                || flags.contains(&("network-plugin".into(), "kubenet".into())),
            settings: Settings { flags, config },
        })
    }
}
