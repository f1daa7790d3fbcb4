//! Lists of tasks, with their blocks, imports and includes.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use muster_inventory::{Layer, Origin, ParseError};
use muster_modules::UnknownModule;
use muster_templates::registry::{self, Kind};
use muster_values::text::{has_tags, is_identifier};
use muster_values::yaml::Node;
use muster_values::{Map, Release, Value, did_you_mean, map};

use super::action::{FREE_FORM, Invocation, find_module, short_name};
use super::keywords::{
    BLOCK_KEYWORDS, COMMON_KEYWORDS, INCLUDE_KEYWORDS, LOOP_KEYWORDS, is_among, words,
};
use super::role::ROLE_INCLUDE_OPTIONS;
use super::{Place, Reader, error_at, read_file};
use crate::model::{Action, Step, Task, TaskLoop};
use crate::scope::Scope;

const META_ACTIONS: &str = "\
    noop flush_handlers refresh_inventory clear_facts clear_host_errors end_batch end_play \
    end_host end_role reset_connection";

/// At this depth of includes, a file is assumed to include itself forever.
pub(super) const MAX_INCLUDE_DEPTH: usize = 200;

impl Reader<'_> {
    pub(super) fn steps(&self, list: Option<Place<'_>>, scope: &Scope) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        for place in list.map(|list| list.items("the tasks")).transpose()?.into_iter().flatten() {
            match self.step(place, scope).map_err(anyhow::Error::downcast::<ParseError>) {
                Ok(step) => steps.push(step),
                Err(Ok(error)) => self.errors.borrow_mut().push(error.0),
                Err(Err(error)) => return Err(error),
            }
        }
        Ok(steps)
    }

    pub(super) fn steps_in(&self, path: &Path, outer: &Scope) -> Result<Vec<Step>> {
        ensure!(
            outer.files.len() < MAX_INCLUDE_DEPTH,
            "{} is included without end",
            path.display()
        );
        let (node, source) = read_file(self.variables, path)?;
        let mut scope = outer.clone();
        scope.files.push(path.into());
        scope.is_in_block = false;
        stacker::maybe_grow(256 << 10, 4 << 20, || {
            self.steps(Some(Place { node: &node, source: &source }), &scope)
        })
    }

    fn step(&self, place: Place<'_>, outer: &Scope) -> Result<Step> {
        place.expect_map("a task")?;
        if ["block", "rescue", "always"].iter().any(|key| place.node.get(key).is_some()) {
            place.allow_only(&[COMMON_KEYWORDS, BLOCK_KEYWORDS], "a Block")?;
            if outer.is_handler && outer.is_in_block {
                return Err(place.parse_error("Using a block as a handler is not supported."));
            }
            let mut scope = self.inherit(outer, place)?;
            scope.is_in_block = true;
            scope.vars.extend(place.own_vars()?);
            let part = |key| self.steps(place.get(key), &scope);
            let in_rescue = Scope { is_in_rescue: true, ..scope.clone() };
            return Ok(Step::Block {
                body: part("block")?,
                rescue: self.steps(place.get("rescue"), &in_rescue)?,
                always: part("always")?,
            });
        }
        let invocation = Invocation::read(place)?;
        let own_vars = place.own_vars()?;
        let task_loop = read_loop(place)?;
        if let Some(name) = task_loop.as_ref().and_then(|task_loop| task_loop.lookup.as_ref())
            && let Err(error) = registry::plugin_for(self.variables.inventory(), Kind::Lookup, name)
            && !self.options.audit
        {
            return Err(place.get(&format!("with_{name}")).unwrap_or(place).parse_error(error));
        }
        let mut scope = self.inherit(outer, place)?;
        scope.vars.extend(own_vars.clone());
        if place.get("local_action").is_some() {
            scope.keywords.push(map! { "delegate_to" => "localhost" }.into());
        }
        self.check_variable_names(place)?;
        let kind = short_name(&invocation.module);
        let action = match kind {
            "import_tasks" | "import_role" | "include_tasks" | "include_role" => {
                check_inclusion(place, &invocation, task_loop.is_some())?;
                if invocation.arguments.contains_key("rescuable") {
                    self.require(Release::V2_21, "rescuable", invocation.place)?;
                }
                if outer.is_handler && kind.ends_with("role") {
                    let message = format!("Using '{kind}' as a handler is not supported.");
                    return Err(place.parse_error(message));
                }
                if kind.starts_with("import") {
                    self.drop_uninherited(place, &mut scope, kind);
                    return self.read_inclusion(
                        &invocation.arguments,
                        kind == "import_role",
                        true,
                        &scope,
                        &place.origin(),
                    );
                }
                scope.parameters.extend(own_vars);
                let outer = Scope {
                    vars: scope.vars.clone(),
                    parameters: scope.parameters.clone(),
                    ..outer.clone()
                };
                Action::Include { is_role: kind == "include_role", outer: outer.into() }
            }
            "meta" => {
                let name = invocation
                    .arguments
                    .get(FREE_FORM)
                    .map(ToString::to_string)
                    .unwrap_or_default();
                ensure!(
                    is_among(name.trim(), &[META_ACTIONS]),
                    error_at(&place.origin(), format!("invalid meta action requested: {name}"))
                );
                if name.trim() == "end_role" && (scope.is_handler || scope.role().is_none()) {
                    let from = if scope.is_handler { "a handler" } else { "outside of a role" };
                    return Err(place.parse_error(format!("Cannot execute 'end_role' from {from}")));
                }
                Action::Meta
            }
            _ => self.module(&invocation, &scope)?,
        };
        let Invocation { module, arguments, argument_sets, .. } = invocation;
        let name =
            place.get("name").map(|name| name.value().to_string()).filter(|name| !name.is_empty());
        Ok(Step::Task(Arc::new(Task {
            id: crate::run::new_task_id(),
            origin: place.origin(),
            name,
            module,
            action,
            arguments,
            argument_sets,
            reads_loop_result: task_loop.is_some()
                && place.value().find_leaf(&names_loop_result).is_some(),
            task_loop,
            scope,
            slots: Default::default(),
        })))
    }

    /// Checks the names in a task's `register` and `vars`.
    fn check_variable_names(&self, task: Place<'_>) -> Result<()> {
        const CONSTANTS: &str = "true false none True False None not";
        let is_constant = |name: &str| {
            self.release().refuses_constants_as_names() && is_among(name, &[CONSTANTS])
        };
        if let Some((name, place)) =
            task.get("vars").and_then(|vars| vars.keys().find(|(name, _)| is_constant(name)))
        {
            return Err(place.parse_error(format!("{name} is not a valid name for a variable")));
        }
        let Some(register) = task.get("register") else { return Ok(()) };
        let names = match register.value().as_map() {
            Some(_) => {
                self.require(Release::V2_21, "a dictionary in register", register)?;
                register.keys().collect()
            }
            None => vec![(register.value().to_string(), register)],
        };
        match names.into_iter().find(|(name, _)| !is_identifier(name) || is_constant(name)) {
            Some((_, place)) => Err(place.parse_error("Invalid variable name in 'register'")),
            None => Ok(()),
        }
    }

    /// Looks up a task's module. An existing module that cannot run stops the reading, unless every
    /// host may skip the task.
    fn module(&self, invocation: &Invocation<'_>, scope: &Scope) -> Result<Action> {
        if has_tags(&invocation.module) {
            return Ok(Action::Unresolved);
        }
        match find_module(&self.options.library, &invocation.module, scope) {
            Ok(module) => Ok(Action::Module(module)),
            Err(_) if self.options.audit => Ok(Action::Unresolved),
            Err(error)
                if scope.may_be_skipped(&self.options.tags) && !error.is::<UnknownModule>() =>
            {
                Ok(Action::Unresolved)
            }
            Err(error) => Err(invocation.place.parse_error(error)),
        }
    }

    /// Reads a task that the engine adds itself, such as gathering facts.
    pub(super) fn implicit_task(
        &self,
        written: Map,
        scope: &Scope,
        origin: &Origin,
    ) -> Result<Arc<Task>> {
        let place = Place { node: &Node::of(written.into(), origin.line), source: &origin.source };
        match self.step(place, scope)? {
            Step::Task(task) => Ok(task),
            _ => anyhow::bail!("an implicit task is a block"),
        }
    }

    fn read_inclusion(
        &self,
        arguments: &Map,
        is_role: bool,
        is_static: bool,
        scope: &Scope,
        origin: &Origin,
    ) -> Result<Step> {
        let arguments = if is_static {
            self.render_static(&arguments.clone().into(), scope, origin)?
        } else {
            arguments.clone().into()
        };
        if is_role {
            return self.included_role(&arguments, is_static, scope, origin);
        }
        let name = arguments
            .get("file")
            .or(arguments.get(FREE_FORM))
            .map(ToString::to_string)
            .unwrap_or_default();
        let path = self.find_tasks(name.trim(), scope).map_err(|error| error_at(origin, error))?;
        ensure!(
            !is_static || !scope.files.contains(&path),
            error_at(origin, format!("{name} imports itself"))
        );
        Ok(Step::Block {
            body: self.steps_in(&path, scope)?,
            rescue: Vec::new(),
            always: Vec::new(),
        })
    }

    /// Reads the tasks or role of an include, given its rendered arguments and its loop's
    /// variables.
    pub fn include(self, task: &Task, arguments: &Map, item: &Map) -> Result<Step> {
        let Action::Include { is_role, outer } = &task.action else {
            anyhow::bail!("the task includes nothing")
        };
        let read = || {
            let mut scope = Scope::clone(outer);
            scope.parameters.extend((!item.is_empty()).then(|| Layer::evaluated(item.clone())));
            if let Some(apply) = task.arguments.get("apply").filter(|apply| !apply.is_null()) {
                let place = Place {
                    node: &Node::of(apply.clone(), task.origin.line),
                    source: &task.origin.source,
                };
                place.allow_only(&[COMMON_KEYWORDS, BLOCK_KEYWORDS], "apply")?;
                scope = self.inherit(&scope, place)?;
                scope.vars.extend(place.own_vars()?);
            }
            self.read_inclusion(arguments, *is_role, false, &scope, &task.origin)
        };
        let step = read();
        self.finish(step)
    }
}

