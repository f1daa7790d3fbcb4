//! The result of a task, or of one item of its loop, on one host.

use std::time::Duration;

use muster_events::{Diff, PlayResult, Status, TaskResult};
use muster_inventory::VarsUpdate;
use muster_modules::{Effect, Reply};
use muster_values::{Map, Value, map};

use super::reports::mask_by_name;
use crate::model::Task;

/// What newer releases put in a failed result's `exception`, unless tracebacks are turned on.
pub(super) const NO_TRACEBACK: &str = "(traceback unavailable)";

/// An include that a host has reached.
#[derive(PartialEq)]
pub(super) struct Inclusion {
    pub arguments: Map,
    /// The variables of the loop that the include is in.
    pub item: Map,
}

#[derive(Default)]
pub(super) struct Outcome {
    /// What `register` keeps.
    pub values: Map,
    /// The variables that a dictionary in `register` sets.
    pub registered: Map,
    pub diffs: Vec<Diff>,
    /// Each effect with the host that it applies to, or `None` for the task's own host.
    pub effects: Vec<(Option<String>, Effect)>,
    pub notifications: Vec<String>,
    pub inclusions: Vec<Inclusion>,
    pub show: bool,
    pub is_secret: bool,
    /// The task's failure, or its host's being unreachable, is ignored.
    pub is_ignored: bool,
    /// The task's retries ran out, so `failed` is true, but `failed_when` says that it has not
    /// failed.
    pub is_failure_overridden: bool,
    pub delegate: Option<String>,
    pub delegate_address: Option<String>,
    pub looped: bool,
    pub shown_arguments: Option<Map>,
}

impl From<Reply> for Outcome {
    fn from(reply: Reply) -> Self {
        let effects = reply.effects.into_iter().map(|effect| (None, effect)).collect();
        Self {
            values: reply.values,
            diffs: reply.diffs,
            effects,
            show: reply.show,
            is_secret: reply.is_secret,
            shown_arguments: reply.shown_arguments,
            ..Self::default()
        }
    }
}

impl Outcome {
    pub fn failed(error: &anyhow::Error) -> Self {
        Reply::failed(Value::from(format!("{error:#}")).into_unsafe()).into()
    }

    pub fn is(&self, name: &str) -> bool {
        self.values.get(name).is_some_and(Value::is_true)
    }

    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.values.insert(name.into(), value.into());
    }

    pub fn has_failed(&self) -> bool {
        self.is("failed") && !self.is_failure_overridden
    }

    pub fn is_failed_or_unreachable(&self) -> bool {
        self.has_failed() || self.is("unreachable")
    }

    pub fn status(&self) -> Status {
        let statuses = [
            (self.has_failed(), Status::Failed),
            (self.is("unreachable"), Status::Unreachable),
            (self.is("skipped"), Status::Skipped),
            (self.is("changed"), Status::Changed),
        ];
        let status =
            statuses.into_iter().find(|(holds, _)| *holds).map_or(Status::Ok, |(_, status)| status);
        if self.is_failed_or_unreachable() && self.is_ignored { Status::Ignored } else { status }
    }

    /// Frees a result that nothing will read, such as a command's output.
    pub fn keep_only_status(&mut self) {
        let status = ["changed", "failed", "skipped", "unreachable"].into_iter();
        let kept = status.filter_map(|name| Some((name.into(), self.values.get(name)?.clone())));
        self.values = kept.collect();
    }

    /// The variable updates that the same task's conditions and later items see.
    pub fn variable_updates(&self, register: Option<&Value>) -> Vec<VarsUpdate> {
        let updates = self.effects.iter().filter_map(|effect| match effect {
            (None, Effect::SetVariables(update)) => Some(update.clone()),
            _ => None,
        });
        updates
            .chain(register.map(|name| VarsUpdate::Set(map! { name => self.values.clone() })))
            .collect()
    }

    fn shown_values(&self) -> Map {
        let is_shown = |name: &Value, value: &Value| match name.as_str() {
            Some("diff") => self.show,
            Some("exception") => value.as_str() != Some(NO_TRACEBACK),
            _ => true,
        };
        let kept = self.values.iter().filter(|(name, value)| is_shown(name, value));
        let mut shown: Map =
            kept.map(|(name, value)| (name.clone(), without_diffs(value))).collect();
        if let Some(arguments) = &self.shown_arguments {
            let masked = mask_by_name(&Value::Null, &arguments.clone().into());
            shown.insert("invocation".into(), map! { "module_args" => masked }.into());
        }
        shown
    }

    /// The outcome as an event's result. The values of a task that succeeded are left out unless
    /// `with_all_values` is set.
    pub fn report(
        &self,
        task: &Task,
        name: &str,
        host: &str,
        took: Duration,
        with_all_values: bool,
    ) -> TaskResult {
        let censored = || {
            map! {
                "censored" => "the output has been hidden due to the fact that 'no_log: true' \
                               was specified for this result",
                "changed" => self.is("changed"),
            }
        };
        let values = (with_all_values || self.show || self.is_failed_or_unreachable())
            .then(|| if self.is_secret { censored() } else { self.shown_values() });
        let message = values
            .as_ref()
            .and_then(|values| values.get("msg").or(values.get("censored")))
            .filter(|_| self.is_failed_or_unreachable());
        let has_excerpt =
            self.is_failed_or_unreachable() && !self.is("unreachable") && task.origin.line > 0;
        let play = PlayResult {
            module: task.module.clone(),
            result: values
                .as_ref()
                .and_then(|values| serde_json::to_value(Value::from(values.clone())).ok())
                .unwrap_or_default(),
            show: self.show && !self.is_secret,
            changed: self.is("changed"),
            looped: self.looped,
            delegate: self.delegate.clone(),
            delegate_address: self.delegate_address.clone(),
            unreachable: self.is("unreachable"),
            censored: self.is_secret,
            finished_job: self.finished_job(task),
            notified: match self.status() {
                Status::Changed if !self.is_secret => self.notifications.clone(),
                _ => Vec::new(),
            },
            excerpt: has_excerpt.then(|| {
                if self.is_secret {
                    format!("  --> {}", task.origin)
                } else {
                    task.origin.excerpt()
                }
            }),
            ..PlayResult::default()
        };
        TaskResult {
            host: host.into(),
            task: name.into(),
            status: self.status(),
            messages: message.map(ToString::to_string).into_iter().collect(),
            diffs: if self.is_secret { Vec::new() } else { self.diffs.clone() },
            duration_ms: took.as_millis() as u64,
            play: Some(play.into()),
        }
    }
}

/// Removes the `diff` from each task's result in `value`, because it may hold the text of a private
/// file.
pub(super) fn without_diffs(value: &Value) -> Value {
    match value {
        Value::List(items) => items.iter().map(without_diffs).collect(),
        Value::Map(entries) => {
            let is_result = entries.contains_key("changed");
            let kept =
                entries.iter().filter(|(name, _)| !is_result || name.as_str() != Some("diff"));
            kept.map(|(name, value)| (name.clone(), without_diffs(value))).collect::<Map>().into()
        }
        other => other.clone(),
    }
}
