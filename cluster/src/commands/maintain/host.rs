//! The maintenance of one host: its playbook, its reboot, and the wait for its services.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use muster_cluster_node::host::{Role, State};
use muster_cluster_node::maintenance::Stage;
use muster_cluster_node::rollout_record::Progress;
use muster_events::Status;
use muster_runner::{Host, Stopped};

use super::options::{MaintainOptions, Reboot};
use super::record::Record;
use crate::observe::etcd::{Instance, examine_instance, has_events_service};
use crate::observe::{Outage, SURVEY_TASK, Snapshot, Worker, outage_without, with_kubelet_log};
use crate::rollout::{Change, Impact, Target};
use crate::steps::{await_control_plane, boot_id, is_this_machine, reboot, reboot_reason};
use crate::wait::until;

/// The command name under which the rollout is recorded on Nodes.
pub const COMMAND: &str = "maintain";

/// A host of the cluster that the pattern matches.
pub struct MaintainedHost {
    pub host: Host,
    /// `None` for a host that runs only etcd.
    node: Option<String>,
    role: Role,
    /// There is no playbook, and the reboot that `if-needed` allows is not needed.
    pub needs_nothing: bool,
}

impl MaintainedHost {
    /// Hosts that are no part of the cluster are left out, with a warning.
    pub async fn survey(
        snapshot: &Snapshot<'_>,
        options: &MaintainOptions,
    ) -> Result<Result<Vec<Self>, Stopped>> {
        let rebooting = Record::rebooting_hosts(snapshot, options).await?;
        let mut names = options.hosts.clone();
        names.retain(|name| !snapshot.announce_if_removed(name));
        let examine = async |host: Host| {
            // An earlier run may have been stopped while the host was down.
            let connect_timeout = if rebooting.contains(&host.name) {
                options.reboot_timeout
            } else {
                Duration::ZERO
            };
            let examined = Self::examine(snapshot, options, &host, connect_timeout).await;
            examined.map_err(|error| host.fail(SURVEY_TASK, &error, Duration::ZERO))
        };
        let hosts = snapshot.fleet.hosts(snapshot.run, &names, &[])?;
        let examined = snapshot.run.for_each(hosts, examine).await;
        Ok(examined.into_iter().filter_map(Result::transpose).collect())
    }

    async fn examine(
        snapshot: &Snapshot<'_>,
        options: &MaintainOptions,
        host: &Host,
        connect_timeout: Duration,
    ) -> Result<Option<Self>> {
        host.connect(connect_timeout).await?;
        let worker = Worker::examine(snapshot, host).await?;
        let role = worker.role(snapshot);
        let is_only_etcd = role == Role::Etcd && worker.state == State::New;
        if !is_only_etcd && !worker.is_node_or_warn()? {
            return Ok(None);
        }
        let node = (!is_only_etcd).then(|| worker.name.clone());
        ensure!(
            options.reboot.is_none() || !is_this_machine(&boot_id(host).await?),
            "muster runs on this machine, so it cannot reboot it and wait for it"
        );
        let needs_nothing = options.playbook.is_none()
            && options.reboot == Some(Reboot::IfNeeded)
            && reboot_reason(host).await?.is_none();
        Ok(Some(Self { host: host.clone(), node, role, needs_nothing }))
    }
}

pub struct HostMaintenance<'a> {
    snapshot: &'a Snapshot<'a>,
    options: &'a MaintainOptions,
    record: &'a Record<'a>,
    maintained: &'a MaintainedHost,
    /// False if all that an earlier run left is to wait for pods.
    needs_drain: bool,
}

