//! The callbacks `json`, which prints one document when a playbook ends, and `jsonl`, which prints
//! its parts as they come.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};

use anyhow::Result;
use muster_events::{Event, HostRecap, Kind, PlayResult, Status, TaskResult};
use muster_inventory::Config;
use serde_json::{Map, Value, json};

use super::brief::{host_result, status_of};
use super::progress::{Step, is_in_file, time_of};
use super::{Callback, Progress};
use crate::output::printout::Printout;
use crate::output::results::{self, whole_result};

/// A wider indentation would only take memory.
const MAX_INDENT: i64 = 100;

pub struct Json {
    is_streamed: bool,
    indent: Option<usize>,
    shows_stats: bool,
    /// Makes ids that differ from those of other runs.
    ids: RandomState,
    plays: Vec<Play>,
    /// Under the free strategy, the index of each host's task in the last play.
    task_by_host: HashMap<String, usize>,
}

struct Play {
    description: Value,
    tasks: Vec<Value>,
}

impl Json {
    pub fn document(config: &Config) -> Result<Self> {
        Self::new(config, false)
    }

    pub fn lines(config: &Config) -> Result<Self> {
        Self::new(config, true)
    }

    fn new(config: &Config, is_streamed: bool) -> Result<Self> {
        let parse = |text: &str| text.parse::<i64>().ok();
        let indent = config.parsed(
            "defaults",
            "json_indent",
            &["ANSIBLE_JSON_INDENT"],
            "a number",
            parse,
        )?;
        let indent = indent.unwrap_or(if is_streamed { 0 } else { 4 });
        let stats = config.flag("defaults", "show_custom_stats", &["ANSIBLE_SHOW_CUSTOM_STATS"])?;
        Ok(Self {
            is_streamed,
            indent: (indent > 0).then_some(indent.min(MAX_INDENT) as usize),
            shows_stats: stats == Some(true),
            ids: RandomState::new(),
            plays: Vec::new(),
            task_by_host: HashMap::new(),
        })
    }

    /// Describes a play or a task. The same `key` gives the same id, in the form of a UUID.
    fn describe(&self, name: &str, place: &str, key: impl Hash, event: &Event) -> Value {
        let [high, low] = [0, 1].map(|half| self.ids.hash_one((half, &key)));
        let mut id = format!("{high:016x}{low:016x}");
        [20, 16, 12, 8].into_iter().for_each(|index| id.insert(index, '-'));
        let path = if is_in_file(place) { place } else { "" };
        json!({ "name": name, "id": id, "path": path, "duration": { "start": time(event) } })
    }

    fn start_play(&mut self, name: &str, place: &str, event: &Event, out: &mut Printout) {
        let description = self.describe(name, place, place, event);
        if self.is_streamed {
            let entry = json!({ "play": description, "tasks": [] });
            self.stream("v2_playbook_on_play_start", entry, event, out);
            self.plays.clear();
        }
        self.plays.push(Play { description, tasks: Vec::new() });
        self.task_by_host.clear();
    }

    fn start_task(&mut self, step: &Step, event: &Event, out: &mut Printout) {
        let task = self.describe(&step.name, &step.place, step.details.id, event);
        let entry = json!({ "task": task, "hosts": {} });
        if self.is_streamed {
            let name = match step {
                _ if step.details.host.is_some() => "v2_runner_on_start",
                Step { is_handler: true, .. } => "v2_playbook_on_handler_task_start",
                _ => "v2_playbook_on_task_start",
            };
            self.stream(name, entry.clone(), event, out);
        }
        let Some(play) = self.plays.last_mut() else { return };
        if let Some(host) = &step.details.host {
            self.task_by_host.insert(host.clone(), play.tasks.len());
        }
        play.tasks.push(entry);
    }

    fn add_result(
        &mut self,
        (result, play_result): (&TaskResult, &PlayResult),
        event: &Event,
        out: &mut Printout,
    ) {
        let Some(play) = self.plays.last_mut() else { return };
        let entry = match self.task_by_host.get(&result.host) {
            Some(index) => play.tasks.get_mut(*index),
            None => play.tasks.last_mut(),
        };
        let Some(entry) = entry else { return };
        play.description["duration"]["end"] = time(event).into();
        entry["task"]["duration"]["end"] = time(event).into();
        let status = status_of(result, play_result);
        let values = result_values(play_result, status);
        if !self.is_streamed {
            entry["hosts"][&result.host] = values;
            return;
        }
        let mut entry = entry.clone();
        entry["hosts"][&result.host] = values;
        let name = match status {
            Status::Ok | Status::Changed => "v2_runner_on_ok",
            Status::Skipped => "v2_runner_on_skipped",
            Status::Unreachable => "v2_runner_on_unreachable",
            Status::Failed | Status::Ignored => "v2_runner_on_failed",
        };
        self.stream(name, entry, event, out);
    }

    fn finish(&self, recap: &[HostRecap], event: &Event, progress: &Progress, out: &mut Printout) {
        let mut custom_stats = if self.shows_stats { progress.stats.clone() } else { Map::new() };
        let global_stats = custom_stats.shift_remove("_run").unwrap_or(json!({}));
        let mut document = json!({
            "stats": Map::from_iter(recap.iter().map(|host| (host.host.clone(), counts(host)))),
            "custom_stats": custom_stats,
            "global_custom_stats": global_stats,
        });
        if self.is_streamed {
            return self.stream("v2_playbook_on_stats", document, event, out);
        }
        let entry = |play: &Play| json!({ "play": play.description, "tasks": play.tasks });
        document["plays"] = self.plays.iter().map(entry).collect();
        out.say(results::json::for_programs(document, self.indent));
    }

    fn stream(&self, name: &str, mut entry: Value, event: &Event, out: &mut Printout) {
        entry["_event"] = name.into();
        entry["_timestamp"] = time(event).into();
        out.say(match self.indent {
            Some(_) => results::json::for_programs(entry, self.indent),
            None => results::json::compact(entry),
        });
    }
}

impl Callback for Json {
    fn handle(&mut self, event: &Event, progress: &Progress, out: &mut Printout) {
        if let Kind::PlayStarted { play, details, .. } = &event.kind {
            self.start_play(play, &details.place, event, out);
        } else if let Some(step) = progress.started_step(&event.kind) {
            self.start_task(step, event, out);
        } else if let Some(result) = host_result(&event.kind) {
            self.add_result(result, event, out);
        } else if let Some(recap) = progress.recap(&event.kind) {
            self.finish(recap, event, progress, out);
        }
    }

    fn needs_all_results(&self) -> bool {
        true
    }

    fn needs_stdout_alone(&self) -> bool {
        true
    }
}

fn time(event: &Event) -> String {
    time_of(event).strftime("%Y-%m-%dT%H:%M:%S.%6fZ").to_string()
}

fn result_values(play: &PlayResult, status: Status) -> Value {
    let mut values = whole_result(play);
    values.insert("action".into(), play.module.as_str().into());
    match status {
        Status::Failed => drop(values.insert("failed".into(), true.into())),
        Status::Skipped => drop(values.insert("skipped".into(), true.into())),
        _ => {}
    }
    values.into()
}

fn counts(recap: &HostRecap) -> Value {
    let HostRecap { ok, changed, unreachable, failed, skipped, rescued, ignored, .. } = recap;
    json!({
        "ok": ok,
        "changed": changed,
        "unreachable": unreachable,
        "failures": failed,
        "skipped": skipped,
        "rescued": rescued,
        "ignored": ignored,
    })
}
