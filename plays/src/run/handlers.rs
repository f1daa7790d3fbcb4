//! Notifying handlers, and running those that have been notified.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Result, ensure};
use muster_values::did_you_mean;

use super::batch::{Batch, Context};
use super::hosts::{Host, active, filter_hosts};
use crate::model::{Step, Task};

impl Batch<'_> {
    /// Renders a handler's name. Returns `None` if that needs a host's variables.
    fn render_name(&self, handler: &Task) -> Option<String> {
        let no_host = self.session.variables().no_host();
        let vars = self.play.vars.without_host(&handler.scope, &no_host).ok()?;
        let written = handler.name.as_ref()?;
        let rendered = vars.render(&written.into()).inspect_err(|error| {
            if handler.scope.conditions("listen").is_empty() {
                self.session.run.warn(format!(
                    "Handler '{written}' is unusable: its name is rendered without a host's \
                     variables, and it listens to no topic ({error:#})"
                ));
            }
        });
        rendered.ok().map(|name| name.to_string())
    }

    pub fn handlers_for(&self, notification: &str) -> Vec<Arc<Task>> {
        self.handlers.borrow().notified_by(notification, |handler| self.render_name(handler))
    }

    pub fn notify(&self, task: &Task, notified: &[(&Host, &str)], context: Context) -> Result<()> {
        let mut known = HashMap::new();
        let mut pending = Vec::new();
        for (host, name) in notified {
            let handlers = known.entry(*name).or_insert_with(|| self.handlers_for(name));
            if handlers.is_empty() {
                let names: Vec<_> = self
                    .handlers
                    .borrow()
                    .all()
                    .filter_map(|handler| handler.name.clone())
                    .collect();
                let message = format!(
                    "The requested handler '{name}' was not found in either the main handlers list \
                     nor in the listening handlers list{}",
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
                host.queued_handlers.borrow_mut().add(handlers, name);
            } else {
                host.notified.borrow_mut().insert((*name).to_owned());
            }
            pending.push((host.name.clone(), (*name).to_owned()));
        }
        self.pending_handlers.record(&pending, true);
        Ok(())
    }

    pub async fn flush<'h>(&self, hosts: &[&'h Host], context: Context) -> Result<()> {
        let hosts = active(hosts);
        let mut known = HashMap::new();
        for host in &hosts {
            for name in host.notified.take() {
                let handlers =
                    known.entry(name.clone()).or_insert_with(|| self.handlers_for(&name));
                host.queued_handlers.borrow_mut().add(handlers, &name);
            }
        }
        let hosts = filter_hosts(&hosts, |host| !host.queued_handlers.borrow().is_empty());
        if hosts.is_empty() {
            return Ok(());
        }
        let in_order: Vec<_> = self.handlers.borrow().all().cloned().collect();
        for handler in in_order {
            let take =
                |host: &&'h Host| Some((*host, host.queued_handlers.borrow_mut().take(&handler)?));
            let (notified_hosts, names): (Vec<_>, Vec<_>) =
                active(&hosts).iter().filter_map(take).unzip();
            let flushing = Context { is_flushing: true, ..context };
            self.steps(
                &[Step::Task(handler.clone())],
                &notified_hosts,
                flushing,
                &Cell::new(false),
            )
            .await?;
            let mut completed = Vec::new();
            for (host, names) in notified_hosts.iter().zip(names) {
                if !host.is_failing.get() && !host.is_unreachable.get() {
                    let done = names
                        .into_iter()
                        .filter(|name| !host.queued_handlers.borrow().awaits(name));
                    completed.extend(done.map(|name| (host.name.clone(), name)));
                }
            }
            self.pending_handlers.record(&completed, false);
        }
        Ok(())
    }

    /// Drops the hosts' remaining notifications. A play that ends early skips its handlers on
    /// purpose, so they are not kept for a later run.
    pub fn discard_notifications(&self, hosts: &[&Host]) {
        let mut discarded = Vec::new();
        for host in hosts {
            let names = host
                .notified
                .take()
                .into_iter()
                .chain(host.queued_handlers.take().waiting.into_keys());
            discarded.extend(names.map(|name| (host.name.clone(), name)));
        }
        self.pending_handlers.record(&discarded, false);
    }
}

/// The handlers that are to run on a host.
#[derive(Default)]
pub(super) struct HandlerQueue {
    /// The handlers by address, each with the notifications that queued it. The entry holds the
    /// handler, so that its address cannot be reused.
    by_handler: HashMap<*const Task, (Arc<Task>, Vec<String>)>,
    /// How many handlers each notification waits for.
    waiting: HashMap<String, usize>,
}

impl HandlerQueue {
    fn add(&mut self, handlers: &[Arc<Task>], notification: &str) {
        for handler in handlers {
            let entry = self.by_handler.entry(Arc::as_ptr(handler));
            entry.or_insert_with(|| (handler.clone(), Vec::new())).1.push(notification.into());
            *self.waiting.entry(notification.into()).or_default() += 1;
        }
    }

    /// Removes `handler` from the queue, and returns the notifications that queued it, if any did.
    fn take(&mut self, handler: &Arc<Task>) -> Option<Vec<String>> {
        let (_, notifications) = self.by_handler.remove(&Arc::as_ptr(handler))?;
        for name in &notifications {
            match self.waiting.get_mut(name) {
                Some(count @ 2..) => *count -= 1,
                _ => drop(self.waiting.remove(name)),
            }
        }
        Some(notifications)
    }

    fn awaits(&self, notification: &str) -> bool {
        self.waiting.contains_key(notification)
    }

    fn is_empty(&self) -> bool {
        self.by_handler.is_empty()
    }
}
