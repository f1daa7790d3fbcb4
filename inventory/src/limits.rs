//! Bounds on the size of an inventory. Each is far above real use and is listed in
//! `docs/limits.md`.

/// Hosts that one name with ranges expands to.
pub(crate) const RANGE_HOSTS: usize = 100_000;
/// Bytes in a host's name or a pattern for host names.
pub(crate) const HOST_NAME_BYTES: usize = 1024;
/// Hosts in an inventory.
pub(crate) const HOSTS: usize = 1_000_000;
/// Times that an inventory may name a host or give one a variable, with ranges written out.
pub(crate) const HOST_ENTRIES: usize = 10_000_000;
