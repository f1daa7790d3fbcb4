//! The steps that `edge convert`, `edge revert` and `scale` take on one OpenYurt node.

use std::time::Duration;

use anyhow::{Result, ensure};
use muster_runner::Stopped;
use muster_tasks::{Command, Fields, Permit, Script};

use crate::api::{Pod, Tokens};
use crate::node::Worker;
use crate::programs::{Depot, References};
use crate::rollout::{Checks, NotedPod};
use crate::scale::becomes_ready;
use crate::settings::Read;
use crate::site::Site;

pub struct Converter<'a> {
    pub site: &'a Site<'a>,
    pub worker: &'a Worker,
    pub depot: &'a Depot,
    pub references: &'a References,
    pub tokens: &'a Tokens,
    /// How long the hub, or the Node, may take to be ready.
    pub limit: Duration,
}

/// How far a host is.
#[derive(Default)]
pub struct Progress {
    /// Its kubelet's flags lead to the hub, as muster and OpenYurt 1.7 write them.
    pub is_redirected: bool,
    /// Its running kubelet uses the hub, whoever saw to that.
    pub uses_hub: bool,
    pub is_unfinished: bool,
    pub has_traces: bool,
}

impl Progress {
    /// Whether muster has pointed its kubelet at the hub, or was cut short on the way there or back.
    pub(super) fn leads_to_hub(&self) -> bool {
        self.is_redirected || self.is_unfinished
    }
}

impl Converter<'_> {
    fn script(&self, step: &str) -> Result<Script> {
        let bin_dir = self.worker.vars.absolute_path("bin_dir")?;
        Ok(Script::new(include_str!("steps.sh")).var("BIN_DIR", bin_dir).var("STEP", step))
    }

    pub(super) async fn step(&self, permit: Permit, step: &str) -> Result<Fields> {
        self.worker.host.target.write(permit, self.script(step)?).await
    }

    pub(super) async fn progress(&self) -> Result<Progress> {
        let found = self.worker.host.target.read(self.script("probe")?).await?;
        ensure!(
            !found.has("no-ctr") || self.worker.is_joining(),
            "it has no ctr, with which its containers are restarted"
        );
        let knows_no_other_way =
            self.worker.installation.server().is_some_and(|url| url.port() == Some(10261));
        Ok(Progress {
            is_redirected: found.has("redirected"),
            uses_hub: found.has("uses-hub") || knows_no_other_way,
            is_unfinished: found.has("unfinished"),
            has_traces: found.has("traces"),
        })
    }

    /// Takes a `step` that restarts the kubelet, and sees the Node come back.
    pub(super) async fn turn_kubelet(
        &self,
        task: &str,
        summary: &str,
        step: &str,
    ) -> Result<(), Stopped> {
        let work = async |permit| {
            self.step(permit, step).await?;
            becomes_ready(&self.site.cluster.api, self.worker, self.limit, true).await?;
            let is_for_hub = matches!(step, "to_hub" | "undo_from_hub");
            let uses_hub = self.step(permit, "probe").await?.has("uses-hub");
            ensure!(
                uses_hub == is_for_hub,
                "another --kubeconfig in the kubelet's unit overrides muster's; see systemctl cat kubelet"
            );
            Ok(())
        };
        self.worker.host.change(task, vec![summary.into()], work).await
    }

    /// Those that started before the kubelet changed its way; or with `since`, those that started after.
    pub(super) async fn restart_pods(&self, since: bool) -> Result<(), Stopped> {
        let host = &self.worker.host;
        let mut pods =
            host.look("list its pods", self.site.cluster.api.pods_on(&self.worker.name)).await?;
        // Static pods, the hub and the API proxy among them, have their server's address from elsewhere.
        pods.retain(|pod| !pod.has_finished && !pod.is_leaving && !pod.is_static());
        for pod in pods.extract_if(.., |pod| !pod.restarts).filter(|_| !since) {
            host.warn(format!(
                "the pod {} might not start again, so it runs on with its old way to the API",
                pod.title()
            ));
        }
        let mut summaries: Vec<_> =
            pods.iter().map(|pod| format!("restart the pod {}", pod.title())).collect();
        if since || summaries.is_empty() {
            summaries = vec![
                if since { "restart the containers that started meanwhile" } else { "it has none" }
                    .into(),
            ];
        }
        let grace =
            pods.iter().map(|pod| pod.grace_seconds.unsigned_abs()).max().unwrap_or(0).min(3600);
        let work = async |permit| {
            let script =
                self.script("restart_containers")?.flag("SINCE", since).var("GRACE", grace);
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

    /// A join converts its node outside a rollout, and pods may have started there by then.
    async fn await_pods(&self, before: &[Pod]) -> Result<()> {
        let ready = before.iter().filter(|pod| pod.is_ready);
        let noted: Vec<_> = ready.map(|pod| NotedPod::new(pod, 0)).collect();
        let Worker { host, name, .. } = self.worker;
        let checks = Checks { api: &self.site.cluster.api, host, node: name, limit: self.limit };
        checks.await_pods(&noted, false).await.map(drop)
    }

    pub(super) async fn remove_hub(&self) -> Result<(), Stopped> {
        let summaries = vec!["stop YurtHub, and delete its files and its cache".into()];
        self.worker
            .host
            .change("remove YurtHub", summaries, async |permit| {
                self.step(permit, "remove_hub").await.map(drop)
            })
            .await
    }

    /// Before a host joins again: its old hub has no credentials for that.
    pub async fn clear(&self) -> Result<(), Stopped> {
        let summaries = vec!["remove the YurtHub of its earlier membership".into()];
        self.worker
            .host
            .change("remove YurtHub", summaries, async |permit| {
                self.step(permit, "clear_all").await.map(drop)
            })
            .await
    }
}
