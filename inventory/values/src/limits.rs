//! Bounds on what input can make muster do. Each is far above real use and is listed in
//! `docs/limits.md`.

use anyhow::{Result, ensure};

/// Bytes in one file, in one program's output, and in the expanded aliases of one YAML document.
pub(crate) const FILE_BYTES: usize = 64 << 20;
/// Levels of nested lists, groups and folders, and of variables that refer to other variables.
pub const NESTING: usize = 100;
/// Bytes that one operation may allocate, and that one template may print.
pub const VALUE_BYTES: usize = 256 << 20;
/// Bytes in one value, with each shared part counted wherever it appears.
pub const EXPANDED_BYTES: usize = 1 << 30;
/// Digits in an integer. Python has the same limit.
pub(crate) const INTEGER_DIGITS: usize = 4300;
/// Bytes in a printed inventory.
pub const REPORT_BYTES: usize = 1 << 30;

/// The error for passing a limit. Unlike other errors, it ends a template at once.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct OverLimit(pub String);

/// Fails if `count` pieces of `each` bytes would exceed [`VALUE_BYTES`]. Call it before allocating
/// them.
pub fn ensure_fits(count: usize, each: usize) -> Result<()> {
    ensure!(
        count.saturating_mul(each) <= VALUE_BYTES,
        OverLimit(format!("a value would be larger than the limit of {} MB", VALUE_BYTES >> 20))
    );
    Ok(())
}

/// Fails if `bytes`, the size of a value with its shared parts written out, exceeds
/// [`EXPANDED_BYTES`].
pub fn ensure_expanded_fits(bytes: usize) -> Result<()> {
    ensure!(
        bytes <= EXPANDED_BYTES,
        OverLimit(format!(
            "a value, written out in full, would be larger than the limit of {} GB",
            EXPANDED_BYTES >> 30
        ))
    );
    Ok(())
}
