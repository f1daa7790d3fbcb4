//! The inventory's settings for one node.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use muster_cluster_api::{Taint, is_dns_name};
use muster_inventory::{HostVars, duration};
use muster_tasks::Facts;
use serde::Deserialize;

use super::labels;
use super::proxy::Proxy;
use super::variables::Read;
use crate::view::ClusterView;

/// The inventory's settings for a joining worker.
pub struct NodeSettings {
    /// `ip`, then `ip6`.
    pub addresses: Vec<IpAddr>,
    pub taints: Vec<Taint>,
    pub bin_dir: String,
    pub proxy: Proxy,
    pub sysctls: Vec<Sysctl>,
    pub external_cloud_provider: bool,
    pub kubelet_flags: Vec<(String, String)>,
    pub ignored_kubeadm_checks: Vec<String>,
    pub join_timeout: Duration,
    pub minimal_memory_mb: u64,
    pub any_distribution: bool,
}

#[derive(Deserialize)]
pub struct Sysctl {
    pub name: String,
    pub value: String,
}

impl NodeSettings {
    pub fn read(vars: &HostVars, view: &dyn ClusterView) -> Result<Self> {
        let address = |text: &str| {
            text.parse::<IpAddr>().map_err(|_| anyhow!("'{text}' is not an IP address"))
        };
        let flags = [
            kubelet_flags(vars, "kubelet_custom_flags")?,
            kubelet_flags(vars, "kubelet_node_custom_flags")?,
        ];
        Ok(Self {
            addresses: vars
                .parsed("ip", address)?
                .into_iter()
                .chain(vars.parsed("ip6", address)?)
                .collect(),
            taints: labels::read_taints(vars)?,
            bin_dir: vars.absolute_path("bin_dir")?,
            proxy: Proxy::read(vars, view)?,
            sysctls: vars.or_default("additional_sysctl")?,
            external_cloud_provider: vars.filled("cloud_provider")?.is_some(),
            kubelet_flags: flags.concat(),
            ignored_kubeadm_checks: vars.or_default("kubeadm_ignore_preflight_errors")?,
            join_timeout: vars
                .parsed("kubeadm_join_timeout", duration)?
                .unwrap_or(Duration::from_secs(120)),
            minimal_memory_mb: vars.required("minimal_node_memory_mb")?,
            any_distribution: vars.or_default("allow_unsupported_distribution_setup")?,
        })
    }

    /// The kubelet's flags in a cluster that kubeadm built.
    pub fn kubeadm_flags(&self) -> Vec<(String, String)> {
        let addresses: Vec<_> = self.addresses.iter().map(ToString::to_string).collect();
        let derived = [
            ("node-ip", (!addresses.is_empty()).then(|| addresses.join(","))),
            ("cloud-provider", self.external_cloud_provider.then(|| "external".into())),
        ];
        let derived =
            derived.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
        derived.chain(self.kubelet_flags.iter().cloned()).collect()
    }

    /// An error message for each address that the inventory gives the host, and the host does not
    /// have.
    pub fn address_errors(&self, facts: &Facts) -> impl Iterator<Item = String> {
        let missing = self.addresses.iter().filter(|address| !facts.has_address(address));
        missing.map(|address| {
            format!("the inventory's ip for it, {address}, is not one of its addresses")
        })
    }
}

pub fn node_name(vars: &HostVars) -> Result<String> {
    Ok(vars.filled("kube_override_hostname")?.unwrap_or_else(|| vars.name().to_owned()))
}

pub fn check_node_name(name: &str) -> Result<()> {
    ensure!(
        is_dns_name(name),
        "'{name}' cannot name a Node: use lower-case letters, digits, '-' and '.', or set \
         kube_override_hostname"
    );
    Ok(())
}

/// Reads a variable of kubelet flags, which is a list, or up to kubespray 2.24 one string.
fn kubelet_flags(vars: &HostVars, name: &str) -> Result<Vec<(String, String)>> {
    let text = match vars.or_default(name)? {
        serde_json::Value::String(text) => text,
        _ => vars.or_default::<Vec<String>>(name)?.join(" "),
    };
    let text = text.trim();
    ensure!(
        (text.is_empty() || text.starts_with("--")) && !text.contains(['"', '\'', '\\']),
        "{}: '{text}' is not flags of the form --name=value, with no quotes",
        vars.name_with_origin(name)
    );
    Ok(flags_in(text))
}

/// Splits `text` into flags' names and values. It accepts `--name=value`, `--name value` and
/// `--name`.
pub fn flags_in(text: &str) -> Vec<(String, String)> {
    let mut words = text.split_whitespace().peekable();
    let mut flags = Vec::new();
    while let Some(word) = words.next() {
        let flag = word.trim_start_matches('-');
        let mut value = || words.next_if(|next| !next.starts_with('-')).unwrap_or("true");
        let (name, value) = flag.split_once('=').unwrap_or_else(|| (flag, value()));
        flags.push((name.to_owned(), value.to_owned()));
    }
    flags
}
