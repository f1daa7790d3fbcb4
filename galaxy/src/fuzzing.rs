//! The fuzz target for requirements, ranges and archives.

use anyhow::Result;

use crate::requirements::YamlFile;
use crate::version::Range;
use crate::{CollectionRequirement, Requirements, RoleRequirement, archive};

pub fn galaxy(bytes: &[u8]) -> Result<()> {
    let text = String::from_utf8_lossy(bytes);
    std::hint::black_box(Range::parse(&text).is_ok_and(|range| range.contains(&text)));
    std::hint::black_box(RoleRequirement::from_word(&text).is_ok());
    std::hint::black_box(CollectionRequirement::from_word(&text).is_ok());
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("archive");
    std::fs::write(&file, bytes)?;
    std::hint::black_box(archive::unpack(&file, &folder.path().join("unpacked")).is_ok());
    // At this depth, no `include` reads a file of this machine.
    Requirements::default().add_file(&YamlFile::parse(text.into(), "fuzz")?, usize::MAX)
}
