//! `muster isolate`: reserving a Node for the pods that tolerate a taint.

use anyhow::{Context, Result, ensure};
use muster_cluster_api::{Api, Node, Taint, as_record};
use muster_cluster_node::labels_and_taints::Isolation;
use muster_events::Kind;
use muster_runner::{Host, Stopped};

use crate::observe::Snapshot;
use crate::session::Session;
use crate::steps::{Drain, DrainOptions};

pub fn parse_isolation_taint(text: &str) -> Result<Taint> {
    let taint = Taint::parse(text)?;
    ensure!(
        taint.effect != "PreferNoSchedule",
        "PreferNoSchedule reserves nothing; use NoSchedule or NoExecute"
    );
    Ok(taint)
}

/// Reserves the Node of the host `name` with `taint`, or undoes that if `taint` is `None`. It needs
/// only the API.
pub async fn isolate(
    session: &Session<'_>,
    name: &str,
    taint: Option<&Taint>,
    options: DrainOptions,
) -> Result<()> {
    let snapshot = session.snapshot().await?;
    let host = session.fleet.host(session.run, name)?;
    let node = node_of(&snapshot, name)?.clone();
    let Some(taint) = taint else {
        if !node.annotations.contains_key(Isolation::KEY) {
            host.warn("it is not isolated, so there is nothing to undo");
            return Ok(());
        }
        let work = async |snapshot: &Snapshot<'_>| {
            undo(snapshot, &host, node_of(snapshot, name)?).await.or(Ok(()))
        };
        return session.locked(snapshot, work).await;
    };

    let api = snapshot.cluster.api.clone();
    let drain = drain_of(&api, &host, &node, taint, options);
    let is_done =
        is_reserved(&node, taint)? && drain.pods().await.is_ok_and(|pods| pods.is_empty());
    let work = async |snapshot: &Snapshot<'_>| {
        Ok(reserve(snapshot, &host, node_of(snapshot, name)?, taint, options).await.is_ok())
    };
    if is_done || session.locked(snapshot, work).await? {
        report_isolation(name, &drain, taint).await?;
    }
    Ok(())
}

/// Whether an earlier run has got as far as setting the taint and its label.
fn is_reserved(node: &Node, taint: &Taint) -> Result<bool> {
    let record = node.record::<Isolation>(Isolation::KEY)?;
    Ok(record.is_some_and(|record| record.taint == *taint && !record.lifts_cordon)
        && node.taints.contains(taint)
        && node.labels.get(&taint.key) == Some(&taint.value))
}

/// Reports the isolation, with the pods that stay on the Node.
async fn report_isolation(name: &str, drain: &Drain<'_>, taint: &Taint) -> Result<()> {
    let pods = drain.api.pods_on(drain.node).await?;
    let remaining = pods.iter().filter(|pod| drain.leaves_in_place(pod) && !pod.has_finished);
    let remaining = remaining.map(|pod| {
        let reason = if pod.is_static() {
            "static"
        } else if pod.belongs_to_node() {
            "DaemonSet"
        } else {
            "tolerates it"
        };
        format!("{} ({reason})", pod.title())
    });
    let Taint { key, value, effect } = taint.clone();
    drain.host.run.emit(Kind::NodeIsolated {
        host: name.into(),
        node: drain.node.into(),
        key,
        value,
        effect,
        remaining_pods: remaining.collect(),
    });
    Ok(())
}

fn node_of<'s>(snapshot: &'s Snapshot<'_>, name: &str) -> Result<&'s Node> {
    snapshot.node_of(name).with_context(|| format!("{name} is no Node of this cluster"))
}

fn drain_of<'a>(
    api: &'a Api,
    host: &'a Host,
    node: &'a Node,
    taint: &'a Taint,
    options: DrainOptions,
) -> Drain<'a> {
    Drain { api, host, node: &node.name, options, taint: Some(taint), is_dead: false }
}

/// Cordons, drains and taints the Node. The taint is set in the same update that lifts the cordon,
/// so no pod can be scheduled in between.
async fn reserve(
    snapshot: &Snapshot<'_>,
    host: &Host,
    node: &Node,
    taint: &Taint,
    options: DrainOptions,
) -> Result<(), Stopped> {
    let api = &snapshot.cluster.api;
    let drain = drain_of(api, host, node, taint, options);
    let plan = async {
        let earlier = node.record::<Isolation>(Isolation::KEY)?;
        if let Some(other) = earlier.as_ref().filter(|record| record.taint != *taint) {
            anyhow::bail!("it is isolated with {}; --undo that first", other.taint);
        }
        let conflicting = node.taints.iter().find(|existing| {
            existing.key_and_effect() == taint.key_and_effect()
                && (earlier.is_none() || *existing != taint)
        });
        ensure!(
            conflicting.is_none(),
            "it has the taint {} already, which is not isolate's to replace or undo",
            conflicting.unwrap_or(taint)
        );
        drain.pods().await?;
        let lifts_cordon =
            !node.cordoned || earlier.as_ref().is_some_and(|record| record.lifts_cordon);
        let former_label = earlier
            .map_or_else(|| node.labels.get(&taint.key).cloned(), |record| record.former_label);
        Ok(Isolation { taint: taint.clone(), former_label, lifts_cordon })
    };
    let record = host.read_only_task("survey", plan).await?;
    let write_record = |node: &mut Node, record: &Isolation| {
        node.annotations.extend([(Isolation::KEY.into(), as_record(record))])
    };
    let cordon = |node: &mut Node| {
        node.cordoned = true;
        write_record(node, &record);
    };
    host.change(
        "cordon the Node",
        vec![format!("cordon the Node {}", node.name)],
        async |permit| api.edit_node(permit, &node.name, cordon).await,
    )
    .await?;
    drain.evict_all().await?;
    let apply_taint = |node: &mut Node| {
        node.taint(taint);
        node.labels.insert(taint.key.clone(), taint.value.clone());
        node.cordoned &= !record.lifts_cordon;
        write_record(node, &Isolation { lifts_cordon: false, ..record.clone() });
    };
    let mut summaries = vec![
        format!("set the taint {taint}"),
        format!("set the label {}={}", taint.key, taint.value),
    ];
    match record.lifts_cordon {
        true => summaries.push("uncordon the Node".into()),
        false => host.warn("somebody else had cordoned it, so it stays cordoned"),
    }
    host.change("taint the Node", summaries, async |permit| {
        api.edit_node(permit, &node.name, apply_taint).await
    })
    .await
}

async fn undo(snapshot: &Snapshot<'_>, host: &Host, node: &Node) -> Result<(), Stopped> {
    let Some(Isolation { taint, former_label, lifts_cordon }) =
        host.read_only_task("survey", async { node.record(Isolation::KEY) }).await?
    else {
        return Ok(());
    };
    let edit = |node: &mut Node| {
        node.taints.retain(|existing| *existing != taint);
        node.labels.remove(&taint.key);
        node.labels.extend(former_label.clone().map(|value| (taint.key.clone(), value)));
        node.cordoned &= !lifts_cordon;
        node.annotations.remove(Isolation::KEY);
    };
    let summaries = vec![format!("remove the taint {taint} and its label")];
    host.change("end the isolation", summaries, async |permit| {
        snapshot.cluster.api.edit_node(permit, &node.name, edit).await
    })
    .await
}
