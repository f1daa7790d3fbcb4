//! Converting or reverting one node, as a change that the rollout makes.

use anyhow::{Context, Result, ensure};
use muster_cluster_node::host::Role;
use muster_runner::Stopped;

use crate::observe::{desired_state, read_binaries};
use crate::rollout::{Change, Impact, RestartedPods, Rollback, Target};
use crate::steps::{Conversion, Converter, Progress, roll_back, unlabel_node};

pub struct EdgeChange<'a> {
    pub converter: Converter<'a>,
    pub direction: Direction,
    /// Whether an earlier rollout started on this node and was not seen to succeed.
    pub is_resumed: bool,
}

pub enum Direction {
    Convert(Box<Conversion>),
    Revert(Progress),
}

impl Direction {
    pub async fn plan_conversion(converter: &Converter<'_>) -> Result<Self> {
        let worker = converter.worker;
        let is_ready = worker.node(converter.snapshot).is_some_and(|node| node.ready);
        // The Node must be Ready now, or nothing could show that it has recovered after the change.
        ensure!(is_ready || converter.progress().await?.is_unfinished, "its Node is not Ready");
        let desired = desired_state(converter.snapshot, worker, None)?;
        let installed =
            read_binaries(&worker.host.target, &desired.settings.bin_dir, false).await?;
        let server = worker.installation.server().context("its kubelet.conf names no server")?;
        let conversion = Conversion::plan(converter, &desired, &installed, &server).await?;
        Ok(Self::Convert(Box::new(conversion)))
    }

    pub async fn plan_reversion(converter: &Converter<'_>) -> Result<Self> {
        let progress = converter.progress().await?;
        ensure!(
            progress.is_switched_by_muster() || !progress.uses_hub,
            "its kubelet was pointed at YurtHub by hand or by yurtadm 1.6 or older, so its \
             previous API server is not known; remove it and join it again"
        );
        Ok(Self::Revert(progress))
    }

    fn restarts_kubelet(&self) -> bool {
        match self {
            Self::Convert(conversion) => conversion.restarts_kubelet(),
            Self::Revert(progress) => progress.is_switched_by_muster(),
        }
    }
}

impl EdgeChange<'_> {
    pub fn needs_rollout(&self) -> bool {
        self.is_resumed || self.direction.restarts_kubelet()
    }

    async fn revert(&self, progress: &Progress) -> Result<(), Stopped> {
        let converter = &self.converter;
        if progress.is_switched_by_muster() {
            let summary = "restart the kubelet without YurtHub";
            let switched = converter.switch_kubelet(
                "point the kubelet at the API server",
                summary,
                "from_hub",
            );
            if switched.await.is_err() {
                let summary = "restart the kubelet as it was";
                converter.switch_kubelet("put the kubelet back", summary, "undo_from_hub").await?;
                return converter.restart_pods(!progress.is_unfinished).await.and(Err(Stopped));
            }
        }
        unlabel_node(converter).await?;
        if progress.is_switched_by_muster() {
            converter.restart_pods(false).await?;
        }
        if progress.has_hub_files { converter.remove_hub().await } else { Ok(()) }
    }
}

impl Change for EdgeChange<'_> {
    fn target(&self) -> Target {
        let restarts_kubelet = self.direction.restarts_kubelet();
        let restarts_pods = if restarts_kubelet { RestartedPods::All } else { RestartedPods::None };
        Target {
            host: self.converter.worker.host.clone(),
            node: Some(self.converter.worker.name.clone()),
            role: Role::Worker,
            is_down: false,
            impact: Impact { restarts_kubelet, restarts_pods, ..Impact::default() },
        }
    }

    async fn apply(&self) -> Result<(), Stopped> {
        match &self.direction {
            Direction::Convert(conversion) => conversion.apply(&self.converter).await,
            Direction::Revert(progress) => self.revert(progress).await,
        }
    }

    /// If it was the kubelet that failed, `apply` has already rolled it back.
    async fn roll_back(&self) -> Result<Rollback, Stopped> {
        let converter = &self.converter;
        let progress = converter
            .worker
            .host
            .read_only_task("find what is to be undone", converter.progress())
            .await?;
        match &self.direction {
            Direction::Convert(_) if progress.is_switched_by_muster() => {
                roll_back(converter, true).await.map(|()| Rollback::Done)
            }
            Direction::Convert(_) => Ok(Rollback::Done),
            Direction::Revert(_) if progress.is_redirected && !progress.is_unfinished => {
                Ok(Rollback::Done)
            }
            Direction::Revert(_) => Ok(Rollback::Impossible),
        }
    }
}
