//! `muster etcd add`: a new member of etcd, and of the etcd for events if there is one.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use muster_runner::{Host, Stopped};
use muster_tasks::certs::public_key_from_pem;
use muster_tasks::modules::File;
use muster_tasks::{Changes, Facts, Script};

use super::control::Controls;
use super::endpoints::{Clients, await_interrupted_restarts, update_members_settings};
use super::instance::Instance;
use super::join::Join;
use super::member_certificates::{MemberCertificates, Stage};
use super::service::Addresses;
use crate::errand::Errand;
use crate::rollout::RolloutOptions;
use crate::settings::Read;
use crate::site::Site;

struct Addition<'a> {
    site: &'a Site<'a>,
    host: &'a Host,
    main: Join<'a>,
    events: Option<Join<'a>>,
    certificates: MemberCertificates,
    clients: Clients<'a>,
}

impl Errand<'_> {
    pub async fn add_etcd_member(&self, name: &str, options: RolloutOptions) -> Result<()> {
        ensure!(
            self.fleet.etcd.iter().any(|own| own == name),
            "{name} is not in the group etcd; list it there first"
        );
        let host = self.fleet.host(self.run, name)?;
        let core_hosts = self.core_hosts_in_reach().await?;
        await_interrupted_restarts(&core_hosts, options.ready_timeout).await;
        let site = self.site().await?;
        self.locked_on_hosts(Some(&site.cluster), core_hosts, async {
            self.run.phase("add the member");
            let Ok(addition) =
                host.look("survey", Box::pin(Addition::plan(&site, &host, options))).await
            else {
                return Ok(());
            };
            // A failure has been reported.
            Box::pin(addition.run()).await.or(Ok(()))
        })
        .await
    }

    pub(super) async fn core_hosts_in_reach(&self) -> Result<Vec<Host>> {
        let hosts = self.fleet.hosts(self.run, &self.fleet.control_plane, &self.fleet.etcd)?;
        Ok(self
            .run
            .for_each(hosts, async |host| host.connect(Duration::ZERO).await.ok().map(|()| host))
            .await
            .into_iter()
            .flatten()
            .collect())
    }
}

fn addresses_of(
    site: &Site<'_>,
    host: &Host,
    facts: &Facts,
    instance: Instance,
) -> Result<Addresses> {
    let vars = site.vars(&host.name)?;
    let stated = |name| vars.parsed(name, |text| Ok(text.parse()?));
    let address = site
        .listed(&host.name)
        .address
        .or(facts.default_address)
        .context("it has no default route; give it an ip in the inventory")?;
    let own_address = if vars.states(&["access_ip", "access_ip6"]) {
        let variable = if address.is_ipv4() { "ip" } else { "ip6" };
        stated(variable)?.or(facts.default_address).unwrap_or(address)
    } else {
        address
    };
    let listening = stated("etcd_address")?.unwrap_or(own_address);
    ensure!(
        listening.is_unspecified() || facts.has_address(&listening),
        "the inventory's ip for it, {listening}, is not one of its addresses"
    );
    let advertised =
        vars.filled(instance.address_variable())?.unwrap_or_else(|| address.to_string());
    Ok(Addresses { advertised, listening })
}

impl<'a> Addition<'a> {
    async fn plan(site: &'a Site<'a>, host: &'a Host, options: RolloutOptions) -> Result<Self> {
        let controls = Controls::find(site, host).await?;
        ensure!(
            controls.main.etcd.signer.is_some(),
            "no healthy member has the key of etcd's CA beside the CA's certificate"
        );
        let facts = Facts::parse(&host.target.read(Facts::probe()).await?);
        ensure!(
            facts.is_root && facts.systemd,
            "a member needs systemd, and muster needs root there"
        );
        let addresses = addresses_of(site, host, &facts, Instance::Main)?;
        let stated_name = site.vars(&host.name)?.filled("etcd_member_name")?;
        let main = Join::plan(site, host, controls.main, addresses, stated_name).await?;
        ensure!(
            facts.architecture == main.model.architecture(),
            "it is {}, and {}, whose programs it would get, is {}",
            facts.architecture,
            main.model.host.name,
            main.model.architecture()
        );
        let mut events = None;
        if let Some(control) = controls.events {
            let addresses = addresses_of(site, host, &facts, Instance::Events)?;
            let name = format!("{}{}", main.name, Instance::Events.member_suffix());
            let join = Join::plan(site, host, control, addresses, Some(name)).await?;
            let binary =
                |join: &Join<'_>| join.model.programs().into_iter().next().map(|(path, _)| path);
            ensure!(
                binary(&join) == binary(&main)
                    && join.model.authority_path() == main.model.authority_path(),
                "etcd-events on {} does not use etcd's binary and certificate folder, so muster cannot copy it",
                join.model.host.name
            );
            events = Some(join);
        }

        let mut addresses = Vec::new();
        let mut changes = Vec::new();
        for join in [&main].into_iter().chain(&events) {
            addresses.push(join.addresses.advertised.clone());
            if !join.addresses.listening.is_unspecified() {
                addresses.push(join.addresses.listening.to_string());
            }
            changes.push(join.list_change(site)?);
        }
        // Clients may know it by its ip, whatever name it advertises.
        addresses.extend(site.listed(&host.name).address.map(|address| address.to_string()));
        let folder = main.model.certificate_folder();
        let certificates = MemberCertificates::read(site, host, folder, &addresses)?;
        let clients = Clients::survey(site, host, changes, options).await?;
        Ok(Self { site, host, main, events, certificates, clients })
    }

