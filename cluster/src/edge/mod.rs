//! OpenYurt: `muster edge convert` and `muster edge revert`, and `muster_node_type` in `scale`.

mod change;
mod conversion;
mod converter;
mod hub;

use anyhow::{Result, ensure};
use muster_cluster_node::host::State;
use muster_cluster_node::openyurt::{AUTONOMY, DESIRED_POOL, IS_EDGE, OLD_AUTONOMY, POOL, Role};
use muster_cluster_node::rollout_record::is_unfinished;
use muster_cluster_node::settings::{self, Read};
use muster_runner::{Host, Stopped};
use serde_json::json;

use self::change::{Direction, EdgeChange};
pub use self::conversion::Conversion;
pub use self::converter::Converter;
use crate::observe::Worker;
use crate::rollout::{Change, Rollout, RolloutOptions};
use crate::session::Session;
use crate::site::Site;

/// The rollout's name is the same for both commands, so that either can finish what the other
/// began.
const COMMAND: &str = "edge convert|revert";

impl Session<'_> {
    pub async fn convert_to_edge(&self, names: &[String], options: RolloutOptions) -> Result<()> {
        self.change_edge_nodes(names, options, Direction::plan_conversion).await
    }

    pub async fn revert_from_edge(&self, names: &[String], options: RolloutOptions) -> Result<()> {
        self.change_edge_nodes(names, options, Direction::plan_reversion).await
    }

    /// Plans the change for every node first, and changes none if any plan fails.
    async fn change_edge_nodes(
        &self,
        names: &[String],
        options: RolloutOptions,
        plan: impl AsyncFn(&Converter<'_>) -> Result<Direction> + Sync,
    ) -> Result<()> {
        let mut site = self.site().await?;
        let hosts = self.fleet.hosts(self.run, names, &[])?;
        let download_cache = Default::default();
        let references = Default::default();
        self.locked(&mut site, async |site| {
            self.run.phase("survey the hosts");
            let workers = self
                .run
                .for_each(&hosts, async |host| {
                    host.read_only_task("survey", examine(site, host)).await
                })
                .await;
            let Ok(workers) = workers.into_iter().collect::<Result<Vec<_>, _>>() else {
                return Ok(());
            };
            let plan_one = async |worker| {
                let converter = Converter {
                    site,
                    worker,
                    download_cache: &download_cache,
                    references: &references,
                    tokens: &self.resources.tokens,
                    ready_timeout: options.ready_timeout,
                };
                let planned = async {
                    let is_resumed = is_unfinished(converter.worker.node(site), COMMAND)?;
                    Ok((plan(&converter).await?, is_resumed))
                };
                let (direction, is_resumed) =
                    converter.worker.host.read_only_task("preflight", planned).await?;
                Ok(EdgeChange { converter, direction, is_resumed })
            };
            let changes = self.run.for_each(&workers, plan_one).await;
            let Ok(changes) = changes.into_iter().collect::<Result<Vec<_>, Stopped>>() else {
                return Ok(());
            };
            let (restarting, others): (Vec<_>, Vec<_>) =
                changes.into_iter().partition(EdgeChange::needs_rollout);
            self.run.for_each(&others, async |change| change.apply().await.ok()).await;
            if !self.run.has_failures() {
                let api = Some(&site.cluster.api);
                let title = "change the nodes";
                let rollout = Rollout {
                    run: self.run,
                    api,
                    command: COMMAND,
                    title,
                    options,
                    workers: names.len(),
                };
                rollout.run(&restarting).await?;
            }
            Ok(())
        })
        .await
    }
}

async fn examine(site: &Site<'_>, host: &Host) -> Result<Worker> {
    let worker = Worker::examine(site, host).await?;
    settings::refuse_unsupported(&worker.vars)?;
    ensure!(
        worker.state == State::Joined,
        "it is {}: {}",
        worker.state.name(),
        worker.state.description(&worker.name)
    );
    ensure!(
        !worker.is_control_plane(site),
        "it is a control-plane host; muster converts workers only"
    );
    ensure!(!worker.membership.by_kops, "kops made it, and would undo any change to its kubelet");
    Ok(worker)
}

async fn unlabel_node(converter: &Converter<'_>) -> Result<(), Stopped> {
    let api = &converter.site.cluster.api;
    let host = &converter.worker.host;
    let name = &converter.worker.name;
    let Some(node) = converter.worker.node(converter.site) else { return Ok(()) };
    let labels = [IS_EDGE, POOL, DESIRED_POOL]
        .into_iter()
        .filter(|key| node.labels.contains_key(*key))
        .map(|key| format!("remove the label {key}"));
    let annotations =
        [AUTONOMY, OLD_AUTONOMY].into_iter().filter(|key| node.annotations.contains_key(*key));
    let summaries =
        labels.chain(annotations.map(|key| format!("remove the annotation {key}"))).collect();
    let patch = |labels| {
        let annotations = json!({ AUTONOMY: null, OLD_AUTONOMY: null });
        json!({ "metadata": { "labels": labels, "annotations": annotations } })
    };
    let work = async |permit| {
        let remove_all = patch(json!({ IS_EDGE: null, POOL: null, DESIRED_POOL: null }));
        let Err(refusal) = api.merge_as_node(permit, name, &remove_all).await else {
            return Ok(());
        };
        // Before OpenYurt 1.7 a node's pool cannot change, so its label may stay. From 1.7 on, a
        // Node that has only the pool's label would be converted again, so the refusal is an error.
        if conversion::version(&converter.site.cluster, converter.worker).await?
            >= hub::SERVICE_SINCE
        {
            return Err(refusal);
        }
        host.warn(format!("its Node keeps the label {POOL}: {refusal:#}"));
        api.merge_as_node(permit, name, &patch(json!({ IS_EDGE: null }))).await
    };
    host.change("take OpenYurt's labels off the Node", summaries, work).await
}

/// Describes how a joined node differs from `muster_node_type` and the related variables. `scale`
/// reports this, and never converts a joined node.
pub async fn differences(site: &Site<'_>, worker: &Worker) -> Result<Option<String>> {
    if worker.vars.filled("muster_node_type")?.is_none() {
        return Ok(None);
    }
    let role = Role::read(&worker.vars)?;
    let node = worker.node(site);
    let mut keys = Vec::from_iter(role.labels(node).into_keys());
    keys.extend(
        role.annotations(conversion::version(&site.cluster, worker).await?, node)?.into_keys(),
    );
    Ok((!keys.is_empty()).then(|| {
        format!(
            "its Node differs in {}; --fix-drift leaves that to `muster edge convert {}`",
            keys.join(", "),
            worker.host.name
        )
    }))
}
