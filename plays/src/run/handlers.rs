//! Notifying handlers, and running those that are due.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use anyhow::{Result, ensure};
use muster_inventory::{Value, did_you_mean, has_tags};

use super::batch::{Batch, Context};
use super::hosts::{Host, active, those};
use crate::model::{Step, Task};

impl Batch<'_> {
    /// `None` if it has none, or one that needs a host's variables.
    fn name_of(&self, handler: &Task) -> Option<String> {
        let name = handler.name.as_ref()?;
        if !has_tags(name) {
            return Some(name.clone());
        }
        let vars = self
            .play
            .vars
            .without_host(&handler.scope, &self.session.variables().no_host())
            .ok()?;
        vars.render(&name.into()).ok().map(|name| name.to_string())
    }

    /// The handler of that name, and all that listen to it. A later file's hides an earlier one's.
    fn handlers_for(&self, notification: &str) -> Vec<Rc<Task>> {
        let handlers = self.handlers.borrow();
        let all = || handlers.0.iter().rev().flat_map(|(_, group)| group);
        let is_named = |handler: &&Rc<Task>| {
            let in_role = |name: &str| {
                handler
                    .scope
                    .role()
                    .is_some_and(|role| format!("{} : {name}", role.short_name()) == notification)
            };
            self.name_of(handler).is_some_and(|name| {
                name == notification || handler.in_role(&name) == notification || in_role(&name)
            })
        };
        let mut seen = HashSet::new();
        let listens = |handler: &&Rc<Task>| {
            handler.scope.conditions("listen").contains(&Value::from(notification))
        };
        all()
            .find(is_named)
            .into_iter()
            .chain(
                all()
                    .filter(listens)
                    .filter(|handler| handler.name.as_ref().is_none_or(|name| seen.insert(name))),
            )
            .cloned()
            .collect()
    }

    pub fn notify(&self, task: &Task, notified: &[(&Host, &str)], context: Context) -> Result<()> {
        let (mut known, mut owed) = (HashMap::new(), Vec::new());
        for (host, name) in notified {
            let handlers = known.entry(*name).or_insert_with(|| self.handlers_for(name));
            if handlers.is_empty() {
                let names: Vec<_> = self
                    .handlers
                    .borrow()
                    .0
                    .iter()
                    .flat_map(|(_, group)| group)
                    .filter_map(|handler| handler.name.clone())
                    .collect();
                let message = format!(
                    "The requested handler '{name}' was not found{}",
                    did_you_mean(name, names)
                );
                ensure!(
                    self.session.switch("error_on_missing_handler")? == Some(false),
                    "{message}\n{}",
                    task.origin.excerpt()
                );
                self.session.run.warn(message);
                continue;
            }
            if context.is_flushing {
                host.due
                    .borrow_mut()
                    .extend(handlers.iter().map(|handler| (handler.clone(), (*name).to_owned())));
            } else {
                host.notified.borrow_mut().insert((*name).to_owned());
            }
            owed.push((host.name.clone(), (*name).to_owned()));
        }
        self.ledger.record(&owed, true);
        Ok(())
    }

    pub async fn flush(&self, hosts: &[&Host], context: Context) -> Result<()> {
        let (hosts, mut known) = (active(hosts), HashMap::new());
        for host in &hosts {
            for name in host.notified.take() {
                let handlers =
                    known.entry(name.clone()).or_insert_with(|| self.handlers_for(&name));
                host.due
                    .borrow_mut()
                    .extend(handlers.iter().map(|handler| (handler.clone(), name.clone())));
            }
        }
        let in_order: Vec<_> =
            self.handlers.borrow().0.iter().flat_map(|(_, group)| group.clone()).collect();
        for handler in in_order {
            let due = those(&active(&hosts), |host| {
                host.due.borrow().iter().any(|(own, _)| Rc::ptr_eq(own, &handler))
            });
            let taken = |host: &&Host| {
                host.due
                    .borrow_mut()
                    .extract_if(.., |(own, _)| Rc::ptr_eq(own, &handler))
                    .map(|(_, name)| name)
                    .collect::<Vec<_>>()
            };
            let names: Vec<_> = due.iter().map(taken).collect();
            self.steps(
                &[Step::Task(handler.clone())],
                &due,
                Context { is_flushing: true, ..context },
                &Cell::new(false),
            )
            .await?;
            let mut paid = Vec::new();
            for (host, names) in due
                .iter()
                .zip(names)
                .filter(|(host, _)| !host.is_failing.get() && !host.is_unreachable.get())
            {
                let is_done = |name: &String| host.due.borrow().iter().all(|(_, own)| own != name);
                paid.extend(
                    names.into_iter().filter(is_done).map(|name| (host.name.clone(), name)),
                );
            }
            self.ledger.record(&paid, false);
        }
        Ok(())
    }

    /// What a play left out on purpose, by ending early, is not owed.
    pub fn forgive(&self, hosts: &[&Host]) {
        let names = |host: &Host| {
            host.notified
                .take()
                .into_iter()
                .chain(host.due.take().into_iter().map(|(_, name)| name))
        };
        let left: Vec<_> = hosts
            .iter()
            .flat_map(|host| names(host).map(|name| (host.name.clone(), name)))
            .collect();
        self.ledger.record(&left, false);
    }
}
