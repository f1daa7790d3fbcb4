//! The edits of a control plane's manifests that kubeadm does not know of. It writes the manifests
//! anew from its ConfigMap, so an upgrade would undo them.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use muster_cluster_api::{each, text, yaml};
use serde_json::Value;

use super::kubeadm::extra_args;

/// The flags that kubeadm gives a stacked etcd by itself.
const KUBEADM_ETCD_FLAGS: &str = "advertise-client-urls cert-file client-cert-auth data-dir \
    experimental-initial-corrupt-check experimental-watch-progress-notify-interval feature-gates \
    initial-advertise-peer-urls initial-cluster initial-cluster-state key-file listen-client-urls \
    listen-peer-urls name peer-cert-file peer-client-cert-auth peer-key-file peer-trusted-ca-file \
    snapshot-count trusted-ca-file watch-progress-notify-interval";
/// Operators often open the metrics to other hosts, so this flag counts only with these values.
const KUBEADM_ETCD_METRICS: [&str; 2] =
    ["listen-metrics-urls=http://127.0.0.1:2381", "listen-metrics-urls=http://[::1]:2381"];

/// kubespray gives each host its own value for these, and keeps the first host's in the ConfigMap.
/// Either works.
const INTERCHANGEABLE_FLAGS: [&str; 2] = ["etcd-certfile", "etcd-keyfile"];

#[derive(Debug, Default, PartialEq, Eq)]
pub struct ManifestEdits {
    /// The flags that would be dropped or get another value, such as `--audit-log-path of
    /// kube-apiserver.yaml`. The values are left out, because they may be secret.
    pub flags: Vec<String>,
    /// The manifests that would lose other lines.
    pub other_files: BTreeSet<String>,
}

impl ManifestEdits {
    /// Reads the output of `kubeadm upgrade diff` for the version that the host runs now. That
    /// command applies no patches, so a flag that is named in the text `patches` is not counted.
    pub fn in_diff(diff: &str, patches: &str) -> Self {
        let mut edits = Self::default();
        for section in format!("\n{diff}").split("\n--- ").skip(1) {
            let path = section.split_whitespace().next().unwrap_or_default();
            let file = path.rsplit('/').next().unwrap_or_default();
            let added = lines_marked(section, '+');
            for line in lines_marked(section, '-').difference(&added) {
                let Some(flag) = line.strip_prefix("--") else {
                    edits.other_files.insert(file.to_owned());
                    continue;
                };
                let name = flag.split('=').next().unwrap_or_default();
                if !INTERCHANGEABLE_FLAGS.contains(&name) && !patches.contains(&format!("--{name}"))
                {
                    edits.flags.push(format!("--{name} of {file}"));
                }
            }
        }
        edits
    }
}

/// Like [`ManifestEdits::flags`] for a stacked etcd, which `kubeadm upgrade diff` leaves out.
/// `config` is kubeadm's ClusterConfiguration.
pub fn edited_etcd_flags(manifest: &str, config: &Value, patches: &str) -> Result<Vec<String>> {
    let pod = yaml::read(manifest).context("/etc/kubernetes/manifests/etcd.yaml")?;
    let container = &pod["spec"]["containers"][0];
    let words = each(&container["command"]).chain(each(&container["args"])).map(text);
    let configured = extra_args(&config["etcd"]["local"]);
    let edit = |flag: &str| {
        let (name, value) = flag.split_once('=').unwrap_or((flag, "true"));
        let is_kept = KUBEADM_ETCD_FLAGS.split(' ').any(|known| known == name)
            || KUBEADM_ETCD_METRICS.contains(&flag)
            || configured.contains(&(name, value))
            || patches.contains(&format!("--{name}"));
        (!is_kept).then(|| format!("--{name} of etcd.yaml"))
    };
    Ok(words.filter_map(|word| word.strip_prefix("--")).filter_map(edit).collect())
}

/// The lines of a diff that begin with `mark`, without what only differs between styles of YAML.
fn lines_marked(section: &str, mark: char) -> BTreeSet<String> {
    let lines = section.lines().filter_map(|line| line.strip_prefix(mark)).map(str::trim);
    let lines = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.map(|line| line.trim_start_matches("- ").replace(['"', '\''], "")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const DIFF: &str = r#"[upgrade/diff] Reading configuration
--- /etc/kubernetes/manifests/kube-apiserver.yaml
+++ new manifest
@@ -13,8 +13,6 @@
     - kube-apiserver
-    - --encryption-provider-config=/etc/kubernetes/keys.yaml
-    - "--allow-privileged=true"
-    - --etcd-certfile=/etc/ssl/etcd/ssl/node-cp2.pem
-    - --etcd-servers=https://a:2379,https://b:2379
+    - --allow-privileged=true
+    - --etcd-certfile=/etc/ssl/etcd/ssl/node-cp1.pem
+    - --etcd-servers=https://a:2379
--- /etc/kubernetes/manifests/kube-scheduler.yaml
+++ new manifest
@@ -40,3 +40,3 @@
-        cpu: 900m
+        cpu: 100m
"#;

    #[test]
    fn dropped_and_changed_flags_are_found_and_quoting_is_not() {
        let edits = ManifestEdits::in_diff(DIFF, "");
        assert_eq!(
            edits.flags,
            [
                "--encryption-provider-config of kube-apiserver.yaml",
                "--etcd-servers of kube-apiserver.yaml"
            ]
        );
        assert_eq!(Vec::from_iter(edits.other_files), ["kube-scheduler.yaml"]);
        assert_eq!(ManifestEdits::in_diff("[upgrade/diff] Reading", ""), ManifestEdits::default());
    }

    #[test]
    fn what_patches_may_have_made_is_not_counted() {
        let edits = ManifestEdits::in_diff(DIFF, "value: --encryption-provider-config=/k.yaml");
        assert_eq!(edits.flags, ["--etcd-servers of kube-apiserver.yaml"]);
    }

    #[test]
    fn a_stacked_etcd_s_flag_counts_unless_kubeadm_or_its_config_map_has_it() {
        let manifest = "spec: {containers: [{command: [etcd, --name=cp1, --quota-backend-bytes=8,
            --max-txn-ops=9, --listen-metrics-urls=http://0.0.0.0:2381]}]}";
        let config = |flags| serde_json::json!({ "etcd": { "local": { "extraArgs": flags } } });
        let in_config =
            config(serde_json::json!({ "max-txn-ops": "9", "quota-backend-bytes": "2" }));
        assert_eq!(
            edited_etcd_flags(manifest, &in_config, "").unwrap(),
            ["--quota-backend-bytes of etcd.yaml", "--listen-metrics-urls of etcd.yaml"]
        );
    }
}
