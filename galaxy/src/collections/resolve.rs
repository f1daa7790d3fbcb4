//! Chooses one version of each collection, so that every requirement holds.

use std::collections::HashSet;

use anyhow::{Result, bail, ensure};
use indexmap::IndexMap;

use crate::version::Range;

/// How many versions may be tried in all.
const MAX_ATTEMPTS: usize = 20_000;
const MAX_COLLECTIONS: usize = 500;

/// One requirement on one collection.
#[derive(Clone)]
pub struct Want<C> {
    pub name: String,
    pub range: Range,
    /// The one server to ask.
    pub server: Option<String>,
    /// The only candidate that will do, if the requirement names a file or a repository.
    pub fixed: Option<C>,
    /// The collection that depends on it, and its version.
    pub wanted_by: Option<(String, String)>,
}

pub trait Catalogue {
    type Candidate: Clone;

    fn version_of(candidate: &Self::Candidate) -> &str;
    /// What to try before any server is asked.
    fn at_hand(&mut self, wants: &[&Want<Self::Candidate>]) -> Result<Option<Self::Candidate>>;
    /// Everything else, the preferred first.
    fn others(&mut self, wants: &[&Want<Self::Candidate>]) -> Result<Vec<Self::Candidate>>;
    fn dependencies(&mut self, of: &Self::Candidate) -> Result<Vec<Want<Self::Candidate>>>;
}

pub fn resolve<C: Catalogue>(
    catalogue: &mut C,
    wants: Vec<Want<C::Candidate>>,
) -> Result<Vec<C::Candidate>> {
    let mut search =
        Search { catalogue, wants, chosen: IndexMap::new(), attempts: 0, first_conflict: None };
    match search.choose_rest()? {
        Outcome::Solved => Ok(search.chosen.into_values().collect()),
        Outcome::Conflict(_) => bail!(search.first_conflict.unwrap_or_default()),
    }
}

enum Outcome {
    Solved,
    /// Only another version of one of these collections can help.
    Conflict(HashSet<String>),
}

struct Search<'a, C: Catalogue> {
    catalogue: &'a mut C,
    wants: Vec<Want<C::Candidate>>,
    chosen: IndexMap<String, C::Candidate>,
    attempts: usize,
    first_conflict: Option<String>,
}

