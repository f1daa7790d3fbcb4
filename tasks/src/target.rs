//! A host's shell behind the gate.

use std::sync::Arc;

use anyhow::Result;
use tokio::io::AsyncRead;

use crate::{Changes, Command, Fields, Gate, Module, Output, Permit, Shell};

/// The only holder of a [`Shell`]: work on a host is either a read or shows a [`Permit`].
#[derive(Clone)]
pub struct Target {
    shell: Arc<dyn Shell>,
    gate: Gate,
}

impl Target {
    pub fn new(shell: Arc<dyn Shell>, gate: Gate) -> Self {
        Self { shell, gate }
    }

    /// Runs a script that changes nothing. A non-zero exit is an error.
    pub async fn read(&self, command: impl Into<Command<'_>>) -> Result<Fields> {
        fields(self.shell.run(command.into()).await?)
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

    /// What [`Self::converge`] would change.
    pub async fn differences(&self, module: &dyn Module) -> Result<Changes> {
        Self::new(self.shell.clone(), Gate::Closed).converge(module).await
    }

    /// Brings the host to the state that `module` describes, unless the gate is closed.
    pub async fn converge(&self, module: &dyn Module) -> Result<Changes> {
        let found = self.read(module.probe()).await?;
        let Some(plan) = module.plan(&found)? else {
            return Ok(Changes::default());
        };
        if let Some(permit) = self.gate.pass() {
            self.write(permit, plan.apply).await?;
        }
        Ok(plan.changes)
    }
}

fn fields(output: Output) -> Result<Fields> {
    Ok(Fields::parse(&output.success()?.stdout))
}
