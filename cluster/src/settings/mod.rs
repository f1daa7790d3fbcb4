//! The inventory's settings for a worker, under kubespray's variable names.

mod host_facts;
mod labels;
mod proxy;
mod unsupported;

use std::net::IpAddr;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use muster_cluster_api::{Taint, is_dns_name};
use muster_inventory::{HostVars, Map, Value, duration, parse_yaml_map};
use muster_tasks::Facts;
use serde::Deserialize;
use serde::de::DeserializeOwned;

pub use self::host_facts::{go_architecture, with_host_facts};
pub use self::labels::{read_labels, read_taints};
pub use self::proxy::Proxy;
pub use self::unsupported::{refusals_of, refuse_unsupported, unused_kubelet_settings};
use crate::site::Site;

static DEFAULTS: LazyLock<Result<Map, String>> = LazyLock::new(|| {
    parse_yaml_map(include_str!("defaults.yml"), "muster's defaults")
        .map_err(|error| error.to_string())
});

pub fn with_defaults(vars: &HostVars) -> Result<HostVars> {
    Ok(vars.with_defaults(DEFAULTS.clone().map_err(|error| anyhow!(error))?))
}

pub fn map_of<const N: usize>(entries: [(&str, Value); N]) -> Map {
    let mut map = Map::default();
    for (name, value) in entries {
        map.insert(name.into(), value);
    }
    map
}

/// Reading variables, with errors that say where the value is set.
pub trait Read {
    /// Reads a variable that has a default. It fails if the inventory sets the variable to `null`.
    fn required<T: DeserializeOwned>(&self, name: &str) -> Result<T>;
    fn or_default<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T>;
    /// Reads a variable as trimmed text. `None` if it is unset or blank.
    fn filled(&self, name: &str) -> Result<Option<String>>;
    /// Reads a variable as text and parses it. `None` if it is unset or blank.
    fn parsed<T>(&self, name: &str, parse: impl Fn(&str) -> Result<T>) -> Result<Option<T>>;
    fn absolute_path(&self, name: &str) -> Result<String>;
    /// Whether the inventory or `-e` sets any of `names`.
    fn sets_any(&self, names: &[&str]) -> bool;
    /// The variable's name followed by where it is set, for use in messages.
    fn name_with_origin(&self, name: &str) -> String;

    /// Whether Cilium is deployed, as the network plugin or beside it.
    fn has_cilium(&self) -> Result<bool> {
        Ok(self.required::<String>("kube_network_plugin")? == "cilium"
            || self.or_default("cilium_deploy_additionally")?)
    }
}

impl Read for HostVars {
    fn required<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        self.get(name)?.with_context(|| format!("{} has no value", self.name_with_origin(name)))
    }

    fn or_default<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T> {
        Ok(self.get(name)?.unwrap_or_default())
    }

    fn filled(&self, name: &str) -> Result<Option<String>> {
        Ok(self
            .get::<String>(name)?
            .map(|text| text.trim().to_owned())
            .filter(|text| !text.is_empty()))
    }

    fn parsed<T>(&self, name: &str, parse: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
        self.filled(name)?
            .map(|text| parse(&text))
            .transpose()
            .with_context(|| self.name_with_origin(name))
    }

    fn absolute_path(&self, name: &str) -> Result<String> {
        let path: String = self.required(name)?;
        let path = path.trim_end_matches('/');
        // These paths go into systemd units and kubelet flags, which have quoting rules of their
        // own.
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "/._-+".contains(c);
        ensure!(
            path.starts_with('/') && path.chars().all(is_allowed),
            "{} must be an absolute path of letters, digits and /._-+, not '{path}'",
            self.name_with_origin(name)
        );
        Ok(path.to_owned())
    }

    fn sets_any(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self.origin(name).is_some())
    }

    fn name_with_origin(&self, name: &str) -> String {
        self.origin(name).map_or_else(|| name.to_owned(), |origin| format!("{name} ({origin})"))
    }
}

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
    pub fn read(vars: &HostVars, site: &Site<'_>) -> Result<Self> {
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
            proxy: Proxy::read(vars, site)?,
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