    fn joins(&self) -> impl Iterator<Item = &Join<'a>> {
        [&self.main].into_iter().chain(&self.events)
    }

    async fn run(&self) -> Result<(), Stopped> {
        let host = self.host;
        if self.main.is_due() {
            host.task("install etcd", self.install_programs()).await?;
        }
        host.task("issue its certificates", self.issue_certificates()).await?;
        for join in self.joins() {
            join.run().await?;
        }
        for join in self.joins() {
            let own = host.look("list the members", async { join.member() }).await?;
            let members = [join.others.clone(), vec![own]].concat();
            update_members_settings(self.site, host, join.control.instance, &members).await?;
        }
        self.clients.update().await?;
        if self.main.others.len() % 2 == 1 {
            self.site.run.warn(format!(
                "etcd now has {} members, and survives no more failures than with one fewer",
                self.main.others.len() + 1
            ));
        }
        Ok(())
    }

    /// The paths among `files` whose digests on the host are not as given.
    async fn lacking(&self, files: Vec<(String, String)>) -> Result<Vec<String>> {
        let probe = Script::new(
            r#"field digests; for path; do [ ! -f "$path" ] || digest sha256 "$path"; done"#,
        );
        let present = self
            .host
            .target
            .read(probe.args(files.iter().map(|(path, _)| path)))
            .await?
            .words("digests");
        Ok(files
            .into_iter()
            .filter(|(_, digest)| !present.contains(digest))
            .map(|(path, _)| path)
            .collect())
    }

    async fn copy_all(&self, files: Vec<(String, String)>, mode: &str) -> Result<Changes> {
        let mut changes = Changes::default();
        for path in self.lacking(files).await? {
            if let Some(permit) = self.site.run.gate().pass() {
                self.main.model.copy(permit, &path, self.host, mode).await?;
            }
            changes.summaries.push(format!("copy {path} from {}", self.main.model.host.name));
        }
        Ok(changes)
    }

    async fn install_programs(&self) -> Result<((), Changes)> {
        let programs = self.main.model.programs();
        let changes = self.copy_all(programs.clone(), "755").await?;
        // Before it is a member, when a program that cannot run there costs nothing.
        if let Some(((path, _), _)) = programs.first().zip(self.site.run.gate().pass()) {
            self.host
                .target
                .read(Script::new(r#""$1" --version"#).args([path]))
                .await
                .context("etcd does not run there")?;
        }
        Ok(((), changes))
    }

    async fn issue_certificates(&self) -> Result<((), Changes)> {
        const PUBLIC_KEY: &str =
            r#"[ ! -f "$1" ] || { field key; openssl pkey -in "$1" -passin pass: -pubout; }"#;
        let target = &self.host.target;
        let etcd = &self.main.control.etcd;
        let signer = etcd.signer.as_ref().context("no member has the key of etcd's CA")?;
        let held = target.read(Script::new(PUBLIC_KEY).args([&signer.key_path])).await?;
        let is_other_s = held.bytes("key").is_some_and(|pem| {
            public_key_from_pem(pem).as_ref() != Some(&signer.authority.public_key)
        });
        ensure!(!is_other_s, "{} is the key of another CA", signer.key_path);
        let stage = if self.main.own.is_none() {
            Stage::NoMember
        } else if self.joins().any(Join::is_due) {
            Stage::Joining
        } else {
            Stage::Joined
        };
        let now = self.site.cluster.now();
        let mut changes = self.certificates.converge(self.host, etcd, stage, now).await?;
        if self.main.is_due() {
            let authority = File::new(self.main.model.authority_path(), etcd.bundle());
            changes.append(target.converge(&authority).await?);
            let digest =
                Script::new(r#"field digest; digest sha256 "$1""#).args([&signer.key_path]);
            let digest = etcd.host.target.read(digest).await?.text("digest");
            changes.append(self.copy_all(vec![(signer.key_path.clone(), digest)], "600").await?);
        }
        Ok(((), changes))
    }
}
