//! The members of the restored etcd, which are all replaced together.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use aws_lc_rs::digest::{SHA256, digest};
use muster_cluster_node::control_plane::HostFiles;
use muster_runner::{Host, Stopped};
use muster_tasks::Permit;

use super::control_plane::ControlPlaneHost;
use super::etcd_data::{MemberData, NewCluster};
use super::etcd_service::{self, ServiceHost};
use super::forks::{names_of, on_all};
use super::survey::Survey;
use crate::archive::{Archive, EtcdRecord, LargeFile};
use crate::commands::etcd::{Clients, ListChange, Member, initial_cluster};
use crate::observe::Snapshot;
use crate::observe::etcd::Instance;
use crate::rollout::RolloutOptions;

/// The restored revision is the Unix time multiplied by this. etcd writes fewer revisions in a
/// second, so the result is above any that a client has seen, also after an earlier restore.
const REVISIONS_PER_SECOND: i64 = 100_000;
/// What etcd's manual advises. It applies if the clock is behind an earlier restore's.
const LEAST_BUMP: i64 = 1_000_000_000;

pub struct EtcdMembers<'a> {
    archive: &'a Archive<'a>,
    snapshot: &'a Snapshot<'a>,
    /// Empty for a stacked etcd.
    service_hosts: Vec<ServiceHost<'a>>,
    clusters: Vec<RestoredCluster<'a>>,
    /// How the lists of a service's endpoints change.
    pub list_changes: Vec<ListChange>,
    /// It is the same for each run with this backup and these members.
    id: String,
    /// Whether an earlier run got as far as starting the members on the new data.
    pub has_started: bool,
}

struct RestoredCluster<'a> {
    instance: Instance,
    record: &'a EtcdRecord,
    snapshot: &'a LargeFile,
    members: Vec<MemberData>,
}

impl RestoredCluster<'_> {
    fn listed(&self) -> Vec<Member> {
        self.members.iter().map(|data| data.member.clone()).collect()
    }

    fn initial_cluster(&self) -> String {
        initial_cluster(&self.listed()).join(",")
    }

    fn list_changes(&self, snapshot: &Snapshot<'_>) -> Result<Vec<ListChange>> {
        let new = self.listed();
        let old = self.record.members.iter().map(|member| {
            Member::described(&member.name, member.peer_urls.clone(), member.client_urls.clone())
        });
        let old = Vec::from_iter(old);
        let is_in = |list: &[Member], member: &Member| {
            list.iter().any(|one| one.client_urls == member.client_urls)
        };
        let all = [old.clone(), new.clone()].concat();
        let added = new.iter().filter(|member| !is_in(&old, member));
        let added =
            added.map(|member| ListChange::adding(snapshot, self.instance, member, &[], &all));
        let gone = old.iter().filter(|member| !is_in(&new, member));
        let gone = gone
            .map(|member| ListChange::removing(snapshot, self.instance, Some(member), &[], &new));
        added.chain(gone).collect()
    }
}

fn stacked_member(host: &ControlPlaneHost<'_>) -> Result<MemberData> {
    let (template, address) = host.template();
    let pod = template.etcd_pod_at(address)?;
    let flag = |name| pod.flag(name).with_context(|| format!("etcd's manifest has no --{name}"));
    let urls = |name| anyhow::Ok(flag(name)?.split(',').map(String::from).collect());
    ensure!(pod.flag("wal-dir").is_none(), "etcd has --wal-dir, and must be restored by hand");
    let name = if host.is_new() { &host.worker.name } else { flag("name")? };
    Ok(MemberData {
        host: host.host().clone(),
        member: Member::described(
            name,
            urls("initial-advertise-peer-urls")?,
            urls("advertise-client-urls")?,
        ),
        folder: pod.flag_path("data-dir").context("etcd's manifest has no --data-dir")?,
        bin_dir: host.bin_dir()?,
        image: Some(pod.image.clone()),
    })
}

