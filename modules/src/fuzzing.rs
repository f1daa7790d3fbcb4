//! Fuzz targets for what hosts print and hold.

use anyhow::Result;
use muster_tasks::{Facts, Fields};

pub fn replies(bytes: &[u8]) -> Result<()> {
    let fields = Fields::parse(bytes);
    Facts::parse(&fields);
    crate::files::fuzz_replies(bytes, &fields);
    crate::facts::fuzz(fields);
    Ok(())
}

pub fn host_files(text: &str) -> Result<()> {
    for line in text.lines() {
        crate::system::fuzz(line);
        crate::files::fuzz_line(line);
        crate::network::fuzz(line);
    }
    crate::bridge::fuzz(text);
    crate::packages::fuzz(text);
    crate::program::split_words(text).map(drop)
}
