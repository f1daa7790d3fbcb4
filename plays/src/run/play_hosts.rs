//! `ansible_play_hosts` and the related magic variables. The lists can hold every host of the play,
//! so they are rebuilt only when they change.

use std::cell::RefCell;
use std::collections::HashSet;

use muster_inventory::Layer;
use muster_values::{Value, map};

use super::Session;
use super::batch::Batch;

/// The hosts of all of a play's batches.
pub(super) struct PlayHosts {
    all: Value,
    /// The hosts without those that were lost before this batch, and the change count of the lost
    /// hosts when this was computed.
    remaining: RefCell<Option<(u64, Value)>>,
}

impl PlayHosts {
    pub fn new(names: &[String]) -> Self {
        Self { all: Value::from_iter(names), remaining: RefCell::default() }
    }

    fn remaining(&self, session: &Session<'_>) -> Value {
        let lost = session.lost.borrow();
        let mut known = self.remaining.borrow_mut();
        known.take_if(|(changes, _)| *changes != lost.changes());
        let compute = || (lost.changes(), without(&self.all, |name| lost.contains(name)));
        known.get_or_insert_with(compute).1.clone()
    }
}

fn without(names: &Value, is_left_out: impl Fn(&str) -> bool) -> Value {
    names.one_or_many().iter().filter(|name| !name.as_str().is_some_and(&is_left_out)).collect()
}

impl Batch<'_> {
    pub fn magic(&self) -> Layer {
        let changes = self.host_changes.get() + self.session.lost.borrow().changes();
        let mut known = self.cached_magic.borrow_mut();
        known.take_if(|(cached_changes, _)| *cached_changes != changes);
        known.get_or_insert_with(|| (changes, self.compute_magic())).1.clone()
    }

    fn compute_magic(&self) -> Layer {
        let (out, batch): (Vec<_>, Vec<_>) = self.hosts.iter().partition(|host| host.is_out());
        let out: HashSet<_> = out.into_iter().map(|host| host.name.as_str()).collect();
        let batch: Value = batch.into_iter().map(|host| &host.name).collect();
        let mut remaining = self.play_hosts.remaining(self.session);
        if !out.is_empty() {
            remaining = without(&remaining, |name| out.contains(name));
        }
        Layer::evaluated(map! {
            "ansible_play_name" => &self.settings.name,
            "ansible_play_hosts_all" => &self.play_hosts.all,
            "ansible_play_hosts" => remaining,
            "ansible_play_batch" => &batch,
            "play_hosts" => batch,
        })
    }
}
