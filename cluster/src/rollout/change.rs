//! What a command gives the rollout for each node, and what it gets back.

use anyhow::Result;
use muster_cluster_node::host::Role;
use muster_runner::{Host, Stopped};

use super::impact::Impact;

/// A change to one host. Its methods report their own tasks, and write nothing in check mode.
pub trait Change: Sync {
    fn target(&self) -> Target;

    /// Checks that the cluster can do without the host now. It is called just before the host's turn,
    /// and an error ends the rollout with the host untouched.
    async fn check_ready(&self) -> Result<()> {
        Ok(())
    }

    /// Makes the change. It must be safe to repeat, and to call when an earlier run has done all or
    /// part of it.
    async fn apply(&self) -> Result<(), Stopped>;

    /// Undoes the change. It is called if `apply` fails, or if the node or its pods are unhealthy
    /// afterwards.
    async fn roll_back(&self) -> Result<Rollback, Stopped> {
        Ok(Rollback::Impossible)
    }

    /// Deletes what was kept for `roll_back`. It is called once the node and its pods are healthy.
    async fn finish(&self) -> Result<(), Stopped> {
        Ok(())
    }
}

pub enum Rollback {
    Done,
    Impossible,
}

pub struct Target {
    pub host: Host,
    /// The name of the host's Node. It is `None` for a host without one, such as a host that runs
    /// only etcd.
    pub node: Option<String>,
    pub role: Role,
    /// The host is known to be down, even if its Node is Ready.
    pub is_down: bool,
    pub impact: Impact,
}

/// How a rollout, or one node's update, ended. A worse outcome compares as greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RolloutOutcome {
    Done,
    /// A node has left the cluster, and some of its pods fit on no other.
    PodsUnplaced,
    /// Some nodes were left unchanged, and the reason has been reported. No change has failed.
    Refused,
    /// A change has failed, and the error has been reported.
    Failed,
}
