//! Host patterns, such as `web:&prod:!web3`, and `--limit`.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexSet;
use muster_values::regex::{self, Flags};
use muster_values::text::read_text;

use super::{Inventory, LOCAL_NAMES, address};
use crate::settings::Mismatch;

type Names<'a> = IndexSet<&'a str>;

impl Inventory {
    /// The hosts that match `pattern`, narrowed by `limit`.
    ///
    /// # Errors
    /// If a pattern is malformed, or if the limit matches no host of the inventory.
    pub fn select(&self, pattern: &str, limit: Option<&str>) -> Result<Vec<String>> {
        let mut hosts = self.evaluate(&split(pattern))?;
        if let Some(limit) = limit {
            let terms = limit_terms(limit)?;
            // An empty limit is usually an unset shell variable, and must not mean every host.
            ensure!(!terms.is_empty(), "--limit `{limit}` names no host");
            let allowed = self.evaluate(&terms)?;
            ensure!(!allowed.is_empty(), "--limit `{limit}` matches no host in the inventory");
            hosts.retain(|host| allowed.contains(host));
        }
        Ok(hosts.into_iter().map(str::to_owned).collect())
    }

    /// The hosts from [`Self::select`] that are in this run's shard.
    pub fn targets(&self, pattern: &str, limit: Option<&str>) -> Result<Vec<String>> {
        let mut hosts = self.select(pattern, limit)?;
        // The implicit localhost is in every shard, because it is the machine that runs the shard.
        hosts.retain(|host| {
            self.shard.is_none_or(|shard| {
                shard.contains(host) || !self.graph.hosts.contains_key(host.as_str())
            })
        });
        Ok(hosts)
    }

    /// Evaluates the terms of a pattern. Unions are applied first, wherever they were written, and
    /// then intersections and exclusions.
    fn evaluate(&self, terms: &[String]) -> Result<Names<'_>> {
        let (narrowing, unions): (Vec<_>, Vec<_>) =
            terms.iter().partition(|term| term.starts_with(['&', '!']));
        let mut hosts = if unions.is_empty() { self.term("all")? } else { Names::new() };
        for term in unions {
            match self.graph.hosts.get_key_value(term) {
                Some((name, _)) => hosts.extend([name.as_str()]),
                None => hosts.extend(self.term(term)?),
            }
        }
        for term in narrowing {
            let matched = self.term(&term[1..])?;
            hosts.retain(|host| matched.contains(host) == term.starts_with('&'));
        }
        Ok(hosts)
    }

    fn term(&self, term: &str) -> Result<Names<'_>> {
        ensure!(!term.is_empty(), "`&` or `!` in a host pattern has nothing after it");
        let (expression, subscript) =
            split_subscript(term).map_or((term, None), |(left, right)| (left, Some(right)));
        let hosts = self.matches(expression).with_context(|| format!("host pattern `{term}`"))?;
        match subscript.filter(|_| !hosts.is_empty()) {
            None => Ok(hosts.into_iter().collect()),
            Some(Subscript::Range(first, last)) => {
                Ok(hosts.into_iter().take(last.saturating_add(1)).skip(first).collect())
            }
            Some(Subscript::One(index)) => {
                let position = if index < 0 {
                    hosts.len().checked_add_signed(index)
                } else {
                    index.try_into().ok()
                };
                let host = position.and_then(|position| hosts.get(position));
                let host = host.with_context(|| {
                    format!("host pattern `{term}`: there are only {} hosts", hosts.len())
                })?;
                Ok([*host].into())
            }
        }
    }

    /// The hosts that `expression` matches. A host is listed once for each way that it matches, and
    /// subscripts count these repeats.
    fn matches(&self, expression: &str) -> Result<Vec<&str>> {
        let graph = &self.graph;
        let regex = match expression.strip_prefix('~') {
            Some(regex) => Some(regex::compile(regex, Flags::default())?),
            None => expression
                .contains(['*', '?', '['])
                .then(|| regex::wildcard(expression))
                .transpose()?,
        };
        let is_match = |name: &str| {
            regex.as_ref().map_or(Ok(name == expression), |regex| regex::matches_start(regex, name))
        };
        let mut hosts = Vec::new();
        let mut matches_a_group = false;
        for (id, name) in graph.groups.keys().enumerate() {
            if is_match(name)? {
                matches_a_group = true;
                hosts.extend(graph.members(id).into_iter().map(|host| graph.host_name(host)));
            }
        }
        if !matches_a_group || regex.is_some() || expression.contains('.') {
            for name in graph.hosts.keys() {
                hosts.extend(is_match(name)?.then_some(name.as_str()));
            }
        }
        if hosts.is_empty() && LOCAL_NAMES.contains(&expression) {
            let declared =
                graph.hosts.keys().map(String::as_str).find(|name| LOCAL_NAMES.contains(name));
            hosts.extend(declared.or(LOCAL_NAMES.into_iter().find(|&name| name == expression)));
        }
        if hosts.is_empty() && !matches_a_group {
            match self.loader().settings.pattern_mismatch {
                Mismatch::Warning => self
                    .loader()
                    .warn(format!("Could not match supplied host pattern, ignoring: {expression}")),
                Mismatch::Error => bail!("it matches no host or group"),
                Mismatch::Ignore => {}
            }
        }
        Ok(hosts)
    }
}

