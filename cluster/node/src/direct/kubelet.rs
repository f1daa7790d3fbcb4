//! Adapting one kubelet's settings to another machine.

use muster_cluster_api::text;
use serde_json::Value;

#[derive(Clone, Default)]
pub struct Settings {
    pub flags: Vec<(String, String)>,
    /// A KubeletConfiguration. Flags override it.
    pub config: Value,
}

/// The settings that are not copied, in groups with the reason. Each setting is a flag, or
/// `flag:path` if it also has a path in the configuration file.
const NODE_SPECIFIC: [(&str, &str); 7] = [
    (
        "no cloud controller knows this machine",
        "cloud-provider cloud-config provider-id:providerID",
    ),
    (
        "it is the other node's identity",
        "hostname-override node-ip address:address healthz-bind-address:healthzBindAddress \
         pod-cidr:podCIDR register-with-taints:registerWithTaints register-node:registerNode",
    ),
    (
        "this node has credentials of its own",
        "kubeconfig bootstrap-kubeconfig cert-dir tls-cert-file:tlsCertFile \
         tls-private-key-file:tlsPrivateKeyFile client-ca-file:authentication/x509/clientCAFile \
         rotate-certificates:rotateCertificates rotate-server-certificates:serverTLSBootstrap",
    ),
    ("it may hold a secret", "manifest-url:staticPodURL manifest-url-header:staticPodURLHeader"),
    (
        "it names files of the other node",
        "config config-dir root-dir image-credential-provider-config \
         image-credential-provider-bin-dir pod-manifest-path:staticPodPath resolv-conf:resolvConf \
         volume-plugin-dir:volumePluginDir experimental-mounter-path",
    ),
    (
        "it is sized for the other machine",
        "max-pods:maxPods kube-reserved:kubeReserved system-reserved:systemReserved \
         reserved-cpus:reservedSystemCPUs reserved-memory:reservedMemory \
         enforce-node-allocatable:enforceNodeAllocatable cpu-manager-policy:cpuManagerPolicy \
         memory-manager-policy:memoryManagerPolicy",
    ),
    (
        "it must match this machine's runtime",
        "cgroup-driver:cgroupDriver container-runtime-endpoint:containerRuntimeEndpoint \
         image-service-endpoint:imageServiceEndpoint pod-infra-container-image \
         kubelet-cgroups:kubeletCgroups runtime-cgroups system-cgroups:systemCgroups \
         kube-reserved-cgroup:kubeReservedCgroup system-reserved-cgroup:systemReservedCgroup",
    ),
];

impl Settings {
    /// Returns a setting's effective value as text: the last flag, or else the value in the file.
    pub fn get(&self, flag: &str, path: &str) -> Option<String> {
        let stated =
            self.flags.iter().rfind(|(name, _)| name == flag).map(|(_, value)| value.clone());
        stated.or_else(|| as_text(self.config.pointer(&format!("/{path}"))?))
    }

    fn take_flag(&mut self, flag: &str) -> Vec<String> {
        self.flags.extract_if(.., |(name, _)| name == flag).map(|(_, value)| value).collect()
    }

    fn take_key(&mut self, path: &str) -> Option<String> {
        let path = format!("/{path}");
        let (table, key) = path.rsplit_once('/')?;
        as_text(&self.config.pointer_mut(table)?.as_object_mut()?.shift_remove(key)?)
    }

    /// Filters a flag's comma-separated `name=value` items, keeping those whose name passes `keep`.
    /// Returns the dropped items.
    fn filter_items(&mut self, flag: &str, keep: impl Fn(&str) -> bool) -> Vec<String> {
        let values = self.take_flag(flag);
        let items =
            values.iter().flat_map(|value| value.split(',')).filter(|item| !item.is_empty());
        let (kept, dropped): (Vec<_>, Vec<_>) =
            items.partition(|item| keep(item.split('=').next().unwrap_or_default()));
        self.flags.extend((!kept.is_empty()).then(|| (flag.into(), kept.join(","))));
        dropped.into_iter().map(String::from).collect()
    }
}

/// Returns `None` for the empty values that kops writes to mean the default.
fn as_text(value: &Value) -> Option<String> {
    let text = if value.is_string() { text(value).into() } else { value.to_string() };
    Some(text).filter(|text| !["", "null", "0", "{}", "[]"].contains(&text.as_str()))
}

fn overlay(base: &mut Value, layer: Value) {
    match (base, layer) {
        (Value::Object(base), Value::Object(layer)) => layer
            .into_iter()
            .for_each(|(key, value)| overlay(base.entry(key).or_insert(Value::Null), value)),
        (base, layer) => *base = layer,
    }
}

