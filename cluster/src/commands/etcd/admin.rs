//! Listing and changing etcd's members, by running etcdctl on a healthy member.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures::future::join_all;
use muster_cluster_node::cluster::share_an_authority;
use muster_cluster_node::settings::Read;
use muster_cluster_node::view::ClusterView;
use muster_runner::{Host, Run, Stopped};
use muster_tasks::{Permit, Script};
use serde::Deserialize;
use url::Url;

use crate::fleet::query_hosts;
use crate::observe::Snapshot;
use crate::observe::etcd::{Etcd, Instance, etcdctl_script, examine_instance, has_events_service};
use crate::steps::snapshot_etcd;
use crate::wait::until;

const CHANGE_TIMEOUT: Duration = Duration::from_secs(60);
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Member {
    #[serde(rename = "ID")]
    id: u64,
    /// The name is empty until the member has started.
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
    /// A healthy member that etcd has not listed.
    pub fn described(name: &str, peer_urls: Vec<String>, client_urls: Vec<String>) -> Self {
        Self { name: name.into(), peer_urls, client_urls, is_healthy: true, ..Self::default() }
    }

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

/// Returns the names and addresses by which the other members may know `host`, according to the
/// inventory.
pub fn names_of(snapshot: &Snapshot<'_>, host: &Host) -> Vec<String> {
    let inventory_address =
        snapshot.host_address(&host.name).address.map(|address| address.to_string());
    let vars = snapshot.vars(&host.name).ok();
    let access_addresses = Instance::ALL
        .into_iter()
        .filter_map(|instance| vars.as_ref()?.filled(instance.address_variable()).ok()?);
    inventory_address
        .into_iter()
        .chain(access_addresses)
        .chain(host.connection.address().map(String::from))
        .chain([host.name.clone()])
        .collect()
}

/// One etcd cluster, and the healthy member through which it is reached.
pub struct EtcdAdmin {
    pub etcd: Etcd,
    pub instance: Instance,
}

/// The etcd clusters whose members change together.
pub struct EtcdAdmins {
    /// The main etcd. It is reached through a host with the CA's key, if there is such a host.
    pub main: EtcdAdmin,
    pub events: Option<EtcdAdmin>,
}

impl EtcdAdmins {
    /// Finds a healthy member of each etcd cluster, on any host except `other_than`.
    pub async fn find(snapshot: &Snapshot<'_>, other_than: &Host) -> Result<Self> {
        ensure!(
            !snapshot.cluster.spec.kubeadm.has_stacked_etcd(),
            "this cluster's etcd runs in kubeadm's static pods; \
             its members come and go with `muster control-plane add` and `remove`"
        );
        let mut hosts = snapshot.fleet.hosts(snapshot.run, &snapshot.fleet.etcd, &[])?;
        hosts.retain(|host| host.name != other_than.name);
        ensure!(
            !hosts.is_empty(),
            "the group etcd has no other host, and etcd cannot be left with no member"
        );
        let main =
            EtcdAdmin { etcd: Etcd::among(snapshot, &hosts).await?, instance: Instance::Main };
        let events = Self::find_events(&main, &hosts, other_than).await?;
        Ok(Self { main, events })
    }

    /// Finds the etcd for events, if there is one. The hosts are checked and not the inventory,
    /// because it may have been enabled with `-e`.
    async fn find_events(
        main: &EtcdAdmin,
        hosts: &[Host],
        other_than: &Host,
    ) -> Result<Option<EtcdAdmin>> {
        let all_hosts = hosts.iter().chain([other_than]);
        let results = join_all(all_hosts.map(has_events_service)).await;
        if !results.iter().any(|result| matches!(result, Ok(true))) {
            return Ok(None);
        }
        let instance = Instance::Events;
        let examine = async |host: &Host| examine_instance(host, instance).await;
        let mut reasons = String::new();
        for (host, result) in query_hosts(hosts, examine, |_| true, Duration::ZERO).await {
            match result {
                Ok(etcd) if share_an_authority(&etcd.trusted, &main.etcd.trusted) => {
                    return Ok(Some(EtcdAdmin { etcd, instance }));
                }
                Ok(_) => bail!("etcd-events on {} has another CA than etcd", host.name),
                Err(error) => reasons += &format!("\n{}: {error:#}", host.name),
            }
        }
        bail!(
            "no other host is a healthy member of etcd-events; repair it, or give it more members \
             with `muster etcd add`, or disable its service on every host if nothing uses \
             it{reasons}"
        )
    }
}

impl EtcdAdmin {
    pub fn script(&self, body: &'static str, timeout_seconds: u32) -> Script {
        etcdctl_script(self.instance, body, timeout_seconds)
    }

    /// Checks that `host` runs a healthy member of this instance.
    pub async fn check_health(&self, host: &Host) -> Result<()> {
        examine_instance(host, self.instance).await.map(drop)
    }

    pub async fn members(&self) -> Result<Vec<Member>> {
        #[derive(Deserialize)]
        struct List {
            members: Vec<Member>,
        }
        let target = &self.etcd.host.target;
        let list_members =
            self.script(r#"field list; etcdctl_at "$local_url" member list -w json"#, 8);
        let listed = target.read(list_members).await?.text("list");
        let mut members =
            serde_json::from_str::<List>(&listed).context("etcdctl lists no members")?.members;
        let check_each = r#"check() {
                ! etcdctl_at "$1" endpoint health >/dev/null 2>&1 || echo "$1"
            }
            field healthy; for address; do check "$address" & done; wait"#;
        let voters = members
            .iter()
            .filter(|member| !member.is_learner)
            .filter_map(|member| member.client_urls.first());
        let healthy = target.read(self.script(check_each, 4).args(voters)).await?.words("healthy");
        members.iter_mut().for_each(|member| {
            member.is_healthy = member.client_urls.iter().any(|url| healthy.contains(url))
        });
        Ok(members)
    }

    async fn run_etcdctl(&self, permit: Permit, arguments: &[&str]) -> Result<()> {
        let script = self.script(r#"etcdctl_at "$local_url" "$@""#, 15).args(arguments);
        self.etcd.host.target.write(permit, script).await.map(drop)
    }

    /// Moves leadership from `leaving` to `successor`. Simply removing the leader would leave etcd
    /// without one until an election.
    async fn move_leadership(
        &self,
        permit: Permit,
        leaving: &Member,
        successor: &Member,
    ) -> Result<()> {
        let Some(url) = leaving.client_urls.first().filter(|_| leaving.is_healthy) else {
            return Ok(());
        };
        // The command fails if the member is not the leader, and then there is nothing to move.
        let move_leader = r#"etcdctl_at "$1" move-leader "$2" || true"#;
        let script = self.script(move_leader, 15).args([url, &successor.id()]);
        self.etcd.host.target.write(permit, script).await.map(drop)
    }

    async fn member_at(&self, names: &[String]) -> Result<Option<Member>> {
        Ok(self.members().await?.into_iter().find(|member| member.is_at(names)))
    }

    /// Adds `host`, which the members know by `names`, as a learner.
    pub async fn add_learner(
        &self,
        permit: Permit,
        host: &Host,
        (name, peer_url): (&str, &str),
        names: &[String],
    ) -> Result<()> {
        // Retry, because etcd refuses a membership change for some seconds after the last one. List
        // the members before each attempt, because a request whose response was lost may have
        // succeeded.
        let arguments = ["member", "add", name, "--learner", "--peer-urls", peer_url];
        let add = async || match self.member_at(names).await? {
            Some(_) => Ok(()),
            None => self.run_etcdctl(permit, &arguments).await,
        };
        until(host, CHANGE_TIMEOUT, "etcd to take a learner", add).await
    }

    /// Makes the learner on `host` a voter once it has caught up. `log` says where its log is.
    pub async fn promote(
        &self,
        permit: Permit,
        host: &Host,
        names: &[String],
        log: &str,
    ) -> Result<()> {
        let promote = async || {
            let member = self.member_at(names).await?.context("it is no longer a member")?;
            if member.is_learner {
                self.run_etcdctl(permit, &["member", "promote", &member.id()]).await?;
            }
            self.check_health(host).await
        };
        until(host, CATCH_UP_TIMEOUT, &format!("it to catch up ({log})"), promote).await
    }

    /// Removes the member of `host`, and waits until the `others` are healthy without it.
    pub async fn remove(
        &self,
        permit: Permit,
        host: &Host,
        leaving: &Member,
        others: &[Member],
    ) -> Result<()> {
        let successor = others.iter().find(|member| member.is_healthy);
        let successor = successor.context("there is no member to take over")?;
        self.move_leadership(permit, leaving, successor).await?;
        let remove = async || {
            if self.members().await?.iter().any(|member| member.id == leaving.id) {
                self.run_etcdctl(permit, &["member", "remove", &leaving.id()]).await?;
            }
            Ok(())
        };
        until(host, CHANGE_TIMEOUT, "etcd to remove the member", remove).await?;
        let is_healthy = async || self.check_health(&self.etcd.host).await;
        until(host, CHANGE_TIMEOUT, "etcd to be healthy", is_healthy).await
    }

    pub async fn snapshot(&self) -> Result<(), Stopped> {
        snapshot_etcd(&self.etcd.host, self.instance).await
    }
}

pub fn warn_if_even(run: &Run, members: usize) {
    if members.is_multiple_of(2) {
        run.warn(format!(
            "etcd now has {members} members, and survives no more failures than with one fewer"
        ));
    }
}

/// Checks that the members in `remaining` have a quorum with their current health.
pub fn check_quorum(instance: Instance, remaining: &[Member]) -> Result<()> {
    let voters = remaining.iter().filter(|member| !member.is_learner);
    let (healthy, unhealthy): (Vec<_>, Vec<_>) = voters.partition(|member| member.is_healthy);
    if healthy.len() <= unhealthy.len() {
        let names: Vec<_> = unhealthy.iter().map(|member| member.title()).collect();
        bail!(
            "without it {} would have no quorum: {} healthy, and not healthy: {}",
            instance.name(),
            healthy.len(),
            names.join(", ")
        );
    }
    Ok(())
}
