//! Tells callback plugins that a play starts. Unlike other events, the run waits for this one,
//! because some plugins set variables then.

use anyhow::Result;
use muster_inventory::{Layer, Source};
use muster_plugins::Request;
use muster_templates::Scope;
use muster_values::{Map, Value, map};

use super::{PlaySettings, Session};
use crate::model::Play;

pub trait PlayObserver: Send + Sync {
    /// Returns what the plugins changed, under `inventory` and `vars`.
    fn play_starts(&self, play: Map, answer: &mut dyn FnMut(&Request) -> Result<Value>) -> Value;
}

impl Session<'_> {
    pub(super) fn announce_to_plugins(&self, play: &Play, settings: &PlaySettings) -> Result<()> {
        let Some(observer) = &self.options.play_observer else { return Ok(()) };
        let check_mode = play.scope.written("check_mode").and_then(Value::as_flag);
        let described = map! {
            "play" => map! {
                "name" => &settings.name,
                "hosts" => Value::from_iter(&settings.patterns),
                "strategy" => if settings.is_free { "free" } else { "linear" },
                "check_mode" => check_mode.unwrap_or(self.options.check),
            },
            "place" => play.origin.to_string(),
            "folder" => play.vars.folder.display().to_string(),
        };
        let changes = observer.play_starts(described, &mut |request| self.answer(play, request));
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

    fn answer(&self, play: &Play, request: &Request) -> Result<Value> {
        let variables = self.variables();
        Ok(match request.name.as_str() {
            "inventory" => variables.inventory().for_plugin(),
            "extra_vars" => variables.extra_vars().into(),
            "play_vars" => {
                play.vars.own_vars.lock().iter().flat_map(Layer::to_map).collect::<Map>().into()
            }
            "variables" => {
                let no_host = variables.no_host();
                let host = request.text("host").map(|name| variables.any_host(name)).transpose()?;
                let prepared = play.vars.prepare(&play.scope, &no_host, None, None)?;
                prepared.on(&play.vars, host.as_ref().unwrap_or(&no_host))?.written_map()
            }
            _ => return request.unexpected(),
        })
    }
}
