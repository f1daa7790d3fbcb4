//! Ansible's callbacks, which turn a playbook's events into the output that people and tools read.

mod brief;
mod choice;
mod default;
mod failure;
mod json;
mod junit;
mod profile_tasks;
mod progress;
mod python;
mod timer;
mod tree;
mod verbose;

use std::collections::HashSet;
use std::sync::Arc;

use muster_events::{Event, Kind};
use muster_plays::PlayObserver;

pub use self::choice::{Choice, Tool};
use self::progress::Progress;
pub use self::verbose::verbose_stream;
use super::diagnostics;
use super::printout::{Printout, Stream};

trait Callback: Send {
    fn handle(&mut self, event: &Event, progress: &Progress, out: &mut Printout);

    /// Whether it reads the results of tasks that succeeded.
    fn needs_all_results(&self) -> bool {
        false
    }

    fn needs_arguments(&self) -> bool {
        false
    }

    fn writes_files(&self) -> bool {
        false
    }

    /// Whether it prints a document that any other text on standard output would spoil.
    fn needs_stdout_alone(&self) -> bool {
        false
    }
}

/// The callbacks of a run, in the order in which they get each event.
pub struct Callbacks {
    all: Vec<Box<dyn Callback>>,
    pub play_observer: Option<Arc<dyn PlayObserver>>,
    progress: Progress,
    /// The hosts whose next `Waiting` repeats a retry that has been shown.
    retrying: HashSet<String>,
}

impl Callbacks {
    fn new(all: Vec<Box<dyn Callback>>) -> Self {
        Self { all, play_observer: None, progress: Progress::default(), retrying: HashSet::new() }
    }

    pub fn need_all_results(&self) -> bool {
        self.all.iter().any(|callback| callback.needs_all_results())
    }

    pub fn need_arguments(&self) -> bool {
        self.all.iter().any(|callback| callback.needs_arguments())
    }

    pub fn write_files(&self) -> bool {
        self.all.iter().any(|callback| callback.writes_files())
    }

    pub fn need_stdout_alone(&self) -> bool {
        self.all.iter().any(|callback| callback.needs_stdout_alone())
    }

    /// What the callbacks print for an event, or `None` if the event is not specific to playbooks.
    pub fn handle(&mut self, event: &Event) -> Option<Printout> {
        self.progress.update(&event.kind);
        let mut out = Printout::default();
        match &event.kind {
            Kind::Waiting { host, .. } => return self.retrying.remove(host).then_some(out),
            Kind::TaskRetried(retry) => drop(self.retrying.insert(retry.host.clone())),
            other if !self.is_from_play(other) => return None,
            _ => {}
        }
        for callback in &mut self.all {
            callback.handle(event, &self.progress, &mut out);
        }
        Some(out)
    }

    fn is_from_play(&self, event: &Kind) -> bool {
        match event {
            Kind::TaskFinished(result) => result.play.is_some(),
            Kind::RunFinished { .. } => self.progress.playbook.is_some(),
            Kind::TaskStarted { .. } => self.progress.is_in_play,
            Kind::PlaybookStarted { .. }
            | Kind::PlaybookFinished { .. }
            | Kind::PlayStarted { .. }
            | Kind::StepStarted { .. }
            | Kind::ItemFinished(_)
            | Kind::MetaFinished(_)
            | Kind::Included { .. }
            | Kind::HandlerNotified { .. }
            | Kind::NoHostsLeft
            | Kind::StatsCollected { .. } => true,
            _ => false,
        }
    }
}

fn warn(message: &str, out: &mut Printout) {
    out.add(Stream::Stderr, "WARNING", diagnostics::warning(message));
}
