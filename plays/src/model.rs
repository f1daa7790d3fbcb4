//! A playbook, once it has been read.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use muster_inventory::{Layer, Origin};
use muster_modules::{Library, Module};
use muster_values::text::has_tags;
use muster_values::{Map, Value};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::handlers::Handlers;
use crate::play_vars::PlayVars;
use crate::scope::Scope;

pub struct Playbook {
    /// The playbook's name as it was given. It is empty for an ad hoc task.
    pub(crate) name: String,
    pub(crate) path: PathBuf,
    pub(crate) plays: Vec<Play>,
}

pub(crate) struct Play {
    pub origin: Origin,
    /// The play's own keywords, as they were written.
    pub written: Value,
    pub scope: Scope,
    pub vars: Arc<PlayVars>,
    pub gather: Arc<Task>,
    /// The task that `validate_argspec` adds after the gathering of facts.
    pub validation: Option<Arc<Task>>,
    /// `pre_tasks`, roles with `tasks`, and `post_tasks`. Handlers run after each.
    pub sections: [Vec<Step>; 3],
    pub handlers: Handlers,
}

pub(crate) enum Step {
    Task(Arc<Task>),
    Block { body: Vec<Step>, rescue: Vec<Step>, always: Vec<Step> },
    Role { role: Arc<Role>, dependencies: Vec<Step>, tasks: Vec<Step> },
}

pub(crate) struct Task {
    pub id: u64,
    pub origin: Origin,
    pub name: Option<String>,
    /// The module's name as it was written.
    pub module: String,
    pub action: Action,
    pub arguments: Map,
    /// Templates that give more arguments. `arguments` takes precedence over them.
    pub argument_sets: Vec<Value>,
    pub task_loop: Option<TaskLoop>,
    /// Whether the task names `_task.loop_result`, which is too costly to make for every loop.
    pub reads_loop_result: bool,
    pub scope: Scope,
    /// Limits how many hosts run the task at once, for `throttle`.
    pub slots: OnceLock<Semaphore>,
}

pub(crate) enum Action {
    Module(Module),
    /// The module is looked up when the task runs. Either its name is a template, or it cannot run
    /// but every host may skip the task.
    Unresolved,
    Meta,
    /// What is included inherits `outer` and `apply`, and none of the task's own keywords.
    Include {
        is_role: bool,
        outer: Box<Scope>,
    },
}

pub(crate) struct TaskLoop {
    /// The `NAME` of `with_NAME`.
    pub lookup: Option<String>,
    pub items: Value,
    pub control: Value,
}

/// One use of a role.
pub(crate) struct Role {
    /// The role's name, with its collection if it has one.
    pub name: String,
    pub collection: Option<String>,
    pub path: PathBuf,
    /// Two uses with the same key run once, unless the role allows duplicates.
    pub key: String,
    pub allows_duplicates: bool,
    pub defaults: Vec<Layer>,
    pub vars: Vec<Layer>,
    /// The `vars` of the entry that names the role.
    pub entry_vars: Option<Layer>,
    pub parameters: Layer,
    pub dependencies: Mutex<Vec<Arc<Role>>>,
}

/// The tasks in `steps` that are known before the run. `with_recovery` adds those of `rescue` and
/// `always`.
pub(crate) fn tasks_of(steps: &[Step], with_recovery: bool) -> Vec<Arc<Task>> {
    let tasks_in = |parts: &[&Vec<Step>]| {
        parts.iter().flat_map(|part| tasks_of(part, with_recovery)).collect()
    };
    let tasks_of_step = |step: &Step| match step {
        Step::Task(task) => vec![task.clone()],
        Step::Block { body, rescue, always } if with_recovery => tasks_in(&[body, rescue, always]),
        Step::Block { body, .. } => tasks_in(&[body]),
        Step::Role { dependencies, tasks, .. } => tasks_in(&[dependencies, tasks]),
    };
    steps.iter().flat_map(tasks_of_step).collect()
}

impl Task {
    /// Which form of `module` takes the task's parameters, with those named in `defaults`.
    pub fn module_for_parameters<'a>(
        &'a self,
        library: &Library,
        module: &Module,
        defaults: impl Iterator<Item = &'a str>,
    ) -> Result<Module> {
        let all = Vec::from_iter(defaults.chain(self.arguments.keys().filter_map(Value::as_str)));
        // A parameter that the module lacks does no harm as long as its value is `omit`.
        let is_always_given = |name: &&str| {
            let text = self.arguments.get(*name).and_then(Value::as_str);
            !text.is_some_and(|text| has_tags(text) && text.contains("omit"))
        };
        let always_given = Vec::from_iter(all.iter().copied().filter(is_always_given));
        library
            .with_parameters(module, &all)
            .or_else(|_| library.with_parameters(module, &always_given))
    }

    /// The variable that `register` names, unless it has a dictionary of expressions.
    pub fn registered_name(&self) -> Option<&Value> {
        self.scope.written("register").filter(|name| name.as_map().is_none())
    }

    /// The subfolder of a role or play in which the task's lookups look for files.
    pub fn search_folder(&self) -> &'static str {
        let folders = [("template", "templates"), ("var", "vars")];
        let found = folders.into_iter().find(|(word, _)| self.module.contains(word));
        found.map_or("files", |(_, folder)| folder)
    }

    /// False if the task is known to run on the controller alone.
    pub fn may_need_host(&self) -> bool {
        match &self.action {
            Action::Module(module) => module.needs_host(),
            Action::Unresolved => true,
            Action::Meta | Action::Include { .. } => false,
        }
    }

    /// Prefixes `name` with the task's role. An `include_role` gets no prefix; if it has no name,
    /// the role that it includes is appended.
    pub fn in_role(&self, name: &str) -> String {
        match (&self.action, self.scope.role()) {
            (Action::Include { is_role: true, .. }, _) if self.name.is_none() => format!(
                "{name} : {}",
                Value::from(self.arguments.get("name").or(self.arguments.get("role")))
            ),
            (Action::Include { is_role: true, .. }, _) | (_, None) => name.into(),
            (_, Some(role)) => format!("{} : {name}", role.name),
        }
    }
}

impl Role {
    pub fn short_name(&self) -> &str {
        self.collection
            .as_ref()
            .and_then(|collection| self.name.get(collection.len() + 1..))
            .unwrap_or(&self.name)
    }

    /// The role's direct and indirect dependencies, the deepest first.
    pub fn all_dependencies(&self) -> Vec<Arc<Self>> {
        let direct = self.dependencies.lock();
        direct
            .iter()
            .flat_map(|role| role.all_dependencies().into_iter().chain([role.clone()]))
            .collect()
    }
}
