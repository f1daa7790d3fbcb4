//! Restoring the original resolver of a host that leaves the cluster.

use anyhow::Result;
use muster_tasks::modules::File;
use muster_tasks::{Changes, Script};

use super::dns::{MANAGER, RESOLV_CONF, cluster_dns};
use super::{network_manager, resolv_conf};
use crate::node::Worker;

/// This must run before the reset, which deletes the file that names the cluster's DNS servers.
pub async fn restore_resolver(worker: &Worker) -> Result<Changes> {
    // The survey reads the resolver's files only in kubespray's layout, and only if they are text.
    let was_read = |path| worker.installation.file(path).is_some();
    if !was_read(RESOLV_CONF) && !was_read(MANAGER) {
        return Ok(Changes::default());
    }
    let target = &worker.host.target;
    let cluster = cluster_dns(worker, &[])?;
    let backup = target.read(Script::new(include_str!("dns_backup.sh"))).await?.filled("backup");
    let resolv_conf = File::edit(RESOLV_CONF, |text| {
        Ok(text.map(|text| resolv_conf::without_cluster(text, &cluster, backup.as_deref())))
    });
    let manager = File::edit(MANAGER, |text| {
        Ok(text.map(|text| network_manager::without_cluster(text, &cluster)))
    });
    let files = [(RESOLV_CONF, &resolv_conf), (MANAGER, &manager)];
    let files = files.iter().filter(|(path, _)| was_read(path));
    target.converge_all(&Vec::from_iter(files.map(|(_, file)| *file as _))).await
}
