//! A member of the cluster, as the witness of which programs a new worker should get.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::{Context, Result, ensure};
use muster_runner::Host;
use muster_tasks::Script;
use muster_tasks::transfer::Checksum;
use tokio::sync::Mutex;

use super::{Installed, Program};
use crate::fleet::{GRACE, canvass};
use crate::node::Membership;
use crate::settings::Read;
use crate::site::Site;

/// By file name.
pub type Digests = BTreeMap<String, Checksum>;

pub struct Reference {
    pub host: Host,
    pub installed: Installed,
    digests: Mutex<HashMap<Program, Digests>>,
}

impl Reference {
    async fn examine(host: &Host, site: &Site<'_>) -> Result<Self> {
        let Site { fleet, cluster, .. } = site;
        let membership = Membership::read(&host.target).await?;
        ensure!(
            membership.configured && cluster.trusts_any(&membership.authorities),
            "it is not a member"
        );
        let installed = Installed::read(
            &host.target,
            &fleet.vars(&host.name)?.absolute_path("bin_dir")?,
            false,
        )
        .await?;
        Ok(Self { host: host.clone(), installed, digests: Mutex::default() })
    }

    pub async fn checksum(&self, path: &str, algorithm: &str) -> Result<Checksum> {
        let script = Script::new(r#"field digest; digest "$1" "$2""#).args([algorithm, path]);
        format!("{algorithm}:{}", self.host.target.read(script).await?.text("digest")).parse()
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

#[derive(Default)]
pub struct References {
    /// Some for each architecture that has a member within reach.
    pub(super) members: Vec<Reference>,
    /// `--from-node`
    pub lender: Option<Reference>,
    sought: HashSet<String>,
}

impl References {
    /// Prefers workers, which are what a new worker should resemble, then the control plane.
    pub async fn find(&mut self, site: &Site<'_>, architectures: BTreeSet<&str>) -> Result<()> {
        for architecture in architectures {
            if !self.sought.insert(architecture.to_owned()) {
                continue;
            }
            let lender = self.lender.as_ref().map(|lender| &lender.host.name);
            let mut workers = site.ready_workers(|node| node.architecture == architecture);
            workers.retain(|host| Some(&host.name) != lender);
            let others = site.fleet.hosts(site.run, &site.fleet.control_plane, &site.fleet.etcd)?;
            for hosts in [workers, others] {
                if self.members.iter().any(|member| member.installed.architecture() == architecture)
                {
                    break;
                }
                let answers = canvass(
                    &hosts,
                    async |host| Reference::examine(host, site).await,
                    |_| true,
                    GRACE,
                );
                self.members
                    .extend(answers.await.into_iter().filter_map(|(_, answer)| answer.ok()));
            }
        }
        Ok(())
    }

    pub async fn borrow_from(&mut self, site: &Site<'_>, name: &str) -> Result<()> {
        let examined = async {
            let host = site.fleet.host(site.run, name)?;
            let node = Membership::read(&host.target).await?.node_name;
            // Old kops gave all its kubelets one certificate.
            let node = (node
                .map_or_else(|| site.node_of(name), |node| site.cluster.nodes.get(&node)))
            .context("it is not a member")?;
            ensure!(node.ready, "its Node is not Ready: {}", node.condition);
            Reference::examine(&host, site).await
        };
        if self.lender.is_none() {
            self.lender = Some(examined.await.with_context(|| format!("--from-node {name}"))?);
        }
        Ok(())
    }

    /// Of another architecture if need be: that one still tells the versions.
    pub fn nearest(&self, architecture: &str) -> Option<&Reference> {
        let all = self.lender.iter().chain(&self.members);
        all.min_by_key(|member| member.installed.architecture() != architecture)
    }
}
