//! The SSH client: muster's own, or the system's.

mod algorithms;
mod asked;
mod auth;
mod config;
mod dial;
#[cfg(fuzzing)]
pub mod fuzzing;
mod host_key;
mod jumps;
mod keys;
mod known_hosts;
mod login;
mod openssh;
mod options;
mod pace;
mod probe;
mod questions;
mod route;
mod tokens;

use std::sync::{Arc, Mutex};

use anyhow::Result;
use muster_tasks::{Gate, Unreachable, last_lines};

pub use self::asked::Asked;
use self::login::Login;
use self::openssh::OpenSsh;
pub use self::openssh::answer_for_ssh;
pub use self::options::Options;
pub use self::probe::{SshProbe, probe};
pub use self::questions::{ASK, within};
pub use self::route::Route;
use crate::connection::process::Process;
use crate::{Duplex, lock};

/// The whole message of a tunnel that sshd's settings forbid. It is text because HTTP clients keep
/// no more of a cause than that.
pub const FORWARDING_FORBIDDEN: &str = "sshd forbids forwarding";

/// Why there is no connection.
#[derive(Clone, Debug)]
pub enum Failure {
    /// Before the login, as sshd does to one caller too many.
    HungUp(String),
    /// A machine that is still booting looks like this.
    Passing(String),
    /// No key was accepted and no password sent. cloud-init may have yet to install the key.
    KeyRefused(String),
    /// Trying again would not help, or might lock the account.
    Lasting(String),
}

impl Failure {
    /// From what an `ssh` printed as it gave up.
    fn of_ssh(said: &str) -> Self {
        let says = |words: &[&str]| words.iter().any(|words| said.contains(words));
        let lasting = [
            "Permission denied",
            "verification failed",
            "Too many auth",
            "Bad ",
            "Unable to negotiate",
            "Unsupported",
            "No such file",
        ];
        let failure = match () {
            () if says(&lasting) => Self::Lasting,
            () if says(&["exchange_identification"]) && !says(&["open failed"]) => Self::HungUp,
            () => Self::Passing,
        };
        // A changed key's warning is long, and its fingerprint is in the middle.
        failure(last_lines(said, if says(&["HAS CHANGED"]) { 12 } else { 3 }))
    }

    fn at(mut self, place: &str) -> Self {
        let (Self::HungUp(reason)
        | Self::Passing(reason)
        | Self::KeyRefused(reason)
        | Self::Lasting(reason)) = &mut self;
        *reason = format!("{place}: {reason}");
        self
    }
}

impl From<Failure> for Unreachable {
    fn from(
        (Failure::HungUp(reason)
        | Failure::Passing(reason)
        | Failure::KeyRefused(reason)
        | Failure::Lasting(reason)): Failure,
    ) -> Self {
        Unreachable(reason)
    }
}

impl From<russh::Error> for Failure {
    fn from(error: russh::Error) -> Self {
        match error {
            russh::Error::NoCommonAlgo { .. } => {
                Self::Lasting(format!("{error}; ansible_connection: openssh may have one"))
            }
            other => Self::HungUp(format!("the SSH handshake broke off: {other}")),
        }
    }
}

pub enum Client {
    Own(Box<Logins>),
    System(OpenSsh),
}

pub struct Logins {
    first: Arc<Login>,
    /// For the sessions that sshd's `MaxSessions` has no room for on the first.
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
        Ok(Self::Own(Box::new(Logins {
            first,
            more: Mutex::default(),
            options: options.clone(),
            gate,
        })))
    }

    pub fn is_closed(&self) -> bool {
        match self {
            Self::Own(logins) => logins.first.is_closed(),
            Self::System(ssh) => ssh.is_closed(),
        }
    }

    pub async fn disconnect(&self) {
        if let Self::Own(logins) = self {
            futures::future::join_all(logins.all().iter().map(|login| login.disconnect())).await;
        }
    }

    pub async fn spawn(&self, command_line: &str) -> Result<Process> {
        match self {
            Self::Own(logins) => Ok(logins.spawn(command_line).await?),
            Self::System(ssh) => ssh.spawn(command_line),
        }
    }

    pub async fn tunnel(&self, address: &str, port: u16) -> Result<Box<dyn Duplex>> {
        match self {
            Self::Own(logins) => logins.first.tunnel(address, port).await,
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
