//! Bounds on what one template can do. Each is far above real use and is listed in
//! `docs/limits.md`.

/// Operators that depend on one another in one expression, and `elif` branches in one template.
pub const CHAIN_LENGTH: usize = 5000;
/// Steps of one template.
pub(crate) const TEMPLATE_STEPS: u64 = 1_000_000_000;
/// Depth of one template's calls. minijinja counts 6 for a macro, 10 for an include and 1 for a
/// loop.
pub(crate) const TEMPLATE_DEPTH: usize = 5000;
/// Bytes in all the values that one template computes along the way. This bounds its time.
pub(crate) const COMPUTED_BYTES: u64 = 64 << 30;
/// Bytes in the values that one template has computed and still holds. This bounds its memory.
pub(crate) const HELD_BYTES: usize = 1 << 30;
