//! Fixing one node's drift, and rolling the node back if that fails.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use muster_cluster_node::binaries::Binary;
use muster_cluster_node::containerd::{CRI_FUNCTIONS, SOCKET};
use muster_cluster_node::layout::{Blueprint, JoinStage, Step, WorkerSpec, kubelet_server};
use muster_cluster_node::settings::Read;
use muster_runner::Stopped;
use muster_tasks::modules::{File, Guarded, Sysctls};
use muster_tasks::{Command, Script};
use parking_lot::Mutex;

use super::repair::DriftRepair;
use crate::observe::Worker;
use crate::rollout::{Change, Rollback, Target};
use crate::steps::{
    CONTAINERD, KUBELET, StepContext, apply_blueprint, apply_step, approve_serving_certificate,
    await_new_proxy, await_proxy, await_ready, claim, has_serving_certificate, install_binaries,
    label_node, prepare_containerd_restart, release, restart_service, write_quietly,
};

pub struct Fix<'a> {
    context: StepContext<'a>,
    pub worker: &'a Worker,
    pub repair: &'a DriftRepair,
    /// Whether this run has begun to change the host's services or their files.
    has_touched_services: AtomicBool,
    /// The kernel's values for the inventory's sysctls before the repair.
    old_sysctls: Mutex<Sysctls>,
}

impl<'a> Fix<'a> {
    pub fn new(context: StepContext<'a>, worker: &'a Worker, repair: &'a DriftRepair) -> Self {
        Self {
            context,
            worker,
            repair,
            has_touched_services: AtomicBool::new(false),
            old_sysctls: Mutex::default(),
        }
    }

    fn ends_containers(&self) -> bool {
        self.repair.impact.ends_containers.is_some()
    }

    async fn repair_host(&self, spec: &WorkerSpec, blueprint: &Blueprint) -> Result<(), Stopped> {
        let Self { context, worker, repair, .. } = *self;
        let host = &worker.host;
        let mut old_proxy = None;
        if blueprint.replaces_proxy && context.run.gate().pass().is_some() {
            let container = context.snapshot.cluster.api.proxy_container(&worker.name);
            old_proxy = Some(host.read_only_task("find the API proxy", container).await?);
        }
        if let Some(binary_plan) = &repair.binary_plan {
            self.old_binaries(if repair.is_resumed { "save_once" } else { "save" }).await?;
            install_binaries(context, worker, binary_plan).await?;
        }
        self.save_sysctls(spec).await?;
        self.has_touched_services.store(true, Ordering::Relaxed);
        if self.ends_containers() {
            self.stop_containers(spec).await?;
        } else if repair.impact.changes_runtime {
            prepare_containerd_restart(host).await?;
        }

        let mut restarted = apply_blueprint(blueprint, host, JoinStage::Start).await?;
        restarted.extend(apply_blueprint(blueprint, host, JoinStage::BinariesInstalled).await?);
        let new_containerd =
            repair.binary_plan.as_ref().and_then(|plan| plan.version_of(Binary::Containerd));
        if new_containerd.is_some() && !restarted.contains(&CONTAINERD) {
            restart_service(host, "restart containerd", CONTAINERD).await?;
            restarted = vec![CONTAINERD];
        }
        await_proxy(context, worker, &spec.route).await?;
        restarted.extend(apply_blueprint(blueprint, host, JoinStage::Registered).await?);
        // The kubelet is restarted too, since only at its start does it report containerd's state
        // to the cluster at once.
        let kubelet_must_restart = restarted.contains(&CONTAINERD) || repair.binary_plan.is_some();
        if kubelet_must_restart && !restarted.contains(&KUBELET) {
            restart_service(host, "restart the kubelet", KUBELET).await?;
        }
        let kubelet_restarted = kubelet_must_restart || restarted.contains(&KUBELET);
        await_ready(context, worker, kubelet_restarted).await?;
        if let Some(old) = old_proxy {
            await_new_proxy(context, worker, old).await?;
        }
        if restarted.contains(&KUBELET) && !has_serving_certificate(worker).await.unwrap_or(true) {
            approve_serving_certificate(context, worker, &blueprint.kubelet).await?;
        }
        apply_blueprint(blueprint, host, JoinStage::Ready).await.map(drop)
    }

    async fn save_sysctls(&self, spec: &WorkerSpec) -> Result<(), Stopped> {
        let host = &self.worker.host;
        let mut configured = Sysctls::default();
        for sysctl in &spec.desired.settings.sysctls {
            configured.set(&sysctl.name, &sysctl.value);
        }
        let present = configured.with_current_values(&host.target).await;
        let present = present.map_err(|error| host.fail("read sysctls", &error, Duration::ZERO))?;
        *self.old_sysctls.lock() = present;
        Ok(())
    }

