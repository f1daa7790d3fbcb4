//! What is printed about a failed task besides its result: the error, and where the task is.

use std::collections::HashSet;

use muster_events::PlayResult;
use muster_inventory::Release;

use super::progress::{Step, is_in_file};
use crate::output::printout::{Printout, Stream};
use crate::output::results::is_builtin;
use crate::output::{diagnostics, printable};

pub struct Failures {
    release: Release,
    stream: Stream,
    /// The task that failed last, and its errors so far. Each is printed for only one host.
    explained: (u64, HashSet<String>),
}

impl Failures {
    pub fn new(release: Release, stream: Stream) -> Self {
        Self { release, stream, explained: Default::default() }
    }

    /// Prints the error that newer releases put before a failed result.
    pub fn explain(&mut self, play: &PlayResult, step: &Step, out: &mut Printout) {
        if !self.release.explains_failed_tasks() || play.result.get("msg").is_none() {
            return;
        }
        if self.explained.0 != step.details.id {
            self.explained = (step.details.id, HashSet::new());
        }
        let summary = summary(play);
        if self.explained.1.insert(summary.clone()) {
            let text = format!("[ERROR]: {summary}\n{}\n", origin(play, step));
            out.add(self.stream, "ERROR", self.stream.in_red(&printable(&text)));
        }
    }

    /// Quotes the task's line, if `explain` does not. That goes to standard error, since Ansible
    /// prints nothing like it.
    pub fn quote_task(&self, play: &PlayResult, out: &mut Printout) {
        if let Some(excerpt) = &play.excerpt
            && !self.release.explains_failed_tasks()
            && !diagnostics::is_stand_in()
        {
            out.add(Stream::Stderr, "INFO", printable(excerpt));
        }
    }
}

/// One line on why a task failed.
pub fn summary(play: &PlayResult) -> String {
    let source = if play.result.get("rc").is_some() {
        "Module failed: "
    } else if ["fail", "assert"].iter().any(|name| is_builtin(&play.module, name)) {
        "Action failed: "
    } else {
        ""
    };
    let message = &play.result["msg"];
    format!("Task failed: {source}{}", message.as_str().map_or(message.to_string(), str::to_owned))
}

/// The task's place and its own line. The lines around it may belong to a task with `no_log`.
fn origin(play: &PlayResult, step: &Step) -> String {
    if !is_in_file(&step.place) {
        return format!("Origin: <adhoc '{}' task>\n", play.module);
    }
    let quoted = play.excerpt.as_ref().and_then(|excerpt| excerpt.lines().nth(1));
    let Some((number, line)) = quoted.and_then(|quoted| quoted.trim_start().split_once(" | "))
    else {
        return format!("Origin: {}\n", step.place);
    };
    let indent = line.len() - line.trim_start_matches([' ', '-']).len();
    let column = indent + 1;
    let margin = " ".repeat(number.len() + column);
    format!("Origin: {}:{column}\n\n{number} {line}\n{margin}^ column {column}\n", step.place)
}
