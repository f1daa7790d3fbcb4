//! The edits of a control plane's manifests that kubeadm does not know of. It writes the manifests
//! anew from its ConfigMap, so an upgrade would undo them.

use std::collections::BTreeSet;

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
                    edits.other_files.extend(patches.is_empty().then(|| file.to_owned()));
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
        assert!(edits.other_files.is_empty());
    }
}
