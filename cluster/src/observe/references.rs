//! Existing nodes of the cluster, used as the reference for which binaries a new worker should get.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::{Context, Result, ensure};
use muster_cluster_node::binaries::{Binary, Installed};
use muster_cluster_node::settings::Read;
use muster_runner::Host;
use muster_tasks::Script;
use muster_tasks::transfer::Checksum;
use tokio::sync::Mutex;

use super::host::{read_binaries, read_membership};
use super::snapshot::Snapshot;
use crate::fleet::{GRACE, query_hosts};

/// Checksums by file name.
pub type Digests = BTreeMap<String, Checksum>;

pub struct Reference {
    pub host: Host,
    pub installed: Installed,
    digests: Mutex<HashMap<Binary, Digests>>,
}

impl Reference {
    async fn examine(host: &Host, snapshot: &Snapshot<'_>) -> Result<Self> {
        let Snapshot { fleet, cluster, .. } = snapshot;
        let membership = read_membership(&host.target).await?;
        ensure!(
            membership.configured && cluster.spec.trusts_any(&membership.authorities),
            "it is not a node of this cluster"
        );
        let bin_dir = fleet.vars(&host.name)?.absolute_path("bin_dir")?;
        let installed = read_binaries(&host.target, &bin_dir, false).await?;
        Ok(Self { host: host.clone(), installed, digests: Mutex::default() })
    }

    pub async fn checksum(&self, path: &str, algorithm: &str) -> Result<Checksum> {
        let script = Script::new(r#"field digest; digest "$1" "$2""#).args([algorithm, path]);
        format!("{algorithm}:{}", self.host.target.read(script).await?.text("digest")).parse()
    }

    /// The checksums of the files of `binary` on this node. They are computed once, however many
    /// workers need them.
    pub async fn digests(&self, binary: Binary) -> Result<Digests> {
        let mut known = self.digests.lock().await;
        if let Some(digests) = known.get(&binary) {
            return Ok(digests.clone());
        }
        let script = Script::new(include_str!("references.sh"))
            .var("BINARY", binary.name())
            .var("MAIN", self.installed.path(binary).unwrap_or_default());
        let listing = self.host.target.read(script).await?.text("digests");
        let entry = |line: &str| {
            line.split_once(' ').and_then(|(hex, name)| Some((name.to_owned(), hex.parse().ok()?)))
        };
        Ok(known.entry(binary).or_insert(listing.lines().filter_map(entry).collect()).clone())
    }
}

#[derive(Default)]
pub struct References {
    /// A few existing nodes for each architecture that has a reachable one.
    pub nodes: Vec<Reference>,
    /// The node that `--from-node` names.
    pub from_node: Option<Reference>,
    searched_architectures: HashSet<String>,
}

impl References {
    /// Finds reference nodes for `architectures`. It tries workers first, since a new worker should
    /// resemble them, and then the control-plane and etcd hosts.
    pub async fn find(
        &mut self,
        snapshot: &Snapshot<'_>,
        architectures: BTreeSet<&str>,
    ) -> Result<()> {
        for architecture in architectures {
            if !self.searched_architectures.insert(architecture.to_owned()) {
                continue;
            }
            let from_node = self.from_node.as_ref().map(|from_node| &from_node.host.name);
            let mut workers = snapshot.ready_workers(|node| node.architecture == architecture);
            workers.retain(|host| Some(&host.name) != from_node);
            let others = snapshot.fleet.hosts(
                snapshot.run,
                &snapshot.fleet.control_plane,
                &snapshot.fleet.etcd,
            )?;
            for hosts in [workers, others] {
                if self
                    .nodes
                    .iter()
                    .any(|reference| reference.installed.architecture() == architecture)
                {
                    break;
                }
                let answers = query_hosts(
                    &hosts,
                    async |host| Reference::examine(host, snapshot).await,
                    |_| true,
                    GRACE,
                );
                self.nodes.extend(answers.await.into_iter().filter_map(|(_, answer)| answer.ok()));
            }
        }
        Ok(())
    }

    pub async fn examine_from_node(&mut self, snapshot: &Snapshot<'_>, name: &str) -> Result<()> {
        let examined = async {
            let host = snapshot.fleet.host(snapshot.run, name)?;
            let node_name = read_membership(&host.target).await?.node_name;
            // Old versions of kops gave all kubelets one certificate, which names no Node. The Node
            // is then found from the inventory.
            let node = match node_name {
                Some(node_name) => snapshot.cluster.nodes.get(&node_name),
                None => snapshot.node_of(name),
            };
            let node = node.context("it is not a node of this cluster")?;
            ensure!(node.ready, "its Node is not Ready: {}", node.condition);
            Reference::examine(&host, snapshot).await
        };
        if self.from_node.is_none() {
            self.from_node = Some(examined.await.with_context(|| format!("--from-node {name}"))?);
        }
        Ok(())
    }

    /// The best reference node for `architecture`. If there is none of that architecture, one of
    /// another is returned, since it still shows which versions to install.
    pub fn best_for(&self, architecture: &str) -> Option<&Reference> {
        let all = self.from_node.iter().chain(&self.nodes);
        all.min_by_key(|reference| reference.installed.architecture() != architecture)
    }
}
