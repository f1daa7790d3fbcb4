//! What the inventory asks of a worker, under kubespray's variable names.

mod host_facts;
mod labels;
mod proxy;
mod unsupported;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use muster_inventory::{HostVars, Map, Value, parse_yaml_map};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::cluster::Cluster;
pub use host_facts::{go_architecture, with_host_facts};
pub use labels::Taint;
pub use proxy::Proxy;
pub use unsupported::{refuse_unsupported, unused_kubelet_settings};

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
    /// A variable that has a default, so that only `null` can leave it unset.
    fn required<T: DeserializeOwned>(&self, name: &str) -> Result<T>;
    fn or_default<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T>;
    /// Text, unless it is unset or blank.
    fn filled(&self, name: &str) -> Result<Option<String>>;
    /// Text turned into a value, unless it is unset or blank.
    fn parsed<T>(&self, name: &str, parse: impl Fn(&str) -> Result<T>) -> Result<Option<T>>;
    fn absolute_path(&self, name: &str) -> Result<String>;
    /// `name`, and where it is set.
    fn place(&self, name: &str) -> String;
}

impl Read for HostVars {
    fn required<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        self.get(name)?.with_context(|| format!("{} has no value", self.place(name)))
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
        self.filled(name)?.map(|text| parse(&text)).transpose().with_context(|| self.place(name))
    }

    fn absolute_path(&self, name: &str) -> Result<String> {
        let path: String = self.required(name)?;
        let path = path.trim_end_matches('/');
        // These paths go into systemd units and kubelet flags, which have quoting rules of their own.
        let plain = |c: char| c.is_ascii_alphanumeric() || "/._-+".contains(c);
        ensure!(
            path.starts_with('/') && path.chars().all(plain),
            "{} must be an absolute path of letters, digits and /._-+, not '{path}'",
            self.place(name)
        );
        Ok(path.to_owned())
    }

    fn place(&self, name: &str) -> String {
        self.origin(name).map_or_else(|| name.to_owned(), |origin| format!("{name} ({origin})"))
    }
}

/// What a joining worker is to be.
pub struct NodeSettings {
    /// `ip`, then `ip6`.
    pub addresses: Vec<IpAddr>,
    pub labels: BTreeMap<String, String>,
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
    pub fn read(vars: &HostVars, cluster: &Cluster) -> Result<Self> {
        let address = |text: &str| {
            text.parse::<IpAddr>().map_err(|_| anyhow!("'{text}' is not an IP address"))
        };
        let flags: Vec<String> = vars.or_default("kubelet_custom_flags")?;
        Ok(Self {
            addresses: vars
                .parsed("ip", address)?
                .into_iter()
                .chain(vars.parsed("ip6", address)?)
                .collect(),
            labels: labels::read_labels(vars)?,
            taints: labels::read_taints(vars)?,
            bin_dir: vars.absolute_path("bin_dir")?,
            proxy: Proxy::read(vars, cluster)?,
            sysctls: vars.or_default("additional_sysctl")?,
            external_cloud_provider: vars.filled("cloud_provider")?.is_some(),
            kubelet_flags: (flags.iter().map(|flag| kubelet_flag(flag)).collect::<Result<_>>())
                .with_context(|| vars.place("kubelet_custom_flags"))?,
            ignored_kubeadm_checks: vars.or_default("kubeadm_ignore_preflight_errors")?,
            join_timeout: vars
                .parsed("kubeadm_join_timeout", duration)?
                .unwrap_or(Duration::from_secs(120)),
            minimal_memory_mb: vars.required("minimal_node_memory_mb")?,
            any_distribution: vars.or_default("allow_unsupported_distribution_setup")?,
        })
    }
}

pub fn node_name(vars: &HostVars) -> Result<String> {
    Ok(vars.filled("kube_override_hostname")?.unwrap_or_else(|| vars.name().to_owned()))
}

pub fn check_node_name(name: &str) -> Result<()> {
    ensure!(
        labels::is_dns_name(name),
        "'{name}' cannot name a Node: use lower-case letters, digits, '-' and '.', or set kube_override_hostname"
    );
    Ok(())
}

fn kubelet_flag(flag: &str) -> Result<(String, String)> {
    let plain = flag.strip_prefix("--").filter(|flag| !flag.contains(char::is_whitespace));
    let flag = plain.with_context(|| format!("'{flag}' is not of the form --name=value"))?;
    let (name, value) = flag.split_once('=').unwrap_or((flag, "true"));
    Ok((name.to_owned(), value.to_owned()))
}

/// As `timeout` takes it: seconds, or a number with `s`, `m` or `h`.
fn duration(text: &str) -> Result<Duration> {
    let units = [('s', 1), ('m', 60), ('h', 3600)];
    let with_unit =
        units.into_iter().find_map(|(unit, seconds)| Some((text.strip_suffix(unit)?, seconds)));
    let (number, unit) = with_unit.unwrap_or((text, 1));
    let number: u16 =
        number.parse().map_err(|_| anyhow!("'{text}' is not a duration such as 120s or 5m"))?;
    Ok(Duration::from_secs(u64::from(number) * unit))
}
