//! Turning a run's events into its log.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{BufWriter, Result, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use muster_events::{Kind, Shown, Status, TaskResult};
use serde_json::json;

use super::{Class, End, Entry, Mark, Outcome, PARTS, Reader, hash, path_of};

pub struct Writer {
    text: BufWriter<File>,
    entries: BufWriter<File>,
    index: File,
    /// Not yet in the index.
    marks: Vec<u8>,
    last: Mark,
    play: String,
    task: String,
}

impl Writer {
    /// Goes on after the last whole entry, if there is a log already.
    pub fn open(state: &Path, run: i64) -> Result<Self> {
        let reader = Reader::open(state, run)?;
        let last = reader.mark_before(reader.len)?;
        let lengths = [last.text, last.entry, (reader.len * Mark::SIZE) as u64];
        let open = |part: usize| {
            let path = path_of(state, run, PARTS[part]);
            DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(state))?;
            let file = OpenOptions::new().append(true).create(true).mode(0o600).open(path)?;
            file.set_len(lengths[part]).map(|()| file)
        };
        Ok(Self {
            text: BufWriter::new(open(0)?),
            entries: BufWriter::new(open(1)?),
            index: open(2)?,
            marks: Vec::new(),
            last,
            play: String::new(),
            task: String::new(),
        })
    }

    /// Of the server's own, or what a child printed that is no event.
    pub fn say(&mut self, class: Class, text: &str) -> Result<()> {
        let shown =
            |c: char| if c.is_control() && !matches!(c, '\n' | '\t') { '\u{fffd}' } else { c };
        let text: String =
            text.trim_end().chars().filter(|c| *c != '\r').map(shown).chain(['\n']).collect();
        self.add(&Entry { class, time: crate::now(), ..Entry::default() }, &text)
    }

    pub fn take(&mut self, Shown { event, text }: Shown) -> Result<()> {
        let mut entry = Entry { time: event.time_ms as i64, ..Entry::default() };
        entry.class = match event.kind {
            Kind::RunStarted { .. } => Class::Start,
            Kind::PlayStarted { play, .. } | Kind::PhaseStarted { phase: play } => {
                (self.play, self.task) = (play, String::new());
                Class::Play
            }
            Kind::StepStarted { task, .. } => {
                entry.task.clone_from(&task);
                self.task = task;
                Class::Step
            }
            Kind::TaskFinished(result) => describe(&mut entry, result, Class::Result),
            Kind::ItemFinished(result) => describe(&mut entry, result, Class::Item),
            Kind::RunFinished { exit_code, recap } => {
                entry.end = Some(End { exit_code, recap });
                Class::Recap
            }
            _ if text.is_empty() => return Ok(()),
            Kind::Error { .. } => Class::Error,
            Kind::Warning { host, .. } => {
                entry.host = host.unwrap_or_default();
                Class::Warning
            }
            Kind::Output { host, .. }
            | Kind::HostJudged { host, .. }
            | Kind::Waiting { host, .. }
            | Kind::DriftFound { host, .. } => {
                (entry.host, entry.task) = (host, self.task.clone());
                Class::Text
            }
            _ => Class::Text,
        };
        entry.play.clone_from(&self.play);
        self.add(&entry, &text)
    }

    fn add(&mut self, entry: &Entry, text: &str) -> Result<()> {
        let mut json = serde_json::to_vec(entry)?;
        json.push(b'\n');
        self.text.write_all(text.as_bytes())?;
        self.entries.write_all(&json)?;
        let status = entry.outcome.as_ref().map(|outcome| outcome.status);
        let flags = [
            (
                Mark::FAILED,
                entry.class == Class::Error
                    || matches!(status, Some(Status::Failed | Status::Unreachable)),
            ),
            (Mark::CHANGED, status == Some(Status::Changed)),
            (Mark::TIMED, matches!(entry.class, Class::Step | Class::Result)),
        ];
        self.last = Mark {
            text: self.last.text + text.len() as u64,
            entry: self.last.entry + json.len() as u64,
            line: self.last.line + memchr::memchr_iter(b'\n', text.as_bytes()).count() as u64,
            host: hash(&entry.host),
            flags: flags.iter().filter(|(_, is_set)| *is_set).map(|(flag, _)| flag).sum(),
        };
        self.marks.extend(self.last.to_bytes());
        if self.marks.len() > 1000 * Mark::SIZE { self.publish() } else { Ok(()) }
    }

    /// Lets readers see what has been added.
    pub fn publish(&mut self) -> Result<()> {
        self.text.flush()?;
        self.entries.flush()?;
        self.index.write_all(&std::mem::take(&mut self.marks))
    }

    pub fn close(mut self) -> Result<()> {
        self.publish()?;
        [self.text.get_ref(), self.entries.get_ref(), &self.index]
            .into_iter()
            .try_for_each(File::sync_data)
    }
}

fn describe(entry: &mut Entry, result: TaskResult, class: Class) -> Class {
    let TaskResult { host, task, status, messages, diffs, duration_ms, play } = result;
    let result = match play {
        // Any other result may hold a secret that nobody asked to see.
        Some(play)
            if play.show
                || matches!(status, Status::Failed | Status::Unreachable | Status::Ignored) =>
        {
            play.result
        }
        Some(_) => json!({ "changed": status == Status::Changed }),
        None => json!({ "changed": status == Status::Changed, "msg": messages.join("\n") }),
    };
    (entry.host, entry.task, entry.outcome) =
        (host, task, Some(Outcome { status, duration_ms, result, diffs }));
    class
}
