//! `muster scale`: issue certificates and join every worker that is not yet a member.

mod approve_requests;
mod await_ready;
mod claim;
mod conflicts;
mod fitness;
mod fix_drift;
mod hooks;
mod join;
pub mod join_config;
mod join_directly;
mod kernel;
mod kubelet_port;
mod preflight;
mod serve;
mod strangers;
mod supply;
mod survey;

use std::cell::OnceCell;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use indexmap::IndexMap;
use muster_events::Status;
use muster_runner::{ExitCode, Host, Run, Stopped};
use muster_tasks::certs::Certificate;
use tokio::time::timeout;

use crate::api::{List, Tokens};
use crate::direct;
use crate::edge::Converter;
use crate::etcd::Etcd;
use crate::fleet::Fleet;
use crate::lock::{Lock, has_lapsed};
use crate::node::{State, Worker, kubelet_log};
use crate::outcome::until_interrupted;
use crate::programs::{Depot, References};
use crate::rollout::RolloutOptions;
use crate::site::Site;
pub use await_ready::becomes_ready;
use claim::Claims;
pub use conflicts::Obituaries;
pub use hooks::Hook;
pub use kernel::kubeadm_refusals;
use preflight::Plan;
pub use survey::report_failure;

pub struct ScaleOptions {
    pub kubeconfig: Option<PathBuf>,
    /// How long a new machine may take to accept SSH and finish booting.
    pub boot_timeout: Duration,
    /// How long a registered Node may take to become Ready.
    pub ready_timeout: Duration,
    pub lock_timeout: Duration,
    pub new_only: bool,
    pub fix_drift: Option<RolloutOptions>,
    /// The worker whose programs new ones get.
    pub from_node: Option<String>,
    /// Hosts to join although `remove` took them out.
    pub rejoin: Vec<String>,
    pub pre_join: Option<Hook>,
    pub post_join: Option<Hook>,
}

/// What a run must give back, however it ends.
#[derive(Default)]
struct Holdings {
    lock: OnceCell<Lock>,
    tokens: Tokens,
    claims: Claims,
}

/// What every phase shares.
struct Scale<'a> {
    run: &'a Run,
    site: Site<'a>,
    options: &'a ScaleOptions,
    holdings: &'a Holdings,
    /// Looked for only if a worker needs an etcd certificate.
    etcd: Option<Etcd>,
    /// Read only if a worker is to join without kubeadm.
    direct: Option<direct::Survey>,
    references: References,
    depot: Depot,
    obituaries: Obituaries,
    /// The `--pre-join` playbook has yet to run, and may open the firewall or install kernel modules.
    awaits_pre_join: bool,
}

/// The plan is made once to see whether a change is due, and again under the lock.
enum Pass {
    First,
    /// The hosts that had something due, with the states that they were in.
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

    /// So that a run's recap is the same with the lock as without.
    fn report_ok(&self, host: &Host, task: &str, took: Duration) {
        if let Self::First = self {
            host.report(task, Status::Ok, Vec::new(), took);
        }
    }
}

/// If the run is interrupted, what is running on hosts is ended. Either way no token or
/// lock is left, and the last event is the recap.
pub async fn scale(run: &Run, fleet: &Fleet, options: &ScaleOptions) -> ExitCode {
    run.finish(join_workers(run, fleet, options).await)
}

/// Returns why it stopped early, if it did.
pub async fn join_workers(run: &Run, fleet: &Fleet, options: &ScaleOptions) -> Option<ExitCode> {
    let holdings = Holdings::default();
    let ended_early = until_interrupted(run, phases(run, fleet, options, &holdings)).await;
    holdings.give_back(run).await;
    fleet.close().await;
    ended_early
}

