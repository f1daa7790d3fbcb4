//! `muster etcd remove`.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use muster_runner::{Host, Stopped};
use muster_tasks::{Facts, Permit};

use super::control::{Control, Controls, Member, check_quorum, names_of};
use super::endpoints::{Clients, ListChange, await_interrupted_restarts, update_members_settings};
use super::retire::retire;
use crate::errand::Errand;
use crate::patience::until;
use crate::rollout::RolloutOptions;
use crate::settings::Read;
use crate::site::Site;

struct Removal<'a> {
    site: &'a Site<'a>,
    host: &'a Host,
    main: Departure,
    events: Option<Departure>,
    clients: Clients<'a>,
}

/// The host's leaving of one etcd cluster.
struct Departure {
    control: Control,
    /// `None` if an earlier run got that far.
    own: Option<Member>,
    others: Vec<Member>,
}

impl Errand<'_> {
    pub async fn remove_etcd_member(&self, name: &str, options: RolloutOptions) -> Result<()> {
        let host = self.fleet.host(self.run, name)?;
        let core_hosts = self.core_hosts_in_reach().await?;
        await_interrupted_restarts(&core_hosts, options.ready_timeout).await;
        let site = self.site().await?;
        self.locked_on_hosts(Some(&site.cluster), core_hosts, async {
            let Ok(removal) =
                host.look("survey", Box::pin(Removal::plan(&site, &host, options))).await
            else {
                return Ok(());
            };
            // A failure has been reported.
            Box::pin(removal.run()).await.or(Ok(()))
        })
        .await
    }
}

impl<'a> Removal<'a> {
    async fn plan(site: &'a Site<'a>, host: &'a Host, options: RolloutOptions) -> Result<Self> {
        let controls = Controls::find(site, host).await?;
        let mut names = names_of(site, host);
        if let Ok(found) = host.target.read(Facts::probe()).await {
            let interfaces = Facts::parse(&found).interfaces;
            let addresses = interfaces.iter().map(|(address, _)| address);
            names.extend(
                addresses.filter(|address| !address.is_loopback()).map(ToString::to_string),
            );
        }
        let main = Departure::plan(site, host, controls.main, &names).await?;
        ensure!(
            main.control.etcd.signer.is_some(),
            "no other healthy member has the key of etcd's CA, so its copy may be the last; \
             copy that key to another member first"
        );
        let events = match controls.events {
            Some(control) => Some(Departure::plan(site, host, control, &names).await?),
            None => None,
        };
        let mut changes = Vec::new();
        for Departure { control, own, others } in [&main].into_iter().chain(&events) {
            changes.push(ListChange::removing(
                site,
                control.instance,
                own.as_ref(),
                &names,
                others,
            )?);
        }
        let clients = Clients::survey(site, host, changes, options).await?;
        Ok(Self { site, host, main, events, clients })
    }

    async fn run(&self) -> Result<(), Stopped> {
        let Self { site, host, main, events, clients } = self;
        let departures = || events.iter().chain([main]);
        for departure in departures().filter(|departure| departure.own.is_some()) {
            departure.control.snapshot().await?;
        }
        // First, so that no client is left asking a member that is gone.
        clients.update().await?;
        site.run.phase("remove the member");
        for departure in departures() {
            let instance = departure.control.instance;
            let summaries =
                departure.own.iter().map(|own| format!("remove the member {}", own.title()));
            let leave = async |permit| departure.leave(permit, host).await;
            host.change(&format!("leave {}", instance.name()), summaries.collect(), leave).await?;
        }
        for Departure { control, others, .. } in departures() {
            update_members_settings(site, host, control.instance, others).await?;
        }
        let retired = async { Ok(((), retire(host, &main.control, events.is_some()).await?)) };
        host.task("retire its service", retired).await?;
        host.warn("take it out of the group etcd");
        Ok(())
    }
}

impl Departure {
    async fn plan(
        site: &Site<'_>,
        host: &Host,
        control: Control,
        names: &[String],
    ) -> Result<Self> {
        let unit = control.instance.name();
        let stated_name = site.vars(&host.name)?.filled("etcd_member_name")?;
        let stated_name = stated_name.map(|name| name + control.instance.member_suffix());
        let members = control.members().await?;
        let by_address = members.iter().any(|member| member.is_at(names));
        let is_it = |member: &Member| {
            if by_address {
                member.is_at(names)
            } else {
                Some(&member.name) == stated_name.as_ref() && !member.is_healthy
            }
        };
        let (own, others): (Vec<_>, Vec<_>) = members.into_iter().partition(is_it);
        let listed = site.fleet.hosts(site.run, &site.fleet.etcd, &[])?;
        let known: Vec<_> = listed.iter().flat_map(|other| names_of(site, other)).collect();
        let stray = others.iter().find(|member| !member.is_healthy && !member.is_at(&known));
        if let Some(stray) = stray.filter(|_| own.is_empty()) {
            bail!(
                "no member of {unit} has its address, and the member {} is not healthy and is no listed \
                 host's; if that is it, set its ip or etcd_member_name",
                stray.title()
            );
        }
        ensure!(own.len() < 2, "several members of {unit} have its addresses");
        check_quorum(control.instance, &others)?;
        let own = own.into_iter().next();
        ensure!(
            own.is_some() || control.check_health(host).await.is_err(),
            "it runs a healthy {unit}, but no member of this cluster's has its address; \
             check its ip in the inventory"
        );
        Ok(Self { control, own, others })
    }

    async fn leave(&self, permit: Permit, host: &Host) -> Result<()> {
        let Self { control, own, others } = self;
        let Some(own) = own else { return Ok(()) };
        let heir = others.iter().find(|member| member.is_healthy);
        control.relieve(permit, own, heir.context("there is no member to take over")?).await?;
        let gone = async || {
            if control.members().await?.iter().any(|member| member.id() == own.id()) {
                control.tell(permit, &["member", "remove", &own.id()]).await?;
            }
            Ok(())
        };
        until(host, Duration::from_secs(60), "etcd to let it go", gone).await?;
        let is_healthy = async || control.check_health(&control.etcd.host).await;
        until(host, Duration::from_secs(60), "etcd to be healthy", is_healthy).await
    }
}
