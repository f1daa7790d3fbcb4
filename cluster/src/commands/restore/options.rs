//! The options of `muster restore`.

use std::path::PathBuf;
use std::time::Duration;

use crate::archive::Identities;
use crate::hook::Confirm;
use crate::rollout::RolloutOptions;

pub struct RestoreOptions {
    pub file: PathBuf,
    pub identities: Identities,
    pub rollout: RolloutOptions,
    /// How long a new machine may take to accept SSH and finish booting.
    pub boot_timeout: Duration,
    pub confirm: Option<Confirm>,
}
