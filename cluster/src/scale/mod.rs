//! `muster scale`: issue certificates and join every worker that is not yet a member.

mod approve_requests;
mod await_ready;
mod configure_services;
mod conflicts;
mod fitness;
mod join;
mod join_config;
mod kubelet_log;
mod preflight;
mod prepare_system;
mod survey;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use muster_events::Kind;
use muster_runner::{ExitCode, Run, Stopped};
use muster_tasks::Unreachable;

use crate::api::Tokens;
use crate::cluster::Cluster;
use crate::control_plane::find_cluster;
use crate::etcd::Etcd;
use crate::fleet::Fleet;
use crate::programs::Depot;
use preflight::Plan;

pub struct ScaleOptions {
    pub kubeconfig: Option<PathBuf>,
    /// How long a new machine may take to accept SSH.
    pub boot_timeout: Duration,
    /// How long a registered Node may take to become Ready.
    pub ready_timeout: Duration,
}

/// What every phase after the survey shares.
struct Scale<'a> {
    run: &'a Run,
    fleet: &'a Fleet,
    options: &'a ScaleOptions,
    tokens: &'a Tokens,
    cluster: Cluster,
    /// Looked for only if a worker needs an etcd certificate.
    etcd: Option<Etcd>,
    depot: Depot,
}

/// If `interrupted` completes first, what is running on hosts is ended. Either way no token is
/// left, and the last event is the recap.
pub async fn scale(
    run: &Run,
    fleet: &Fleet,
    options: &ScaleOptions,
    interrupted: impl Future<Output = ()>,
) -> ExitCode {
    let tokens = Tokens::default();
    let stopped = |message: String, code| {
        run.emit(Kind::Error { message });
        code
    };
    let ended_early = tokio::select! {
        result = phases(run, fleet, options, &tokens) => result.err().map(|error| {
            let code = if error.is::<Unreachable>() { ExitCode::HostUnreachable } else { ExitCode::Error };
            stopped(format!("{error:#}"), code)
        }),
        () = interrupted => Some(stopped("interrupted; run it again to finish".into(), ExitCode::Interrupted)),
    };
    for error in tokens.delete_all().await {
        run.warn(format!("a join token is left until it expires: {error:#}"));
    }
    fleet.close().await;
    run.finish(ended_early)
}

async fn phases(run: &Run, fleet: &Fleet, options: &ScaleOptions, tokens: &Tokens) -> Result<()> {
    run.phase("find the cluster");
    let (cluster, control_plane) = find_cluster(run, fleet, options.kubeconfig.as_deref()).await?;

    run.phase("survey the workers");
    let workers = survey::survey_workers(run, fleet, &cluster, options.boot_timeout).await?;
    let etcd = match workers.iter().any(|worker| worker.etcd_certificate.is_some()) {
        true => Some(Etcd::find(run, fleet, &cluster, control_plane.as_ref()).await?),
        false => None,
    };
    let scale = Scale { run, fleet, options, tokens, cluster, etcd, depot: Depot::default() };

    run.phase("preflight");
    let plans = preflight::preflight(&scale, workers).await?;
    if !plans.is_empty() {
        run.phase("join the workers");
        // A failure has been reported by then, and concerns that host alone.
        run.for_each(&plans, async |plan| scale.carry_out(plan).await.ok()).await;
    }
    Ok(())
}

impl Scale<'_> {
    /// One worker's way, at its own pace. A joined worker gets its etcd certificate and no more.
    async fn carry_out(&self, plan: &Plan) -> Result<(), Stopped> {
        let worker = &plan.worker;
        if let Some(join) = &plan.join {
            prepare_system::install_packages(self, worker, join).await?;
            prepare_system::install_programs(self, worker, join).await?;
            prepare_system::prepare_kernel(self, worker, join).await?;
            configure_services::start_containerd(worker, join).await?;
            configure_services::enable_kubelet(worker, join).await?;
        }
        if let (Some(issuance), Some(etcd)) = (&plan.issuance, &self.etcd) {
            issuance.carry_out(&worker.host, etcd, self.cluster.now()).await?;
        }
        if let Some(join) = &plan.join {
            join::join_cluster(self, worker, join).await?;
            await_ready::label_node(self, worker, join).await?;
            approve_requests::approve_serving_certificate(self, worker).await?;
            await_ready::await_ready(self, worker).await?;
        }
        Ok(())
    }
}