impl Holdings {
    async fn give_back(&self, run: &Run) {
        const PATIENCE: Duration = Duration::from_secs(8);
        let (_, tokens) = tokio::join!(
            timeout(PATIENCE, self.claims.release_all()),
            timeout(PATIENCE, self.tokens.delete_all())
        );
        // The lock then stays too: the run that finds it lapsed deletes the token.
        if let Err(error) =
            tokens.unwrap_or_else(|_| Err(anyhow::anyhow!("the API server does not answer")))
        {
            return run
                .warn(format!("a join token is left until it expires or the next run: {error:#}"));
        }
        if let Some(lock) = self.lock.get() {
            lock.let_go(run).await;
        }
    }
}

async fn phases(
    run: &Run,
    fleet: &Fleet,
    options: &ScaleOptions,
    holdings: &Holdings,
) -> Result<()> {
    /// A list of Nodes that is younger has not missed a whole run of someone else's.
    const FRESH: Duration = Duration::from_secs(5);
    let mut site = Site::open(run, fleet, options.kubeconfig.as_deref()).await?;
    if options.new_only {
        site.spares_ready_workers = true;
        site.joins_under_way = site.cluster.api.list(List::Joining).await?;
    }
    strangers::warn_of_strangers(&site);
    let listed = Instant::now();
    let mut scale = Scale::new(site, options, holdings);
    let plans = scale.plan(&Pass::First).await?;
    let Some(permit) = run.gate().pass() else {
        let plans =
            scale.run_hook(options.pre_join.as_ref(), "pre-join", plans.iter().collect()).await?;
        return scale.carry_out(&plans).await;
    };
    let cluster = &scale.site.cluster;
    let lock = || holdings.lock.get_or_init(|| Lock::new(cluster, permit));
    if plans.is_empty() {
        // A run that was killed may have left these, and nothing else to do.
        if cluster.lock.as_ref().is_some_and(|lease| has_lapsed(lease, cluster.now()))
            && lock().try_acquire().await?.is_none()
        {
            cluster.api.delete_stale_tokens(permit).await?;
        }
        return Ok(());
    }

    run.phase("lock the cluster");
    let lock = lock();
    let waited = lock.acquire(run, options.lock_timeout).await?;
    let work = async {
        let cluster = &mut scale.site.cluster;
        cluster.api.delete_stale_tokens(permit).await?;
        cluster.removed = cluster.api.list(List::Removed).await?;
        match waited || listed.elapsed() > FRESH {
            true => cluster.nodes = cluster.api.nodes().await?,
            false => cluster.read_nodes_again(plans.iter().map(|plan| &plan.worker.name)).await?,
        }
        let mut plans = scale.plan(&Pass::after(&plans)).await?;
        if options.pre_join.is_some() {
            let left = scale
                .run_hook(options.pre_join.as_ref(), "pre-join", plans.iter().collect())
                .await?;
            // What it changed on the hosts may change what they need.
            let again = Pass::after(left);
            scale.awaits_pre_join = false;
            plans = scale.plan(&again).await?;
        }
        Ok(scale.carry_out(&Vec::from_iter(&plans)).await)
    };
    // The outer error is the loss of the lock.
    match lock.while_held(async { Ok(work.await) }).await {
        Ok(result) => result.and_then(|result| result),
        Err(lost) => {
            holdings.claims.forget_all();
            Err(lost)
        }
    }
}

/// Finds what would keep the workers from joining, once those that have one of the CAs `moves_from`
/// have been reset. It leaves nothing changed.
pub async fn vet(
    run: &Run,
    fleet: &Fleet,
    options: &ScaleOptions,
    moves_from: &[Certificate],
) -> Result<()> {
    let mut site = Site::open(run, fleet, options.kubeconfig.as_deref()).await?;
    ensure!(
        !site.cluster.trusts_any(moves_from),
        "both clusters have the same CA, so they are one, or their members cannot be told apart"
    );
    site.moves_from = moves_from;
    let holdings = Holdings::default();
    let mut scale = Scale::new(site, options, &holdings);
    let plans = scale.plan(&Pass::First).await?;
    let moving = plans.iter().filter(|plan| plan.worker.is_moving);
    let rehearse =
        async |plan: &Plan| plan.join.as_ref()?.supply.rehearse(&scale, &plan.worker).await.ok();
    run.for_each(moving, rehearse).await;
    Ok(())
}

