//! The callback plugins that are written in Python. They share one helper for the whole run.

use std::sync::Arc;

use anyhow::Result;
use console::{AnsiCodeIterator, Style};
use muster_events::{Event, Kind};
use muster_inventory::{Loader, Map, Value, map};
use muster_plays::{PlayObserver, PlayView};
use muster_plugins::{Caller, Helper, Message, Plugin, Request};
use parking_lot::Mutex;

use super::{Callback, Progress};
use crate::output::printout::{Printout, Stream, coloured};
use crate::output::results::whole_result;
use crate::output::{self, printable};

#[derive(Clone)]
pub struct PythonCallbacks(Arc<Shared>);

struct Shared {
    loader: Arc<Loader>,
    /// `None` before the first plugin is loaded, and after one has crashed or hung.
    helper: Mutex<Option<Helper>>,
    loaded: Mutex<Vec<Arc<Plugin>>>,
    /// The latest play, whose variables the plugins may read until the next one starts.
    play: Mutex<Option<Arc<PlayView>>>,
    /// What the plugins have displayed since the last event was printed.
    displayed: Mutex<Printout>,
}

/// How a callback came to be considered.
#[derive(Clone, Copy, PartialEq)]
pub enum Reason {
    Stdout,
    Enabled,
    /// It is in one of the project's folders.
    Present,
}

impl PythonCallbacks {
    pub fn new(loader: Arc<Loader>) -> Self {
        Self(Arc::new(Shared {
            loader,
            helper: Mutex::default(),
            loaded: Mutex::default(),
            play: Mutex::default(),
            displayed: Mutex::default(),
        }))
    }

    pub fn is_empty(&self) -> bool {
        self.0.loaded.lock().is_empty()
    }

    /// Loads a plugin, unless its class says that it does not run for `reason`.
    pub fn load(&self, name: &str, reason: Reason) -> Result<()> {
        let shared = self.0.as_ref();
        let plugins = &shared.loader.plugins;
        let plugin =
            plugins.require(muster_plugins::Kind::Callback, name, shared.loader.as_ref())?;
        if shared.loaded.lock().iter().any(|known| known.file == plugin.file) {
            return Ok(());
        }
        let mut helper = shared.helper.lock();
        let mut call = match helper.take() {
            Some(helper) => plugins.call_in(helper, &plugin, shared),
            None => plugins.call(&plugin, shared)?,
        };
        let arguments = map! {
            "name" => name,
            "is_for_stdout" => reason == Reason::Stdout,
            "is_enabled" => reason == Reason::Enabled,
        };
        call.start("load_callback", arguments, &Value::Null);
        let is_loaded = call.finish(Request::unexpected);
        *helper = call.into_helper();
        if is_loaded?.is_true() {
            shared.loaded.lock().push(plugin);
        }
        Ok(())
    }
}

impl Shared {
    /// As in Ansible, a callback's failure is only a warning.
    fn call(&self, name: &str, arguments: Map) -> Value {
        let play = self.play.lock().clone();
        let answer = |request: &Request| match &play {
            Some(play) => play.answer(request),
            None => request.unexpected(),
        };
        let mut kept = self.helper.lock();
        let (Some(plugin), Some(helper)) = (self.named_plugin(), kept.take()) else {
            return Value::Null;
        };
        let mut call = self.loader.plugins.call_in(helper, &plugin, self);
        call.start(name, arguments, &Value::Null);
        let result = call.finish(answer);
        *kept = call.into_helper();
        result.unwrap_or_else(|error| {
            let effect = if kept.is_none() { "; no Python callback runs from now on" } else { "" };
            self.warn(&format!("{error:#}{effect}"));
            Value::Null
        })
    }

    /// The loaded plugins as one, for messages. Its file and line tell which of them failed.
    fn named_plugin(&self) -> Option<Plugin> {
        let loaded = self.loaded.lock();
        let names = Vec::from_iter(loaded.iter().map(|plugin| plugin.name.as_str()));
        Some(Plugin { name: names.join(" or "), ..Plugin::clone(loaded.first()?) })
    }

    fn warn(&self, message: &str) {
        super::warn(&printable(&self.loader.mask(message)), &mut self.displayed.lock());
    }
}

impl Caller for Shared {
    fn show(&self, _: &Plugin, message: Message) {
        let stream = match message.stream {
            muster_plugins::Stream::Stdout => Stream::Stdout,
            muster_plugins::Stream::Stderr => Stream::Stderr,
            muster_plugins::Stream::Warning => return self.warn(&message.text),
        };
        let colour = message.colour.unwrap_or_default().replace("purple", "magenta");
        let style = Style::from_dotted_str(&colour.replace(' ', "."));
        let style = if stream == Stream::Stderr { style.for_stderr() } else { style };
        let mut text = message.text;
        muster_inventory::mask(&mut text, self.loader.secrets_to_mask().iter().map(String::as_str));
        self.displayed.lock().add(stream, "INFO", coloured(&style, &with_only_colours(&text)));
    }

    fn decrypt_value(&self, vault: &Arc<str>) -> Result<Value> {
        Caller::decrypt_value(self.loader.as_ref(), vault)
    }

    fn decrypt_file(&self, vault: &str) -> Result<Value> {
        self.loader.decrypt_file(vault)
    }

    fn is_secret(&self, text: &Arc<str>) -> bool {
        self.loader.is_secret(text)
    }
}

/// Plugins write their own colours. Any other control code may be a host's, and is shown as text.
fn with_only_colours(text: &str) -> String {
    let is_colour = |code: &str| code.starts_with("\x1b[") && code.ends_with('m');
    let shown = |(part, is_code): (&str, bool)| {
        if is_code && is_colour(part) { part.to_owned() } else { printable(part) }
    };
    AnsiCodeIterator::new(text).map(shown).collect()
}

impl PlayObserver for PythonCallbacks {
    fn play_starts(&self, play: Map, view: Arc<PlayView>) -> Value {
        // The plugins must first have had every earlier event.
        output::flush();
        *self.0.play.lock() = Some(view);
        self.0.call("play_starts", play)
    }
}

impl Callback for PythonCallbacks {
    fn handle(&mut self, event: &Event, progress: &Progress, out: &mut Printout) {
        let mut event = event.clone();
        if let Kind::TaskFinished(result) | Kind::ItemFinished(result) = &mut event.kind
            && let Some(play) = &mut result.play
        {
            play.result = whole_result(play).into();
        }
        let data =
            |json: serde_json::Result<_>| Value::from_json(json.unwrap_or_default()).into_unsafe();
        let arguments = map! {
            "event" => data(serde_json::to_value(&event)),
            "recap" => data(serde_json::to_value(progress.recap(&event.kind))),
            "custom_stats" => data(serde_json::to_value(&progress.stats)),
        };
        self.0.call("event", arguments);
        out.0.append(&mut self.0.displayed.lock().0);
    }

    fn needs_all_results(&self) -> bool {
        true
    }

    fn writes_files(&self) -> bool {
        true
    }
}
