//! `muster etcd add`: a new member of etcd, and of the etcd for events if there is one.

use anyhow::{Context, Result, ensure};
use muster_cluster_node::settings::Read;
use muster_cluster_node::view::ClusterView;
use muster_runner::{Host, Stopped};
use muster_tasks::certs::public_key_from_pem;
use muster_tasks::modules::File;
use muster_tasks::{Changes, Facts, Script};

use super::admin::{EtcdAdmins, warn_if_even};
use super::core_hosts::with_core_hosts_locked;
use super::endpoints::{Clients, update_members_settings};
use super::join::Join;
use super::member_certificates::{MemberCertificates, Stage};
use super::service::Addresses;
use crate::observe::Snapshot;
use crate::observe::etcd::Instance;
use crate::rollout::RolloutOptions;
use crate::session::Session;

pub async fn add_etcd_member(
    session: &Session<'_>,
    name: &str,
    options: RolloutOptions,
) -> Result<()> {
    ensure!(
        session.fleet.etcd.iter().any(|listed| listed == name),
        "{name} is not in the group etcd; list it there first"
    );
    let host = session.fleet.host(session.run, name)?;
    let work = async |snapshot: &Snapshot<'_>| {
        session.run.phase("add the member");
        let plan = Box::pin(AddMember::plan(snapshot, &host, options));
        let Ok(add_member) = host.read_only_task("survey", plan).await else {
            return Ok(());
        };
        // A failure has already been reported, so it is not returned.
        Box::pin(add_member.run()).await.or(Ok(()))
    };
    with_core_hosts_locked(session, None, options.ready_timeout, work).await
}

pub struct AddMember<'a> {
    snapshot: &'a Snapshot<'a>,
    host: &'a Host,
    main: Join<'a>,
    events: Option<Join<'a>>,
    certificates: MemberCertificates,
    clients: Clients<'a>,
}

pub fn addresses_of(
    snapshot: &Snapshot<'_>,
    host: &Host,
    facts: &Facts,
    instance: Instance,
) -> Result<Addresses> {
    let vars = snapshot.vars(&host.name)?;
    let address_var = |name| vars.parsed(name, |text| Ok(text.parse()?));
    let address = snapshot
        .host_address(&host.name)
        .address
        .or(facts.default_address)
        .context("it has no default route; give it an ip in the inventory")?;
    let local_address = if vars.sets_any(&["access_ip", "access_ip6"]) {
        let variable = if address.is_ipv4() { "ip" } else { "ip6" };
        address_var(variable)?.or(facts.default_address).unwrap_or(address)
    } else {
        address
    };
    let listening = address_var("etcd_address")?.unwrap_or(local_address);
    ensure!(
        listening.is_unspecified() || facts.has_address(&listening),
        "the inventory's ip for it, {listening}, is not one of its addresses"
    );
    let advertised =
        vars.filled(instance.address_variable())?.unwrap_or_else(|| address.to_string());
    Ok(Addresses { advertised, listening })
}

impl<'a> AddMember<'a> {
    pub async fn plan(
        snapshot: &'a Snapshot<'a>,
        host: &'a Host,
        options: RolloutOptions,
    ) -> Result<Self> {
        let admins = EtcdAdmins::find(snapshot, host).await?;
        ensure!(
            admins.main.etcd.signer.is_some(),
            "no healthy member has the key of etcd's CA beside the CA's certificate"
        );
        let facts = Facts::parse(&host.target.read(Facts::probe()).await?);
        ensure!(
            facts.is_root && facts.systemd,
            "a member needs systemd, and muster needs root there"
        );
        let addresses = addresses_of(snapshot, host, &facts, Instance::Main)?;
        let configured_name = snapshot.vars(&host.name)?.filled("etcd_member_name")?;
        let main = Join::plan(snapshot, host, admins.main, addresses, configured_name).await?;
        ensure!(
            facts.architecture == main.template.architecture(),
            "it is {}, and {}, whose binaries it would get, is {}",
            facts.architecture,
            main.template.host.name,
            main.template.architecture()
        );
        let mut events = None;
        if let Some(admin) = admins.events {
            let addresses = addresses_of(snapshot, host, &facts, Instance::Events)?;
            let name = format!("{}{}", main.name, Instance::Events.member_suffix());
            let join = Join::plan(snapshot, host, admin, addresses, Some(name)).await?;
            let binary =
                |join: &Join<'_>| join.template.binaries().into_iter().next().map(|(path, _)| path);
            ensure!(
                binary(&join) == binary(&main)
                    && join.template.authority_path() == main.template.authority_path(),
                "etcd-events on {} does not use etcd's binary and certificate folder, so muster \
                 cannot copy it",
                join.template.host.name
            );
            events = Some(join);
        }

        let mut addresses = Vec::new();
        let mut changes = Vec::new();
        for join in [&main].into_iter().chain(&events) {
            addresses.extend(join.addresses.names());
            changes.push(join.list_change(snapshot)?);
        }
        // Clients may connect to the member's `ip`, whatever name it advertises.
        addresses
            .extend(snapshot.host_address(&host.name).address.map(|address| address.to_string()));
        let folder = main.template.certificate_folder();
        let certificates = MemberCertificates::read(snapshot, host, folder, &addresses)?;
        let clients = Clients::survey(snapshot, host, changes, options).await?;
        Ok(Self { snapshot, host, main, events, certificates, clients })
    }

