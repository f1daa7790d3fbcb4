//! `--list-hosts`, `--list-tasks`, `--list-tags` and `--syntax-check`, in Ansible's layout.

use std::collections::BTreeSet;

use anyhow::Result;
use muster_inventory::Variables;
use muster_values::text::has_tags;

use crate::Options;
use crate::model::{Action, Play, Playbook, tasks_of};
use crate::run::PlaySettings;

#[derive(Clone, Copy)]
pub struct Listing {
    pub hosts: bool,
    pub tasks: bool,
    pub tags: bool,
}

/// The hosts that at least one play would run on, as far as that is known before the run.
pub fn hosts_of(
    playbook: &Playbook,
    variables: &Variables,
    options: &Options,
) -> Result<BTreeSet<String>> {
    let variables = options.variables(variables);
    let mut hosts = BTreeSet::new();
    for play in &playbook.plays {
        hosts.extend(PlaySettings::of(play, &variables)?.hosts(variables.inventory(), options)?);
    }
    Ok(hosts)
}

pub fn list(
    playbook: &Playbook,
    variables: &Variables,
    options: &Options,
    listing: Listing,
) -> Result<String> {
    let mut text = format!("\nplaybook: {}\n", playbook.name);
    let variables = options.variables(variables);
    for (index, play) in playbook.plays.iter().enumerate() {
        warn_of_parameters(play, &variables, options);
        if !(listing.hosts || listing.tasks || listing.tags) {
            continue;
        }
        let settings = PlaySettings::of(play, &variables)?;
        text += &format!(
            "\n  play #{} ({}): {}\tTAGS: [{}]\n",
            index + 1,
            settings.patterns.join(","),
            settings.name,
            play.scope.tags.join(",")
        );
        if listing.hosts {
            let hosts = settings.hosts(variables.inventory(), options)?;
            text += &format!(
                "    pattern: {}\n    hosts ({}):\n",
                muster_values::Value::from_iter(&settings.patterns),
                hosts.len()
            );
            text.extend(hosts.iter().map(|host| format!("      {host}\n")));
        }
        text += if listing.tasks { "    tasks:\n" } else { "" };
        let joined = |tags: &BTreeSet<String>| {
            tags.iter().map(String::as_str).collect::<Vec<_>>().join(", ")
        };
        let mut all = BTreeSet::from_iter(play.scope.tags.clone());
        for task in play
            .sections
            .iter()
            .flat_map(|steps| tasks_of(steps, false))
            .filter(|task| options.tags.select(&task.scope.tags))
        {
            let name =
                task.name.as_ref().map_or_else(|| task.module.clone(), |name| task.in_role(name));
            text.extend(listing.tasks.then(|| {
                format!(
                    "      {name}\tTAGS: [{}]\n",
                    joined(&task.scope.tags.iter().cloned().collect())
                )
            }));
            all.extend(task.scope.tags.clone());
        }
        text.extend(listing.tags.then(|| format!("      TASK TAGS: [{}]\n", joined(&all))));
    }
    Ok(text)
}

/// Warns of bad parameters and missing modules. As in Ansible, these fail only a task that runs,
/// but they can be reported beforehand.
fn warn_of_parameters(play: &Play, variables: &Variables, options: &Options) {
    for task in play.sections.iter().flat_map(|steps| tasks_of(steps, true)) {
        let checked = match &task.action {
            Action::Module(module) => {
                task.module_for_parameters(&options.library, module, [].into_iter()).map(drop)
            }
            Action::Unresolved if !has_tags(&task.module) => {
                crate::read::find_module(&options.library, &task.module, &task.scope).map(drop)
            }
            _ => Ok(()),
        };
        checked.unwrap_or_else(|error| {
            variables.inventory().loader().warn(format!("{}: {error}", task.origin))
        });
    }
}