impl<'a> HostMaintenance<'a> {
    /// The maintenance of each of `hosts` that is not done yet.
    pub async fn all(
        snapshot: &'a Snapshot<'a>,
        options: &'a MaintainOptions,
        record: &'a Record<'a>,
        hosts: &'a [MaintainedHost],
    ) -> Result<Vec<Self>> {
        let nodes = snapshot.cluster.api.nodes().await?;
        let mut due = Vec::new();
        for maintained in hosts {
            let node = maintained.node.as_ref().and_then(|name| nodes.get(name));
            let unfinished = node.map(|node| Progress::of(node, COMMAND)).transpose()?.flatten();
            let stage = record.stage(&maintained.host.name);
            let is_done = matches!(stage, Stage::Done | Stage::Closed)
                || stage == Stage::Due && maintained.needs_nothing;
            if is_done && unfinished.is_none() {
                continue;
            }
            let needs_drain = matches!(stage, Stage::Due | Stage::Started | Stage::Rebooting(_))
                || unfinished.is_some_and(|progress| progress.needs_cordon);
            due.push(Self { snapshot, options, record, maintained, needs_drain });
        }
        // The rollout finds a resumed host by its Node, and an etcd host may have none.
        due.sort_by_key(|maintenance| maintenance.stage() == Stage::Due);
        Ok(due)
    }

    fn host(&self) -> &Host {
        &self.maintained.host
    }

    fn stage(&self) -> Stage {
        self.record.stage(&self.host().name)
    }

    pub fn is_resumed_core_host(&self) -> bool {
        self.maintained.role.is_core() && self.stage() != Stage::Due
    }

    /// The write is repeated for a while, because the playbook may have restarted the API server.
    async fn set_stage(&self, stage: Stage) -> Result<(), Stopped> {
        let write = async || self.record.set_stage(&self.host().name, stage.clone()).await;
        let written =
            until(self.host(), self.options.rollout.ready_timeout, "the API", write).await;
        written.map_err(|error| self.host().fail("note its progress", &error, Duration::ZERO))
    }

    async fn run_playbook(&self) -> Result<(), Stopped> {
        const TASK: &str = "run the playbook";
        let Some((name, hook)) = &self.options.playbook else { return Ok(()) };
        let host = self.host();
        let failed = hook(vec![host.name.clone()]).await;
        let failed = failed.map_err(|error| host.fail(TASK, &error, Duration::ZERO))?;
        if !failed.is_empty() {
            // A failed task has been reported, but a play that ended early has not.
            return Err(match host.run.has_failures() {
                true => Stopped,
                false => host.fail(TASK, &anyhow!("{name} did not run to its end"), Duration::ZERO),
            });
        }
        // The playbook has its own connection, and may have rebooted the host or restarted sshd.
        host.connection.close().await;
        let connected = host.connect(self.options.reboot_timeout).await;
        connected.map_err(|error| host.fail(TASK, &error, Duration::ZERO))
    }

    /// Runs the playbook, and records whether a reboot is to follow.
    async fn patch(&self) -> Result<(), Stopped> {
        let failed = |error| self.host().fail("read its boot id", &error, Duration::ZERO);
        let first_boot_id = boot_id(self.host()).await.map_err(failed)?;
        self.set_stage(Stage::Started).await?;
        self.run_playbook().await?;
        let next = self.decide_reboot(&first_boot_id).await.map_err(failed)?;
        self.set_stage(next).await
    }

    /// The stage that follows the playbook. If the playbook has rebooted the host itself, `always`
    /// reboots it again only if that is needed.
    async fn decide_reboot(&self, first_boot_id: &str) -> Result<Stage> {
        let boot_id = boot_id(self.host()).await?;
        let is_due = match self.options.reboot {
            None => false,
            Some(Reboot::Always) if boot_id == first_boot_id => true,
            Some(Reboot::Always | Reboot::IfNeeded) => {
                let reason = reboot_reason(self.host()).await?;
                let message = reason
                    .as_ref()
                    .map_or("it needs none".into(), |why| format!("it needs one: {why}"));
                self.host().report("check for a reboot", Status::Ok, vec![message], Duration::ZERO);
                reason.is_some()
            }
        };
        Ok(if is_due { Stage::Rebooting(boot_id) } else { Stage::Changed })
    }

