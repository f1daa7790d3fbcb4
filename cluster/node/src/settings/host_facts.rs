//! The facts that an inventory's templates may refer to, under Ansible's and kubespray's names.

use muster_inventory::{HostVars, Map, Value};
use muster_tasks::{Facts, Family};
use serde_json::json;

use super::variables::map_of;

/// The name that releases use for what `uname -m` prints.
pub fn go_architecture(machine: &str) -> &str {
    match machine {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "armv7l" => "arm",
        other => other,
    }
}

pub fn with_host_facts(vars: &HostVars, facts: &Facts) -> HostVars {
    let ipv4 = || {
        facts.interfaces.iter().filter(|(address, _)| address.is_ipv4() && !address.is_loopback())
    };
    let os_family =
        facts.family.map(|family| if family == Family::Debian { "Debian" } else { "RedHat" });
    let default_ipv4 =
        facts.default_address.map_or(json!({}), |address| json!({ "address": address }));
    let mut ansible_facts = json!({
        "architecture": facts.architecture,
        "hostname": facts.hostname.split('.').next(),
        "nodename": facts.hostname,
        "kernel": facts.kernel,
        "distribution": distribution_name(&facts.distribution),
        "machine_id": facts.machine_id,
        "memtotal_mb": facts.memory_mb,
        "system": "Linux",
        "os_family": os_family,
        "distribution_version": facts.distribution_version,
        "distribution_major_version": facts.distribution_version.split('.').next(),
        "all_ipv4_addresses": ipv4().map(|(address, _)| address).collect::<Vec<_>>(),
        "default_ipv4": default_ipv4,
    });
    let mut fact_vars = Map::default();
    if let Some(ansible_facts) = ansible_facts.as_object_mut() {
        for (address, interface) in ipv4() {
            ansible_facts
                .entry(interface.replace('-', "_"))
                .or_insert(json!({ "ipv4": { "address": address } }));
        }
        for (name, value) in ansible_facts {
            fact_vars.insert(format!("ansible_{name}").as_str().into(), from_host(value.clone()));
        }
    }
    fact_vars.insert("ansible_facts".into(), from_host(ansible_facts));
    let architecture = from_host(go_architecture(&facts.architecture).into());
    vars.with_facts(fact_vars).with_defaults(map_of([
        ("host_architecture", architecture.clone()),
        ("image_arch", architecture),
    ]))
}

/// Ansible's name for the distribution with this `ID` in os-release.
fn distribution_name(id: &str) -> String {
    let special = [
        ("rhel", "RedHat"),
        ("centos", "CentOS"),
        ("almalinux", "AlmaLinux"),
        ("ol", "OracleLinux"),
        ("amzn", "Amazon"),
    ];
    muster_inventory::upper_first(
        special.iter().find(|(known_id, _)| *known_id == id).map_or(id, |(_, name)| name),
    )
}

/// Marks a value from a host as unsafe, so that it is never evaluated as a template.
fn from_host(value: serde_json::Value) -> Value {
    Value::from_json(value).into_unsafe()
}
