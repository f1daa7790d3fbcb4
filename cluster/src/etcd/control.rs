//! Asking and telling etcd about its members, through one that is healthy.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures::future::join_all;
use muster_runner::{Host, Stopped};
use muster_tasks::{Command, Permit, Script};
use serde::Deserialize;
use url::Url;

use super::Etcd;
use super::instance::Instance;
use super::member::examine_instance;
use super::members::{as_member, has_events_service};
use crate::cluster::share_an_authority;
use crate::fleet::canvass;
use crate::settings::Read;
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
    let vars = site.vars(&host.name).ok();
    let access_addresses = Instance::ALL
        .into_iter()
        .filter_map(|instance| vars.as_ref()?.filled(instance.address_variable()).ok()?);
    stated
        .into_iter()
        .chain(access_addresses)
        .chain(host.connection.address().map(String::from))
        .chain([host.name.clone()])
        .collect()
}

/// One etcd cluster, and the healthy member through which it is reached.
pub struct Control {
    pub etcd: Etcd,
    pub instance: Instance,
}

/// The etcd clusters whose members change together.
pub struct Controls {
    /// On a host with the CA's key, if there is one.
    pub main: Control,
    pub events: Option<Control>,
}

impl Controls {
    /// Through any members but those on `other_than`.
    pub async fn find(site: &Site<'_>, other_than: &Host) -> Result<Self> {
        ensure!(
            site.cluster.kubeadm.etcd.get("external").is_some(),
            "this cluster's etcd runs in kubeadm's static pods; \
             muster changes the members only of an etcd that runs as a service"
        );
        let mut hosts = site.fleet.hosts(site.run, &site.fleet.etcd, &[])?;
        hosts.retain(|host| host.name != other_than.name);
        ensure!(
            !hosts.is_empty(),
            "the group etcd has no other host, and etcd cannot be left with no member"
        );
        let main = Control { etcd: Etcd::among(site, &hosts).await?, instance: Instance::Main };
        let events = Self::find_events(&main, &hosts, other_than).await?;
        Ok(Self { main, events })
    }

    /// The hosts tell whether there is an etcd for events. The inventory may not, if it was made with `-e`.
    async fn find_events(
        main: &Control,
        hosts: &[Host],
        other_than: &Host,
    ) -> Result<Option<Control>> {
        let everyone = hosts.iter().chain([other_than]);
        let answers = join_all(everyone.map(has_events_service)).await;
        if !answers.iter().any(|answer| matches!(answer, Ok(true))) {
            return Ok(None);
        }
        let instance = Instance::Events;
        let examine = async |host: &Host| examine_instance(host, instance).await;
        let mut reasons = String::new();
        for (host, answer) in canvass(hosts, examine, |_| true, Duration::ZERO).await {
            match answer {
                Ok(etcd) if share_an_authority(&etcd.trusted, &main.etcd.trusted) => {
                    return Ok(Some(Control { etcd, instance }));
                }
                Ok(_) => bail!("etcd-events on {} has another CA than etcd", host.name),
                Err(error) => reasons += &format!("\n{}: {error:#}", host.name),
            }
        }
        bail!(
            "no other host is a healthy member of etcd-events; mend it, or give it more members with \
             `muster etcd add`, or disable its service on every host if nothing uses it{reasons}"
        )
    }
}

impl Control {
    pub fn script(&self, body: &'static str, patience_seconds: u32) -> Script {
        as_member(self.instance, body, include_str!("control.sh"), patience_seconds)
    }

    /// Whether `host` runs a healthy member of this instance.
    pub async fn check_health(&self, host: &Host) -> Result<()> {
        examine_instance(host, self.instance).await.map(drop)
    }

    pub async fn members(&self) -> Result<Vec<Member>> {
        #[derive(Deserialize)]
        struct List {
            members: Vec<Member>,
        }
        let target = &self.etcd.host.target;
        let listed = target
            .read(self.script(r#"field list; control "$own" member list -w json"#, 8))
            .await?
            .text("list");
        let mut members =
            serde_json::from_str::<List>(&listed).context("etcdctl lists no members")?.members;
        let each = r#"check() { ! control "$1" endpoint health >/dev/null 2>&1 || echo "$1"; }
            field healthy; for address; do check "$address" & done; wait"#;
        let voters = members
            .iter()
            .filter(|member| !member.is_learner)
            .filter_map(|member| member.client_urls.first());
        let healthy = target.read(self.script(each, 4).args(voters)).await?.words("healthy");
        members.iter_mut().for_each(|member| {
            member.is_healthy = member.client_urls.iter().any(|url| healthy.contains(url))
        });
        Ok(members)
    }

    pub async fn tell(&self, permit: Permit, arguments: &[&str]) -> Result<()> {
        self.etcd
            .host
            .target
            .write(permit, self.script(r#"control "$own" "$@""#, 15).args(arguments))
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
        self.etcd
            .host
            .target
            .write(permit, self.script(hand_over, 15).args([url, &heir.id()]))
            .await
            .map(drop)
    }

    pub async fn snapshot(&self) -> Result<(), Stopped> {
        const SAVE: &str = r#"umask 077; folder=/var/backups/$UNIT-$(date +%Y-%m-%d_%H:%M:%S)
            mkdir -p "$folder" && control "$own" snapshot save "$folder/snapshot.db" >&2"#;
        let host = &self.etcd.host;
        let save = async |permit| {
            host.target
                .write(
                    permit,
                    Command::from(self.script(SAVE, 600)).deadline(Duration::from_secs(660)),
                )
                .await
                .map(drop)
        };
        let summary = format!("save the data of {} under /var/backups", self.instance.name());
        host.change("take a snapshot", vec![summary], save).await
    }
}

/// That the members which stay can agree as they are.
pub fn check_quorum(instance: Instance, staying: &[Member]) -> Result<()> {
    let voters = staying.iter().filter(|member| !member.is_learner);
    let (well, ill): (Vec<_>, Vec<_>) = voters.partition(|member| member.is_healthy);
    if well.len() <= ill.len() {
        let names: Vec<_> = ill.iter().map(|member| member.title()).collect();
        bail!(
            "without it {} would have no quorum: {} healthy, and not healthy: {}",
            instance.name(),
            well.len(),
            names.join(", ")
        );
    }
    Ok(())
}
