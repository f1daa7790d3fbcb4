//! Reading a large file from a host.

use std::io::Write;

use anyhow::{Context, Result};

use super::Progress;
use crate::{Script, Target};

/// The size of each read: small enough to hold in memory, and large enough to hide a round trip.
const CHUNK_BYTES: u64 = 2 << 20;

pub async fn fetch(
    target: &Target,
    path: &str,
    into: &mut impl Write,
    progress: Progress<'_>,
) -> Result<()> {
    let size = Script::new(r#"field size; stat -L -c %s "$FILE""#).var("FILE", path);
    let size: u64 = target.read(size).await?.number("size").context("it has no size")?;
    let mut done = 0;
    for number in 0..size.div_ceil(CHUNK_BYTES) {
        let chunk = target.read_chunk(path, CHUNK_BYTES, number).await?;
        into.write_all(&chunk).context("cannot write to the temporary folder")?;
        done += chunk.len() as u64;
        progress(done, Some(size));
    }
    Ok(())
}
