//! Which changes of containerd's and the kubelet's settings running containers do not survive.
//!
//! A setting that is not listed here takes effect on new containers, or on none.

use muster_cluster_api::Version;
use serde_json::Value;

use crate::containerd::CONFIG;
use crate::layout::SettingChange;

/// containerd's settings that running containers do not survive a change of, by their last key.
/// They say where containers are kept, or what runs them.
const FATAL_CONTAINERD_KEYS: [&str; 14] = [
    "root",
    "state",
    "snapshotter",
    "root_path",
    "default_runtime_name",
    "runtime_type",
    "runtime_root",
    "Root",
    "SystemdCgroup",
    "systemd_cgroup",
    "sandbox_mode",
    "sandboxer",
    "netns_mounts_under_state_dir",
    "enable_selinux",
];

/// The same for containerd's unit. These decide what a restart kills, or which mounts the daemon
/// sees.
const FATAL_UNIT_KEYS: [&str; 3] = ["KillMode", "MountFlags", "PrivateMounts"];

/// The same for the kubelet, each as it is spelled in its configuration and as a flag.
const FATAL_KUBELET_KEYS: [(&str, &str); 18] = [
    // Where its pods' volumes, logs and cgroups are.
    ("rootDir", "root-dir"),
    ("podLogsDir", "pod-logs-dir"),
    ("cgroupDriver", "cgroup-driver"),
    ("cgroupRoot", "cgroup-root"),
    ("cgroupsPerQOS", "cgroups-per-qos"),
    ("containerRuntimeEndpoint", "container-runtime-endpoint"),
    ("userNamespaces", "user-namespaces"),
    // Which processors and memory each container has been given.
    ("cpuManagerPolicy", "cpu-manager-policy"),
    ("cpuManagerPolicyOptions", "cpu-manager-policy-options"),
    ("memoryManagerPolicy", "memory-manager-policy"),
    ("topologyManagerPolicy", "topology-manager-policy"),
    ("topologyManagerScope", "topology-manager-scope"),
    ("reservedSystemCPUs", "reserved-cpus"),
    ("reservedMemory", "reserved-memory"),
    // A kubelet that starts admits each pod again, and kills those that no longer fit or are no
    // longer allowed.
    ("kubeReserved", "kube-reserved"),
    ("systemReserved", "system-reserved"),
    ("podsPerCore", "pods-per-core"),
    ("allowedUnsafeSysctls", "allowed-unsafe-sysctls"),
];

/// The kubelet's defaults. Setting one of them explicitly does not count as a change.
const KUBELET_DEFAULTS: [(&str, &str); 8] = [
    ("rootDir", "/var/lib/kubelet"),
    ("podLogsDir", "/var/log/pods"),
    ("cgroupsPerQOS", "true"),
    ("containerRuntimeEndpoint", "unix:///run/containerd/containerd.sock"),
    ("cpuManagerPolicy", "none"),
    ("memoryManagerPolicy", "None"),
    ("topologyManagerPolicy", "none"),
    ("topologyManagerScope", "container"),
];

/// Why the containers of a node with `pod_count` pods do not survive `changes`, if they do not.
pub fn fatal_change(changes: &[SettingChange], pod_count: usize) -> Option<String> {
    let change = changes.iter().find(|change| is_fatal(change, pod_count))?;
    let show = |value| as_text(value).unwrap_or_else(|| "its default".into());
    let SettingChange { file, path, from, to } = change;
    Some(format!("{} in {file} changes: {} -> {}", path.join("."), show(from), show(to)))
}

/// Why containers do not survive a change of containerd's version, if they do not. containerd takes
/// over the containers of an older release, but promises nothing for a newer one's.
pub fn fatal_downgrade(old: Version, new: Version) -> Option<String> {
    ((new.0, new.1) < (old.0, old.1)).then(|| format!("containerd goes back from {old} to {new}"))
}

fn is_fatal(change: &SettingChange, pod_count: usize) -> bool {
    let path: Vec<_> = change.path.iter().map(String::as_str).collect();
    if change.file == CONFIG {
        return is_fatal_to_containerd(&path, change);
    }
    let name = match path.as_slice() {
        ["Service", key] => {
            return change.file.contains("containerd") && FATAL_UNIT_KEYS.contains(key);
        }
        [variable, flag] if variable.ends_with("ARGS") => flag,
        [key, ..] => key,
        [] => return false,
    };
    match *name {
        "maxPods" | "max-pods" => {
            let limit = as_text(&change.to).and_then(|limit| limit.parse().ok());
            limit.unwrap_or(110) < pod_count
        }
        // These count against what pods may use, as the reservations do.
        "evictionHard" | "eviction-hard" => true,
        name => {
            let listed =
                FATAL_KUBELET_KEYS.iter().find(|(key, flag)| [*key, *flag].contains(&name));
            listed.is_some_and(|(key, _)| {
                kubelet_value(key, &change.from) != kubelet_value(key, &change.to)
            })
        }
    }
}

fn is_fatal_to_containerd(path: &[&str], change: &SettingChange) -> bool {
    match path {
        // Each running shim has the daemon's address.
        ["grpc" | "ttrpc", "address"] | ["proxy_plugins", ..] => true,
        ["plugins", plugin, "address"] if plugin.starts_with("io.containerd.server.") => {
            plugin.ends_with("rpc")
        }
        ["plugins", plugin, ..] if plugin.starts_with("io.containerd.snapshotter.") => true,
        // No container runs with a runtime that is only now being added.
        [.., "runtimes", name, _] | [.., "runtimes", name, "options", _]
            if *name != "runc" && change.from.is_none() =>
        {
            false
        }
        // These only set the default explicitly.
        [.., "runtime_type"] if stays_at_default(change, "io.containerd.runc.v2") => false,
        [.., "default_runtime_name"] if stays_at_default(change, "runc") => false,
        [.., _] if stays_at_default(change, "false") => false,
        [.., key] => FATAL_CONTAINERD_KEYS.contains(key),
        [] => false,
    }
}

