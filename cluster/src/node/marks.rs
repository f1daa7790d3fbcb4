//! The labels and taints that the inventory gives a Node, and those that `isolate` does.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use muster_inventory::HostVars;
use serde::{Deserialize, Serialize};

use crate::api::{Node, as_record};
use crate::settings::{self, Taint};

/// Which of a Node's marks came from the inventory. Its others may be anybody's, so they stay.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Given {
    labels: BTreeSet<String>,
    taints: BTreeSet<String>,
}

/// What `isolate` did to a Node, so that it can be finished and undone.
#[derive(Clone, Serialize, Deserialize)]
pub struct Isolation {
    pub taint: Taint,
    /// The value that the label of the taint's key had.
    pub former_label: Option<String>,
    /// The cordon is `isolate`'s, and goes when that is done.
    pub lifts_cordon: bool,
}

impl Given {
    const KEY: &str = "muster/from-inventory";
}

impl Isolation {
    pub const KEY: &str = "muster/isolated";
}

/// How a Node's marks differ from the inventory's.
#[derive(Default)]
pub struct Marks {
    labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    stale: Given,
    /// `Some` if the Node's record is out of date.
    record: Option<Given>,
}

impl Marks {
    pub fn lacking(vars: &HostVars, node: Option<&Node>) -> Result<Self> {
        let mut labels = settings::read_labels(vars)?;
        let mut taints = settings::read_taints(vars)?;
        let blank = Node::default();
        let node = node.unwrap_or(&blank);
        let had = node.record::<Given>(Given::KEY)?.unwrap_or_default();
        let isolation = node.record::<Isolation>(Isolation::KEY)?;
        let wanted = Given {
            labels: labels.keys().cloned().collect(),
            taints: taints.iter().map(Taint::slot).collect(),
        };
        let may_label = |key: &String| isolation.as_ref().is_none_or(|own| own.taint.key != *key);
        let may_taint =
            |slot: &String| isolation.as_ref().is_none_or(|own| own.taint.slot() != *slot);
        labels.retain(|key, value| may_label(key) && node.labels.get(key) != Some(value));
        taints.retain(|taint| may_taint(&taint.slot()) && !node.taints.contains(taint));
        let stale = Given {
            labels: had
                .labels
                .difference(&wanted.labels)
                .filter(|key| may_label(key) && node.labels.contains_key(*key))
                .cloned()
                .collect(),
            taints: node
                .taints
                .iter()
                .map(Taint::slot)
                .filter(|slot| {
                    may_taint(slot) && had.taints.contains(slot) && !wanted.taints.contains(slot)
                })
                .collect(),
        };
        Ok(Self { labels, taints, stale, record: (wanted != had).then_some(wanted) })
    }

    pub fn summaries(&self) -> Vec<String> {
        let labels = self.labels.iter().map(|(key, value)| format!("set the label {key}={value}"));
        (labels.chain(self.taints.iter().map(|taint| format!("set the taint {taint}"))))
            .chain(
                self.stale.labels.iter().map(|key| {
                    format!("remove the label {key}, which the inventory no longer has")
                }),
            )
            .chain(
                self.stale.taints.iter().map(|slot| {
                    format!("remove the taint {slot}, which the inventory no longer has")
                }),
            )
            .collect()
    }

    /// That alone is no drift: a Node that kubespray labelled has no record.
    pub fn needs_record(&self) -> bool {
        self.record.is_some()
    }

    /// Takes [`Self::apply_to`] back. `before` is the Node as it was then.
    pub fn undo_on(&self, node: &mut Node, before: &Node) {
        for key in self.labels.keys().chain(&self.stale.labels) {
            match before.labels.get(key) {
                Some(value) => node.labels.insert(key.clone(), value.clone()),
                None => node.labels.remove(key),
            };
        }
        let is_changed = |taint: &Taint| {
            let slot = taint.slot();
            self.stale.taints.contains(&slot) || self.taints.iter().any(|own| own.slot() == slot)
        };
        node.taints.retain(|taint| !is_changed(taint));
        node.taints.extend(before.taints.iter().filter(|taint| is_changed(taint)).cloned());
        match before.annotations.get(Given::KEY) {
            Some(record) => node.annotations.insert(Given::KEY.into(), record.clone()),
            None => node.annotations.remove(Given::KEY),
        };
    }

    pub fn apply_to(&self, node: &mut Node) {
        node.labels.retain(|key, _| !self.stale.labels.contains(key));
        node.labels.extend(self.labels.clone());
        node.taints.retain(|taint| !self.stale.taints.contains(&taint.slot()));
        self.taints.iter().for_each(|taint| node.taint(taint));
        node.annotations
            .extend(self.record.as_ref().map(|record| (Given::KEY.into(), as_record(record))));
    }
}
