//! The files that a configuration imports, as they are on a host.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use anyhow::{Result, bail};
use muster_tasks::{Script, Target};
use serde_json::Value;

/// The limit on nested imports. It is needed because a relative import, through a symlink to its
/// own folder, can name a longer path each time.
const MAX_DEPTH: usize = 16;

/// For each pattern, the text of each file that it matches. It is not `Debug`, because the files
/// may hold passwords.
#[derive(Clone, Default)]
pub struct Imports(pub(super) BTreeMap<String, BTreeMap<String, String>>);

impl Imports {
    /// Reads the files that match `patterns`, and all that they import. It takes one round trip for
    /// each level of imports, and none if there are no patterns.
    pub async fn read(target: &Target, mut patterns: Vec<String>) -> Result<Self> {
        let mut imports = Self::default();
        for _ in 0..MAX_DEPTH {
            patterns.retain(|pattern| !imports.0.contains_key(pattern));
            if patterns.is_empty() {
                return Ok(imports);
            }
            let script = |pattern| Script::new(include_str!("imports.sh")).args([pattern]);
            let replies = target.read_each(patterns.iter().map(script).collect()).await?;
            for (pattern, reply) in patterns.into_iter().zip(replies) {
                let text = |(path, bytes): (&str, &[u8])| {
                    Some((path.to_owned(), str::from_utf8(bytes).ok()?.to_owned()))
                };
                imports.0.insert(pattern, reply.under("file ").filter_map(text).collect());
            }
            patterns = imports.files().flat_map(|(path, text)| patterns_in(path, text)).collect();
        }
        bail!("containerd's imports are more than {MAX_DEPTH} deep")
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
