//! The release that this process imitates, and the form of warnings and errors, which depends on it.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use muster_inventory::Release;
use textwrap::{WordSeparator, WrapAlgorithm};

use super::printable;

/// Ansible's lines are at least this wide, and exactly so if there is no terminal.
const MIN_COLUMNS: usize = 79;

static IMITATED: OnceLock<Imitated> = OnceLock::new();
static IS_STAND_IN: AtomicBool = AtomicBool::new(false);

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

/// Notes that muster was called by one of Ansible's names. A program that does so may parse the
/// output, so it gets Ansible's even where muster's own is more helpful.
pub fn stand_in_for_ansible() {
    IS_STAND_IN.store(true, Ordering::Relaxed);
}

pub fn is_stand_in() -> bool {
    IS_STAND_IN.load(Ordering::Relaxed)
}

pub fn columns() -> usize {
    IMITATED.get().map_or(MIN_COLUMNS, |imitated| imitated.columns)
}

/// Asks the imitated release. For a command that imitates none, the answer is no.
pub fn holds(question: fn(Release) -> bool) -> bool {
    IMITATED.get().is_some_and(|imitated| question(imitated.release))
}

/// `message` must have been masked, since a secret that is wrapped would not be found.
pub fn warning(message: &str) -> String {
    let text = printable(&format!("[WARNING]: {message}"));
    let wraps = is_stand_in() && holds(Release::wraps_warnings);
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
