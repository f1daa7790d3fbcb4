//! The interface between what is done to a host and how the host is reached.

use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;
use tokio::io::AsyncRead;

use crate::Script;

/// Runs scripts on one host as one user.
#[async_trait]
pub trait Shell: Send + Sync {
    /// # Errors
    /// [`Unreachable`] if the connection fails; another error if the shell cannot be started or
    /// the command outlives its deadline. A script that exits non-zero is an `Ok`.
    async fn run(&self, command: Command<'_>) -> Result<Output>;

    /// Like `run`, with `input` of any size as the script's standard input.
    async fn stream(
        &self,
        command: Command<'_>,
        input: &mut (dyn AsyncRead + Send + Unpin),
    ) -> Result<Output>;
}

/// The host could not be reached, or the connection to it was lost.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unreachable(pub String);

pub type LineWatcher<'a> = &'a (dyn Fn(&str) + Send + Sync);

pub struct Command<'a> {
    pub script: Script,
    pub stdin: Vec<u8>,
    pub deadline: Duration,
    /// Called with each line of standard output as it arrives.
    pub watcher: Option<LineWatcher<'a>>,
    pub error_watcher: Option<LineWatcher<'a>>,
    pub supervision: Supervision,
}

/// How the remote shell supervises a script. Each level costs more processes than the one before.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Supervision {
    /// The script is not supervised. It is quick, and may as well finish if nobody waits for it.
    Brief,
    /// The script is killed if the controller gives up or goes away.
    Watched,
    /// Like `Watched`, for a script that runs third-party programs, which may leave a daemon that
    /// still writes.
    Foreign,
}

impl<'a> Command<'a> {
    pub fn stdin(mut self, stdin: impl Into<Vec<u8>>) -> Self {
        self.stdin = stdin.into();
        self
    }

    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.deadline = deadline;
        self
    }

    pub fn supervision(mut self, supervision: Supervision) -> Self {
        self.supervision = supervision;
        self
    }

    pub fn watch(mut self, watcher: LineWatcher<'a>) -> Self {
        self.watcher = Some(watcher);
        self
    }
}

impl From<Script> for Command<'_> {
    fn from(script: Script) -> Self {
        Self {
            script,
            stdin: Vec::new(),
            deadline: Duration::from_secs(120),
            watcher: None,
            error_watcher: None,
            supervision: Supervision::Watched,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Output {
    pub code: u8,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Output {
    /// # Errors
    /// The last lines of standard error, if the script exited non-zero.
    pub fn success(self) -> Result<Self> {
        if self.code == 0 {
            return Ok(self);
        }
        let stderr = String::from_utf8_lossy(&self.stderr);
        match last_lines(&stderr, 12) {
            message if message.is_empty() => bail!("a command exited with status {}", self.code),
            message => bail!("{message}"),
        }
    }
}

/// The last `count` lines of `text` that are not blank.
pub fn last_lines(text: &str, count: usize) -> String {
    let mut lines: Vec<_> =
        text.lines().rev().filter(|line| !line.trim().is_empty()).take(count).collect();
    lines.reverse();
    lines.join("\n")
}
