//! The options of `muster upgrade`.

use muster_cluster_api::Version;

use crate::hook::Confirm;
use crate::rollout::RolloutOptions;

pub struct UpgradeOptions {
    /// `None` to take the inventory's `kube_version`.
    pub to: Option<Version>,
    pub rollout: RolloutOptions,
    /// It is called once the plan has been shown. `None` with `--yes`.
    pub confirm: Option<Confirm>,
}
