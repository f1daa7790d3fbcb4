//! What the steps that change a worker need, whichever command takes them.

use std::time::Duration;

use muster_runner::Run;

use crate::binaries::DownloadCache;
use crate::observe::{References, Snapshot};
use crate::session::HeldResources;

#[derive(Clone, Copy)]
pub struct StepContext<'a> {
    pub run: &'a Run,
    pub snapshot: &'a Snapshot<'a>,
    pub resources: &'a HeldResources,
    pub download_cache: &'a DownloadCache,
    /// The existing nodes that binaries are verified against, or copied from.
    pub references: &'a References,
    /// How long a Node, or something that runs on it, may take to become Ready.
    pub ready_timeout: Duration,
    /// Whether a `--pre-join` playbook has yet to change the worker, as in check mode it never does.
    pub awaits_pre_join: bool,
}
