//! The steps that take one worker from its plan to Ready.

use std::time::Duration;

use muster_cluster_node::host::State;
use muster_cluster_node::layout::JoinStage;
use muster_events::Status;
use muster_runner::Stopped;

use super::preflight::{Join, Plan};
use super::{Scale, approve_requests, await_ready, host_checks, join, join_directly, kubelet_port};
use crate::observe::Worker;
use crate::steps::apply_blueprint;

impl Scale<'_> {
    /// Applies one worker's plan, independently of the other workers. A worker that is already
    /// joined gets only its etcd certificate.
    pub(super) async fn apply_plan(&self, plan: &Plan) -> Result<(), Stopped> {
        let worker = &plan.worker;
        self.claim(worker).await?;
        if let Some(join) = &plan.join {
            self.prepare(worker, join).await?;
        }
        if let (Some(issuance), Some(etcd)) = (&plan.issuance, &self.etcd) {
            issuance.apply(&worker.host, etcd, self.site.cluster.now()).await?;
        }
        match &plan.join {
            Some(join) => self.join(worker, join).await,
            None => Ok(()),
        }
    }

    async fn prepare(&self, worker: &Worker, join: &Join) -> Result<(), Stopped> {
        if worker.membership.openyurt && worker.state != State::Unfinished {
            self.converter(worker).remove_stale_hub().await?;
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
        apply_blueprint(&join.blueprint, &worker.host, JoinStage::Start).await?;
        join.binary_plan.install(self, worker).await?;
        apply_blueprint(&join.blueprint, &worker.host, JoinStage::BinariesInstalled).await?;
        host_checks::confirm_driver(worker, join).await
    }

    async fn join(&self, worker: &Worker, join: &Join) -> Result<(), Stopped> {
        join::join_cluster(self, worker, join).await?;
        if join.direct.is_some() {
            join_directly::admit(self, worker).await?;
        }
        await_ready::label_node(self, worker, &join.labels_and_taints, &join.blueprint.annotations)
            .await?;
        approve_requests::approve_serving_certificate(self, worker, &join.blueprint.kubelet)
            .await?;
        await_ready::await_proxy(self, worker, &join.spec.route).await?;
        let restarted = !apply_blueprint(&join.blueprint, &worker.host, JoinStage::Registered)
            .await?
            .is_empty();
        await_ready::await_ready(self, worker, restarted).await?;
        kubelet_port::confirm_access(self, worker, join.kubelet_access).await?;
        apply_blueprint(&join.blueprint, &worker.host, JoinStage::Ready).await?;
        match &join.conversion {
            Some(conversion) => conversion.apply(&self.converter(worker)).await,
            None => Ok(()),
        }
    }
}
