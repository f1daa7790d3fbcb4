//! The files that a configuration imports, as they are on a host.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use muster_tasks::{Fields, Script};
use serde_json::Value;

/// For each pattern, the text of each file that it matches. It is not `Debug`, because the files
/// may hold passwords.
#[derive(Clone, Default)]
pub struct Imports(pub(super) BTreeMap<String, BTreeMap<String, String>>);

impl Imports {
    /// The script that reads the files that match `pattern`.
    pub fn probe(pattern: &str) -> Script {
        Script::new(include_str!("imports.sh")).args([pattern])
    }

    /// Adds the files that the probe for `pattern` found.
    pub fn add(&mut self, pattern: String, found: &Fields) {
        let text = |(path, bytes): (&str, &[u8])| {
            Some((path.to_owned(), str::from_utf8(bytes).ok()?.to_owned()))
        };
        self.0.insert(pattern, found.under("file ").filter_map(text).collect());
    }

    pub fn has_pattern(&self, pattern: &str) -> bool {
        self.0.contains_key(pattern)
    }

    pub fn files(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.values().flatten().map(|(path, text)| (path.as_str(), text.as_str()))
    }
}

/// Returns the imports of the file at `path`, as absolute patterns.
pub fn patterns_in(path: &str, text: &str) -> Vec<String> {
    let file: Value = toml_edit::de::from_str(text).unwrap_or_default();
    let folder = Path::new(path).parent().unwrap_or(Path::new("/"));
    let absolute = |import: &str| {
        let mut clean = PathBuf::new();
        for part in folder.join(import).components() {
            if part == Component::ParentDir {
                clean.pop();
            } else {
                clean.push(part);
            }
        }
        clean.to_string_lossy().into_owned()
    };
    let imports = file["imports"].as_array().into_iter().flatten();
    imports.filter_map(Value::as_str).map(absolute).collect()
}
