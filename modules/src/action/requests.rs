//! What an action plugin asks for: modules, commands and transfers.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use muster_inventory::{Map, Value, bytes_of};
use muster_plugins::{Plugin, Refusal, Request};
use muster_runner::stop_if_cancelled;
use muster_tasks::{Command, Gate, Unreachable};

use crate::files::fetch;
use crate::{Call, Reply, TaskContext};

pub(super) struct Requests<'a> {
    task: &'a TaskContext<'a>,
    plugin: &'a Plugin,
    /// Why check mode has ended the plugin.
    pub reason_to_skip: Option<String>,
}

impl<'a> Requests<'a> {
    pub fn new(call: &Call<'a>, plugin: &'a Plugin) -> Self {
        Self { task: call.task, plugin, reason_to_skip: None }
    }

    pub async fn answer(
        &mut self,
        request: &Request,
        call: &muster_plugins::Call<'_>,
    ) -> Result<Value> {
        stop_if_cancelled().await;
        let answer = match request.name.as_str() {
            "module" => self.module(request, &call.decrypted(request.get("arguments"))?).await,
            "command" => self.command(request).await,
            "put" => self.put(request).await,
            "fetch" => self.fetch(request).await,
            _ => request.unexpected(),
        };
        answer.map(Value::into_unsafe).map_err(|error| match error.downcast::<Unreachable>() {
            Ok(unreachable) => Refusal::Unreachable(unreachable.0).into(),
            Err(error) => error,
        })
    }

    async fn module(&self, request: &Request, arguments: &Value) -> Result<Value> {
        let arguments = self.task.vars.without_omitted(muster_templates::resolve(arguments)?);
        let mut arguments: Map = Value::from(arguments).as_map().cloned().unwrap_or_default();
        let uses_shell = arguments.shift_remove("_uses_shell").is_some_and(|flag| flag.is_true());
        let name = if uses_shell {
            "ansible.builtin.shell"
        } else {
            request.text("name").unwrap_or_default()
        };
        let parameters = Vec::from_iter(arguments.keys().filter_map(Value::as_str));
        let module = self.task.library.find_for_action(name, &parameters, self.task.collections)?;
        // A plugin that handles check mode may turn it off for a module that only reads.
        let gate = if request.get("is_check").is_true() { Gate::Closed } else { Gate::Open };
        let task = TaskContext {
            gate,
            job: None,
            module_defaults: &[],
            is_result_read: true,
            ..self.task.clone()
        };
        let reply = Reply::from_outcome(module.execute_as_found(arguments, &task).await)?;
        Ok(reply.values.into())
    }

    /// The task's context for a command or a transfer, which muster cannot check for changes.
    fn context_for(&mut self, request: &Request, becomes: bool) -> Result<TaskContext<'a>> {
        let is_harmless = request.name == "fetch" || request.get("is_harmless").is_true();
        if self.task.gate == Gate::Closed && !is_harmless && !self.plugin.mentions("check_mode") {
            let reason = format!(
                "{} is skipped in check mode, since it runs a command or sends a file and does \
                 not read check_mode",
                self.plugin
            );
            self.reason_to_skip = Some(reason.clone());
            bail!(Refusal::Final(reason));
        }
        let login = self.task.login.clone().filter(|_| !becomes);
        let connection = login.or_else(|| self.task.connection.clone());
        Ok(TaskContext { gate: Gate::Open, connection, ..self.task.clone() })
    }

    async fn command(&mut self, request: &Request) -> Result<Value> {
        let task = self.context_for(request, request.get("becomes").is_true())?;
        let call = Call::new(&task);
        let shell = request.text("shell").map_or_else(|| task.shell(), |shell| Ok(shell.into()))?;
        let line = request.text("line").unwrap_or_default();
        let script = call.bare_script(r#"exec "$1" -c "$_m_line""#).var("_m_line", line);
        let input = bytes_of(request.text("input").unwrap_or_default());
        let result = call.run_script(script.args([shell]), input).await?;
        let mut values = result.output();
        values.insert("rc".into(), result.rc.into());
        Ok(values.into())
    }

    /// As with sftp, a new file has no permission that its source lacks.
    async fn put(&mut self, request: &Request) -> Result<Value> {
        let task = self.context_for(request, false)?;
        let call = Call::new(&task);
        let source = request.text("source").unwrap_or_default();
        let mut file =
            tokio::fs::File::open(source).await.with_context(|| format!("cannot read {source}"))?;
        let umask = format!("{:03o}", !file.metadata().await?.permissions().mode() & 0o077 | 0o022);
        let script = call.script(r#"umask "$1" && cat >"$2""#);
        let script = script.args([&umask, request.text("target").unwrap_or_default()]);
        let permit = task.gate.pass().context("the gate is closed")?;
        let command = Command::from(script).deadline(Duration::MAX);
        call.target()?.write_from(permit, command, &mut file).await?;
        Ok(Value::Null)
    }

    async fn fetch(&mut self, request: &Request) -> Result<Value> {
        let task = self.context_for(request, false)?;
        let target = Path::new(request.text("target").unwrap_or_default());
        let cannot_write = || format!("cannot write {}", target.display());
        let folder = target.parent().with_context(cannot_write)?;
        let mut file = tempfile::NamedTempFile::new_in(folder).with_context(cannot_write)?;
        let source = request.text("source").unwrap_or_default();
        fetch::receive(&Call::new(&task), source, file.as_file_mut()).await?;
        file.persist(target).with_context(cannot_write)?;
        Ok(Value::Null)
    }
}
