//! What goes into a backup, and where on the hosts it is.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use k8s_openapi::jiff::Timestamp;
use muster_cluster_node::control_plane::{HostFile, HostFiles, KubeadmDocuments, Template};
use muster_cluster_node::host::Membership;
use muster_cluster_node::urls::without_last_slash;
use muster_events::Status;
use muster_runner::Host;
use muster_tasks::{Permit, Script};

use crate::archive::{EtcdRecord, EtcdService, FORMAT, LargeFile, Manifest, MemberRecord};
use crate::commands::etcd::{EtcdAdmin, Member, MemberTemplate};
use crate::fleet::query_hosts;
use crate::observe::etcd::{Etcd, Instance, examine_instance, has_events_service};
use crate::observe::{
    Snapshot, control_plane_servers, read_control_plane_files, read_host_files,
    read_kubeadm_documents, read_membership,
};
use crate::steps::{delete_temporary_snapshots, temporary_snapshot};

const TASK: &str = "read its files";

pub struct Contents {
    pub hosts: BTreeMap<String, HostFiles>,
    documents: KubeadmDocuments,
    main: EtcdAdmin,
    events: Option<EtcdAdmin>,
    service: Option<EtcdService>,
}

/// A large file on a host, and its entry in the archive.
pub struct RemoteFile {
    pub host: Host,
    pub path: String,
    pub entry: String,
    pub mode: u32,
    pub expected: LargeFile,
}

impl Contents {
    /// `None` if an error has been reported.
    pub async fn read(snapshot: &Snapshot<'_>) -> Result<Option<Self>> {
        let documents = read_kubeadm_documents(&snapshot.cluster.api).await?;
        let hosts = read_control_plane(snapshot).await?;
        let main = EtcdAdmin { etcd: Etcd::find(snapshot).await?, instance: Instance::Main };
        let events = find_events(snapshot, &main.etcd.host).await?;
        let mut contents = Self { hosts, documents, main, events, service: None };
        if !snapshot.cluster.spec.kubeadm.has_stacked_etcd() {
            let host = contents.etcd_host().clone();
            if host.read_only_task("read etcd's files", contents.add_service()).await.is_err() {
                return Ok(None);
            }
        }
        Ok(Some(contents))
    }

    pub fn etcd_host(&self) -> &Host {
        &self.main.etcd.host
    }

    fn admins(&self) -> impl Iterator<Item = &EtcdAdmin> {
        [&self.main].into_iter().chain(&self.events)
    }

    /// Adds what a new member needs: the settings, the units, the certificates and the binaries.
    async fn add_service(&mut self) -> Result<()> {
        let host = self.etcd_host().clone();
        let settings = Instance::Main.settings_path();
        if !read_host_files(&host, &[], std::slice::from_ref(&settings)).await?.has(&settings) {
            host.warn(
                "its etcd is not a service with /etc/etcd.env, so the backup has only etcd's \
                 data, and must be restored by hand",
            );
            return Ok(());
        }
        let main = MemberTemplate::read(&self.main).await?;
        let mut files = read_host_files(&host, &[&main.certificate_folder()], &[]).await?;
        let mut add_unit_and_settings = |instance: Instance, template: &MemberTemplate| {
            let unit = HostFile { content: template.unit().into(), mode: 0o644 };
            files.0.insert(instance.unit_path(), unit);
            files.0.insert(instance.settings_path(), HostFile::private(template.settings()));
        };
        add_unit_and_settings(self.main.instance, &main);
        if let Some(events) = &self.events {
            add_unit_and_settings(events.instance, &MemberTemplate::read(events).await?);
        }
        let ca_key = self.main.etcd.signer.as_ref().map(|signer| signer.key_path.clone());
        if ca_key.is_none() {
            host.warn("no member has the key of etcd's CA, so the backup cannot make new members");
        }
        self.service = Some(EtcdService {
            host: host.name.clone(),
            architecture: main.architecture(),
            ca_certificate: main.authority_path(),
            ca_key,
            binaries: main.binaries().into_iter().map(|(path, _)| path).collect(),
        });
        self.hosts.entry(host.name).or_default().0.extend(files.0);
        Ok(())
    }

