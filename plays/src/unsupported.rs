//! Refusing, before any host is contacted, a run that would behave differently under Ansible.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Result, bail, ensure};
use muster_inventory::support::{self, Status};
use muster_inventory::{ParseError, Variables};
use muster_modules::Library;
use muster_plugins::{Installation, Kind, python_files};
use muster_templates::registry;
use muster_values::Value;
use muster_values::paths::sorted_names;
use muster_values::text::has_tags;

use crate::model::{Action, Play, Playbook, tasks_of};
use crate::read::find_module;
use crate::{Finding, Missing, Options, audit};

/// The kinds of plugin that muster does not run, each with the names under which a project's own
/// would replace a part of muster.
const BUILT_IN: [(&str, &str); 6] = [
    ("become", "sudo su doas"),
    ("cache", "jsonfile memory"),
    ("connection", "ssh local paramiko_ssh"),
    ("inventory", "auto host_list ini script yaml"),
    ("shell", "sh"),
    ("strategy", "linear free host_pinned"),
];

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
    for play in playbooks.iter().flat_map(|playbook| &playbook.plays) {
        check_handlers(play, variables, options)?;
    }
    let is_ad_hoc = playbooks.iter().any(|playbook| playbook.name.is_empty());
    if !is_ad_hoc && has_plugins(playbooks, variables) && Installation::get().is_none() {
        refuse_plugins_in_use(playbooks, variables, options)?;
    }
    refuse_replacements(&options.library)
}

/// Whether the project, or a role that it could include, has plugins that templates depend on.
fn has_plugins(playbooks: &[Playbook], variables: &Variables) -> bool {
    const KINDS: [Kind; 4] = [Kind::Filter, Kind::Test, Kind::Lookup, Kind::Vars];
    let loader = variables.inventory().loader();
    let plays = playbooks.iter().flat_map(|playbook| &playbook.plays);
    let mut folders: BTreeSet<_> = plays.map(|play| play.vars.folder.join("roles")).collect();
    folders.extend(loader.config().roles_path());
    let has_role_with_plugins = |folder: &PathBuf| {
        let roles = sorted_names(folder).unwrap_or_default();
        roles.iter().any(|role| KINDS.iter().any(|it| folder.join(role).join(it.folder()).is_dir()))
    };
    KINDS.iter().any(|kind| !loader.plugins.files(*kind).is_empty())
        || folders.iter().any(has_role_with_plugins)
}

/// Without ansible-core, a run would stop halfway at a vars plugin, or at a plugin that replaces a
/// built-in one. The playbooks are read again, since following every include changes them.
fn refuse_plugins_in_use(
    playbooks: &[Playbook],
    variables: &Variables,
    options: &Options,
) -> Result<()> {
    let library = Arc::new(options.library.fork());
    let auditing = Options { audit: true, library, ..options.clone() };
    let reread =
        playbooks.iter().map(|playbook| Playbook::read(&playbook.name, variables, &auditing));
    let findings = audit(&reread.collect::<Result<Vec<_>>>()?, variables, &auditing, None);
    variables.inventory().loader().is_read_only.store(false, Ordering::Relaxed);
    let is_built_in = |finding: &Finding| {
        let kinds = [registry::Kind::Filter, registry::Kind::Test, registry::Kind::Lookup];
        let mut kinds = kinds.into_iter().filter(|kind| kind.name() == finding.kind);
        kinds.any(|kind| registry::names(kind).contains(&finding.name.as_str()))
    };
    let blocking = findings.iter().find(|finding| {
        finding.missing.contains(&Missing::AnsibleCore)
            && (finding.kind == "vars plugin" || is_built_in(finding))
    });
    match blocking {
        Some(Finding { file, line, note, .. }) => bail!("{file}:{line}: {note}"),
        None => Ok(()),
    }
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

/// The project's plugins that Ansible would use in place of a part of muster, each with its kind
/// and name.
pub(crate) fn replacements(library: &Library) -> Vec<(&'static str, String, PathBuf)> {
    let mut found = Vec::new();
    for (kind, names) in BUILT_IN {
        let folders = library.plugin_folders(&format!("{kind}_plugins"));
        let files = folders.iter().flat_map(|folder| python_files(folder));
        let replacing = files.filter(|(name, _)| names.split(' ').any(|built_in| built_in == name));
        found.extend(replacing.map(|(name, file)| (kind, name, file)));
    }
    found
}

pub(crate) fn refuse_replacements(library: &Library) -> Result<()> {
    match replacements(library).first() {
        Some((kind, name, file)) => bail!(
            "Ansible would use the project's {kind} plugin {name} ({}), and muster cannot replace \
             its own",
            file.display()
        ),
        None => Ok(()),
    }
}