fn service_members(
    snapshot: &Snapshot<'_>,
    hosts: &[ServiceHost<'_>],
    instance: Instance,
) -> Result<Vec<MemberData>> {
    let mut taken = Vec::from_iter(hosts.iter().filter_map(|host| host.own_name(instance)));
    let mut members = Vec::new();
    for (position, host) in hosts.iter().enumerate() {
        // kubespray numbers the members by their positions in the group `etcd`.
        let mut names =
            (position + 1..).map(|number| format!("etcd{number}{}", instance.member_suffix()));
        let free_name = names.find(|name| !taken.contains(name)).unwrap_or_default();
        let member = host.member(snapshot, instance, free_name).context(host.host.name.clone())?;
        taken.push(member.member.name.clone());
        members.push(member);
    }
    Ok(members)
}

impl<'a> EtcdMembers<'a> {
    pub async fn plan(
        archive: &'a Archive<'a>,
        survey: &'a Survey<'a>,
        hosts: &[ControlPlaneHost<'_>],
    ) -> Result<Self> {
        let snapshot = &survey.snapshot;
        let is_stacked = snapshot.cluster.spec.kubeadm.has_stacked_etcd();
        let mut service_hosts = Vec::new();
        if !is_stacked {
            for host in snapshot.fleet.hosts(snapshot.run, &snapshot.fleet.etcd, &[])? {
                let name = host.name.clone();
                service_hosts.push(ServiceHost::examine(archive, host).await.context(name)?);
            }
            ensure!(
                !service_hosts.is_empty(),
                "the backup's etcd is a service, and the group etcd has no host"
            );
        }
        let mut clusters = Vec::new();
        let mut list_changes = Vec::new();
        for (instance, record) in Instance::ALL.into_iter().zip(&archive.manifest.etcd) {
            let members = match is_stacked {
                true => hosts.iter().map(stacked_member).collect::<Result<_>>()?,
                false => service_members(snapshot, &service_hosts, instance)?,
            };
            let file = archive.manifest.large_files.get(&record.snapshot_entry());
            let cluster = RestoredCluster {
                instance,
                record,
                snapshot: file.context("it has no snapshot")?,
                members,
            };
            if !is_stacked {
                list_changes.extend(cluster.list_changes(snapshot)?);
            }
            clusters.push(cluster);
        }
        let parts: String = clusters
            .iter()
            .map(|one| one.snapshot.sha256.clone() + &one.initial_cluster())
            .collect();
        let id = hex::encode(digest(&SHA256, parts.as_bytes()));
        let mut progress = Vec::new();
        for member in clusters.iter().flat_map(|cluster| &cluster.members) {
            progress.push(member.progress(&id).await?);
        }
        // One record is enough, since none is written before all members have the new data.
        let has_started =
            progress.iter().any(|one| one.has_record) && progress.iter().all(|one| one.has_data);
        Ok(Self { archive, snapshot, service_hosts, clusters, list_changes, id, has_started })
    }

    pub fn describe(&self) -> Vec<String> {
        let describe = |cluster: &RestoredCluster<'_>| {
            let name = cluster.instance.name();
            let hosts = names_of(cluster.members.iter().map(|member| &member.host));
            match self.has_started {
                true => format!(
                    "{name} on {hosts}: an earlier run has restored this backup, and its data stays"
                ),
                false => format!(
                    "{name} on {hosts}: it gets the backup's data, and any present data is kept beside it"
                ),
            }
        };
        self.clusters.iter().map(describe).collect()
    }

    /// Installs etcd's service on the hosts that lack it, and does not start it.
    pub async fn install(&self) -> Result<(), Stopped> {
        let instances = Vec::from_iter(self.clusters.iter().map(|cluster| cluster.instance));
        let install = async |host: &ServiceHost<'_>| match host.is_new() {
            true => host.install(self.archive, self.snapshot, &instances).await,
            false => Ok(()),
        };
        on_all(&self.service_hosts, install).await
    }

    /// Makes each member's new data beside its old data, which stays in use.
    pub async fn stage(&self) -> Result<(), Stopped> {
        let now = self.snapshot.cluster.now();
        for cluster in &self.clusters {
            let Some(first) = cluster.members.first() else { continue };
            let hosts = names_of(cluster.members.iter().map(|member| &member.host));
            let summary = format!("send the snapshot of {} to {hosts}", cluster.instance.name());
            let send = async |permit| self.send(cluster, permit).await;
            first.host.change("send the snapshot", vec![summary], send).await?;
            let by_time =
                now.saturating_mul(REVISIONS_PER_SECOND).saturating_sub(cluster.record.revision);
            let new_cluster = NewCluster {
                snapshot: cluster.snapshot,
                members: cluster.initial_cluster(),
                token: format!("muster-{}-{now}", cluster.instance.name()),
                revision_bump: by_time.max(LEAST_BUMP),
            };
            on_all(&cluster.members, async |member| member.unpack(&new_cluster).await).await?;
        }
        Ok(())
    }

    async fn send(&self, cluster: &RestoredCluster<'_>, permit: Permit) -> Result<()> {
        for member in &cluster.members {
            member
                .begin_receiving(permit, cluster.snapshot)
                .await
                .context(member.host.name.clone())?;
        }
        let send_chunk = async |chunk: &[u8]| {
            let append = async |member: &MemberData| {
                member.append(permit, chunk).await.context(member.host.name.clone())
            };
            self.snapshot.run.for_each(&cluster.members, append).await.into_iter().collect()
        };
        self.archive.read_large(&cluster.record.snapshot_entry(), send_chunk).await
    }

    /// The API servers and a stacked etcd must be stopped. No member starts before all are done.
    pub async fn replace_data(&self) -> Result<(), Stopped> {
        for cluster in &self.clusters {
            let instance = cluster.instance;
            on_all(&self.service_hosts, async |host| {
                etcd_service::stop(&host.host, instance).await
            })
            .await?;
            on_all(&cluster.members, MemberData::replace).await?;
        }
        self.on_members("note the restore", async |member, permit| {
            member.record_start(permit, &self.id).await
        })
        .await
    }

    /// Does something on every member that is worth reporting only if it fails.
    async fn on_members(
        &self,
        task: &str,
        work: impl AsyncFn(&MemberData, Permit) -> Result<()>,
    ) -> Result<(), Stopped> {
        let Some(permit) = self.snapshot.run.gate().pass() else { return Ok(()) };
        for member in self.clusters.iter().flat_map(|cluster| &cluster.members) {
            work(member, permit)
                .await
                .map_err(|error| member.host.fail(task, &error, Duration::ZERO))?;
        }
        Ok(())
    }

    /// The manifest of the host's member. It is empty if etcd is a service.
    pub fn stacked_manifest(&self, host: &ControlPlaneHost<'_>) -> HostFiles {
        let (template, address) = host.template();
        let manifest = |cluster: &RestoredCluster<'_>| {
            let is_own =
                |data: &&MemberData| data.image.is_some() && data.host.name == host.host().name;
            let own = cluster.members.iter().find(is_own)?;
            Some(template.etcd_manifest(&own.member.name, address, &cluster.initial_cluster()))
        };
        self.clusters.first().and_then(manifest).unwrap_or_default()
    }

    /// Starts the services. A stacked etcd starts with its kubelet.
    pub async fn start(&self, time_limit: Duration) -> Result<(), Stopped> {
        for cluster in &self.clusters {
            let instance = cluster.instance;
            let listed = cluster.listed();
            let pairs = Vec::from_iter(self.service_hosts.iter().zip(&cluster.members));
            let configure = async |(host, data): &(&ServiceHost<'_>, &MemberData)| {
                host.configure(self.snapshot, instance, &data.member, &listed).await
            };
            on_all(&pairs, configure).await?;
            on_all(&pairs, async |(_, data)| etcd_service::start(data, instance, time_limit).await)
                .await?;
        }
        Ok(())
    }

    /// Gives the new members' endpoints to etcd's clients in the running cluster `live`.
    pub async fn update_clients(
        &self,
        live: &Snapshot<'_>,
        subject: &Host,
        options: RolloutOptions,
    ) -> Result<(), Stopped> {
        if self.list_changes.is_empty() {
            return Ok(());
        }
        let clients = Clients::survey(live, subject, self.list_changes.clone(), options);
        let clients = subject.read_only_task("find etcd's clients", clients).await?;
        clients.for_command("restore").update().await
    }

    pub async fn finish(&self) -> Result<(), Stopped> {
        self.on_members("tidy the host", MemberData::finish).await
    }
}
