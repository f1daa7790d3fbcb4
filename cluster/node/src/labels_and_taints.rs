//! The labels and taints that the inventory gives a Node, and those that `isolate` gives it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use muster_cluster_api::{Node, Taint, as_record};
use muster_inventory::HostVars;
use serde::{Deserialize, Serialize};

use crate::settings;

/// Records which of a Node's labels and taints came from the inventory. The others may have been
/// set by anyone, so they are never removed.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct InventoryRecord {
    labels: BTreeSet<String>,
    taints: BTreeSet<String>,
}

/// What `isolate` did to a Node, so that it can be finished and undone.
#[derive(Clone, Serialize, Deserialize)]
pub struct Isolation {
    pub taint: Taint,
    /// The value that the label with the taint's key had before the isolation.
    pub former_label: Option<String>,
    /// Whether `isolate` cordoned the Node itself, and so must uncordon it when it finishes.
    pub lifts_cordon: bool,
}

impl InventoryRecord {
    const KEY: &str = "muster/from-inventory";
}

impl Isolation {
    pub const KEY: &str = "muster/isolated";
}

/// How a Node's labels and taints differ from the inventory's.
#[derive(Default)]
pub struct LabelTaintDiff {
    labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    stale: InventoryRecord,
    /// `Some` if the Node's record is out of date.
    record: Option<InventoryRecord>,
}

impl LabelTaintDiff {
    pub fn find(vars: &HostVars, node: Option<&Node>) -> Result<Self> {
        let mut labels = settings::read_labels(vars)?;
        let mut taints = settings::read_taints(vars)?;
        let blank = Node::default();
        let node = node.unwrap_or(&blank);
        let recorded = node.record::<InventoryRecord>(InventoryRecord::KEY)?.unwrap_or_default();
        let isolation = node.record::<Isolation>(Isolation::KEY)?;
        let wanted = InventoryRecord {
            labels: labels.keys().cloned().collect(),
            taints: taints.iter().map(Taint::key_and_effect).collect(),
        };
        let may_label =
            |key: &String| isolation.as_ref().is_none_or(|record| record.taint.key != *key);
        let may_taint = |id: &String| {
            isolation.as_ref().is_none_or(|record| record.taint.key_and_effect() != *id)
        };
        labels.retain(|key, value| may_label(key) && node.labels.get(key) != Some(value));
        taints.retain(|taint| may_taint(&taint.key_and_effect()) && !node.taints.contains(taint));
        let stale = InventoryRecord {
            labels: recorded
                .labels
                .difference(&wanted.labels)
                .filter(|key| may_label(key) && node.labels.contains_key(*key))
                .cloned()
                .collect(),
            taints: node
                .taints
                .iter()
                .map(Taint::key_and_effect)
                .filter(|id| {
                    may_taint(id) && recorded.taints.contains(id) && !wanted.taints.contains(id)
                })
                .collect(),
        };
        Ok(Self { labels, taints, stale, record: (wanted != recorded).then_some(wanted) })
    }

    pub fn summaries(&self) -> Vec<String> {
        let labels = self.labels.iter().map(|(key, value)| format!("set the label {key}={value}"));
        let taints = self.taints.iter().map(|taint| format!("set the taint {taint}"));
        let stale_labels = self
            .stale
            .labels
            .iter()
            .map(|key| format!("remove the label {key}, which the inventory no longer has"));
        let stale_taints = self
            .stale
            .taints
            .iter()
            .map(|id| format!("remove the taint {id}, which the inventory no longer has"));
        labels.chain(taints).chain(stale_labels).chain(stale_taints).collect()
    }

    /// Whether the Node's record of the inventory's labels and taints is out of date. That alone is
    /// not drift, since a Node that kubespray labelled has no record.
    pub fn needs_record(&self) -> bool {
        self.record.is_some()
    }

    /// Undoes [`Self::apply_to`]. `before` is the Node as it was before that call.
    pub fn undo_on(&self, node: &mut Node, before: &Node) {
        for key in self.labels.keys().chain(&self.stale.labels) {
            match before.labels.get(key) {
                Some(value) => node.labels.insert(key.clone(), value.clone()),
                None => node.labels.remove(key),
            };
        }
        let is_changed = |taint: &Taint| {
            let id = taint.key_and_effect();
            self.stale.taints.contains(&id)
                || self.taints.iter().any(|new| new.key_and_effect() == id)
        };
        node.taints.retain(|taint| !is_changed(taint));
        node.taints.extend(before.taints.iter().filter(|taint| is_changed(taint)).cloned());
        match before.annotations.get(InventoryRecord::KEY) {
            Some(record) => node.annotations.insert(InventoryRecord::KEY.into(), record.clone()),
            None => node.annotations.remove(InventoryRecord::KEY),
        };
    }

    pub fn apply_to(&self, node: &mut Node) {
        node.labels.retain(|key, _| !self.stale.labels.contains(key));
        node.labels.extend(self.labels.clone());
        node.taints.retain(|taint| !self.stale.taints.contains(&taint.key_and_effect()));
        self.taints.iter().for_each(|taint| node.taint(taint));
        node.annotations.extend(
            self.record.as_ref().map(|record| (InventoryRecord::KEY.into(), as_record(record))),
        );
    }
}
