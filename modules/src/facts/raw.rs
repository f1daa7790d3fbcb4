//! What the script that gathers facts printed.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;

use muster_tasks::Fields;

pub(super) struct RawFacts {
    fields: Fields,
    files: BTreeMap<String, String>,
    links: BTreeMap<String, String>,
    existing: BTreeSet<String>,
}

impl Deref for RawFacts {
    type Target = Fields;

    fn deref(&self) -> &Fields {
        &self.fields
    }
}

impl RawFacts {
    pub fn new(fields: Fields) -> Self {
        let joined = |name| -> String {
            fields.under(name).map(|(_, bytes)| String::from_utf8_lossy(bytes)).collect()
        };
        let mut files = BTreeMap::<String, String>::new();
        for (path, line) in joined("files").lines().filter_map(|line| line.split_once(':')) {
            files.entry(path.into()).or_default().extend([line, "\n"]);
        }
        let links = joined("links").lines().filter_map(listed_link).collect();
        let existing = joined("existing").lines().map(String::from).collect();
        Self { fields, files, links, existing }
    }

    /// A file's content without surrounding white space, or an empty string if there is no such
    /// file.
    pub fn file(&self, path: &str) -> &str {
        self.files.get(path).map_or("", |text| text.trim())
    }

    /// A file's trimmed content, or `None` if the file is missing, unreadable or blank.
    pub fn content(&self, path: &str) -> Option<&str> {
        Some(self.file(path)).filter(|text| !text.is_empty())
    }

    /// For each file whose path starts with `before` and ends with `after`, the name in between.
    /// The names are sorted.
    pub fn names<'a>(&'a self, before: &'a str, after: &'a str) -> impl Iterator<Item = &'a str> {
        self.files
            .range(before.to_owned()..)
            .map_while(move |(path, _)| path.strip_prefix(before))
            .filter_map(move |rest| rest.strip_suffix(after))
            .filter(|name| !name.contains('/'))
    }

    /// The values of `key` in a file of lines such as `key=value` or `key : value`.
    pub fn values<'a>(&'a self, path: &str, key: &'a str) -> impl Iterator<Item = &'a str> {
        values_in(self.file(path), key)
    }

    pub fn value<'a>(&'a self, path: &str, key: &'a str) -> &'a str {
        self.values(path, key).next().unwrap_or_default()
    }

    pub fn exists(&self, path: &str) -> bool {
        self.existing.contains(path)
    }

    /// The paths that the script tested and found to exist, sorted.
    pub fn existing(&self) -> impl Iterator<Item = &str> {
        self.existing.iter().map(String::as_str)
    }

    pub fn has_program(&self, name: &str) -> bool {
        self.words("programs").iter().any(|program| program == name)
    }

    pub fn link_target(&self, path: &str) -> Option<&str> {
        self.links.get(path).map(String::as_str)
    }

    /// The names and targets of the links in `folder`, which ends with a slash.
    pub fn links_in<'a>(&'a self, folder: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.links
            .range(folder.to_owned()..)
            .map_while(move |(path, target)| Some((path.strip_prefix(folder)?, target.as_str())))
    }
}

/// The values of `key` among lines such as `key=value` or `key : value`, without their quotes.
pub(super) fn values_in<'a>(text: &'a str, key: &'a str) -> impl Iterator<Item = &'a str> {
    text.lines()
        .filter_map(|line| line.split_once(['=', ':']))
        .filter(move |(line_key, _)| line_key.trim() == key)
        .map(|(_, value)| value.trim().trim_matches(['"', '\'']))
}

/// The path and target in a line of `ls -l`.
fn listed_link(line: &str) -> Option<(String, String)> {
    let (left, target) = line.split_once(" -> ")?;
    Some((left.get(left.find('/')?..)?.to_owned(), target.to_owned()))
}
