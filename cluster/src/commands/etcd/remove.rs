//! `muster etcd remove`.

use anyhow::{Result, bail, ensure};
use muster_cluster_node::settings::Read;
use muster_cluster_node::view::ClusterView;
use muster_runner::{Host, Stopped};
use muster_tasks::{Facts, Permit};

use super::admin::{EtcdAdmin, EtcdAdmins, Member, check_quorum, names_of};
use super::core_hosts::with_core_hosts_locked;
use super::endpoints::{Clients, ListChange, update_members_settings};
use super::uninstall::uninstall;
use crate::observe::Snapshot;
use crate::rollout::RolloutOptions;
use crate::session::Session;

pub async fn remove_etcd_member(
    session: &Session<'_>,
    name: &str,
    options: RolloutOptions,
) -> Result<()> {
    let host = session.fleet.host(session.run, name)?;
    let work = async |snapshot: &Snapshot<'_>| {
        let plan = Box::pin(RemoveMember::plan(snapshot, &host, options));
        let Ok(remove_member) = host.read_only_task("survey", plan).await else {
            return Ok(());
        };
        // A failure has already been reported, so it is not returned.
        Box::pin(remove_member.run()).await.or(Ok(()))
    };
    with_core_hosts_locked(session, None, options.ready_timeout, work).await
}

pub struct RemoveMember<'a> {
    snapshot: &'a Snapshot<'a>,
    host: &'a Host,
    main: Leave,
    events: Option<Leave>,
    clients: Clients<'a>,
}

/// The removal of the host from one etcd cluster.
struct Leave {
    admin: EtcdAdmin,
    /// The host's own entry in the member list. It is `None` if an earlier run has already removed
    /// it.
    local_member: Option<Member>,
    others: Vec<Member>,
}

impl<'a> RemoveMember<'a> {
    pub async fn plan(
        snapshot: &'a Snapshot<'a>,
        host: &'a Host,
        options: RolloutOptions,
    ) -> Result<Self> {
        let admins = EtcdAdmins::find(snapshot, host).await?;
        let mut names = names_of(snapshot, host);
        if let Ok(found) = host.target.read(Facts::probe()).await {
            let interfaces = Facts::parse(&found).interfaces;
            let addresses = interfaces.iter().map(|(address, _)| address);
            names.extend(
                addresses.filter(|address| !address.is_loopback()).map(ToString::to_string),
            );
        }
        // The inventory may already have the address of the machine that replaces it.
        let of_node = snapshot.listed_node(&host.name).into_iter().flat_map(|node| &node.addresses);
        names.extend(of_node.map(ToString::to_string));
        let main = Leave::plan(snapshot, host, admins.main, &names).await?;
        ensure!(
            main.admin.etcd.signer.is_some(),
            "no other healthy member has the key of etcd's CA, so its copy may be the last; \
             copy that key to another member first"
        );
        let events = match admins.events {
            Some(admin) => Some(Leave::plan(snapshot, host, admin, &names).await?),
            None => None,
        };
        let mut changes = Vec::new();
        for Leave { admin, local_member, others } in [&main].into_iter().chain(&events) {
            let change = ListChange::removing(
                snapshot,
                admin.instance,
                local_member.as_ref(),
                &names,
                others,
            )?;
            changes.push(change);
        }
        let clients = Clients::survey(snapshot, host, changes, options).await?;
        Ok(Self { snapshot, host, main, events, clients })
    }

    pub async fn run(&self) -> Result<(), Stopped> {
        let Self { snapshot, host, main, events, clients } = self;
        let instances = || events.iter().chain([main]);
        for step in instances().filter(|step| step.local_member.is_some()) {
            step.admin.snapshot().await?;
        }
        // Update the clients first, so that none is left using a member that is gone.
        clients.update().await?;
        snapshot.run.phase("remove the member");
        for step in instances() {
            let instance = step.admin.instance;
            let summaries = step
                .local_member
                .iter()
                .map(|member| format!("remove the member {}", member.title()));
            let leave = async |permit| step.leave(permit, host).await;
            host.change(&format!("leave {}", instance.name()), summaries.collect(), leave).await?;
        }
        for Leave { admin, others, .. } in instances() {
            update_members_settings(snapshot, host, admin.instance, others).await?;
        }
        let uninstall_service =
            async { Ok(((), uninstall(host, &main.admin, events.is_some()).await?)) };
        host.task("retire its service", uninstall_service).await?;
        host.warn("take it out of the group etcd");
        Ok(())
    }
}

impl Leave {
    async fn plan(
        snapshot: &Snapshot<'_>,
        host: &Host,
        admin: EtcdAdmin,
        names: &[String],
    ) -> Result<Self> {
        let unit = admin.instance.name();
        let configured_name = snapshot.vars(&host.name)?.filled("etcd_member_name")?;
        let configured_name = configured_name.map(|name| name + admin.instance.member_suffix());
        let members = admin.members().await?;
        let by_address = members.iter().any(|member| member.is_at(names));
        let is_this_host = |member: &Member| {
            if by_address {
                member.is_at(names)
            } else {
                Some(&member.name) == configured_name.as_ref() && !member.is_healthy
            }
        };
        let (local_member, others): (Vec<_>, Vec<_>) = members.into_iter().partition(is_this_host);
        let listed = snapshot.fleet.hosts(snapshot.run, &snapshot.fleet.etcd, &[])?;
        let known: Vec<_> = listed.iter().flat_map(|other| names_of(snapshot, other)).collect();
        let unknown = others.iter().find(|member| !member.is_healthy && !member.is_at(&known));
        if let Some(unknown) = unknown.filter(|_| local_member.is_empty()) {
            bail!(
                "no member of {unit} has its address, and the member {} is not healthy and is no \
                 listed host's; if that is it, set its ip or etcd_member_name",
                unknown.title()
            );
        }
        ensure!(local_member.len() < 2, "several members of {unit} have its addresses");
        check_quorum(admin.instance, &others)?;
        let local_member = local_member.into_iter().next();
        ensure!(
            local_member.is_some() || admin.check_health(host).await.is_err(),
            "it runs a healthy {unit}, but no member of this cluster's has its address; \
             check its ip in the inventory"
        );
        Ok(Self { admin, local_member, others })
    }

    async fn leave(&self, permit: Permit, host: &Host) -> Result<()> {
        let Self { admin, local_member, others } = self;
        let Some(local_member) = local_member else { return Ok(()) };
        admin.remove(permit, host, local_member, others).await
    }
}
