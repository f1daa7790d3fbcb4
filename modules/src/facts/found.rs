//! What the script that gathers facts printed.

use std::collections::BTreeMap;
use std::ops::Deref;

use muster_tasks::Fields;

pub(super) struct Found {
    fields: Fields,
    files: BTreeMap<String, String>,
}

impl Deref for Found {
    type Target = Fields;

    fn deref(&self) -> &Fields {
        &self.fields
    }
}

impl Found {
    pub fn new(fields: Fields) -> Self {
        let mut files = BTreeMap::<String, String>::new();
        for (path, line) in fields.text("files").lines().filter_map(|line| line.split_once(':')) {
            files.entry(path.into()).or_default().extend([line, "\n"]);
        }
        Self { fields, files }
    }

    /// Without surrounding space; empty if there is no such file.
    pub fn file(&self, path: &str) -> &str {
        self.files.get(path).map_or("", |text| text.trim())
    }

    /// What lies between `before` and `after` in the paths of files.
    pub fn names<'a>(&'a self, before: &'a str, after: &'a str) -> impl Iterator<Item = &'a str> {
        self.files
            .keys()
            .filter_map(move |path| path.strip_prefix(before)?.strip_suffix(after))
            .filter(|name| !name.contains('/'))
    }

    /// The values of `key` in a file of lines such as `key=value` or `key : value`.
    pub fn values<'a>(&'a self, path: &str, key: &'a str) -> impl Iterator<Item = &'a str> {
        let pairs = self.file(path).lines().filter_map(|line| line.split_once(['=', ':']));
        pairs
            .filter(move |(own, _)| own.trim() == key)
            .map(|(_, value)| value.trim().trim_matches(['"', '\'']))
    }

    pub fn value<'a>(&'a self, path: &str, key: &'a str) -> &'a str {
        self.values(path, key).next().unwrap_or_default()
    }

    pub fn exists(&self, path: &str) -> bool {
        self.words("marks").iter().any(|own| own == path)
    }
}
