//! A host's shell behind the gate.

use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::io::AsyncRead;

use crate::{Changes, Command, Fields, Gate, Module, Output, Permit, Script, Shell};

/// The only holder of a [`Shell`], so that work on a host either is a read or needs a [`Permit`].
#[derive(Clone)]
pub struct Target {
    shell: Arc<dyn Shell>,
    gate: Gate,
    on_wait: Option<WaitListener>,
}

type WaitListener = Arc<dyn Fn(&str) + Send + Sync>;

impl Target {
    pub fn new(shell: Arc<dyn Shell>, gate: Gate) -> Self {
        Self { shell, gate, on_wait: None }
    }

    /// Has `on_wait` called with the rest of each line `waiting for ...` that a module prints while
    /// it applies a change.
    pub fn reporting_waits(self, on_wait: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { on_wait: Some(Arc::new(on_wait)), ..self }
    }

    /// Runs a script that changes nothing. A non-zero exit is an error.
    pub async fn read(&self, command: impl Into<Command<'_>>) -> Result<Fields> {
        fields(self.shell.run(command.into()).await?)
    }

    /// Like [`Self::read`], for output that may hold any bytes and so cannot be a field.
    pub async fn read_bytes(&self, script: Script) -> Result<Vec<u8>> {
        Ok(self.shell.run(script.into()).await?.success()?.stdout)
    }

    /// Reads the chunk of a file that has that number, counting from 0. Only the last is shorter
    /// than `size`.
    pub async fn read_chunk(&self, path: &str, size: u64, number: u64) -> Result<Vec<u8>> {
        let script = Script::new(r#"dd if="$1" bs="$2" skip="$3" count=1"#);
        let script = script.args([path, &size.to_string(), &number.to_string()]);
        self.read_bytes(script).await.with_context(|| format!("cannot read {path}"))
    }

    /// Runs a script that changes nothing, and leaves its exit code to the caller.
    pub async fn query(&self, command: Command<'_>) -> Result<Output> {
        self.shell.run(command).await
    }

    /// Runs a script that changes the host, and leaves its exit code to the caller.
    pub async fn run(&self, _: Permit, command: Command<'_>) -> Result<Output> {
        /// A larger input is quicker on a channel of its own.
        const MAX_INLINE_BYTES: usize = 32 << 10;
        if command.stdin.len() <= MAX_INLINE_BYTES {
            return self.shell.run(command).await;
        }
        let mut command = command;
        let input = std::mem::take(&mut command.stdin);
        self.shell.stream(command, &mut input.as_slice()).await
    }

    /// Like [`Self::run`], with an input too large to hold in memory.
    pub async fn run_from(
        &self,
        _: Permit,
        command: Command<'_>,
        input: &mut (dyn AsyncRead + Send + Unpin),
    ) -> Result<Output> {
        self.shell.stream(command, input).await
    }

    /// Runs a script that changes the host. A non-zero exit is an error.
    pub async fn write(&self, _: Permit, command: impl Into<Command<'_>>) -> Result<Fields> {
        fields(self.shell.run(command.into()).await?)
    }

    /// Like [`Self::write`], with an input too large to hold in memory.
    pub async fn write_from(
        &self,
        _: Permit,
        command: impl Into<Command<'_>>,
        input: &mut (dyn AsyncRead + Send + Unpin),
    ) -> Result<Fields> {
        fields(self.shell.stream(command.into(), input).await?)
    }

    /// Runs several scripts that change nothing, in one round trip.
    pub async fn read_each(&self, scripts: Vec<Script>) -> Result<Vec<Fields>> {
        if scripts.len() > 1 {
            let marked = |script: &Script| [Script::new("field next-script"), script.clone()];
            let all = Script::sequence(scripts.iter().flat_map(marked));
            let output = self.shell.run(all.into()).await?;
            let parts = Fields::parse(&output.stdout).split("next-script");
            if output.code == 0 && parts.len() == scripts.len() {
                return Ok(parts);
            }
        }
        // The scripts also run one by one after a failure, so that the error is not mixed with the
        // other scripts' output.
        let mut parts = Vec::new();
        for script in scripts {
            parts.push(self.read(script).await?);
        }
        Ok(parts)
    }

    /// What [`Self::converge_all`] would change.
    pub async fn differences(&self, modules: &[&dyn Module]) -> Result<Changes> {
        Self::new(self.shell.clone(), Gate::Closed).converge_all(modules).await
    }

    /// Brings the host to the state that `module` describes, unless the gate is closed.
    pub async fn converge(&self, module: &dyn Module) -> Result<Changes> {
        self.converge_all(&[module]).await
    }

    /// Applies `modules` in order. All probe first, so none may depend on what another changes.
    pub async fn converge_all(&self, modules: &[&dyn Module]) -> Result<Changes> {
        let found = self.read_each(modules.iter().map(|module| module.probe()).collect()).await?;
        let plans = modules.iter().zip(&found).map(|(module, found)| module.plan(found));
        let report_wait = |line: &str| {
            if let (Some(awaited), Some(on_wait)) =
                (line.strip_prefix("waiting for "), &self.on_wait)
            {
                on_wait(awaited);
            }
        };
        let mut changes = Changes::default();
        for plan in plans.collect::<Result<Vec<_>>>()?.into_iter().flatten() {
            if let Some(permit) = self.gate.pass() {
                self.write(permit, plan.apply.watch(&report_wait)).await?;
            }
            changes.append(plan.changes);
        }
        Ok(changes)
    }
}

fn fields(output: Output) -> Result<Fields> {
    Ok(Fields::parse(&output.success()?.stdout))
}
