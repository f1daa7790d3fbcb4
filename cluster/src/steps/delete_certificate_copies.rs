//! Deleting a removed worker's etcd certificate from the hosts that keep a copy.

use anyhow::Result;
use muster_cluster_node::settings::Read;
use muster_runner::Host;
use muster_tasks::modules::Guarded;
use muster_tasks::{Changes, Module, Unreachable};

use crate::observe::Snapshot;

/// Deletes the copies of a worker's etcd certificate and key that kubespray keeps on the etcd
/// hosts.
pub async fn delete_certificate_copies(snapshot: &Snapshot<'_>, worker: &Host) -> Result<Changes> {
    let mut changes = Changes::default();
    for host in
        snapshot.fleet.hosts(snapshot.run, &snapshot.fleet.etcd, &snapshot.fleet.control_plane)?
    {
        let folder = snapshot.vars(&host.name)?.absolute_path("etcd_cert_dir")?;
        let files = [".pem", "-key.pem", ".csr"]
            .map(|suffix| Guarded::absent(&format!("{folder}/node-{}{suffix}", worker.name)));
        match host.target.converge_all(&files.each_ref().map(|file| file as &dyn Module)).await {
            Ok(done) => changes.summaries.extend(
                done.summaries.iter().map(|summary| format!("on {}, {summary}", host.name)),
            ),
            Err(error) if error.is::<Unreachable>() => worker.warn(format!(
                "{} cannot be reached, and may keep a copy of its etcd certificate",
                host.name
            )),
            Err(error) => return Err(error),
        }
    }
    Ok(changes)
}
