//! The result of a module.

use std::fmt::{self, Debug, Display};

use muster_events::Diff;
use muster_inventory::{Map, Value, VarsUpdate, map};
use muster_tasks::Unreachable;

/// Ansible's `max_diff_size`.
pub(crate) const MAX_DIFF_SIZE: usize = 104_448;

/// The placeholder that a diff has for content that it cannot show.
pub(crate) const NOT_SHOWN: &str = "(too large to show, or not text)\n";

#[derive(Clone, Default)]
pub struct Reply {
    /// The values that `register` stores.
    pub values: Map,
    pub diffs: Vec<Diff>,
    pub effects: Vec<Effect>,
    /// Whether the result is meant to be shown to the operator, as `debug`'s is.
    pub show: bool,
    /// Whether the result must never be shown, as if the task had `no_log`.
    pub is_secret: bool,
    /// The arguments that `-vvv` shows with the result. `register` does not store them.
    pub shown_arguments: Option<Map>,
}

/// A change that a task asks the run to make to its variables, inventory or statistics.
#[derive(Clone)]
pub enum Effect {
    SetVariables(VarsUpdate),
    ChangeInventory(InventoryChange),
    Stats { data: Map, per_host: bool, aggregate: bool },
}

#[derive(Clone)]
pub enum InventoryChange {
    AddHost { name: String, groups: Vec<String>, vars: Map },
    AddToGroup { host: String, group: String, parents: Vec<String> },
}

impl Reply {
    pub fn new(changed: bool) -> Self {
        Self { values: map! { "changed" => changed }, ..Self::default() }
    }

    pub fn failed(message: impl Into<Value>) -> Self {
        Self::new(false).with("failed", true).with("msg", message)
    }

    /// Turns an error into a failed reply, unless the error is that the host is unreachable.
    pub(crate) fn from_outcome(outcome: anyhow::Result<Self>) -> Result<Self, Unreachable> {
        outcome.or_else(|error| {
            match error.downcast::<Unreachable>().map_err(anyhow::Error::downcast::<Failure>) {
                Ok(unreachable) => Err(unreachable),
                Err(Ok(Failure(reply))) => Ok(reply),
                Err(Err(error)) => Ok(Self::failed(format!("{error:#}"))),
            }
        })
    }

    pub(crate) fn skipped(message: impl Into<Value>) -> Self {
        Self::new(false).with("skipped", true).with("msg", message)
    }

    pub(crate) fn without_check_mode(module: &str) -> Self {
        Self::skipped(format!("remote module ({module}) does not support check mode"))
    }

    /// A reply that sets facts which came from a host. `facts` has them under their `ansible_`
    /// names.
    pub(crate) fn from_facts(facts: Map) -> Self {
        let facts = Value::from(facts).into_unsafe();
        let update = VarsUpdate::Facts(facts.as_map().cloned().unwrap_or_default());
        Self::new(false).with("ansible_facts", facts).with_effect(Effect::SetVariables(update))
    }

    #[must_use]
    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.set(name, value);
        self
    }

    #[must_use]
    pub fn with_all(mut self, values: Map) -> Self {
        self.values.extend(values);
        self
    }

    pub(crate) fn with_effect(mut self, effect: Effect) -> Self {
        self.effects.push(effect);
        self
    }

    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.values.insert(name.into(), value.into());
    }

    pub fn is(&self, name: &str) -> bool {
        self.values.get(name).is_some_and(Value::is_true)
    }

    pub(crate) fn changed_if(&mut self, changed: bool) {
        self.set("changed", changed || self.is("changed"));
    }

    /// Adds the `changed` flag and the diffs of an intermediate step to this reply.
    pub(crate) fn merge_changes(&mut self, step: Self) {
        self.changed_if(step.is("changed"));
        self.diffs.extend(step.diffs);
    }

    /// Adds a diff and marks it private, because it is not known who may read the content.
    pub(crate) fn add_diff(&mut self, path: &str, before: &str, after: &str) {
        self.add_file_diff(path, Some(before), after, true);
    }

    /// Adds an account of the change that is shown as it is, such as a list of packages.
    pub(crate) fn add_prepared_diff(&mut self, name: &str, text: &str, is_private: bool) {
        self.diffs.push(Diff { is_prepared: true, ..diff_of(name, None, text, is_private) });
    }

    pub(crate) fn add_file_diff(
        &mut self,
        path: &str,
        before: Option<&str>,
        after: &str,
        is_private: bool,
    ) {
        self.diffs.push(diff_of(path, before, after, is_private));
    }

    /// Adds a diff of keys and values, for a change that is not an edit of text.
    pub(crate) fn add_state_diff(&mut self, name: &str, before: Map, after: Map) {
        let text = |state: Map| {
            state.iter().map(|(key, value)| format!("{key}: {value}\n")).collect::<String>()
        };
        self.add_file_diff(name, Some(&text(before)), &text(after), false);
    }

    /// Copies the diffs into the `diff` value for `register`, unless the module has set that value
    /// itself.
    pub(crate) fn register_diffs(&mut self) {
        let to_map = |diff: &Diff| match &diff.before {
            Some(before) => map! {
                "before" => before,
                "after" => &diff.after,
                "before_header" => &diff.path,
                "after_header" => &diff.path,
            },
            None => map! { "prepared" => &diff.after },
        };
        let value = match self.diffs.as_slice() {
            [] => return,
            [only] => to_map(only).into(),
            several => several.iter().map(to_map).collect(),
        };
        self.values.entry("diff".into()).or_insert(value);
    }

    /// Wraps this reply in an error, so that returning the error makes it the module's result.
    pub(crate) fn into_error(self) -> anyhow::Error {
        Failure(self).into()
    }
}

fn diff_of(path: &str, before: Option<&str>, after: &str, is_private: bool) -> Diff {
    let shown = |text: &str| match text.len() {
        length if length > MAX_DIFF_SIZE || text.contains('\0') => NOT_SHOWN.to_owned(),
        _ => text.to_owned(),
    };
    Diff {
        path: path.into(),
        before: before.map(shown),
        after: shown(after),
        after_name: None,
        is_private,
        is_prepared: false,
    }
}

/// An error that carries a whole reply, and not only a message.
struct Failure(Reply);

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self.0.values.get("msg").unwrap_or(&Value::Null), f)
    }
}

impl Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl std::error::Error for Failure {}
