//! Reading the files and roles of `include_tasks` and `include_role`.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use muster_events::Kind;
use muster_inventory::ParseError;
use muster_modules::Reply;
use muster_values::Value;

use super::batch::{Batch, Context};
use super::hosts::Host;
use super::outcome::{Inclusion, Outcome};
use crate::model::{Action, Step, Task};
use crate::read::Reader;
use crate::unsupported::refuse_replacements;

type Included<'h> = Vec<(Step, Vec<&'h Host>)>;

/// The hosts that include the same thing.
struct Group<'h> {
    inclusion: Inclusion,
    is_secret: bool,
    hosts: Vec<&'h Host>,
}

/// Groups the hosts by what they include. A host that includes the same thing twice is in two
/// groups.
fn group_by_inclusion<'h>(results: Vec<(&'h Host, Outcome)>) -> Vec<Group<'h>> {
    let mut groups: Vec<Group<'h>> = Vec::new();
    // Only inclusions that print alike are compared, since there may be one for each host.
    let mut alike: HashMap<String, Vec<usize>> = HashMap::new();
    for (host, outcome) in
        results.into_iter().filter(|(_, outcome)| !outcome.is_failed_or_unreachable())
    {
        for inclusion in outcome.inclusions {
            let parts = inclusion.arguments.values().chain(inclusion.item.values().take(1));
            let candidates = alike.entry(parts.map(Value::to_string).collect()).or_default();
            let has_room = |index: &&usize| {
                let group = &groups[**index];
                group.hosts.last().is_none_or(|last| last.name != host.name)
                    && group.inclusion == inclusion
            };
            match candidates.iter().find(has_room) {
                Some(&index) => groups[index].hosts.push(host),
                None => {
                    candidates.push(groups.len());
                    groups.push(Group {
                        inclusion,
                        is_secret: outcome.is_secret,
                        hosts: vec![host],
                    });
                }
            }
        }
    }
    groups
}

impl Batch<'_> {
    /// Reads what the hosts include; those that include the same thing run it together. The flag in
    /// the result is true if any include could not be read.
    pub fn read_included<'h>(
        &self,
        task: &Task,
        name: &str,
        results: Vec<(&'h Host, Outcome)>,
        context: Context,
    ) -> Result<(Included<'h>, bool)> {
        let loader = self.session.variables().inventory().loader().clone();
        let vars_plugins = || loader.plugins.files(muster_plugins::Kind::Vars).len();
        let known_vars_plugins = vars_plugins();
        let groups = group_by_inclusion(results);
        let count = groups.len();
        let variables = self.session.variables();
        let mut read = Vec::new();
        for Group { inclusion: Inclusion { arguments, item }, is_secret, hosts } in groups {
            let step =
                Reader::new(&variables, self.session.options, &self.play.vars, &self.handlers)
                    .include(task, &arguments, &item);
            let outcome = match step {
                Err(error) if error.is::<ParseError>() => return Err(error),
                Err(ref error) => Outcome::failed(error),
                Ok(_) => Reply::new(false).into(),
            };
            let included_name = ["_raw_params", "file", "name", "role"]
                .iter()
                .find_map(|key| arguments.get(*key))
                .map(Value::to_string);
            let label = item.values().next().filter(|_| !is_secret).map(Value::to_string);
            for host in &hosts {
                let mut report = outcome.report(task, name, &host.name, Duration::ZERO, false);
                if let Some(play) = &mut report.play {
                    play.item = label.clone();
                    play.included = included_name.clone().filter(|_| step.is_ok());
                    play.excerpt = None;
                }
                self.session.run.emit(Kind::TaskFinished(report));
                if step.is_err() {
                    self.fail(task, host, &outcome, &[host], context);
                }
            }
            if let Some(included) = included_name.filter(|_| step.is_ok()) {
                self.report_include(task, &included, &hosts, label);
            }
            read.extend(step.map(|step| (step, hosts)));
        }
        if matches!(task.action, Action::Include { is_role: true, .. }) {
            refuse_replacements(&self.session.options.library)?;
        }
        if vars_plugins() != known_vars_plugins {
            // That drops each host's variables, which the new plugins must add to.
            self.session.change_inventory(|_| Ok(()))?;
        }
        let has_unreadable = read.len() < count;
        Ok((read, has_unreadable))
    }
}