/// Whether both sides of `change` are `default` or absent.
fn stays_at_default(change: &SettingChange, default: &str) -> bool {
    [&change.from, &change.to]
        .into_iter()
        .all(|side| as_text(side).is_none_or(|value| value == default))
}

fn kubelet_value(key: &str, value: &Option<Value>) -> Option<String> {
    let default = KUBELET_DEFAULTS.iter().find(|(name, _)| *name == key);
    let value = as_text(value).or(default.map(|(_, default)| (*default).to_owned()));
    // /var/run is a link to /run.
    value.map(|value| value.replace("unix:///var/run/", "unix:///run/"))
}

/// A setting's value as text. A flag's or a unit's value is a list, with an item for each time that
/// it is given, so a list of one item counts as that item.
fn as_text(value: &Option<Value>) -> Option<String> {
    match value.as_ref()? {
        Value::String(text) => Some(text.clone()),
        Value::Array(values) if values.len() == 1 => as_text(&values.first().cloned()),
        other => Some(other.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const KUBELET: &str = "/etc/kubernetes/kubelet-config.yaml";
    const FLAGS: &str = "/var/lib/kubelet/kubeadm-flags.env";
    const UNIT: &str = "/etc/systemd/system/containerd.service";
    const RUNTIMES: &str = "plugins io.containerd.cri.v1.runtime containerd runtimes";

    fn reason(file: &str, path: &str, from: Value, to: Value) -> Option<String> {
        let side = |value: Value| Some(value).filter(|value| !value.is_null());
        let path = path.split(' ').map(String::from).collect();
        fatal_change(
            &[SettingChange { file: file.into(), path, from: side(from), to: side(to) }],
            20,
        )
    }

    #[test]
    fn these_end_running_containers() {
        for (file, path, from, to) in [
            (CONFIG, "state", json!("/run/containerd"), json!("/run/other")),
            (CONFIG, "grpc address", json!(null), json!("/run/other.sock")),
            (
                CONFIG,
                "plugins io.containerd.cri.v1.images snapshotter",
                json!("overlayfs"),
                json!("native"),
            ),
            (
                CONFIG,
                "plugins io.containerd.snapshotter.v1.overlayfs root_path",
                json!(null),
                json!("/data"),
            ),
            (CONFIG, &format!("{RUNTIMES} runc options SystemdCgroup"), json!(true), json!(null)),
            (CONFIG, &format!("{RUNTIMES} runc options SystemdCgroup"), json!(null), json!(true)),
            (
                CONFIG,
                &format!("{RUNTIMES} kata runtime_type"),
                json!("io.containerd.kata.v2"),
                json!(null),
            ),
            (UNIT, "Service KillMode", json!(["process"]), json!(null)),
            (KUBELET, "cgroupDriver", json!("systemd"), json!("cgroupfs")),
            (KUBELET, "cpuManagerPolicy", json!(null), json!("static")),
            (KUBELET, "kubeReserved memory", json!("256Mi"), json!("4Gi")),
            (KUBELET, "maxPods", json!(110), json!(19)),
            (FLAGS, "KUBELET_KUBEADM_ARGS root-dir", json!(null), json!(["/data/kubelet"])),
            (FLAGS, "KUBELET_KUBEADM_ARGS max-pods", json!(null), json!(["5"])),
        ] {
            assert!(reason(file, path, from, to).is_some(), "{path}");
        }
        assert_eq!(
            reason(CONFIG, "root", json!("/a"), json!("/b")).as_deref(),
            Some("root in /etc/containerd/config.toml changes: /a -> /b")
        );
    }

    #[test]
    fn running_containers_survive_these() {
        for (file, path, from, to) in [
            (CONFIG, "debug level", json!("info"), json!("debug")),
            (CONFIG, "metrics address", json!(null), json!("127.0.0.1:1338")),
            (
                CONFIG,
                "plugins io.containerd.cri.v1.images pinned_images sandbox",
                json!("a"),
                json!("b"),
            ),
            (
                CONFIG,
                "plugins io.containerd.cri.v1.runtime enable_selinux",
                json!(null),
                json!(false),
            ),
            (
                CONFIG,
                &format!("{RUNTIMES} runc runtime_type"),
                json!(null),
                json!("io.containerd.runc.v2"),
            ),
            (
                CONFIG,
                &format!("{RUNTIMES} kata runtime_type"),
                json!(null),
                json!("io.containerd.kata.v2"),
            ),
            (UNIT, "Service LimitNOFILE", json!(["1"]), json!(["2"])),
            (KUBELET, "maxPods", json!(110), json!(20)),
            (KUBELET, "eventRecordQPS", json!(1), json!(50)),
            (KUBELET, "cpuManagerPolicy", json!(null), json!("none")),
            (FLAGS, "KUBELET_KUBEADM_ARGS root-dir", json!(null), json!(["/var/lib/kubelet"])),
        ] {
            assert_eq!(reason(file, path, from, to), None);
        }
    }

    #[test]
    fn only_a_downgrade_to_another_minor_version_ends_them() {
        assert!(fatal_downgrade(Version(2, 1, 0), Version(1, 7, 24)).is_some());
        assert_eq!(fatal_downgrade(Version(1, 7, 24), Version(2, 1, 0)), None);
        assert_eq!(fatal_downgrade(Version(1, 7, 24), Version(1, 7, 20)), None);
    }
}
