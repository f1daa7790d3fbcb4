//! `muster maintain`: draining, patching and rebooting nodes, a batch at a time.

mod host;
mod options;
mod record;

use anyhow::Result;
use muster_cluster_node::maintenance::Stage;
use muster_events::Kind;
use muster_runner::Stopped;

use self::host::{COMMAND, HostMaintenance, MaintainedHost};
pub use self::options::{MaintainOptions, Reboot};
use self::record::Record;
use crate::observe::Snapshot;
use crate::rollout::{Change, Rollout, RolloutOutcome};
use crate::session::Session;

pub async fn maintain(session: &Session<'_>, options: &MaintainOptions) -> Result<()> {
    let run = session.run;
    let snapshot = session.snapshot().await?;

    run.phase("plan the maintenance");
    let Ok(hosts) = MaintainedHost::survey(&snapshot, options).await? else {
        run.warn("nothing was changed; a limit such as '!HOST' leaves a host out");
        return Ok(());
    };
    let names = Vec::from_iter(hosts.iter().map(|host| host.host.name.clone()));
    let record = Record::begin(&snapshot, options, &names).await?;
    let due = HostMaintenance::all(&snapshot, options, &record, &hosts).await?;
    announce(&snapshot, options, &record, &hosts);
    if due.is_empty() && names.iter().all(|name| record.stage(name) == Stage::Due) {
        return Ok(());
    }
    if check_all(&snapshot, &due).await.is_err() {
        return Ok(());
    }
    rollout(&snapshot, options).warn_of_blocked_drains(&due).await?;
    let batch_size = options.rollout.batch_size.of(session.fleet.nodes.len());
    run.note(format!(
        "Control-plane and etcd hosts go one at a time, and workers {batch_size} at a time."
    ));
    if let Some(confirm) =
        options.confirm.filter(|_| run.gate().pass().is_some() && !due.is_empty())
    {
        confirm(&format!("Drain these hosts in turn, and {}?", options.description()))?;
    }

    let work = async {
        // The record is read again, because another run may have held the lock in the meantime.
        let record = Record::begin(&snapshot, options, &names).await?;
        let due = HostMaintenance::all(&snapshot, options, &record, &hosts).await?;
        record.save().await?;
        if rollout(&snapshot, options).run(&due).await? == RolloutOutcome::Done {
            record.close(&names).await?;
        }
        Ok(())
    };
    let lockable = session.reachable_core_hosts().await?;
    session.locked_on_hosts(Some(&snapshot.cluster), lockable, work).await
}

fn rollout<'a>(snapshot: &'a Snapshot<'_>, options: &MaintainOptions) -> Rollout<'a> {
    Rollout {
        run: snapshot.run,
        api: Some(&snapshot.cluster.api),
        command: COMMAND,
        title: "maintain",
        options: options.rollout,
        workers: snapshot.fleet.nodes.len(),
    }
}

fn announce(
    snapshot: &Snapshot<'_>,
    options: &MaintainOptions,
    record: &Record<'_>,
    hosts: &[MaintainedHost],
) {
    for host in hosts {
        let name = &host.host.name;
        let (state, detail) = match record.stage(name) {
            Stage::Due if host.needs_nothing => ("unchanged", "it needs no reboot".into()),
            Stage::Due | Stage::Started => ("due", options.description()),
            Stage::Rebooting(_) | Stage::Changed => {
                ("due", "finish what an earlier run began".into())
            }
            Stage::Done | Stage::Closed => {
                snapshot.run.warn(
                "this goes on with an unfinished maintenance; to do every host again, first run \
                     `kubectl -n kube-system delete configmap muster-maintenance`",
            );
                ("done", "an earlier run did it, so it is skipped".into())
            }
        };
        snapshot.run.emit(Kind::HostJudged { host: name.clone(), state: state.into(), detail });
    }
}

/// Makes the rollout's check for every host at the start too, so that no host is changed if a later
/// one would be refused.
async fn check_all(snapshot: &Snapshot<'_>, due: &[HostMaintenance<'_>]) -> Result<(), Stopped> {
    // A host that an earlier run left down would count against the others, until it is finished.
    if due.iter().any(HostMaintenance::is_resumed_core_host) {
        return Ok(());
    }
    let check = async |maintenance: &HostMaintenance<'_>| {
        let host = maintenance.target().host;
        let checked = maintenance.check_ready().await;
        checked.map_err(|error| host.fail("plan the maintenance", &error, Default::default()))
    };
    snapshot.run.for_each(due, check).await.into_iter().collect()
}
