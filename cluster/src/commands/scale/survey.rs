//! Connecting to each worker, determining its state, and finding the drift of a joined one.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use muster_cluster_node::host::State;
use muster_cluster_node::labels_and_taints::LabelTaintDiff;
use muster_cluster_node::settings::{go_architecture, misspelt_variables};
use muster_cluster_node::view::ClusterView;
use muster_events::Kind;
use muster_runner::Host;
use muster_tasks::Unreachable;

use super::context::Scale;
use super::options::ScaleOptions;
use super::pass::Pass;
use crate::observe::{
    Drift, References, SURVEY_TASK, Snapshot, Worker, examine_after_boot, report_failure,
};
use crate::steps::ClientCertificate;

/// A worker that may need a change.
pub struct Surveyed {
    pub worker: Worker,
    pub etcd_certificate: Option<ClientCertificate>,
    /// `Some` only if the drift is to be fixed.
    pub drift: Option<Drift>,
}

/// Returns the workers that may need a change. The others are reported and disconnected.
pub async fn survey_workers(scale: &Scale<'_>, pass: &Pass) -> Result<Vec<Surveyed>> {
    let Scale { snapshot, options, .. } = scale;
    let mut names: Vec<_> = match pass {
        Pass::First => match &scale.joins_under_way {
            Some(joins_under_way) => skip_ready_workers(snapshot, joins_under_way),
            None => snapshot.fleet.workers.clone(),
        },
        Pass::Again(states) => states.keys().cloned().collect(),
    };
    names.retain(|name| options.rejoin.contains(name) || !snapshot.announce_if_removed(name));
    let surveyed =
        snapshot.run.for_each(snapshot.fleet.hosts(snapshot.run, &names, &[])?, async |host| {
            let started = host.begin(SURVEY_TASK);
            let is_ready = snapshot.listed_node(&host.name).is_some_and(|node| node.ready);
            let timeout = if is_ready { Duration::ZERO } else { options.boot_timeout };
            match survey(snapshot, &host, timeout, options.fix_drift.is_some(), pass).await {
                Ok(surveyed) => {
                    pass.report_ok(&host, SURVEY_TASK, started.elapsed());
                    let needs_change =
                        surveyed.etcd_certificate.is_some() || surveyed.drift.is_some();
                    if surveyed.worker.state != State::Joined || needs_change {
                        return Some(surveyed);
                    }
                    snapshot.fleet.disconnect_worker(&host).await;
                }
                Err(error) => {
                    warn_of_misspellings(snapshot, &host);
                    report_failure(snapshot, &host, &error, started.elapsed());
                }
            }
            None
        });
    Ok(surveyed.await.into_iter().flatten().collect())
}

/// Returns the workers that `--new-only` contacts. For the others, whose Nodes are Ready, it reports
/// what the API alone shows of their state and drift.
fn skip_ready_workers(
    snapshot: &Snapshot<'_>,
    joins_under_way: &BTreeMap<String, String>,
) -> Vec<String> {
    let workers = &snapshot.fleet.workers;
    let ready = snapshot.fleet.map_hosts(workers, |name| {
        let node = snapshot.listed_node(name)?;
        if !node.ready || joins_under_way.contains_key(&node.name) {
            return None;
        }
        // Labels that are templated from facts cannot be evaluated without the host, so an error is
        // ignored.
        let labels_and_taints =
            snapshot.fleet.vars(name).and_then(|vars| LabelTaintDiff::find(&vars, Some(node)));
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
        snapshot.run.emit(Kind::HostJudged { host: host.clone(), state, detail });
        if !differences.is_empty() {
            snapshot.run.emit(Kind::DriftFound { host, differences, diffs: Vec::new() });
        }
    }
    to_contact
}

async fn survey(
    snapshot: &Snapshot<'_>,
    host: &Host,
    timeout: Duration,
    fixes_drift: bool,
    pass: &Pass,
) -> Result<Surveyed> {
    let worker = examine_after_boot(snapshot, host, timeout).await?;
    if !matches!(pass, Pass::Again(states) if states.get(&host.name) == Some(&worker.state)) {
        worker.announce();
    }
    let mut drift = None;
    if worker.state == State::Joined {
        if let Some(node) = worker.node(snapshot).filter(|node| !node.ready) {
            host.warn(format!("it is joined, but its Node is not Ready: {}", node.condition));
        }
        warn_of_misspellings(snapshot, host);
        match Drift::find(snapshot, &worker).await {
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
    let etcd_certificate = ClientCertificate::wanted(snapshot, &worker)?;
    Ok(Surveyed { worker, etcd_certificate, drift: drift.filter(|_| fixes_drift) })
}

/// For a host that preflight will not see. A misspelt connection variable may be why it failed.
fn warn_of_misspellings(snapshot: &Snapshot<'_>, host: &Host) {
    let messages = snapshot.vars(&host.name).and_then(|vars| misspelt_variables(&vars));
    let messages = messages.unwrap_or_else(|error| vec![format!("{error:#}")]);
    messages.into_iter().for_each(|message| snapshot.run.warn(message));
}

/// Finds the existing nodes to verify binaries against, if any worker is to get binaries.
pub async fn find_references(
    references: &mut References,
    snapshot: &Snapshot<'_>,
    options: &ScaleOptions,
    workers: &[Surveyed],
) -> Result<()> {
    let needs_binaries = |surveyed: &&Surveyed| {
        surveyed.worker.is_joining()
            || surveyed.drift.as_ref().is_some_and(|drift| !drift.binaries.is_empty())
    };
    let architectures: BTreeSet<_> = workers
        .iter()
        .filter(needs_binaries)
        .map(|surveyed| go_architecture(&surveyed.worker.facts.architecture))
        .collect();
    if let Some(from_node) = &options.from_node
        && !architectures.is_empty()
    {
        references.examine_from_node(snapshot, from_node).await?;
    }
    references.find(snapshot, architectures).await
}
