//! Converting or reverting one node, as a change that the rollout makes.

use anyhow::{Context, Result, ensure};
use muster_runner::Stopped;

use super::conversion::roll_back;
use super::converter::Progress;
use super::{Conversion, Converter, unmark};
use crate::layout::Wishes;
use crate::programs::Installed;
use crate::rollout::{Change, Impact, PutBack, RestartedPods, Target};

pub struct EdgeChange<'a> {
    pub on: Converter<'a>,
    pub direction: Direction,
    /// An earlier rollout has not been seen to end well on this node.
    pub is_resumed: bool,
}

pub enum Direction {
    Convert(Box<Conversion>),
    Revert(Progress),
}

impl Direction {
    pub async fn plan_conversion(on: &Converter<'_>) -> Result<Self> {
        let worker = on.worker;
        let is_ready = worker.node(on.site).is_some_and(|node| node.ready);
        // Only one that was Ready can show that it has come back.
        ensure!(is_ready || on.progress().await?.is_unfinished, "its Node is not Ready");
        let wishes = Wishes::read(on.site, worker, None)?;
        let installed =
            Installed::read(&worker.host.target, &wishes.settings.bin_dir, false).await?;
        let server = worker.installation.server().context("its kubelet.conf names no server")?;
        let conversion = Conversion::plan(on, &wishes, &installed, &server).await?;
        Ok(Self::Convert(Box::new(conversion)))
    }

    pub async fn plan_reversion(on: &Converter<'_>) -> Result<Self> {
        let progress = on.progress().await?;
        ensure!(
            progress.leads_to_hub() || !progress.uses_hub,
            "its kubelet was pointed at YurtHub by hand or by yurtadm 1.6 or older, so its old way is not known; \
             remove it and join it again"
        );
        Ok(Self::Revert(progress))
    }

    fn restarts_kubelet(&self) -> bool {
        match self {
            Self::Convert(conversion) => conversion.restarts_kubelet(),
            Self::Revert(progress) => progress.leads_to_hub(),
        }
    }
}

impl EdgeChange<'_> {
    pub fn needs_rollout(&self) -> bool {
        self.is_resumed || self.direction.restarts_kubelet()
    }

    async fn revert(&self, progress: &Progress) -> Result<(), Stopped> {
        let on = &self.on;
        if progress.leads_to_hub() {
            let summary = "restart the kubelet without YurtHub";
            if on
                .turn_kubelet("point the kubelet at the API server", summary, "from_hub")
                .await
                .is_err()
            {
                let summary = "restart the kubelet as it was";
                on.turn_kubelet("put the kubelet back", summary, "undo_from_hub").await?;
                return on.restart_pods(!progress.is_unfinished).await.and(Err(Stopped));
            }
        }
        unmark(on).await?;
        if progress.leads_to_hub() {
            on.restart_pods(false).await?;
        }
        if progress.has_traces { on.remove_hub().await } else { Ok(()) }
    }
}

impl Change for EdgeChange<'_> {
    fn target(&self) -> Target {
        let restarts_kubelet = self.direction.restarts_kubelet();
        let restarts_pods = if restarts_kubelet { RestartedPods::All } else { RestartedPods::None };
        Target {
            host: self.on.worker.host.clone(),
            node: Some(self.on.worker.name.clone()),
            is_core: false,
            is_down: false,
            impact: Impact { restarts_kubelet, restarts_pods, ..Impact::default() },
        }
    }

    async fn apply(&self) -> Result<(), Stopped> {
        match &self.direction {
            Direction::Convert(conversion) => conversion.carry_out(&self.on).await,
            Direction::Revert(progress) => self.revert(progress).await,
        }
    }

    /// `apply` has put the kubelet back itself if the kubelet was what failed.
    async fn put_back(&self) -> Result<PutBack, Stopped> {
        let on = &self.on;
        let now = on.worker.host.look("find what is to be undone", on.progress()).await?;
        match &self.direction {
            Direction::Convert(_) if now.leads_to_hub() => {
                roll_back(on, true).await.map(|()| PutBack::Done)
            }
            Direction::Convert(_) => Ok(PutBack::Done),
            Direction::Revert(_) if now.is_redirected && !now.is_unfinished => Ok(PutBack::Done),
            Direction::Revert(_) => Ok(PutBack::Impossible),
        }
    }
}
