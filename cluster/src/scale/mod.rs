//! `muster scale`: issue certificates and join every worker that is not yet in the cluster.

mod approve_requests;
mod await_ready;
mod binary_plan;
mod claim;
mod conflicts;
mod direct_checks;
mod fix_drift;
mod hooks;
mod host_checks;
mod join;
mod join_directly;
mod kernel;
mod kubelet_port;
mod preflight;
mod steps;
mod survey;
mod unjoined;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use indexmap::IndexMap;
use muster_cluster_api::List;
use muster_cluster_node::direct;
use muster_cluster_node::host::State;
use muster_events::Status;
use muster_runner::{ExitCode, Host, Run, Stopped};
use muster_tasks::certs::Certificate;

pub use self::await_ready::becomes_ready;
pub use self::claim::Claims;
pub use self::conflicts::DeadNodes;
pub use self::hooks::Hook;
use self::preflight::Plan;
pub use self::survey::report_failure;
use crate::binaries::{DownloadCache, References};
use crate::edge::Converter;
use crate::etcd::Etcd;
use crate::fleet::Fleet;
use crate::lock::has_expired;
use crate::observe::{Worker, read_cluster_facts};
use crate::rollout::RolloutOptions;
use crate::session::{Access, HeldResources, Session, run_session};
use crate::site::Site;

pub struct ScaleOptions {
    pub access: Access,
    /// How long a new machine may take to accept SSH and finish booting.
    pub boot_timeout: Duration,
    /// How long a registered Node may take to become Ready.
    pub ready_timeout: Duration,
    pub new_only: bool,
    pub fix_drift: Option<RolloutOptions>,
    /// The existing worker from which new ones copy their binaries.
    pub from_node: Option<String>,
    /// Hosts to join although `remove` took them out.
    pub rejoin: Vec<String>,
    pub pre_join: Option<Hook>,
    pub post_join: Option<Hook>,
}

/// What every phase shares.
struct Scale<'a> {
    run: &'a Run,
    site: Site<'a>,
    options: &'a ScaleOptions,
    resources: &'a HeldResources,
    /// etcd is looked for only if a worker needs an etcd certificate.
    etcd: Option<Etcd>,
    /// This is read only if a worker is to join without kubeadm.
    direct: Option<direct::ClusterFacts>,
    references: References,
    download_cache: DownloadCache,
    dead_nodes: DeadNodes,
    /// Whether the `--pre-join` playbook has yet to run. It may open the firewall or install kernel
    /// modules, so those checks are put off until it has.
    awaits_pre_join: bool,
}

/// The plan is made once to see whether anything must change, and again under the lock.
enum Pass {
    First,
    /// The hosts that needed a change, with the states that they were in.
    Again(IndexMap<String, State>),
}

impl Pass {
    fn after<'p>(plans: impl IntoIterator<Item = &'p Plan>) -> Self {
        Self::Again(
            plans
                .into_iter()
                .map(|plan| (plan.worker.host.name.clone(), plan.worker.state))
                .collect(),
        )
    }

    /// Reports a task as ok on the first pass only, so that a run's recap is the same with the lock
    /// as without.
    fn report_ok(&self, host: &Host, task: &str, took: Duration) {
        if let Self::First = self {
            host.report(task, Status::Ok, Vec::new(), took);
        }
    }
}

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

async fn run_phases(session: &Session<'_>, options: &ScaleOptions) -> Result<()> {
    /// No other run can start and finish within this time, so a list of Nodes this recent can be
    /// reused.
    const MAX_LIST_AGE: Duration = Duration::from_secs(5);
    let Session { run, resources, .. } = *session;
    let mut site = session.site().await?;
    if options.new_only {
        site.skips_ready_workers = true;
        site.joins_under_way = site.cluster.api.list(List::Joining).await?;
    }
    unjoined::warn_of_unjoined_hosts(&site);
    let listed_at = Instant::now();
    let mut scale = Scale::new(site, options, resources);
    let plans = scale.plan(&Pass::First).await?;
    let Some(permit) = run.gate().pass() else {
        let plans =
            scale.run_hook(options.pre_join.as_ref(), "pre-join", plans.iter().collect()).await?;
        return scale.apply_plans(&plans).await;
    };
    let cluster = &scale.site.cluster;
    let lock = || resources.lease(cluster, permit);
    if plans.is_empty() {
        // A run that was killed may have left an expired lock and its tokens, even though there is
        // nothing else to do.
        if cluster.lock.as_ref().is_some_and(|lease| has_expired(lease, cluster.now()))
            && lock().try_acquire().await?.is_none()
        {
            cluster.api.delete_stale_tokens(permit).await?;
        }
        return Ok(());
    }

    run.phase("lock the cluster");
    let lock = lock();
    let waited = lock.acquire(run, options.access.lock_timeout).await?;
    let work = async {
        let cluster = &mut scale.site.cluster;
        cluster.api.delete_stale_tokens(permit).await?;
        cluster.removed = cluster.api.list(List::Removed).await?;
        match waited || listed_at.elapsed() > MAX_LIST_AGE {
            true => cluster.nodes = cluster.api.nodes().await?,
            false => cluster.read_nodes_again(plans.iter().map(|plan| &plan.worker.name)).await?,
        }
        let mut plans = scale.plan(&Pass::after(&plans)).await?;
        if options.pre_join.is_some() {
            let remaining = scale
                .run_hook(options.pre_join.as_ref(), "pre-join", plans.iter().collect())
                .await?;
            // The plan is made again, since the hook may have changed what the hosts need.
            let again = Pass::after(remaining);
            scale.awaits_pre_join = false;
            plans = scale.plan(&again).await?;
        }
        Ok(scale.apply_plans(&Vec::from_iter(&plans)).await)
    };
    // The outer error is the loss of the lock.
    match lock.while_held(async { Ok(work.await) }).await {
        Ok(result) => result.and_then(|result| result),
        Err(lost) => {
            resources.claims.forget_all();
            Err(lost)
        }
    }
}

