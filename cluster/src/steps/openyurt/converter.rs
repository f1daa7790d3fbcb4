//! The steps that `edge convert`, `edge revert` and `scale` take on one OpenYurt node.

use std::time::Duration;

use anyhow::{Result, ensure};
use muster_cluster_api::{Pod, Tokens};
use muster_cluster_node::pod_health::RecordedPod;
use muster_cluster_node::settings::Read;
use muster_runner::Stopped;
use muster_tasks::{Command, Fields, Permit, Script};

use crate::binaries::DownloadCache;
use crate::observe::{References, Snapshot, Worker};
use crate::steps::await_pods::Checks;
use crate::steps::await_ready::becomes_ready;
use crate::steps::context::StepContext;

pub struct Converter<'a> {
    pub snapshot: &'a Snapshot<'a>,
    pub worker: &'a Worker,
    pub download_cache: &'a DownloadCache,
    pub references: &'a References,
    pub tokens: &'a Tokens,
    /// How long YurtHub or the Node may take to become ready.
    pub ready_timeout: Duration,
}

/// How far a host's conversion has got.
#[derive(Default)]
pub struct Progress {
    /// The kubelet's flags point at YurtHub, in the way that muster and OpenYurt 1.7 write them.
    pub is_redirected: bool,
    /// The running kubelet uses YurtHub, whoever configured it.
    pub uses_hub: bool,
    pub is_unfinished: bool,
    pub has_hub_files: bool,
}

impl Progress {
    /// Whether muster has pointed the kubelet at YurtHub, or was interrupted while converting or
    /// reverting it.
    pub fn is_switched_by_muster(&self) -> bool {
        self.is_redirected || self.is_unfinished
    }
}

impl<'a> Converter<'a> {
    pub fn new(context: StepContext<'a>, worker: &'a Worker) -> Self {
        let StepContext { snapshot, resources, download_cache, references, ready_timeout, .. } =
            context;
        Self {
            snapshot,
            worker,
            download_cache,
            references,
            tokens: &resources.tokens,
            ready_timeout,
        }
    }

    fn script(&self, step: &str) -> Result<Script> {
        let bin_dir = self.worker.vars.absolute_path("bin_dir")?;
        Ok(Script::new(include_str!("steps.sh")).var("BIN_DIR", bin_dir).var("STEP", step))
    }

    pub(super) async fn step(&self, permit: Permit, step: &str) -> Result<Fields> {
        self.worker.host.target.write(permit, self.script(step)?).await
    }

    pub async fn progress(&self) -> Result<Progress> {
        let found = self.worker.host.target.read(self.script("probe")?).await?;
        ensure!(
            !found.has("no-ctr") || self.worker.is_joining(),
            "it has no ctr, with which its containers are restarted"
        );
        let kubeconfig_names_hub =
            self.worker.installation.server().is_some_and(|url| url.port() == Some(10261));
        Ok(Progress {
            is_redirected: found.has("redirected"),
            uses_hub: found.has("uses-hub") || kubeconfig_names_hub,
            is_unfinished: found.has("unfinished"),
            has_hub_files: found.has("hub-files"),
        })
    }

    /// Runs a `step` that restarts the kubelet, and waits for the Node to become Ready again.
    pub async fn switch_kubelet(
        &self,
        task: &str,
        summary: &str,
        step: &str,
    ) -> Result<(), Stopped> {
        let work = async |permit| {
            self.step(permit, step).await?;
            becomes_ready(&self.snapshot.cluster.api, self.worker, self.ready_timeout, true)
                .await?;
            let is_for_hub = matches!(step, "to_hub" | "undo_from_hub");
            let uses_hub = self.step(permit, "probe").await?.has("uses-hub");
            ensure!(
                uses_hub == is_for_hub,
                "another --kubeconfig in the kubelet's unit overrides muster's; see systemctl cat \
                 kubelet"
            );
            Ok(())
        };
        self.worker.host.change(task, vec![summary.into()], work).await
    }

    /// Restarts the pods' containers that started before the kubelet was switched, or with
    /// `started_after`, those that started after.
    pub async fn restart_pods(&self, started_after: bool) -> Result<(), Stopped> {
        let host = &self.worker.host;
        let mut pods = host
            .read_only_task("list its pods", self.snapshot.cluster.api.pods_on(&self.worker.name))
            .await?;
        // Static pods, such as YurtHub and the API proxy, do not get the API server's address from
        // the kubelet, so they need no restart.
        pods.retain(|pod| !pod.has_finished && !pod.is_terminating && !pod.is_static());
        for pod in pods.extract_if(.., |pod| !pod.always_restarts).filter(|_| !started_after) {
            host.warn(format!(
                "the pod {} might not start again, so it keeps running with its old API server \
                 address",
                pod.title()
            ));
        }
        let mut summaries: Vec<_> =
            pods.iter().map(|pod| format!("restart the pod {}", pod.title())).collect();
        if started_after || summaries.is_empty() {
            let summary = if started_after {
                "restart the containers that started meanwhile"
            } else {
                "it has none"
            };
            summaries = vec![summary.into()];
        }
        let grace =
            pods.iter().map(|pod| pod.grace_seconds.unsigned_abs()).max().unwrap_or(0).min(3600);
        let work = async |permit| {
            let script = self
                .script("restart_containers")?
                .flag("STARTED_AFTER", started_after)
                .var("GRACE", grace);
            let script = script.args(pods.iter().filter_map(|pod| pod.uid.as_ref()));
            host.target
                .write(permit, Command::from(script).deadline(Duration::from_secs(grace * 2 + 120)))
                .await?;
            if self.worker.is_joining() {
                self.await_pods(&pods).await?;
            }
            Ok(())
        };
        host.change("restart its pods", summaries, work).await
    }

    /// Waits for the restarted pods. A join needs this because it converts its node outside a
    /// rollout, and pods may have started there by then.
    async fn await_pods(&self, before: &[Pod]) -> Result<()> {
        let ready = before.iter().filter(|pod| pod.is_ready);
        let noted: Vec<_> = ready.map(|pod| RecordedPod::new(pod, 0)).collect();
        let host = &self.worker.host;
        let name = &self.worker.name;
        let checks = Checks {
            api: &self.snapshot.cluster.api,
            host,
            node: name,
            time_limit: self.ready_timeout,
        };
        checks.await_pods(&noted, false).await.map(drop)
    }

    pub async fn remove_hub(&self) -> Result<(), Stopped> {
        let summaries = vec!["stop YurtHub, and delete its files and its cache".into()];
        self.worker
            .host
            .change("remove YurtHub", summaries, async |permit| {
                self.step(permit, "remove_hub").await.map(drop)
            })
            .await
    }

    /// Removes the old YurtHub before a host joins again, because its credentials are no longer
    /// valid.
    pub async fn remove_stale_hub(&self) -> Result<(), Stopped> {
        let summaries = vec!["remove the YurtHub of its earlier membership".into()];
        self.worker
            .host
            .change("remove YurtHub", summaries, async |permit| {
                self.step(permit, "clear_all").await.map(drop)
            })
            .await
    }
}
