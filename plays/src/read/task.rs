//! Lists of tasks, with their blocks, imports and includes.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use muster_inventory::{Layer, Map, Node, Origin, ParseError, Value, has_tags, is_identifier, map};
use muster_modules::Unknown;

use super::action::{FREE_FORM, Invocation, find_module, short_name};
use super::keywords::{COMMON, OF_BLOCK, OF_INCLUDE, OF_LOOP, is_among};
use super::role::OF_ROLE_INCLUDE;
use super::{Place, Reader, missing, read_file};
use crate::model::{Action, Repeat, Step, Task};
use crate::scope::Scope;

const META: &str = "noop flush_handlers refresh_inventory clear_facts clear_host_errors end_batch end_play end_host end_role reset_connection";

/// Deeper than this, a file includes itself without end.
pub(super) const DEEPEST: usize = 200;

impl Reader<'_> {
    pub(super) fn steps(&self, list: Option<Place<'_>>, scope: &Scope) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        for place in list.map(|list| list.items("the tasks")).transpose()?.into_iter().flatten() {
            match self.step(place, scope).map_err(anyhow::Error::downcast::<ParseError>) {
                Ok(step) => steps.push(step),
                Err(Ok(fault)) => self.faults.borrow_mut().push(fault.0),
                Err(Err(error)) => return Err(error),
            }
        }
        Ok(steps)
    }

    pub(super) fn steps_in(&self, path: &Path, outer: &Scope) -> Result<Vec<Step>> {
        ensure!(outer.files.len() < DEEPEST, "{} is included without end", path.display());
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
            place.allow_only(&[COMMON, OF_BLOCK], "a block")?;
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
        let repeat = repeat(place, self.options.audit)?;
        let mut scope = self.inherit(outer, place)?;
        scope.vars.extend(own_vars.clone());
        scope.keywords.extend(
            place.get("local_action").map(|_| map! { "delegate_to" => "localhost" }.into()),
        );
        if let Some(name) =
            place.get("register").filter(|name| !is_identifier(&name.value().to_string()))
        {
            return Err(name.fault("Invalid variable name in 'register'"));
        }
        let kind = short_name(&invocation.module);
        let action = match kind {
            "import_tasks" | "import_role" | "include_tasks" | "include_role" => {
                check_inclusion(place, &invocation, repeat.is_some())?;
                if kind.starts_with("import") {
                    self.drop_uninherited(place, &mut scope, kind);
                    return self.bring(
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
                    is_among(name.trim(), &[META]),
                    missing(&place.origin(), format!("invalid meta action requested: {name}"))
                );
                Action::Meta
            }
            _ => self.module(&invocation, &scope)?,
        };
        let Invocation { module, arguments, argument_sets, .. } = invocation;
        let name =
            place.get("name").map(|name| name.value().to_string()).filter(|name| !name.is_empty());
        Ok(Step::Task(Arc::new(Task {
            origin: place.origin(),
            name,
            module,
            action,
            arguments,
            argument_sets,
            repeat,
            scope,
            slots: Default::default(),
        })))
    }

    /// Whether the run may end without any host having reached a task with that scope.
    fn may_be_passed(&self, scope: &Scope) -> bool {
        !scope.when.is_empty()
            || scope.is_handler
            || scope.is_in_rescue
            || !self.options.tags.select(&scope.tags)
    }

    /// A real module that cannot run stops the reading, unless no host may come to need it.
    fn module(&self, invocation: &Invocation<'_>, scope: &Scope) -> Result<Action> {
        if has_tags(&invocation.module) {
            return Ok(Action::Undecided);
        }
        match find_module(&self.options.library, &invocation.module, scope) {
            Ok(module) => Ok(Action::Module(module)),
            Err(_) if self.options.audit => Ok(Action::Undecided),
            Err(error) if self.may_be_passed(scope) && !error.is::<Unknown>() => {
                Ok(Action::Undecided)
            }
            Err(error) => Err(invocation.place.fault(error)),
        }
    }

    /// A task of the engine's own making.
    pub(super) fn implied(&self, written: Map, scope: &Scope, origin: &Origin) -> Result<Step> {
        self.step(
            Place { node: &Node::of(written.into(), origin.line), source: &origin.source },
            scope,
        )
    }

    fn bring(
        &self,
        arguments: &Map,
        is_role: bool,
        is_static: bool,
        scope: &Scope,
        origin: &Origin,
    ) -> Result<Step> {
        let arguments = if is_static {
            self.settle(&arguments.clone().into(), scope, origin)?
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
        let path = self.find_tasks(name.trim(), scope).map_err(|error| missing(origin, error))?;
        ensure!(
            !is_static || !scope.files.contains(&path),
            missing(origin, format!("{name} imports itself"))
        );
        Ok(Step::Block {
            body: self.steps_in(&path, scope)?,
            rescue: Vec::new(),
            always: Vec::new(),
        })
    }

    /// What an include brings, given its templated arguments and its loop's variables.
    pub fn include(self, task: &Task, arguments: &Map, item: &Map) -> Result<Step> {
        let Action::Include { is_role, outer } = &task.action else {
            anyhow::bail!("the task includes nothing")
        };
        let read = || {
            let mut scope = Scope::clone(outer);
            scope.parameters.extend((!item.is_empty()).then(|| Layer::results(item.clone())));
            if let Some(apply) = task.arguments.get("apply").filter(|apply| !apply.is_null()) {
                let place = Place {
                    node: &Node::of(apply.clone(), task.origin.line),
                    source: &task.origin.source,
                };
                place.allow_only(&[COMMON, OF_BLOCK], "apply")?;
                scope = self.inherit(&scope, place)?;
                scope.vars.extend(place.own_vars()?);
            }
            self.bring(arguments, *is_role, false, &scope, &task.origin)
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
        ("name role", OF_ROLE_INCLUDE)
    } else {
        ("file _raw_params", "")
    };
    let allowed = [needed, allowed, if is_dynamic { "apply" } else { "" }];
    let names = || invocation.arguments.keys().map(ToString::to_string);
    if let Some(name) = names().find(|name| !is_among(name, &allowed)) {
        return Err(place.not_a_keyword(&name, &allowed, kind));
    }
    if !names().any(|name| is_among(&name, &[needed])) {
        return Err(place.fault(format!("{kind} names nothing")));
    }
    if has_loop && !is_dynamic {
        return Err(place.fault(format!(
            "You cannot use loops on '{kind}' statements; use '{}'",
            kind.replace("import", "include")
        )));
    }
    match task.keys().find(|(key, _)| {
        is_dynamic
            && *key != invocation.module
            && !key.starts_with("with_")
            && !is_among(key, &[OF_INCLUDE])
    }) {
        Some((key, place)) => {
            Err(place
                .fault(format!("'{key}' is not a valid attribute for {kind}; put it under apply")))
        }
        None => Ok(()),
    }
}

fn repeat(task: Place<'_>, takes_any_lookup: bool) -> Result<Option<Repeat>> {
    let mut loops = task
        .keys()
        .filter(|(key, _)| key.starts_with("with_") || key == "loop" && task.get(key).is_some());
    let Some((key, place)) = loops.next() else { return Ok(None) };
    if let Some((other, place)) = loops.next() {
        return Err(place.fault(format!("duplicate loop in task: {other}")));
    }
    let lookup = key.strip_prefix("with_").map(String::from);
    let [.., lookups] = muster_inventory::template_names();
    if let Some(name) = lookup.as_deref().filter(|name| {
        !takes_any_lookup && !lookups.contains(&name.rsplit('.').next().unwrap_or(name))
    }) {
        return Err(place.fault(format!(
            "muster has no lookup '{name}'{}",
            muster_inventory::did_you_mean(name, lookups)
        )));
    }
    let items = task
        .get(&key)
        .ok_or_else(|| place.fault(format!("you must specify a value when using {key}")))?
        .value()
        .clone();
    task.get("loop_control")
        .map(|control| control.allow_only(&[OF_LOOP], "loop_control"))
        .transpose()?;
    Ok(Some(Repeat {
        lookup,
        items,
        control: task.value().get("loop_control").cloned().unwrap_or(Value::Null),
    }))
}
