//! Reads any part of a log, at a cost that does not depend on the log's size.

use std::fs::File;
use std::io::{ErrorKind, Result, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::{EXTENSIONS, Entry, IndexRecord, RunEnd, path_of};

/// A view of the log as it was when the reader was opened.
pub struct Reader {
    /// The log's files, in the order of `EXTENSIONS`. Empty if the run has not started.
    files: Vec<File>,
    /// The number of entries.
    pub len: usize,
}

/// Where one entry starts and ends in the log's files.
#[derive(Clone, Copy)]
pub struct EntryLocation {
    pub number: usize,
    pub start: IndexRecord,
    pub end: IndexRecord,
}

impl EntryLocation {
    pub fn has_text(&self) -> bool {
        self.end.text > self.start.text
    }

    pub fn is_timed(&self) -> bool {
        self.end.flags & IndexRecord::TIMED != 0
    }
}

impl Reader {
    pub fn open(state: &Path, run: i64) -> Result<Self> {
        let opened = EXTENSIONS.iter().map(|extension| File::open(path_of(state, run, extension)));
        let files = match opened.collect::<Result<Vec<_>>>() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Ok(Self { files: Vec::new(), len: 0 });
            }
            files => files?,
        };
        let len = files[2].metadata()?.len() as usize / IndexRecord::SIZE;
        let mut reader = Self { len, files };
        // After a power cut the index may have reached the disk before the rest.
        let text_bytes = reader.files[0].metadata()?.len();
        let entries_bytes = reader.files[1].metadata()?.len();
        let is_complete = |record: IndexRecord| {
            record.text <= text_bytes && (1..=entries_bytes).contains(&record.entry)
        };
        while reader.len > 0 && !is_complete(reader.record_before(reader.len)?) {
            reader.len -= 1;
        }
        Ok(reader)
    }

    fn bytes(&self, file_index: usize, range: Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = vec![0; range.end.saturating_sub(range.start) as usize];
        self.files
            .get(file_index)
            .map_or(Ok(()), |file| file.read_exact_at(&mut bytes, range.start))
            .map(|()| bytes)
    }

    /// The index record before entry `number`, which says where that entry starts.
    pub fn record_before(&self, number: usize) -> Result<IndexRecord> {
        let end = (number * IndexRecord::SIZE) as u64;
        Ok(IndexRecord::from_bytes(
            &self.bytes(2, end.saturating_sub(IndexRecord::SIZE as u64)..end)?,
        ))
    }

    /// Calls `visit` for each entry in `numbers`, until it returns false.
    pub fn scan(
        &self,
        numbers: Range<usize>,
        backwards: bool,
        mut visit: impl FnMut(EntryLocation) -> Result<bool>,
    ) -> Result<()> {
        const BATCH_SIZE: usize = 1024;
        let end = numbers.end.min(self.len);
        let mut batch_starts: Vec<_> = (numbers.start..end).step_by(BATCH_SIZE).collect();
        if backwards {
            batch_starts.reverse();
        }
        for first in batch_starts {
            let first_byte = (first * IndexRecord::SIZE) as u64;
            let end_byte = (end.min(first + BATCH_SIZE) * IndexRecord::SIZE) as u64;
            let bytes = self.bytes(2, first_byte..end_byte)?;
            let mut previous = self.record_before(first)?;
            let locate = |(end, number)| EntryLocation {
                number,
                start: std::mem::replace(&mut previous, end),
                end,
            };
            let mut locations: Vec<_> = bytes
                .chunks(IndexRecord::SIZE)
                .map(IndexRecord::from_bytes)
                .zip(first..)
                .map(locate)
                .collect();
            if backwards {
                locations.reverse();
            }
            for location in locations {
                if !visit(location)? {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// The number of the first entry that begins at `line` or later.
    pub fn first_from_line(&self, line: u64) -> Result<usize> {
        let mut low = 0;
        let mut high = self.len;
        while low < high {
            let middle = low.midpoint(high);
            if self.record_before(middle)?.line < line { low = middle + 1 } else { high = middle }
        }
        Ok(low)
    }

    pub fn entry(&self, location: EntryLocation) -> Result<Entry> {
        Ok(serde_json::from_slice(&self.bytes(1, location.start.entry..location.end.entry)?)?)
    }

    /// The first `max_bytes` of an entry's text, and whether the text was truncated.
    pub fn text(&self, location: EntryLocation, max_bytes: u64) -> Result<(String, bool)> {
        let end = location.end.text.min(location.start.text.saturating_add(max_bytes));
        let bytes = self.bytes(0, location.start.text..end)?;
        let is_truncated = end < location.end.text;
        Ok((String::from_utf8_lossy(&bytes).into_owned(), is_truncated))
    }

    pub fn copy_text(&self, out: &mut dyn Write) -> Result<()> {
        const CHUNK_BYTES: u64 = 128 << 10;
        let end = self.record_before(self.len)?.text;
        (0..end).step_by(CHUNK_BYTES as usize).try_for_each(|start| {
            out.write_all(&self.bytes(0, start..end.min(start + CHUNK_BYTES))?)
        })
    }

    /// The run's exit code and recap with their time, if the run got that far. Only a few messages
    /// can follow the recap, so only the last entries are searched.
    pub fn end(&self) -> Result<Option<(RunEnd, i64)>> {
        let mut found = None;
        self.scan(self.len.saturating_sub(8)..self.len, true, |location| {
            let entry = self.entry(location)?;
            found = entry.end.map(|end| (end, entry.time));
            Ok(found.is_none())
        })?;
        Ok(found)
    }
}