fn names_loop_result(leaf: &Value) -> bool {
    leaf.as_str().is_some_and(|text| text.contains("loop_result"))
}

fn check_inclusion(task: Place<'_>, invocation: &Invocation<'_>, has_loop: bool) -> Result<()> {
    let kind = short_name(&invocation.module);
    let place = invocation.place;
    let is_dynamic = kind.starts_with("include");
    let (needed, allowed) = if kind.ends_with("role") {
        ("name role", ROLE_INCLUDE_OPTIONS)
    } else {
        ("file _raw_params", "")
    };
    let dynamic_only = match kind {
        "include_role" => "apply rescuable",
        "include_tasks" => "apply",
        _ => "",
    };
    let allowed = [needed, allowed, dynamic_only];
    let names = || invocation.arguments.keys().map(ToString::to_string);
    if let Some(name) = names().find(|name| !is_among(name, &allowed)) {
        let hint = did_you_mean(&name, words(&allowed));
        return Err(place.parse_error(format!("Invalid options for {kind}: {name}{hint}")));
    }
    if !names().any(|name| is_among(&name, &[needed])) {
        let missing = if kind.ends_with("role") { "role" } else { "file" };
        return Err(task.parse_error(format!("No {missing} specified for {}", invocation.module)));
    }
    for (name, value) in &invocation.arguments {
        if name.to_string().ends_with("_from") && value.as_str().is_none() {
            let found = value.kind();
            return Err(place.parse_error(format!("Expected a string for {name} but got {found}")));
        }
    }
    if has_loop && !is_dynamic {
        return Err(place.parse_error(format!(
            "You cannot use loops on '{kind}' statements; use '{}'",
            kind.replace("import", "include")
        )));
    }
    let misplaced = task.keys().find(|(key, _)| {
        is_dynamic
            && *key != invocation.module
            && !key.starts_with("with_")
            && !is_among(key, &[INCLUDE_KEYWORDS])
    });
    match misplaced {
        Some((key, place)) => Err(place.parse_error(format!(
            "'{key}' is not a valid attribute for {kind}; put it under apply"
        ))),
        None => Ok(()),
    }
}

fn read_loop(task: Place<'_>) -> Result<Option<TaskLoop>> {
    let mut loops = task
        .keys()
        .filter(|(key, _)| key.starts_with("with_") || key == "loop" && task.get(key).is_some());
    let Some((key, place)) = loops.next() else { return Ok(None) };
    if let Some((other, place)) = loops.next() {
        return Err(place.parse_error(format!("duplicate loop in task: {other}")));
    }
    let lookup = key.strip_prefix("with_").map(String::from);
    let items = task
        .get(&key)
        .ok_or_else(|| place.parse_error(format!("you must specify a value when using {key}")))?
        .value()
        .clone();
    if let Some(control) = task.get("loop_control") {
        control.allow_only(&[LOOP_KEYWORDS], "loop_control")?;
    }
    Ok(Some(TaskLoop {
        lookup,
        items,
        control: task.value().get("loop_control").cloned().unwrap_or(Value::Null),
    }))
}
