//! A task's module and its arguments, in each way of writing them.

use anyhow::{Result, ensure};
use muster_modules::{Library, Module, UnknownModule};
use muster_values::text::has_tags;
use muster_values::{KeyValues, Map, Value, did_you_mean};

use super::Place;
use super::keywords::{COMMON_KEYWORDS, TASK_KEYWORDS, is_among, words};
use crate::scope::Scope;

/// The actions that the engine runs itself, without a module.
pub(super) const ENGINE_ACTIONS: &str = "meta include_tasks import_tasks include_role import_role";
const COMMAND_OPTIONS: &str =
    "creates removes chdir executable warn stdin stdin_add_newline strip_empty_ends";
pub(super) const FREE_FORM: &str = "_raw_params";

pub(super) struct Invocation<'a> {
    pub module: String,
    /// Where the module is named.
    pub place: Place<'a>,
    pub arguments: Map,
    pub argument_sets: Vec<Value>,
}

pub(super) fn short_name(module: &str) -> &str {
    module.trim_start_matches("ansible.builtin.").trim_start_matches("ansible.legacy.")
}

pub(crate) fn find_module(library: &Library, name: &str, scope: &Scope) -> Result<Module> {
    ensure!(
        short_name(name) != "include",
        "include is gone from Ansible; use include_tasks or import_tasks"
    );
    library.find(name, &scope.collections).map_err(|error| {
        let known: Vec<_> = muster_modules::names()
            .chain(words(&[ENGINE_ACTIONS, COMMON_KEYWORDS, TASK_KEYWORDS]))
            .collect();
        match error.downcast::<UnknownModule>() {
            Ok(unknown) => unknown
                .with_hint(did_you_mean(name.rsplit('.').next().unwrap_or(name), known))
                .into(),
            Err(error) => error,
        }
    })
}

impl<'a> Invocation<'a> {
    pub fn read(task: Place<'a>) -> Result<Self> {
        let is_action = |key: &str| {
            ["action", "local_action"].contains(&key)
                || !is_among(key, &[COMMON_KEYWORDS, TASK_KEYWORDS]) && !key.starts_with("with_")
        };
        let mut named: Vec<_> = task.keys().filter(|(key, _)| is_action(key)).collect();
        let is_known = |key: &str| {
            muster_modules::find(key).is_some()
                || is_among(short_name(key), &[ENGINE_ACTIONS, "action local_action"])
        };
        named.sort_by_key(|(key, _)| !is_known(key));
        let (key, place) = match &named[..] {
            [] => return Err(task.parse_error("no module/action detected in task")),
            [only] => only.clone(),
            [(first, _), (second, place), ..] if is_known(second) => {
                return Err(
                    place.parse_error(format!("conflicting action statements: {first}, {second}"))
                );
            }
            [_, (key, place), ..] => {
                return Err(place.not_a_keyword(key, &[COMMON_KEYWORDS, TASK_KEYWORDS], "a Task"));
            }
        };
        let mut given = task.value().get(&key).cloned().unwrap_or(Value::Null);
        let mut invocation =
            Self { module: key.clone(), place, arguments: Map::new(), argument_sets: Vec::new() };
        invocation.take_args(task.value().get("args"))?;
        if key.ends_with("action") && is_among(&key, &["action local_action"]) {
            let mut map = given.as_map().cloned().unwrap_or_default();
            let line = map.shift_remove("module").unwrap_or(given).to_string();
            // A name that is a template may have spaces in it.
            let name_end = line.find("}}").filter(|_| line.starts_with("{{")).unwrap_or(0);
            let (module, rest) = line.split_at(
                line[name_end..].find(char::is_whitespace).map_or(line.len(), |end| name_end + end),
            );
            invocation.module = module.into();
            invocation.take_args(map.shift_remove("args").as_ref())?;
            invocation.arguments.extend(map);
            given = rest.trim_start().into();
        }
        match &given {
            Value::Map(map) => invocation.arguments.extend(Map::clone(map)),
            Value::Null => {}
            _ if given.as_str().is_some() => invocation.take_line(&given)?,
            _ => {
                return Err(place.parse_error(format!(
                    "the arguments of {} must be a dictionary or text, not {}",
                    invocation.module,
                    given.kind()
                )));
            }
        }
        Ok(invocation)
    }

    fn take_args(&mut self, args: Option<&Value>) -> Result<()> {
        match args {
            None | Some(Value::Null) => {}
            Some(Value::Map(map)) => self.arguments.extend(Map::clone(map)),
            Some(text) if text.as_str().is_some_and(has_tags) => {
                self.argument_sets.push(text.clone())
            }
            Some(_) => {
                return Err(self
                    .place
                    .parse_error("args must be a dictionary, or a template that gives one"));
            }
        }
        Ok(())
    }

    fn take_line(&mut self, line: &Value) -> Result<()> {
        let spec = muster_modules::find(&self.module);
        let takes_command = spec.is_some_and(|spec| spec.takes_command);
        let is_key = |key: &str| !takes_command || is_among(key, &[COMMAND_OPTIONS]);
        let KeyValues { pairs, rest } = KeyValues::parse(&line.to_string(), is_key)
            .map_err(|error| self.place.parse_error(error))?;
        let keep_unsafe =
            |value: Value| if line.has_unsafe() { value.into_unsafe() } else { value };
        self.arguments.extend(pairs.into_iter().map(|(name, value)| (name, keep_unsafe(value))));
        let takes_any_text = has_tags(&self.module)
            || is_among(short_name(&self.module), &[ENGINE_ACTIONS])
            || spec.is_none() && !has_tags(&rest);
        let has_free_form = takes_any_text
            || spec.is_some_and(|spec| {
                spec.check_names([FREE_FORM]).is_ok()
                    && spec.name() != "set_fact"
                    && spec.name() != "add_host"
            });
        match rest.trim() {
            "" => {}
            _ if has_free_form => {
                self.arguments.extend([(FREE_FORM.into(), keep_unsafe(rest.into()))])
            }
            template
                if has_tags(template) && spec.is_some_and(|spec| spec.name() == "set_fact") =>
            {
                return Err(self.place.parse_error(
                    "set_fact takes only name=value words, and Ansible sets no variable from a lone template; \
                     write it as `args:` of the task",
                ));
            }
            template if has_tags(template) => self.argument_sets.push(template.into()),
            _ => {
                return Err(self.place.parse_error(format!(
                    "{} takes only name=value words; is a quote missing?",
                    self.module
                )));
            }
        }
        Ok(())
    }
}
