//! A run by host and by task, brought up to date as its log grows.

use std::collections::BTreeMap;
use std::io::Result;

use indexmap::IndexMap;
use muster_events::{HostRecap, Status};
use serde::Serialize;
use serde_json::{Value, json};

use super::Reader;

/// More bars than this say nothing, so the quickest tasks are left out.
const MOST_TASKS: usize = 60;

#[derive(Default)]
pub struct Summary {
    read: usize,
    hosts: BTreeMap<String, HostRecap>,
    /// By the play, the task, and how many tasks of that name had begun.
    tasks: IndexMap<(String, String, usize), Span>,
    begun: BTreeMap<String, usize>,
}

#[derive(Default, Serialize)]
struct Span {
    task: String,
    start: i64,
    end: i64,
    slowest_host: String,
    slowest_ms: u64,
    failed: bool,
    changed: bool,
}

impl Summary {
    pub fn catch_up(&mut self, log: &Reader) -> Result<()> {
        log.scan(self.read..log.len, false, |item| {
            self.read = item.number + 1;
            if !item.is_timed() {
                return Ok(true);
            }
            let entry = log.entry(item)?;
            let begun = self.begun.entry(entry.task.clone()).or_default();
            let Some(outcome) = entry.outcome else {
                *begun += 1;
                return Ok(true);
            };
            self.hosts
                .entry(entry.host.clone())
                .or_insert_with(|| HostRecap { host: entry.host.clone(), ..HostRecap::default() })
                .add(outcome.status);
            let start = entry.time - outcome.duration_ms as i64;
            let span = self.tasks.entry((entry.play, entry.task.clone(), *begun)).or_insert(Span {
                task: entry.task,
                start,
                ..Span::default()
            });
            (span.start, span.end) = (span.start.min(start), span.end.max(entry.time));
            span.failed |= item.end.has_failed();
            span.changed |= outcome.status == Status::Changed;
            if outcome.duration_ms >= span.slowest_ms {
                (span.slowest_host, span.slowest_ms) = (entry.host, outcome.duration_ms);
            }
            Ok(true)
        })
    }

    /// `recap` is the run's own, which knows of rescues, once there is one.
    pub fn to_json(&self, recap: Option<&[HostRecap]>) -> Value {
        let mut tasks: Vec<_> = self.tasks.values().collect();
        tasks.sort_by_key(|span| std::cmp::Reverse(span.slowest_ms));
        tasks.truncate(MOST_TASKS);
        tasks.sort_by_key(|span| span.start);
        let hosts: Vec<_> =
            recap.map_or_else(|| self.hosts.values().collect(), |recap| recap.iter().collect());
        json!({ "hosts": hosts, "quicker_tasks": self.tasks.len() - tasks.len(), "tasks": tasks })
    }
}
