//! Running plays: one after another, each in its batches.

mod attempt;
mod batch;
mod connection;
mod delegate;
mod fact_cache;
mod forks;
mod handlers;
mod hosts;
mod include;
mod inventory;
mod looping;
mod lost_hosts;
mod meta;
mod observer;
mod outcome;
mod pending_handlers;
mod play_hosts;
mod prompts;
mod register;
mod reports;
mod settings;
mod stats;
mod task;
mod version_check;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use muster_events::Kind;
use muster_inventory::{Origin, ParseError, Variables, VarsUpdate};
use muster_modules::InventoryChange;
use muster_runner::{CancellationToken, Capacity, ExitCode, Pool, Run, abandon_if_cancelled};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use self::batch::Batch;
use self::fact_cache::FactCache;
use self::lost_hosts::LostHosts;
pub use self::observer::{PlayObserver, PlayView};
use self::pending_handlers::PendingHandlers;
use self::play_hosts::PlayHosts;
pub(crate) use self::reports::new_task_id;
pub(crate) use self::settings::{PlaySettings, Strategy};
use self::stats::Stats;
use crate::model::{Play, Playbook, tasks_of};
use crate::{Options, options};

/// How a run of playbooks ended.
pub struct PlaybookResult {
    pub code: ExitCode,
    /// The run ended early for an error or an interrupt, and not for a host's failure.
    pub is_error: bool,
    /// The hosts that failed or could not be reached, and those of `only_hosts` that the run did
    /// not get to.
    pub lost: BTreeSet<String>,
    /// The index of the last playbook that was begun.
    pub last_playbook: usize,
}

/// The state that lasts from the first play to the last.
struct Session<'a> {
    run: &'a Run,
    options: &'a Arc<Options>,
    cancel: &'a CancellationToken,
    /// Callback plugins read them from the thread that prints.
    variables: Arc<Mutex<Variables>>,
    /// What tasks have added to the inventory, to be added again when it is refreshed.
    inventory_changes: RefCell<Vec<(InventoryChange, Origin)>>,
    pool: Arc<Pool>,
    forks: Semaphore,
    cache: Option<FactCache>,
    stats: RefCell<Stats>,
    lost: RefCell<LostHosts>,
    /// The hosts that `any_errors_fatal` counts as failed. That takes effect once another batch
    /// begins, and not if the run ends first.
    counted_failed: RefCell<BTreeSet<String>>,
    /// `--start-at-task` has yet to find its task.
    is_seeking: Cell<bool>,
    is_stepping: Cell<bool>,
    was_cut_short: Cell<bool>,
    current_playbook: Cell<usize>,
}

impl PlaybookResult {
    fn early(code: ExitCode) -> Self {
        Self { code, is_error: true, lost: BTreeSet::new(), last_playbook: 0 }
    }
}

/// Runs `playbooks` until one fails, or the run is interrupted. An error that ends the run is
/// emitted as an event.
///
/// The work is done on other threads. Dropping the future cancels it.
pub async fn run(run: Run, playbooks: Arc<[Playbook]>, options: Options) -> PlaybookResult {
    let cancel = run.interrupt().child_token();
    let _cancel_on_drop = cancel.drop_guard_ref();
    let work = {
        let run = run.clone();
        let cancel = cancel.clone();
        async move || walk(&run, &playbooks, &Arc::new(options), &cancel).await
    };
    match abandon_if_cancelled(&cancel, work).await.and_then(Option::transpose) {
        Ok(Some(result)) => result,
        Ok(None) => PlaybookResult::early(ExitCode::Interrupted),
        Err(error) => {
            run.emit(Kind::Error { message: format!("{error:#}") });
            let is_unparsable = error.is::<ParseError>();
            PlaybookResult::early(if is_unparsable {
                ExitCode::HostUnreachable
            } else {
                ExitCode::Error
            })
        }
    }
}

async fn walk(
    run: &Run,
    playbooks: &[Playbook],
    options: &Arc<Options>,
    cancel: &CancellationToken,
) -> Result<PlaybookResult> {
    let session = Session::new(run, options, cancel)?;
    let code = session.playbooks(playbooks).await;
    session.pool.close().await;
    session.emit_warnings();
    session.stats.borrow().emit(run);
    let mut lost = session.lost.borrow().all().clone();
    if session.was_cut_short.get() {
        lost.extend(options.only_hosts.iter().flatten().cloned());
    }
    Ok(PlaybookResult {
        code: code?,
        is_error: false,
        lost,
        last_playbook: session.current_playbook.get(),
    })
}