    fn joins(&self) -> impl Iterator<Item = &Join<'a>> {
        [&self.main].into_iter().chain(&self.events)
    }

    pub async fn run(&self) -> Result<(), Stopped> {
        let host = self.host;
        if self.main.is_pending() {
            host.task("install etcd", self.install_binaries()).await?;
        }
        host.task("issue its certificates", self.issue_certificates()).await?;
        for join in self.joins() {
            join.run().await?;
        }
        for join in self.joins() {
            let local_member =
                host.read_only_task("list the members", async { join.member() }).await?;
            let members = [join.others.clone(), vec![local_member]].concat();
            update_members_settings(self.snapshot, host, join.admin.instance, &members).await?;
        }
        self.clients.update().await?;
        warn_if_even(self.snapshot.run, self.main.others.len() + 1);
        Ok(())
    }

    /// Takes pairs of a path and a digest, and returns the paths of the files that the host lacks
    /// or has with other content.
    async fn missing_files(&self, files: Vec<(String, String)>) -> Result<Vec<String>> {
        let probe = Script::new(
            r#"field digests; for path; do [ ! -f "$path" ] || digest sha256 "$path"; done"#,
        );
        let probe = probe.args(files.iter().map(|(path, _)| path));
        let present = self.host.target.read(probe).await?.words("digests");
        Ok(files
            .into_iter()
            .filter(|(_, digest)| !present.contains(digest))
            .map(|(path, _)| path)
            .collect())
    }

    async fn copy_all(&self, files: Vec<(String, String)>, mode: &str) -> Result<Changes> {
        let mut changes = Changes::default();
        for path in self.missing_files(files).await? {
            if let Some(permit) = self.snapshot.run.gate().pass() {
                self.main.template.copy(permit, &path, self.host, mode).await?;
            }
            changes.summaries.push(format!("copy {path} from {}", self.main.template.host.name));
        }
        Ok(changes)
    }

    async fn install_binaries(&self) -> Result<((), Changes)> {
        let binaries = self.main.template.binaries();
        let changes = self.copy_all(binaries.clone(), "755").await?;
        // Test the binary before the host becomes a member, while a failure does no harm.
        if let Some(((path, _), _)) = binaries.first().zip(self.snapshot.run.gate().pass()) {
            let print_version = Script::new(r#""$1" --version"#).args([path]);
            self.host.target.read(print_version).await.context("etcd does not run there")?;
        }
        Ok(((), changes))
    }

    async fn issue_certificates(&self) -> Result<((), Changes)> {
        const PUBLIC_KEY: &str =
            r#"[ ! -f "$1" ] || { field key; openssl pkey -in "$1" -passin pass: -pubout; }"#;
        let target = &self.host.target;
        let etcd = &self.main.admin.etcd;
        let signer = etcd.signer.as_ref().context("no member has the key of etcd's CA")?;
        let found = target.read(Script::new(PUBLIC_KEY).args([&signer.key_path])).await?;
        let is_other_ca_key = found.bytes("key").is_some_and(|pem| {
            public_key_from_pem(pem).as_ref() != Some(&signer.authority.public_key)
        });
        ensure!(!is_other_ca_key, "{} is the key of another CA", signer.key_path);
        let stage = if self.main.local_member.is_none() {
            Stage::NotMember
        } else if self.joins().any(Join::is_pending) {
            Stage::Joining
        } else {
            Stage::Joined
        };
        let now = self.snapshot.cluster.now();
        let mut changes = self.certificates.converge(self.host, etcd, stage, now).await?;
        if self.main.is_pending() {
            let authority = File::new(self.main.template.authority_path(), etcd.bundle());
            changes.append(target.converge(&authority).await?);
            let digest =
                Script::new(r#"field digest; digest sha256 "$1""#).args([&signer.key_path]);
            let digest = etcd.host.target.read(digest).await?.text("digest");
            changes.append(self.copy_all(vec![(signer.key_path.clone(), digest)], "600").await?);
        }
        Ok(((), changes))
    }
}
