//! A run's log is three append-only files: its text, its entries as JSON lines, and an index. The
//! index is written last, so every entry that it lists is complete.

mod reader;
mod summary;
mod writer;

use std::path::{Path, PathBuf};

use muster_events::{Diff, HostRecap, Status};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::reader::{EntryLocation, Reader};
pub use self::summary::Summary;
pub use self::writer::Writer;

const EXTENSIONS: [&str; 3] = ["txt", "entries", "index"];

/// The folder's name gives the format's version.
fn path_of(state: &Path, run: i64, extension: &str) -> PathBuf {
    state.join(format!("logs-1/{}/{run}.{extension}", run / 1000))
}

pub fn delete(state: &Path, run: i64) -> std::io::Result<()> {
    EXTENSIONS.iter().rev().try_for_each(|extension| {
        match std::fs::remove_file(path_of(state, run, extension)) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
            other => other,
        }
    })
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Class {
    #[default]
    Text,
    Start,
    /// The start of a play, or of a cluster command's phase.
    Play,
    Step,
    Result,
    Item,
    Warning,
    Error,
    Recap,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    pub class: Class,
    pub time: i64,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub play: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub task: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub host: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end: Option<RunEnd>,
}

#[derive(Serialize, Deserialize)]
pub struct Outcome {
    pub status: Status,
    pub duration_ms: u64,
    /// The task's result, reduced to what the log's text also shows.
    pub result: Value,
    pub diffs: Vec<Diff>,
}

#[derive(Serialize, Deserialize)]
pub struct RunEnd {
    pub exit_code: u8,
    pub recap: Vec<HostRecap>,
}

/// One record of the index. `text`, `entry` and `line` say where a log entry ends: as byte offsets
/// in the text and entries files, and as a line count.
#[derive(Clone, Copy, Default)]
pub struct IndexRecord {
    text: u64,
    entry: u64,
    pub line: u64,
    /// A hash of the host's name, so that a filter need not read the entries.
    host: u32,
    flags: u32,
}

impl IndexRecord {
    const SIZE: usize = 32;
    const FAILED: u32 = 1;
    const CHANGED: u32 = 2;
    /// Marks a task's start or a host's result, which are the entries that the summary reads.
    const TIMED: u32 = 4;

    fn to_bytes(self) -> Vec<u8> {
        let host_and_flags = u64::from(self.host) << 32 | u64::from(self.flags);
        [self.text, self.entry, self.line, host_and_flags]
            .into_iter()
            .flat_map(u64::to_le_bytes)
            .collect()
    }

    fn from_bytes(bytes: &[u8]) -> Self {
        let word =
            |index: usize| bytes.as_chunks().0.get(index).copied().map_or(0, u64::from_le_bytes);
        Self {
            text: word(0),
            entry: word(1),
            line: word(2),
            host: (word(3) >> 32) as u32,
            flags: word(3) as u32,
        }
    }

    pub fn has_failed(self) -> bool {
        self.flags & Self::FAILED != 0
    }

    pub fn has_changed(self) -> bool {
        self.flags & Self::CHANGED != 0
    }

    /// Whether the entry may be about `host`. Hashes can collide, so on rare occasions this is true
    /// for another host's entry.
    pub fn may_be_from_host(self, host: &str) -> bool {
        self.host == hash(host)
    }
}

/// FNV-1a. The hash is stored in the index, so it must be the same in every release.
fn hash(host: &str) -> u32 {
    host.bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}
