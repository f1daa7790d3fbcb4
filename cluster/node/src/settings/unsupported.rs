//! Settings that muster does not support, and so must not ignore silently.

use anyhow::{Result, bail};
use muster_inventory::HostVars;
use serde_json::Value;

use super::known_variables::known_variables;
use super::variables::Read;

/// Variables, each with the only values that it may have.
const CHOICES: [(&str, &[&str]); 6] = [
    ("container_manager", &["containerd"]),
    ("cloud_provider", &["external"]),
    ("muster_etcd_client_certs", &["auto", "always", "never"]),
    ("muster_join", &["kubeadm", "direct"]),
    ("muster_node_type", &["edge", "cloud"]),
    ("kube_config_dir", &["/etc/kubernetes"]),
];

/// Variables that change a worker in a way that is not implemented, when they are on or not empty.
const FEATURES: [&str; 8] = [
    "kata_containers_enabled",
    "gvisor_enabled",
    "crun_enabled",
    "youki_enabled",
    "nvidia_accelerator_enabled",
    "skip_downloads",
    "kubeadm_join_phases_skip",
    "https_proxy_cert_file",
];

pub fn refusals_of(
    vars: &HostVars,
    choices: &[(&str, &[&str])],
    features: &[&str],
) -> Result<Vec<String>> {
    let mut refusals = Vec::new();
    for (name, choices) in choices.iter().filter(|(name, _)| vars.sets_any(&[name])) {
        if let Some(value) = vars.filled(name)?.filter(|value| !choices.contains(&value.as_str())) {
            let variable = vars.name_with_origin(name);
            let choices = choices.join(" or ");
            refusals
                .push(format!("{variable} is '{value}', which is not supported; use {choices}"));
        }
    }
    for name in features {
        if !is_empty(&vars.or_default(name)?) && vars.get(name).unwrap_or(Some(true)) == Some(true)
        {
            refusals.push(format!("{} is not supported", vars.name_with_origin(name)));
        }
    }
    Ok(refusals)
}

/// Fails on the settings that are unsupported whichever tool built the cluster.
pub fn refuse_unsupported(vars: &HostVars) -> Result<()> {
    let host = vars.name();
    let refusals = refusals_of(vars, &CHOICES, &FEATURES)?;
    if !refusals.is_empty() {
        bail!("{host}: {}", refusals.join("; "));
    }
    let is_unknown = |name: &String| {
        name.starts_with("muster_") && !known_variables().contains_key(name.as_str())
    };
    if let Some(name) = vars.names().into_iter().find(is_unknown) {
        let known_names = known_variables().keys().copied();
        let muster_names: Vec<_> =
            known_names.filter(|known| known.starts_with("muster_")).collect();
        bail!(
            "{host}: {} is not supported; muster's variables are {}",
            vars.name_with_origin(&name),
            muster_names.join(", ")
        );
    }
    Ok(())
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(entries) => entries.is_empty(),
        _ => false,
    }
}

/// kubespray's kubelet variables that the inventory sets. kubeadm takes the kubelet's
/// configuration from the cluster, so they have no effect.
pub fn unused_kubelet_settings(vars: &HostVars) -> Vec<String> {
    const USED: [&str; 5] =
        ["custom_flags", "node_custom_flags", "download_url", "binary_checksum", "checksums"];
    const WITHOUT_PREFIX: [&str; 16] = [
        "eviction_hard",
        "kube_cpu_reserved",
        "kube_ephemeral_storage_reserved",
        "kube_feature_gates",
        "kube_memory_reserved",
        "kube_pid_reserved",
        "kube_read_only_port",
        "kube_reserved",
        "kube_resolv_conf",
        "system_cpu_reserved",
        "system_ephemeral_storage_reserved",
        "system_memory_reserved",
        "system_pid_reserved",
        "system_reserved",
        "tls_cipher_suites",
        "tls_min_version",
    ];
    let is_unused = |name: &String| match name.strip_prefix("kubelet_") {
        Some(rest) => !USED.contains(&rest),
        None => WITHOUT_PREFIX.contains(&name.as_str()),
    };
    vars.names().into_iter().filter(is_unused).collect()
}
