//! Splitting hosts between runs that know nothing of each other.

use std::str::FromStr;

use anyhow::{Context, Error, Result};
use aws_lc_rs::digest::{SHA256, digest};

/// `I/N`, with I from 0, as the pods of an Indexed Job count.
#[derive(Clone, Copy)]
pub struct Shard {
    index: u32,
    count: u32,
}

impl FromStr for Shard {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let read = text.split_once('/').and_then(|(index, count)| {
            Some(Self { index: index.parse().ok()?, count: count.parse().ok()? })
        });
        read.filter(|shard| shard.index < shard.count)
            .context("it must be I/N, with I from 0 to N-1")
    }
}

impl Shard {
    /// By its name alone, so that no host moves when others come or go, or in another release.
    pub fn holds(self, host: &str) -> bool {
        let hash = digest(&SHA256, host.as_bytes());
        hash.as_ref().first_chunk().map_or(0, |bytes| u32::from_be_bytes(*bytes)) % self.count
            == self.index
    }
}
