//! The options that the operator sets for a rollout.

use std::str::FromStr;
use std::time::Duration;

use anyhow::{Error, Result, anyhow};

use crate::steps::DrainOptions;

#[derive(Clone, Copy)]
pub struct RolloutOptions {
    pub batch_size: BatchSize,
    /// The drain options. Their `force` also overrides the budgets that forbid a restart.
    pub drain: DrainOptions,
    /// How long a node, and then its pods, may take to be Ready again.
    pub ready_timeout: Duration,
}

/// The defaults are for commands that have no rollout flags.
impl Default for RolloutOptions {
    fn default() -> Self {
        let timeout = Duration::from_secs(300);
        Self {
            batch_size: BatchSize::Hosts(1),
            drain: DrainOptions { timeout, ..DrainOptions::default() },
            ready_timeout: timeout,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BatchSize {
    Hosts(usize),
    /// A percentage of all the workers that the command covers, whether or not they need the
    /// change.
    Percent(usize),
}

impl FromStr for BatchSize {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let size = match text.strip_suffix('%') {
            Some(share) => {
                share.parse().ok().filter(|share| (1..=100).contains(share)).map(Self::Percent)
            }
            None => text.parse().ok().filter(|hosts| *hosts > 0).map(Self::Hosts),
        };
        size.ok_or_else(|| anyhow!("it must be a number of hosts, or a share such as 20%"))
    }
}

impl BatchSize {
    pub(crate) fn of(self, workers: usize) -> usize {
        match self {
            Self::Hosts(hosts) => hosts,
            Self::Percent(share) => (workers * share / 100).max(1),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_is_rounded_down_to_at_least_one_host() {
        let size =
            |text: &str, workers| text.parse::<BatchSize>().map(|size| size.of(workers)).ok();
        assert_eq!([size("20%", 4), size("20%", 14), size("3", 2)], [Some(1), Some(2), Some(3)]);
        assert_eq!([size("0", 9), size("101%", 9), size("some", 9)], [None; 3]);
    }
}
