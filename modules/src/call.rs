//! One run of one module, and the methods by which it reaches the host.

use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result};
use muster_events::Kind;
use muster_inventory::{HostVars, Map, Origin, Release, Value, expand_with};
use muster_runner::{Connection, ConnectionSettings, Run};
use muster_tasks::{Command, Fields, Gate, Script, Supervision, Target, Unreachable};
use parking_lot::Mutex;

use crate::commands::in_foreground;
use crate::parameters;
use crate::prefetch::Prefetcher;
use crate::{Library, Module, Reply, Spec};

/// The person at the terminal.
pub trait Operator: Send + Sync {
    /// Prompts for an answer. Returns `None` if there is no terminal to prompt on.
    fn ask(
        &self,
        question: String,
        echo: bool,
    ) -> Pin<Box<dyn Future<Output = Result<Option<String>>>>>;

    /// Prompts for an answer, and reads a line of input even if there is no terminal.
    fn ask_without_terminal(
        &self,
        question: String,
    ) -> Pin<Box<dyn Future<Output = Result<String>>>>;
}

/// A task's `async` and `poll` keywords.
#[derive(Clone, Copy)]
pub struct Job {
    pub limit: Duration,
    pub poll: Duration,
}

/// Everything that a module needs to know about its task, besides the arguments.
#[derive(Clone)]
pub struct TaskContext<'a> {
    pub run: &'a Run,
    pub vars: &'a HostVars,
    /// The variables of the host that the module runs on, which may be a delegate.
    pub host_vars: &'a HostVars,
    pub library: &'a Library,
    /// The collections in which the task's short module names are looked up.
    pub collections: &'a [String],
    /// The connection to the host, or `None` for a module that needs no host.
    pub connection: Option<Arc<Connection>>,
    /// For an action plugin, the same connection without become.
    pub login: Option<Arc<Connection>>,
    /// For an action plugin, the keywords that only the playbook's engine acts on.
    pub keywords: Map,
    /// Gets the file and line of an action plugin that is dropped while it runs.
    pub stopped_plugin: &'a OnceLock<String>,
    /// How the task's own host is reached, if the task is delegated to another.
    pub delegated_from: Option<ConnectionSettings>,
    /// Where relative paths start on the controller itself.
    pub folder: Option<String>,
    pub gate: Gate,
    pub diff: bool,
    /// Whether to emit an event for each line that a command prints.
    pub follow: bool,
    /// The task has `no_log`.
    pub is_secret: bool,
    /// Whether anything reads the task's result. If nothing does, a module may leave out values
    /// that are slow to compute and only appear in the result.
    pub is_result_read: bool,
    pub verbosity: u8,
    pub environment: Vec<(String, String)>,
    pub job: Option<Job>,
    /// The facts of the host that the module runs on.
    pub facts: Arc<Map>,
    /// The task's `module_defaults`, by module and before templating.
    pub module_defaults: &'a [(String, Value)],
    /// The arguments before templating.
    pub raw_arguments: &'a Map,
    pub origin: &'a Origin,
    pub operator: &'a dyn Operator,
}

impl TaskContext<'_> {
    /// Adds the `module_defaults` to the `given` arguments, and then removes those that are `omit`.
    pub(crate) fn with_defaults(&self, module: &Module, given: Map) -> Result<Map> {
        let mut arguments = Map::new();
        for template in self.library.defaults_for(module, self.module_defaults) {
            arguments.extend(self.vars.render(template)?.as_map().cloned().unwrap_or_default());
        }
        arguments.extend(given);
        Ok(self.vars.without_omitted_entries(arguments))
    }
}

pub struct Call<'a> {
    pub(crate) task: &'a TaskContext<'a>,
    prefetcher: Option<Arc<Prefetcher>>,
    /// The result's `warnings`.
    warnings: Mutex<Vec<String>>,
}

impl Module {
    /// # Errors
    /// Only [`Unreachable`]. Any other error becomes a failed reply.
    pub async fn call(&self, given: Map, task: &TaskContext<'_>) -> Result<Reply, Unreachable> {
        let work = self.execute(given, task);
        let has_own_jobs =
            !self.needs_host() || self.is_native("command") || self.is_native("shell");
        let outcome = match task.job.filter(|_| !has_own_jobs) {
            Some(job) => in_foreground(&Call::new(task), job, work).await,
            None => work.await,
        };
        Reply::from_outcome(outcome)
    }

    pub(crate) async fn execute(&self, given: Map, task: &TaskContext<'_>) -> Result<Reply> {
        let given = task.with_defaults(self, given)?;
        let names: Vec<_> = given.keys().filter_map(Value::as_str).collect();
        if task.connection.is_some() {
            task.shell()?;
        }
        task.library.with_parameters(self, &names)?.execute_as_found(given, task).await
    }

