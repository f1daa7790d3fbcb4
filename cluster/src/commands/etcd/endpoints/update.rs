//! What the updates of all of etcd's clients share.

use std::collections::BTreeSet;

use anyhow::Result;
use muster_runner::{Host, Stopped};

use super::change::Edit;
use crate::observe::Snapshot;
use crate::rollout::{Change, Rollout, RolloutOptions};

pub(super) struct Update<'a> {
    pub snapshot: &'a Snapshot<'a>,
    /// The host that is being added or removed.
    pub subject: &'a Host,
    pub edit: Edit,
    /// The arguments of the `muster` command that finishes this update if it is interrupted.
    pub command: String,
    pub options: RolloutOptions,
    pub down_nodes: BTreeSet<String>,
}

impl Update<'_> {
    /// Returns the edit to apply to files on `host`.
    pub fn edit_on(&self, host: &Host) -> Edit {
        if host.name == self.subject.name { self.edit.on_subject() } else { self.edit.clone() }
    }

    pub async fn roll_out(&self, title: &str, changes: &[impl Change]) -> Result<(), Stopped> {
        let rollout = Rollout {
            run: self.snapshot.run,
            api: Some(&self.snapshot.cluster.api),
            command: &self.command,
            title,
            options: self.options,
            workers: changes.len(),
        };
        rollout.run_as_step(self.subject, changes).await
    }
}
