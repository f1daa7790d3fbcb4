//! One task's results, reported in the hosts' order whichever host finishes first.

use std::collections::BTreeMap;

use muster_events::Kind;
use muster_runner::Run;
use parking_lot::Mutex;

/// Emits one task's events in the hosts' order. A host is identified by its position in that order.
pub struct OrderedReports {
    run: Run,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The first host that has not finished. Its events are not held.
    current: usize,
    later: BTreeMap<usize, Held>,
    is_closed: bool,
}

#[derive(Default)]
struct Held {
    events: Vec<Kind>,
    has_finished: bool,
}

impl OrderedReports {
    pub fn new(run: &Run) -> Self {
        Self { run: run.clone(), state: Mutex::default() }
    }

    pub fn emit(&self, position: usize, event: Kind) {
        let mut state = self.state.lock();
        if position <= state.current || state.is_closed {
            self.run.emit(event);
        } else {
            state.later.entry(position).or_default().events.push(event);
        }
    }

    pub fn finish(&self, position: usize) {
        let state = &mut *self.state.lock();
        state.later.entry(position).or_default().has_finished = true;
        while let Some(held) = state.later.remove(&state.current) {
            held.events.into_iter().for_each(|event| self.run.emit(event));
            if !held.has_finished {
                break;
            }
            state.current += 1;
        }
    }

    pub fn first_unfinished(&self) -> usize {
        self.state.lock().current
    }

    /// Reports what is held now, without waiting for the earlier hosts.
    pub fn release(&self) {
        let mut state = self.state.lock();
        let events = state.later.values_mut().flat_map(|held| held.events.drain(..));
        events.for_each(|event| self.run.emit(event));
    }

    /// Emits all held events and stops holding new ones, since the task has been given up.
    pub fn close(&self) {
        self.state.lock().is_closed = true;
        self.release();
    }
}
