//! `muster edge convert` and `muster edge revert`: making joined workers OpenYurt nodes, and back.

mod change;

use anyhow::{Result, ensure};
use muster_cluster_node::host::State;
use muster_cluster_node::rollout_record::is_unfinished;
use muster_cluster_node::settings;
use muster_runner::{Host, Stopped};

use self::change::{Direction, EdgeChange};
use crate::observe::{Snapshot, Worker};
use crate::rollout::{Change, Rollout, RolloutOptions};
use crate::session::Session;
use crate::steps::{Converter, StepContext};

/// The rollout's name is the same for both commands, so that either can finish what the other
/// began.
const COMMAND: &str = "edge convert|revert";

pub async fn convert_to_edge(
    session: &Session<'_>,
    names: &[String],
    options: RolloutOptions,
) -> Result<()> {
    change_edge_nodes(session, names, options, Direction::plan_conversion).await
}

pub async fn revert_from_edge(
    session: &Session<'_>,
    names: &[String],
    options: RolloutOptions,
) -> Result<()> {
    change_edge_nodes(session, names, options, Direction::plan_reversion).await
}

/// Plans the change for every node first, and changes none if any plan fails.
async fn change_edge_nodes(
    session: &Session<'_>,
    names: &[String],
    options: RolloutOptions,
    plan: impl AsyncFn(&Converter<'_>) -> Result<Direction> + Sync,
) -> Result<()> {
    let snapshot = session.snapshot().await?;
    let hosts = session.fleet.hosts(session.run, names, &[])?;
    let download_cache = Default::default();
    let references = Default::default();
    let work = async |snapshot: &Snapshot<'_>| {
        session.run.phase("survey the hosts");
        let workers = session
            .run
            .for_each(&hosts, async |host| {
                host.read_only_task("survey", examine(snapshot, host)).await
            })
            .await;
        let Ok(workers) = workers.into_iter().collect::<Result<Vec<_>, _>>() else {
            return Ok(());
        };
        let context = StepContext {
            awaits_pre_join: false,
            run: session.run,
            snapshot,
            resources: session.resources,
            download_cache: &download_cache,
            references: &references,
            ready_timeout: options.ready_timeout,
        };
        let plan_one = async |worker| {
            let converter = Converter::new(context, worker);
            let planned = async {
                let is_resumed = is_unfinished(converter.worker.node(snapshot), COMMAND)?;
                Ok((plan(&converter).await?, is_resumed))
            };
            let (direction, is_resumed) =
                converter.worker.host.read_only_task("preflight", planned).await?;
            Ok(EdgeChange { converter, direction, is_resumed })
        };
        let changes = session.run.for_each(&workers, plan_one).await;
        let Ok(changes) = changes.into_iter().collect::<Result<Vec<_>, Stopped>>() else {
            return Ok(());
        };
        let (restarting, others): (Vec<_>, Vec<_>) =
            changes.into_iter().partition(EdgeChange::needs_rollout);
        session.run.for_each(&others, async |change| change.apply().await.ok()).await;
        if !session.run.has_failures() {
            let api = Some(&snapshot.cluster.api);
            let title = "change the nodes";
            let rollout = Rollout {
                run: session.run,
                api,
                command: COMMAND,
                title,
                options,
                workers: names.len(),
            };
            rollout.run(&restarting).await?;
        }
        Ok(())
    };
    session.locked(snapshot, work).await
}

async fn examine(snapshot: &Snapshot<'_>, host: &Host) -> Result<Worker> {
    let worker = Worker::examine(snapshot, host).await?;
    settings::refuse_unsupported(&worker.vars)?;
    ensure!(
        worker.state == State::Joined,
        "it is {}: {}",
        worker.state.name(),
        worker.state.description(&worker.name)
    );
    ensure!(
        !worker.is_control_plane(snapshot),
        "it is a control-plane host; muster converts workers only"
    );
    ensure!(!worker.membership.by_kops, "kops made it, and would undo any change to its kubelet");
    Ok(worker)
}
