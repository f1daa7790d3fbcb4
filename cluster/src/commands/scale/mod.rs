//! `muster scale`: issue certificates and join every worker that is not yet in the cluster.

mod conflicts;
mod context;
mod direct_checks;
mod etcd_port;
mod fix_drift;
mod hooks;
mod kernel;
mod kubelet_port;
mod options;
mod pass;
mod plan;
mod preflight;
mod registries;
mod survey;
#[cfg(test)]
mod tests;
mod unjoined;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use muster_cluster_api::List;
use muster_cluster_node::host::{ObservedHost, State};
use muster_cluster_node::layout::JoinStage;
use muster_events::Status;
use muster_runner::{ExitCode, Run, Stopped};
use muster_tasks::certs::Certificate;

use self::context::Scale;
use self::fix_drift::fix_drift;
use self::hooks::run_hook;
pub(super) use self::kernel::kernel_errors;
pub use self::options::ScaleOptions;
use self::pass::Pass;
use self::plan::{Join, Plan};
use self::preflight::preflight;
use self::survey::{find_references, survey_workers};
use self::unjoined::warn_of_unjoined_hosts;
use crate::fleet::Fleet;
use crate::observe::etcd::Etcd;
use crate::observe::{Scope, Snapshot, Worker, read_cluster_facts};
use crate::session::{HeldResources, Session, run_session};
use crate::steps::{
    Converter, NewNode, StepContext, admit, apply_blueprint, approve_serving_certificate,
    await_proxy, await_ready, claim, confirm_kubelet_access, issue_etcd_certificate, join_cluster,
    label_node, pull_pause_image, release, try_downloads,
};

/// Runs `muster scale`. If the run is interrupted, the commands running on hosts are stopped.
/// Either way no token or lock is left, and the last event is the recap.
pub async fn scale(run: &Run, fleet: Fleet, options: ScaleOptions) -> ExitCode {
    run.finish(join_workers(run, fleet, &Arc::new(options)).await.err())
}

/// Like [`scale`], but without the recap. The error is the exit code, if it stopped early.
pub async fn join_workers(
    run: &Run,
    fleet: Fleet,
    options: &Arc<ScaleOptions>,
) -> Result<(), ExitCode> {
    let thread_options = options.clone();
    let work = async move |session: &Session<'_>| run_phases(session, &thread_options).await;
    run_session(run, &Arc::new(fleet), &options.access, work).await
}

/// The whole command: plan, take the lock, plan again, and apply.
async fn run_phases(session: &Session<'_>, options: &ScaleOptions) -> Result<()> {
    /// No other run can start and finish within this time, so a list of Nodes this recent can be
    /// reused.
    const MAX_LIST_AGE: Duration = Duration::from_secs(5);
    let run = session.run;
    let pre_join = options.pre_join.as_ref();

    let scope = Scope { skips_ready_workers: options.new_only, ..Scope::default() };
    let mut scale = Scale::new(session.snapshot_of(scope).await?, options, session.resources);
    if options.new_only {
        scale.joins_under_way = Some(scale.snapshot.cluster.api.list(List::Joining).await?);
    }
    warn_of_unjoined_hosts(&scale.snapshot);
    let listed_at = Instant::now();
    let (mut scale, first_plans) = plan_workers(scale, &Pass::First).await?;

    // Check mode takes no lock, and only reports what the plans would change.
    let Some(permit) = run.gate().pass() else {
        let plans = run_hook(run, pre_join, "pre-join", first_plans.iter().collect()).await?;
        return apply_plans(&scale, &plans).await;
    };
    if first_plans.is_empty() {
        return session.clear_expired_lock(&scale.snapshot.cluster, permit).await;
    }

    let (lock, waited) = session.take_lease(&scale.snapshot.cluster, permit).await?;
    let work = async {
        scale.snapshot.cluster.api.delete_stale_tokens(permit).await?;
        scale.snapshot = scale.snapshot.with_current_removals().await?;
        let planned_nodes = first_plans.iter().map(|plan| &plan.worker.name);
        scale.snapshot = match waited || listed_at.elapsed() > MAX_LIST_AGE {
            true => scale.snapshot.with_current_nodes().await?,
            false => scale.snapshot.with_current_nodes_named(planned_nodes).await?,
        };
        let (mut scale, mut plans) = plan_workers(scale, &Pass::after(&first_plans)).await?;
        if pre_join.is_some() {
            let remaining = run_hook(run, pre_join, "pre-join", plans.iter().collect()).await?;
            // The plan is made again, since the hook may have changed what the hosts need.
            let again = Pass::after(remaining);
            scale.awaits_pre_join = false;
            (scale, plans) = plan_workers(scale, &again).await?;
        }
        apply_plans(&scale, &Vec::from_iter(&plans)).await
    };
    lock.while_held(Box::pin(work)).await
}

