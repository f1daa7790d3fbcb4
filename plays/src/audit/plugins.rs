//! A project's plugins that Ansible would use, though nothing names one that muster lacks.

use std::path::PathBuf;

use muster_inventory::read_text;

use super::{Audit, Finding, Verdict, files_in, start_of};

const REASON: &str = "muster runs no Python plugins";

impl Audit<'_> {
    pub(super) fn plugins(&mut self) {
        for (kind, folder) in
            [("vars plugin", "vars_plugins"), ("callback plugin", "callback_plugins")]
        {
            for (name, file) in self.plugins_in(folder) {
                self.note(Verdict::CannotRun, kind, &name, &start_of(&file), REASON);
            }
        }
        for kind in ["filter", "test", "lookup"] {
            for (stem, file) in self.plugins_in(&format!("{kind}_plugins")) {
                let text = read_text(&file).unwrap_or_default();
                // A lookup has its file's name, and the others are the keys of a dictionary.
                let defines = |name: &str| match kind {
                    "lookup" => name == stem,
                    _ => {
                        text.contains(&format!("'{name}':"))
                            || text.contains(&format!("\"{name}\":"))
                    }
                };
                let is_hidden = |finding: &Finding| {
                    (finding.verdict, finding.kind) == (Verdict::Native, kind)
                        && defines(&finding.name)
                };
                let hidden: Vec<_> = self.findings.extract_if(.., is_hidden).collect();
                let note = format!("muster would use its own, and not that of {}", file.display());
                self.findings.extend(hidden.into_iter().map(|finding| Finding {
                    verdict: Verdict::CannotRun,
                    note: note.clone(),
                    ..finding
                }));
            }
        }
    }

    fn plugins_in(&self, folder: &str) -> Vec<(String, PathBuf)> {
        let files = self
            .options
            .library
            .plugin_folders(folder)
            .into_iter()
            .flat_map(|folder| files_in(&folder));
        let named = |file: PathBuf| {
            Some((file.file_name()?.to_str()?.strip_suffix(".py")?.to_owned(), file))
        };
        files.filter_map(named).filter(|(name, _)| name != "__init__").collect()
    }
}
