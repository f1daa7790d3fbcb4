//! Connecting to each worker, naming its state and finding a joined one's drift.

use std::time::{Duration, Instant};

use anyhow::Result;
use muster_events::{Kind, Status};
use muster_runner::Host;
use muster_tasks::Unreachable;

use super::{Pass, ScaleOptions};
use crate::etcd::ClientCertificate;
use crate::node::{Drift, Marks, State, Worker};
use crate::site::Site;

const TASK: &str = "survey";

/// A worker that may need something.
pub struct Surveyed {
    pub worker: Worker,
    pub etcd_certificate: Option<ClientCertificate>,
    /// Only if it is to be fixed.
    pub drift: Option<Drift>,
}

/// The workers that need nothing are reported and let go.
pub async fn survey_workers(
    site: &Site<'_>,
    options: &ScaleOptions,
    pass: &Pass,
) -> Result<Vec<Surveyed>> {
    let mut names: Vec<_> = match pass {
        Pass::First => {
            site.fleet.workers.iter().filter(|name| !is_spared(site, name)).cloned().collect()
        }
        Pass::Again(states) => states.keys().cloned().collect(),
    };
    names.retain(|name| options.rejoin.contains(name) || !site.announce_if_removed(name));
    let surveyed = site.run.for_each(site.fleet.hosts(site.run, &names, &[])?, async |host| {
        let started = host.begin(TASK);
        let is_ready = site.listed_node(&host.name).is_some_and(|node| node.ready);
        let patience = if is_ready { Duration::ZERO } else { options.boot_timeout };
        match survey(site, &host, patience, options.fix_drift.is_some(), pass).await {
            Ok(surveyed) => {
                pass.report_ok(&host, TASK, started.elapsed());
                let is_due = surveyed.etcd_certificate.is_some() || surveyed.drift.is_some();
                if surveyed.worker.state != State::Joined || is_due {
                    return Some(surveyed);
                }
                site.fleet.let_go(&host).await;
            }
            Err(error) => report_failure(site, &host, &error, started.elapsed()),
        }
        None
    });
    Ok(surveyed.await.into_iter().flatten().collect())
}

/// A Ready node that is out of reach is only a warning.
pub fn report_failure(site: &Site<'_>, host: &Host, error: &anyhow::Error, took: Duration) {
    if error.is::<Unreachable>() && site.listed_node(&host.name).is_some_and(|node| node.ready) {
        let message = format!("its Node is Ready, so it is left as it is: {error:#}");
        host.report(TASK, Status::Ignored, vec![message], took);
    } else {
        host.fail(TASK, error, took);
    }
}

/// With `--new-only`, says of a Ready node what the API alone can tell.
fn is_spared(site: &Site<'_>, name: &str) -> bool {
    let Some(node) = site.listed_node(name).filter(|node| {
        site.spares_ready_workers && node.ready && !site.joins_under_way.contains_key(&node.name)
    }) else {
        return false;
    };
    let host = name.to_owned();
    let state = State::Joined.name().to_owned();
    let detail = format!("the Node {} is Ready, so it is not contacted", node.name);
    site.run.emit(Kind::HostJudged { host: host.clone(), state, detail });
    // Labels that are made from facts cannot be judged from here.
    let marks = site.fleet.vars(name).and_then(|vars| Marks::lacking(&vars, Some(node)));
    let differences = marks.unwrap_or_default().summaries();
    if !differences.is_empty() {
        site.run.emit(Kind::DriftFound { host, differences, diffs: Vec::new() });
    }
    true
}

async fn survey(
    site: &Site<'_>,
    host: &Host,
    patience: Duration,
    fixes_drift: bool,
    pass: &Pass,
) -> Result<Surveyed> {
    let worker = once_booted(site, host, patience).await?;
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
                drift = Some(found)
                    .filter(|drift| !drift.changes.is_empty() || drift.marks.needs_record())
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

/// sshd answers long before cloud-init and its kin have finished with the machine.
async fn once_booted(site: &Site<'_>, host: &Host, patience: Duration) -> Result<Worker> {
    let started = Instant::now();
    let mut announced = false;
    host.connect(patience).await?;
    loop {
        let worker = Worker::examine(site, host).await?;
        if !worker.installation.is_booting() {
            return Ok(worker);
        }
        if started.elapsed() >= patience {
            host.warn("it has not finished booting (systemctl list-jobs), and is taken as it is");
            return Ok(worker);
        }
        if !std::mem::replace(&mut announced, true) {
            host.waiting_for(&format!("it to finish booting, for up to {} s", patience.as_secs()));
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
        host.connect(patience.saturating_sub(started.elapsed())).await?;
    }
}
