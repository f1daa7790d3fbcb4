//! The `profile_tasks` callback: the time at each task's start, and the slowest tasks at the end.

use std::cmp::Reverse;

use anyhow::{Context, Result};
use indexmap::IndexMap;
use jiff::Zoned;
use jiff::fmt::strtime;
use jiff::tz::TimeZone;
use muster_events::Event;
use muster_inventory::Config;

use super::progress::{Step, time_of};
use super::{Callback, Progress};
use crate::output::printout::Printout;
use crate::output::{diagnostics, printable};

const SECTION: &str = "callback_profile_tasks";
const DEFAULT_TIME_FORMAT: &str = "%A %d %B %Y  %H:%M:%S %z";
const DEFAULT_LIMIT: usize = 20;

#[derive(Clone, Copy)]
enum Order {
    Descending,
    Ascending,
    AsRun,
}

pub struct ProfileTasks {
    order: Order,
    limit: usize,
    is_summary_only: bool,
    time_format: String,
    shows_places: bool,
    has_banner: bool,
    /// The times are in milliseconds since the Unix epoch.
    run_start: u64,
    last_start: u64,
    current: Option<u64>,
    timings: IndexMap<u64, Timing>,
}

struct Timing {
    name: String,
    place: String,
    milliseconds: u64,
}

impl ProfileTasks {
    pub fn new(config: &Config, verbosity: u8) -> Result<Self> {
        let order = |text: &str| match text {
            "descending" => Some(Order::Descending),
            "ascending" => Some(Order::Ascending),
            "none" => Some(Order::AsRun),
            _ => None,
        };
        let env = ["PROFILE_TASKS_SORT_ORDER"];
        let order =
            config.parsed(SECTION, "sort_order", &env, "descending, ascending or none", order)?;
        let limit = |text: &str| if text == "all" { Some(usize::MAX) } else { text.parse().ok() };
        let env = ["PROFILE_TASKS_TASK_OUTPUT_LIMIT"];
        let limit = config.parsed(SECTION, "task_output_limit", &env, "a number or all", limit)?;
        let summary_only = config.flag(SECTION, "summary_only", &["PROFILE_TASKS_SUMMARY_ONLY"])?;
        let now = jiff::Timestamp::now().as_millisecond().unsigned_abs();
        Ok(Self {
            order: order.unwrap_or(Order::Descending),
            limit: limit.unwrap_or(DEFAULT_LIMIT),
            is_summary_only: summary_only == Some(true),
            time_format: time_format(config)?,
            shows_places: verbosity > 1,
            has_banner: config.release().gives_timings_a_banner(),
            run_start: now,
            last_start: now,
            current: None,
            timings: IndexMap::new(),
        })
    }

    fn time_line(&self, event: &Event) -> String {
        let now = time_of(event).to_zoned(TimeZone::system());
        let line = format!(
            "{} ({})       {} ",
            strtime::format(&self.time_format, &now).unwrap_or_default(),
            span(event.time_ms.saturating_sub(self.last_start)),
            span(event.time_ms.saturating_sub(self.run_start))
        );
        printable(&format!("{line:*<76}*** "))
    }

    /// Charges the time since the last start to the task that started then.
    fn start(&mut self, step: Option<&Step>, now: u64) {
        if let Some(timing) = self.current.and_then(|id| self.timings.get_mut(&id)) {
            timing.milliseconds += now.saturating_sub(self.last_start);
        }
        self.last_start = now;
        self.current = step.map(|step| step.details.id);
        if let Some(Step { name, place, details, .. }) = step {
            let timing = || Timing { name: name.clone(), place: place.clone(), milliseconds: 0 };
            self.timings.entry(details.id).or_insert_with(timing);
        }
    }

    fn summary(&self, out: &mut Printout) {
        out.say(format!("{} ", "=".repeat(79)));
        let mut timings = Vec::from_iter(self.timings.values());
        match self.order {
            Order::Descending => timings.sort_by_key(|timing| Reverse(timing.milliseconds)),
            Order::Ascending => timings.sort_by_key(|timing| timing.milliseconds),
            Order::AsRun => {}
        }
        let columns = diagnostics::columns();
        for Timing { name, place, milliseconds } in timings.into_iter().take(self.limit) {
            let seconds = format!(" {:.2}s", *milliseconds as f64 / 1000.0);
            let mut text = format!("{:-<1$}{seconds:->9}", format!("{name} "), columns - 9);
            if self.shows_places {
                text += &format!("\n{:-<columns$}", format!("{place} "));
            }
            out.say(printable(&text));
        }
    }
}

impl Callback for ProfileTasks {
    fn handle(&mut self, event: &Event, progress: &Progress, out: &mut Printout) {
        if let Some(step) = progress.started_step(&event.kind) {
            if !self.is_summary_only {
                out.say(self.time_line(event));
            }
            self.start(Some(step), event.time_ms);
        } else if progress.recap(&event.kind).is_some() {
            if self.has_banner {
                out.banner("TASKS RECAP");
            }
            if self.has_banner || !self.is_summary_only {
                out.say(self.time_line(event));
            }
            self.start(None, event.time_ms);
            self.summary(out);
        }
    }
}

fn time_format(config: &Config) -> Result<String> {
    let configured = config.text(SECTION, "datetime_format", &["PROFILE_TASKS_DATETIME_FORMAT"]);
    let format = match configured.as_deref() {
        None => DEFAULT_TIME_FORMAT,
        Some("iso8601") => "%Y-%m-%dT%H:%M:%S.%f",
        Some(format) => format,
    };
    // Python's `%f` always has six digits.
    let format = format.replace("%f", "%6f");
    strtime::format(&format, &Zoned::now()).context("datetime_format of profile_tasks")?;
    Ok(format)
}

/// A length of time as `0:01:02.345`.
fn span(milliseconds: u64) -> String {
    let seconds = milliseconds / 1000;
    let fraction = milliseconds % 1000;
    format!("{}:{:02}:{:02}.{fraction:03}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}
