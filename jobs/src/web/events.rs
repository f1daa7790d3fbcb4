//! A log's entries, as AWX's job events.

use std::io;

use muster_events::{HostRecap, Status};
use serde_json::{Value, json};

use super::Web;
use super::error::ApiError;
use super::lists::{Listing, matches_condition};
use super::request::Request;
use super::response::{self, JSON, RouteResult};
use crate::log::{Class, Entry, EntryLocation, Reader};
use crate::store::Condition;
use crate::time_text;

/// The fields that events can be filtered by. The first six can be read from the index alone.
const FIELDS: [&str; 11] = [
    "id",
    "counter",
    "start_line",
    "end_line",
    "failed",
    "changed",
    "event",
    "host_name",
    "play",
    "task",
    "stdout",
];

struct Events {
    run: i64,
    log: Reader,
    conditions: Vec<Condition>,
    /// How much of each event's text is returned.
    max_text_bytes: u64,
}

pub fn list(web: &Web, request: &Request) -> RouteResult {
    let run = web.run(request)?.id;
    let log = web.log(request)?;
    let mut listing = Listing::from_request(request)?;
    let (order, backwards) = listing.order.unwrap_or(("id", false));
    let mut fields = listing.conditions.iter().map(|condition| condition.field.as_str());
    if let Some(unknown) = fields
        .find(|field| !FIELDS.contains(field))
        .or(Some(order).filter(|order| !FIELDS[..4].contains(order) && *order != "created"))
    {
        return Err(ApiError::bad_request(format!(
            "Events cannot be filtered or ordered by '{unknown}'."
        )));
    }
    let no_truncate = request
        .parameter("no_truncate")
        .is_some_and(|value| !matches!(value, "false" | "False" | "0"));
    // `awx --monitor` sends `no_truncate` without paging, and never asks for a second page.
    if no_truncate && request.parameter("page_size").or(request.parameter("page")).is_none() {
        listing.size = usize::MAX;
    }
    let from_line =
        request.number("start_line__gte")?.map(|line| log.first_from_line(line)).transpose()?;
    let numbers = from_line.max(request.number("counter__gt")?).unwrap_or(0)..log.len;
    let events = Events {
        run,
        log,
        conditions: std::mem::take(&mut listing.conditions),
        max_text_bytes: if no_truncate { u64::MAX } else { 1024 },
    };
    let mut count = 0;
    events.log.scan(numbers.clone(), false, |location| {
        count += usize::from(events.is_match(location)?);
        Ok(true)
    })?;
    let head = Value::from(listing.head(count)?).to_string();
    let page = listing.skip()..listing.skip().saturating_add(listing.size);
    Ok(response::streamed(JSON, move |out| {
        write!(out, r#"{},"results":["#, head.trim_end_matches('}'))?;
        let mut position = 0;
        events.log.scan(numbers, backwards, |location| {
            if events.is_match(location)? {
                if page.contains(&position) {
                    let separator = if position == page.start { "" } else { "," };
                    write!(out, "{separator}{}", events.describe(location)?)?;
                }
                position += 1;
            }
            Ok(position < page.end)
        })?;
        write!(out, "]}}")
    }))
}

fn indexed_field(location: EntryLocation, field: &str) -> Option<Value> {
    Some(match field {
        "id" | "counter" => (location.number + 1).into(),
        "start_line" => location.start.line.into(),
        "end_line" => location.end.line.into(),
        "failed" => location.end.has_failed().into(),
        "changed" => location.end.has_changed().into(),
        _ => return None,
    })
}

impl Events {
    fn is_match(&self, location: EntryLocation) -> io::Result<bool> {
        for condition in &self.conditions {
            let value = match indexed_field(location, &condition.field) {
                Some(value) => value,
                None => {
                    let mut event = self.describe(location)?;
                    event[&condition.field].take()
                }
            };
            if !matches_condition(&value, condition) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn describe(&self, location: EntryLocation) -> io::Result<Value> {
        let entry = self.log.entry(location)?;
        let (text, is_truncated) = self.log.text(location, self.max_text_bytes)?;
        let mut data = json!({ "play": entry.play, "task": entry.task });
        if let Some(outcome) = &entry.outcome {
            let ignored = (outcome.status == Status::Ignored).then_some(true);
            let outcome_fields = json!({
                "host": entry.host,
                "res": outcome.result,
                "diffs": outcome.diffs,
                "duration": outcome.duration_ms as f64 / 1000.0,
                "ignore_errors": ignored,
            });
            super::templates::merge(&mut data, outcome_fields);
        }
        if let Some(end) = &entry.end {
            data = statistics(&end.recap);
        }
        let stdout: String = if is_truncated {
            format!("{text}…")
        } else {
            text.strip_suffix('\n').unwrap_or(&text).into()
        };
        let mut event = json!({
            "type": "job_event",
            "job": self.run,
            "created": time_text(entry.time),
            "event": event_name(&entry),
            "event_data": data,
            "host_name": entry.host,
            "play": entry.play,
            "task": entry.task,
            "stdout": stdout,
        });
        FIELDS
            .iter()
            .filter_map(|field| Some((field, indexed_field(location, field)?)))
            .for_each(|(field, value)| event[field] = value);
        Ok(event)
    }
}

fn event_name(entry: &Entry) -> String {
    let result = match entry.outcome.as_ref().map(|outcome| outcome.status) {
        Some(Status::Failed | Status::Ignored) => "failed",
        Some(Status::Unreachable) => "unreachable",
        Some(Status::Skipped) => "skipped",
        _ => "ok",
    };
    match entry.class {
        Class::Result => format!("runner_on_{result}"),
        Class::Item => format!("runner_item_on_{result}"),
        Class::Start => "playbook_on_start".into(),
        Class::Play => "playbook_on_play_start".into(),
        Class::Step => "playbook_on_task_start".into(),
        Class::Recap => "playbook_on_stats".into(),
        Class::Warning => "warning".into(),
        Class::Error => "error".into(),
        Class::Text => "verbose".into(),
    }
}

fn statistics(recap: &[HostRecap]) -> Value {
    let by_host = |count: fn(&HostRecap) -> u32| {
        recap
            .iter()
            .filter(|host| count(host) > 0)
            .map(|host| (host.host.clone(), count(host)))
            .collect::<Value>()
    };
    json!({
        "ok": by_host(|host| host.ok),
        "changed": by_host(|host| host.changed),
        "dark": by_host(|host| host.unreachable),
        "failures": by_host(|host| host.failed),
        "skipped": by_host(|host| host.skipped),
        "rescued": by_host(|host| host.rescued),
        "ignored": by_host(|host| host.ignored),
        "processed": by_host(|_| 1),
    })
}