/// Finds what would keep the workers from joining. Hosts that have one of the CAs in `moves_from`
/// are checked as they will be after their reset. It leaves nothing changed.
pub async fn check_for_move(
    run: &Run,
    fleet: &Fleet,
    options: &ScaleOptions,
    moves_from: &[Certificate],
) -> Result<()> {
    let mut site = Site::open(run, fleet, options.access.kubeconfig.as_deref()).await?;
    ensure!(
        !site.cluster.spec.trusts_any(moves_from),
        "both clusters have the same CA, so they are one, or their nodes cannot be told apart"
    );
    site.moves_from = moves_from;
    let resources = HeldResources::default();
    let mut scale = Scale::new(site, options, &resources);
    let plans = scale.plan(&Pass::First).await?;
    let moving = plans.iter().filter(|plan| plan.worker.is_moving);
    let try_downloads = async |plan: &Plan| {
        plan.join.as_ref()?.binary_plan.try_downloads(&scale, &plan.worker).await.ok()
    };
    run.for_each(moving, try_downloads).await;
    Ok(())
}

impl<'a> Scale<'a> {
    fn new(site: Site<'a>, options: &'a ScaleOptions, resources: &'a HeldResources) -> Self {
        let run = site.run;
        Self {
            run,
            site,
            options,
            resources,
            etcd: None,
            direct: None,
            references: References::default(),
            download_cache: DownloadCache::default(),
            dead_nodes: DeadNodes::default(),
            awaits_pre_join: options.pre_join.is_some(),
        }
    }

    fn converter<'s>(&'s self, worker: &'s Worker) -> Converter<'s> {
        Converter {
            site: &self.site,
            worker,
            download_cache: &self.download_cache,
            references: &self.references,
            tokens: &self.resources.tokens,
            ready_timeout: self.options.ready_timeout,
        }
    }

    /// Returns the plans of the workers that need a change and have no error. It changes nothing.
    async fn plan(&mut self, pass: &Pass) -> Result<Vec<Plan>> {
        let run = self.run;
        let phase = |name| matches!(pass, Pass::First).then(|| run.phase(name));
        phase("survey the workers");
        let workers = survey::survey_workers(&self.site, self.options, pass).await?;
        let joining =
            workers.iter().map(|surveyed| &surveyed.worker).filter(|worker| worker.is_joining());
        self.site.learn_addresses(joining);
        if self.etcd.is_none() && workers.iter().any(|surveyed| surveyed.etcd_certificate.is_some())
        {
            self.etcd = Some(Etcd::find(&self.site).await?);
        }
        phase("preflight");
        binary_plan::find_references(&mut self.references, &self.site, self.options, &workers)
            .await?;
        if self.direct.is_none()
            && workers
                .iter()
                .any(|surveyed| surveyed.worker.is_joining() && surveyed.worker.is_direct())
        {
            self.direct =
                Some(read_cluster_facts(&self.site, self.references.from_node.as_ref()).await?);
        }
        Ok(preflight::preflight(self, workers, pass).await)
    }

    async fn apply_plans(&self, plans: &[&Plan]) -> Result<()> {
        let pending: Vec<_> = plans
            .iter()
            .copied()
            .filter(|plan| plan.join.is_some() || plan.issuance.is_some())
            .collect();
        if !pending.is_empty() {
            self.run.phase("join the workers");
            // A join counts as unfinished until `post_join` has succeeded, so that the next run
            // resumes it if the hook fails.
            let hook = self.options.post_join.as_ref();
            let apply = async |plan: &Plan| {
                let _kept_open = plan.worker.host.connection.keep_open();
                self.apply_plan(plan).await?;
                if hook.is_none() {
                    self.release(&plan.worker, plan.join.is_some()).await
                } else {
                    Ok(())
                }
            };
            // A host's error is dropped here, since it has been reported already and concerns that
            // host alone.
            let applied = self
                .run
                .for_each(pending, async |plan| apply(plan).await.ok().map(|()| plan))
                .await;
            if hook.is_some() {
                let done = self
                    .run_hook(hook, "post-join", applied.into_iter().flatten().collect())
                    .await?;
                self.run
                    .for_each(done, async |plan| {
                        self.release(&plan.worker, plan.join.is_some()).await.ok()
                    })
                    .await;
            }
        }
        fix_drift::fix_drift(self, plans).await
    }

    /// Makes this run the host's only writer. After a failure the host is cleaned up when the run
    /// ends.
    async fn claim(&self, worker: &Worker) -> Result<(), Stopped> {
        let Some(permit) = self.run.gate().pass() else { return Ok(()) };
        let taken = self.resources.claims.take(permit, worker).await;
        taken.map_err(|error| worker.host.fail("claim the host", &error, Duration::ZERO))
    }

    /// Releases the host's claim. With `joined`, this also marks the join as finished.
    async fn release(&self, worker: &Worker, joined: bool) -> Result<(), Stopped> {
        let Some(permit) = self.run.gate().pass() else { return Ok(()) };
        let failed = |task| move |error| worker.host.fail(task, &error, Duration::ZERO);
        if joined {
            let removed =
                self.site.cluster.api.remove_list_entry(permit, List::Joining, &worker.name).await;
            removed.map_err(failed("end the join"))?;
        }
        self.resources.claims.release(&worker.host, joined).await.map_err(failed("tidy the host"))
    }
}
