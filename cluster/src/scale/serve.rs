//! The steps that take one worker from its plan to Ready.

use std::time::Duration;

use muster_events::Status;
use muster_runner::Stopped;

use super::preflight::{Join, Plan};
use super::{Scale, approve_requests, await_ready, fitness, join, join_directly, kubelet_port};
use crate::layout::Moment;
use crate::node::{State, Worker};

impl Scale<'_> {
    /// One worker's way, at its own pace. A joined worker gets its etcd certificate and no more.
    pub(super) async fn serve(&self, plan: &Plan) -> Result<(), Stopped> {
        let worker = &plan.worker;
        self.claim(worker).await?;
        if let Some(join) = &plan.join {
            self.prepare(worker, join).await?;
        }
        if let (Some(issuance), Some(etcd)) = (&plan.issuance, &self.etcd) {
            issuance.carry_out(&worker.host, etcd, self.site.cluster.now()).await?;
        }
        match &plan.join {
            Some(join) => self.join(worker, join).await,
            None => Ok(()),
        }
    }

    async fn prepare(&self, worker: &Worker, join: &Join) -> Result<(), Stopped> {
        if worker.membership.openyurt && worker.state != State::Unfinished {
            self.converter(worker).clear().await?;
        }
        if let Some(setup) = join
            .direct
            .as_ref()
            .filter(|setup| !setup.changes.is_empty() && worker.state != State::Unfinished)
        {
            worker.host.report(
                "adapt the other worker's settings",
                Status::Changed,
                setup.changes.clone(),
                Duration::ZERO,
            );
        }
        join.blueprint.carry_out(&worker.host, Moment::Start).await?;
        join.supply.install(self, worker).await?;
        join.blueprint.carry_out(&worker.host, Moment::ProgramsInstalled).await?;
        fitness::confirm_driver(worker, join).await
    }

    async fn join(&self, worker: &Worker, join: &Join) -> Result<(), Stopped> {
        join::join_cluster(self, worker, join).await?;
        if join.direct.is_some() {
            join_directly::admit(self, worker).await?;
        }
        await_ready::mark_node(self, worker, &join.marks, &join.blueprint.annotations).await?;
        approve_requests::approve_serving_certificate(self, worker, &join.blueprint.kubelet)
            .await?;
        await_ready::await_proxy(self, worker, &join.design.route).await?;
        let restarted =
            !join.blueprint.carry_out(&worker.host, Moment::Registered).await?.is_empty();
        await_ready::await_ready(self, worker, restarted).await?;
        kubelet_port::confirm_access(self, worker, join.kubelet_access).await?;
        join.blueprint.carry_out(&worker.host, Moment::Ready).await?;
        match &join.conversion {
            Some(conversion) => conversion.carry_out(&self.converter(worker)).await,
            None => Ok(()),
        }
    }
}