impl<C: Catalogue> Search<'_, C> {
    fn choose_rest(&mut self) -> Result<Outcome> {
        let open = self.wants.iter().find(|want| !self.chosen.contains_key(&want.name));
        let Some(name) = open.map(|want| want.name.clone()) else { return Ok(Outcome::Solved) };
        ensure!(
            self.chosen.len() < MAX_COLLECTIONS,
            "over {MAX_COLLECTIONS} collections are needed"
        );
        let wants: Vec<_> = self.wants.iter().filter(|want| want.name == name).cloned().collect();
        let wants = Vec::from_iter(&wants);
        let dependants = wants.iter().filter_map(|want| Some(want.wanted_by.clone()?.0));
        let mut culprits: HashSet<_> = dependants.collect();
        let mut has_tried = false;
        for is_at_hand in [true, false] {
            let candidates = match is_at_hand {
                true => Vec::from_iter(self.catalogue.at_hand(&wants)?),
                false => self.catalogue.others(&wants)?,
            };
            for candidate in candidates {
                if !wants.iter().all(|want| want.range.contains(C::version_of(&candidate))) {
                    continue;
                }
                has_tried = true;
                match self.try_candidate(&name, candidate)? {
                    Outcome::Conflict(names) if names.contains(&name) => culprits.extend(names),
                    outcome => return Ok(outcome),
                }
            }
        }
        if !has_tried {
            self.note_conflict(&name);
        }
        culprits.remove(&name);
        Ok(Outcome::Conflict(culprits))
    }

    fn try_candidate(&mut self, name: &str, candidate: C::Candidate) -> Result<Outcome> {
        self.attempts += 1;
        ensure!(self.attempts < MAX_ATTEMPTS, "no fitting versions were found; narrow the ranges");
        let earlier = self.wants.len();
        self.wants.extend(self.catalogue.dependencies(&candidate)?);
        self.chosen.insert(name.into(), candidate);
        let is_unmet = |want: &&Want<_>| {
            self.chosen.get(&want.name).is_some_and(|one| !want.range.contains(C::version_of(one)))
        };
        let outcome = match self.wants[earlier..].iter().find(is_unmet).map(|it| it.name.clone()) {
            Some(other) => {
                self.note_conflict(&other);
                Outcome::Conflict([name.into(), other].into())
            }
            None => self.choose_rest()?,
        };
        if matches!(outcome, Outcome::Conflict(_)) {
            self.wants.truncate(earlier);
            self.chosen.pop();
        }
        Ok(outcome)
    }

    fn note_conflict(&mut self, name: &str) {
        let describe = |want: &Want<C::Candidate>| {
            let what = match &want.fixed {
                Some(candidate) => format!("its own copy, {}", C::version_of(candidate)),
                None => want.range.to_string(),
            };
            match &want.wanted_by {
                Some((name, version)) => format!("\n  {name} {version} needs {what}"),
                None => format!("\n  the requirements name {what}"),
            }
        };
        let wants: String = self.wants.iter().filter(|it| it.name == name).map(describe).collect();
        let message = format!("no version of the collection {name} was found that fits:{wants}");
        self.first_conflict.get_or_insert(message);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Lines such as `a 2.0.0 b:<2`, the preferred first. It counts the dependencies that it reads.
    struct Listed(&'static str, usize);

    fn want(word: &str, wanted_by: Option<(String, String)>) -> Want<&'static str> {
        let (name, range) = word.split_once(':').unwrap_or((word, "*"));
        let range = Range::parse(range).unwrap();
        Want { name: name.into(), range, server: None, fixed: None, wanted_by }
    }

    impl Catalogue for Listed {
        type Candidate = &'static str;

        fn version_of<'a>(line: &'a &'static str) -> &'a str {
            line.split(' ').nth(1).unwrap()
        }

        fn at_hand(&mut self, _: &[&Want<&'static str>]) -> Result<Option<&'static str>> {
            Ok(None)
        }

        fn others(&mut self, wants: &[&Want<&'static str>]) -> Result<Vec<&'static str>> {
            Ok(self.0.split("; ").filter(|line| line.starts_with(&wants[0].name)).collect())
        }

        fn dependencies(&mut self, line: &&'static str) -> Result<Vec<Want<&'static str>>> {
            self.1 += 1;
            let words = Vec::from_iter(line.split(' '));
            let wanted_by = Some((words[0].into(), words[1].into()));
            Ok(words[2..].iter().map(|word| want(word, wanted_by.clone())).collect())
        }
    }

    fn solve(listed: &'static str, wants: &str) -> (String, usize) {
        let mut catalogue = Listed(listed, 0);
        let chosen = resolve(&mut catalogue, wants.split(' ').map(|it| want(it, None)).collect());
        let versions = |all: Vec<_>| Vec::from_iter(all.iter().map(Listed::version_of)).join(" ");
        (chosen.map_or_else(|error| error.to_string(), versions), catalogue.1)
    }

    #[test]
    fn an_older_version_is_taken_where_the_newest_conflicts() {
        assert_eq!(solve("a 2 c:>=2; a 1 c:<2; b 1 c:<2; c 2; c 1", "a b").0, "1 1 1");
        assert_eq!(solve("a 2; a 1; b 1 a:<2", "a b").0, "1 1");
        assert_eq!(solve("a 1 b; b 1 a", "a").0, "1 1");
    }

    #[test]
    fn a_conflict_is_explained_without_trying_unrelated_versions() {
        let (message, tried) = solve("x 3; x 2; x 1; y 2; y 1; a 1 c:<2; c 2; c 1", "x y a c:>=2");
        let expected = "c was found that fits:\n  the requirements name >=2\n  a 1 needs <2";
        assert!(message.ends_with(expected), "{message}");
        assert_eq!(tried, 3);
    }
}
