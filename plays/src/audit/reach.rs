//! Whether a run on this inventory is sure to get to a task, as far as can be told without a host.

use muster_inventory::HostVars;

use super::{Audit, Verdict};
use crate::model::{Play, Task};
use crate::run::PlaySettings;

impl Audit<'_> {
    /// Notes a task that cannot run, if the run is sure to stop there.
    pub(super) fn note_if_reached(&mut self, play: &Play, task: &Task, stops_reading: bool) {
        let place = (task.origin.source.name.clone(), task.origin.line);
        let is_static = self.includes.is_empty();
        if self.blocked.contains(&place)
            && (stops_reading && is_static || self.is_reached(play, task))
        {
            self.reached.insert(place);
        }
    }

    /// The hosts that the play is for.
    pub(super) fn hosts_of(&self, play: &Play) -> Vec<String> {
        let settings = PlaySettings::of(play, &self.variables);
        let hosts =
            settings.and_then(|settings| settings.hosts(self.variables.inventory(), self.options));
        hosts.unwrap_or_default()
    }

    /// Whether some host gets through the task's conditions, and through those of the includes that
    /// lead to it. A condition that needs a fact or a result counts as false.
    fn is_reached(&self, play: &Play, task: &Task) -> bool {
        let chain = || self.includes.iter().map(AsRef::as_ref).chain([task]);
        let is_selected = |task: &Task| {
            let scope = &task.scope;
            let is_tolerated = scope.written("ignore_errors").is_some_and(|flag| flag.is_true());
            !scope.is_handler
                && !scope.is_in_rescue
                && !is_tolerated
                && self.options.tags.select(&scope.tags)
        };
        if self.guesses > 0 || !chain().all(is_selected) {
            return false;
        }
        let holds = |task: &Task, host: &HostVars| {
            let prepared = play.vars.prepare(&task.scope, &self.variables.no_host(), None, None)?;
            let vars = prepared.on(&play.vars, host)?;
            let has_items = match &task.task_loop {
                Some(task_loop) => vars.render(&task_loop.items)?.is_true(),
                None => true,
            };
            let conditions = &task.scope.when;
            anyhow::Ok(has_items && conditions.iter().all(|one| vars.holds(one).unwrap_or(false)))
        };
        let mut hosts = self.hosts_of(play).into_iter().flat_map(|name| self.variables.host(&name));
        hosts.any(|host| chain().all(|task| holds(task, &host).unwrap_or(false)))
    }

    pub(super) fn mark_certain(&mut self) {
        let findings = std::mem::take(&mut self.findings).into_iter();
        let marked = findings.map(|mut finding| {
            let place = (finding.file.clone(), finding.task_line);
            finding.is_certain =
                finding.verdict == Verdict::CannotRun && self.reached.contains(&place);
            let is_mistake = finding.kind == "template"
                && self.mistakes.contains(&(finding.file.clone(), finding.line));
            if is_mistake && !finding.is_certain {
                finding.verdict = Verdict::Mistake;
            }
            finding
        });
        self.findings = marked.collect();
    }
}
