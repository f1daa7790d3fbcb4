//! Where each host of a batch stands.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::rc::Rc;

use indexmap::IndexSet;

use crate::model::Task;

#[derive(Default)]
pub(super) struct Host {
    pub name: String,
    /// It skips everything up to the next `rescue` or `always`.
    pub is_failing: Cell<bool>,
    /// Another host failed a `run_once` task. In Ansible the nearest `rescue` is then for that host alone.
    pub misses_rescue: Cell<bool>,
    /// How many `always` sections it is in on its way out.
    pub failures_held: Cell<u32>,
    /// Another host failed under `any_errors_fatal`. In Ansible this one then counts as failed even after a `rescue`.
    pub is_counted_failed: Cell<bool>,
    pub is_unreachable: Cell<bool>,
    pub has_ended: Cell<bool>,
    /// The key of the role that `end_role` is taking it out of.
    pub leaving_role: RefCell<Option<String>>,
    pub roles_begun: RefCell<HashSet<String>>,
    pub roles_done: RefCell<HashSet<String>>,
    /// What has been notified since the last flush.
    pub notified: RefCell<IndexSet<String>>,
    /// The handlers that are to run, each with the notification that called for it.
    pub due: RefCell<Vec<(Rc<Task>, String)>>,
}

impl Host {
    /// Whether it runs the next task.
    pub fn is_active(&self) -> bool {
        !self.is_failing.get()
            && !self.is_unreachable.get()
            && !self.has_ended.get()
            && self.leaving_role.borrow().is_none()
    }

    pub fn has_failed(&self) -> bool {
        self.is_failing.get() || self.failures_held.get() > 0
    }

    pub fn is_out(&self) -> bool {
        self.has_failed()
            || self.is_counted_failed.get()
            || self.is_unreachable.get()
            || self.has_ended.get()
    }
}

pub(super) fn active<'h>(hosts: &[&'h Host]) -> Vec<&'h Host> {
    those(hosts, Host::is_active)
}

pub(super) fn those<'h>(hosts: &[&'h Host], fits: impl Fn(&Host) -> bool) -> Vec<&'h Host> {
    hosts.iter().copied().filter(|host| fits(host)).collect()
}