    /// Saves and verifies the snapshots on etcd's hosts. [`Self::delete_snapshots`] must follow.
    pub async fn take_snapshots(
        &self,
        snapshot: &Snapshot<'_>,
        permit: Permit,
        now: Timestamp,
    ) -> Result<(Manifest, Vec<RemoteFile>)> {
        let mut etcd = Vec::new();
        let mut large_files = Vec::new();
        for admin in self.admins() {
            let host = &admin.etcd.host;
            let members = admin.members().await?.into_iter().map(record_of).collect();
            let (path, revision) = temporary_snapshot(host, permit, admin.instance).await?;
            let record = EtcdRecord { name: admin.instance.name().into(), revision, members };
            large_files
                .push(RemoteFile::measure(host, path, record.snapshot_entry(), 0o600).await?);
            etcd.push(record);
        }
        for path in self.service.iter().flat_map(|service| &service.binaries) {
            let entry = EtcdService::binary_entry(path);
            large_files
                .push(RemoteFile::measure(self.etcd_host(), path.clone(), entry, 0o755).await?);
        }
        let cluster = &snapshot.cluster;
        let entry = |file: &RemoteFile| (file.entry.clone(), file.expected.clone());
        let manifest = Manifest {
            format: FORMAT,
            created: format!("{now:.0}"),
            muster_version: env!("CARGO_PKG_VERSION").into(),
            cluster_name: cluster.spec.name().into(),
            kubernetes_version: cluster.spec.version.to_string(),
            endpoint: without_last_slash(&cluster.spec.endpoint).into(),
            ca_pin: cluster.spec.pin(),
            control_plane: control_plane_servers(snapshot),
            etcd,
            etcd_service: self.service.clone(),
            large_files: large_files.iter().map(entry).collect(),
            kubeadm: self.documents.clone(),
            kubespray: cluster.addons.clone(),
        };
        Ok((manifest, large_files))
    }

    pub async fn delete_snapshots(&self, permit: Permit) -> Result<()> {
        for admin in self.admins() {
            delete_temporary_snapshots(&admin.etcd.host, permit).await?;
        }
        Ok(())
    }
}

fn record_of(Member { name, peer_urls, client_urls, .. }: Member) -> MemberRecord {
    MemberRecord { name, peer_urls, client_urls }
}

impl RemoteFile {
    async fn measure(host: &Host, path: String, entry: String, mode: u32) -> Result<Self> {
        let probe =
            Script::new(r#"field bytes; stat -Lc %s "$1"; field sha256; digest sha256 "$1""#);
        let probe =
            muster_tasks::Command::from(probe.args([&path])).deadline(Duration::from_secs(600));
        let found = host.target.read(probe).await?;
        let bytes = found.number("bytes").with_context(|| format!("cannot read {path}"))?;
        let expected = LargeFile { bytes, sha256: found.text("sha256") };
        Ok(Self { host: host.clone(), path, entry, mode, expected })
    }
}

/// A host that cannot be read gets a warning, since a backup matters most when a host is down.
async fn read_control_plane(snapshot: &Snapshot<'_>) -> Result<BTreeMap<String, HostFiles>> {
    let cluster = &snapshot.cluster.spec;
    let read = async |host: Host| {
        let started = host.begin(TASK);
        let template = async {
            let Membership { authorities, .. } = read_membership(&host.target).await?;
            ensure!(cluster.trusts_any(&authorities), "it is not a host of this cluster");
            Template::new(&host.name, read_control_plane_files(snapshot, &host).await?, cluster)
        };
        let template = template.await;
        let (status, messages) = match &template {
            Ok(_) => (Status::Ok, Vec::new()),
            Err(error) => (Status::Ignored, vec![format!("its files are left out: {error:#}")]),
        };
        host.report(TASK, status, messages, started.elapsed());
        template.ok()
    };
    let hosts = snapshot.fleet.hosts(snapshot.run, &snapshot.fleet.control_plane, &[])?;
    let templates = Vec::from_iter(snapshot.run.for_each(hosts, read).await.into_iter().flatten());
    ensure!(!templates.is_empty(), "no host in kube_control_plane has the control plane's files");
    if let Err(error) =
        templates.iter().map(Template::check_keys).reduce(Result::or).unwrap_or(Ok(()))
    {
        snapshot.run.warn(format!("the backup cannot make new control-plane hosts: {error:#}"));
    }
    Ok(templates.into_iter().map(|template| (template.host, template.files)).collect())
}

async fn find_events(snapshot: &Snapshot<'_>, main: &Host) -> Result<Option<EtcdAdmin>> {
    let instance = Instance::Events;
    if !has_events_service(main).await? {
        return Ok(None);
    }
    let hosts = snapshot.fleet.hosts(snapshot.run, &snapshot.fleet.etcd, &[])?;
    let examine = async |host: &Host| examine_instance(host, instance).await;
    let answers = query_hosts(&hosts, examine, |_| true, Duration::ZERO).await;
    let etcd = answers.into_iter().find_map(|(_, answer)| answer.ok());
    if etcd.is_none() {
        snapshot.run.warn("etcd-events is not healthy, so the backup does without it");
    }
    Ok(etcd.map(|etcd| EtcdAdmin { etcd, instance }))
}
