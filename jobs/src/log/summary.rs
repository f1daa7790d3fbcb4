//! A summary of a run by host and by task, which is updated as the log grows.

use std::collections::BTreeMap;
use std::io::Result;

use indexmap::IndexMap;
use muster_events::{HostRecap, Status};
use serde::Serialize;
use serde_json::{Value, json};

use super::Reader;

/// A timeline with more bars than this is unreadable, so the quickest tasks are left out.
const MAX_TASKS: usize = 60;

#[derive(Default)]
pub struct Summary {
    entries_read: usize,
    hosts: BTreeMap<String, HostRecap>,
    /// Keyed by the play, the task's name, and how many tasks of that name had started.
    tasks: IndexMap<(String, String, usize), TaskTiming>,
    start_counts: BTreeMap<String, usize>,
}

#[derive(Default, Serialize)]
struct TaskTiming {
    task: String,
    start: i64,
    end: i64,
    slowest_host: String,
    slowest_ms: u64,
    failed: bool,
    changed: bool,
}

impl Summary {
    pub fn update(&mut self, log: &Reader) -> Result<()> {
        log.scan(self.entries_read..log.len, false, |location| {
            self.entries_read = location.number + 1;
            if !location.is_timed() {
                return Ok(true);
            }
            let entry = log.entry(location)?;
            let start_count = self.start_counts.entry(entry.task.clone()).or_default();
            let Some(outcome) = entry.outcome else {
                *start_count += 1;
                return Ok(true);
            };
            self.hosts
                .entry(entry.host.clone())
                .or_insert_with(|| HostRecap { host: entry.host.clone(), ..HostRecap::default() })
                .add(outcome.status);
            let start = entry.time - outcome.duration_ms as i64;
            let key = (entry.play, entry.task.clone(), *start_count);
            let timing = self.tasks.entry(key).or_insert(TaskTiming {
                task: entry.task,
                start,
                ..TaskTiming::default()
            });
            timing.start = timing.start.min(start);
            timing.end = timing.end.max(entry.time);
            timing.failed |= location.end.has_failed();
            timing.changed |= outcome.status == Status::Changed;
            if outcome.duration_ms >= timing.slowest_ms {
                timing.slowest_host = entry.host;
                timing.slowest_ms = outcome.duration_ms;
            }
            Ok(true)
        })
    }

    /// Pass the run's final `recap` once there is one. It replaces the counts made here, because it
    /// accounts for rescued tasks.
    pub fn to_json(&self, recap: Option<&[HostRecap]>) -> Value {
        let mut tasks: Vec<_> = self.tasks.values().collect();
        tasks.sort_by_key(|timing| std::cmp::Reverse(timing.slowest_ms));
        tasks.truncate(MAX_TASKS);
        tasks.sort_by_key(|timing| timing.start);
        let hosts: Vec<_> =
            recap.map_or_else(|| self.hosts.values().collect(), |recap| recap.iter().collect());
        json!({ "hosts": hosts, "quicker_tasks": self.tasks.len() - tasks.len(), "tasks": tasks })
    }
}
