//! The form of warnings and errors, which in Ansible's commands depends on the release.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use muster_inventory::Release;
use textwrap::{WordSeparator, WrapAlgorithm};

use super::printable;

/// Ansible's lines are at least this wide, and exactly so if there is no terminal.
const MIN_COLUMNS: usize = 79;

static IMITATED: OnceLock<Imitated> = OnceLock::new();
static MAY_WRAP: AtomicBool = AtomicBool::new(false);

struct Imitated {
    release: Release,
    columns: usize,
}

/// From now on, warnings, errors and headings are laid out as `release` does it.
pub fn imitate(release: Release) {
    let terminal_width = console::Term::stdout().size_checked().map_or(0, |(_, width)| width);
    let columns = usize::from(terminal_width.saturating_sub(1)).max(MIN_COLUMNS);
    IMITATED.get_or_init(|| Imitated { release, columns });
}

/// From now on, warnings are wrapped if the release does so. That makes them harder to search, so it
/// is only for programs that call muster by one of Ansible's names.
pub fn allow_wrapping() {
    MAY_WRAP.store(true, Ordering::Relaxed);
}

pub fn columns() -> usize {
    IMITATED.get().map_or(MIN_COLUMNS, |imitated| imitated.columns)
}

fn holds(question: fn(Release) -> bool) -> bool {
    IMITATED.get().is_some_and(|imitated| question(imitated.release))
}

/// `message` must have been masked, since a secret that is wrapped would not be found.
pub fn warning(message: &str) -> String {
    let text = printable(&format!("[WARNING]: {message}"));
    let wraps = MAY_WRAP.load(Ordering::Relaxed) && holds(Release::wraps_warnings);
    if wraps { wrapped(&text, columns()) } else { text }
}

pub fn error(message: &str) -> String {
    let prefix = if holds(Release::brackets_errors) { "[ERROR]:" } else { "ERROR!" };
    printable(&format!("{prefix} {message}"))
}

fn wrapped(text: &str, columns: usize) -> String {
    let options = textwrap::Options::new(columns)
        .word_separator(WordSeparator::AsciiSpace)
        .wrap_algorithm(WrapAlgorithm::FirstFit);
    textwrap::fill(text, options)
}