enum Subscript {
    One(isize),
    /// A range that includes both ends.
    Range(usize, usize),
}

fn split_subscript(term: &str) -> Option<(&str, Subscript)> {
    let (expression, inside) = term.strip_suffix(']')?.rsplit_once('[')?;
    if expression.is_empty() || term.starts_with('~') {
        return None;
    }
    let subscript = match inside.parse() {
        Ok(index) => Subscript::One(index),
        Err(_) => match inside.split_once([':', '-'])? {
            (first, "") => Subscript::Range(first.parse().ok()?, usize::MAX),
            (first, last) => match (first.parse().ok()?, last.parse().ok()?) {
                // Ansible treats an end of 0 as no end, and so picks one host.
                (first, 0) => Subscript::One(isize::try_from(first).ok()?),
                (first, last) => Subscript::Range(first, last),
            },
        },
    };
    Some((expression, subscript))
}

/// Splits a pattern into terms at its commas. A pattern that has no comma and is not an address is
/// split at colons and spaces outside brackets.
fn split(pattern: &str) -> Vec<String> {
    let terms: Vec<_> = if pattern.contains(',') || address::parse(pattern).is_some() {
        pattern.split(',').collect()
    } else {
        let mut in_brackets = false;
        let separates = |c: char| {
            in_brackets = c == '[' || (in_brackets && c != ']');
            !in_brackets && (c == ':' || c.is_whitespace())
        };
        pattern.split(separates).collect()
    };
    terms.into_iter().map(str::trim).filter(|term| !term.is_empty()).map(str::to_owned).collect()
}

/// Splits a `--limit` into terms. `@file` is replaced by the terms in that file, one on each line.
fn limit_terms(limit: &str) -> Result<Vec<String>> {
    let is_single_file = limit.strip_prefix('@').is_some_and(|path| Path::new(path).is_file());
    let mut terms = Vec::new();
    for term in if is_single_file { vec![limit.to_owned()] } else { split(limit) } {
        match term.strip_prefix('@') {
            Some(path) => {
                let text = read_text(Path::new(path)).context("--limit")?;
                terms.extend(
                    text.lines().map(str::trim).filter(|line| !line.is_empty()).map(str::to_owned),
                );
            }
            None => terms.push(term),
        }
    }
    Ok(terms)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use crate::testing::{inventory, seeded};

    const HOSTS: &str = "solo\n[a]\nh[1:4]\n[b]\nh[3:6]\n[c]\nh[2:8:2]\n[none]\n";

    #[test]
    fn a_limit_that_matches_nothing_is_an_error() {
        let (inventory, _folder) = inventory(&[("hosts", HOSTS)]);
        for limit in ["typo", "none", "", " , "] {
            let error = inventory.select("all", Some(limit)).unwrap_err().to_string();
            assert!(error.contains(&format!("`{limit}`")), "{error}");
        }
        assert_eq!(inventory.select("a", Some("solo")).unwrap(), [""; 0]);
    }

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn patterns_are_set_algebra_in_any_order(
            terms in prop::collection::vec(("[&!]?", "[abc]|h[1-6]|all|none"), 1..6),
        ) {
            let (inventory, _folder) = inventory(&[("hosts", HOSTS)]);
            let includes = |name: &String, host: &String| {
                name == host || inventory.group_hosts(name).contains(host)
            };
            let mut expected = inventory.group_hosts("all");
            expected.retain(|host| {
                let mut unions = terms.iter().filter(|(sign, _)| sign.is_empty()).peekable();
                (unions.peek().is_none() || unions.any(|(_, name)| includes(name, host)))
                    && terms.iter().all(|(sign, name)| {
                        sign.is_empty() || includes(name, host) == (sign == "&")
                    })
            });
            let pattern: Vec<_> =
                terms.iter().map(|(sign, name)| format!("{sign}{name}")).collect();
            let mut selected = inventory.select(&pattern.join(":"), None).unwrap();
            prop_assert_eq!(&selected, &inventory.select(&pattern.join(", "), None).unwrap());
            selected.sort();
            expected.sort();
            prop_assert_eq!(selected, expected);
        }

        #[test]
        fn no_pattern_panics(pattern in r"[ah1é\[\]:,&!~*?()\\ -]{0,12}") {
            let (inventory, _folder) = inventory(&[("hosts", HOSTS)]);
            let all = inventory.group_hosts("all");
            let selected = inventory.select(&pattern, None).unwrap_or_default();
            prop_assert!(selected.iter().all(|host| all.contains(host)));
        }
    }
}
