//! Connecting to each worker, determining its state, and finding the drift of a joined one.

use std::time::{Duration, Instant};

use anyhow::Result;
use muster_cluster_node::host::State;
use muster_cluster_node::labels_and_taints::LabelTaintDiff;
use muster_cluster_node::view::ClusterView;
use muster_events::{Kind, Status};
use muster_runner::Host;
use muster_tasks::Unreachable;

use super::{Pass, ScaleOptions};
use crate::etcd::ClientCertificate;
use crate::observe::{Drift, Worker};
use crate::site::Site;

const TASK: &str = "survey";

/// A worker that may need a change.
pub struct Surveyed {
    pub worker: Worker,
    pub etcd_certificate: Option<ClientCertificate>,
    /// `Some` only if the drift is to be fixed.
    pub drift: Option<Drift>,
}

/// Returns the workers that may need a change. The others are reported and disconnected.
pub async fn survey_workers(
    site: &Site<'_>,
    options: &ScaleOptions,
    pass: &Pass,
) -> Result<Vec<Surveyed>> {
    let mut names: Vec<_> = match pass {
        Pass::First if site.skips_ready_workers => skip_ready_workers(site),
        Pass::First => site.fleet.workers.clone(),
        Pass::Again(states) => states.keys().cloned().collect(),
    };
    names.retain(|name| options.rejoin.contains(name) || !site.announce_if_removed(name));
    let surveyed = site.run.for_each(site.fleet.hosts(site.run, &names, &[])?, async |host| {
        let started = host.begin(TASK);
        let is_ready = site.listed_node(&host.name).is_some_and(|node| node.ready);
        let timeout = if is_ready { Duration::ZERO } else { options.boot_timeout };
        match survey(site, &host, timeout, options.fix_drift.is_some(), pass).await {
            Ok(surveyed) => {
                pass.report_ok(&host, TASK, started.elapsed());
                let needs_change = surveyed.etcd_certificate.is_some() || surveyed.drift.is_some();
                if surveyed.worker.state != State::Joined || needs_change {
                    return Some(surveyed);
                }
                site.fleet.disconnect_worker(&host).await;
            }
            Err(error) => report_failure(site, &host, &error, started.elapsed()),
        }
        None
    });
    Ok(surveyed.await.into_iter().flatten().collect())
}

/// Reports a failed survey. If the host is unreachable but its Node is Ready, that is only a
/// warning.
pub fn report_failure(site: &Site<'_>, host: &Host, error: &anyhow::Error, took: Duration) {
    if error.is::<Unreachable>() && site.listed_node(&host.name).is_some_and(|node| node.ready) {
        let message = format!("its Node is Ready, so it is left as it is: {error:#}");
        host.report(TASK, Status::Ignored, vec![message], took);
    } else {
        host.fail(TASK, error, took);
    }
}

/// Returns the workers that `--new-only` contacts. For the others, whose Nodes are Ready, it reports
/// what the API alone shows of their state and drift.
fn skip_ready_workers(site: &Site<'_>) -> Vec<String> {
    let workers = &site.fleet.workers;
    let ready = site.fleet.map_hosts(workers, |name| {
        let node = site.listed_node(name)?;
        if !node.ready || site.joins_under_way.contains_key(&node.name) {
            return None;
        }
        // Labels that are templated from facts cannot be evaluated without the host, so an error is
        // ignored.
        let labels_and_taints =
            site.fleet.vars(name).and_then(|vars| LabelTaintDiff::find(&vars, Some(node)));
        Some((node, labels_and_taints.unwrap_or_default().summaries()))
    });
    let mut to_contact = Vec::new();
    for (host, ready) in workers.iter().cloned().zip(ready) {
        let Some((node, differences)) = ready else {
            to_contact.push(host);
            continue;
        };
        let state = State::Joined.name().to_owned();
        let detail = format!("the Node {} is Ready, so it is not contacted", node.name);
        site.run.emit(Kind::HostJudged { host: host.clone(), state, detail });
        if !differences.is_empty() {
            site.run.emit(Kind::DriftFound { host, differences, diffs: Vec::new() });
        }
    }
    to_contact
}

async fn survey(
    site: &Site<'_>,
    host: &Host,
    timeout: Duration,
    fixes_drift: bool,
    pass: &Pass,
) -> Result<Surveyed> {
    let worker = examine_after_boot(site, host, timeout).await?;
    if !matches!(pass, Pass::Again(states) if states.get(&host.name) == Some(&worker.state)) {
        worker.announce();
    }
    let mut drift = None;
    if worker.state == State::Joined {
        if let Some(node) = worker.node(site).filter(|node| !node.ready) {
            host.warn(format!("it is joined, but its Node is not Ready: {}", node.condition));
        }
        match Drift::find(site, &worker).await {
            Ok(found) => {
                drift = Some(found).filter(|drift| {
                    !drift.changes.is_empty() || drift.labels_and_taints.needs_record()
                })
            }
            Err(error) if fixes_drift || error.is::<Unreachable>() => return Err(error),
            Err(error) => host.warn(format!("its drift cannot be judged: {error:#}")),
        }
    }
    if let (Some(drift), Pass::First) = (&mut drift, pass)
        && !drift.changes.is_empty()
    {
        host.report_drift(std::mem::take(&mut drift.changes));
    }
    let etcd_certificate = ClientCertificate::wanted(site, &worker)?;
    Ok(Surveyed { worker, etcd_certificate, drift: drift.filter(|_| fixes_drift) })
}

/// Examines the host once it has finished booting, or once `timeout` has passed. sshd answers long
/// before cloud-init and similar services have finished with the machine.
async fn examine_after_boot(site: &Site<'_>, host: &Host, timeout: Duration) -> Result<Worker> {
    let started = Instant::now();
    let mut announced = false;
    host.connect(timeout).await?;
    loop {
        let worker = Worker::examine(site, host).await?;
        if !worker.installation.is_booting() {
            return Ok(worker);
        }
        if started.elapsed() >= timeout {
            host.warn("it has not finished booting (systemctl list-jobs), and is taken as it is");
            return Ok(worker);
        }
        if !announced {
            announced = true;
            host.waiting_for(&format!("it to finish booting, for up to {} s", timeout.as_secs()));
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
        host.connect(timeout.saturating_sub(started.elapsed())).await?;
    }
}
