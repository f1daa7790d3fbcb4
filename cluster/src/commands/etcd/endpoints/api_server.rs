//! One API server's manifest, and the etcd endpoints in it.

use anyhow::{Result, bail, ensure};
use muster_cluster_api::Node;
use muster_runner::Host;
use muster_tasks::{Fields, Script};

use super::change::Edit;
use super::lists::lists_in;
use crate::observe::Snapshot;

pub const MANIFEST: &str = "/etc/kubernetes/manifests/kube-apiserver.yaml";
/// A copy of the old manifest, kept until the API server is known to work with the new one. It is
/// outside the manifests folder, because there the kubelet would run it.
pub const BACKUP: &str = "/etc/kubernetes/kube-apiserver.yaml.muster-old";
pub(super) const SERVERS: &str = "--etcd-servers=";
const OVERRIDES: &str = "--etcd-servers-overrides=";

/// Returns the values of `flag` in a manifest, or in a command line with one argument on each line.
pub(super) fn values_of<'t>(flag: &str, text: &'t str) -> Vec<&'t str> {
    text.lines()
        .filter(|line| !line.trim_start().starts_with('#'))
        .flat_map(|line| line.split(flag).skip(1))
        .filter_map(|rest| rest.split(|c: char| c.is_whitespace() || "\"'".contains(c)).next())
        .collect()
}

/// Returns the flags in `text` that list etcd's endpoints, one on each line.
pub fn etcd_flags(text: &str) -> String {
    [SERVERS, OVERRIDES]
        .into_iter()
        .flat_map(|flag| {
            values_of(flag, text).into_iter().map(move |value| format!("{flag}{value}\n"))
        })
        .collect()
}

/// Returns `manifest` with its etcd flags edited. Its other URLs are not etcd's, and are left
/// alone.
pub fn edited(manifest: &str, edit: &Edit) -> String {
    let edit_line = |line: &str| {
        if etcd_flags(line).is_empty() { line.to_owned() } else { edit.apply(line) }
    };
    manifest.split_inclusive('\n').map(edit_line).collect()
}

pub struct ApiServer {
    pub host: Host,
    found: Fields,
}

impl ApiServer {
    /// Reads the API server's state on `host`. Returns `None` if the host has no API server
    /// manifest.
    pub async fn read(host: &Host) -> Result<Option<Self>> {
        let script = Script::new(include_str!("api_server.sh"));
        let found =
            host.target.read(script.var("MANIFEST", MANIFEST).var("BACKUP", BACKUP)).await?;
        Ok(found.has("manifest").then(|| Self { host: host.clone(), found }))
    }

    fn file(&self, field: &str) -> Option<String> {
        self.found.bytes(field).map(|bytes| String::from_utf8_lossy(bytes).into_owned())
    }

    pub fn manifest(&self) -> String {
        self.file("manifest").unwrap_or_default()
    }

    pub fn backup(&self) -> Option<String> {
        self.file("backup")
    }

    /// The etcd flags of each kube-apiserver process.
    pub fn running_flags(&self) -> Vec<String> {
        let processes = self.found.under("process ");
        processes.map(|(_, arguments)| etcd_flags(&String::from_utf8_lossy(arguments))).collect()
    }

    pub fn node<'s>(&self, snapshot: &'s Snapshot<'_>) -> Option<&'s Node> {
        let by_hostname =
            || snapshot.cluster.nodes.get(&self.found.text("hostname").to_lowercase());
        snapshot.node_of(&self.host.name).or_else(by_hostname)
    }

    pub async fn check(&self, edit: &Edit) -> Result<()> {
        let manifest = self.manifest();
        ensure!(!values_of(SERVERS, &manifest).is_empty(), "{MANIFEST} has no {SERVERS}");
        if let Some(url) = edit.unknown_etcd_in(&values_of(OVERRIDES, &manifest).join(" ")) {
            bail!(
                "its {OVERRIDES} names {url}, which is neither etcd.service nor etcd-events.service"
            );
        }
        let flags = etcd_flags(&manifest);
        if !edit.affects(&flags) {
            return Ok(());
        }
        let is_running = !self.running_flags().is_empty();
        ensure!(
            !is_running || self.found.has("kubelet"),
            "its kubelet is not running, so nothing would restart it"
        );
        if is_running && edit.is_removal() {
            let old = lists_in(&flags);
            for list in lists_in(&edit.apply(&flags)).iter().filter(|list| !old.contains(list)) {
                self.check_reaches(list).await?;
            }
        }
        Ok(())
    }

    /// Checks that the API server's host can reach a healthy member in `list`. A firewall may allow
    /// it to reach only the member that is being removed.
    async fn check_reaches(&self, list: &[String]) -> Result<()> {
        let manifest = self.manifest();
        let value = |flag| values_of(flag, &manifest).pop();
        let Some((certificate, key)) = value("--etcd-certfile=").zip(value("--etcd-keyfile="))
        else {
            return Ok(());
        };
        let addresses = list.iter().filter_map(|url| url.split('/').nth(2));
        let script = Script::new(include_str!("reach.sh")).var("CERTIFICATE", certificate);
        self.host.target.read(script.var("KEY", key).args(addresses)).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use crate::commands::etcd::endpoints::api_servers::mirror_pod;
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_two_flags_of_a_manifest_are_edited() {
        let manifest = |more: &str, more_for_events: &str| {
            format!(
                "    # - --etcd-servers=https://10.0.0.1:2379\n    \
                 - --etcd-servers=https://10.0.0.1:2379{more}\n    \
                 - \"--etcd-servers-overrides=/events#https://10.0.0.1:2383{more_for_events}\"\n    \
                 - --other=https://10.0.0.1:2379\n"
            )
        };
        let new = edited(&manifest("", ""), &Edit::example(false));
        assert_eq!(new, manifest(",https://10.0.0.3:2379", ";https://10.0.0.3:2383"));
    }

    #[test]
    fn a_mirror_pod_gives_the_endpoints_of_its_api_server() {
        let pod = json!({
            "metadata": { "labels": { "component": "kube-apiserver" } },
            "spec": {
                "nodeName": "cp2",
                "containers": [{ "command": ["x", "--etcd-servers=https://a:1"] }],
            },
        });
        assert_eq!(mirror_pod(&pod), Some(("cp2", "--etcd-servers=https://a:1\n".into())));
    }
}
