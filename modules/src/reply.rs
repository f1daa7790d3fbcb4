//! What a module answers.

use std::fmt::{self, Debug, Display};

use muster_events::Diff;
use muster_inventory::{Lesson, Map, Value, map};
use muster_tasks::Unreachable;

/// Ansible's `max_diff_size`.
pub(crate) const LARGEST_DIFF: usize = 104_448;

/// What a diff has in place of content that it cannot show.
pub(crate) const NOT_SHOWN: &str = "(too large to show, or not text)\n";

#[derive(Clone, Default)]
pub struct Reply {
    /// What `register` keeps.
    pub values: Map,
    pub diffs: Vec<Diff>,
    pub effects: Vec<Effect>,
    /// It is there to be read, as `debug`'s is.
    pub show: bool,
    /// It is never shown, as if the task had `no_log`.
    pub is_secret: bool,
}

/// What a task asks of the run.
#[derive(Clone)]
pub enum Effect {
    Learn(Lesson),
    Change(InventoryChange),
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

    /// Any fault but the loss of the host is a failed reply.
    pub(crate) fn of_outcome(outcome: anyhow::Result<Self>) -> Result<Self, Unreachable> {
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

    /// Facts that a host gave, under their `ansible_` names.
    pub(crate) fn of_facts(facts: Map) -> Self {
        let facts = Value::from(facts).into_unsafe();
        let lesson = Lesson::Facts(facts.as_map().cloned().unwrap_or_default());
        Self::new(false).with("ansible_facts", facts).causing(Effect::Learn(lesson))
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

    pub(crate) fn causing(mut self, effect: Effect) -> Self {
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

    /// Takes in the changes of a step on the way.
    pub(crate) fn absorb(&mut self, step: Self) {
        self.changed_if(step.is("changed"));
        self.diffs.extend(step.diffs);
    }

    /// For content whose readers are not known, and which therefore counts as private.
    pub(crate) fn add_diff(&mut self, path: &str, before: Option<&str>, after: &str) {
        self.add_file_diff(path, before, after, true);
    }

    /// For a list of changes that holds no file's content.
    pub(crate) fn add_summary_diff(&mut self, name: &str, summary: &str) {
        self.add_file_diff(name, None, summary, false);
    }

    pub(crate) fn add_file_diff(
        &mut self,
        path: &str,
        before: Option<&str>,
        after: &str,
        is_private: bool,
    ) {
        let shown = |text: &str| match text.len() {
            length if length > LARGEST_DIFF || text.contains('\0') => NOT_SHOWN.to_owned(),
            _ => text.to_owned(),
        };
        self.diffs.push(Diff {
            path: path.into(),
            before: before.map(shown),
            after: shown(after),
            after_name: None,
            is_private,
        });
    }

    /// For a change that is not one of text.
    pub(crate) fn add_state_diff(&mut self, name: &str, before: Map, after: Map) {
        let text = |state: Map| {
            state.iter().map(|(key, value)| format!("{key}: {value}\n")).collect::<String>()
        };
        self.add_file_diff(name, Some(&text(before)), &text(after), false);
    }

    /// Lets `register` keep the diffs, unless the module has given them a shape of its own.
    pub(crate) fn register_diffs(&mut self) {
        let shape = |diff: &Diff| match &diff.before {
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
            [only] => shape(only).into(),
            several => several.iter().map(shape).collect(),
        };
        self.values.entry("diff".into()).or_insert(value);
    }

    /// Ends the module with this as its failure.
    pub(crate) fn into_error(self) -> anyhow::Error {
        Failure(self).into()
    }
}

/// A failure that has more to tell than a message.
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
