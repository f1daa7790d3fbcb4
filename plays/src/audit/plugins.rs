//! The plugins that a run would use without any task naming them.

use muster_plugins::{Installation, Kind, install_advice};

use super::{Audit, Verdict, start_of};
use crate::unsupported::replacements;

impl Audit<'_> {
    pub(super) fn plugins(&mut self) {
        for (kind, name, file) in replacements(&self.options.library) {
            let reason = format!("muster cannot replace its own {kind} plugin");
            self.add_finding(Verdict::CannotRun, "plugin", &name, &start_of(&file), reason);
            self.reached.insert((file.display().to_string(), 1));
        }
        let loader = self.variables.inventory().loader().clone();
        let vars_plugins = loader.plugins.files(Kind::Vars).into_iter();
        let vars_plugins = vars_plugins.filter(|plugin| !plugin.sets("REQUIRES_ENABLED", "True"));
        let callbacks = loader.plugins.files(Kind::Callback).into_iter();
        let kinds = vars_plugins.map(|plugin| ("vars plugin", plugin));
        for (kind, plugin) in kinds.chain(callbacks.map(|plugin| ("callback plugin", plugin))) {
            let place = start_of(&plugin.file);
            if Installation::get().is_some() {
                self.add_finding(Verdict::Bridged, kind, &plugin.name, &place, "");
                continue;
            }
            let reason = format!(
                "the {kind} {} is written in Python; install {}",
                plugin.name,
                install_advice()
            );
            self.add_finding(Verdict::CannotRun, kind, &plugin.name, &place, reason);
            if plugin.kind == Kind::Vars {
                self.reached.insert((place.source.name.clone(), 1));
            }
        }
    }
}
