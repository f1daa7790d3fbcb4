//! The record of a test: each write to the API, each script and each report, in order.

use std::sync::Arc;

use muster_events::{Kind, TaskResult};
use parking_lot::Mutex;

type Action = Box<dyn FnOnce() + Send>;

#[derive(Clone, Default)]
pub struct Transcript(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    lines: Vec<String>,
    /// The actions whose moments have not come yet.
    waiting: Vec<(&'static str, Action)>,
    unexpected: Vec<String>,
}

impl Transcript {
    /// Runs `action` when `moment` first comes.
    pub fn at(&self, moment: &'static str, action: impl FnOnce() + Send + 'static) {
        self.0.lock().waiting.push((moment, Box::new(action)));
    }

    /// Runs the actions that wait for `moment`.
    pub fn reach(&self, moment: &str) {
        let is_due = |entry: &mut (&str, Action)| entry.0 == moment;
        let due = Vec::from_iter(self.0.lock().waiting.extract_if(.., is_due));
        due.into_iter().for_each(|(_, action)| action());
    }

    pub fn record(&self, text: impl AsRef<str>) {
        for line in text.as_ref().lines() {
            let line = without_token_id(line.trim());
            self.0.lock().lines.push(line.clone());
            self.reach(&line);
        }
    }

    /// Makes the test fail at its end. A panic here would not do that, because the code under test
    /// may ignore a task that panics.
    pub fn record_unexpected(&self, request: String) {
        self.0.lock().unexpected.push(request);
    }

    pub fn record_event(&self, event: Kind) {
        match event {
            Kind::RunStarted { .. } | Kind::TaskStarted { .. } => {}
            Kind::PhaseStarted { phase } => self.record(format!("== {phase}")),
            Kind::TaskFinished(TaskResult { host, task, status, messages, .. }) => {
                let status = format!("{status:?}").to_lowercase();
                self.record(format!("{host} {status}: {task}"));
                for line in messages.iter().flat_map(|message| message.lines()) {
                    self.record(format!("| {}", line.trim()));
                }
            }
            Kind::HostJudged { host, state, .. } => self.record(format!("{host} is {state}")),
            Kind::Waiting { host, reason } => self.record(format!("{host} waits for {reason}")),
            Kind::LockAwaited { holder, timeout_seconds } => {
                self.record(format!("waits up to {timeout_seconds} s for {holder}"));
            }
            Kind::Warning { host: Some(host), message } => {
                self.record(format!("{host} warning: {message}"));
            }
            Kind::Warning { host: None, message } => self.record(format!("warning: {message}")),
            Kind::Error { message } => self.record(format!("error: {message}")),
            other => self.record(format!("{other:?}")),
        }
    }

    /// Returns the lines, with a line that repeats given once and counted. Fails if a request was
    /// not expected, or if an incident never happened.
    pub fn finish(&self) -> Vec<String> {
        let state = self.0.lock();
        let so_far = state.lines.join("\n");
        let unexpected = state.unexpected.join("\n");
        assert!(unexpected.is_empty(), "not expected:\n{unexpected}\n--- transcript\n{so_far}");
        let missed = Vec::from_iter(state.waiting.iter().map(|(moment, _)| moment));
        assert!(missed.is_empty(), "never came: {missed:?}\n--- transcript\n{so_far}");
        let counted = |repeats: &[String]| match repeats.len() {
            1 => repeats[0].clone(),
            count => format!("{} ({count} times)", repeats[0]),
        };
        state.lines.chunk_by(|line, next| line == next).map(counted).collect()
    }
}

/// Replaces a join token's random id with `*`.
fn without_token_id(line: &str) -> String {
    const PREFIX: &str = "bootstrap-token-";
    const ID_LENGTH: usize = 6;
    match line.split_once(PREFIX) {
        Some((before, after)) => format!("{before}{PREFIX}*{}", &after[ID_LENGTH..]),
        None => line.to_owned(),
    }
}
