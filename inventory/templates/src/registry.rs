//! The one registry of filters, tests and lookups.
//!
//! To add one, add a `builtin(...)` entry to the table of its subject in `filters/`, `predicates.rs`
//! or `lookups/`. Only a new table needs a line here.

use std::sync::Arc;

use anyhow::{Result, bail};
use muster_plugins::{Plugin, Plugins};
use muster_values::did_you_mean;

use crate::call::Builtin;
use crate::{Controller, dates, filters, lookups, predicates};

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
    lookups::merge_variables::LOOKUPS,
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

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Filter,
    Test,
    Lookup,
}

impl Kind {
    pub fn name(self) -> &'static str {
        self.of_plugins().name()
    }

    fn of_plugins(self) -> muster_plugins::Kind {
        match self {
            Self::Filter => muster_plugins::Kind::Filter,
            Self::Test => muster_plugins::Kind::Test,
            Self::Lookup => muster_plugins::Kind::Lookup,
        }
    }
}

pub(crate) enum Found {
    Builtin(&'static Builtin),
    Plugin(Arc<Plugin>),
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

/// What a template means by `name`. As in Ansible, a project's own plugin wins over a builtin.
pub(crate) fn resolve(controller: &dyn Controller, kind: Kind, name: &str) -> Result<Found> {
    let plugins = controller.plugins();
    let caller = controller.plugin_caller();
    if let Some(builtin) = find(kind, name) {
        let replacement = plugins.replacement(kind.of_plugins(), name, caller)?;
        return Ok(replacement.map_or(Found::Builtin(builtin), Found::Plugin));
    }
    if let Some(plugin) = plugins.find(kind.of_plugins(), name, caller)? {
        return Ok(Found::Plugin(plugin));
    }
    let shown = if kind == Kind::Test { canonical_test_name(name) } else { name };
    let hint = match did_you_mean(shown, names(kind)) {
        none if none.is_empty() || name.contains('.') => Plugins::advice_for(name),
        similar => similar,
    };
    bail!("the {} {shown} is not supported{hint}", kind.name())
}

/// The Python plugin that `name` means, or `None` for a builtin.
///
/// # Errors
/// If there is neither.
pub fn plugin_for(
    controller: &dyn Controller,
    kind: Kind,
    name: &str,
) -> Result<Option<Arc<Plugin>>> {
    Ok(match resolve(controller, kind, name)? {
        Found::Builtin(_) => None,
        Found::Plugin(plugin) => Some(plugin),
    })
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
