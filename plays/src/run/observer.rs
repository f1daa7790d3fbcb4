//! What Python plugins learn of a play and its tasks.

use std::sync::Arc;

use anyhow::Result;
use muster_inventory::{HostVars, Layer, Source, Variables};
use muster_plugins::Request;
use muster_templates::Scope;
use muster_values::{Map, Value, map};
use parking_lot::Mutex;

use super::{PlaySettings, Session};
use crate::model::{Play, Task};
use crate::play_vars::PlayVars;

pub trait PlayObserver: Send + Sync {
    /// Unlike other events, the run waits for this one, because some plugins set variables then.
    /// Returns what they changed, under `inventory` and `vars`.
    fn play_starts(&self, play: Map, view: Arc<PlayView>) -> Value;
}

/// A play's variables for callback plugins, as they are when they are read.
pub struct PlayView {
    variables: Arc<Mutex<Variables>>,
    vars: Arc<PlayVars>,
    scope: crate::scope::Scope,
}

impl Session<'_> {
    pub(super) fn announce_to_plugins(&self, play: &Play, settings: &PlaySettings) -> Result<()> {
        let Some(observer) = &self.options.play_observer else { return Ok(()) };
        let check_mode = play.scope.written("check_mode").and_then(Value::as_flag);
        let described = map! {
            "play" => map! {
                "name" => &settings.name,
                "hosts" => Value::from_iter(&settings.patterns),
                "strategy" => settings.strategy.name(),
                "check_mode" => check_mode.unwrap_or(self.options.check),
            },
            "place" => play.origin.to_string(),
            "folder" => play.vars.folder.display().to_string(),
        };
        let view = PlayView {
            variables: self.variables.clone(),
            vars: play.vars.clone(),
            scope: play.scope.clone(),
        };
        let changes = observer.play_starts(described, view.into());
        if let Some(vars) =
            changes.get("vars").and_then(Value::as_map).filter(|vars| !vars.is_empty())
        {
            play.vars.own_vars.lock().push(Layer::unevaluated(vars.clone()));
        }
        match changes.get("inventory").filter(|changes| changes.is_true()) {
            Some(changes) => self.change_inventory(|inventory| {
                inventory.apply_changes(changes, &Source::named("a callback plugin").at(0))
            }),
            None => Ok(()),
        }
    }
}

impl PlayView {
    pub fn answer(&self, request: &Request) -> Result<Value> {
        let Self { variables, vars, scope } = self;
        let variables = variables.lock().clone();
        Ok(match request.name.as_str() {
            "inventory" => variables.inventory().for_plugin(),
            "extra_vars" => variables.extra_vars().into(),
            "play_vars" => {
                vars.own_vars.lock().iter().flat_map(Layer::to_map).collect::<Map>().into()
            }
            "variables" => {
                let no_host = variables.no_host();
                let host = request.text("host").map(|name| variables.any_host(name)).transpose()?;
                let prepared = vars.prepare(scope, &no_host, None, None)?;
                prepared.on(vars, host.as_ref().unwrap_or(&no_host))?.written_map()
            }
            _ => return request.unexpected(),
        })
    }
}

/// The keywords that an action plugin may read in its task, though only the engine acts on them.
pub(super) fn keywords_for_plugin(task: &Task, vars: &HostVars) -> Map {
    let scope = &task.scope;
    let name = task.name.as_deref().unwrap_or_default();
    let own = |keyword: &str| Value::from(scope.written(keyword));
    let mut keywords = map! {
        "name" => vars.render(&name.into()).unwrap_or_else(|_| name.into()),
        "tags" => Value::from_iter(&scope.tags),
        "vars" => scope.vars.iter().flat_map(Layer::to_map).collect::<Map>(),
        "when" => scope.when.clone(),
        "loop" => task.task_loop.as_ref().map(|found| found.items.clone()),
        "register" => own("register"),
        "notify" => scope.written("notify").map(|names| names.one_or_many().to_vec()),
    };
    for flag in ["run_once", "delegate_facts", "ignore_errors"] {
        keywords.insert(flag.into(), scope.boolean(flag, vars).ok().flatten().into());
    }
    keywords
}
