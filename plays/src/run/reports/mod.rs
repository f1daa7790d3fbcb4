//! The events that tell of a run's playbooks, plays and steps, with all that Ansible's callbacks
//! print about them.

mod meta;
mod ordered;

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use muster_events::{Kind, PlayDetails, Retry, StepDetails};
use muster_inventory::HostVars;
use muster_values::secrets::{MASK, is_secret_name, mask_assignments};
use muster_values::text::has_tags;
use muster_values::{Map, Value};

pub(super) use self::ordered::OrderedReports;
use super::attempt::Attempt;
use super::batch::Batch;
use super::hosts::Host;
use super::outcome::Outcome;
use super::{PlaySettings, Session};
use crate::model::{Action, Play, Playbook, Task};
use crate::read::Reader;

/// Returns a number that no other task has.
pub(crate) fn new_task_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl Session<'_> {
    /// Reports the start of a playbook, and first the end of the one before it.
    pub fn report_playbook(&self, index: usize, playbook: &Playbook) {
        if index > 0 {
            self.stats.borrow().emit(self.run);
            self.run.emit(Kind::PlaybookFinished { recap: self.run.recap() });
        }
        let plays = playbook.plays.len();
        self.run.emit(Kind::PlaybookStarted { playbook: playbook.name.clone(), plays });
    }

    pub fn report_play(&self, play: &Play, settings: &PlaySettings, hosts: Vec<String>) {
        let check_mode = play.scope.written("check_mode").and_then(Value::as_flag);
        let details = PlayDetails {
            place: play.origin.to_string(),
            check: check_mode.unwrap_or(self.options.check),
        };
        self.run.emit(Kind::PlayStarted { play: settings.name.clone(), hosts, details });
    }
}

impl Batch<'_> {
    /// `vars` are those of the first host that runs the task.
    pub fn report_step(&self, task: &Task, name: &str, vars: &HostVars) {
        let options = self.session.options;
        let check_mode = task.scope.get("check_mode", vars).ok().flatten();
        let shows_arguments = options.reports_arguments && !self.may_be_secret(task);
        let details = StepDetails {
            id: task.id,
            module: task.module.clone(),
            check: check_mode.unwrap_or(options.check),
            host: self.settings.is_free().then(|| vars.name().to_owned()),
            tags: task.scope.tags.clone(),
            role_path: task.scope.role().map(|role| role.path.display().to_string()),
            arguments: shows_arguments.then(|| describe_arguments(&task.arguments)),
        };
        self.session.run.emit(Kind::StepStarted {
            task: name.to_owned(),
            handler: task.scope.is_handler,
            place: task.origin.to_string(),
            details,
        });
    }

    /// A template in `no_log` counts as true, since it may be so for some host or item.
    fn may_be_secret(&self, task: &Task) -> bool {
        let no_log = match task.scope.written("no_log") {
            Some(written) => written.as_flag() != Some(false),
            None => !matches!(self.session.switch("no_log"), Ok(None | Some(false))),
        };
        no_log || task.origin.source.encrypted
    }

    /// Reports that `hosts` include the file or role that `task` calls `name`.
    pub fn report_include(&self, task: &Task, name: &str, hosts: &[&Host], item: Option<String>) {
        let session = self.session;
        let variables = session.variables();
        let path = match &task.action {
            Action::Include { is_role: false, outer } => {
                let reader =
                    Reader::new(&variables, session.options, &self.play.vars, &self.handlers);
                reader.find_tasks(name.trim(), outer).ok()
            }
            _ => None,
        };
        session.run.emit(Kind::Included {
            included: path.map_or_else(|| name.to_owned(), |path| path.display().to_string()),
            hosts: hosts.iter().map(|host| host.name.clone()).collect(),
            item,
        });
    }

    /// Reports the handlers that the next flush will run on `hosts`.
    pub fn report_notified(&self, hosts: &[&Host]) {
        if self.session.options.verbosity < 2 {
            return;
        }
        for host in hosts {
            let notifications = host.notified.borrow();
            let handlers: Vec<_> =
                notifications.iter().flat_map(|name| self.handlers_for(name)).collect();
            let mut seen = HashSet::new();
            for handler in handlers.iter().filter(|handler| seen.insert(Arc::as_ptr(handler))) {
                let name = handler.in_role(handler.name.as_ref().unwrap_or(&handler.module));
                let host = host.name.clone();
                self.session.run.emit(Kind::HandlerNotified { host, handler: name });
            }
        }
    }
}

impl Attempt<'_> {
    pub fn report_retry(&self, vars: &HostVars, delegate: Option<&str>, retries_left: i64) {
        let announced = &self.shared.name;
        let name = match &self.task.name {
            // A name that could not be rendered before may need the item, unless `no_log` hides that.
            Some(name) if has_tags(announced) && !self.is_secret(vars) => {
                vars.render(&name.into()).map_or_else(|_| name.clone(), |name| name.to_string())
            }
            Some(_) => announced.strip_prefix(&self.task.in_role("")).unwrap_or(announced).into(),
            None => announced.clone(),
        };
        let retry = Retry {
            host: self.host.into(),
            task: name,
            retries_left,
            delegate: delegate.map(str::to_owned),
            delegate_address: self.address_of(delegate),
        };
        let reason = format!("{announced} to succeed ({retries_left} retries left)");
        self.shared.reports.emit(self.position, Kind::TaskRetried(retry));
        self.shared.reports.emit(self.position, Kind::Waiting { host: self.host.into(), reason });
    }

    /// The `ansible_host` of the task's delegate.
    pub fn address_of(&self, delegate: Option<&str>) -> Option<String> {
        let vars = self.shared.vars_of(delegate?).ok()?;
        vars.get("ansible_host").ok().flatten()
    }
}

impl Outcome {
    /// The id of the `async` job that the task waited for.
    pub fn finished_job(&self, task: &Task) -> Option<String> {
        let id = self.values.get("ansible_job_id").filter(|_| !self.is_secret)?;
        let has_waited = self.is("finished") || self.is("failed");
        (has_waited && task.scope.written("async").is_some()).then(|| id.to_string())
    }
}

/// A task's arguments as they were written, as `name=value, name=value`.
///
/// A module makes its secrets known only when it runs, so here they are told by their names.
fn describe_arguments(arguments: &Map) -> String {
    let describe = |(name, value): (&Value, &Value)| {
        let mut text = mask_by_name(name, value).to_string();
        mask_assignments(&mut text);
        format!("{name}={text}")
    };
    Vec::from_iter(arguments.iter().map(describe)).join(", ")
}

pub(super) fn mask_by_name(name: &Value, value: &Value) -> Value {
    match value {
        Value::Map(entries) => {
            let masked = entries.iter().map(|(key, value)| (key.clone(), mask_by_name(key, value)));
            masked.collect::<Map>().into()
        }
        Value::List(items) => items.iter().map(|item| mask_by_name(name, item)).collect(),
        _ if name.as_str().is_some_and(is_secret_name) => MASK.into(),
        _ => value.clone(),
    }
}
