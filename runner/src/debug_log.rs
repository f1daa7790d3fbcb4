//! What the runner writes to the debug log: remote commands, and the events that give them context.
//!
//! Secrets are masked where the log is written. What cannot be masked, because nothing tells it from
//! other text, is left out here: a command's input, the contents of files, and all of a `no_log`
//! task.

use std::fmt::Write;
use std::time::Instant;

use anyhow::Result;
use muster_events::Kind;
use muster_tasks::{Fields, Output, Part, Script, Supervision};
use tracing::{Level, debug, enabled};

/// The most that is logged of one script or one stream.
const MAX_BYTES: usize = 64 << 10;

tokio::task_local! {
    static IS_SECRET: bool;
}

/// Runs `work`. If `is_secret`, only the exit codes and times of its commands are logged.
pub fn with_no_log<T>(is_secret: bool, work: impl Future<Output = T>) -> impl Future<Output = T> {
    IS_SECRET.scope(is_secret, work)
}

/// A command that has been logged as started. If it is dropped, the command was abandoned.
pub(crate) struct LoggedCommand<'a> {
    host: &'a str,
    started: Instant,
    shown: Shown,
    has_ended: bool,
}

/// How much of a command's output may be logged.
#[derive(Clone, Copy, PartialEq)]
enum Shown {
    All,
    /// The script prints files, so only its short fields and its logs are shown.
    WithoutFiles,
    Nothing,
}

impl<'a> LoggedCommand<'a> {
    /// Logs the script. Returns `None` if there is no log.
    pub fn start(host: &'a str, script: &Script, supervision: Supervision) -> Option<Self> {
        if !enabled!(Level::DEBUG) {
            return None;
        }
        let is_payload =
            |part: &Part<'_>| matches!(part, Part::Fixed(text) if text.starts_with("_m_cargo="));
        let parts = script.parts().skip(1).filter(|part| !is_payload(part));
        let code: String = parts.map(|part| part.code()).collect();
        let shown = if IS_SECRET.try_with(|is_secret| *is_secret) == Ok(true) {
            Shown::Nothing
        } else if supervision != Supervision::Foreign && prints_files(&code) {
            Shown::WithoutFiles
        } else {
            Shown::All
        };
        match shown {
            Shown::Nothing => debug!("{host}: run a command that no_log hides"),
            _ => debug!("{host}: run\n{}", indented(code.as_bytes())),
        }
        Some(Self { host, started: Instant::now(), shown, has_ended: false })
    }

    pub fn end(mut self, outcome: Result<&Output, &anyhow::Error>) {
        self.has_ended = true;
        let host = self.host;
        let seconds = self.started.elapsed().as_secs_f64();
        match outcome {
            Ok(output) => {
                let streams = describe_output(output, self.shown);
                debug!("{host}: exit code {} after {seconds:.3} s{streams}", output.code);
            }
            Err(error) => debug!("{host}: no exit code after {seconds:.3} s: {error:#}"),
        }
    }
}

impl Drop for LoggedCommand<'_> {
    fn drop(&mut self) {
        if !self.has_ended {
            let seconds = self.started.elapsed().as_secs_f64();
            debug!("{}: the command was abandoned after {seconds:.3} s", self.host);
        }
    }
}

fn prints_files(code: &str) -> bool {
    let mut words = code.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words.any(|word| matches!(word, "cat" | "dd" | "base64")) || code.contains("head -c")
}

fn describe_output(output: &Output, shown: Shown) -> String {
    let mut text = String::new();
    if shown == Shown::Nothing {
        return text;
    }
    let mut add = |title: &str, bytes: &[u8], is_shown: bool| {
        let bytes = bytes.trim_ascii();
        let is_text = str::from_utf8(bytes).is_ok() && !bytes.contains(&0);
        match is_shown && is_text {
            true if bytes.is_empty() => write!(text, "\n  {title}"),
            true => write!(text, "\n  {title}:\n{}", indented(bytes)),
            false => write!(text, "\n  {title}: {} bytes, not logged", bytes.len()),
        }
        .ok();
    };
    let before_fields = Fields::preamble(&output.stdout);
    if !before_fields.is_empty() {
        add("stdout", before_fields, shown == Shown::All);
    }
    for (name, value) in Fields::parse(&output.stdout).under("") {
        add(&format!("field {name}"), value, is_field_shown(name, value, shown));
    }
    if !output.stderr.is_empty() {
        add("stderr", &output.stderr, true);
    }
    text
}

fn is_field_shown(name: &str, value: &[u8], shown: Shown) -> bool {
    if matches!(name, "content" | "dump" | "start") || name.starts_with("file ") {
        return false;
    }
    let is_one_line = !value.trim_ascii().contains(&b'\n');
    shown == Shown::All || is_one_line || name == "output" || name.ends_with("log")
}

/// The text with each line indented. A long text is cut between two lines, so that no secret is
/// cut in half and then missed by the mask.
fn indented(bytes: &[u8]) -> String {
    let mut text = String::new();
    for line in String::from_utf8_lossy(bytes).lines() {
        if text.len() + line.len() > MAX_BYTES {
            text += &format!("    (cut short; there are {} bytes in all)\n", bytes.len());
            break;
        }
        text.extend(["    ", line, "\n"]);
    }
    text.trim_end().to_owned()
}

/// Logs the events that say what the commands around them are for.
pub(crate) fn log_event(kind: &Kind) {
    match kind {
        Kind::PhaseStarted { phase } => debug!("phase: {phase}"),
        Kind::PlayStarted { play, .. } => debug!("play: {play}"),
        Kind::HostJudged { host, state, detail } => debug!("{host}: {state}: {detail}"),
        Kind::TaskStarted { host, task } => debug!("{host}: task: {task}"),
        Kind::Waiting { host, reason } => debug!("{host}: waiting for {reason}"),
        Kind::TaskFinished(result) => {
            let messages = || result.messages.iter().map(|text| format!("\n  {text}"));
            let messages = || messages().filter(|_| result.play.is_none()).collect::<String>();
            debug!("{}: {:?}: {}{}", result.host, result.status, result.task, messages());
        }
        Kind::Warning { host: Some(host), message } => debug!("{host}: warning: {message}"),
        Kind::Warning { host: None, message } => debug!("warning: {message}"),
        Kind::Error { message } => debug!("error: {message}"),
        Kind::RunFinished { exit_code, .. } => debug!("the run ends with exit code {exit_code}"),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn described(script: &str, stdout: &[u8]) -> String {
        let shown = if prints_files(script) { Shown::WithoutFiles } else { Shown::All };
        describe_output(&Output { stdout: stdout.to_vec(), ..Output::default() }, shown)
    }

    #[test]
    fn output_is_shown_unless_it_may_be_a_file() {
        for (script, stdout, expected) in [
            ("uname", &b"a\nb\n"[..], "\n  stdout:\n    a\n    b"),
            ("uname", b"\xff\xfe", "\n  stdout: 2 bytes, not logged"),
            ("dd if=key", b"abc", "\n  stdout: 3 bytes, not logged"),
            ("curl", b"\x1efield content\nabc", "\n  field content: 3 bytes, not logged"),
            ("cat a", b"\x1efield config\na\nb", "\n  field config: 3 bytes, not logged"),
            ("cat a", b"\x1efield id\n7\n\x1efield on\n", "\n  field id:\n    7\n  field on"),
            ("cat a", b"\x1efield output\na\nb", "\n  field output:\n    a\n    b"),
        ] {
            assert_eq!(described(script, stdout), expected);
        }
    }
}
