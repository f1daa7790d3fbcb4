//! The files of a control-plane or an etcd host, in memory.

use std::collections::{BTreeMap, BTreeSet};

use muster_cluster_api::yaml;
use muster_tasks::{Fields, Script};
use serde_json::Value;

use super::static_pod::{ETCD, StaticPod, manifest_path};
use crate::upgrade::COMPONENTS;

/// It is not `Debug`, because it may be a key.
#[derive(Clone, PartialEq)]
pub struct HostFile {
    pub content: Vec<u8>,
    pub mode: u32,
}

impl HostFile {
    pub fn private(text: String) -> Self {
        Self { content: text.into_bytes(), mode: 0o600 }
    }
}

/// Files by their absolute paths.
#[derive(Clone, Default)]
pub struct HostFiles(pub BTreeMap<String, HostFile>);

impl HostFiles {
    /// No key or configuration comes near this size.
    pub const MAX_FILE_BYTES: u64 = 8 << 20;

    /// Reads those of `paths` that are files, and everything in `folders`.
    pub fn probe(folders: &[&str], paths: &[String]) -> Script {
        Script::new(include_str!("files.sh"))
            .var("MAX_BYTES", Self::MAX_FILE_BYTES)
            .var("FOLDERS", folders.join("\n"))
            .args(paths)
    }

    pub fn parse(found: &Fields) -> Self {
        let entry = |(name, content): (&str, &[u8])| {
            let (mode, path) = name.split_once(' ')?;
            let mode = u32::from_str_radix(mode, 8).ok()?;
            Some((path.to_owned(), HostFile { content: content.to_vec(), mode }))
        };
        Self(found.under("file ").filter_map(entry).collect())
    }

    pub fn has(&self, path: &str) -> bool {
        self.0.contains_key(path)
    }

    pub fn text(&self, path: &str) -> Option<&str> {
        str::from_utf8(&self.0.get(path)?.content).ok()
    }

    pub fn only(&self, is_kept: impl Fn(&str) -> bool) -> Self {
        let kept = self.0.iter().filter(|(path, _)| is_kept(path));
        Self(kept.map(|(path, file)| (path.clone(), file.clone())).collect())
    }

    pub fn static_pod(&self, component: &str) -> Option<StaticPod> {
        StaticPod::parse(self.text(&manifest_path(component))?).ok()
    }

    /// The paths that the control plane's flags name, and those that the named files name in turn,
    /// as an admission configuration does. Not every path need be a file.
    pub fn named_paths(&self) -> BTreeSet<String> {
        let mut named = BTreeSet::new();
        for pod in COMPONENTS.into_iter().chain([ETCD]).filter_map(|name| self.static_pod(name)) {
            let mut seen = BTreeSet::new();
            let mut pending = pod.paths();
            while let Some(in_container) = pending.pop() {
                let Some(on_host) = pod.host_path(&in_container) else { continue };
                if seen.insert(on_host.clone()) {
                    pending.extend(self.paths_in(&on_host, &in_container));
                }
            }
            named.extend(seen);
        }
        named
    }

    /// The paths in a YAML file, as the container sees them.
    fn paths_in(&self, on_host: &str, in_container: &str) -> Vec<String> {
        let document = self.text(on_host).and_then(|text| yaml::read(text).ok());
        let folder = in_container.rsplit_once('/').map_or("", |(folder, _)| folder);
        let mut values = Vec::new();
        collect_path_values(&document.unwrap_or_default(), &mut values);
        values.iter().map(|path| resolve(folder, path)).collect()
    }
}

/// Only the values of keys that are named like paths count, since others may be secrets.
fn collect_path_values(value: &Value, found: &mut Vec<String>) {
    const IN_KUBECONFIG: [&str; 3] = ["certificate-authority", "client-certificate", "client-key"];
    let names_a_path = |key: &str| {
        let key = key.to_lowercase();
        key.ends_with("path") || key.ends_with("file") || IN_KUBECONFIG.contains(&key.as_str())
    };
    match value {
        Value::Array(items) => items.iter().for_each(|item| collect_path_values(item, found)),
        Value::Object(entries) => {
            for (key, item) in entries {
                match item.as_str() {
                    Some(path) if names_a_path(key) && !path.is_empty() => found.push(path.into()),
                    _ => collect_path_values(item, found),
                }
            }
        }
        _ => {}
    }
}

/// `path` as an absolute path with no `.` or `..` in it.
fn resolve(folder: &str, path: &str) -> String {
    let start = if path.starts_with('/') { "" } else { folder };
    let mut parts = Vec::new();
    for part in start.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            name => parts.push(name),
        }
    }
    format!("/{}", parts.join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn named_files_are_followed_through_mounts_and_other_files() {
        let manifest = "spec:
          containers:
          - command: [kube-apiserver, --admission-control-config-file=/conf/admission.yaml,
              --audit-log-path=/conf/audit, '--tls-sni-cert-key=/conf/a.crt,/conf/a.key:a.example',
              --oidc-ca-file=/in/the/image]
            volumeMounts: [{name: conf, mountPath: /conf}]
          volumes: [{name: conf, hostPath: {path: /srv/api/}}]";
        let files = [
            (manifest_path("kube-apiserver"), manifest),
            ("/srv/api/admission.yaml".into(), "plugins: [{path: ./more/hook.yaml, secret: s}]"),
            ("/srv/api/more/hook.yaml".into(), "{kubeConfigFile: ../admission.yaml}"),
        ];
        let files = files.map(|(path, text)| (path, HostFile::private(text.into())));
        assert_eq!(
            Vec::from_iter(HostFiles(files.into()).named_paths()),
            ["a.crt", "a.key", "admission.yaml", "more/hook.yaml"]
                .map(|name| format!("/srv/api/{name}"))
        );
    }
}
