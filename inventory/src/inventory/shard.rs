//! Splitting hosts between runs that know nothing of each other.

use std::str::FromStr;

use anyhow::{Context, Error, Result};
use aws_lc_rs::digest::{SHA256, digest};

/// One of N parts of the hosts, written `I/N`. I counts from 0, like the pods of an Indexed Job.
#[derive(Clone, Copy)]
pub struct Shard {
    index: u32,
    count: u32,
}

impl FromStr for Shard {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parsed = text.split_once('/').and_then(|(index, count)| {
            Some(Self { index: index.parse().ok()?, count: count.parse().ok()? })
        });
        parsed
            .filter(|shard| shard.index < shard.count)
            .context("it must be I/N, with I from 0 to N-1")
    }
}

impl Shard {
    /// Whether `host` is in this shard. That depends only on the host's name, so a host stays in
    /// its shard when other hosts are added or removed, and across muster releases.
    pub fn contains(self, host: &str) -> bool {
        let hash = digest(&SHA256, host.as_bytes());
        let number = hash.as_ref().first_chunk().map_or(0, |bytes| u32::from_be_bytes(*bytes));
        number % self.count == self.index
    }
}
