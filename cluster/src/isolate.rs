//! `muster isolate`: reserving a Node for the pods that tolerate a taint.

use anyhow::{Context, Result, ensure};
use muster_events::Kind;
use muster_runner::{Host, Stopped};

use crate::api::{Node, as_record};
use crate::drain::{Drain, DrainOptions};
use crate::errand::Errand;
use crate::node::Isolation;
use crate::settings::Taint;
use crate::site::Site;

pub fn reserving_taint(text: &str) -> Result<Taint> {
    let taint = Taint::parse(text)?;
    ensure!(
        taint.effect != "PreferNoSchedule",
        "PreferNoSchedule reserves nothing; use NoSchedule or NoExecute"
    );
    Ok(taint)
}

impl Errand<'_> {
    /// With no `taint`, it undoes the isolation. It needs the API alone.
    pub async fn isolate(
        &self,
        name: &str,
        taint: Option<&Taint>,
        options: DrainOptions,
    ) -> Result<()> {
        let mut site = self.site().await?;
        let host = self.fleet.host(self.run, name)?;
        let Some(taint) = taint else {
            if node_of(&site, name)?.annotations.contains_key(Isolation::KEY) {
                return self
                    .locked(&mut site, async |site| {
                        undo(site, &host, node_of(site, name)?).await.or(Ok(()))
                    })
                    .await;
            }
            host.warn("it is not isolated, so there is nothing to undo");
            return Ok(());
        };
        let node = node_of(&site, name)?.clone();
        let record = node.record::<Isolation>(Isolation::KEY)?;
        let is_marked = record.is_some_and(|own| own.taint == *taint && !own.lifts_cordon)
            && node.taints.contains(taint)
            && node.labels.get(&taint.key) == Some(&taint.value);
        let is_done = is_marked
            && drain_of(&site, &host, &node, taint, options)
                .pods()
                .await
                .is_ok_and(|pods| pods.is_empty());
        if is_done
            || self
                .locked(&mut site, async |site| {
                    Ok(reserve(site, &host, node_of(site, name)?, taint, options).await.is_ok())
                })
                .await?
        {
            let drain = drain_of(&site, &host, &node, taint, options);
            let pods = site.cluster.api.pods_on(&node.name).await?;
            let remaining =
                pods.iter().filter(|pod| drain.spares(pod) && !pod.has_finished).map(|pod| {
                    format!(
                        "{} ({})",
                        pod.title(),
                        if pod.is_static() {
                            "static"
                        } else if pod.belongs_to_node() {
                            "DaemonSet"
                        } else {
                            "tolerates it"
                        }
                    )
                });
            let Taint { key, value, effect } = taint.clone();
            self.run.emit(Kind::NodeIsolated {
                host: name.into(),
                node: node.name.clone(),
                key,
                value,
                effect,
                remaining_pods: remaining.collect(),
            });
        }
        Ok(())
    }
}

fn node_of<'s>(site: &'s Site<'_>, name: &str) -> Result<&'s Node> {
    site.node_of(name).with_context(|| format!("{name} is no Node of this cluster"))
}

fn drain_of<'a>(
    site: &'a Site<'_>,
    host: &'a Host,
    node: &'a Node,
    taint: &'a Taint,
    options: DrainOptions,
) -> Drain<'a> {
    Drain {
        api: &site.cluster.api,
        host,
        node: &node.name,
        options,
        taint: Some(taint),
        is_dead: false,
    }
}

/// The cordon keeps pods away until the step that lifts it also sets the taint.
async fn reserve(
    site: &Site<'_>,
    host: &Host,
    node: &Node,
    taint: &Taint,
    options: DrainOptions,
) -> Result<(), Stopped> {
    let api = &site.cluster.api;
    let drain = drain_of(site, host, node, taint, options);
    let plan = async {
        let earlier = node.record::<Isolation>(Isolation::KEY)?;
        if let Some(other) = earlier.as_ref().filter(|own| own.taint != *taint) {
            anyhow::bail!("it is isolated with {}; --undo that first", other.taint);
        }
        let rival = node
            .taints
            .iter()
            .find(|own| own.slot() == taint.slot() && (earlier.is_none() || *own != taint));
        ensure!(
            rival.is_none(),
            "it has the taint {} already, which is not isolate's to replace or undo",
            rival.unwrap_or(taint)
        );
        drain.pods().await?;
        let lifts_cordon = !node.cordoned || earlier.as_ref().is_some_and(|own| own.lifts_cordon);
        let former_label =
            earlier.map_or_else(|| node.labels.get(&taint.key).cloned(), |own| own.former_label);
        Ok(Isolation { taint: taint.clone(), former_label, lifts_cordon })
    };
    let record = host.look("survey", plan).await?;
    let note = |node: &mut Node, record: &Isolation| {
        node.annotations.extend([(Isolation::KEY.into(), as_record(record))])
    };
    let cordon = |node: &mut Node| {
        node.cordoned = true;
        note(node, &record);
    };
    host.change(
        "cordon the Node",
        vec![format!("cordon the Node {}", node.name)],
        async |permit| api.edit_node(permit, &node.name, cordon).await,
    )
    .await?;
    drain.carry_out().await?;
    let mark = |node: &mut Node| {
        node.taint(taint);
        node.labels.insert(taint.key.clone(), taint.value.clone());
        node.cordoned &= !record.lifts_cordon;
        note(node, &Isolation { lifts_cordon: false, ..record.clone() });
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
        api.edit_node(permit, &node.name, mark).await
    })
    .await
}

async fn undo(site: &Site<'_>, host: &Host, node: &Node) -> Result<(), Stopped> {
    let Some(Isolation { taint, former_label, lifts_cordon }) =
        host.look("survey", async { node.record(Isolation::KEY) }).await?
    else {
        return Ok(());
    };
    let edit = |node: &mut Node| {
        node.taints.retain(|own| *own != taint);
        node.labels.remove(&taint.key);
        node.labels.extend(former_label.clone().map(|value| (taint.key.clone(), value)));
        node.cordoned &= !lifts_cordon;
        node.annotations.remove(Isolation::KEY);
    };
    let summaries = vec![format!("remove the taint {taint} and its label")];
    host.change("end the isolation", summaries, async |permit| {
        site.cluster.api.edit_node(permit, &node.name, edit).await
    })
    .await
}
