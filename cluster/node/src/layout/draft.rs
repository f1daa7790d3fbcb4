//! A configuration file as the inventory describes it, and how the settings that the inventory
//! leaves out are resolved.

use anyhow::Result;
use indexmap::IndexSet;
use muster_inventory::HostVars;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::document::{Document, Path, path_of, same_value};
use crate::settings::Read;

/// Where a setting's value comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SettingSource {
    Inventory,
    /// The setting describes one machine, so it is never copied to another and never counts as
    /// drift.
    Host,
    /// The cluster's existing nodes decide the setting. The draft's value is only a default.
    Peers,
}

#[derive(Clone)]
pub struct Draft {
    vars: HostVars,
    values: Document,
    /// The source of the settings under each path. If several paths cover a setting, the longest
    /// applies.
    sources: Vec<(Path, SettingSource)>,
}

/// One configuration file of an existing node: what it holds, and what the inventory asks of that
/// node.
pub struct PeerConfig {
    pub control_plane: bool,
    pub draft: Draft,
    pub actual: Document,
}

impl PeerConfig {
    /// Returns a copy with each setting moved to its path in another version of the file's format.
    pub fn map_paths(&self, convert_path: fn(&[String]) -> Path) -> Self {
        let mut draft = self.draft.clone();
        draft.sources.iter_mut().for_each(|(path, _)| *path = convert_path(path));
        Self {
            control_plane: self.control_plane,
            draft,
            actual: self.actual.map_paths(convert_path),
        }
    }
}

impl Draft {
    pub fn new(vars: &HostVars) -> Self {
        Self { vars: vars.clone(), values: Document::default(), sources: Vec::new() }
    }

    pub fn set_source(&mut self, source: SettingSource, path: &str) {
        self.sources.push((path_of(path), source));
    }

    /// Sets a value that is derived from the variables `inputs`. If the inventory sets any of them,
    /// the inventory is the value's source. Otherwise the value is only a default.
    pub fn set(&mut self, path: &str, value: impl Into<Value>, inputs: &[&str]) {
        self.values.insert(path_of(path), value.into());
        if self.vars.sets_any(inputs) {
            self.set_source(SettingSource::Inventory, path);
        }
    }

    /// Like [`Self::set`], for a value that describes this machine.
    pub fn set_host_specific(&mut self, path: &str, value: impl Into<Value>, inputs: &[&str]) {
        self.set_source(SettingSource::Host, path);
        self.set(path, value, inputs);
    }

    /// Sets a value that existing nodes cannot override.
    pub fn force(&mut self, path: &str, value: impl Into<Value>) {
        self.set(path, value, &[]);
        self.set_source(SettingSource::Inventory, path);
    }

    /// Sets values from variables. Each row is a path and the variable that gives its value.
    pub fn set_from_vars<T: DeserializeOwned + Serialize>(
        &mut self,
        rows: &[(&str, &str)],
    ) -> Result<()> {
        for (path, variable) in rows {
            self.set(path, serde_json::to_value(self.vars.get::<T>(variable)?)?, &[variable]);
        }
        Ok(())
    }

    /// Adds settings that the inventory gives as a tree. Each overrides what was set before.
    pub fn merge(&mut self, tree: Value) {
        for (path, value) in Document::of(tree).0 {
            self.sources.push((path.clone(), SettingSource::Inventory));
            self.values.insert(path, value);
        }
    }

    pub fn get(&self, path: &str) -> Option<&Value> {
        self.values.get(path)
    }

    pub fn is_stated(&self, path: &Path) -> bool {
        self.source(path) == SettingSource::Inventory
    }

    fn source(&self, path: &Path) -> SettingSource {
        let covering = self.sources.iter().filter(|(prefix, _)| path.starts_with(prefix));
        covering
            .max_by_key(|(prefix, _)| prefix.len())
            .map_or(SettingSource::Peers, |(_, source)| *source)
    }

