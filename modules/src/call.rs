//! One run of one module, and its ways to reach the host.

use std::ops::Deref;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use muster_events::Kind;
use muster_inventory::{HostVars, Map, Origin, Value, expand_with};
use muster_runner::{Connection, ConnectionSettings, Run};
use muster_tasks::{Care, Command, Fields, Gate, Script, Target, Unreachable};

use crate::arguments::Arguments;
use crate::commands::in_foreground;
use crate::foresight::Foresight;
use crate::{Library, Module, Reply, Spec};

/// The person at the terminal.
pub trait Operator: Send + Sync {
    /// `None` if there is nobody to ask.
    fn ask(
        &self,
        question: String,
        echo: bool,
    ) -> Pin<Box<dyn Future<Output = Result<Option<String>>>>>;

    /// Takes a line of input where there is no terminal.
    fn ask_anyway(&self, question: String) -> Pin<Box<dyn Future<Output = Result<String>>>>;
}

/// `async` and `poll`.
#[derive(Clone, Copy)]
pub struct Job {
    pub limit: Duration,
    pub poll: Duration,
}

/// All that a module is told, besides its arguments.
pub struct Setting<'a> {
    pub run: &'a Run,
    pub vars: &'a HostVars,
    /// Those of the host that the module runs on, which may be a delegate.
    pub host_vars: &'a HostVars,
    pub library: &'a Library,
    /// Those that the task's short names are looked for in.
    pub collections: &'a [String],
    /// `None` for a module that needs no host.
    pub connection: Option<Arc<Connection>>,
    /// How the task's own host is reached, if the task is delegated to another.
    pub delegated_from: Option<ConnectionSettings>,
    /// Where relative paths start on the controller itself.
    pub folder: Option<String>,
    pub gate: Gate,
    pub diff: bool,
    /// Whether to tell of each line that a command prints.
    pub follow: bool,
    /// The task has `no_log`.
    pub is_secret: bool,
    /// If not, a module may leave out what is only for its result and takes long to find.
    pub is_result_read: bool,
    pub verbosity: u8,
    pub environment: Vec<(String, String)>,
    pub job: Option<Job>,
    /// The facts of the host that the module runs on.
    pub facts: Arc<Map>,
    /// The task's `module_defaults`, by module and before templating.
    pub module_defaults: &'a [(String, Value)],
    /// The arguments before templating.
    pub written: &'a Map,
    pub origin: &'a Origin,
    pub operator: &'a dyn Operator,
}

impl Setting<'_> {
    pub(crate) fn defaults_of(&self, module: &Module) -> Result<Map> {
        let mut all = Map::new();
        for written in self.library.defaults_for(module, self.module_defaults, self.collections) {
            let rendered = Value::from(self.vars.without_omitted(self.vars.render(written)?));
            all.extend(rendered.as_map().cloned().unwrap_or_default());
        }
        Ok(all)
    }
}

pub struct Call<'a> {
    arguments: Arguments,
    pub(crate) setting: &'a Setting<'a>,
    foresight: Option<Arc<Foresight>>,
}

impl Deref for Call<'_> {
    type Target = Arguments;

    fn deref(&self) -> &Arguments {
        &self.arguments
    }
}

impl Module {
    /// # Errors
    /// Only [`Unreachable`]: any other fault is a failed reply.
    pub async fn call(&self, given: Map, setting: &Setting<'_>) -> Result<Reply, Unreachable> {
        let work = self.attempt(given, setting);
        let has_own_jobs =
            !self.needs_host() || self.is_native("command") || self.is_native("shell");
        Reply::of_outcome(match setting.job.filter(|_| !has_own_jobs) {
            Some(job) => in_foreground(&Call::new(Map::new(), setting), job, work).await,
            None => work.await,
        })
    }

    pub(crate) async fn attempt(&self, given: Map, setting: &Setting<'_>) -> Result<Reply> {
        let given: Map = setting.defaults_of(self)?.into_iter().chain(given).collect();
        let names: Vec<_> = given.keys().filter_map(Value::as_str).collect();
        if setting.connection.is_some() {
            setting.shell()?;
        }
        let mut reply = match setting.library.with_parameters(self, &names)? {
            Self::Native(spec) => spec.attempt(given, setting).await?,
            Self::Foreign(module) => module.attempt(&Call::new(given, setting)).await?,
        };
        if setting.diff {
            reply.register_diffs();
        }
        Ok(reply)
    }
}

impl Spec {
    async fn attempt(&self, given: Map, setting: &Setting<'_>) -> Result<Reply> {
        let nulls = self.doubtful_nulls(&given);
        let mut call = Call::new(self.accept(given)?, setting);
        for name in nulls {
            call.warn(format!(
                "{name} of {} is null, and counts as not given; Ansible fails here if the \
                 parameter has a default. Write `omit` to leave a parameter out",
                self.name()
            ));
        }
        if self.skipped_in_check_mode && call.is_check() {
            return Ok(Reply::skipped(format!(
                "remote module ({}) does not support check mode",
                self.name()
            )));
        }
        for parameter in self.declared() {
            let Some(value) = call.value(parameter.name()) else { continue };
            let expanded = match parameter.kind {
                "path" => call.host_path(&value.to_string()).await?.into(),
                "paths" => {
                    let mut paths = Vec::new();
                    for path in value.one_or_many() {
                        paths.push(call.host_path(&path.to_string()).await?.into());
                    }
                    Value::from(paths)
                }
                "secret" => {
                    setting.run.keep_secret(&value.to_string());
                    continue;
                }
                _ => continue,
            };
            call.arguments.0.insert(parameter.name().into(), expanded);
        }
        (self.run)(&call).await
    }
}

