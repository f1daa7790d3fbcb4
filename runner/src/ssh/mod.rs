//! The SSH client: muster's own, or the system's.

mod algorithms;
mod auth;
mod channels;
mod config;
mod dial;
#[cfg(fuzzing)]
pub mod fuzzing;
mod handshake_limit;
mod host_key;
mod jumps;
mod keys;
mod known_hosts;
mod login;
mod openssh;
mod options;
mod probe;
mod questions;
mod raw_options;
mod route;
mod tokens;

use std::sync::{Arc, Mutex};

use anyhow::Result;
use muster_tasks::{Gate, Unreachable, last_lines};
use muster_values::lock;

use self::login::Login;
use self::openssh::OpenSsh;
pub use self::openssh::answer_for_ssh;
pub use self::options::Options;
pub use self::probe::{SshProbe, probe};
pub use self::questions::{ASK, timeout_unless_prompting};
pub use self::raw_options::RawOptions;
pub use self::route::Route;
use crate::Duplex;
use crate::connection::process::Process;

/// The whole message of a tunnel that sshd's settings forbid. It is text because HTTP clients keep
/// no more of a cause than that.
pub const FORWARDING_FORBIDDEN: &str = "sshd forbids forwarding";

/// Why there is no connection.
#[derive(Clone, Debug)]
pub enum Failure {
    /// The server closed the connection before the login, as sshd does when it has too many
    /// clients.
    HungUp(String),
    /// Trying again may help, as with a machine that is still booting.
    Transient(String),
    /// No key was accepted and no password sent. cloud-init may have yet to install the key.
    KeyRefused(String),
    /// Trying again would not help, or might lock the account.
    Permanent(String),
}

impl Failure {
    /// Classifies a failure by what `ssh` printed before it exited.
    fn from_ssh_stderr(stderr: &str) -> Self {
        let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| stderr.contains(phrase));
        let permanent_errors = [
            "Permission denied",
            "verification failed",
            "Too many auth",
            "Bad ",
            "Unable to negotiate",
            "Unsupported",
            "No such file",
        ];
        let failure = if mentions(&permanent_errors) {
            Self::Permanent
        } else if mentions(&["exchange_identification"]) && !mentions(&["open failed"]) {
            Self::HungUp
        } else {
            Self::Transient
        };
        // A changed key's warning is long, and its fingerprint is in the middle.
        failure(last_lines(stderr, if mentions(&["HAS CHANGED"]) { 12 } else { 3 }))
    }

    fn with_prefix(mut self, context: &str) -> Self {
        let (Self::HungUp(reason)
        | Self::Transient(reason)
        | Self::KeyRefused(reason)
        | Self::Permanent(reason)) = &mut self;
        *reason = format!("{context}: {reason}");
        self
    }
}

impl From<Failure> for Unreachable {
    fn from(
        (Failure::HungUp(reason)
        | Failure::Transient(reason)
        | Failure::KeyRefused(reason)
        | Failure::Permanent(reason)): Failure,
    ) -> Self {
        Unreachable(reason)
    }
}

impl From<russh::Error> for Failure {
    fn from(error: russh::Error) -> Self {
        match error {
            russh::Error::NoCommonAlgo { .. } => {
                Self::Permanent(format!("{error}; ansible_connection: openssh may have one"))
            }
            other => Self::HungUp(format!("the SSH handshake broke off: {other}")),
        }
    }
}

pub enum Client {
    Builtin(Box<Logins>),
    System(OpenSsh),
}

pub struct Logins {
    first: Arc<Login>,
    /// Further logins, for the sessions that exceed sshd's `MaxSessions` on the first.
    more: Mutex<Vec<Arc<Login>>>,
    options: Options,
    gate: Gate,
}

impl Client {
    pub async fn connect(options: &Options, gate: Gate) -> Result<Self, Failure> {
        if options.uses_openssh {
            return OpenSsh::open(options, gate).await.map(Self::System);
        }
        let first = Arc::new(Login::open(options, gate).await?);
        Ok(Self::Builtin(Box::new(Logins {
            first,
            more: Mutex::default(),
            options: options.clone(),
            gate,
        })))
    }

    pub fn is_closed(&self) -> bool {
        match self {
            Self::Builtin(logins) => logins.first.is_closed(),
            Self::System(ssh) => ssh.is_closed(),
        }
    }

    pub async fn disconnect(&self) {
        if let Self::Builtin(logins) = self {
            futures::future::join_all(logins.all().iter().map(|login| login.disconnect())).await;
        }
    }

    pub async fn spawn(&self, command_line: &str) -> Result<Process> {
        match self {
            Self::Builtin(logins) => Ok(logins.spawn(command_line).await?),
            Self::System(ssh) => ssh.spawn(command_line),
        }
    }

    pub async fn tunnel(&self, address: &str, port: u16) -> Result<Box<dyn Duplex>> {
        match self {
            Self::Builtin(logins) => logins.first.tunnel(address, port).await,
            Self::System(ssh) => ssh.tunnel(address, port),
        }
    }
}

impl Logins {
    fn all(&self) -> Vec<Arc<Login>> {
        [self.first.clone()].into_iter().chain(lock(&self.more).iter().cloned()).collect()
    }

    async fn spawn(&self, command_line: &str) -> Result<Process, Unreachable> {
        for login in self.all() {
            if let Ok(process) = login.spawn(command_line).await {
                return Ok(process);
            }
        }
        let login = Arc::new(Login::open(&self.options, self.gate).await?);
        let process = login
            .spawn(command_line)
            .await
            .map_err(|error| Unreachable(format!("sshd gave no session: {error}")))?;
        lock(&self.more).push(login);
        Ok(process)
    }
}
