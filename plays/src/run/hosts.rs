//! The state of each host of a batch.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::rc::Rc;

use indexmap::IndexSet;

use super::handlers::HandlerQueue;

/// Counts the changes of a batch's [`Flag`]s, so that nobody has to look at every host to learn
/// that there was none.
pub(super) type ChangeCount = Rc<Cell<u64>>;

pub(super) struct Flag {
    value: Cell<bool>,
    changes: ChangeCount,
}

impl Flag {
    pub fn get(&self) -> bool {
        self.value.get()
    }

    pub fn set(&self, value: bool) {
        if self.value.replace(value) != value {
            self.changes.update(|count| count + 1);
        }
    }

    /// Returns the value, and clears it.
    pub fn take(&self) -> bool {
        let value = self.get();
        self.set(false);
        value
    }
}

pub(super) struct Host {
    pub name: String,
    /// The host skips everything up to the next `rescue` or `always`.
    pub is_failing: Flag,
    /// Another host failed a `run_once` task. In Ansible the nearest `rescue` is then for that host
    /// alone.
    pub misses_rescue: Cell<bool>,
    /// How many `always` sections the host has entered while failing. Its failure applies again
    /// after them.
    pub deferred_failures: Cell<u32>,
    /// Another host failed under `any_errors_fatal`. In Ansible this one then counts as failed even
    /// after a `rescue`.
    pub is_counted_failed: Flag,
    pub is_unreachable: Flag,
    pub has_ended: Flag,
    /// The key of the role that the host is leaving because of `end_role`.
    pub leaving_role: RefCell<Option<String>>,
    pub roles_begun: RefCell<HashSet<String>>,
    pub roles_done: RefCell<HashSet<String>>,
    /// What has been notified since the last flush.
    pub notified: RefCell<IndexSet<String>>,
    pub queued_handlers: RefCell<HandlerQueue>,
}

impl Host {
    pub fn new(name: &str, changes: &ChangeCount) -> Self {
        let flag = || Flag { value: false.into(), changes: changes.clone() };
        Self {
            name: name.to_owned(),
            is_failing: flag(),
            misses_rescue: Cell::default(),
            deferred_failures: Cell::default(),
            is_counted_failed: flag(),
            is_unreachable: flag(),
            has_ended: flag(),
            leaving_role: RefCell::default(),
            roles_begun: RefCell::default(),
            roles_done: RefCell::default(),
            notified: RefCell::default(),
            queued_handlers: RefCell::default(),
        }
    }

    /// Whether the host runs the next task.
    pub fn is_active(&self) -> bool {
        !self.is_failing.get()
            && !self.is_unreachable.get()
            && !self.has_ended.get()
            && self.leaving_role.borrow().is_none()
    }

    pub fn has_failed(&self) -> bool {
        self.is_failing.get() || self.deferred_failures.get() > 0
    }

    pub fn is_out(&self) -> bool {
        self.has_failed()
            || self.is_counted_failed.get()
            || self.is_unreachable.get()
            || self.has_ended.get()
    }
}

pub(super) fn active<'h>(hosts: &[&'h Host]) -> Vec<&'h Host> {
    filter_hosts(hosts, Host::is_active)
}

pub(super) fn filter_hosts<'h>(
    hosts: &[&'h Host],
    predicate: impl Fn(&Host) -> bool,
) -> Vec<&'h Host> {
    hosts.iter().copied().filter(|host| predicate(host)).collect()
}