/// Returns `scale` with what was observed, and the plans of the workers that need a change and have
/// no error. It changes nothing in the cluster or on a host.
async fn plan_workers<'a>(mut scale: Scale<'a>, pass: &Pass) -> Result<(Scale<'a>, Vec<Plan>)> {
    let run = scale.run;
    let phase = |name| matches!(pass, Pass::First).then(|| run.phase(name));

    phase("survey the workers");
    let workers = survey_workers(&scale, pass).await?;
    let observed = workers.iter().map(|surveyed| &surveyed.worker.observed);
    let mut joining = observed.filter(|worker| worker.is_joining());
    scale.snapshot = scale.snapshot.with_joining(joining.clone());
    if scale.etcd.is_none() && workers.iter().any(|surveyed| surveyed.etcd_certificate.is_some()) {
        scale.etcd = Some(Etcd::find(&scale.snapshot).await?);
    }

    phase("preflight");
    find_references(&mut scale.references, &scale.snapshot, scale.options, &workers).await?;
    if scale.direct.is_none() && joining.any(ObservedHost::is_direct) {
        let from_node = scale.references.from_node.as_ref();
        scale.direct = Some(read_cluster_facts(&scale.snapshot, from_node).await?);
    }
    let plans = preflight(&scale, workers, pass).await;
    Ok((scale, plans))
}

async fn apply_plans(scale: &Scale<'_>, plans: &[&Plan]) -> Result<()> {
    let mut pending = plans.to_vec();
    pending.retain(|plan| plan.join.is_some() || plan.issuance.is_some());
    if !pending.is_empty() {
        scale.run.phase("join the workers");
        apply_joins(scale, pending).await?;
    }
    if let Some(options) = scale.options.fix_drift {
        let repairs = plans.iter().filter_map(|plan| Some((&plan.worker, plan.repair.as_ref()?)));
        fix_drift(scale.step_context(), &Vec::from_iter(repairs), options).await?;
    }
    Ok(())
}

/// Applies the plans in parallel. A host's error is dropped, since it has been reported already and
/// concerns that host alone.
async fn apply_joins(scale: &Scale<'_>, plans: Vec<&Plan>) -> Result<()> {
    let run = scale.run;
    let finish =
        async |plan: &Plan| release(scale.step_context(), &plan.worker, plan.join.is_some()).await;
    // A join counts as unfinished until `post_join` has succeeded, so that the next run resumes it
    // if the hook fails.
    let post_join = scale.options.post_join.as_ref();
    let apply = async |plan: &Plan| {
        let _kept_open = plan.worker.host.connection.keep_open();
        apply_plan(scale, plan).await?;
        if post_join.is_none() { finish(plan).await } else { Ok(()) }
    };
    let applied = run.for_each(plans, async |plan| apply(plan).await.ok().map(|()| plan)).await;
    if post_join.is_some() {
        let applied = applied.into_iter().flatten().collect();
        let done = run_hook(run, post_join, "post-join", applied).await?;
        run.for_each(done, async |plan| finish(plan).await.ok()).await;
    }
    Ok(())
}

