//! The version that an upgrade goes to.

use anyhow::{Context, Result, bail, ensure};
use muster_cluster_api::Version;
use muster_cluster_node::settings::Read;

use crate::observe::Snapshot;

const VARIABLE: &str = "kube_version";

/// The version of `--to`, or else the one that the inventory gives the nodes within the limit.
pub fn target_version(snapshot: &Snapshot<'_>, to: Option<Version>) -> Result<Version> {
    let fleet = snapshot.fleet;
    ensure!(
        snapshot.cluster.spec.has_kubeadm(),
        "this cluster was not built with kubeadm, so the tool that built it must upgrade it"
    );
    let is_node = |name: &&String| fleet.control_plane.contains(name) || fleet.nodes.contains(name);
    let read = |name: &String| {
        let vars = fleet.vars(name)?;
        let version = vars.parsed(VARIABLE, str::parse::<Version>)?;
        anyhow::Ok(version.map(|version| (version, vars.name_with_origin(VARIABLE))))
    };
    let stated = fleet.map_hosts(fleet.selected.iter().filter(is_node), read);
    ensure!(
        !stated.is_empty(),
        "no host of kube_control_plane or kube_node is in the inventory and within the limit"
    );
    let mut stated = stated.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten();
    if let Some(to) = to {
        if let Some((version, origin)) = stated.find(|(version, _)| *version != to) {
            snapshot.run.warn(format!(
                "{origin} is {version}; set it to {to} afterwards, for later runs and for kubespray"
            ));
        }
        return Ok(to);
    }
    let (first, first_origin) =
        stated.next().context("set kube_version in the inventory, or give --to VERSION")?;
    if let Some((other, other_origin)) = stated.find(|(version, _)| *version != first) {
        bail!(
            "{first_origin} is {first}, and {other_origin} is {other}; an upgrade has one target, \
             so choose with --to or --limit"
        );
    }
    Ok(first)
}
