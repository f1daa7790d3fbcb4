//! Room on the stack for a template. Parsing and running one recurse as deep as it is nested.

/// The sizes are for a debug build, whose frames are the largest.
const SMALL: usize = 6 << 20;
/// For a template at the limits. Only the pages that are used take memory.
const LARGE: usize = 96 << 20;
/// A new stack has this much to spare, so that templates inside templates do not each need one.
const SPARE: usize = 16 << 20;

/// For a template that is written as a string. Most are short and call nothing, and run on the thread's own stack.
pub(super) fn fitting<T>(source: &str, run: impl FnOnce() -> T) -> T {
    const CALLS: [&str; 6] = ["macro", "recursive", "block", "include", "import", "extends"];
    let may_recurse = source.contains("{%") && CALLS.iter().any(|word| source.contains(word));
    if source.len() > 500 || may_recurse { large(run) } else { small(run) }
}

pub(super) fn small<T>(run: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(SMALL, SMALL + SPARE, run)
}

pub(super) fn large<T>(run: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(LARGE, LARGE + SPARE, run)
}