    async fn reboot_once(&self, old_boot_id: &str) -> Result<(), Stopped> {
        let host = self.host();
        let now =
            boot_id(host).await.map_err(|error| host.fail("reboot", &error, Duration::ZERO))?;
        if now == old_boot_id {
            return reboot(host, old_boot_id, self.options.reboot_timeout).await;
        }
        host.report("reboot", Status::Ok, vec!["it has rebooted already".into()], Duration::ZERO);
        Ok(())
    }

    async fn await_services(&self) -> Result<(), Stopped> {
        let host = self.host();
        if self.snapshot.run.gate().pass().is_none() {
            return Ok(());
        }
        let has_stacked_etcd = self.snapshot.cluster.spec.kubeadm.has_stacked_etcd();
        let is_control_plane = self.maintained.role == Role::ControlPlane;
        if self.snapshot.fleet.etcd.contains(&host.name) || is_control_plane && has_stacked_etcd {
            host.read_only_task("wait for its etcd", self.await_etcd()).await?;
        }
        if is_control_plane {
            await_control_plane(host, self.options.rollout.ready_timeout).await?;
        }
        match &self.maintained.node {
            Some(node) => host.read_only_task("wait for its Node", self.await_node(node)).await,
            None => Ok(()),
        }
    }

    async fn await_etcd(&self) -> Result<()> {
        let host = self.host();
        let is_healthy = async || {
            examine_instance(host, Instance::Main).await?;
            if has_events_service(host).await? {
                examine_instance(host, Instance::Events).await?;
            }
            Ok(())
        };
        until(host, self.options.rollout.ready_timeout, "its etcd to be healthy", is_healthy).await
    }

    /// A Node stays Ready through a quick reboot, so it must also report the host's present boot id.
    async fn await_node(&self, name: &str) -> Result<()> {
        let host = self.host();
        let present = boot_id(host).await?;
        let is_back = async || {
            let node = self.snapshot.cluster.api.node(name).await?.context("the Node is gone")?;
            ensure!(node.boot_id == present, "its kubelet has not reported since the reboot");
            ensure!(node.ready, "{}", node.condition);
            Ok(())
        };
        let waited =
            until(host, self.options.rollout.ready_timeout, "the Node to be Ready", is_back);
        with_kubelet_log(host, waited.await).await
    }
}

impl Change for HostMaintenance<'_> {
    fn target(&self) -> Target {
        let MaintainedHost { host, node, role, .. } = self.maintained;
        // The playbook may restart or replace any service.
        let impact = Impact {
            restarts_kubelet: self.needs_drain,
            changes_runtime: self.needs_drain,
            ends_containers: self.needs_drain.then(|| "it is maintained".into()),
            ..Impact::default()
        };
        Target { host: host.clone(), node: node.clone(), role: *role, is_down: false, impact }
    }

    async fn check_ready(&self) -> Result<()> {
        let is_changed = matches!(self.stage(), Stage::Changed | Stage::Done | Stage::Closed);
        if !self.maintained.role.is_core() || is_changed {
            return Ok(());
        }
        match outage_without(self.snapshot, self.host()).await? {
            Some(Outage::WhileDegraded(why)) => bail!("{why}"),
            Some(Outage::Unavoidable(why)) if !self.options.allows_downtime => bail!(
                "{why}, so the API may be down meanwhile; --allow-downtime accepts that, and a \
                 limit such as '!{}' leaves it out",
                self.host().name
            ),
            _ => Ok(()),
        }
    }

    async fn apply(&self) -> Result<(), Stopped> {
        if matches!(self.stage(), Stage::Due | Stage::Started) {
            self.patch().await?;
        }
        if let Stage::Rebooting(old_boot_id) = self.stage() {
            self.reboot_once(&old_boot_id).await?;
        }
        self.await_services().await?;
        if matches!(self.stage(), Stage::Rebooting(_)) {
            self.set_stage(Stage::Changed).await?;
        }
        Ok(())
    }

    async fn finish(&self) -> Result<(), Stopped> {
        self.set_stage(Stage::Done).await
    }
}
