//! A host's joining of one etcd cluster, as a learner first.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use muster_runner::{Host, Stopped};
use muster_tasks::modules::File;
use muster_tasks::{Changes, Permit, Script};

use super::control::{Control, Member, names_of};
use super::endpoints::ListChange;
use super::service::{Addresses, Model};
use crate::patience::until;
use crate::site::Site;

const CATCHING_UP: Duration = Duration::from_secs(600);

pub struct Join<'a> {
    host: &'a Host,
    pub control: Control,
    pub model: Model,
    pub addresses: Addresses,
    /// All that the others may call the host.
    names: Vec<String>,
    pub name: String,
    pub others: Vec<Member>,
    /// If an earlier run got that far.
    pub own: Option<Member>,
}

impl<'a> Join<'a> {
    /// `stated_name` is the name that the member must have, unless it already has one.
    pub async fn plan(
        site: &Site<'_>,
        host: &'a Host,
        control: Control,
        addresses: Addresses,
        stated_name: Option<String>,
    ) -> Result<Self> {
        let model = Model::read(&control).await?;
        let mut names = names_of(site, host);
        names.push(addresses.advertised.clone());
        let (own, others): (Vec<_>, Vec<_>) =
            control.members().await?.into_iter().partition(|member| member.is_at(&names));
        let own = own.into_iter().next();

        let is_free = |name: &String| others.iter().all(|member| member.name != *name);
        let present_name = own.as_ref().map(|own| own.name.clone()).filter(|name| !name.is_empty());
        // kubespray numbers members by their places in the group.
        let place = site.fleet.etcd.iter().position(|own| *own == host.name).unwrap_or(0) + 1;
        let suffix = control.instance.member_suffix();
        let name = present_name
            .or(stated_name)
            .or_else(|| (place..).map(|number| format!("etcd{number}{suffix}")).find(is_free))
            .filter(is_free)
            .with_context(|| {
                format!("another member of {} has its etcd_member_name", control.instance.name())
            })?;
        let join = Self { host, control, model, addresses, names, name, others, own };
        join.check_data().await?;
        join.check_members()?;
        Ok(join)
    }

    /// Whether the host has yet to become a voter.
    pub fn is_due(&self) -> bool {
        self.own.as_ref().is_none_or(|own| own.is_learner)
    }

    fn unit(&self) -> &'static str {
        self.control.instance.name()
    }

    fn script(&self, body: &'static str) -> Script {
        Script::new(body).var("UNIT", self.unit()).var("DATA", self.model.data_folder())
    }

    async fn check_data(&self) -> Result<()> {
        let probe = self.script(include_str!("join_probe.sh"));
        let has_data = self.host.target.read(probe).await?.has("data");
        ensure!(
            self.own.is_some() || !has_data,
            "it is no member of {}, and yet runs an etcd or has data in {}; stop that and move it away",
            self.unit(),
            self.model.data_folder()
        );
        // A member that has voted and forgotten it could make etcd lose a write.
        let has_started = self.own.as_ref().is_some_and(|own| !own.name.is_empty());
        ensure!(
            !has_started || has_data,
            "it is a member of {} that has lost its data; run `muster etcd remove {}` first",
            self.unit(),
            self.host.name
        );
        Ok(())
    }

    fn check_members(&self) -> Result<()> {
        if !self.is_due() {
            ensure!(
                self.own.iter().all(|own| own.is_healthy),
                "it is a member of {} that is not healthy; mend it, or run `muster etcd remove {}` first",
                self.unit(),
                self.host.name
            );
        } else if let Some(ill) = self.others.iter().find(|member| !member.is_healthy) {
            bail!(
                "the member {} of {} is not healthy, and one more would put the quorum at risk; \
                 mend or remove it first",
                ill.title(),
                self.unit()
            );
        }
        Ok(())
    }

    /// The host as a member, as it is or will be.
    pub fn member(&self) -> Result<Member> {
        if let Some(own) = self.own.as_ref().filter(|own| !own.client_urls.is_empty()) {
            return Ok(own.clone());
        }
        let url = |setting| self.model.url_at(setting, &self.addresses.advertised);
        let mut member = Member::default();
        member.name = self.name.clone();
        member.peer_urls = vec![url("ETCD_INITIAL_ADVERTISE_PEER_URLS")?];
        member.client_urls = vec![url("ETCD_ADVERTISE_CLIENT_URLS")?];
        Ok(member)
    }

    pub fn list_change(&self, site: &Site<'_>) -> Result<ListChange> {
        ListChange::adding(site, self.control.instance, &self.member()?, &self.names, &self.others)
    }

    pub async fn run(&self) -> Result<(), Stopped> {
        if !self.is_due() {
            return Ok(());
        }
        let unit = self.unit();
        self.host.task(&format!("configure {unit}"), self.configure()).await?;
        if self.own.is_none() {
            self.control.snapshot().await?;
        }
        let summary = format!(
            "join {unit} as the learner {}, and become a voter once it has caught up",
            self.name
        );
        let join = async |permit| self.join(permit).await;
        self.host.change(&format!("join {unit}"), vec![summary], join).await
    }

    async fn configure(&self) -> Result<((), Changes)> {
        let instance = self.control.instance;
        let text =
            self.model.settings_for(&self.host.name, &self.name, &self.addresses, &self.others)?;
        let settings = File::new(instance.settings_path(), text).mode(0o640);
        let unit = File::new(instance.unit_path(), self.model.unit());
        Ok(((), self.host.target.converge_all(&[&settings, &unit]).await?))
    }

    async fn join(&self, permit: Permit) -> Result<()> {
        let Self { control, host, .. } = self;
        let peer_url =
            self.model.url_at("ETCD_INITIAL_ADVERTISE_PEER_URLS", &self.addresses.advertised)?;
        let listed = async || {
            let members = control.members().await?;
            anyhow::Ok(members.into_iter().find(|member| member.is_at(&self.names)))
        };
        // etcd takes no change for some seconds after the last, and an answer that is lost may have been a yes.
        let add = ["member", "add", &self.name, "--learner", "--peer-urls", &peer_url];
        let added = async || match listed().await? {
            Some(_) => Ok(()),
            None => control.tell(permit, &add).await,
        };
        until(host, Duration::from_secs(60), "etcd to take a learner", added).await?;
        host.target.write(permit, self.script(include_str!("join_start.sh"))).await?;
        let promoted = async || {
            let own = listed().await?.context("it is no longer a member")?;
            if own.is_learner {
                control.tell(permit, &["member", "promote", &own.id()]).await?;
            }
            control.check_health(host).await
        };
        let awaited = format!("it to catch up (journalctl -u {})", self.unit());
        until(host, CATCHING_UP, &awaited, promoted).await
    }
}
