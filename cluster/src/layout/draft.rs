//! A document as the inventory would have it, and how what it leaves out is settled.

use anyhow::Result;
use indexmap::IndexSet;
use muster_inventory::HostVars;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::document::{Document, Path, path_of, same};
use crate::settings::Read;

/// Who decides a setting.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Say {
    Inventory,
    /// It describes one machine, so it is never copied to another and never drift.
    Host,
    /// The cluster's members do; the draft's value is only a default.
    Members,
}

#[derive(Clone)]
pub struct Draft {
    vars: HostVars,
    values: Document,
    /// The longest path that covers a setting counts.
    says: Vec<(Path, Say)>,
}

/// What a member has, beside what the inventory asks of that member.
pub struct Testimony {
    pub control_plane: bool,
    pub draft: Draft,
    pub actual: Document,
}

impl Testimony {
    /// The same, with each setting where another version of the file's format has it.
    pub fn respelled(&self, respell: fn(&[String]) -> Path) -> Self {
        let mut draft = self.draft.clone();
        draft.says.iter_mut().for_each(|(path, _)| *path = respell(path));
        Self { control_plane: self.control_plane, draft, actual: self.actual.respelled(respell) }
    }
}

impl Draft {
    pub fn new(vars: &HostVars) -> Self {
        Self { vars: vars.clone(), values: Document::default(), says: Vec::new() }
    }

    pub fn leave_to(&mut self, say: Say, path: &str) {
        self.says.push((path_of(path), say));
    }

    /// A value that follows from `inputs`: the inventory's if it states any, else a default.
    pub fn set(&mut self, path: &str, value: impl Into<Value>, inputs: &[&str]) {
        self.values.insert(path_of(path), value.into());
        if self.vars.states(inputs) {
            self.leave_to(Say::Inventory, path);
        }
    }

    /// Like [`Self::set`], for a value that describes this machine.
    pub fn set_own(&mut self, path: &str, value: impl Into<Value>, inputs: &[&str]) {
        self.leave_to(Say::Host, path);
        self.set(path, value, inputs);
    }

    /// A value that no member can overrule.
    pub fn fix(&mut self, path: &str, value: impl Into<Value>) {
        self.set(path, value, &[]);
        self.leave_to(Say::Inventory, path);
    }

    /// Each row is a path and the variable that gives its value.
    pub fn take<T: DeserializeOwned + Serialize>(&mut self, rows: &[(&str, &str)]) -> Result<()> {
        for (path, variable) in rows {
            self.set(path, serde_json::to_value(self.vars.get::<T>(variable)?)?, &[variable]);
        }
        Ok(())
    }

    /// Settings that the inventory gives as a tree, each overruling what was set before.
    pub fn merge(&mut self, tree: Value) {
        for (path, value) in Document::of(tree).0 {
            self.says.push((path.clone(), Say::Inventory));
            self.values.insert(path, value);
        }
    }

    pub fn get(&self, path: &str) -> Option<&Value> {
        self.values.get(path)
    }

    pub fn is_stated(&self, path: &Path) -> bool {
        self.say(path) == Say::Inventory
    }

    fn say(&self, path: &Path) -> Say {
        let covering = self.says.iter().filter(|(prefix, _)| path.starts_with(prefix));
        covering.max_by_key(|(prefix, _)| prefix.len()).map_or(Say::Members, |(_, say)| *say)
    }

    /// The wanted document. `own` is a joined node's: where the inventory is silent, a value of
    /// its stands unless it is neither the default nor any other member's.
    pub fn settle(&self, members: &[&Testimony], own: Option<&Document>) -> Document {
        let others = members.iter().map(|member| &member.actual).chain(own);
        let paths: IndexSet<_> =
            [&self.values].into_iter().chain(others).flat_map(|one| one.0.keys()).collect();
        let choose = |path: &Path| {
            let drafted = self.values.0.get(path);
            let held = own.map(|own| own.0.get(path));
            match self.say(path) {
                Say::Inventory => drafted,
                Say::Host => held.unwrap_or(drafted),
                Say::Members => elect(path, drafted, held, members),
            }
            .cloned()
        };
        Document(paths.into_iter().filter_map(|path| Some((path.clone(), choose(path)?))).collect())
    }
}

fn elect<'a>(
    path: &Path,
    default: Option<&'a Value>,
    held: Option<Option<&'a Value>>,
    members: &[&'a Testimony],
) -> Option<&'a Value> {
    // What the inventory asks of one member says nothing about another.
    let voters = members.iter().filter(|member| member.draft.say(path) == Say::Members);
    // A worker outweighs the control plane, which outweighs the default.
    let weighed = |member: &&'a Testimony| {
        (member.actual.0.get(path), if member.control_plane { 2 } else { 4 })
    };
    let votes: Vec<_> = voters.map(weighed).chain([(default, 1)]).collect();
    let support =
        |value| votes.iter().filter(|vote| same(vote.0, value)).map(|vote| vote.1).sum::<u32>();
    match held {
        Some(held) if votes.len() == 1 || support(held) > 0 => held,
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
        draft.set_own("address", "mine", &[]);
        draft
    }

    fn member(inventory: Value, actual: Value) -> Testimony {
        Testimony { control_plane: false, draft: draft(inventory), actual: Document::of(actual) }
    }

    fn settled(inventory: Value, members: &[&Testimony], own: Option<Value>) -> Value {
        draft(inventory).settle(members, own.map(Document::of).as_ref()).to_value()
    }

    #[test]
    fn a_new_worker_follows_the_inventory_then_most_members_then_the_default() {
        let usual = member(json!({}), json!({"pods": 200, "address": "theirs", "extra": true}));
        let odd = member(json!({}), json!({"pods": 5}));
        let special = member(json!({"pods": 9}), json!({"pods": 9}));
        let followed = json!({"pods": 200, "address": "mine", "extra": true});
        assert_eq!(settled(json!({}), &[&odd, &usual, &usual], None), followed);
        assert_eq!(settled(json!({"pods": 110}), &[&usual], None)["pods"], 110);
        assert_eq!(settled(json!({}), &[&special], None)["pods"], 110);
    }

    #[test]
    fn a_joined_node_keeps_what_the_default_or_another_member_bears_out() {
        let usual = member(json!({}), json!({"pods": 200}));
        let pods = |inventory, members: &[&Testimony], own: u32| {
            let settled = settled(inventory, members, Some(json!({"pods": own, "address": "old"})));
            assert_eq!(settled["address"], "old");
            settled["pods"].clone()
        };
        assert_eq!(pods(json!({}), &[&usual], 110), 110);
        assert_eq!(pods(json!({}), &[&usual], 200), 200);
        assert_eq!(pods(json!({}), &[&usual], 7), 200);
        assert_eq!(pods(json!({}), &[], 7), 7);
        assert_eq!(pods(json!({"pods": 110}), &[&usual], 200), 110);
    }
}