impl<'a> Call<'a> {
    fn new(arguments: Map, setting: &'a Setting<'a>) -> Self {
        Self {
            arguments: Arguments(arguments),
            setting,
            foresight: setting.connection.clone().map(Foresight::new),
        }
    }

    pub(crate) fn foresight(&self) -> Result<&Arc<Foresight>> {
        self.foresight.as_ref().context("the module has no host")
    }

    pub(crate) fn vars(&self) -> &'a HostVars {
        self.setting.vars
    }

    pub(crate) fn is_check(&self) -> bool {
        self.setting.gate == Gate::Closed
    }

    pub(crate) fn fact(&self, name: &str) -> Option<&str> {
        self.setting.facts.get(name)?.as_str()
    }

    pub(crate) fn connection(&self) -> Result<&Arc<Connection>> {
        self.setting.connection.as_ref().context("the module has no host")
    }

    pub(crate) fn target(&self) -> Result<Target> {
        Ok(Target::new(self.foresight()?.clone(), self.setting.gate))
    }

    /// Another module, as a step of this one.
    pub(crate) async fn forward(&self, spec: &Spec, given: Map) -> Result<Reply> {
        Box::pin(spec.attempt(given, self.setting)).await
    }

    pub(crate) fn warn(&self, message: impl Into<String>) {
        let message = if self.setting.is_secret {
            "a warning is hidden by no_log".into()
        } else {
            message.into()
        };
        self.setting.run.emit(Kind::Warning { host: Some(self.vars().name().into()), message });
    }

    pub(crate) fn waiting_for(&self, reason: &str) {
        let reason = if self.setting.is_secret { "something that no_log hides" } else { reason };
        self.setting
            .run
            .emit(Kind::Waiting { host: self.vars().name().into(), reason: reason.into() });
    }

    /// With the task's environment and nothing of ours.
    pub(crate) fn bare_script(&self, body: &'static str) -> Script {
        let script = Script::bare(body).env(&self.setting.environment);
        self.setting.folder.iter().fold(script, |script, folder| script.in_folder(folder))
    }

    pub(crate) fn script(&self, body: &'static str) -> Script {
        self.bare_script(body).using(include_str!("prelude.sh"))
    }

    /// `script`, which may call `work_folder`.
    pub(crate) fn with_work_folder(script: Script) -> Script {
        script.using(include_str!("work_folder.sh"))
    }

    /// A module takes as long as it takes; a task's `timeout` is the limit.
    pub(crate) fn command<'c>(script: Script, care: Care) -> Command<'c> {
        Command::from(script).deadline(Duration::MAX).care(care)
    }

    /// Runs a quick script that changes nothing.
    pub(crate) async fn probe(&self, script: Script) -> Result<Fields> {
        self.target()?.read(Self::command(script, Care::Brief)).await
    }

    /// Like [`Self::probe`], for a script that may be slow or needs a temporary folder.
    pub(crate) async fn examine(&self, script: Script) -> Result<Fields> {
        self.target()?.read(Self::command(script, Care::Foreign)).await
    }

    /// Runs a script that changes the host. In check mode it is withheld, and has no fields.
    pub(crate) async fn apply(&self, script: Script) -> Result<Fields> {
        self.apply_command(Self::command(script, Care::Watched)).await
    }

    pub(crate) async fn apply_command(&self, command: Command<'_>) -> Result<Fields> {
        match self.setting.gate.pass() {
            Some(permit) => {
                Ok(Fields::parse(&self.target()?.run(permit, command).await?.success()?.stdout))
            }
            None => Ok(Fields::default()),
        }
    }

    /// Gives `work` a private folder on the host, which is gone afterwards. Making it is no change.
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
        const MAKE: &str = r#"field path; if [ -n "$1" ]; then mktemp -d "$1/muster-XXXXXX"; else work_folder; fi"#;
        let folder = self
            .probe(Self::with_work_folder(self.script(MAKE)).args([parent]))
            .await?
            .filled("path")
            .context("the host made no temporary folder")?;
        let outcome = work(&folder).await;
        let removed = self.probe(self.script(r#"rm -rf "$1""#).args([&folder])).await;
        outcome.and_then(|value| removed.map(|_| value))
    }

    /// Expands `$NAME` and a leading `~` as the host has them.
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
        let is_name = user.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        let script = self
            .bare_script(include_str!("expand.sh"))
            .args([if is_name { user } else { "" }.to_owned()].into_iter().chain(names.take()));
        let found = self.probe(script).await?;
        let rest = expand_with(rest, |name| {
            found.bytes(&format!("variable {name}")).map(muster_inventory::text_from)
        });
        Ok(match text.starts_with('~') {
            true if !is_name => text.to_owned(),
            true if !rest.is_empty() => {
                format!("{}{rest}", found.text("home").trim_end_matches('/'))
            }
            true => found.text("home"),
            false => rest,
        })
    }

    /// Expanded, and such that no program takes it for an option.
    pub(crate) async fn host_path(&self, path: &str) -> Result<String> {
        let path = self.expand(path).await?;
        Ok(if path.starts_with('-') { format!("./{path}") } else { path })
    }
}