    /// Runs this very module, and not another that would suit the parameters better.
    pub(crate) async fn execute_as_found(
        &self,
        given: Map,
        task: &TaskContext<'_>,
    ) -> Result<Reply> {
        let mut reply = match self {
            Self::Native(spec) => spec.execute(given, task).await?,
            Self::Bridged(module) => {
                let call = Call::new(task);
                call.with_warnings(module.execute(&call, given).await)?
            }
            Self::Action(action) => {
                let call = Call::new(task);
                call.with_warnings(Box::pin(action.execute(&call, given)).await)?
            }
        };
        if task.diff {
            reply.register_diffs();
        }
        Ok(reply)
    }
}

impl Spec {
    async fn execute(&self, mut given: Map, task: &TaskContext<'_>) -> Result<Reply> {
        let nulls = self.nulls_with_defaults(&given);
        let call = Call::new(task);
        if call.release().reads_null_items_as_empty() {
            self.empty_null_items(&mut given);
        }
        let mut arguments = self.validate_arguments(given)?;
        for name in nulls {
            call.warn(format!(
                "{name} of {} is null, and counts as not given; Ansible fails here if the \
                 parameter has a default. Write `omit` to leave a parameter out",
                self.name()
            ));
        }
        if self.skipped_in_check_mode && call.is_check() {
            return Ok(Reply::without_check_mode(self.name()));
        }
        for parameter in self.declared() {
            let Some(value) = arguments.declared.get_mut(parameter.name) else { continue };
            match parameter.kind {
                parameters::Kind::Path => *value = call.host_path(&value.to_string()).await?.into(),
                parameters::Kind::Paths => {
                    let mut paths = Vec::new();
                    for path in value.one_or_many() {
                        paths.push(call.host_path(&path.to_string()).await?.into());
                    }
                    *value = Value::from(paths);
                }
                parameters::Kind::Secret => task.run.keep_secret(&value.to_string()),
                _ => {}
            }
        }
        let outcome = (self.run)(&call, &arguments).await;
        let reply = call.with_warnings(outcome)?;
        let shows_arguments = task.verbosity > 2
            && task.connection.is_some()
            && call.release().shows_module_arguments();
        let shown_arguments = shows_arguments.then(|| self.without_secrets(arguments.declared));
        Ok(Reply { shown_arguments, ..reply })
    }

    /// A file's content counts as a secret, as in Ansible.
    fn without_secrets(&self, mut arguments: Map) -> Map {
        for parameter in self.declared() {
            if matches!(parameter.kind, parameters::Kind::Secret) || parameter.name == "content" {
                arguments.shift_remove(parameter.name);
            }
        }
        arguments
    }
}

impl<'a> Call<'a> {
    pub(crate) fn new(task: &'a TaskContext<'a>) -> Self {
        let prefetcher = task.connection.clone().map(Prefetcher::new);
        Self { task, prefetcher, warnings: Mutex::default() }
    }

    pub(crate) fn prefetcher(&self) -> Result<&Arc<Prefetcher>> {
        self.prefetcher.as_ref().context("the module has no host")
    }

