//! Reading a large file from a host.

use std::io::Write;

use anyhow::{Context, Result};

use super::Progress;
use crate::{Script, Target};

/// The size of each read: small enough to hold in memory, and large enough to hide a round trip.
const PIECE: usize = 2 << 20;

pub async fn fetch(
    target: &Target,
    path: &str,
    into: &mut impl Write,
    progress: Progress<'_>,
) -> Result<()> {
    let size = Script::new(r#"field size; stat -L -c %s "$FILE""#).var("FILE", path);
    let size: u64 = target.read(size).await?.number("size").context("it has no size")?;
    let mut done = 0;
    for index in 0..size.div_ceil(PIECE as u64) {
        let script = Script::new(r#"dd if="$FILE" bs="$PIECE" skip="$INDEX" count=1"#);
        let script = script.var("FILE", path).var("PIECE", PIECE).var("INDEX", index);
        let piece = target.read_bytes(script).await?;
        into.write_all(&piece).context("cannot write to the temporary folder")?;
        done += piece.len() as u64;
        progress(done, Some(size));
    }
    Ok(())
}
