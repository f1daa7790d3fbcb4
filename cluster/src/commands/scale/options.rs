//! The options of `muster scale`.

use std::time::Duration;

use crate::hook::Hook;
use crate::rollout::RolloutOptions;
use crate::session::Access;

pub struct ScaleOptions {
    pub access: Access,
    /// How long a new machine may take to accept SSH and finish booting.
    pub boot_timeout: Duration,
    /// How long a registered Node may take to become Ready.
    pub ready_timeout: Duration,
    pub new_only: bool,
    pub fix_drift: Option<RolloutOptions>,
    /// The existing worker from which new ones copy their binaries.
    pub from_node: Option<String>,
    /// Hosts to join although `remove` took them out.
    pub rejoin: Vec<String>,
    pub pre_join: Option<Hook>,
    pub post_join: Option<Hook>,
}
