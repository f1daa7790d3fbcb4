//! Comparing an OpenYurt node with the inventory.

use anyhow::{Result, anyhow};
use muster_cluster_api::{Version, text};
use muster_cluster_node::binaries::Binary;
use muster_cluster_node::openyurt::Role;
use muster_cluster_node::settings::Read;

use super::cluster::Cluster;
use super::snapshot::Snapshot;
use super::worker::Worker;

/// Returns the YurtHub version that the inventory sets, or else the version of yurt-manager.
pub async fn yurthub_version(cluster: &Cluster, worker: &Worker) -> Result<Version> {
    let parse = |text: &str| {
        Version::find(text).ok_or_else(|| anyhow!("'{text}' is not a version such as 1.7.0"))
    };
    if let Some(stated) = worker.vars.parsed("muster_yurthub_version", parse)? {
        return Ok(stated);
    }
    let manager = cluster
        .api
        .object("/apis/apps/v1/namespaces/kube-system/deployments/yurt-manager")
        .await?
        .unwrap_or_default();
    let tag =
        text(&manager["spec"]["template"]["spec"]["containers"][0]["image"]).rsplit('/').next();
    Ok(tag.and_then(Version::find).unwrap_or(Binary::Yurthub.default_version(cluster.spec.version)))
}

/// Describes how a joined node differs from `muster_node_type` and the related variables. `scale`
/// reports this, and never converts a joined node.
pub async fn openyurt_differences(
    snapshot: &Snapshot<'_>,
    worker: &Worker,
) -> Result<Option<String>> {
    if worker.vars.filled("muster_node_type")?.is_none() {
        return Ok(None);
    }
    let role = Role::read(&worker.vars)?;
    let node = worker.node(snapshot);
    let mut keys = Vec::from_iter(role.labels(node).into_keys());
    keys.extend(
        role.annotations(yurthub_version(&snapshot.cluster, worker).await?, node)?.into_keys(),
    );
    Ok((!keys.is_empty()).then(|| {
        format!(
            "its Node differs in {}; --fix-drift leaves that to `muster edge convert {}`",
            keys.join(", "),
            worker.host.name
        )
    }))
}
