//! Following `include_tasks` and `include_role` without any host's variables.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use muster_values::paths::absolute;
use muster_values::text::has_tags;
use muster_values::{Map, Value};

use super::{Audit, Verdict};
use crate::handlers::Handlers;
use crate::model::{Play, Task};
use crate::read::Reader;

impl Audit<'_> {
    pub(super) fn include(&mut self, play: &Play, task: &Arc<Task>, is_role: bool) {
        let keys = if is_role { ["name", "role"] } else { ["file", "_raw_params"] };
        let Some((key, written)) =
            keys.iter().find_map(|key| Some((*key, task.arguments.get(*key)?.to_string())))
        else {
            return;
        };
        let variables = self.variables.clone();
        let handlers = RefCell::<Handlers>::default();
        let options = self.options;
        let reader = || Reader::new(&variables, options, &play.vars, &handlers);
        let folders = if is_role {
            reader().role_folders(&task.scope)
        } else {
            reader().task_folders(&task.scope)
        };
        let mut arguments = self.static_arguments(play, task);
        let is_guess = has_tags(&written);
        let mut names: Vec<_> = arguments.get(key).map(Value::to_string).into_iter().collect();
        if is_guess {
            let is_wanted = |path: &PathBuf| {
                if is_role {
                    path.join("tasks").is_dir()
                } else {
                    path.extension().is_some() && super::is_yaml(path)
                }
            };
            // A name that is only a template may match any of a role's task files. It is too broad
            // to match against all roles or playbooks.
            let is_narrow = pattern_of(&written) != "*" || !is_role && task.scope.role().is_some();
            let found = matching(&written, &folders)
                .into_iter()
                .filter(|path| is_narrow && is_wanted(path));
            names.extend(found.map(|path| path.display().to_string()));
        }
        let has_all_arguments = task
            .arguments
            .keys()
            .all(|name| name.as_str() == Some(key) || arguments.contains_key(name));
        let mut is_followed = false;
        let rendered = arguments.get(key).map(Value::to_string);
        for name in names {
            let is_among_guesses = rendered.as_ref() != Some(&name);
            // A guessed name may be wrong, so its errors are reported only if it is a role or a
            // file of tasks that fits the pattern.
            let has_tasks = || {
                variables
                    .inventory()
                    .loader()
                    .read_yaml(Path::new(&name))
                    .is_ok_and(|(node, _)| node.value.as_list().is_some())
            };
            let is_plausible =
                || if is_role { !task.arguments.contains_key("tasks_from") } else { has_tasks() };
            let has_pattern = pattern_of(&written) != "*";
            let reports_errors =
                !is_guess || name.starts_with('/') && has_pattern && is_plausible();
            arguments.insert(key.into(), name.into());
            let place = (task.scope.role().map(|role| &role.path), task.scope.files.last());
            if !self.followed.insert(format!("{place:?} {}", Value::from(arguments.clone()))) {
                is_followed = true;
                continue;
            }
            match reader().include(task, &arguments, &Map::new()) {
                Ok(step) => {
                    is_followed = true;
                    self.includes.push(task.clone());
                    self.guesses += usize::from(is_among_guesses);
                    self.steps(play, &[step]);
                    self.guesses -= usize::from(is_among_guesses);
                    self.includes.pop();
                }
                Err(_) if !reports_errors => {}
                Err(error) => {
                    is_followed = true;
                    self.add_finding(
                        Verdict::CannotRun,
                        "include",
                        &written,
                        &task.origin,
                        format!("{error:#}"),
                    );
                }
            }
        }
        handlers.take().all().for_each(|task| self.task(play, task));
        if is_followed && has_all_arguments {
            let module = if is_role { "include_role" } else { "include_tasks" };
            self.add_finding(Verdict::Native, "module", module, &task.origin, "");
        } else {
            self.add_finding(Verdict::Unknown, "include", &written, &task.origin, "");
        }
    }

    /// The task's arguments, without those that need a host or an item.
    pub(super) fn static_arguments(&self, play: &Play, task: &Task) -> Map {
        let vars = play.vars.without_host(&task.scope, &self.variables.no_host());
        let render = |value: &Value| match value.as_str() {
            Some(text) if has_tags(text) => vars.as_ref().ok()?.render(value).ok(),
            _ => Some(value.clone()),
        };
        task.arguments
            .iter()
            .filter_map(|(name, value)| Some((name.clone(), render(value)?)))
            .collect()
    }
}

/// Turns `name` into a glob pattern, with `*` for each template in it.
fn pattern_of(name: &str) -> String {
    let mut parts = name.trim().split("{{");
    let first = glob::Pattern::escape(parts.next().unwrap_or_default());
    let pattern = parts.fold(first, |pattern, part| {
        let literal = part.rsplit_once("}}").map_or("", |(_, literal)| literal);
        format!("{}*{}", pattern.trim_end_matches('*'), glob::Pattern::escape(literal))
    });
    // A leading `role_path` or `playbook_dir` is dropped, since the search starts there anyway.
    let is_rooted = ["role_path", "playbook_dir"]
        .iter()
        .any(|root| name.split("}}").next().is_some_and(|first| first.contains(root)));
    pattern.strip_prefix("*/").filter(|_| is_rooted).map_or_else(|| pattern.clone(), String::from)
}

/// The paths that `name` could match, in the first of `folders` that has any.
pub(super) fn matching(name: &str, folders: &[PathBuf]) -> Vec<PathBuf> {
    let matches_in = |folder: &PathBuf| {
        let pattern =
            PathBuf::from(glob::Pattern::escape(&folder.to_string_lossy())).join(pattern_of(name));
        let found: Vec<_> = glob::glob(&pattern.to_string_lossy())
            .ok()?
            .flatten()
            .filter_map(|path| absolute(&path).ok())
            .collect();
        Some(found).filter(|found| !found.is_empty())
    };
    folders.iter().find_map(matches_in).unwrap_or_default()
}
