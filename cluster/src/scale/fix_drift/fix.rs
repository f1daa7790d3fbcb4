//! Fixing one node's drift, and putting the node back if that fails.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use muster_runner::Stopped;
use muster_tasks::modules::{File, Guarded, Sysctls};
use muster_tasks::{Command, Script};

use super::{CONTAINERD, KUBELET, Mend};
use crate::containerd::SOCKET;
use crate::layout::{Blueprint, Design, Moment, Step, kubelet_server};
use crate::node::Worker;
use crate::programs::Program;
use crate::rollout::{Change, PutBack, Target};
use crate::scale::{Scale, approve_requests, await_ready};
use crate::settings::Read;

pub struct Fix<'a> {
    scale: &'a Scale<'a>,
    pub worker: &'a Worker,
    pub mend: &'a Mend,
    /// Whether this run has begun to change the host's services or their files.
    has_touched_services: Cell<bool>,
    /// What the kernel had for the inventory's sysctls before the repair.
    old_sysctls: RefCell<Sysctls>,
}

impl<'a> Fix<'a> {
    pub fn new(scale: &'a Scale<'a>, worker: &'a Worker, mend: &'a Mend) -> Self {
        Self {
            scale,
            worker,
            mend,
            has_touched_services: Cell::new(false),
            old_sysctls: RefCell::default(),
        }
    }

    fn ends_containers(&self) -> bool {
        self.mend.impact.ends_containers.is_some()
    }

    async fn repair(&self, design: &Design, blueprint: &Blueprint) -> Result<(), Stopped> {
        let Self { scale, worker, mend, .. } = *self;
        let host = &worker.host;
        let mut old_proxy = None;
        if blueprint.replaces_proxy && scale.run.gate().pass().is_some() {
            let container = scale.site.cluster.api.proxy_container(&worker.name);
            old_proxy = Some(host.look("find the API proxy", container).await?);
        }
        if let Some(supply) = &mend.supply {
            self.old_binaries(if mend.is_resumed { "save_once" } else { "save" }).await?;
            supply.install(scale, worker).await?;
        }
        self.note_sysctls(design).await?;
        self.has_touched_services.set(true);
        if self.ends_containers() {
            self.stop_containers(design).await?;
        } else if mend.impact.changes_runtime {
            self.write(
                "prepare for containerd's restart",
                Script::new(include_str!("own_cgroups.sh")),
            )
            .await?;
        }

        let mut restarted = blueprint.carry_out(host, Moment::Start).await?;
        restarted.extend(blueprint.carry_out(host, Moment::ProgramsInstalled).await?);
        let new_containerd =
            mend.supply.as_ref().and_then(|all| all.version_of(Program::Containerd));
        if new_containerd.is_some() && !restarted.contains(&CONTAINERD) {
            restart("restart containerd", CONTAINERD).carry_out(host).await?;
            restarted = vec![CONTAINERD];
        }
        await_ready::await_proxy(scale, worker, &design.route).await?;
        restarted.extend(blueprint.carry_out(host, Moment::Registered).await?);
        // Only a kubelet that starts anew tells the cluster at once how containerd is.
        let is_stale = restarted.contains(&CONTAINERD) || mend.supply.is_some();
        if is_stale && !restarted.contains(&KUBELET) {
            restart("restart the kubelet", KUBELET).carry_out(host).await?;
        }
        await_ready::await_ready(scale, worker, is_stale || restarted.contains(&KUBELET)).await?;
        if let Some(old) = old_proxy {
            await_ready::await_new_proxy(scale, worker, old).await?;
        }
        if restarted.contains(&KUBELET)
            && !approve_requests::is_served(worker).await.unwrap_or(true)
        {
            approve_requests::approve_serving_certificate(scale, worker, &blueprint.kubelet)
                .await?;
        }
        blueprint.carry_out(host, Moment::Ready).await.map(drop)
    }

    async fn note_sysctls(&self, design: &Design) -> Result<(), Stopped> {
        let host = &self.worker.host;
        let mut stated = Sysctls::default();
        for sysctl in &design.wishes.settings.sysctls {
            stated.set(&sysctl.name, &sysctl.value);
        }
        let present = stated.as_they_are(&host.target).await;
        self.old_sysctls
            .replace(present.map_err(|error| host.fail("read sysctls", &error, Duration::ZERO))?);
        Ok(())
    }