    pub(crate) fn vars(&self) -> &'a HostVars {
        self.task.vars
    }

    pub(crate) fn release(&self) -> Release {
        self.task.library.config().release()
    }

    pub(crate) fn is_check(&self) -> bool {
        self.task.gate == Gate::Closed
    }

    pub(crate) fn fact(&self, name: &str) -> Option<&str> {
        self.task.facts.get(name)?.as_str()
    }

    pub(crate) fn connection(&self) -> Result<&Arc<Connection>> {
        self.task.connection.as_ref().context("the module has no host")
    }

    pub(crate) fn target(&self) -> Result<Target> {
        Ok(Target::new(self.prefetcher()?.clone(), self.task.gate))
    }

    /// Runs another module as a step of this one.
    pub(crate) async fn forward(&self, spec: &Spec, given: Map) -> Result<Reply> {
        Box::pin(spec.execute(given, self.task)).await
    }

    pub(crate) fn warn(&self, message: impl Into<String>) {
        let message = if self.task.is_secret {
            "a warning is hidden by no_log".into()
        } else {
            message.into()
        };
        self.task.run.emit(Kind::Warning { host: Some(self.vars().name().into()), message });
    }

    /// Warns, and adds the message to the result's `warnings`. It is for the cases in which
    /// Ansible's module warns too, because a playbook may test that value.
    pub(crate) fn warn_in_result(&self, message: impl Into<String>) {
        let message = message.into();
        let mut warnings = self.warnings.lock();
        if !warnings.contains(&message) {
            self.warn(&message);
            warnings.push(message);
        }
    }

    fn with_warnings(&self, outcome: Result<Reply>) -> Result<Reply> {
        let warnings = std::mem::take(&mut *self.warnings.lock());
        if warnings.is_empty() {
            return outcome;
        }
        Ok(Reply::from_outcome(outcome)?.with("warnings", Value::from_iter(warnings)))
    }

    pub(crate) fn waiting_for(&self, reason: &str) {
        let reason = if self.task.is_secret { "something that no_log hides" } else { reason };
        self.task
            .run
            .emit(Kind::Waiting { host: self.vars().name().into(), reason: reason.into() });
    }

    /// A script with the task's environment, and without muster's prelude.
    pub(crate) fn bare_script(&self, body: &'static str) -> Script {
        let script = Script::bare(body).env(&self.task.environment);
        self.task.folder.iter().fold(script, |script, folder| script.in_folder(folder))
    }

    pub(crate) fn script(&self, body: &'static str) -> Script {
        self.bare_script(body).using(include_str!("prelude.sh"))
    }

    /// Adds the shell function `work_folder` to `script`.
    pub(crate) fn with_work_folder(script: Script) -> Script {
        script.using(include_str!("work_folder.sh"))
    }

    /// A command with no deadline of its own, because the task's `timeout` limits the module.
    pub(crate) fn command<'c>(script: Script, supervision: Supervision) -> Command<'c> {
        Command::from(script).deadline(Duration::MAX).supervision(supervision)
    }

    /// Runs a quick script that changes nothing.
    pub(crate) async fn probe(&self, script: Script) -> Result<Fields> {
        self.target()?.read(Self::command(script, Supervision::Brief)).await
    }

    /// Like [`Self::probe`], for a script that may be slow or needs a temporary folder.
    pub(crate) async fn probe_slow(&self, script: Script) -> Result<Fields> {
        self.target()?.read(Self::command(script, Supervision::Foreign)).await
    }

    /// Runs a script that changes the host. Check mode skips it, and returns no fields.
    pub(crate) async fn apply(&self, script: Script) -> Result<Fields> {
        self.apply_command(Self::command(script, Supervision::Watched)).await
    }

    pub(crate) async fn apply_command(&self, command: Command<'_>) -> Result<Fields> {
        match self.task.gate.pass() {
            Some(permit) => {
                Ok(Fields::parse(&self.target()?.run(permit, command).await?.success()?.stdout))
            }
            None => Ok(Fields::default()),
        }
    }

    /// Runs `work` with a private folder on the host, and removes the folder afterwards. Creating
    /// the folder does not count as a change.
    pub(crate) async fn with_temporary_folder<T>(
        &self,
        work: impl AsyncFnOnce(&str) -> Result<T>,
    ) -> Result<T> {
        self.with_temporary_folder_in("", work).await
    }

    pub(crate) async fn with_temporary_folder_in<T>(
        &self,
        parent: &str,
        work: impl AsyncFnOnce(&str) -> Result<T>,
    ) -> Result<T> {
        const MAKE: &str = r#"field path
            if [ -n "$1" ]; then mktemp -d "$1/muster-XXXXXX"; else work_folder; fi"#;
        let script = Self::with_work_folder(self.script(MAKE)).args([parent]);
        let folder = self
            .probe(script)
            .await?
            .filled("path")
            .context("the host made no temporary folder")?;
        let outcome = work(&folder).await;
        let removed = self.probe(self.script(r#"rm -rf "$1""#).args([&folder])).await;
        outcome.and_then(|value| removed.map(|_| value))
    }

    /// Expands `$NAME` and a leading `~`, using the host's environment and home folders.
    pub(crate) async fn expand(&self, text: &str) -> Result<String> {
        if !text.contains('$') && !text.starts_with('~') {
            return Ok(text.to_owned());
        }
        let (user, rest) = text
            .strip_prefix('~')
            .map_or(("", text), |rest| rest.split_at(rest.find('/').unwrap_or(rest.len())));
        let names = std::cell::RefCell::new(Vec::new());
        expand_with(text, |name| {
            names
                .borrow_mut()
                .extend(muster_inventory::is_identifier(name).then(|| name.to_owned()));
            None
        });
        let is_valid_user = user.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        let safe_user = if is_valid_user { user } else { "" };
        let arguments = [safe_user.to_owned()].into_iter().chain(names.take());
        let script = self.bare_script(include_str!("expand.sh")).args(arguments);
        let found = self.probe(script).await?;
        let rest = expand_with(rest, |name| {
            found.bytes(&format!("variable {name}")).map(muster_inventory::text_from)
        });
        Ok(match text.starts_with('~') {
            true if !is_valid_user => text.to_owned(),
            true if !rest.is_empty() => {
                format!("{}{rest}", found.text("home").trim_end_matches('/'))
            }
            true => found.text("home"),
            false => rest,
        })
    }

    /// Expands `path`, and puts `./` before a leading dash so that no program takes the path for an
    /// option.
    pub(crate) async fn host_path(&self, path: &str) -> Result<String> {
        let path = self.expand(path).await?;
        Ok(if path.starts_with('-') { format!("./{path}") } else { path })
    }
}
