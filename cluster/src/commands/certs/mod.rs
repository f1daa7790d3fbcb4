//! `muster certs renew`. Each certificate is signed again with its existing key, subject and
//! usages. So renewal works with any layout, needs no API, and replaces the file with one rename.

mod options;
mod plan;
mod renew_etcd;
mod replace;
mod restart;
mod survey;
mod through_api;

use std::time::Duration;

use anyhow::Result;
use muster_cluster_api::Api;
use muster_events::Status;

pub use self::options::RenewOptions;
use self::plan::{HostPlan, plan_renewals};
use self::renew_etcd::renew_etcd;
use self::restart::Renewal;
use self::survey::{COMMAND, Survey, survey_certificates};
use crate::observe::control_plane::find_if_up;
use crate::observe::{Cluster, Snapshot};
use crate::rollout::{Change, Rollout, RolloutOptions, RolloutOutcome};
use crate::session::Session;

pub async fn renew_certificates(session: &Session<'_>, options: &RenewOptions) -> Result<()> {
    session.run.phase("find the cluster");
    let cluster =
        find_if_up(session.run, session.fleet, session.access.kubeconfig.as_deref()).await;
    session.run.phase("survey the certificates");
    let survey = survey_certificates(session, None, cluster.as_ref()).await?;
    if plan_renewals(session, &survey, options, true).is_empty() {
        return Ok(());
    }
    let core = survey
        .hosts
        .iter()
        .map(|host_certs| host_certs.host.clone())
        .filter(|host| session.fleet.is_core(&host.name))
        .collect();
    let work = async {
        // Survey again, because another run may have held the lock in the meantime.
        let survey = survey_certificates(session, Some(&survey), cluster.as_ref()).await?;
        let plans = plan_renewals(session, &survey, options, false);
        renew_in_order(session, &survey, plans, cluster.as_ref(), options.rollout).await
    };
    session.locked_on_hosts(cluster.as_ref(), core, work).await
}

/// Renews etcd's certificates first, because the API servers need etcd. Then renews the control
/// plane's, and last the workers', because the workers need the API servers.
async fn renew_in_order<'w>(
    session: &Session<'_>,
    survey: &Survey,
    work: Vec<HostPlan<'w>>,
    cluster: Option<&Cluster>,
    options: RolloutOptions,
) -> Result<()> {
    let plan = async |(host_certs, to_renew): HostPlan<'w>| {
        let role = session.fleet.role(&host_certs.host.name);
        Renewal::plan(host_certs, to_renew, survey.now, role).await
    };
    let planned = session.run.for_each(work, plan).await;
    let mut renewals: Vec<_> = planned.into_iter().flatten().collect();
    if renew_etcd(session, survey, &mut renewals).await?.is_err() {
        return Ok(());
    }
    let (mut servers, mut workers): (Vec<_>, Vec<_>) =
        renewals.into_iter().partition(|renewal| renewal.host_certs.runs_control_plane);
    let find_cluster =
        || find_if_up(session.run, session.fleet, session.access.kubeconfig.as_deref());

    if !servers.is_empty() {
        let title = "renew the control plane's certificates";
        // etcd's new certificates may have brought the API back.
        let recovered = if cluster.is_none() { find_cluster().await } else { None };
        let api = cluster.or(recovered.as_ref()).map(|cluster| &cluster.api);
        for server in &mut servers {
            if server.is_api_server_down().await {
                server.mark_down();
            } else {
                workers.extend(server.split_off_kubelet());
                server.is_down = false;
            }
        }
        if roll_out(session, survey, title, api, options, servers).await? == RolloutOutcome::Failed
        {
            for worker in &workers {
                let why = vec!["it is left as it is, because the control plane failed".into()];
                worker.host_certs.host.report(
                    "renew certificates",
                    Status::Skipped,
                    why,
                    Duration::ZERO,
                );
            }
            return Ok(());
        }
    }

    if !workers.is_empty() {
        let cluster = find_cluster().await;
        let snapshot = cluster
            .map(|cluster| Snapshot::of(session.run, session.fleet, cluster, None))
            .transpose()?;
        let api = snapshot.as_ref().map(|snapshot| &snapshot.cluster.api);
        let workers = workers
            .into_iter()
            .map(|worker| Renewal { snapshot: snapshot.as_ref(), ..worker })
            .collect();
        roll_out(session, survey, "renew the nodes' certificates", api, options, workers).await?;
    }
    Ok(())
}

/// Applies `renewals`. Hosts on which nothing restarts are changed in parallel, and the others
/// go through the rollout.
async fn roll_out<'r>(
    session: &Session<'_>,
    survey: &Survey,
    title: &str,
    api: Option<&'r Api>,
    options: RolloutOptions,
    renewals: Vec<Renewal<'r>>,
) -> Result<RolloutOutcome> {
    session.run.phase(title);
    let (restarting, others): (Vec<_>, Vec<_>) = (renewals.into_iter())
        .map(|renewal| Renewal { api, ..renewal })
        .partition(|renewal| renewal.restarts() || survey.is_unfinished(renewal.host_certs));
    session.run.for_each(&others, async |renewal| renewal.apply().await.ok()).await;
    let workers = session.fleet.nodes.len();
    Rollout { run: session.run, api, command: COMMAND, title, options, workers }
        .run(&restarting)
        .await
}