/// Takes one worker from its plan to Ready, independently of the other workers. A worker that is
/// already joined gets only its etcd certificate.
async fn apply_plan(scale: &Scale<'_>, plan: &Plan) -> Result<(), Stopped> {
    let context = scale.step_context();
    let worker = &plan.worker;
    claim(context, worker).await?;
    if let Some(join) = &plan.join {
        prepare_host(context, worker, join).await?;
    }
    if let (Some(issuance), Some(etcd)) = (&plan.issuance, &scale.etcd) {
        issue_etcd_certificate(issuance, &worker.host, etcd, scale.snapshot.cluster.now()).await?;
    }
    if let Some(join) = &plan.join {
        join_node(context, worker, join).await?;
    }
    Ok(())
}

async fn prepare_host(
    context: StepContext<'_>,
    worker: &Worker,
    join: &Join,
) -> Result<(), Stopped> {
    let Join { spec, blueprint, .. } = join;
    let host = &worker.host;
    if worker.state != State::Unfinished {
        if worker.membership.openyurt {
            Converter::new(context, worker).remove_stale_hub().await?;
        }
        if let Some(setup) = join.direct.as_ref().filter(|setup| !setup.changes.is_empty()) {
            let task = "adapt the other worker's settings";
            host.report(task, Status::Changed, setup.changes.clone(), Duration::ZERO);
        }
    }
    let node = NewNode { worker, spec, host_checks: &join.host_checks };
    node.prepare(context, &join.binary_plan, blueprint).await
}

async fn join_node(context: StepContext<'_>, worker: &Worker, join: &Join) -> Result<(), Stopped> {
    let Join { spec, blueprint, .. } = join;
    let host = &worker.host;
    join_cluster(context, worker, &join.request()).await?;
    pull_pause_image(context, worker, blueprint).await?;
    if join.direct.is_some() {
        admit(context, worker).await?;
    }
    label_node(context, worker, &join.labels_and_taints, &blueprint.annotations).await?;
    approve_serving_certificate(context, worker, &blueprint.kubelet).await?;
    await_proxy(context, worker, &spec.route).await?;
    let restarted = !apply_blueprint(blueprint, host, JoinStage::Registered).await?.is_empty();
    await_ready(context, worker, restarted).await?;
    confirm_kubelet_access(context, worker, join.kubelet_access).await?;
    apply_blueprint(blueprint, host, JoinStage::Ready).await?;
    if let Some(conversion) = &join.conversion {
        conversion.apply(&Converter::new(context, worker)).await?;
    }
    Ok(())
}

/// Finds what would keep the workers from joining. Hosts that have one of the CAs in `moves_from`
/// are checked as they will be after their reset. It leaves nothing changed.
pub async fn check_for_move(
    run: &Run,
    fleet: &Fleet,
    options: &ScaleOptions,
    moves_from: &[Certificate],
) -> Result<()> {
    let scope = Scope { moves_from, ..Scope::default() };
    let snapshot = Snapshot::take(run, fleet, options.access.kubeconfig.as_deref(), scope).await?;
    ensure!(
        !snapshot.cluster.spec.trusts_any(moves_from),
        "both clusters have the same CA, so they are one, or their nodes cannot be told apart"
    );
    let resources = HeldResources::default();
    let (scale, plans) =
        plan_workers(Scale::new(snapshot, options, &resources), &Pass::First).await?;
    let moving = plans.iter().filter(|plan| plan.worker.is_moving);
    let try_plan = async |plan: &Plan| {
        try_downloads(scale.step_context(), &plan.worker, &plan.join.as_ref()?.binary_plan)
            .await
            .ok()
    };
    run.for_each(moving, try_plan).await;
    Ok(())
}
