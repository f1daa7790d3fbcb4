//! Which of a project's plugins a playbook would use.

use super::{Audit, Finding, Verdict, start_of};
use crate::unsupported::plugins::{self, Plugin};

const REASON: &str = "muster runs no Python plugins";

impl Audit<'_> {
    pub(super) fn plugins_in_use(&self) -> Vec<Plugin> {
        let is_named = |plugin: &Plugin| self.findings.iter().any(|found| is_use_of(found, plugin));
        let mut all = plugins::of_library(&self.options.library);
        all.retain(|plugin| !plugin.is_for_templates() || is_named(plugin));
        all
    }

    pub(super) fn plugins(&mut self) {
        for folder in self.options.library.plugin_folders("callback_plugins") {
            for (name, file) in plugins::python_files(&folder) {
                self.add_finding(
                    Verdict::CannotRun,
                    "callback plugin",
                    &name,
                    &start_of(&file),
                    REASON,
                );
            }
        }
        for plugin in self.plugins_in_use() {
            if !plugin.is_for_templates() {
                let kind = if plugin.kind == "vars" { "vars plugin" } else { "plugin" };
                self.add_finding(
                    Verdict::CannotRun,
                    kind,
                    &plugin.name,
                    &start_of(&plugin.file),
                    REASON,
                );
                continue;
            }
            let uses: Vec<_> =
                self.findings.extract_if(.., |found| is_use_of(found, &plugin)).collect();
            let note = format!("{} replaces the built-in one, and {REASON}", plugin.file.display());
            self.findings.extend(uses.into_iter().map(|found| Finding {
                verdict: Verdict::CannotRun,
                note: note.clone(),
                ..found
            }));
        }
    }
}

fn is_use_of(finding: &Finding, plugin: &Plugin) -> bool {
    finding.verdict == Verdict::Native && finding.kind == plugin.kind && finding.name == plugin.name
}
