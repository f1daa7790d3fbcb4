//! Writes a run's events to its log.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{BufWriter, Result, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use muster_events::{Kind, RenderedEvent, Retry, Status, TaskResult};
use serde_json::json;

use super::{Class, EXTENSIONS, Entry, IndexRecord, Outcome, Reader, RunEnd, hash, path_of};

pub struct Writer {
    text: BufWriter<File>,
    entries: BufWriter<File>,
    index: File,
    /// Index records that have not been written to the index file yet.
    pending_records: Vec<u8>,
    last: IndexRecord,
    play: String,
    task: String,
}

impl Writer {
    /// Opens a run's log. If it exists already, writing continues after its last complete entry.
    pub fn open(state: &Path, run: i64) -> Result<Self> {
        let reader = Reader::open(state, run)?;
        let last = reader.record_before(reader.len)?;
        let lengths = [last.text, last.entry, (reader.len * IndexRecord::SIZE) as u64];
        let open = |file_index: usize| {
            let path = path_of(state, run, EXTENSIONS[file_index]);
            DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(state))?;
            let file = OpenOptions::new().append(true).create(true).mode(0o600).open(path)?;
            file.set_len(lengths[file_index]).map(|()| file)
        };
        Ok(Self {
            text: BufWriter::new(open(0)?),
            entries: BufWriter::new(open(1)?),
            index: open(2)?,
            pending_records: Vec::new(),
            last,
            play: String::new(),
            task: String::new(),
        })
    }

    /// Adds a message from the server itself, or output of the child that is not an event.
    pub fn write_message(&mut self, class: Class, text: &str) -> Result<()> {
        let printable =
            |c: char| if c.is_control() && !matches!(c, '\n' | '\t') { '\u{fffd}' } else { c };
        let text: String =
            text.trim_end().chars().filter(|c| *c != '\r').map(printable).chain(['\n']).collect();
        self.add(&Entry { class, time: crate::now(), ..Entry::default() }, &text)
    }

    pub fn write_event(&mut self, RenderedEvent { event, text }: RenderedEvent) -> Result<()> {
        let mut entry = Entry { time: event.time_ms as i64, ..Entry::default() };
        entry.class = match event.kind {
            Kind::RunStarted { .. } => Class::Start,
            Kind::PlayStarted { play, .. } | Kind::PhaseStarted { phase: play } => {
                self.play = play;
                self.task = String::new();
                Class::Play
            }
            Kind::StepStarted { task, .. } => {
                entry.task.clone_from(&task);
                self.task = task;
                Class::Step
            }
            Kind::TaskFinished(result) => set_outcome(&mut entry, result, Class::Result),
            Kind::ItemFinished(result) => set_outcome(&mut entry, result, Class::Item),
            Kind::RunFinished { exit_code, recap } => {
                entry.end = Some(RunEnd { exit_code, recap });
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
            | Kind::TaskRetried(Retry { host, .. })
            | Kind::HandlerNotified { host, .. }
            | Kind::MetaFinished(TaskResult { host, .. })
            | Kind::DriftFound { host, .. } => {
                entry.host = host;
                entry.task = self.task.clone();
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
        let has_failed = entry.class == Class::Error
            || matches!(status, Some(Status::Failed | Status::Unreachable));
        let flags = [
            (IndexRecord::FAILED, has_failed),
            (IndexRecord::CHANGED, status == Some(Status::Changed)),
            (IndexRecord::TIMED, matches!(entry.class, Class::Step | Class::Result)),
        ];
        self.last = IndexRecord {
            text: self.last.text + text.len() as u64,
            entry: self.last.entry + json.len() as u64,
            line: self.last.line + memchr::memchr_iter(b'\n', text.as_bytes()).count() as u64,
            host: hash(&entry.host),
            flags: flags.iter().filter(|(_, is_set)| *is_set).map(|(flag, _)| flag).sum(),
        };
        self.pending_records.extend(self.last.to_bytes());
        if self.pending_records.len() > 1000 * IndexRecord::SIZE { self.publish() } else { Ok(()) }
    }

    /// Makes the entries added so far visible to readers.
    pub fn publish(&mut self) -> Result<()> {
        self.text.flush()?;
        self.entries.flush()?;
        self.index.write_all(&std::mem::take(&mut self.pending_records))
    }

    pub fn close(mut self) -> Result<()> {
        self.publish()?;
        [self.text.get_ref(), self.entries.get_ref(), &self.index]
            .into_iter()
            .try_for_each(File::sync_data)
    }
}

fn set_outcome(entry: &mut Entry, result: TaskResult, class: Class) -> Class {
    let TaskResult { host, task, status, messages, diffs, duration_ms, play } = result;
    let result = match play {
        // A result is stored only if the task shows it or has failed. Any other result may hold a
        // secret that nobody asked to see.
        Some(play)
            if play.show
                || matches!(status, Status::Failed | Status::Unreachable | Status::Ignored) =>
        {
            play.result
        }
        Some(_) => json!({ "changed": status == Status::Changed }),
        None => json!({ "changed": status == Status::Changed, "msg": messages.join("\n") }),
    };
    entry.host = host;
    entry.task = task;
    entry.outcome = Some(Outcome { status, duration_ms, result, diffs });
    class
}
