//! Names the setting to change when a project's check of `ansible_version` fails.

use muster_inventory::{HostVars, Layer};
use muster_modules::Module;
use muster_values::{Release, map};

use super::attempt::{Attempt, first_false};
use super::outcome::Outcome;
use crate::options::ansible_version;

impl Attempt<'_> {
    /// Adds a `hint` to a failed `assert` or `fail` that another release would have passed.
    pub fn add_version_hint(&self, module: &Module, outcome: &mut Outcome, vars: &HostVars) {
        if !outcome.has_failed() {
            return;
        }
        let is_assertion = module.is_native("assert");
        let conditions = match self.task.arguments.get("that") {
            Some(that) if is_assertion => that.one_or_many(),
            _ if module.is_native("fail") => &self.task.scope.when,
            _ => return,
        };
        if !conditions.iter().any(|condition| condition.to_string().contains("ansible_version")) {
            return;
        }
        let passes = |release: &Release| {
            let version = map! { "ansible_version" => ansible_version(*release) };
            let vars = vars.with_layer(Layer::evaluated(version));
            // An assertion passes if all its conditions hold, and `fail` is skipped if one does not.
            first_false(conditions, &vars).is_ok_and(|found| found.is_none() == is_assertion)
        };
        let current = self.release();
        let mut others = current.newer().chain(Release::ALL).filter(|other| *other != current);
        if let Some(wanted) = others.find(passes) {
            let advice = current.advice(wanted);
            outcome.set("hint", format!("This check accepts ansible-core {wanted}, but {advice}"));
        }
    }
}