impl<'a> Scale<'a> {
    fn new(site: Site<'a>, options: &'a ScaleOptions, holdings: &'a Holdings) -> Self {
        let run = site.run;
        let (references, depot, obituaries) = Default::default();
        Self {
            run,
            site,
            options,
            holdings,
            etcd: None,
            direct: None,
            references,
            depot,
            obituaries,
            awaits_pre_join: options.pre_join.is_some(),
        }
    }

    fn converter<'s>(&'s self, worker: &'s Worker) -> Converter<'s> {
        let site = &self.site;
        let depot = &self.depot;
        let references = &self.references;
        Converter {
            site,
            worker,
            depot,
            references,
            tokens: &self.holdings.tokens,
            limit: self.options.ready_timeout,
        }
    }

    /// Changes nothing. Returns the plans of the workers that have something to do and no fault.
    async fn plan(&mut self, pass: &Pass) -> Result<Vec<Plan>> {
        let run = self.run;
        let phase = |name| matches!(pass, Pass::First).then(|| run.phase(name));
        phase("survey the workers");
        let workers = survey::survey_workers(&self.site, self.options, pass).await?;
        self.site
            .learn_addresses(workers.iter().map(|one| &one.worker).filter(|one| one.is_joining()));
        if self.etcd.is_none() && workers.iter().any(|one| one.etcd_certificate.is_some()) {
            self.etcd = Some(Etcd::find(&self.site).await?);
        }
        phase("preflight");
        supply::find_references(&mut self.references, &self.site, self.options, &workers).await?;
        if self.direct.is_none()
            && workers.iter().any(|one| one.worker.is_joining() && one.worker.is_direct())
        {
            self.direct =
                Some(direct::Survey::read(&self.site, self.references.lender.as_ref()).await?);
        }
        Ok(preflight::preflight(self, workers, pass).await)
    }

    async fn carry_out(&self, plans: &[&Plan]) -> Result<()> {
        let due: Vec<_> = plans
            .iter()
            .copied()
            .filter(|plan| plan.join.is_some() || plan.issuance.is_some())
            .collect();
        if !due.is_empty() {
            self.run.phase("join the workers");
            // A join lasts until `post_join` has succeeded, so that the next run takes it up if that fails.
            let hook = self.options.post_join.as_ref();
            let serve = async |plan: &Plan| {
                self.serve(plan).await?;
                if hook.is_none() {
                    self.release(&plan.worker, plan.join.is_some()).await
                } else {
                    Ok(())
                }
            };
            // A failure has been reported by then, and concerns that host alone.
            let served =
                self.run.for_each(due, async |plan| serve(plan).await.ok().map(|()| plan)).await;
            if hook.is_some() {
                let done = self
                    .run_hook(hook, "post-join", served.into_iter().flatten().collect())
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

    /// Makes this run the host's only writer. After a failure the host is tidied when the run ends.
    async fn claim(&self, worker: &Worker) -> Result<(), Stopped> {
        let Some(permit) = self.run.gate().pass() else { return Ok(()) };
        let taken = self.holdings.claims.take(permit, worker).await;
        taken.map_err(|error| worker.host.fail("claim the host", &error, Duration::ZERO))
    }

    /// With `joined`, this ends the join.
    async fn release(&self, worker: &Worker, joined: bool) -> Result<(), Stopped> {
        let Some(permit) = self.run.gate().pass() else { return Ok(()) };
        let failed = |task| move |error| worker.host.fail(task, &error, Duration::ZERO);
        if joined {
            let forgotten = self.site.cluster.api.forget(permit, List::Joining, &worker.name).await;
            forgotten.map_err(failed("end the join"))?;
        }
        self.holdings.claims.release(&worker.host, joined).await.map_err(failed("tidy the host"))
    }
}