    /// Returns the wanted document. `current` is the file of a joined node. Where the inventory
    /// does not set a value, that node keeps its current one, unless it matches neither the default
    /// nor any other node's.
    pub fn resolve(&self, peers: &[&PeerConfig], current: Option<&Document>) -> Document {
        let others = peers.iter().map(|peer| &peer.actual).chain(current);
        let paths: IndexSet<_> = [&self.values]
            .into_iter()
            .chain(others)
            .flat_map(|document| document.0.keys())
            .collect();
        let choose = |path: &Path| {
            let drafted = self.values.0.get(path);
            let current_value = current.map(|current| current.0.get(path));
            match self.source(path) {
                SettingSource::Inventory => drafted,
                SettingSource::Host => current_value.unwrap_or(drafted),
                SettingSource::Peers => vote_on(path, drafted, current_value, peers),
            }
            .cloned()
        };
        Document(paths.into_iter().filter_map(|path| Some((path.clone(), choose(path)?))).collect())
    }
}

fn vote_on<'a>(
    path: &Path,
    default: Option<&'a Value>,
    current_value: Option<Option<&'a Value>>,
    peers: &[&'a PeerConfig],
) -> Option<&'a Value> {
    // A peer for which the inventory sets this value has no vote, since that value says nothing
    // about other nodes.
    let voters = peers.iter().filter(|peer| peer.draft.source(path) == SettingSource::Peers);
    // A worker's vote outweighs a control-plane host's, which outweighs the default.
    let weighted_vote =
        |peer: &&'a PeerConfig| (peer.actual.0.get(path), if peer.control_plane { 2 } else { 4 });
    let votes: Vec<_> = voters.map(weighted_vote).chain([(default, 1)]).collect();
    let support = |value| {
        votes.iter().filter(|vote| same_value(vote.0, value)).map(|vote| vote.1).sum::<u32>()
    };
    match current_value {
        Some(current_value) if votes.len() == 1 || support(current_value) > 0 => current_value,
        _ => votes.iter().rev().map(|vote| vote.0).max_by_key(|value| support(*value))?,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::vars;

    fn draft(inventory: Value) -> Draft {
        let stated = inventory["pods"].as_u64();
        let mut draft = Draft::new(&vars(inventory));
        draft.set("pods", stated.unwrap_or(110), &["pods"]);
        draft.set_host_specific("address", "mine", &[]);
        draft
    }

    fn peer(inventory: Value, actual: Value) -> PeerConfig {
        PeerConfig { control_plane: false, draft: draft(inventory), actual: Document::of(actual) }
    }

    fn resolved(inventory: Value, peers: &[&PeerConfig], current: Option<Value>) -> Value {
        draft(inventory).resolve(peers, current.map(Document::of).as_ref()).to_value()
    }

    #[test]
    fn a_new_worker_follows_the_inventory_then_most_peers_then_the_default() {
        let usual = peer(json!({}), json!({"pods": 200, "address": "theirs", "extra": true}));
        let odd = peer(json!({}), json!({"pods": 5}));
        let special = peer(json!({"pods": 9}), json!({"pods": 9}));
        let expected = json!({"pods": 200, "address": "mine", "extra": true});
        assert_eq!(resolved(json!({}), &[&odd, &usual, &usual], None), expected);
        assert_eq!(resolved(json!({"pods": 110}), &[&usual], None)["pods"], 110);
        assert_eq!(resolved(json!({}), &[&special], None)["pods"], 110);
    }

    #[test]
    fn a_joined_node_keeps_a_value_that_matches_the_default_or_a_peer() {
        let usual = peer(json!({}), json!({"pods": 200}));
        let pods = |inventory, peers: &[&PeerConfig], current: u32| {
            let resolved =
                resolved(inventory, peers, Some(json!({"pods": current, "address": "old"})));
            assert_eq!(resolved["address"], "old");
            resolved["pods"].clone()
        };
        assert_eq!(pods(json!({}), &[&usual], 110), 110);
        assert_eq!(pods(json!({}), &[&usual], 200), 200);
        assert_eq!(pods(json!({}), &[&usual], 7), 200);
        assert_eq!(pods(json!({}), &[], 7), 7);
        assert_eq!(pods(json!({"pods": 110}), &[&usual], 200), 110);
    }
}
