//! Refusing, before any host is contacted, a run that would behave differently under Ansible.

pub(crate) mod plugins;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Result, bail, ensure};
use muster_inventory::support::{self, Status};
use muster_inventory::{ParseError, Variables};
use muster_templates::Replacement;
use muster_values::Value;
use muster_values::paths::sorted_names;
use muster_values::text::has_tags;

use self::plugins::Plugin;
use crate::Options;
use crate::audit::plugins_in_use;
use crate::model::{Action, Play, Playbook, tasks_of};
use crate::read::find_module;

/// Ansible reads this file unless `plugin_filters_cfg` names another.
const PLUGIN_FILTERS: &str = "/etc/ansible/plugin_filters.yml";

/// # Errors
/// If a setting or a plugin of the project would change the run in a way that muster cannot.
pub fn refuse_unsupported(
    playbooks: &[Playbook],
    variables: &Variables,
    options: &Options,
) -> Result<()> {
    let loader = variables.inventory().loader();
    support::refuse_settings(loader.config(), Status::RefusedInPlays)?;
    ensure!(
        !Path::new(PLUGIN_FILTERS).exists(),
        "{PLUGIN_FILTERS} forbids modules, and muster does not read such lists"
    );
    support::ignored_settings(loader.config()).into_iter().for_each(|warning| loader.warn(warning));
    if playbooks.iter().any(|playbook| playbook.name.is_empty()) {
        return refuse_for_ad_hoc(variables, options);
    }
    for play in playbooks.iter().flat_map(|playbook| &playbook.plays) {
        check_handlers(play, variables, options)?;
    }
    let callbacks = options.library.plugin_folders("callback_plugins");
    for (name, file) in callbacks.iter().flat_map(|folder| plugins::python_files(folder)) {
        loader.warn(format!("the callback plugin {name} ({}) does not run", file.display()));
    }
    // An audit takes time, so it is made only where there is a plugin that it could find.
    let has_plugins = !plugins::of_library(&options.library).is_empty()
        || has_role_with_plugins(playbooks, variables);
    if has_plugins { refuse_plugins_in_use(playbooks, variables, options) } else { Ok(()) }
}

/// A handler that cannot run would fail after the change that it follows, so one that a task
/// notifies is refused now.
fn check_handlers(play: &Play, variables: &Variables, options: &Options) -> Result<()> {
    let tasks: Vec<_> = play.sections.iter().flat_map(|steps| tasks_of(steps, true)).collect();
    let selected = || tasks.iter().filter(|task| options.tags.select(&task.scope.tags));
    for handler in play.handlers.all() {
        if !matches!(handler.action, Action::Unresolved) || has_tags(&handler.module) {
            continue;
        }
        let Err(error) = find_module(&options.library, &handler.module, &handler.scope) else {
            continue;
        };
        let notifies_handler = |notification: &Value| {
            notification.as_str().is_some_and(|name| handler.name.as_deref() == Some(name))
                || handler.scope.conditions("listen").contains(notification)
        };
        let is_notified =
            selected().any(|task| task.scope.conditions("notify").iter().any(notifies_handler));
        if is_notified && handler.scope.when.is_empty() {
            bail!(ParseError(format!("{error:#}\n{}", handler.origin.excerpt())));
        }
        let warning = format!("{}: this handler will fail if it runs: {error:#}", handler.origin);
        variables.inventory().loader().warn(warning);
    }
    Ok(())
}

/// The current folder's plugins count only with `--playbook-dir`.
fn refuse_for_ad_hoc(variables: &Variables, options: &Options) -> Result<()> {
    let inventory = variables.inventory();
    if !inventory.has_playbook_dir() {
        let here = inventory.playbook_dir();
        let folders = plugins::folders_of(&options.library).into_iter().map(|(_, folder)| folder);
        options
            .checked_plugins
            .lock()
            .extend(folders.filter(|folder| folder.parent() == Some(&here)));
    }
    refuse_new_plugins(options)
}

fn has_role_with_plugins(playbooks: &[Playbook], variables: &Variables) -> bool {
    let plays = playbooks.iter().flat_map(|playbook| &playbook.plays);
    let mut folders: BTreeSet<_> = plays.map(|play| play.vars.folder.join("roles")).collect();
    folders.extend(variables.inventory().loader().config().roles_path());
    folders.iter().any(|folder| {
        let roles = sorted_names(folder).unwrap_or_default();
        roles.iter().any(|role| !plugins::of_role(&folder.join(role)).is_empty())
    })
}

/// The playbooks are read again, since following every include changes them.
fn refuse_plugins_in_use(
    playbooks: &[Playbook],
    variables: &Variables,
    options: &Options,
) -> Result<()> {
    let library = Arc::new(options.library.fork());
    let auditing = Options { audit: true, library, ..options.clone() };
    let reread =
        playbooks.iter().map(|playbook| Playbook::read(&playbook.name, variables, &auditing));
    let in_use = plugins_in_use(&reread.collect::<Result<Vec<_>>>()?, variables, &auditing);
    variables.inventory().loader().is_read_only.store(false, Ordering::Relaxed);
    refuse(&in_use)?;
    // The audit cannot see every template that the run will render, so later uses of the other
    // plugins are refused as they happen.
    let unused = plugins::of_library(&auditing.library).into_iter();
    let replacements = unused.map(|Plugin { kind, name, file }| Replacement { kind, name, file });
    variables.inventory().loader().refuse_uses_of(replacements);
    let folders = plugins::folders_of(&auditing.library).into_iter().map(|(_, folder)| folder);
    options.checked_plugins.lock().extend(folders);
    Ok(())
}

/// Refuses plugins in folders that have not been checked yet. This covers roles that are found only
/// during the run, such as one whose name is a variable.
pub(crate) fn refuse_new_plugins(options: &Options) -> Result<()> {
    let mut checked = options.checked_plugins.lock();
    let folders = plugins::folders_of(&options.library).into_iter();
    let new = folders.filter(|(_, folder)| checked.insert(folder.clone()));
    refuse(&new.flat_map(|(kind, folder)| plugins::in_folder(kind, &folder)).collect::<Vec<_>>())
}

fn refuse(plugins: &[Plugin]) -> Result<()> {
    if plugins.is_empty() {
        return Ok(());
    }
    let line = |Plugin { kind, name, file }: &Plugin| {
        format!("\n  the {kind} plugin {name} ({})", file.display())
    };
    let lines: String = plugins.iter().map(line).collect();
    bail!(
        "Ansible would use these plugins of the project, and muster runs no Python plugins:{lines}"
    )
}
