//! Upgrading one node's kubelet and runtime, and putting the old ones back if that fails.

use std::time::Duration;

use anyhow::{Result, ensure};
use muster_cluster_node::binaries::Binary;
use muster_cluster_node::paths::CNI_DIR;
use muster_cluster_node::upgrade::{KUBELET_DROP_IN, Replacement, staged_folder, work_folder};
use muster_runner::{Host, Stopped};
use muster_tasks::{Command, Script};

use super::host_plan::{COMMAND, HostPlan};
use super::plan::Plan;
use crate::observe::{await_healthy_etcd, with_kubelet_log};
use crate::rollout::{Change, Impact, Rollback, Rollout, RolloutOptions, Target};
use crate::steps::{
    CONTAINERD, KUBELET, StepContext, await_control_plane, claim, prepare_containerd_restart,
    release, restart_service, write_quietly,
};
use crate::wait::poll;

pub fn node_rollout(context: StepContext<'_>, options: RolloutOptions) -> Rollout<'_> {
    Rollout {
        run: context.run,
        api: Some(&context.snapshot.cluster.api),
        command: COMMAND,
        title: "upgrade the nodes",
        options,
        workers: context.snapshot.fleet.nodes.len(),
    }
}

pub struct NodeUpgrade<'a> {
    context: StepContext<'a>,
    plan: &'a HostPlan,
}

impl<'a> NodeUpgrade<'a> {
    pub fn all(context: StepContext<'a>, plan: &'a Plan) -> Vec<Self> {
        plan.nodes().map(|plan| Self { context, plan }).collect()
    }

    fn host(&self) -> &Host {
        self.plan.host()
    }

    /// An earlier run may have replaced containerd, and been stopped before it restarted it.
    fn restarts_containerd(&self) -> bool {
        let was_replaced =
            self.plan.unfinished.as_ref().is_some_and(|progress| progress.checks_runtime);
        self.plan.replaces(Binary::Containerd) || was_replaced
    }

    fn binaries_script(&self, step: &str) -> Script {
        let plan = self.plan;
        let folder = |one: &Replacement| staged_folder(plan.bin_dir(), one.binary, one.to);
        let kubelet_command = plan.new_kubelet_command().filter(|_| plan.needs_drain());
        Script::new(include_str!("binaries.sh"))
            .var("STEP", step)
            .var("FOLDER", work_folder(plan.bin_dir()))
            .var("BIN_DIR", plan.bin_dir())
            .var("CNI_DIR", CNI_DIR)
            .var("DROP_IN", KUBELET_DROP_IN)
            .var("KUBELET_COMMAND", kubelet_command.unwrap_or_default())
            .flag("IS_RESUMED", plan.unfinished.is_some())
            .args(plan.replacements.iter().map(folder))
    }

    async fn replace_binaries(&self) -> Result<(), Stopped> {
        let summary = |one: &Replacement| format!("install {} {}", one.binary.name(), one.to);
        let mut summaries = Vec::from_iter(self.plan.replacements.iter().map(summary));
        if summaries.is_empty() && self.plan.needs_drain() {
            summaries.push("use the binaries that are in place".into());
        }
        let work = async |permit| {
            self.host().target.write(permit, self.binaries_script("replace")).await.map(drop)
        };
        self.host().change("replace binaries", summaries, work).await
    }

