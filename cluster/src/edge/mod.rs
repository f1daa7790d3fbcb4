//! OpenYurt: `muster edge convert` and `muster edge revert`, and `muster_node_type` in `scale`.

mod conversion;
mod converter;
mod hub;
mod wishes;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use muster_events::Status;
use muster_runner::{Host, Stopped};
use serde_json::json;

pub use self::conversion::Conversion;
pub use self::converter::Converter;
use self::wishes::{AUTONOMY, DESIRED_POOL, IS_EDGE, OLD_AUTONOMY, POOL, Role};
use crate::errand::Errand;
use crate::layout::Wishes;
use crate::node::{State, Worker};
use crate::programs::Installed;
use crate::settings::{self, Read};
use crate::site::Site;

impl Errand<'_> {
    pub async fn convert_to_edge(&self, names: &[String], limit: Duration) -> Result<()> {
        let plan = async |on: &Converter<'_>| {
            let (worker, node) = (on.worker, on.worker.node(on.site));
            // Only one that was Ready can show that it has come back.
            ensure!(
                node.is_some_and(|node| node.ready) || on.progress().await?.is_unfinished,
                "its Node is not Ready"
            );
            let wishes = Wishes::read(on.site, worker, None)?;
            let installed =
                Installed::read(&worker.host.target, &wishes.settings.bin_dir, false).await?;
            let server =
                worker.installation.server().context("its kubelet.conf names no server")?;
            Conversion::plan(on, &wishes, &installed, &server).await
        };
        self.in_turn(names, limit, plan, async |on, conversion| conversion.carry_out(on).await)
            .await
    }

    pub async fn revert_from_edge(&self, names: &[String], limit: Duration) -> Result<()> {
        let plan = async |on: &Converter<'_>| {
            let progress = on.progress().await?;
            ensure!(
                progress.is_redirected || progress.is_unfinished || !progress.uses_hub,
                "its kubelet was pointed at YurtHub by hand or by yurtadm 1.6 or older, so its old way is not known; remove it and join it again"
            );
            Ok(progress)
        };
        let revert = async |on: &Converter<'_>, progress: converter::Progress| {
            let turns = progress.is_redirected || progress.is_unfinished;
            if turns
                && on
                    .turn_kubelet(
                        "point the kubelet at the API server",
                        "restart the kubelet without YurtHub",
                        "from_hub",
                    )
                    .await
                    .is_err()
            {
                on.turn_kubelet(
                    "put the kubelet back",
                    "restart the kubelet as it was",
                    "undo_from_hub",
                )
                .await?;
                return on.restart_pods(!progress.is_unfinished).await.and(Err(Stopped));
            }
            unmark(on).await?;
            if turns {
                on.restart_pods(false).await?;
            }
            if progress.has_traces { on.remove_hub().await } else { Ok(()) }
        };
        self.in_turn(names, limit, plan, revert).await
    }

    /// Plans for all, and then changes one at a time, and none after a failure.
    async fn in_turn<T>(
        &self,
        names: &[String],
        limit: Duration,
        plan: impl AsyncFn(&Converter<'_>) -> Result<T>,
        change: impl AsyncFn(&Converter<'_>, T) -> Result<(), Stopped>,
    ) -> Result<()> {
        let (mut site, hosts) = (self.site().await?, self.fleet.hosts(self.run, names, &[])?);
        let (depot, references) = Default::default();
        self.locked(&mut site, async |site| {
            self.run.phase("survey the hosts");
            let workers = self
                .run
                .for_each(&hosts, async |host| host.look("survey", examine(site, host)).await)
                .await;
            let Ok(workers) = workers.into_iter().collect::<Result<Vec<_>, _>>() else {
                return Ok(());
            };
            let converter = |worker| Converter {
                site,
                worker,
                depot: &depot,
                references: &references,
                tokens: &self.tokens,
                limit,
            };
            let all: Vec<_> = workers.iter().map(converter).collect();
            let plans = self
                .run
                .for_each(&all, async |on| on.worker.host.look("preflight", plan(on)).await)
                .await;
            let Ok(plans) = plans.into_iter().collect::<Result<Vec<_>, _>>() else { return Ok(()) };
            self.run.phase("change the nodes");
            for (on, plan) in all.iter().zip(plans) {
                if self.run.has_failures() {
                    on.worker.host.report(
                        "change the node",
                        Status::Skipped,
                        vec!["another host failed".into()],
                        Duration::ZERO,
                    );
                } else {
                    change(on, plan).await.ok();
                }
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
    let (api, host, name) = (&on.site.cluster.api, &on.worker.host, &on.worker.name);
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
    let (role, node) = (Role::read(&worker.vars)?, worker.node(site));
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
