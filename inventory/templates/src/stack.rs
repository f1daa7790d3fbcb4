//! Provides enough stack for a template. Parsing and running a template recurse as deeply as it is
//! nested.

/// The stack for a short template. All these sizes are for a debug build, whose frames are the
/// largest.
const SMALL: usize = 6 << 20;
/// The stack for a template at the limits. Only the pages that are used take memory.
const LARGE: usize = 96 << 20;
/// A new stack gets this much extra space, so that nested templates do not each need a new one.
const HEADROOM: usize = 16 << 20;

/// Calls `run` with enough stack for `source`, a template that is written as a string. Most of
/// those are short and call nothing, so they run on the thread's own stack.
pub(crate) fn sized_for<T>(source: &str, run: impl FnOnce() -> T) -> T {
    const CALLS: [&str; 6] = ["macro", "recursive", "block", "include", "import", "extends"];
    let may_recurse = source.contains("{%") && CALLS.iter().any(|word| source.contains(word));
    if source.len() > 500 || may_recurse { large(run) } else { small(run) }
}

pub(crate) fn small<T>(run: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(SMALL, SMALL + HEADROOM, run)
}

pub(crate) fn large<T>(run: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(LARGE, LARGE + HEADROOM, run)
}
