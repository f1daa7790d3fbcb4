//! One batch of one play: its steps, walked with a set of hosts.
//!
//! The linear strategy walks them once with all hosts, and the free one once for each.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use anyhow::Result;
use futures::future::try_join_all;
use muster_events::Kind;
use muster_inventory::Layer;
use muster_modules::GATHERED;
use tokio::sync::Semaphore;

use super::hosts::{ChangeCount, Host, active, filter_hosts};
use super::pending_handlers::PendingHandlers;
use super::play_hosts::PlayHosts;
use super::{PlaySettings, Session, Strategy};
use crate::handlers::Handlers;
use crate::model::{Action, Play, Role, Step, Task};

pub(super) struct Batch<'a> {
    pub session: &'a Session<'a>,
    pub play: &'a Play,
    pub settings: &'a PlaySettings,
    pub pending_handlers: &'a PendingHandlers,
    pub play_hosts: &'a PlayHosts,
    pub hosts: Vec<Host>,
    pub host_changes: ChangeCount,
    /// The last result of `magic`, and the count of changes at that time.
    pub cached_magic: RefCell<Option<(u64, Layer)>>,
    pub handlers: RefCell<Handlers>,
    /// How many of the hosts had failed in earlier plays.
    failed_before: usize,
    pub is_aborted: Cell<bool>,
    pub ends_play: Cell<bool>,
}

/// Where in the play a step is.
#[derive(Clone, Copy, Default)]
pub(super) struct Context {
    /// A failure here leads to a `rescue`.
    pub has_rescue: bool,
    /// A host that fails here has an `always` section, or forced handlers, still to go through.
    pub has_cleanup: bool,
    pub is_flushing: bool,
}

impl<'a> Batch<'a> {
    pub fn new(
        session: &'a Session<'a>,
        play: &'a Play,
        settings: &'a PlaySettings,
        pending_handlers: &'a PendingHandlers,
        play_hosts: &'a PlayHosts,
        names: &[String],
    ) -> Self {
        let mut lost = session.lost.borrow_mut();
        session.counted_failed.take().iter().for_each(|name| lost.add_failed(name));
        let host_changes = ChangeCount::default();
        let hosts: Vec<_> = names.iter().map(|name| Host::new(name, &host_changes)).collect();
        for host in &hosts {
            host.is_failing.set(lost.failed().contains(&host.name));
            host.is_unreachable.set(lost.unreachable().contains(&host.name));
        }
        let failed_before = hosts.iter().filter(|host| host.has_failed()).count();
        Self {
            session,
            play,
            settings,
            pending_handlers,
            play_hosts,
            hosts,
            host_changes,
            cached_magic: RefCell::default(),
            handlers: play.handlers.clone().into(),
            failed_before,
            is_aborted: false.into(),
            ends_play: false.into(),
        }
    }

    pub async fn run(&self) -> Result<()> {
        let all = Vec::from_iter(&self.hosts);
        let known_roles = self.play.vars.roles.lock().count();
        let names = all.iter().map(|host| host.name.clone()).collect();
        self.session.report_play(self.play, self.settings, names);
        self.pending_handlers.warn_of_earlier_runs(&all);
        if self.settings.is_free() {
            self.run_each_host(&all).await?;
        } else {
            self.sections(&all, &self.session.is_seeking).await?;
        }
        self.play.vars.roles.lock().truncate(known_roles);
        for host in &self.hosts {
            if host.has_failed() {
                self.session.lost.borrow_mut().add_failed(&host.name);
            } else if host.is_counted_failed.get() {
                self.session.counted_failed.borrow_mut().insert(host.name.clone());
            }
            if host.is_unreachable.get() {
                self.session.lost.borrow_mut().add_unreachable(&host.name);
            }
        }
        self.discard_notifications(&filter_hosts(&all, |host| {
            !host.has_failed() && !host.is_unreachable.get()
        }));
        Ok(())
    }

    async fn run_each_host(&self, hosts: &[&Host]) -> Result<()> {
        // Each host finds the task to start at for itself.
        let is_seeking = self.session.is_seeking.replace(false);
        let slots = &Semaphore::new(match self.settings.strategy {
            Strategy::HostPinned => self.session.run.forks().min(hosts.len()),
            Strategy::Linear | Strategy::Free => hosts.len(),
        });
        let run_host = async |host| {
            let _slot = slots.acquire().await?;
            self.sections(host, &Cell::new(is_seeking)).await
        };
        try_join_all(hosts.chunks(1).map(run_host)).await?;
        Ok(())
    }

    async fn sections(&self, hosts: &[&Host], seeking: &Cell<bool>) -> Result<()> {
        let lacks_facts = |host: &Host| {
            !self.settings.is_smart
                || !self.session.variables().facts_of(&host.name).contains_key(GATHERED)
        };
        if self.settings.gathers && self.session.options.tags.select(&self.play.gather.scope.tags) {
            self.task(
                &self.play.gather,
                &filter_hosts(&active(hosts), lacks_facts),
                Context::default(),
            )
            .await?;
        }
        let is_selected = |task: &&Arc<Task>| self.session.options.tags.select(&task.scope.tags);
        if let Some(validation) = self.play.validation.as_ref().filter(is_selected) {
            self.task(validation, &active(hosts), Context::default()).await?;
        }
        let forces_handlers = self.settings.forces_handlers.unwrap_or(
            self.session.options.force_handlers
                || self.session.switch("force_handlers")? == Some(true),
        );
        for (index, steps) in self.play.sections.iter().enumerate() {
            let entered = active(hosts);
            let inner = Context { has_cleanup: forces_handlers, ..Context::default() };
            self.steps(steps, &entered, inner, seeking).await?;
            // Handlers are resumed after the main section, when the roles have added their handlers
            // and the tasks have set what those need.
            if index == 1 && self.session.options.resume_handlers {
                entered.iter().for_each(|host| {
                    host.notified.borrow_mut().extend(self.pending_handlers.pending_for(&host.name))
                });
            }
            self.report_notified(&if forces_handlers { entered.clone() } else { active(&entered) });
            let flush = self.flush(&entered, inner);
            if forces_handlers {
                self.with_failing_hosts(&entered, flush).await?
            } else {
                flush.await?
            }
            self.check_max_failures(Context::default());
        }
        Ok(())
    }

