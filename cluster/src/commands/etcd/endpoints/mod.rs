//! Everything that lists etcd's endpoints, and must follow a change of its members.

mod api_server;
mod api_servers;
mod change;
mod files;
mod kube_system;
mod kubelet_cache;
mod lists;
mod metrics;
mod objects;
mod pods;
mod restart;
mod update;

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use muster_cluster_api::each;
use muster_runner::{Host, Stopped};

use self::api_servers::ApiServers;
use self::change::Edit;
pub use self::change::ListChange;
pub use self::files::update_members_settings;
pub use self::kube_system::patch_object;
use self::objects::Objects;
pub use self::restart::await_interrupted_restarts;
use self::update::Update;
use crate::observe::Snapshot;
use crate::rollout::RolloutOptions;

/// etcd's clients, as they were before any change.
pub struct Clients<'a> {
    update: Update<'a>,
    api_servers: ApiServers,
    objects: Objects,
}

impl<'a> Clients<'a> {
    /// Finds etcd's clients and checks that they can be updated. It changes nothing.
    ///
    /// # Errors
    /// If a client cannot be updated, and would be harmed by that. The error names it.
    pub async fn survey(
        snapshot: &'a Snapshot<'a>,
        subject: &'a Host,
        changes: Vec<ListChange>,
        options: RolloutOptions,
    ) -> Result<Self> {
        let api_servers = ApiServers::read(snapshot).await?;
        let objects = Objects::read(&snapshot.cluster.api).await?;
        let mut in_use = api_servers.endpoints();
        let recorded = each(&snapshot.cluster.spec.kubeadm.etcd["external"]["endpoints"]);
        in_use.extend(recorded.filter_map(|url| url.as_str().map(String::from)));
        let edit = Edit::new(changes, &in_use);

        let not_ready = snapshot.cluster.nodes.values().filter(|node| !node.ready);
        let mut down_nodes: BTreeSet<_> = not_ready.map(|node| node.name.clone()).collect();
        // A Node stays Ready for most of a minute after its host has died.
        if edit.removes_dead_member() && subject.connect(Duration::ZERO).await.is_err() {
            down_nodes.extend(snapshot.node_of(&subject.name).map(|node| node.name.clone()));
        }
        let verb = if edit.is_removal() { "remove" } else { "add" };
        let command = format!("etcd {verb} {}", subject.name);
        let update = Update { snapshot, subject, edit, command, options, down_nodes };

        api_servers.check(&update, &objects.pods).await?;
        for client in objects.check(&update.edit, &update.down_nodes)? {
            subject.warn(format!("{client} lists etcd's endpoints, and muster cannot update it"));
        }
        Ok(Self { update, api_servers, objects })
    }

    /// Names another command as the one that finishes an interrupted update.
    pub fn for_command(mut self, command: &str) -> Self {
        self.update.command = command.into();
        self
    }

    pub async fn update(&self) -> Result<(), Stopped> {
        let Self { update, api_servers, objects } = self;
        let Update { snapshot, subject, edit, .. } = update;
        // Update the network plugin before the API servers restart, because for a while after that
        // a kubelet's cached copy of a ConfigMap may be stale.
        Box::pin(objects.update_network_plugin(update)).await?;
        Box::pin(api_servers.update(update)).await?;
        snapshot.run.phase("update the other lists of endpoints");
        objects.update_kubeadm_config(update).await?;
        subject
            .task("update the metrics endpoints", metrics::update(snapshot, subject, edit))
            .await?;
        files::update(update, objects.has_calico_on_etcd()).await
    }
}

/// An API server's manifest, with `changes` made to its lists of etcd's endpoints.
pub fn edit_api_server_manifest(manifest: &str, changes: Vec<ListChange>) -> String {
    api_server::edited(manifest, &Edit::new(changes, &[]))
}

#[cfg(fuzzing)]
pub fn fuzz(text: &str) {
    for edit in [Edit::example(false), Edit::example(true)] {
        drop((edit.apply(text), edit.cuts_off(text), edit.unknown_etcd_in(text)));
    }
    drop((api_server::etcd_flags(text), super::service::with_members(text, &[])));
}