    /// On a control-plane host, kubeadm did this along with the control plane.
    async fn update_kubelet_config(&self) -> Result<(), Stopped> {
        const DEADLINE: Duration = Duration::from_secs(600);
        let plan = self.plan;
        if !plan.follows_kubeadm() || plan.is_control_plane() {
            return Ok(());
        }
        let arguments = plan.kubeadm.for_worker();
        let summary = format!("run kubeadm {}", arguments.join(" "));
        let work = async |permit| {
            let script = Script::new(r#"PATH=$BIN_DIR:$PATH; "$@" >&2"#)
                .var("BIN_DIR", plan.bin_dir())
                .args([plan.new_binary(Binary::Kubeadm)].iter().chain(&arguments));
            self.host()
                .target
                .write(permit, Command::from(script).deadline(DEADLINE))
                .await
                .map(drop)
        };
        self.host().change("update the kubelet's configuration", vec![summary], work).await
    }

    async fn restart_services(&self) -> Result<(), Stopped> {
        if self.restarts_containerd() {
            prepare_containerd_restart(self.host()).await?;
            restart_service(self.host(), "restart containerd", CONTAINERD).await?;
        }
        restart_service(self.host(), "restart the kubelet", KUBELET).await
    }

    async fn await_control_plane(&self) -> Result<(), Stopped> {
        if self.plan.is_control_plane() {
            await_control_plane(self.host(), self.context.ready_timeout).await?;
        }
        Ok(())
    }

    /// Waits until the Node reports the new version. A kubelet that exits ends the wait at once.
    async fn await_new_kubelet(&self) -> Result<()> {
        let host = self.host();
        let running_process = async || {
            let probe = Script::new("field unit; systemctl show -p MainPID kubelet");
            let process = host.target.read(probe).await?.setting("unit", "MainPID");
            anyhow::Ok(process.filter(|process| process != "0"))
        };
        let started = running_process().await?;
        let has_reported = async || {
            let is_same = started.is_some() && running_process().await? == started;
            ensure!(is_same, "the new kubelet exited");
            // The API may be down for a moment, while a control-plane host's pods restart.
            let node = self.context.snapshot.cluster.api.node(&self.plan.node.name).await;
            Ok(match node.map(|node| node?.kubelet) {
                Ok(version) if version == Some(self.plan.target) => Ok(()),
                Ok(_) => Err(": the Node still reports another".into()),
                Err(error) => Err(format!(": {error:#}")),
            })
        };
        let awaited = format!("the kubelet {}", self.plan.target);
        with_kubelet_log(host, poll(host, self.context.ready_timeout, &awaited, has_reported).await)
            .await
    }
}

impl Change for NodeUpgrade<'_> {
    fn target(&self) -> Target {
        let plan = self.plan;
        let impact = Impact {
            restarts_kubelet: plan.needs_drain(),
            ends_containers: plan.needs_drain().then(|| "it is upgraded".into()),
            changes_runtime: [Binary::Containerd, Binary::Runc, Binary::Cni]
                .into_iter()
                .any(|binary| plan.replaces(binary)),
            ..Impact::default()
        };
        let role = plan.worker.role(self.context.snapshot);
        let node = Some(plan.node.name.clone());
        Target { host: self.host().clone(), node, role, is_down: false, impact }
    }

    /// A stacked etcd restarts with the kubelet.
    async fn check_ready(&self) -> Result<()> {
        // The host of an unfinished upgrade may itself be why a member is down.
        if !self.plan.is_control_plane() || self.plan.unfinished.is_some() {
            return Ok(());
        }
        await_healthy_etcd(self.context.snapshot, self.host(), self.context.ready_timeout).await
    }

    async fn apply(&self) -> Result<(), Stopped> {
        claim(self.context, &self.plan.worker).await?;
        self.replace_binaries().await?;
        if !self.plan.needs_drain() {
            return Ok(());
        }
        self.update_kubelet_config().await?;
        self.restart_services().await?;
        if self.context.run.gate().pass().is_some() {
            self.host()
                .read_only_task("wait for the new kubelet", self.await_new_kubelet())
                .await?;
        }
        self.await_control_plane().await
    }

    async fn roll_back(&self) -> Result<Rollback, Stopped> {
        // An earlier run returned the node to service, so it runs pods on its new binaries.
        if self.plan.unfinished.is_some() && !self.plan.needs_drain() {
            return Ok(Rollback::Impossible);
        }
        let work = async |permit| {
            self.host().target.write(permit, self.binaries_script("restore")).await.map(drop)
        };
        let summary = "put its old binaries and the kubelet's old configuration back".into();
        self.host().change("roll back", vec![summary], work).await?;
        if self.plan.needs_drain() {
            self.restart_services().await?;
            self.await_control_plane().await?;
        }
        Ok(Rollback::Done)
    }

    async fn finish(&self) -> Result<(), Stopped> {
        write_quietly(self.host(), "tidy the host", self.binaries_script("tidy")).await?;
        release(self.context, &self.plan.worker, false).await
    }
}
