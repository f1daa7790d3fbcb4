//! One call of a plugin, with the requests that the plugin makes before it returns.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, bail};
use muster_values::{LazyMap, Map, Undefined, Value};
use serde_json::{Value as Json, json};

use crate::helper::{Received, Silence};
use crate::wire::Wire;
use crate::{Helper, Plugin, Plugins};

thread_local! {
    static TASK_RULES: Cell<TaskRules> = Cell::default();
}

/// What a task's keywords mean for the plugins that it calls.
#[derive(Clone, Copy, Default)]
pub struct TaskRules {
    /// How long a plugin may be silent, if the task has a `timeout`.
    pub time_limit: Option<Duration>,
    /// With `no_log`, what a plugin prints is not shown.
    pub is_secret: bool,
}

impl TaskRules {
    /// The rules hold on this thread until the result is dropped.
    pub fn apply(self) -> impl Drop {
        struct Earlier(TaskRules);
        impl Drop for Earlier {
            fn drop(&mut self) {
                TASK_RULES.set(self.0);
            }
        }
        Earlier(TASK_RULES.replace(self))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stream {
    Stdout,
    Stderr,
    Warning,
}

/// Something that a plugin printed or displayed.
pub struct Message {
    pub stream: Stream,
    pub text: String,
    /// Ansible's name for a colour.
    pub colour: Option<String>,
}

/// What every kind of plugin may need of the run.
pub trait Caller {
    fn show(&self, plugin: &Plugin, message: Message);
    /// Decrypts a `!vault` value, and records it as a secret.
    fn decrypt_value(&self, vault: &Arc<str>) -> Result<Value>;
    fn decrypt_file(&self, vault: &str) -> Result<Value>;
    /// Whether `text` is the plaintext of a `!vault` value itself, and not a copy.
    fn is_secret(&self, text: &Arc<str>) -> bool;
}

/// A request that only some kinds of plugin make, such as an action's for a module.
pub struct Request {
    pub name: String,
    arguments: Value,
}

impl Request {
    pub fn get(&self, name: &str) -> &Value {
        self.arguments.get(name).unwrap_or(&Value::Null)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.get(name).as_str()
    }

    /// The error for a request that makes no sense in this call.
    pub fn unexpected<T>(&self) -> Result<T> {
        bail!("muster cannot answer a request for {} here", self.name)
    }
}

/// As the answer to a request, these raise other exceptions than a failure does.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Unreachable(String),
    /// The plugin cannot catch this one.
    #[error("{0}")]
    Final(String),
}

pub enum Step {
    Request(Request),
    /// A request has been answered here, and the plugin goes on.
    Answered,
    Done(Value),
}

/// Dropping a call before it is done ends its helper.
pub struct Call<'a> {
    plugins: &'a Plugins,
    plugin: &'a Plugin,
    caller: &'a dyn Caller,
    helper: Option<Helper>,
    is_done: bool,
    wire: Wire,
}

impl<'a> Call<'a> {
    pub(crate) fn new(
        plugins: &'a Plugins,
        plugin: &'a Plugin,
        caller: &'a dyn Caller,
        mut helper: Helper,
    ) -> Self {
        let wire = std::mem::take(&mut helper.kept_wire);
        Self { plugins, plugin, caller, helper: Some(helper), is_done: true, wire }
    }

    /// Calls the helper's function `name`. `omit` is the run's value of that variable.
    pub fn start(&mut self, name: &str, arguments: Map, omit: &Value) {
        let state = self.helper.as_mut().and_then(|helper| self.plugins.news_for(helper));
        let message = json!({
            "call": name,
            "arguments": self.encode(&arguments.into()),
            "state": self.encode(&state.into()),
            "omit": omit.as_str(),
            "file": self.plugin.file.to_string_lossy(),
        });
        self.is_done = false;
        self.send(&message);
    }

    /// Waits for the result, and has `answer` answer the requests on the way.
    pub fn finish(&mut self, mut answer: impl FnMut(&Request) -> Result<Value>) -> Result<Value> {
        loop {
            match self.step()? {
                Step::Request(request) => self.reply(answer(&request)),
                Step::Answered => {}
                Step::Done(result) => return Ok(result),
            }
        }
    }

    /// A function that waits for the plugin's next message, and tells whether one came in time.
    /// [`Self::step`] does not wait after it.
    pub fn waiter(&self) -> Result<impl FnOnce() -> bool + Send + use<>> {
        self.helper.as_ref().context("the helper has ended")?.waiter(self.time_limit())
    }

    /// How long the plugin may work without a result or a request.
    fn time_limit(&self) -> Duration {
        TASK_RULES.get().time_limit.unwrap_or(self.plugins.setup.time_limit)
    }

    /// Waits for the plugin's next message.
    pub fn step(&mut self) -> Result<Step> {
        let limit = self.time_limit();
        let helper = self.helper.as_mut().context("the helper has ended")?;
        let received = helper.receive(limit).map_err(|silence| self.error_for(silence))?;
        self.show_printed();
        match received {
            Received::Request { request, arguments } => self.take_request(request, arguments),
            Received::Result { result } => {
                self.is_done = true;
                let result = self.wire.decode(result).with_context(|| self.plugin.to_string())?;
                Ok(Step::Done(result))
            }
            Received::Error { error, place, is_undefined } => {
                self.is_done = true;
                let plugin = self.plugin.at(self.wire.decode(place)?.as_str());
                let message = format!("{plugin}: {}", self.wire.decode(error)?);
                Err(if is_undefined { Undefined::new(message).into() } else { anyhow!(message) })
            }
        }
    }