    /// Stops the kubelet, and the pods that a drain leaves: DaemonSets' and static ones.
    async fn stop_containers(&self, spec: &WorkerSpec) -> Result<(), Stopped> {
        let host = &self.worker.host;
        let reason = self.repair.impact.ends_containers.as_deref().unwrap_or_default();
        let work = async |permit| {
            let pods = self.context.snapshot.cluster.api.pods_on(&self.worker.name).await?;
            let longest_grace = pods.iter().map(|pod| pod.grace_seconds.unsigned_abs()).max();
            let grace = longest_grace.unwrap_or(0).min(3600);
            let on_pod_network = pods.iter().filter(|pod| !pod.uses_host_network);
            let script = Script::new(include_str!("stop_containers.sh"))
                .using(CRI_FUNCTIONS)
                .var("BIN_DIR", &spec.desired.settings.bin_dir)
                .var("SOCKET", SOCKET)
                .var("GRACE", grace)
                .args(on_pod_network.filter_map(|pod| pod.uid.as_ref()));
            let deadline = Duration::from_secs(grace * 2 + 600);
            host.target.write(permit, Command::from(script).deadline(deadline)).await.map(drop)
        };
        let summary = format!("stop the kubelet and its containers, because {reason}");
        host.change("stop the old containers", vec![summary], work).await
    }

    /// Runs one `step` of `old_binaries.sh`.
    async fn old_binaries(&self, step: &str) -> Result<(), Stopped> {
        const TASK: &str = "keep the old binaries";
        let host = &self.worker.host;
        let vars = &self.worker.vars;
        let bin_dir = vars
            .absolute_path("bin_dir")
            .map_err(|error| host.fail(TASK, &error, Duration::ZERO))?;
        let script =
            Script::new(include_str!("old_binaries.sh")).var("BIN_DIR", bin_dir).var("STEP", step);
        write_quietly(host, TASK, script).await
    }

    /// Restores the files that the survey read, and restarts what the repair may have restarted.
    async fn restore_files(&self) -> Result<(), Stopped> {
        let host = &self.worker.host;
        let installation = &self.worker.installation;
        let impact = &self.repair.impact;
        let mut step = Step::new(JoinStage::Ready, "put its old configuration back");
        for (path, text) in installation.files() {
            let old = text.to_owned();
            step.add(File::edit(path, move |_| Ok(Some(old.clone()))).without_diff());
        }
        step.add_all(installation.absent_files().map(Guarded::absent));
        step.add_all(installation.server().as_ref().map(kubelet_server));
        step.add(std::mem::take(&mut *self.old_sysctls.lock()));
        if impact.changes_runtime {
            step.running(CONTAINERD, &[]).restarted();
        }
        apply_step(&step, host).await?;
        if impact.restarts_kubelet {
            restart_service(host, "restart the kubelet", KUBELET).await?;
        }
        Ok(())
    }

    async fn restore_labels_and_taints(&self) -> Result<(), Stopped> {
        let Self { context, worker, repair, .. } = *self;
        let Some(before) = worker
            .node(context.snapshot)
            .filter(|_| !repair.labels_and_taints.summaries().is_empty())
        else {
            return Ok(());
        };
        let work = async |permit| {
            let undo = |node: &mut _| repair.labels_and_taints.undo_on(node, before);
            context.snapshot.cluster.api.edit_node(permit, &worker.name, undo).await
        };
        worker
            .host
            .change("label the Node", vec!["put its labels and taints back".into()], work)
            .await
    }
}

impl Change for Fix<'_> {
    fn target(&self) -> Target {
        Target {
            host: self.worker.host.clone(),
            node: Some(self.worker.name.clone()),
            role: self.worker.role(self.context.snapshot),
            is_down: false,
            impact: self.repair.impact.clone(),
        }
    }

    async fn apply(&self) -> Result<(), Stopped> {
        claim(self.context, self.worker).await?;
        let diff = &self.repair.labels_and_taints;
        label_node(self.context, self.worker, diff, &BTreeMap::new()).await?;
        match &self.repair.host_plan {
            Some((spec, blueprint)) => self.repair_host(spec, blueprint).await,
            None => Ok(()),
        }
    }

    async fn roll_back(&self) -> Result<Rollback, Stopped> {
        self.restore_labels_and_taints().await?;
        if let Some((spec, _)) = &self.repair.host_plan {
            let has_touched_services = self.has_touched_services.load(Ordering::Relaxed);
            if has_touched_services && self.ends_containers() {
                self.stop_containers(spec).await?;
            }
            if self.repair.binary_plan.is_some() {
                self.old_binaries("restore").await?;
            }
            if has_touched_services {
                self.restore_files().await?;
            }
        }
        Ok(Rollback::Done)
    }

    async fn finish(&self) -> Result<(), Stopped> {
        if self.repair.binary_plan.is_some() || self.repair.is_resumed {
            self.old_binaries("discard").await?;
        }
        release(self.context, self.worker, false).await
    }
}
