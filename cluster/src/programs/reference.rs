//! A member of the cluster, as the witness of which programs a new worker should get.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, ensure};
use muster_runner::{Host, Run};
use muster_tasks::Script;
use muster_tasks::transfer::Checksum;
use tokio::sync::Mutex;

use super::{Installed, Program};
use crate::cluster::Cluster;
use crate::fleet::{Fleet, canvass};
use crate::node::Membership;
use crate::settings::{self, Read};

/// By file name.
pub type Digests = BTreeMap<String, Checksum>;

pub struct Reference {
    pub host: Host,
    pub installed: Installed,
    digests: Mutex<HashMap<Program, Digests>>,
}

impl Reference {
    async fn examine(host: &Host, fleet: &Fleet, cluster: &Cluster) -> Result<Self> {
        let membership = Membership::read(&host.target).await?;
        ensure!(
            membership.configured && cluster.trusts_any(&membership.authorities),
            "it is not a member"
        );
        let installed =
            Installed::read(&host.target, &fleet.vars(&host.name)?.absolute_path("bin_dir")?)
                .await?;
        Ok(Self { host: host.clone(), installed, digests: Mutex::default() })
    }

    /// The files of `program` on this member, hashed once however many workers ask.
    pub async fn digests(&self, program: Program) -> Result<Digests> {
        let mut known = self.digests.lock().await;
        if let Some(digests) = known.get(&program) {
            return Ok(digests.clone());
        }
        let script = Script::new(include_str!("reference.sh"))
            .var("PROGRAM", program.name())
            .var("MAIN", self.installed.path(program).unwrap_or_default());
        let listing = self.host.target.read(script).await?.text("digests");
        let entry = |line: &str| {
            line.split_once(' ').and_then(|(hex, name)| Some((name.to_owned(), hex.parse().ok()?)))
        };
        Ok(known.entry(program).or_insert(listing.lines().filter_map(entry).collect()).clone())
    }
}

/// One for each architecture that has a member within reach.
#[derive(Default)]
pub struct References(Vec<Reference>);

impl References {
    /// Prefers workers, which are what a new worker should resemble, then the control plane.
    pub async fn find(
        run: &Run,
        fleet: &Fleet,
        cluster: &Cluster,
        architectures: &[&str],
    ) -> Result<Self> {
        const TRIED_AT_ONCE: usize = 3;
        let is_ready_on = |name: &&String, architecture: &str| {
            let node = fleet.vars(name).and_then(|vars| settings::node_name(&vars)).ok();
            node.and_then(|node| cluster.nodes.get(&node))
                .is_some_and(|node| node.ready && node.architecture == architecture)
        };
        let mut found = Self::default();
        for architecture in architectures {
            let workers = fleet
                .nodes
                .iter()
                .filter(|name| is_ready_on(name, architecture))
                .take(TRIED_AT_ONCE);
            let workers = workers.filter_map(|name| fleet.host(run, name).ok()).collect();
            for hosts in [workers, fleet.hosts(run, &fleet.control_plane, &fleet.etcd)?] {
                if found.0.iter().any(|member| member.installed.architecture() == *architecture) {
                    break;
                }
                let answers = canvass(
                    &hosts,
                    async |host| Reference::examine(host, fleet, cluster).await,
                    |_| true,
                );
                found.0.extend(answers.await.into_iter().filter_map(|(_, answer)| answer.ok()));
            }
        }
        Ok(found)
    }

    /// Of another architecture if need be: that one still tells the versions.
    pub fn nearest(&self, architecture: &str) -> Option<&Reference> {
        self.0.iter().min_by_key(|member| member.installed.architecture() != architecture)
    }
}
