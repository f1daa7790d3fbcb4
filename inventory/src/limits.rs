//! Bounds on what input can make muster do. Each is far above real use and is listed in
//! `docs/limits.md`.

use anyhow::{Result, ensure};

/// Bytes in one file, in one program's output, and in the expanded aliases of one YAML document.
pub const FILE_BYTES: usize = 64 << 20;
/// Levels of nested lists, groups and folders, and of variables that refer to other variables.
pub const NESTING: usize = 100;
/// Bytes that one operation may allocate, and that one template may print.
pub const VALUE_BYTES: usize = 256 << 20;
/// Bytes in one value, with each shared part counted wherever it appears.
pub const EXPANDED_BYTES: usize = 1 << 30;
/// Digits in an integer. Python has the same limit.
pub const INTEGER_DIGITS: usize = 4300;
/// Bytes in a printed inventory.
pub const REPORT_BYTES: usize = 1 << 30;
/// Hosts that one name with ranges expands to.
pub const RANGE_HOSTS: usize = 100_000;
/// Bytes in a host's name or a pattern for host names.
pub const HOST_NAME_BYTES: usize = 1024;
/// Hosts in an inventory.
pub const HOSTS: usize = 1_000_000;
/// Times that an inventory may name a host or give one a variable, with ranges written out.
pub const HOST_ENTRIES: usize = 10_000_000;
/// Operators that depend on one another in one expression, and `elif` branches in one template.
pub const CHAIN_LENGTH: usize = 5000;
/// Steps of one template.
pub const TEMPLATE_STEPS: u64 = 1_000_000_000;
/// Depth of one template's calls. minijinja counts 6 for a macro, 10 for an include and 1 for a
/// loop.
pub const TEMPLATE_DEPTH: usize = 5000;
/// Bytes in all the values that one template computes along the way. This bounds its time.
pub const COMPUTED_BYTES: u64 = 64 << 30;
/// Bytes in the values that one template has computed and still holds. This bounds its memory.
pub const HELD_BYTES: usize = 1 << 30;

/// Fails if `count` pieces of `each` bytes would exceed [`VALUE_BYTES`]. Call it before allocating
/// them.
pub fn ensure_fits(count: usize, each: usize) -> Result<()> {
    ensure!(
        count.saturating_mul(each) <= VALUE_BYTES,
        "a value would be larger than the limit of {} MB",
        VALUE_BYTES >> 20
    );
    Ok(())
}

/// Fails if `bytes`, the size of a value with its shared parts written out, exceeds
/// [`EXPANDED_BYTES`].
pub fn ensure_expanded_fits(bytes: usize) -> Result<()> {
    ensure!(
        bytes <= EXPANDED_BYTES,
        "a value, written out in full, would be larger than the limit of {} GB",
        EXPANDED_BYTES >> 30
    );
    Ok(())
}