/// Replaces the node-specific settings of `source` with those of `target`, and drops unknown flags
/// and feature gates, at which a kubelet would exit. `help` is the `--help` output of the kubelet
/// that will run. Returns the settings and a description of each change.
pub fn adapt(mut source: Settings, target: Settings, help: &str) -> (Settings, Vec<String>) {
    const UNKNOWN: &str = "this kubelet does not know it";
    let mut changes = Vec::new();
    for (reason, settings) in NODE_SPECIFIC {
        for (flag, path) in
            settings.split(' ').map(|setting| setting.split_once(':').unwrap_or((setting, "")))
        {
            let flags =
                source.take_flag(flag).into_iter().map(|value| (format!("--{flag}"), value));
            for (name, old) in
                flags.chain(source.take_key(path).map(|value| (path.replace('/', "."), value)))
            {
                changes.extend(match target.get(flag, path) {
                    Some(new) if new == old => None,
                    Some(new) => Some(format!("replace {name}={old} with {new}: {reason}")),
                    None if flag.starts_with("manifest-url") => {
                        Some(format!("drop {name}: {reason}"))
                    }
                    None => Some(format!("drop {name}={old}: {reason}")),
                });
            }
        }
    }
    let knows_flag = |name: &str| {
        help.lines().any(|line| {
            line.split_whitespace().take(2).any(|word| word.strip_prefix("--") == Some(name))
        })
    };
    for (name, value) in source.flags.extract_if(.., |(name, _)| !knows_flag(name)) {
        changes.push(format!("drop --{name}={value}: {UNKNOWN}"));
    }
    let knows_gate = |gate: &str| {
        help.split([' ', '\t', '\n', ':'])
            .any(|word| word.strip_suffix("=true|false") == Some(gate))
    };
    let mut gates = source.filter_items("feature-gates", knows_gate);
    if let Some(table) = source.config.get_mut("featureGates").and_then(Value::as_object_mut) {
        gates.extend(
            table
                .iter()
                .filter(|(gate, _)| !knows_gate(gate))
                .map(|(gate, enabled)| format!("{gate}={enabled}")),
        );
        table.retain(|gate, _| knows_gate(gate));
    }
    changes.extend(
        gates
            .iter()
            .map(|gate| format!("drop the feature gate {gate}: this kubelet does not offer it")),
    );
    let labels = source.filter_items("node-labels", |key| {
        !key.contains("kubernetes.io/") && !key.contains("k8s.io/")
    });
    changes.extend(
        labels.iter().map(|label| format!("drop the label {label}: it is not a node's own to set")),
    );
    overlay(&mut source.config, target.config);
    source.flags.extend(target.flags);
    (source, changes)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::settings::flags_in;

    const HELP: &str = "  -v, --v Level   verbosity\n      --eviction-hard mapStringString  see \
        --allow-privileged\n      --node-labels mapStringString\n      --feature-gates \
        mapStringBool  Options are:\n\t\tNodeSwap=true|false (BETA)\n";

    fn adapted(flags: &str, config: Value) -> (Settings, Vec<String>) {
        let target = json!({
            "providerID": "onprem://new",
            "cgroupDriver": "systemd",
            "authentication": { "x509": { "clientCAFile": "/ca" } },
        });
        let target = Settings { flags: flags_in("--hostname-override=new"), config: target };
        adapt(Settings { flags: flags_in(flags), config }, target, HELP)
    }

    #[test]
    fn cloud_flags_and_removed_flags_from_2018_are_dropped() {
        let (new, changes) = adapted(
            "--allow-privileged=true --cloud-provider=aws \
             --eviction-hard=memory.available<100Mi,nodefs.available<10% \
             --feature-gates=ExperimentalCriticalPodAnnotation=true,NodeSwap=false \
             --hostname-override=@aws \
             --node-labels=kops.k8s.io/instancegroup=nodes,team=a,node-role.kubernetes.io/node= \
             --v=2",
            Value::Null,
        );
        let kept = "--eviction-hard=memory.available<100Mi,nodefs.available<10% --v=2 \
            --feature-gates=NodeSwap=false --node-labels=team=a --hostname-override=new";
        assert_eq!(new.flags, flags_in(kept));
        assert_eq!(changes.len(), 6, "{changes:#?}");
        assert_eq!(
            changes[1],
            "replace --hostname-override=@aws with new: it is the other node's identity"
        );
    }

    #[test]
    fn a_file_keeps_all_but_node_specific_settings_and_shows_no_secret() {
        let (new, changes) = adapted(
            "--v=2",
            json!({
                "providerID": "aws:///a/i-1",
                "cgroupDriver": "systemd",
                "maxPods": 17,
                "podCIDR": "",
                "clusterDNS": ["100.64.0.10"],
                "authentication": {
                    "anonymous": { "enabled": false },
                    "x509": { "clientCAFile": "/srv/ca" },
                },
                "featureGates": { "InTreePluginAWSUnregister": true, "NodeSwap": true },
                "staticPodURLHeader": { "A": ["hush"] },
            }),
        );
        let wanted = json!({
            "clusterDNS": ["100.64.0.10"],
            "authentication": {
                "anonymous": { "enabled": false },
                "x509": { "clientCAFile": "/ca" },
            },
            "featureGates": { "NodeSwap": true },
            "providerID": "onprem://new",
            "cgroupDriver": "systemd",
        });
        assert_eq!(new.config, wanted);
        assert!(changes.len() == 5 && !changes.concat().contains("hush"), "{changes:#?}");
    }
}
