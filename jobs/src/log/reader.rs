//! Reading any part of a log, at a cost that does not grow with the rest.

use std::fs::File;
use std::io::{ErrorKind, Result, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::{End, Entry, Mark, PARTS, path_of};

/// The log as it was when this was opened.
pub struct Reader {
    /// As in `PARTS`; none for a run that has not begun.
    files: Vec<File>,
    /// In entries.
    pub len: usize,
}

/// Where one entry is.
#[derive(Clone, Copy)]
pub struct Item {
    pub number: usize,
    pub start: Mark,
    pub end: Mark,
}

impl Item {
    pub fn has_text(&self) -> bool {
        self.end.text > self.start.text
    }

    pub fn is_timed(&self) -> bool {
        self.end.flags & Mark::TIMED != 0
    }
}

impl Reader {
    pub fn open(state: &Path, run: i64) -> Result<Self> {
        let files = match PARTS
            .iter()
            .map(|part| File::open(path_of(state, run, part)))
            .collect::<Result<Vec<_>>>()
        {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Ok(Self { files: Vec::new(), len: 0 });
            }
            files => files?,
        };
        let mut reader = Self { len: files[2].metadata()?.len() as usize / Mark::SIZE, files };
        // After a power cut the index may have reached the disk before the rest.
        let text = reader.files[0].metadata()?.len();
        let entries = reader.files[1].metadata()?.len();
        let is_whole = |mark: Mark| mark.text <= text && (1..=entries).contains(&mark.entry);
        while reader.len > 0 && !is_whole(reader.mark_before(reader.len)?) {
            reader.len -= 1;
        }
        Ok(reader)
    }

    fn bytes(&self, part: usize, range: Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = vec![0; range.end.saturating_sub(range.start) as usize];
        self.files
            .get(part)
            .map_or(Ok(()), |file| file.read_exact_at(&mut bytes, range.start))
            .map(|()| bytes)
    }

    /// Where the entry of that number begins.
    pub fn mark_before(&self, number: usize) -> Result<Mark> {
        let end = (number * Mark::SIZE) as u64;
        Ok(Mark::from_bytes(&self.bytes(2, end.saturating_sub(Mark::SIZE as u64)..end)?))
    }

    /// Calls `visit` until it returns false.
    pub fn scan(
        &self,
        numbers: Range<usize>,
        backwards: bool,
        mut visit: impl FnMut(Item) -> Result<bool>,
    ) -> Result<()> {
        const AT_ONCE: usize = 1024;
        let end = numbers.end.min(self.len);
        let mut firsts: Vec<_> = (numbers.start..end).step_by(AT_ONCE).collect();
        backwards.then(|| firsts.reverse());
        for first in firsts {
            let bytes = self.bytes(
                2,
                (first * Mark::SIZE) as u64..(end.min(first + AT_ONCE) * Mark::SIZE) as u64,
            )?;
            let mut last = self.mark_before(first)?;
            let place =
                |(end, number)| Item { number, start: std::mem::replace(&mut last, end), end };
            let mut items: Vec<_> =
                bytes.chunks(Mark::SIZE).map(Mark::from_bytes).zip(first..).map(place).collect();
            backwards.then(|| items.reverse());
            for item in items {
                if !visit(item)? {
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
            if self.mark_before(middle)?.line < line { low = middle + 1 } else { high = middle }
        }
        Ok(low)
    }

    pub fn entry(&self, item: Item) -> Result<Entry> {
        Ok(serde_json::from_slice(&self.bytes(1, item.start.entry..item.end.entry)?)?)
    }

    /// Its first `most` bytes, and whether there are more.
    pub fn text(&self, item: Item, most: u64) -> Result<(String, bool)> {
        let end = item.end.text.min(item.start.text.saturating_add(most));
        Ok((
            String::from_utf8_lossy(&self.bytes(0, item.start.text..end)?).into_owned(),
            end < item.end.text,
        ))
    }

    pub fn copy_text(&self, to: &mut dyn Write) -> Result<()> {
        const PIECE: u64 = 128 << 10;
        let end = self.mark_before(self.len)?.text;
        (0..end)
            .step_by(PIECE as usize)
            .try_for_each(|start| to.write_all(&self.bytes(0, start..end.min(start + PIECE))?))
    }

    /// With its time, if the run got as far as its recap. Only a few remarks can follow that.
    pub fn end(&self) -> Result<Option<(End, i64)>> {
        let mut found = None;
        self.scan(self.len.saturating_sub(8)..self.len, true, |item| {
            let entry = self.entry(item)?;
            found = entry.end.map(|end| (end, entry.time));
            Ok(found.is_none())
        })?;
        Ok(found)
    }
}
