//! The API servers' `--etcd-servers` and `--etcd-servers-overrides`.

use anyhow::{Context, Result, bail, ensure};
use futures::future::join_all;
use muster_cluster_api::{Node, each, text};
use muster_cluster_node::rollout_record::is_unfinished;
use muster_runner::{Host, Stopped};
use muster_tasks::{Fields, Script, Unreachable};
use serde_json::Value;

use super::Update;
use super::change::Edit;
use super::lists::lists_in;
use super::restart::Restart;
use crate::site::Site;

pub const MANIFEST: &str = "/etc/kubernetes/manifests/kube-apiserver.yaml";
/// A copy of the old manifest, kept until the API server is known to work with the new one. It is
/// outside the manifests folder, because there the kubelet would run it.
pub const BACKUP: &str = "/etc/kubernetes/kube-apiserver.yaml.muster-old";
const SERVERS: &str = "--etcd-servers=";
const OVERRIDES: &str = "--etcd-servers-overrides=";

/// Returns the values of `flag` in a manifest, or in a command line with one argument on each line.
fn values_of<'t>(flag: &str, text: &'t str) -> Vec<&'t str> {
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

pub struct ApiServer {
    host: Host,
    found: Fields,
}

pub struct ApiServers {
    reachable: Vec<ApiServer>,
    unreachable: Vec<Host>,
}

impl ApiServers {
    pub async fn read(site: &Site<'_>) -> Result<Self> {
        let hosts = site.fleet.hosts(site.run, &site.fleet.control_plane, &[])?;
        let results = join_all(hosts.iter().map(ApiServer::read)).await;
        let mut servers = Self { reachable: Vec::new(), unreachable: Vec::new() };
        for (host, result) in hosts.into_iter().zip(results) {
            match result {
                Ok(server) => servers.reachable.extend(server),
                Err(error) if error.is::<Unreachable>() => servers.unreachable.push(host),
                Err(error) => return Err(error.context(format!("the API server on {}", host.name))),
            }
        }
        Ok(servers)
    }

    /// Returns the endpoints of the main etcd that the reachable API servers use.
    pub fn endpoints(&self) -> Vec<String> {
        let endpoint_lists =
            |server: &ApiServer| lists_in(&values_of(SERVERS, &server.manifest()).join(","));
        self.reachable.iter().flat_map(endpoint_lists).flatten().collect()
    }

    /// Checks that the API servers can be updated. `pods` are the pods in kube-system. The mirror
    /// pods among them give the flags of the API servers whose hosts muster cannot log in to.
    pub async fn check(&self, update: &Update<'_>, pods: &[Value]) -> Result<()> {
        let Update { site, subject, edit, down_nodes, .. } = update;
        for server in &self.reachable {
            let checked = server.check(&update.edit_on(&server.host)).await;
            checked.with_context(|| {
                format!("the API server on {} cannot be updated", server.host.name)
            })?;
        }
        let is_node = |host: &Host, node: &str| {
            site.node_of(&host.name).is_some_and(|host_node| host_node.name == node)
        };
        for (node, flags) in pods.iter().filter_map(mirror_pod) {
            let runs_there = |server: &ApiServer| {
                server.node(site).is_some_and(|host_node| host_node.name == node)
            };
            if self.reachable.iter().any(runs_there) || !edit.affects(&flags) {
                continue;
            }
            let is_listed = self.unreachable.iter().any(|host| is_node(host, node));
            let why = if is_listed { "cannot be reached" } else { "is not in kube_control_plane" };
            ensure!(
                down_nodes.contains(node),
                "the API server on {node} cannot be updated: its Node is Ready, and its host {why}"
            );
            ensure!(
                !edit.cuts_off(&flags) || (is_node(subject, node) && edit.removes_dead_member()),
                "the API server on {node} would come back to no etcd member, and its host {why}; \
                 bring it back first, or delete its Node"
            );
            subject.warn(format!(
                "the API server on {node} is down, and keeps its etcd endpoints; if it comes back, \
                 run this again"
            ));
        }
        Ok(())
    }

    pub async fn update(&self, update: &Update<'_>) -> Result<(), Stopped> {
        let mut restarts = Vec::new();
        for server in &self.reachable {
            let edit = update.edit_on(&server.host);
            let node = server.node(update.site);
            let plan = async {
                // An interrupted run may have left the API server restarting.
                let is_resumed = server.backup().is_some() || is_unfinished(node, &update.command)?;
                if !is_resumed && !edit.affects(&etcd_flags(&server.manifest())) {
                    return Ok(None);
                }
                let node = node.map(|node| node.name.clone());
                Restart::plan(&server.host, node, &edit, update.options.ready_timeout)
                    .await
                    .map(Some)
            };
            restarts.extend(server.host.read_only_task("examine its API server", plan).await?);
        }
        update.roll_out("update the API servers", &restarts).await
    }
}

/// The Node and the etcd flags of an API server's mirror pod.
fn mirror_pod(pod: &Value) -> Option<(&str, String)> {
    if pod["metadata"]["labels"]["component"] != "kube-apiserver" {
        return None;
    }
    let words: Vec<_> = each(&pod["spec"]["containers"])
        .flat_map(|container| each(&container["command"]).chain(each(&container["args"])))
        .map(text)
        .collect();
    Some((pod["spec"]["nodeName"].as_str()?, etcd_flags(&words.join("\n"))))
}

/// Returns `manifest` with its etcd flags edited. Its other URLs are not etcd's, and are left
/// alone.
pub fn edited(manifest: &str, edit: &Edit) -> String {
    let edit_line = |line: &str| {
        if etcd_flags(line).is_empty() { line.to_owned() } else { edit.apply(line) }
    };
    manifest.split_inclusive('\n').map(edit_line).collect()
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

    fn node<'s>(&self, site: &'s Site<'_>) -> Option<&'s Node> {
        let by_hostname = || site.cluster.nodes.get(&self.found.text("hostname").to_lowercase());
        site.node_of(&self.host.name).or_else(by_hostname)
    }

    async fn check(&self, edit: &Edit) -> Result<()> {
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