    pub fn reply(&mut self, answer: Result<Value>) {
        let message = match answer {
            Ok(result) => json!({ "result": self.encode(&result) }),
            Err(error) => {
                let kind = match error.downcast_ref() {
                    Some(Refusal::Unreachable(_)) => "unreachable",
                    Some(Refusal::Final(_)) => "final",
                    None if error.is::<Undefined>() => "undefined",
                    None => "failed",
                };
                json!({ "error": format!("{error:#}"), "kind": kind })
            }
        };
        self.send(&message);
    }

    /// Decrypts the `!vault` values that the plugin put in `value`.
    pub fn decrypted(&self, value: &Value) -> Result<Value> {
        if !self.wire.has_vault {
            return Ok(value.clone());
        }
        value.map_leaves(&mut |leaf| match leaf {
            Value::Vault(text) => self.caller.decrypt_value(text),
            other => Ok(other.clone()),
        })
    }

    /// Ends a plugin that has passed its time limit, and returns the error for that.
    pub fn time_out(&mut self) -> Error {
        self.error_for(Silence::TimedOut)
    }

    /// Ends a plugin that is still running, and names it with the line that it was at.
    pub fn stop(&mut self) -> Option<String> {
        let helper = self.helper.take_if(|_| !self.is_done)?;
        Some(self.plugin.at(helper.stop_in(&self.plugin.file).as_deref()))
    }

    /// Keeps the helper, with its plugins' state and the variables they hold, from any other call.
    pub fn into_helper(mut self) -> Option<Helper> {
        let mut helper = self.helper.take_if(|_| self.is_done)?;
        helper.kept_wire = std::mem::take(&mut self.wire);
        Some(helper)
    }

    fn error_for(&mut self, silence: Silence) -> Error {
        let plugin = self.stop().unwrap_or_else(|| self.plugin.to_string());
        match silence {
            Silence::TimedOut => anyhow!(
                "{plugin} gave no answer for {} seconds and was stopped; a task's timeout or \
                 plugin_timeout under [muster] sets that limit",
                self.time_limit().as_secs()
            ),
            Silence::Crashed => anyhow!("{plugin} crashed its Python process"),
            Silence::Unreadable(reason) => anyhow!("{plugin} gave an unusable result: {reason}"),
        }
    }

    fn take_request(&mut self, name: String, arguments: Json) -> Result<Step> {
        let answer = match name.as_str() {
            "entry" | "contains" | "keys" => self.read_lazy_map(&name, &arguments),
            _ => {
                let request = Request { name, arguments: self.wire.decode(arguments)? };
                match request.name.as_str() {
                    "say" => Ok(self.say(&request)),
                    "decrypt" => self.decrypt(&request),
                    _ => return Ok(Step::Request(request)),
                }
            }
        };
        self.reply(answer);
        Ok(Step::Answered)
    }

    fn read_lazy_map(&mut self, request: &str, arguments: &Json) -> Result<Value> {
        let map: Arc<dyn LazyMap> = match self.wire.by_handle(&arguments[0]) {
            Some(Value::Lazy(map)) => map.clone(),
            _ => bail!("variables can be read only during the call that got them"),
        };
        let key = self.wire.decode(arguments[1].clone())?.to_string();
        Ok(match request {
            "entry" => map.get(&key)?.into_iter().collect(),
            "contains" => map.contains(&key).into(),
            _ => map.keys().into(),
        })
    }

    fn say(&self, request: &Request) -> Value {
        let stream = match request.text("stream") {
            Some("stdout") => Stream::Stdout,
            Some("stderr") => Stream::Stderr,
            _ => Stream::Warning,
        };
        let colour = request.text("colour").map(String::from);
        let message = Message { stream, text: request.get("text").to_string(), colour };
        self.show(message);
        Value::Null
    }

    fn decrypt(&self, request: &Request) -> Result<Value> {
        let vault = request.text("text").unwrap_or_default();
        match request.get("is_file").is_true() {
            true => self.caller.decrypt_file(vault),
            false => self.caller.decrypt_value(&vault.into()),
        }
    }

    fn show_printed(&self) {
        let text = self.helper.as_ref().map(|helper| helper.log.take()).unwrap_or_default();
        if !text.is_empty() {
            self.show(Message { stream: Stream::Stdout, text, colour: None });
        }
    }

    fn show(&self, message: Message) {
        if !TASK_RULES.get().is_secret {
            self.caller.show(self.plugin, message);
        }
    }

    fn encode(&mut self, value: &Value) -> Json {
        self.wire.encode(value, &|text| self.caller.is_secret(text))
    }

    fn send(&mut self, message: &Json) {
        self.helper.iter_mut().for_each(|helper| helper.send(message));
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        if let Some(helper) = self.helper.take_if(|_| self.is_done) {
            self.plugins.pool.put_back(helper);
        }
    }
}
