//! What a restart of containerd must check, and which files it puts back after a failure.

use anyhow::{Result, bail};
use muster_tasks::Script;
use serde_json::Value;

use super::format::{migrated, settings_of};
use crate::document::Document;

/// The string settings that containerd's dump prints unchanged, so that they can be compared.
const VERBATIM_SETTINGS: [&str; 5] = ["root", "state", "snapshotter", "sandbox", "config_path"];

pub struct CheckedRestart {
    /// containerd's path, or its name if it is on the search path.
    pub binary: String,
    pub search_path: String,
    pub config: String,
    /// Every file that the change may write.
    pub files: Vec<String>,
    /// The settings that must be in effect, with the paths of format 3.
    pub wanted: Document,
    /// Whether containerd must run after a failure, even if it did not before.
    pub must_run: bool,
}

impl CheckedRestart {
    /// A script that runs `call` with the functions of `restart.sh`.
    pub fn script(&self, call: &'static str) -> Script {
        Script::new(call)
            .using(include_str!("restart.sh"))
            .var("PATH", &self.search_path)
            .var("BINARY", &self.binary)
            .var("CONFIG", &self.config)
            .args(&self.files)
    }

    /// Fails if `dump`, the output of the function `dump`, contradicts the wanted settings.
    pub fn check_dump(&self, dump: &str) -> Result<()> {
        compare(&self.wanted, dump)
    }
}

/// Fails if `dump`, containerd's own reading of its files, contradicts `wanted`. A key that is
/// missing from the dump is accepted, because containerd leaves out keys that it does not know.
fn compare(wanted: &Document, dump: &str) -> Result<()> {
    // Some releases print keys that are not valid TOML. They have still accepted the files, so such
    // a dump is treated as empty.
    let dump: Value = toml_edit::de::from_str(dump).unwrap_or_default();
    let effective = migrated(settings_of(&dump));
    for (path, value) in &wanted.0 {
        let is_verbatim = path.last().is_some_and(|key| VERBATIM_SETTINGS.contains(&key.as_str()));
        match effective.0.get(path) {
            Some(found) if found != value && (found.is_boolean() || is_verbatim) => bail!(
                "containerd reads {} as {found}, where {value} is wanted; see the files that it \
                 imports",
                path.join(".")
            ),
            _ => {}
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::format::{CRI, IMAGES};
    use super::*;

    #[test]
    fn the_error_names_a_value_that_containerd_reads_differently() {
        let wanted =
            Document::of(json!({"plugins": {IMAGES: {"snapshotter": "native", "unknown": true}}}));
        let dump = |name| format!("[plugins.\"{CRI}\".containerd]\nsnapshotter = '{name}'");
        compare(&wanted, &dump("native")).unwrap();
        let error = compare(&wanted, &dump("overlayfs")).unwrap_err().to_string();
        assert!(error.contains("snapshotter as \"overlayfs\""), "{error}");
    }
}
