//! The options of `muster certs renew`.

use std::time::Duration;

use crate::rollout::RolloutOptions;

pub struct RenewOptions {
    pub within: Duration,
    pub all: bool,
    pub rollout: RolloutOptions,
}
