//! What the phases of `scale` share.

use std::collections::BTreeMap;

use muster_cluster_node::direct;
use muster_runner::Run;

use super::options::ScaleOptions;
use crate::binaries::DownloadCache;
use crate::observe::etcd::Etcd;
use crate::observe::{DeadNodes, References, Snapshot};
use crate::session::HeldResources;
use crate::steps::StepContext;

pub(super) struct Scale<'a> {
    pub run: &'a Run,
    pub snapshot: Snapshot<'a>,
    pub options: &'a ScaleOptions,
    /// `Some` with `--new-only`: the Nodes whose join is unfinished, which are not skipped even if they
    /// are Ready.
    pub joins_under_way: Option<BTreeMap<String, String>>,
    pub resources: &'a HeldResources,
    /// etcd is looked for only if a worker needs an etcd certificate.
    pub etcd: Option<Etcd>,
    /// This is read only if a worker is to join without kubeadm.
    pub direct: Option<direct::ClusterFacts>,
    pub references: References,
    pub download_cache: DownloadCache,
    pub dead_nodes: DeadNodes,
    /// Whether the `--pre-join` playbook has yet to run. It may open the firewall or install kernel
    /// modules, so those checks are put off until it has.
    pub awaits_pre_join: bool,
}

impl<'a> Scale<'a> {
    pub fn new(
        snapshot: Snapshot<'a>,
        options: &'a ScaleOptions,
        resources: &'a HeldResources,
    ) -> Self {
        let run = snapshot.run;
        Self {
            run,
            snapshot,
            options,
            resources,
            joins_under_way: None,
            etcd: None,
            direct: None,
            references: References::default(),
            download_cache: DownloadCache::default(),
            dead_nodes: DeadNodes::default(),
            awaits_pre_join: options.pre_join.is_some(),
        }
    }

    pub fn step_context(&self) -> StepContext<'_> {
        StepContext {
            run: self.run,
            snapshot: &self.snapshot,
            resources: self.resources,
            download_cache: &self.download_cache,
            references: &self.references,
            ready_timeout: self.options.ready_timeout,
            awaits_pre_join: self.awaits_pre_join,
        }
    }
}