    pub async fn steps(
        &self,
        steps: &[Step],
        hosts: &[&Host],
        context: Context,
        seeking: &Cell<bool>,
    ) -> Result<()> {
        for step in steps {
            let hosts = active(hosts);
            if hosts.is_empty() || self.is_aborted.get() {
                break;
            }
            Box::pin(self.step(step, &hosts, context, seeking)).await?;
        }
        Ok(())
    }

    async fn step(
        &self,
        step: &Step,
        hosts: &[&Host],
        context: Context,
        seeking: &Cell<bool>,
    ) -> Result<()> {
        match step {
            Step::Task(task) => {
                seeking.set(seeking.get() && !self.session.starts_at(task));
                if seeking.get()
                    || !(task.scope.is_handler
                        || self.session.options.tags.select(&task.scope.tags))
                {
                    return Ok(());
                }
                match task.action {
                    Action::Meta => self.meta(task, hosts, context).await,
                    _ => self.task(task, hosts, context).await,
                }
            }
            Step::Block { body, rescue, always } => {
                let inner =
                    Context { has_cleanup: context.has_cleanup || !always.is_empty(), ..context };
                let in_body =
                    Context { has_rescue: context.has_rescue || !rescue.is_empty(), ..inner };
                self.steps(body, hosts, in_body, seeking).await?;
                if !rescue.is_empty() && !self.is_aborted.get() {
                    let rescued = filter_hosts(hosts, |host| {
                        !host.misses_rescue.take() && host.is_failing.take()
                    });
                    self.steps(rescue, &rescued, inner, seeking).await?;
                }
                self.with_failing_hosts(hosts, self.steps(always, hosts, inner, seeking)).await?;
                self.check_max_failures(context);
                Ok(())
            }
            Step::Role { role, dependencies, tasks } => {
                self.steps(dependencies, hosts, context, seeking).await?;
                let hosts = filter_hosts(hosts, |host| {
                    role.allows_duplicates || !host.roles_done.borrow().contains(&role.key)
                });
                self.steps(tasks, &hosts, context, seeking).await?;
                hosts.iter().for_each(|host| leave_role(host, role));
                Ok(())
            }
        }
    }

    /// Runs `work` with the failing hosts active again, and marks them as failing again afterwards.
    async fn with_failing_hosts(
        &self,
        hosts: &[&Host],
        work: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let failed = filter_hosts(hosts, |host| host.is_failing.take());
        failed.iter().for_each(|host| host.deferred_failures.update(|count| count + 1));
        let outcome = work.await;
        for host in failed {
            // `clear_host_errors` may have cleared the failure meanwhile.
            let deferred = host.deferred_failures.get();
            host.deferred_failures.set(deferred.saturating_sub(1));
            host.is_failing.set(deferred > 0 || host.is_failing.get());
        }
        outcome
    }

    pub fn count_others_as_failed(&self) {
        let others: Vec<_> = self.hosts.iter().filter(|host| host.is_active()).collect();
        others.iter().for_each(|host| host.is_counted_failed.set(true));
        if !others.is_empty() {
            self.session.run.warn(
                "any_errors_fatal: the hosts that did not fail themselves finish this play through the rescue, \
                 but count as failed in any later play, as in Ansible",
            );
        }
    }

    pub fn fail_all(&self) {
        self.hosts
            .iter()
            .filter(|host| !host.is_unreachable.get() && !host.has_ended.get())
            .for_each(|host| host.is_failing.set(true));
    }

    /// Ends the play if more hosts have failed than `max_fail_percentage` allows, once they have no
    /// `rescue` or cleanup left to run.
    pub fn check_max_failures(&self, context: Context) {
        if context.has_rescue
            || context.has_cleanup
            || self.settings.is_free()
            || self.settings.max_fail_percentage.is_none()
            || self.is_aborted.get()
        {
            return;
        }
        let failed = self
            .hosts
            .iter()
            .filter(|host| host.has_failed())
            .count()
            .saturating_sub(self.failed_before);
        let exceeds =
            |percentage: f64| failed as f64 * 100.0 > percentage * self.hosts.len() as f64;
        if self.settings.max_fail_percentage.is_some_and(exceeds) {
            self.fail_all();
            self.is_aborted.set(true);
            self.session.run.emit(Kind::NoHostsLeft);
        }
    }
}

/// Records that `host` has finished `role`. A role whose every task was skipped does not count as
/// run.
fn leave_role(host: &Host, role: &Role) {
    host.leaving_role.borrow_mut().take_if(|key| *key == role.key);
    if host.is_active() && host.roles_begun.borrow().contains(&role.key) {
        host.roles_done.borrow_mut().insert(role.key.clone());
    }
}