    /// Stops the kubelet, and the pods that a drain leaves: DaemonSets' and static ones.
    async fn stop_containers(&self, design: &Design) -> Result<(), Stopped> {
        let host = &self.worker.host;
        let reason = self.mend.impact.ends_containers.as_deref().unwrap_or_default();
        let work = async |permit| {
            let pods = self.scale.site.cluster.api.pods_on(&self.worker.name).await?;
            let longest_grace = pods.iter().map(|pod| pod.grace_seconds.unsigned_abs()).max();
            let grace = longest_grace.unwrap_or(0).min(3600);
            let on_pod_network = pods.iter().filter(|pod| !pod.uses_host_network);
            let script = Script::new(include_str!("stop_containers.sh"))
                .var("BIN_DIR", &design.wishes.settings.bin_dir)
                .var("SOCKET", SOCKET)
                .var("GRACE", grace)
                .args(on_pod_network.filter_map(|pod| pod.uid.as_ref()));
            let deadline = Duration::from_secs(grace * 2 + 600);
            host.target.write(permit, Command::from(script).deadline(deadline)).await.map(drop)
        };
        let summary = format!("stop the kubelet and its containers, because {reason}");
        host.change("stop the old containers", vec![summary], work).await
    }

    /// Takes one `step` of `old_binaries.sh`.
    async fn old_binaries(&self, step: &str) -> Result<(), Stopped> {
        const TASK: &str = "keep the old programs";
        let Worker { host, vars, .. } = self.worker;
        let bin_dir = vars
            .absolute_path("bin_dir")
            .map_err(|error| host.fail(TASK, &error, Duration::ZERO))?;
        let script =
            Script::new(include_str!("old_binaries.sh")).var("BIN_DIR", bin_dir).var("STEP", step);
        self.write(TASK, script).await
    }

    /// Runs a script that is worth reporting only if it fails.
    async fn write(&self, task: &str, script: Script) -> Result<(), Stopped> {
        let host = &self.worker.host;
        let Some(permit) = host.run.gate().pass() else { return Ok(()) };
        let written = host.target.write(permit, script).await;
        written.map(drop).map_err(|error| host.fail(task, &error, Duration::ZERO))
    }

    /// Puts back the files that the survey read, and restarts what the repair may have restarted.
    async fn restore_files(&self) -> Result<(), Stopped> {
        let Worker { host, installation, .. } = self.worker;
        let impact = &self.mend.impact;
        let mut step = Step::new(Moment::Ready, "put its old configuration back");
        for (path, text) in installation.files() {
            let old = text.to_owned();
            step.add(File::edit(path, move |_| Ok(Some(old.clone()))).without_diff());
        }
        step.add_all(installation.absent_files().map(Guarded::absent));
        step.add_all(installation.server().as_ref().map(kubelet_server));
        step.add(self.old_sysctls.take());
        if impact.changes_runtime {
            step.running(CONTAINERD, &[]).restarted();
        }
        step.carry_out(host).await?;
        if impact.restarts_kubelet {
            restart("restart the kubelet", KUBELET).carry_out(host).await?;
        }
        Ok(())
    }

    async fn restore_marks(&self) -> Result<(), Stopped> {
        let Self { scale, worker, mend, .. } = *self;
        let Some(before) = worker.node(&scale.site).filter(|_| !mend.marks.summaries().is_empty())
        else {
            return Ok(());
        };
        let work = async |permit| {
            let undo = |node: &mut _| mend.marks.undo_on(node, before);
            scale.site.cluster.api.edit_node(permit, &worker.name, undo).await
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
            is_core: self.worker.is_control_plane(&self.scale.site)
                || self.scale.site.fleet.etcd.contains(&self.worker.host.name),
            is_down: false,
            impact: self.mend.impact.clone(),
        }
    }

    async fn apply(&self) -> Result<(), Stopped> {
        self.scale.claim(self.worker).await?;
        await_ready::mark_node(self.scale, self.worker, &self.mend.marks, &BTreeMap::new()).await?;
        match &self.mend.repair {
            Some((design, blueprint)) => self.repair(design, blueprint).await,
            None => Ok(()),
        }
    }

    async fn put_back(&self) -> Result<PutBack, Stopped> {
        self.restore_marks().await?;
        if let Some((design, _)) = &self.mend.repair {
            let has_touched_services = self.has_touched_services.get();
            if has_touched_services && self.ends_containers() {
                self.stop_containers(design).await?;
            }
            if self.mend.supply.is_some() {
                self.old_binaries("restore").await?;
            }
            if has_touched_services {
                self.restore_files().await?;
            }
        }
        Ok(PutBack::Done)
    }

    async fn finish(&self) -> Result<(), Stopped> {
        if self.mend.supply.is_some() || self.mend.is_resumed {
            self.old_binaries("discard").await?;
        }
        self.scale.release(self.worker, false).await
    }
}

fn restart(task: &'static str, unit: &'static str) -> Step {
    let mut step = Step::new(Moment::Ready, task);
    step.running(unit, &[]).restarted();
    step
}
