//! The hosts that failed or were unreachable in earlier batches and plays.

use std::collections::BTreeSet;

#[derive(Default)]
pub(super) struct LostHosts {
    failed: BTreeSet<String>,
    unreachable: BTreeSet<String>,
    /// The hosts that are in either of the two sets.
    all: BTreeSet<String>,
    changes: u64,
}

impl LostHosts {
    pub fn failed(&self) -> &BTreeSet<String> {
        &self.failed
    }

    pub fn unreachable(&self) -> &BTreeSet<String> {
        &self.unreachable
    }

    pub fn all(&self) -> &BTreeSet<String> {
        &self.all
    }

    pub fn contains(&self, host: &str) -> bool {
        self.all.contains(host)
    }

    /// Grows whenever [`Self::all`] changes.
    pub fn changes(&self) -> u64 {
        self.changes
    }

    pub fn add_failed(&mut self, host: &str) {
        self.failed.insert(host.to_owned());
        self.changes += u64::from(self.all.insert(host.to_owned()));
    }

    pub fn add_unreachable(&mut self, host: &str) {
        self.unreachable.insert(host.to_owned());
        self.changes += u64::from(self.all.insert(host.to_owned()));
    }

    pub fn remove(&mut self, host: &str) {
        self.failed.remove(host);
        self.unreachable.remove(host);
        self.changes += u64::from(self.all.remove(host));
    }
}
