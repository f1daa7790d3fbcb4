//! Which playbook, play and task an event belongs to.

use std::collections::HashMap;

use jiff::Timestamp;
use muster_events::{Event, HostRecap, Kind, StepDetails};
use serde_json::{Map, Value};

use crate::output::diagnostics::is_stand_in;

#[derive(Default)]
pub struct Step {
    pub name: String,
    pub is_handler: bool,
    pub place: String,
    pub details: StepDetails,
}

/// An ad hoc task and its play have a place with no file and no line.
pub fn is_in_file(place: &str) -> bool {
    place.contains(':')
}

#[derive(Default)]
pub struct Progress {
    pub is_check_run: bool,
    /// As it was named on the command line. `None` until a playbook has started.
    pub playbook: Option<String>,
    pub play: String,
    /// False while a cluster command runs tasks of its own.
    pub is_in_play: bool,
    /// What `set_stats` has collected, by host or under `_run`.
    pub stats: Map<String, Value>,
    /// Whether the last event, apart from the run's end, was an error.
    is_after_error: bool,
    /// The task of all hosts, under the linear strategy.
    step: Step,
    /// Each host's own task, under the free strategy.
    steps_by_host: HashMap<String, Step>,
}

impl Progress {
    pub fn update(&mut self, event: &Kind) {
        if !matches!(event, Kind::RunFinished { .. }) {
            self.is_after_error = matches!(event, Kind::Error { .. });
        }
        match event {
            Kind::RunStarted { check, .. } => self.is_check_run = *check,
            Kind::PlaybookStarted { playbook, .. } => self.playbook = Some(playbook.clone()),
            Kind::PlayStarted { play, .. } => {
                self.play.clone_from(play);
                self.is_in_play = true;
                self.steps_by_host.clear();
            }
            Kind::PhaseStarted { .. } => self.is_in_play = false,
            Kind::StepStarted { task, handler, place, details } => {
                let step = Step {
                    name: task.trim().to_owned(),
                    is_handler: *handler,
                    place: place.clone(),
                    details: details.clone(),
                };
                match &details.host {
                    Some(host) => drop(self.steps_by_host.insert(host.clone(), step)),
                    None => self.step = step,
                }
            }
            Kind::StatsCollected { stats: Value::Object(stats) } => self.stats.clone_from(stats),
            _ => {}
        }
    }

    pub fn step_of(&self, host: &str) -> &Step {
        self.steps_by_host.get(host).unwrap_or(&self.step)
    }

    /// The task that `event` starts, if it starts one.
    pub fn started_step(&self, event: &Kind) -> Option<&Step> {
        let Kind::StepStarted { details, .. } = event else { return None };
        Some(details.host.as_ref().map_or(&self.step, |host| self.step_of(host)))
    }

    /// The recap, if `event` ends a playbook.
    pub fn recap<'e>(&self, event: &'e Kind) -> Option<&'e [HostRecap]> {
        match event {
            // Ansible prints none after an error, and a program could take one for a success.
            Kind::RunFinished { exit_code: 1 | 4, .. } if self.is_after_error && is_stand_in() => {
                None
            }
            Kind::PlaybookFinished { recap } | Kind::RunFinished { recap, .. } => {
                self.playbook.is_some().then_some(recap)
            }
            _ => None,
        }
    }
}

pub fn time_of(event: &Event) -> Timestamp {
    Timestamp::from_millisecond(event.time_ms as i64).unwrap_or_default()
}
