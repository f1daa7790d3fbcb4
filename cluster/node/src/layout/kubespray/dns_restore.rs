//! Restoring the original resolver of a host that leaves the cluster.

use anyhow::Result;
use muster_tasks::modules::File;
use muster_tasks::{Fields, Script};

use super::dns::{MANAGER, cluster_dns};
use super::network_manager;
use super::resolv_conf::{self, ClusterDns, RESOLV_CONF};
use crate::host::ObservedHost;

/// What takes the cluster's DNS out of a host's resolver files.
pub struct ResolverRestore {
    cluster: ClusterDns,
    /// The resolver's files that the host has.
    paths: Vec<&'static str>,
}

impl ResolverRestore {
    /// Returns `None` if the host has no such file. They are read only in kubespray's layout, and
    /// only if they are text.
    pub fn plan(worker: &ObservedHost) -> Result<Option<Self>> {
        let mut paths = vec![RESOLV_CONF, MANAGER];
        paths.retain(|path| worker.installation.file(path).is_some());
        if paths.is_empty() {
            return Ok(None);
        }
        Ok(Some(Self { cluster: cluster_dns(worker, &[])?, paths }))
    }

    /// The script that finds kubespray's copy of `resolv.conf` from before the join.
    pub fn probe() -> Script {
        Script::new(include_str!("dns_backup.sh"))
    }

    /// Returns the modules that restore the files. `found` is the probe's output.
    pub fn files(&self, found: &Fields) -> Vec<File<'_>> {
        let backup = found.filled("backup");
        let resolv_conf = File::edit(RESOLV_CONF, move |text| {
            Ok(text
                .map(|text| resolv_conf::without_cluster(text, &self.cluster, backup.as_deref())))
        });
        let manager = File::edit(MANAGER, |text| {
            Ok(text.map(|text| network_manager::without_cluster(text, &self.cluster)))
        });
        let files = [(RESOLV_CONF, resolv_conf), (MANAGER, manager)].into_iter();
        files.filter(|(path, _)| self.paths.contains(path)).map(|(_, file)| file).collect()
    }
}
