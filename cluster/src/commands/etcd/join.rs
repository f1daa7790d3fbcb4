//! Joining a host to one etcd cluster, first as a learner and then as a voter.

use anyhow::{Context, Result, bail, ensure};
use muster_runner::{Host, Stopped};
use muster_tasks::modules::File;
use muster_tasks::{Changes, Permit, Script};

use super::admin::{EtcdAdmin, Member, names_of};
use super::endpoints::ListChange;
use super::service::{Addresses, MemberTemplate};
use crate::observe::Snapshot;

pub struct Join<'a> {
    host: &'a Host,
    pub admin: EtcdAdmin,
    pub template: MemberTemplate,
    pub addresses: Addresses,
    /// All the names and addresses by which the other members may know the host.
    names: Vec<String>,
    pub name: String,
    pub others: Vec<Member>,
    /// The host's own entry in the member list, if an earlier run has already added it.
    pub local_member: Option<Member>,
}

impl<'a> Join<'a> {
    /// Plans the join. `configured_name` is the name that the member must get, unless it already
    /// has one.
    pub async fn plan(
        snapshot: &Snapshot<'_>,
        host: &'a Host,
        admin: EtcdAdmin,
        addresses: Addresses,
        configured_name: Option<String>,
    ) -> Result<Self> {
        let template = MemberTemplate::read(&admin).await?;
        let mut names = names_of(snapshot, host);
        names.push(addresses.advertised.clone());
        let (local_member, others): (Vec<_>, Vec<_>) =
            admin.members().await?.into_iter().partition(|member| member.is_at(&names));
        let local_member = local_member.into_iter().next();

        let is_free = |name: &String| others.iter().all(|member| member.name != *name);
        let current_name =
            local_member.as_ref().map(|member| member.name.clone()).filter(|name| !name.is_empty());
        // kubespray numbers the members by their positions in the group `etcd`.
        let first_number =
            snapshot.fleet.etcd.iter().position(|listed| *listed == host.name).unwrap_or(0) + 1;
        let suffix = admin.instance.member_suffix();
        let name = current_name
            .or(configured_name)
            .or_else(|| {
                (first_number..).map(|number| format!("etcd{number}{suffix}")).find(is_free)
            })
            .filter(is_free)
            .with_context(|| {
                format!("another member of {} has its etcd_member_name", admin.instance.name())
            })?;
        let join = Self { host, admin, template, addresses, names, name, others, local_member };
        join.check_data().await?;
        join.check_members()?;
        Ok(join)
    }

    /// Whether the host has yet to become a voter.
    pub fn is_pending(&self) -> bool {
        self.local_member.as_ref().is_none_or(|member| member.is_learner)
    }

    fn unit(&self) -> &'static str {
        self.admin.instance.name()
    }

    fn script(&self, body: &'static str) -> Script {
        Script::new(body).var("UNIT", self.unit()).var("DATA", self.template.data_folder())
    }

    async fn check_data(&self) -> Result<()> {
        let probe = self.script(include_str!("join_probe.sh"));
        let has_data = self.host.target.read(probe).await?.has("data");
        ensure!(
            self.local_member.is_some() || !has_data,
            "it is no member of {}, and yet runs an etcd or has data in {}; stop that and move it \
             away",
            self.unit(),
            self.template.data_folder()
        );
        // A member that has voted and then lost its data could make etcd lose a write.
        let has_started = self.local_member.as_ref().is_some_and(|member| !member.name.is_empty());
        ensure!(
            !has_started || has_data,
            "it is a member of {} that has lost its data; run `muster etcd remove {}` first",
            self.unit(),
            self.host.name
        );
        Ok(())
    }

    fn check_members(&self) -> Result<()> {
        if !self.is_pending() {
            ensure!(
                self.local_member.iter().all(|member| member.is_healthy),
                "it is a member of {} that is not healthy; repair it, or run `muster etcd remove \
                 {}` first",
                self.unit(),
                self.host.name
            );
        } else if let Some(unhealthy) = self.others.iter().find(|member| !member.is_healthy) {
            bail!(
                "the member {} of {} is not healthy, and one more would put the quorum at risk; \
                 repair or remove it first",
                unhealthy.title(),
                self.unit()
            );
        }
        Ok(())
    }

    /// Returns the host's entry in the member list, or the entry that it will have once it has
    /// joined.
    pub fn member(&self) -> Result<Member> {
        if let Some(local_member) =
            self.local_member.as_ref().filter(|member| !member.client_urls.is_empty())
        {
            return Ok(local_member.clone());
        }
        let url = |setting| self.template.url_at(setting, &self.addresses.advertised);
        let mut member = Member::default();
        member.name = self.name.clone();
        member.peer_urls = vec![url("ETCD_INITIAL_ADVERTISE_PEER_URLS")?];
        member.client_urls = vec![url("ETCD_ADVERTISE_CLIENT_URLS")?];
        Ok(member)
    }

    pub fn list_change(&self, snapshot: &Snapshot<'_>) -> Result<ListChange> {
        ListChange::adding(
            snapshot,
            self.admin.instance,
            &self.member()?,
            &self.names,
            &self.others,
        )
    }

    pub async fn run(&self) -> Result<(), Stopped> {
        if !self.is_pending() {
            return Ok(());
        }
        let unit = self.unit();
        self.host.task(&format!("configure {unit}"), self.configure()).await?;
        if self.local_member.is_none() {
            self.admin.snapshot().await?;
        }
        let summary = format!(
            "join {unit} as the learner {}, and become a voter once it has caught up",
            self.name
        );
        let join = async |permit| self.join(permit).await;
        self.host.change(&format!("join {unit}"), vec![summary], join).await
    }

    async fn configure(&self) -> Result<((), Changes)> {
        let instance = self.admin.instance;
        let text = self.template.settings_for(
            &self.host.name,
            &self.name,
            &self.addresses,
            &self.others,
        )?;
        let settings = File::new(instance.settings_path(), text).mode(0o640);
        let unit = File::new(instance.unit_path(), self.template.unit());
        Ok(((), self.host.target.converge_all(&[&settings, &unit]).await?))
    }

    async fn join(&self, permit: Permit) -> Result<()> {
        let Self { admin, host, .. } = self;
        let peer_url =
            self.template.url_at("ETCD_INITIAL_ADVERTISE_PEER_URLS", &self.addresses.advertised)?;
        admin.add_learner(permit, host, (&self.name, &peer_url), &self.names).await?;
        host.target.write(permit, self.script(include_str!("join_start.sh"))).await?;
        admin.promote(permit, host, &self.names, &format!("journalctl -u {}", self.unit())).await
    }
}
