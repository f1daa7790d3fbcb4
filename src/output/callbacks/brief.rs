//! The callbacks `minimal` and `oneline`, which print only each host's result, as `ansible` does.

use muster_events::{Event, Kind, PlayResult, Status, TaskResult};
use muster_inventory::Release;

use super::failure::Failures;
use super::{Callback, Progress};
use crate::output::printout::{Printout, Stream, coloured};
use crate::output::results::{ResultFormat, is_builtin, is_shown, tidy_result, whole_result};
use crate::output::text::{diff, printable, status_word};

pub struct Minimal {
    format: ResultFormat,
    failures: Failures,
}

pub struct OneLine {
    format: ResultFormat,
    release: Release,
}

impl Minimal {
    pub fn new(format: ResultFormat, release: Release) -> Self {
        Self { format, failures: Failures::new(release, Stream::Stdout) }
    }
}

impl OneLine {
    pub fn new(verbosity: u8, release: Release) -> Self {
        Self { format: ResultFormat::json(verbosity), release }
    }
}

impl Callback for Minimal {
    fn handle(&mut self, event: &Event, progress: &Progress, out: &mut Printout) {
        let Some((result, play)) = host_result(&event.kind) else { return };
        let status = status_of(result, play);
        let word = word(status);
        let has_failed = matches!(status, Status::Failed | Status::Unreachable);
        if has_failed && !play.looped {
            self.failures.explain(play, progress.step_of(&result.host), out);
        }
        for diff in &result.diffs {
            out.say(self::diff(diff) + "\n");
        }
        let text = if status == Status::Skipped {
            word.into()
        } else if status != Status::Unreachable && is_command(play) {
            let output = ["stdout", "stderr", "msg"].map(|key| text_of(play, key)).concat();
            printable(&format!("{} | rc={} >>\n{output}\n", word.trim_end_matches('!'), rc(play)))
        } else {
            let values = if has_failed { whole_result(play) } else { tidy_result(play) };
            format!("{word} => {}", self.format.dump(values.into(), Some(4), is_shown(play)))
        };
        say(result, status, &text, out);
    }

    fn needs_all_results(&self) -> bool {
        true
    }
}

impl Callback for OneLine {
    fn handle(&mut self, event: &Event, _: &Progress, out: &mut Printout) {
        let Some((result, play)) = host_result(&event.kind) else { return };
        let status = status_of(result, play);
        let word = word(status);
        if status == Status::Failed && is_command(play) && self.release.explains_failed_tasks() {
            say(result, status, &command_on_one_line("FAILED", play), out);
        }
        let text = match status {
            Status::Skipped => word.into(),
            Status::Unreachable => format!("{word}: {}", on_one_line(play, "msg")),
            Status::Ok | Status::Changed if is_command(play) => command_on_one_line(word, play),
            _ => {
                let json = self.format.dump(whole_result(play).into(), Some(0), is_shown(play));
                format!("{word} => {}", json.replace('\n', ""))
            }
        };
        say(result, status, &text, out);
    }

    fn needs_all_results(&self) -> bool {
        true
    }
}

/// The result of a whole task on one host. Of `meta` tasks, callbacks get only the skipped ones.
pub fn host_result(event: &Kind) -> Option<(&TaskResult, &PlayResult)> {
    let result = match event {
        Kind::TaskFinished(result) => result,
        Kind::MetaFinished(result) if result.status == Status::Skipped => result,
        _ => return None,
    };
    Some((result, result.play.as_deref()?))
}

/// The status that the task would have if nothing were ignored.
pub fn status_of(result: &TaskResult, play: &PlayResult) -> Status {
    match result.status {
        Status::Ignored if play.unreachable => Status::Unreachable,
        Status::Ignored => Status::Failed,
        status => status,
    }
}

fn word(status: Status) -> &'static str {
    match status {
        Status::Ok => "SUCCESS",
        Status::Changed => "CHANGED",
        Status::Skipped => "SKIPPED",
        Status::Unreachable => "UNREACHABLE!",
        Status::Failed | Status::Ignored => "FAILED!",
    }
}

/// Whether the result is shown as a command's output, and not as JSON.
fn is_command(play: &PlayResult) -> bool {
    ["command", "shell", "raw"].iter().any(|name| is_builtin(&play.module, name))
        && play.result.get("ansible_job_id").is_none()
}

fn text_of<'r>(play: &'r PlayResult, key: &str) -> &'r str {
    play.result[key].as_str().unwrap_or_default()
}

fn on_one_line(play: &PlayResult, key: &str) -> String {
    printable(&text_of(play, key).replace('\n', r"\n"))
}

fn command_on_one_line(word: &str, play: &PlayResult) -> String {
    let line = format!("{word} | rc={} | (stdout) {}", rc(play), on_one_line(play, "stdout"));
    match on_one_line(play, "stderr").as_str() {
        "" => line,
        stderr => format!("{line} (stderr) {stderr}"),
    }
}

fn rc(play: &PlayResult) -> i64 {
    play.result["rc"].as_i64().unwrap_or(-1)
}

fn say(result: &TaskResult, status: Status, text: &str, out: &mut Printout) {
    out.say(coloured(&status_word(status).1, &format!("{} | {text}", printable(&result.host))));
}
