//! `--audit`: everything that a playbook could use, and whether muster can run it.

mod includes;
mod plugins;
mod reach;
mod releases;
mod templates;

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use muster_inventory::{Origin, Source, Variables};
use muster_modules::{Module, UnknownModule};
use muster_plugins::Installation;
use muster_values::paths::sorted_names;
use muster_values::text::has_tags;
use muster_values::{Release, Value};

use self::releases::Comparison;
use crate::Options;
use crate::model::{Action, Play, Playbook, Step, Task};
use crate::read::find_module;
use crate::run::{PlaySettings, Strategy};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Native,
    Bridged,
    /// The name is a template, so it is not known before the run.
    Unknown,
    /// It runs, but means something else in the release that the audit compares with.
    Changes,
    /// A template that Ansible would fail on too, at a place that the run may never get to.
    Mistake,
    CannotRun,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub verdict: Verdict,
    pub kind: &'static str,
    pub name: String,
    /// Why it cannot run, what changes, or the file of a module that is bridged.
    pub note: String,
    pub file: String,
    pub line: usize,
    /// For what cannot run: whether a run on this inventory is sure to stop there.
    pub is_certain: bool,
    /// For what cannot run: what would let it.
    pub missing: Vec<Missing>,
    /// The first line of the task that it is in, or else its own line.
    task_line: usize,
}

/// Something that the controller lacks.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Missing {
    AnsibleCore,
    Collection(String),
}

struct Audit<'a> {
    variables: Variables,
    options: &'a Options,
    findings: BTreeSet<Finding>,
    /// The files and folders whose templates have been looked at.
    scanned: HashSet<PathBuf>,
    /// The includes that have been followed, so that one which includes itself is not followed
    /// forever.
    followed: HashSet<String>,
    /// Folders of templates. They are scanned last, since a task may set the syntax of one of their
    /// files.
    template_folders: Vec<PathBuf>,
    comparison: Option<Comparison>,
    /// The first line of the task whose text is being scanned.
    task_line: Option<usize>,
    /// The includes that lead to the current task.
    includes: Vec<Arc<Task>>,
    /// How many of those have a name that was only guessed.
    guesses: usize,
    /// The file and first line of each task with something that cannot run.
    blocked: HashSet<(String, usize)>,
    /// Those of them at which the run is sure to stop.
    reached: HashSet<(String, usize)>,
    /// The file and line of each template that Jinja itself refuses.
    mistakes: HashSet<(String, usize)>,
}

/// Audits the playbooks, and lists what would change under the `newer` release. The findings are
/// sorted by verdict, kind and name.
pub fn audit(
    playbooks: &[Playbook],
    variables: &Variables,
    options: &Options,
    newer: Option<Release>,
) -> Vec<Finding> {
    let mut audit = Audit {
        variables: options.variables(variables),
        options,
        findings: BTreeSet::new(),
        scanned: HashSet::new(),
        followed: HashSet::new(),
        template_folders: Vec::new(),
        comparison: newer.map(Comparison::with),
        task_line: None,
        includes: Vec::new(),
        guesses: 0,
        blocked: HashSet::new(),
        reached: HashSet::new(),
        mistakes: HashSet::new(),
    };
    playbooks.iter().flat_map(|playbook| &playbook.plays).for_each(|play| audit.play(play));
    audit.inventory();
    audit.scan_remaining_templates();
    audit.compare_rest();
    audit.plugins();
    audit.mark_certain();
    audit.findings.into_iter().collect()
}

