//! The one registry of filters, tests and lookups.
//!
//! To add one, add a `builtin(...)` entry to the table of its subject in `filters/`, `predicates.rs`
//! or `lookups/`. Only a new table needs a line here.

use anyhow::{Context, Result};
use muster_values::did_you_mean;

use crate::call::Builtin;
use crate::{dates, filters, lookups, predicates};

type Tables = [&'static [Builtin]];

const FILTERS: &Tables = &[
    filters::GENERAL,
    filters::text::FILTERS,
    filters::numbers::FILTERS,
    filters::lists::FILTERS,
    filters::maps::FILTERS,
    filters::patterns::FILTERS,
    filters::encoding::FILTERS,
    filters::paths::FILTERS,
    filters::network::FILTERS,
    filters::combinations::FILTERS,
    filters::layout::FILTERS,
    filters::secrets::FILTERS,
    dates::FILTERS,
];

/// As in Ansible, these filters must be called with their collection's name, because a project's
/// own filter may have the same short name.
const COMMUNITY_FILTERS: &Tables = &[filters::certificates::FILTERS, filters::community::FILTERS];

const TESTS: &Tables = &[predicates::TESTS];

const LOOKUPS: &Tables = &[
    lookups::controller::LOOKUPS,
    lookups::files::LOOKUPS,
    lookups::loops::LOOKUPS,
    lookups::password::LOOKUPS,
    lookups::tables::LOOKUPS,
];

/// The prefixes that a name may have, one for each collection that muster has builtins of.
const COLLECTIONS: [&str; 6] = [
    "ansible.builtin.",
    "ansible.legacy.",
    "ansible.utils.",
    "ansible.netcommon.",
    "community.crypto.",
    "community.general.",
];

#[derive(Clone, Copy)]
pub enum Kind {
    Filter,
    Test,
    Lookup,
}

/// The names of all builtins of one kind, without their collections.
pub fn names(kind: Kind) -> Vec<&'static str> {
    match kind {
        Kind::Filter => [names_in(FILTERS), names_in(COMMUNITY_FILTERS)].concat(),
        Kind::Test => names_in(TESTS),
        Kind::Lookup => names_in(LOOKUPS),
    }
}

/// Finds a builtin by the name that a template uses for it.
pub(crate) fn find(kind: Kind, name: &str) -> Option<&'static Builtin> {
    match kind {
        Kind::Filter if name.starts_with("community.") => {
            find_in(COMMUNITY_FILTERS, name).or_else(|| find_in(FILTERS, name))
        }
        Kind::Filter => find_in(FILTERS, name),
        Kind::Test => find_in(TESTS, canonical_test_name(name)),
        Kind::Lookup => find_in(LOOKUPS, name),
    }
}

/// Like [`find`], but an unknown name is an error that suggests a similar one.
pub(crate) fn require(kind: Kind, name: &str) -> Result<&'static Builtin> {
    find(kind, name).with_context(|| match kind {
        Kind::Filter => unsupported("filter", name, FILTERS),
        Kind::Test => unsupported("test", canonical_test_name(name), TESTS),
        Kind::Lookup => unsupported("lookup", name, LOOKUPS),
    })
}

fn unsupported(kind: &str, name: &str, tables: &Tables) -> String {
    format!("the {kind} {name} is not supported{}", did_you_mean(name, names_in(tables)))
}

/// The name under which a test is listed. A template may also use an alias, a word for a comparison
/// such as `ge`, or the prefix `is_`.
pub(crate) fn canonical_test_name(name: &str) -> &str {
    let name = name.trim_start_matches("ansible.builtin.");
    if let Some(test) = entries(TESTS).find(|test| test.test_aliases.contains(&name)) {
        return test.name;
    }
    predicates::comparison_symbol(name).or(name.strip_prefix("is_")).unwrap_or(name)
}

/// Looks a name up in `tables`, with or without the prefix of a collection.
pub(crate) fn find_in(tables: &Tables, name: &str) -> Option<&'static Builtin> {
    let name = COLLECTIONS.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
    entries(tables).find(|builtin| builtin.name == name)
}

fn names_in(tables: &Tables) -> Vec<&'static str> {
    entries(tables).map(|builtin| builtin.name).collect()
}

fn entries(tables: &Tables) -> impl Iterator<Item = &'static Builtin> {
    tables.iter().copied().flatten()
}
