//! A host whose etcd runs as a service: one that has it, or a blank one that gets it from the backup.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use muster_cluster_node::cluster::share_an_authority;
use muster_cluster_node::control_plane::{HostFile, HostFiles};
use muster_cluster_node::settings::Read;
use muster_runner::{Host, Stopped};
use muster_tasks::certs::Certificate;
use muster_tasks::{Changes, Facts, Permit, Script};

use super::etcd_data::MemberData;
use crate::archive::{Archive, EtcdService};
use crate::commands::etcd::{
    Addresses, Member, MemberCertificates, MemberTemplate, Stage, addresses_of, with_members,
};
use crate::observe::etcd::{Etcd, Instance, Signer, examine_instance};
use crate::observe::{Snapshot, read_host_files};
use crate::steps::{put_file_script, put_files};
use crate::wait::until;

pub struct ServiceHost<'a> {
    pub host: Host,
    service: &'a EtcdService,
    /// The backup's files of the member that it was taken from.
    saved: &'a HostFiles,
    /// Its own settings, and its CA's certificate.
    present: HostFiles,
    facts: Facts,
    lacks_binaries: bool,
}

impl<'a> ServiceHost<'a> {
    pub async fn examine(archive: &'a Archive<'a>, host: Host) -> Result<Self> {
        let service = archive.manifest.etcd_service.as_ref();
        let service =
            service.context("the backup's etcd was not a service that muster can restore")?;
        let saved = archive.hosts.get(&service.host).context("the backup lacks etcd's files")?;
        let mut paths = Vec::from(Instance::ALL.map(Instance::settings_path));
        paths.push(service.ca_certificate.clone());
        let present = read_host_files(&host, &[], &paths).await?;
        let facts = Facts::parse(&host.target.read(Facts::probe()).await?);
        let probe = Script::new(r#"[ -x "$1" ] || field lacks"#).args(service.binaries.first());
        let lacks_binaries = host.target.read(probe).await?.has("lacks");
        let found = Self { host, service, saved, present, facts, lacks_binaries };
        let own = found.authorities_in(&found.present);
        ensure!(
            own.is_empty() || share_an_authority(&own, &found.authorities_in(saved)),
            "the backup is of another cluster: its etcd has another CA"
        );
        Ok(found)
    }

    fn authorities_in(&self, files: &HostFiles) -> Vec<Certificate> {
        let pem = files.text(&self.service.ca_certificate).unwrap_or_default();
        Certificate::all_in(pem.as_bytes()).unwrap_or_default()
    }

    /// The host's own settings for `instance`. `None` if it is to get the backup's.
    fn own_settings(&self, instance: Instance) -> Option<&str> {
        let is_whole = self.present.has(&self.service.ca_certificate) && !self.lacks_binaries;
        self.present.text(&instance.settings_path()).filter(|_| is_whole)
    }

    pub fn is_new(&self) -> bool {
        self.own_settings(Instance::Main).is_none()
    }

    fn template(&self, instance: Instance) -> MemberTemplate {
        let saved = self.saved.text(&instance.settings_path());
        let settings = self.own_settings(instance).or(saved).unwrap_or_default();
        MemberTemplate::from_settings(&self.host, instance, settings, &self.service.ca_certificate)
    }

    pub fn own_name(&self, instance: Instance) -> Option<String> {
        self.own_settings(instance).and(self.template(instance).setting("ETCD_NAME"))
    }

    fn addresses(&self, snapshot: &Snapshot<'_>, instance: Instance) -> Result<Addresses> {
        addresses_of(snapshot, &self.host, &self.facts, instance)
    }

    /// The host's member. `free_name` is for a new one that the inventory does not name.
    pub fn member(
        &self,
        snapshot: &Snapshot<'_>,
        instance: Instance,
        free_name: String,
    ) -> Result<MemberData> {
        let template = self.template(instance);
        let is_new = self.own_settings(instance).is_none();
        ensure!(
            template.setting("ETCD_WAL_DIR").is_none(),
            "etcd has ETCD_WAL_DIR, and must be restored by hand"
        );
        if is_new {
            self.check_can_install()?;
        }
        let urls = |name: &str| match template.setting(name) {
            Some(own) if !is_new => Ok(own.split(',').map(String::from).collect()),
            _ => anyhow::Ok(vec![
                template.url_at(name, &self.addresses(snapshot, instance)?.advertised)?,
            ]),
        };
        let configured = snapshot.vars(&self.host.name)?.filled("etcd_member_name")?;
        let configured = configured.map(|name| name + instance.member_suffix());
        let name = self.own_name(instance).or(configured).unwrap_or(free_name);
        let peer_urls = urls("ETCD_INITIAL_ADVERTISE_PEER_URLS")?;
        let binary = self.service.binaries.first().and_then(|path| path.rsplit_once('/'));
        Ok(MemberData {
            host: self.host.clone(),
            member: Member::described(&name, peer_urls, urls("ETCD_ADVERTISE_CLIENT_URLS")?),
            folder: template.data_folder(),
            bin_dir: binary.map_or("/usr/local/bin", |(folder, _)| folder).into(),
            image: None,
        })
    }

    fn check_can_install(&self) -> Result<()> {
        let EtcdService { architecture, ca_key, .. } = self.service;
        ensure!(self.facts.systemd, "a member needs systemd");
        ensure!(
            ca_key.is_some(),
            "the backup lacks the key of etcd's CA, so it cannot make a new member"
        );
        ensure!(
            self.facts.architecture == *architecture,
            "it is {}, and the backup's binaries of etcd are for {architecture}",
            self.facts.architecture
        );
        Ok(())
    }

    /// Gives a new host the binaries, the CA and its own certificates.
    pub async fn install(
        &self,
        archive: &Archive<'_>,
        snapshot: &Snapshot<'_>,
        instances: &[Instance],
    ) -> Result<(), Stopped> {
        let summaries =
            self.service.binaries.iter().map(|path| format!("install {path} from the backup"));
        let install = async |permit| self.install_binaries(archive, permit).await;
        self.host.change("install etcd", summaries.collect(), install).await?;
        self.host
            .task("issue etcd's certificates", self.issue_certificates(snapshot, instances))
            .await
    }

    async fn install_binaries(&self, archive: &Archive<'_>, permit: Permit) -> Result<()> {
        // etcd itself comes last, since a host that has it is taken to have all.
        for path in self.service.binaries.iter().rev() {
            let entry = EtcdService::binary_entry(path);
            let expected = archive.manifest.large_files.get(&entry);
            let expected = expected.with_context(|| format!("the backup lacks {entry}"))?;
            let mut content = Vec::new();
            let collect = async |chunk: &[u8]| {
                content.extend_from_slice(chunk);
                Ok(())
            };
            archive.read_large(&entry, collect).await?;
            let script = put_file_script(path, "755", &expected.sha256);
            self.host.target.write_from(permit, script, &mut content.as_slice()).await?;
        }
        Ok(())
    }

    async fn issue_certificates(
        &self,
        snapshot: &Snapshot<'_>,
        instances: &[Instance],
    ) -> Result<((), Changes)> {
        let EtcdService { ca_certificate, ca_key, .. } = self.service;
        let key_path = ca_key.clone().context("the backup lacks the key of etcd's CA")?;
        let authority_files = self.saved.only(|path| path == ca_certificate || path == key_path);
        let mut changes = put_files(&self.host, &authority_files, &|_| true).await?;

        let trusted = self.authorities_in(self.saved);
        let signer = Signer::read(&self.host, &trusted, &key_path).await?;
        let etcd = Etcd { host: self.host.clone(), trusted, signer };
        let mut names = Vec::new();
        for instance in instances {
            names.extend(self.addresses(snapshot, *instance)?.names());
        }
        let folder = self.template(Instance::Main).certificate_folder();
        let certificates = MemberCertificates::read(snapshot, &self.host, folder, &names)?;
        let now = snapshot.cluster.now();
        changes.append(certificates.converge(&self.host, &etcd, Stage::Joining, now).await?);
        Ok(((), changes))
    }

    /// Writes the unit and the settings of `own`, which is one of `members`.
    pub async fn configure(
        &self,
        snapshot: &Snapshot<'_>,
        instance: Instance,
        own: &Member,
        members: &[Member],
    ) -> Result<(), Stopped> {
        let work = async {
            let mut files = HostFiles::default();
            let settings = match self.own_settings(instance) {
                Some(settings) => {
                    let lines = settings.split_inclusive('\n');
                    let kept: String =
                        lines.filter(|line| !line.starts_with("ETCD_FORCE_NEW_CLUSTER")).collect();
                    with_members(&kept, members)
                }
                None => {
                    files = self.saved.only(|path| path == instance.unit_path());
                    let others = Vec::from_iter(
                        members.iter().filter(|member| member.name != own.name).cloned(),
                    );
                    let addresses = self.addresses(snapshot, instance)?;
                    self.template(instance).settings_for(
                        &self.host.name,
                        &own.name,
                        &addresses,
                        &others,
                    )?
                }
            };
            // The settings come last, since a host that has them is taken to have the unit too.
            let mut changes = put_files(&self.host, &files, &|_| true).await?;
            let settings =
                HostFiles([(instance.settings_path(), HostFile::private(settings))].into());
            changes.append(put_files(&self.host, &settings, &|_| true).await?);
            Ok(((), changes))
        };
        self.host.task(&format!("configure {}", instance.name()), work).await
    }
}

pub async fn stop(host: &Host, instance: Instance) -> Result<(), Stopped> {
    const STOP: &str = r#"systemctl stop "$1" 2>/dev/null; ! systemctl -q is-active "$1" || fail "$1 does not stop""#;
    let unit = instance.name();
    let work =
        async |permit| host.target.write(permit, Script::new(STOP).args([unit])).await.map(drop);
    host.change(&format!("stop {unit}"), vec![format!("stop {unit}.service")], work).await
}

/// All members must be started together, since this waits for a quorum.
pub async fn start(
    member: &MemberData,
    instance: Instance,
    time_limit: Duration,
) -> Result<(), Stopped> {
    let MemberData { host, folder, .. } = member;
    let unit = instance.name();
    let work = async |permit| {
        let script = Script::new(include_str!("../etcd/join_start.sh"));
        host.target.write(permit, script.var("UNIT", unit).var("DATA", folder)).await?;
        let is_healthy = async || examine_instance(host, instance).await.map(drop);
        until(host, time_limit, &format!("{unit} to be healthy (journalctl -u {unit})"), is_healthy)
            .await
    };
    host.change(&format!("start {unit}"), vec![format!("start {unit}.service")], work).await
}
