//! What a token may do, and with which jobs.

use std::fmt;

use wildmatch::WildMatch;

/// What a route needs of its caller.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Right {
    Metrics,
    Read,
    /// Launching, relaunching and canceling.
    Launch,
    Approve,
}

/// The default reads every job, and does nothing else.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rights {
    pub is_metrics_only: bool,
    pub may_launch: bool,
    pub may_approve: bool,
    /// Patterns for the names of its jobs. With none, it has all jobs.
    pub jobs: Vec<String>,
}

impl Rights {
    pub(crate) fn has(&self, right: Right) -> bool {
        match right {
            Right::Metrics => true,
            _ if self.is_metrics_only => false,
            Right::Read => true,
            Right::Launch => self.may_launch,
            Right::Approve => self.may_approve,
        }
    }

    pub(crate) fn is_read_only(&self) -> bool {
        !self.has(Right::Launch) && !self.has(Right::Approve)
    }

    pub(crate) fn has_all_jobs(&self) -> bool {
        self.jobs.is_empty()
    }

    pub(crate) fn covers(&self, job: &str) -> bool {
        self.has_all_jobs() || self.jobs.iter().any(|pattern| WildMatch::new(pattern).matches(job))
    }
}

impl fmt::Display for Rights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match (self.may_launch, self.may_approve) {
            _ if self.is_metrics_only => "metrics",
            (false, false) => "read-only",
            (true, false) => "read-write",
            (false, true) => "approve",
            (true, true) => "launch,approve",
        })
    }
}
