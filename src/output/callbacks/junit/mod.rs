//! The `junit` callback: a file for each playbook, with a test case for each task on each host.

mod options;
mod xml;

use std::path::Path;

use anyhow::{Context, Result};
use indexmap::IndexMap;
use muster_events::{Event, Kind, PlayResult, Status, TaskResult};
use muster_inventory::Release;

use self::options::Options;
use self::xml::{TestCase, Verdict};
use super::brief::{host_result, status_of};
use super::progress::{Step, time_of};
use super::{Callback, Progress, failure, warn};
use crate::output::printout::Printout;
use crate::output::results::{ResultFormat, is_builtin, is_shown, whole_result};

pub struct Junit {
    options: Options,
    format: ResultFormat,
    release: Release,
    /// By task, in the order in which the tasks first started.
    cases: IndexMap<u64, Vec<TestCase>>,
}

impl Junit {
    pub fn new(verbosity: u8, release: Release) -> Result<Self> {
        let options = Options::from_environment();
        std::fs::create_dir_all(&options.folder)
            .with_context(|| format!("cannot make {}", options.folder.display()))?;
        Ok(Self { options, format: ResultFormat::json(verbosity), release, cases: IndexMap::new() })
    }

    fn name_of(&self, step: &Step) -> String {
        match step.details.arguments.as_deref().filter(|_| self.options.shows_arguments) {
            None | Some("") => step.name.clone(),
            Some(arguments) => format!("{} {arguments}", step.name),
        }
    }

    fn has_failed(&self, name: &str, result: &TaskResult, play: &PlayResult) -> bool {
        let has_failed = match result.status {
            Status::Failed => true,
            Status::Ignored if self.options.fails_on_ignore => true,
            _ => self.options.fails_on_change && play.changed,
        };
        if has_failed && name.contains("EXPECTED FAILURE") {
            return false;
        }
        has_failed != name.contains("TOGGLE RESULT")
    }

    fn verdict(&self, name: &str, result: &TaskResult, play: &PlayResult) -> Verdict {
        if result.status == Status::Skipped {
            let reason = play.result["skip_reason"].as_str().unwrap_or("skipped");
            return Verdict::Skipped { reason: reason.into() };
        }
        let output = self.format.dump(whole_result(play).into(), Some(0), is_shown(play));
        if !self.has_failed(name, result, play) {
            return Verdict::Passed { output };
        }
        let has_error = status_of(result, play) == Status::Failed && !play.censored;
        if has_error && self.release.explains_failed_tasks() {
            return Verdict::Error { message: failure::summary(play), output };
        }
        let message = match play.result.get("msg") {
            Some(message) => message.as_str().map_or(message.to_string(), str::to_owned),
            None => format!("rc={}", play.result["rc"].as_i64().unwrap_or(0)),
        };
        Verdict::Failure { message, output }
    }

    fn add(&mut self, host: &str, milliseconds: u64, verdict: Verdict, step: &Step, play: &str) {
        let name = self.name_of(step);
        let has_failed = matches!(verdict, Verdict::Failure { .. } | Verdict::Error { .. });
        let is_left_out = is_builtin(&step.details.module, "setup") && !self.options.includes_setup;
        if is_left_out || !has_failed && !name.starts_with(&self.options.prefix) {
            return;
        }
        self.cases.entry(step.details.id).or_default().push(TestCase {
            name: format!("[{host}] {play}: {name}"),
            class: self.options.class_of(&step.place),
            milliseconds,
            verdict,
        });
    }

    fn write(&self, playbook: &str, event: &Event) -> Result<()> {
        let suite = Path::new(playbook).file_stem().unwrap_or("__adhoc_playbook__".as_ref());
        let suite = suite.to_string_lossy();
        let path =
            self.options.folder.join(format!("{suite}-{}.xml", time_of(event).strftime("%s.%6f")));
        let cases = Vec::from_iter(self.cases.values().flatten());
        std::fs::write(&path, xml::document(&suite, &cases)?)
            .with_context(|| format!("junit: cannot write {}", path.display()))
    }
}

impl Callback for Junit {
    fn handle(&mut self, event: &Event, progress: &Progress, out: &mut Printout) {
        if let Some(step) = progress.started_step(&event.kind) {
            self.cases.entry(step.details.id).or_default();
        } else if let Some((result, play)) = host_result(&event.kind) {
            // As in Ansible, a host that cannot be reached has no test case.
            if !play.unreachable {
                let step = progress.step_of(&result.host);
                let verdict = self.verdict(&self.name_of(step), result, play);
                self.add(&result.host, result.duration_ms, verdict, step, &progress.play);
            }
        } else if let Kind::Included { included, hosts, .. } = &event.kind {
            let step = progress.step_of(hosts.first().map_or("", String::as_str));
            let output = format!("{included}: [{}]", hosts.join(", "));
            self.add("include", 0, Verdict::Passed { output }, step, &progress.play);
        } else if progress.recap(&event.kind).is_some()
            && let Err(error) = self.write(progress.playbook.as_deref().unwrap_or_default(), event)
        {
            warn(&format!("{error:#}"), out);
        }
    }

    fn writes_files(&self) -> bool {
        true
    }

    fn needs_all_results(&self) -> bool {
        true
    }

    fn needs_arguments(&self) -> bool {
        self.options.shows_arguments
    }
}