impl<'a> Session<'a> {
    fn new(run: &'a Run, options: &'a Arc<Options>, cancel: &'a CancellationToken) -> Result<Self> {
        let variables = options.variables(run.variables());
        let cache = FactCache::open(variables.inventory().loader().config())?;
        cache.iter().try_for_each(|cache| cache.load(&variables, options))?;
        let capacity = Capacity::of_process(run.forks());
        Ok(Self {
            run,
            options,
            cancel,
            variables: Arc::new(variables.into()),
            inventory_changes: RefCell::default(),
            pool: Arc::new(Pool::new(run.gate(), capacity)),
            forks: Semaphore::new(capacity.forks),
            cache,
            stats: RefCell::default(),
            lost: RefCell::default(),
            counted_failed: RefCell::default(),
            is_seeking: options.start_at_task.is_some().into(),
            is_stepping: options.step.into(),
            was_cut_short: false.into(),
            current_playbook: 0.into(),
        })
    }

    fn variables(&self) -> Variables {
        self.variables.lock().clone()
    }

    fn switch(&self, key: &str) -> Result<Option<bool>> {
        options::switch(self.variables().inventory().loader().config(), key)
    }

    fn update_variables(&self, host: &str, update: VarsUpdate) {
        let variables = self.variables();
        let changes_facts = matches!(update, VarsUpdate::Facts(_) | VarsUpdate::ClearFacts);
        variables.update_host(host, update);
        if changes_facts
            && let Some(cache) = &self.cache
            && let Err(error) = cache.save(host, &variables.facts_of(host))
        {
            self.run.warn(format!("{error:#}"));
        }
    }

    fn emit_warnings(&self) {
        self.variables()
            .inventory()
            .take_warnings()
            .into_iter()
            .for_each(|warning| self.run.warn(warning));
    }

    async fn playbooks(&self, playbooks: &[Playbook]) -> Result<ExitCode> {
        for (index, playbook) in playbooks.iter().enumerate() {
            self.current_playbook.set(index);
            self.report_playbook(index, playbook);
            let mut was_aborted = false;
            for play in &playbook.plays {
                let pending_handlers = PendingHandlers::new(self, play);
                if let Some(aborted) = self.play(play, &pending_handlers).await? {
                    was_aborted = aborted;
                    self.was_cut_short.set(true);
                    break;
                }
            }
            let lost = self.lost.borrow();
            match (lost.unreachable().is_empty(), lost.failed().is_empty()) {
                (false, _) if !was_aborted => return Ok(ExitCode::HostUnreachable),
                (true, true) => {}
                _ => return Ok(ExitCode::HostFailed),
            }
        }
        if let Some(name) = self.options.start_at_task.as_ref().filter(|_| self.is_seeking.get()) {
            let message = format!(
                "No matching task \"{name}\" found. \
                 --start-at-task can only follow static includes."
            );
            self.run.emit(Kind::Error { message });
        }
        Ok(ExitCode::Done)
    }

    /// Runs one play. Returns `Some` if no further play is to run, with whether
    /// `max_fail_percentage` is the reason.
    async fn play(&self, play: &Play, pending_handlers: &PendingHandlers) -> Result<Option<bool>> {
        if self.is_seeking.get()
            && !play
                .sections
                .iter()
                .flat_map(|steps| tasks_of(steps, false))
                .any(|task| self.starts_at(&task))
        {
            return Ok(None);
        }
        if self.variables().inventory().playbook_dir() != play.vars.folder
            || !self.variables().inventory().has_playbook_dir()
        {
            self.change_inventory(|inventory| inventory.set_playbook_dir(&play.vars.folder))?;
        }
        prompts::ask_for_vars(self, play).await?;
        let settings = PlaySettings::of(play, &self.variables())?;
        let all = settings.hosts(self.variables().inventory(), self.options)?;
        self.emit_warnings();
        if all.is_empty() {
            self.announce_to_plugins(play, &settings)?;
            self.report_play(play, &settings, Vec::new());
        }
        let play_hosts = PlayHosts::new(&all);
        let was_seeking = self.is_seeking.get();
        for hosts in settings.batches(&all)? {
            self.is_seeking.set(was_seeking);
            self.pool.begin_batch();
            self.announce_to_plugins(play, &settings)?;
            let batch = Batch::new(self, play, &settings, pending_handlers, &play_hosts, hosts);
            let lost_before = self.lost_count();
            batch.run().await?;
            if batch.is_aborted.get()
                || self.lost_count().saturating_sub(lost_before) == hosts.len()
            {
                return Ok(Some(batch.is_aborted.get()));
            }
            if batch.ends_play.get() {
                break;
            }
        }
        Ok(None)
    }

    fn lost_count(&self) -> usize {
        self.lost.borrow().all().len()
    }

    fn starts_at(&self, task: &crate::model::Task) -> bool {
        use muster_values::regex::{matches_start, wildcard};
        let wanted = self.options.start_at_task.as_deref().unwrap_or_default();
        let name = task.name.as_ref().unwrap_or(&task.module);
        let is_match = |name: &str| {
            name == wanted
                || wildcard(wanted)
                    .and_then(|pattern| matches_start(&pattern, name))
                    .unwrap_or(false)
        };
        self.options.tags.select(&task.scope.tags)
            && (is_match(name) || is_match(&task.in_role(name)))
    }
}