impl Audit<'_> {
    fn add_finding(
        &mut self,
        verdict: Verdict,
        kind: &'static str,
        name: &str,
        origin: &Origin,
        note: impl ToString,
    ) {
        let (name, note): (String, _) = match origin.source.encrypted && verdict != Verdict::Native
        {
            true => ("(encrypted)".into(), String::new()),
            false => (name.into(), self.variables.inventory().loader().mask(&note.to_string())),
        };
        let file = origin.source.name.clone();
        let line = origin.line.max(1);
        let task_line = self.task_line.unwrap_or(line);
        let mut missing = Vec::new();
        if verdict == Verdict::CannotRun {
            self.blocked.insert((file.clone(), task_line));
            missing = self.missing_for(kind, &name, &note);
        }
        self.findings.insert(Finding {
            verdict,
            kind,
            name,
            note,
            file,
            line,
            is_certain: false,
            missing,
            task_line,
        });
    }

    /// `reason` is the error for `name`, which advises ansible-core only where that would help.
    fn missing_for(&self, kind: &str, name: &str, reason: &str) -> Vec<Missing> {
        let lacks_core = Installation::get().is_none() && reason.contains("install ansible-core");
        let is_from_collection = kind == "module" || name.matches('.').count() > 1;
        let collection = self.options.library.missing_collection(name);
        let collection =
            collection.filter(|_| is_from_collection && reason.contains("collection install"));
        let core = lacks_core.then_some(Missing::AnsibleCore);
        core.into_iter().chain(collection.map(Missing::Collection)).collect()
    }

    fn play(&mut self, play: &Play) {
        let configured =
            || PlaySettings::default_strategy(self.variables.inventory().loader().config());
        if let Some(name) = play
            .written
            .get("strategy")
            .map(Value::to_string)
            .or_else(configured)
            .filter(|name| !has_tags(name))
            && let Err(error) = Strategy::named(&name)
        {
            self.add_finding(Verdict::CannotRun, "strategy", &name, &play.origin, error);
            self.reached.insert((play.origin.source.name.clone(), play.origin.line));
        }
        play.scope.files.iter().for_each(|file| self.scan_yaml(file));
        self.scan_project_folder(&play.vars.folder, &["vars", "group_vars", "host_vars"]);
        let files = play.vars.files.iter().flat_map(Value::one_or_many);
        files.for_each(|name| {
            self.vars_file(&name.to_string(), std::slice::from_ref(&play.vars.folder))
        });
        play.sections.iter().for_each(|steps| self.steps(play, steps));
        play.handlers.all().for_each(|task| self.task(play, task));
    }

    fn steps(&mut self, play: &Play, steps: &[Step]) {
        for step in steps {
            match step {
                Step::Task(task) => self.task(play, task),
                Step::Block { body, rescue, always } => {
                    [body, rescue, always].iter().for_each(|part| self.steps(play, part))
                }
                Step::Role { role, dependencies, tasks } => {
                    self.scan_project_folder(&role.path, &["defaults", "vars", "meta"]);
                    [dependencies, tasks].iter().for_each(|part| self.steps(play, part));
                }
            }
        }
    }

    fn task(&mut self, play: &Play, task: &Arc<Task>) {
        task.scope.files.iter().for_each(|file| self.scan_yaml(file));
        self.compare_task(task);
        self.action(play, task);
        // Every other module that cannot run is tolerated until a host gets to it.
        let stops_reading = matches!(task.action, Action::Unresolved)
            && !has_tags(&task.module)
            && find_module(&self.options.library, &task.module, &task.scope).is_err_and(|error| {
                error.is::<UnknownModule>() || !task.scope.may_be_skipped(&self.options.tags)
            });
        self.note_if_reached(play, task, stops_reading);
    }

    fn action(&mut self, play: &Play, task: &Arc<Task>) {
        let library = &self.options.library;
        let found = match &task.action {
            Action::Include { is_role, .. } => return self.include(play, task, *is_role),
            Action::Meta => {
                return self.add_finding(Verdict::Native, "module", "meta", &task.origin, "");
            }
            Action::Unresolved if has_tags(&task.module) => {
                return self.add_finding(
                    Verdict::Unknown,
                    "module",
                    &task.module,
                    &task.origin,
                    "",
                );
            }
            Action::Unresolved => find_module(library, &task.module, &task.scope),
            Action::Module(module) => Ok(module.clone()),
        };
        let check_module = |module: Module| {
            let defaults = library.defaults_for(&module, &task.scope.module_defaults);
            let default_parameters = defaults
                .into_iter()
                .filter_map(Value::as_map)
                .flat_map(|map| map.keys().filter_map(Value::as_str));
            let module = task.module_for_parameters(library, &module, default_parameters)?;
            if let Module::Bridged(module) = &module {
                module.check_imports(library)?;
            }
            Ok(module)
        };
        match found.and_then(check_module) {
            Ok(Module::Native(spec)) => {
                self.add_finding(Verdict::Native, "module", spec.name(), &task.origin, "");
                self.scan_task_files(play, task, spec.name());
            }
            Ok(Module::Bridged(module)) => self.add_finding(
                Verdict::Bridged,
                "module",
                &task.module,
                &task.origin,
                module.path().display(),
            ),
            Ok(Module::Action(action)) => self.add_finding(
                Verdict::Bridged,
                "action plugin",
                &task.module,
                &task.origin,
                action.plugin.file.display(),
            ),
            Err(error) => self.add_finding(
                Verdict::CannotRun,
                "module",
                &task.module,
                &task.origin,
                format!("{error:#}"),
            ),
        }
    }

    /// Scans a playbook's or a role's folder, with its subfolders that hold variables.
    fn scan_project_folder(&mut self, folder: &Path, variable_folders: &[&str]) {
        if !self.scanned.insert(folder.into()) {
            return;
        }
        let files = variable_folders.iter().flat_map(|name| files_in(&folder.join(name)));
        files.filter(|file| is_yaml(file)).for_each(|file| self.scan_yaml(&file));
        self.template_folders.push(folder.join("templates"));
    }
}

fn start_of(file: &Path) -> Origin {
    Source::named(file.display().to_string()).at(1)
}

fn is_yaml(file: &Path) -> bool {
    file.extension()
        .is_none_or(|extension| ["yml", "yaml", "json"].iter().any(|known| extension == *known))
}

/// Lists the files at any depth. Links to folders are not followed, since they may form a cycle.
fn files_in(folder: &Path) -> Vec<PathBuf> {
    let names =
        sorted_names(folder).unwrap_or_default().into_iter().filter(|name| !name.starts_with('.'));
    let files_at = |path: PathBuf| {
        if path.is_file() {
            vec![path]
        } else if path.is_symlink() {
            Vec::new()
        } else {
            files_in(&path)
        }
    };
    names.flat_map(|name| files_at(folder.join(name))).collect()
}
