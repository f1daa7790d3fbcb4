//! Bounds on what input can make muster do. Each is far above real use and is listed in the manual.

use anyhow::{Result, ensure};

/// Bytes in one file, or in what one program prints.
pub const FILE_BYTES: usize = 64 << 20;
/// Levels of lists in lists, groups in groups, folders in folders and variables that need variables.
pub const NESTING: usize = 100;
/// Bytes that the aliases of one YAML document, or one computed value, may amount to.
pub const VALUE_BYTES: usize = 64 << 20;
/// Bytes in a printed inventory.
pub const REPORT_BYTES: usize = 1 << 30;
/// Hosts that one name with ranges stands for.
pub const RANGE_HOSTS: usize = 100_000;
/// Bytes in a host's name or a pattern for host names.
pub const HOST_NAME_BYTES: usize = 1024;
/// Hosts in an inventory.
pub const HOSTS: usize = 1_000_000;
/// Times that an inventory may name a host or give one a variable, with ranges written out.
pub const HOST_ENTRIES: usize = 10_000_000;
/// Tokens in one `{{ }}` or `{% %}`, and `elif` branches in one template.
pub const TAG_TOKENS: usize = 2000;
/// Steps of one template.
pub const TEMPLATE_STEPS: u64 = 10_000_000;
/// Bytes in all the values that one template computes along the way.
pub const TEMPLATE_BYTES: usize = 1 << 30;

/// Refuses `count` pieces of `each` bytes before they are allocated.
pub fn ensure_fits(count: usize, each: usize) -> Result<()> {
    ensure!(
        count.saturating_mul(each) <= VALUE_BYTES,
        "a value would be larger than the limit of {} MB",
        VALUE_BYTES >> 20
    );
    Ok(())
}
