//! OpenYurt: `muster edge convert` and `muster edge revert`, and `muster_node_type` in `scale`.

mod change;
mod conversion;
mod converter;
mod hub;
mod wishes;

use anyhow::{Result, ensure};
use muster_runner::{Host, Stopped};
use serde_json::json;

use self::change::{Direction, EdgeChange};
pub use self::conversion::Conversion;
pub use self::converter::Converter;
use self::wishes::{AUTONOMY, DESIRED_POOL, IS_EDGE, OLD_AUTONOMY, POOL, Role};
use crate::errand::Errand;
use crate::node::{State, Worker};
use crate::rollout::{Change, Rollout, RolloutOptions, is_unfinished};
use crate::settings::{self, Read};
use crate::site::Site;

/// Either command finishes what the other began.
const COMMAND: &str = "edge convert|revert";

impl Errand<'_> {
    pub async fn convert_to_edge(&self, names: &[String], options: RolloutOptions) -> Result<()> {
        self.change_edge_nodes(names, options, Direction::plan_conversion).await
    }

    pub async fn revert_from_edge(&self, names: &[String], options: RolloutOptions) -> Result<()> {
        self.change_edge_nodes(names, options, Direction::plan_reversion).await
    }

    /// Plans for all, and changes none if a plan fails.
    async fn change_edge_nodes(
        &self,
        names: &[String],
        options: RolloutOptions,
        plan: impl AsyncFn(&Converter<'_>) -> Result<Direction>,
    ) -> Result<()> {
        let mut site = self.site().await?;
        let hosts = self.fleet.hosts(self.run, names, &[])?;
        let depot = Default::default();
        let references = Default::default();
        self.locked(&mut site, async |site| {
            self.run.phase("survey the hosts");
            let workers = self
                .run
                .for_each(&hosts, async |host| host.look("survey", examine(site, host)).await)
                .await;
            let Ok(workers) = workers.into_iter().collect::<Result<Vec<_>, _>>() else {
                return Ok(());
            };
            let plan_one = async |worker| {
                let on = Converter {
                    site,
                    worker,
                    depot: &depot,
                    references: &references,
                    tokens: &self.tokens,
                    limit: options.ready_timeout,
                };
                let planned = async {
                    let is_resumed = is_unfinished(on.worker.node(site), COMMAND)?;
                    Ok((plan(&on).await?, is_resumed))
                };
                let (direction, is_resumed) = on.worker.host.look("preflight", planned).await?;
                Ok(EdgeChange { on, direction, is_resumed })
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
        worker.state.meaning(&worker.name)
    );
    ensure!(
        !worker.is_control_plane(site),
        "it is a control-plane host; muster converts workers only"
    );
    ensure!(!worker.membership.by_kops, "kops made it, and would undo any change to its kubelet");
    Ok(worker)
}

async fn unmark(on: &Converter<'_>) -> Result<(), Stopped> {
    let api = &on.site.cluster.api;
    let host = &on.worker.host;
    let name = &on.worker.name;
    let Some(node) = on.worker.node(on.site) else { return Ok(()) };
    let labels = [IS_EDGE, POOL, DESIRED_POOL]
        .into_iter()
        .filter(|key| node.labels.contains_key(*key))
        .map(|key| format!("remove the label {key}"));
    let annotations =
        [AUTONOMY, OLD_AUTONOMY].into_iter().filter(|key| node.annotations.contains_key(*key));
    let summaries =
        labels.chain(annotations.map(|key| format!("remove the annotation {key}"))).collect();
    let patch = |labels| json!({ "metadata": { "labels": labels, "annotations": { AUTONOMY: null, OLD_AUTONOMY: null } } });
    let work = async |permit| {
        let Err(refusal) = api
            .merge_as_node(
                permit,
                name,
                &patch(json!({ IS_EDGE: null, POOL: null, DESIRED_POOL: null })),
            )
            .await
        else {
            return Ok(());
        };
        // Before 1.7 a node's pool is fixed. Since then, a pool's label alone would have it converted again.
        if conversion::version(&on.site.cluster, on.worker).await? >= hub::SERVICE_SINCE {
            return Err(refusal);
        }
        host.warn(format!("its Node keeps the label {POOL}: {refusal:#}"));
        api.merge_as_node(permit, name, &patch(json!({ IS_EDGE: null }))).await
    };
    host.change("take OpenYurt's labels off the Node", summaries, work).await
}

/// How a joined node differs from `muster_node_type` and its kin. `scale` never converts one.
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
