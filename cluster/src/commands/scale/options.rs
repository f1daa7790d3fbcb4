//! The options of `muster scale`.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use futures::future::LocalBoxFuture;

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

/// A hook runs on the hosts with the given names, and returns the names of those on which it
/// failed.
pub type Hook =
    Box<dyn Fn(Vec<String>) -> LocalBoxFuture<'static, Result<BTreeSet<String>>> + Send + Sync>;
