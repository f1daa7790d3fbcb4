//! Lists of tasks, with their blocks, imports and includes.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use muster_inventory::{Layer, Origin, ParseError};
use muster_modules::UnknownModule;
use muster_templates::registry;
use muster_values::text::{has_tags, is_identifier};
use muster_values::yaml::Node;
use muster_values::{Map, Value, did_you_mean, map};

use super::action::{FREE_FORM, Invocation, find_module, short_name};
use super::keywords::{BLOCK_KEYWORDS, COMMON_KEYWORDS, INCLUDE_KEYWORDS, LOOP_KEYWORDS, is_among};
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
        stacker::maybe_grow(256 << 10, 4 << 20, || {
            self.steps(Some(Place { node: &node, source: &source }), &scope)
        })
    }

    fn step(&self, place: Place<'_>, outer: &Scope) -> Result<Step> {
        place.expect_map("a task")?;
        if ["block", "rescue", "always"].iter().any(|key| place.node.get(key).is_some()) {
            place.allow_only(&[COMMON_KEYWORDS, BLOCK_KEYWORDS], "a block")?;
            let mut scope = self.inherit(outer, place)?;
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
        let task_loop = read_loop(place, self.options.audit)?;
        let mut scope = self.inherit(outer, place)?;
        scope.vars.extend(own_vars.clone());
        if place.get("local_action").is_some() {
            scope.keywords.push(map! { "delegate_to" => "localhost" }.into());
        }
        if let Some(name) =
            place.get("register").filter(|name| !is_identifier(&name.value().to_string()))
        {
            return Err(name.parse_error("Invalid variable name in 'register'"));
        }
        let kind = short_name(&invocation.module);
        let action = match kind {
            "import_tasks" | "import_role" | "include_tasks" | "include_role" => {
                check_inclusion(place, &invocation, task_loop.is_some())?;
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
            task_loop,
            scope,
            slots: Default::default(),
        })))
    }

    /// Whether the run may end without any host having reached a task with that scope.
    fn may_be_skipped(&self, scope: &Scope) -> bool {
        !scope.when.is_empty()
            || scope.is_handler
            || scope.is_in_rescue
            || !self.options.tags.select(&scope.tags)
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
            Err(error) if self.may_be_skipped(scope) && !error.is::<UnknownModule>() => {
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
    ) -> Result<Step> {
        self.step(
            Place { node: &Node::of(written.into(), origin.line), source: &origin.source },
            scope,
        )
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

fn check_inclusion(task: Place<'_>, invocation: &Invocation<'_>, has_loop: bool) -> Result<()> {
    let kind = short_name(&invocation.module);
    let place = invocation.place;
    let is_dynamic = kind.starts_with("include");
    let (needed, allowed) = if kind.ends_with("role") {
        ("name role", ROLE_INCLUDE_OPTIONS)
    } else {
        ("file _raw_params", "")
    };
    let allowed = [needed, allowed, if is_dynamic { "apply" } else { "" }];
    let names = || invocation.arguments.keys().map(ToString::to_string);
    if let Some(name) = names().find(|name| !is_among(name, &allowed)) {
        return Err(place.not_a_keyword(&name, &allowed, kind));
    }
    if !names().any(|name| is_among(&name, &[needed])) {
        return Err(place.parse_error(format!("{kind} names nothing")));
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

fn read_loop(task: Place<'_>, takes_any_lookup: bool) -> Result<Option<TaskLoop>> {
    let mut loops = task
        .keys()
        .filter(|(key, _)| key.starts_with("with_") || key == "loop" && task.get(key).is_some());
    let Some((key, place)) = loops.next() else { return Ok(None) };
    if let Some((other, place)) = loops.next() {
        return Err(place.parse_error(format!("duplicate loop in task: {other}")));
    }
    let lookup = key.strip_prefix("with_").map(String::from);
    let lookups = registry::names(registry::Kind::Lookup);
    if let Some(name) = lookup.as_deref().filter(|name| {
        !takes_any_lookup && !lookups.contains(&name.rsplit('.').next().unwrap_or(name))
    }) {
        return Err(place
            .parse_error(format!("muster has no lookup '{name}'{}", did_you_mean(name, lookups))));
    }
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
