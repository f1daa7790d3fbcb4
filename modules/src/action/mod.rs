//! Action plugins. They run in a Python helper, and reach the host through muster.

mod requests;

use std::sync::OnceLock;

use anyhow::{Context, Result};
use muster_inventory::{Map, Value, map};
use muster_plugins::{Plugin, Step};
use muster_tasks::Unreachable;
use muster_templates::Scope;

use self::requests::Requests;
use crate::arguments::texts_of;
use crate::bridge::result::reply_from;
use crate::{Call, Effect, InventoryChange, Reply};

pub struct ActionPlugin {
    /// The task's module, with its collection if it has one.
    pub(crate) module: String,
    pub plugin: Plugin,
}

/// A call that says where its plugin was, if a timeout or an interrupt drops it.
struct Running<'a> {
    call: muster_plugins::Call<'a>,
    stopped_plugin: &'a OnceLock<String>,
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.call.stop().map(|place| self.stopped_plugin.set(place));
    }
}

impl Running<'_> {
    /// Waits without blocking the thread, so that the task can be cancelled meanwhile.
    async fn step(&mut self) -> Result<Step> {
        let has_answered = tokio::task::spawn_blocking(self.call.waiter()?).await?;
        if has_answered { self.call.step() } else { Err(self.call.time_out()) }
    }
}

impl ActionPlugin {
    pub(crate) async fn execute(&self, call: &Call<'_>, arguments: Map) -> Result<Reply> {
        let vars = call.vars();
        let inventory = vars.variables().inventory();
        let loader = inventory.loader();
        let given = map! {
            "name" => &self.plugin.name,
            "task" => self.describe_task(call, arguments)?,
            "connection" => describe_connection(call)?,
            "written" => vars.written_map(),
            "folder" => inventory.playbook_dir().display().to_string(),
        };
        let mut running = Running {
            call: loader.plugins.call(&self.plugin, loader.as_ref())?,
            stopped_plugin: call.task.stopped_plugin,
        };
        running.call.start("action", given, vars.omit());
        let mut requests = Requests::new(call, &self.plugin);
        let result = loop {
            match running.step().await {
                Ok(Step::Request(request)) => {
                    let answer = requests.answer(&request, &running.call).await;
                    running.call.reply(answer);
                }
                Ok(Step::Answered) => {}
                Ok(Step::Done(result)) => break running.call.decrypted(&result),
                Err(error) => break Err(error),
            }
        };
        if let Some(reason) = requests.reason_to_skip {
            call.warn(&reason);
            return Ok(Reply::skipped(reason));
        }
        self.reply(call, &muster_templates::resolve(&result?)?)
    }

    fn describe_task(&self, call: &Call<'_>, arguments: Map) -> Result<Map> {
        let task = call.task;
        let environment = task
            .environment
            .iter()
            .map(|(name, value)| (name.into(), Value::from(value).into_unsafe()));
        let delegate = Some(task.host_vars.name()).filter(|name| *name != task.vars.name());
        let mut described = task.keywords.clone();
        described.extend(map! {
            "action" => &self.module,
            "args" => arguments,
            "place" => task.origin.to_string(),
            "check_mode" => call.is_check(),
            "diff" => task.diff,
            "no_log" => task.is_secret,
            "delegate_to" => delegate,
            "collections" => Value::from_iter(task.collections),
            "environment" => vec![Map::from_iter(environment).into()],
            "search_path" => task.vars.variable("ansible_search_path")?,
            "role_path" => task.vars.variable("role_path")?,
        });
        Ok(described)
    }

    fn reply(&self, call: &Call<'_>, result: &Value) -> Result<Reply> {
        let values = result.as_map().with_context(|| {
            format!("{} must return a dictionary, not {}", self.plugin, result.kind())
        })?;
        let is = |name: &str| values.get(name).is_some_and(Value::is_true);
        if is("unreachable") {
            return Err(Unreachable(Value::from(values.get("msg")).to_string()).into());
        }
        let mut reply = reply_from(call, values.clone());
        reply.show = is("_ansible_verbose_always");
        reply.is_secret = is("_ansible_no_log");
        if call.release().takes_inventory_changes_from_results() {
            reply.effects.extend(inventory_change(call, result).map(Effect::ChangeInventory));
        }
        Ok(reply)
    }
}

/// An action may ask for what `add_host` and `group_by` do. A module, which a host runs, may not.
fn inventory_change(call: &Call<'_>, result: &Value) -> Option<InventoryChange> {
    let names = |list: Option<&Value>| texts_of(list.map_or(&[][..], Value::one_or_many));
    if let Some(host) = result.get("add_host") {
        return Some(InventoryChange::AddHost {
            name: host.get("host_name")?.to_string(),
            groups: names(host.get("groups")),
            vars: host.get("host_vars").and_then(Value::as_map).cloned().unwrap_or_default(),
        });
    }
    Some(InventoryChange::AddToGroup {
        group: result.get("add_group")?.to_string(),
        host: call.vars().name().into(),
        parents: names(result.get("parent_groups")),
    })
}

fn describe_connection(call: &Call<'_>) -> Result<Map> {
    let settings = call.connection()?.settings();
    Ok(map! {
        "is_local" => settings.address().is_none(),
        "host" => settings.address().unwrap_or("localhost"),
        "port" => settings.port().map(u32::from),
        "remote_user" => settings.login_user(),
        "become_user" => settings.become_user(),
    })
}
