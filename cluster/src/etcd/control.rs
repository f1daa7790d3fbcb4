//! Asking and telling etcd about its members, through one that is healthy.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use muster_runner::{Host, Stopped};
use muster_tasks::{Command, Permit, Script};
use serde::Deserialize;
use url::Url;

use super::Etcd;
use super::members::as_member;
use crate::site::Site;

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Member {
    #[serde(rename = "ID")]
    id: u64,
    /// Empty until it has started.
    pub name: String,
    #[serde(rename = "peerURLs")]
    pub peer_urls: Vec<String>,
    #[serde(rename = "clientURLs")]
    pub client_urls: Vec<String>,
    #[serde(rename = "isLearner")]
    pub is_learner: bool,
    #[serde(skip)]
    pub is_healthy: bool,
}

impl Member {
    pub fn id(&self) -> String {
        format!("{:x}", self.id)
    }

    pub fn is_at(&self, names: &[String]) -> bool {
        self.peer_urls.iter().filter_map(|url| Url::parse(url).ok()).any(|url| is_at(&url, names))
    }

    pub fn title(&self) -> &str {
        self.peer_urls.first().filter(|_| self.name.is_empty()).unwrap_or(&self.name)
    }
}

pub fn is_at(url: &Url, names: &[String]) -> bool {
    url.host_str()
        .is_some_and(|host| names.iter().any(|name| name == host.trim_matches(['[', ']'])))
}

/// What the other members may call a host, as far as the inventory tells.
pub fn names_of(site: &Site<'_>, host: &Host) -> Vec<String> {
    let stated = site.listed(&host.name).address.map(|address| address.to_string());
    stated
        .into_iter()
        .chain(host.connection.address().map(String::from))
        .chain([host.name.clone()])
        .collect()
}

pub struct Control(pub Etcd);

pub fn script(body: &'static str, patience_seconds: u32) -> Script {
    as_member(body, include_str!("control.sh"), patience_seconds)
}

impl Control {
    /// Through any member but `other_than`, and one with the CA's key if there is one.
    pub async fn find(site: &Site<'_>, other_than: &Host) -> Result<Self> {
        ensure!(
            site.cluster.kubeadm.etcd.get("external").is_some(),
            "this cluster's etcd runs in kubeadm's static pods; muster changes the members only of an etcd that runs as a service"
        );
        let mut hosts = site.fleet.hosts(site.run, &site.fleet.etcd, &[])?;
        hosts.retain(|host| host.name != other_than.name);
        ensure!(
            !hosts.is_empty(),
            "the group etcd has no other host, and etcd cannot be left with no member"
        );
        Ok(Self(Etcd::among(site, &hosts).await?))
    }

    pub async fn members(&self) -> Result<Vec<Member>> {
        #[derive(Deserialize)]
        struct List {
            members: Vec<Member>,
        }
        let target = &self.0.host.target;
        let listed = target
            .read(script(r#"field list; control "$own" member list -w json"#, 8))
            .await?
            .text("list");
        let mut members =
            serde_json::from_str::<List>(&listed).context("etcdctl lists no members")?.members;
        let each = r#"field healthy; for address; do { ! control "$address" endpoint health >/dev/null 2>&1 || echo "$address"; } & done; wait"#;
        let voters = members
            .iter()
            .filter(|member| !member.is_learner)
            .filter_map(|member| member.client_urls.first());
        let healthy = target.read(script(each, 4).args(voters)).await?.words("healthy");
        members.iter_mut().for_each(|member| {
            member.is_healthy = member.client_urls.iter().any(|url| healthy.contains(url))
        });
        Ok(members)
    }

    pub async fn tell(&self, permit: Permit, arguments: &[&str]) -> Result<()> {
        self.0
            .host
            .target
            .write(permit, script(r#"control "$own" "$@""#, 15).args(arguments))
            .await
            .map(drop)
    }

    /// A leader that is simply removed leaves etcd without one until an election.
    pub async fn relieve(&self, permit: Permit, leaver: &Member, heir: &Member) -> Result<()> {
        let Some(url) = leaver.client_urls.first().filter(|_| leaver.is_healthy) else {
            return Ok(());
        };
        // It fails if the member does not lead, which is as good.
        let hand_over = r#"control "$1" move-leader "$2" || true"#;
        self.0
            .host
            .target
            .write(permit, script(hand_over, 15).args([url, &heir.id()]))
            .await
            .map(drop)
    }

    pub async fn snapshot(&self) -> Result<(), Stopped> {
        const SAVE: &str = r#"umask 077; folder=/var/backups/etcd-$(date +%Y-%m-%d_%H:%M:%S); mkdir -p "$folder" && control "$own" snapshot save "$folder/snapshot.db" >&2"#;
        let host = &self.0.host;
        let save = async |permit| {
            host.target
                .write(permit, Command::from(script(SAVE, 600)).deadline(Duration::from_secs(660)))
                .await
                .map(drop)
        };
        host.change("take a snapshot", vec!["save etcd's data under /var/backups".into()], save)
            .await
    }
}

/// That `voters` can agree as they are.
pub fn check_quorum<'m>(voters: impl Iterator<Item = &'m Member>, when: &str) -> Result<()> {
    let (well, ill): (Vec<_>, Vec<_>) = voters.partition(|member| member.is_healthy);
    if well.len() <= ill.len() {
        let names: Vec<_> = ill.iter().map(|member| member.title()).collect();
        bail!(
            "{when} etcd would have no quorum: {} healthy, and not healthy: {}",
            well.len(),
            names.join(", ")
        );
    }
    Ok(())
}
