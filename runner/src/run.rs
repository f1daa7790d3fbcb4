//! One run: its gate, its limit on parallel hosts, its events and its recap.

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use muster_events::{Event, HostRecap, Kind, Status, TaskResult, VERSION};
use muster_inventory::Variables;
use muster_tasks::{Changes, Gate};
use muster_values::secrets::{MASK, REDACTED, mask};
use muster_values::{lock, log_secrets};
use tokio_util::sync::CancellationToken;

use crate::connection::ConnectionLimit;
use crate::debug_log::log_event;
use crate::{Capacity, in_forks};

/// The exit codes, which are the same as Ansible's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExitCode {
    Done = 0,
    Error = 1,
    HostFailed = 2,
    HostUnreachable = 4,
    Interrupted = 99,
}

pub struct RunOptions {
    pub check: bool,
    pub diff: bool,
    pub hides_private_diffs: bool,
    pub forks: usize,
    /// Cancelled when the operator or a scheduler interrupts the run.
    pub interrupt: CancellationToken,
}

#[derive(Clone)]
pub struct Run(Arc<State>);

struct State {
    options: RunOptions,
    connection_limit: Arc<ConnectionLimit>,
    variables: Variables,
    on_event: Box<dyn Fn(Event) + Send + Sync>,
    secrets: Mutex<HashSet<String>>,
    /// The warnings emitted so far. Each is emitted once, since a plan that is made again would
    /// repeat them.
    warnings: Mutex<HashSet<(Option<String>, String)>>,
    recap: Mutex<BTreeMap<String, HostRecap>>,
    /// Set once the recap has been emitted, so that it stays the last event. After an interrupt, a
    /// thread that was busy may still have something to report.
    is_finished: AtomicBool,
}

impl Run {
    /// `on_event` is given every event, in order, with secrets masked.
    pub fn start(
        command: &str,
        options: RunOptions,
        variables: Variables,
        on_event: impl Fn(Event) + Send + Sync + 'static,
    ) -> Self {
        let started = Kind::RunStarted { command: command.to_owned(), check: options.check };
        let run = Self(Arc::new(State {
            connection_limit: Arc::new(ConnectionLimit::new(Capacity::of_process(options.forks))),
            options,
            variables,
            on_event: Box::new(on_event),
            secrets: Mutex::default(),
            warnings: Mutex::default(),
            recap: Mutex::default(),
            is_finished: AtomicBool::new(false),
        }));
        run.emit(started);
        run
    }

    pub fn gate(&self) -> Gate {
        if self.0.options.check { Gate::Closed } else { Gate::Open }
    }

    pub fn shows_diffs(&self) -> bool {
        self.0.options.diff
    }

    pub fn forks(&self) -> usize {
        self.0.options.forks
    }

    pub(crate) fn connection_limit(&self) -> Arc<ConnectionLimit> {
        self.0.connection_limit.clone()
    }

    pub fn interrupt(&self) -> &CancellationToken {
        &self.0.options.interrupt
    }

    pub fn variables(&self) -> &Variables {
        &self.0.variables
    }

    /// From now on no event shows `secret`.
    pub fn keep_secret(&self, secret: &str) {
        lock(&self.0.secrets).insert(secret.to_owned());
        log_secrets::remember(secret);
    }

    pub fn emit(&self, mut kind: Kind) {
        if self.0.is_finished.fetch_or(matches!(kind, Kind::RunFinished { .. }), Ordering::SeqCst) {
            return;
        }
        if let Kind::Warning { host, message } = &kind
            && !lock(&self.0.warnings).insert((host.clone(), message.clone()))
        {
            return;
        }
        if let Kind::TaskFinished(result) = &kind {
            let mut recap = lock(&self.0.recap);
            let blank = || HostRecap { host: result.host.clone(), ..HostRecap::default() };
            recap.entry(result.host.clone()).or_insert_with(blank).count(result);
        }
        // A playbook's task decides for itself whether to show diffs, so its diffs are not cleared.
        if let Kind::TaskFinished(TaskResult { diffs, play: None, .. })
        | Kind::DriftFound { diffs, .. } = &mut kind
            && !self.0.options.diff
        {
            diffs.clear();
        }
        let vaulted = self.0.variables.decrypted_secrets();
        if self.0.options.hides_private_diffs {
            kind.hide_private_diffs();
        }
        let redacts = self.0.variables.inventory().loader().config().release().redacts_secrets();
        let mask_secrets = |text: &mut String| {
            mask(text, lock(&self.0.secrets).iter().chain(&vaulted).map(String::as_str));
        };
        kind.hide_replaced_secrets("******** (another value)", |text| {
            let mut masked = text.to_owned();
            mask_secrets(&mut masked);
            let same = text.chars().zip(masked.chars()).take_while(|(plain, shown)| plain == shown);
            (masked != text).then(|| same.map(|(plain, _)| plain).collect())
        });
        kind.rewrite_text(|text| {
            let count_masks = |text: &str| if redacts { text.matches(MASK).count() } else { 0 };
            let masks_before = count_masks(text);
            mask_secrets(text);
            // A row of stars in a text that had no secret stays as it is.
            if count_masks(text) > masks_before {
                *text = text.replace(MASK, REDACTED);
            }
        });
        log_event(&kind);
        let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        (self.0.on_event)(Event {
            version: VERSION,
            time_ms: since_epoch.as_millis() as u64,
            kind,
        });
    }

    pub fn report(&self, host: &str, task: &str, status: Status, changes: Changes, took: Duration) {
        self.emit(Kind::TaskFinished(TaskResult {
            host: host.to_owned(),
            task: task.to_owned(),
            status,
            messages: changes.summaries,
            diffs: crate::host::diffs(changes.files),
            duration_ms: took.as_millis() as u64,
            play: None,
        }));
    }

    /// Whether any host has failed or been unreachable so far.
    pub fn has_failures(&self) -> bool {
        lock(&self.0.recap).values().any(|host| host.failed + host.unreachable > 0)
    }

    /// The counts so far, by the hosts' names.
    pub fn recap(&self) -> Vec<HostRecap> {
        lock(&self.0.recap).values().cloned().collect()
    }

    pub fn phase(&self, phase: &str) {
        self.emit(Kind::PhaseStarted { phase: phase.to_owned() });
    }

    pub fn note(&self, message: impl Into<String>) {
        self.emit(Kind::Note { message: message.into() });
    }

    pub fn warn(&self, message: impl Into<String>) {
        self.emit(Kind::Warning { host: None, message: message.into() });
    }

    /// Runs `work` for every item, `forks` at a time, as [`in_forks`] does.
    pub async fn for_each<T: Send, R: Send>(
        &self,
        items: impl IntoIterator<Item = T>,
        work: impl AsyncFn(T) -> R + Sync,
    ) -> Vec<R> {
        in_forks(self.forks(), items, work).await
    }

    /// Emits the recap. `ended_early` is why the run stopped, if it was not for a host's result.
    pub fn finish(&self, ended_early: Option<ExitCode>) -> ExitCode {
        let recap = self.recap();
        let code = match ended_early {
            Some(code) => code,
            None if recap.iter().any(|host| host.unreachable > 0) => ExitCode::HostUnreachable,
            None if recap.iter().any(|host| host.failed > 0) => ExitCode::HostFailed,
            None => ExitCode::Done,
        };
        self.emit(Kind::RunFinished { exit_code: code as u8, recap });
        code
    }
}
