//! One connection to a host, and the long-lived shell on it.

mod become_options;
mod escalation;
mod frame;
mod greeting;
pub(crate) mod local;
mod login_watch;
mod paramiko_options;
mod pool;
pub(crate) mod process;
mod session;
mod settings;
mod sources;
mod ssh_options;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use muster_tasks::{Care, Command, Gate, Output, Script, Shell, Unreachable};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};

use crate::{lock, ssh};
use escalation::{Terminal, WantsTerminal};
use login_watch::LoginWatch;
pub use pool::Pool;
use session::{Outdated, Session};
pub(crate) use settings::local_user;
pub use settings::{ConnectionFlags, ConnectionSettings};

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

pub struct Connection {
    settings: ConnectionSettings,
    gate: Gate,
    /// Shared with the connections that become other users on the same login.
    client: Arc<Mutex<Option<Arc<ssh::Client>>>>,
    /// Empty while a command runs, so that a command given up on takes its shell with it.
    idle_shell: Mutex<Option<Session>>,
    /// Once sudo or doas has said so.
    terminal: std::sync::Mutex<Terminal>,
    /// Only in a playbook's run, whose tasks expect a new shell each.
    login_watch: Option<LoginWatch>,
    /// The line that acknowledges the last reply may not have reached the shell yet.
    is_acknowledgement_pending: AtomicBool,
}

impl Connection {
    pub(crate) fn new(settings: ConnectionSettings, gate: Gate) -> Self {
        Self {
            settings,
            gate,
            client: Arc::default(),
            idle_shell: Mutex::default(),
            terminal: std::sync::Mutex::default(),
            login_watch: None,
            is_acknowledgement_pending: AtomicBool::new(false),
        }
    }

    /// The name or address that is dialled; `None` for the controller itself.
    pub fn address(&self) -> Option<&str> {
        self.settings.address()
    }

    pub fn settings(&self) -> &ConnectionSettings {
        &self.settings
    }

    pub(crate) async fn open(&self, patience: Duration, waiting_for: &dyn Fn(&str)) -> Result<()> {
        // sshd, and tools that watch its log, hold many refused logins against an address.
        const KEY_PAUSE: Duration = Duration::from_secs(5);
        let mut key_tries = 0..4;
        let started = Instant::now();
        let mut last_reason = String::new();
        loop {
            let mut pause = Duration::from_secs(1);
            let reason = match self.client().await {
                Ok(_) if self.idle_shell.lock().await.as_ref().is_some_and(Session::is_alive) => {
                    return Ok(());
                }
                Ok(_) => match self.start_shell().await {
                    Ok(shell) => {
                        *self.idle_shell.lock().await = Some(shell);
                        return Ok(());
                    }
                    // While it boots, a machine may take a login and then turn it away.
                    Err(error) => error.downcast::<Unreachable>()?.0,
                },
                Err(ssh::Failure::Passing(reason)) => reason,
                Err(ssh::Failure::KeyRefused(reason)) if key_tries.next().is_some() => {
                    pause = KEY_PAUSE;
                    reason
                }
                Err(failure) => return Err(Unreachable::from(failure).into()),
            };
            if started.elapsed() >= patience {
                return Err(Unreachable(reason).into());
            }
            if reason != last_reason {
                waiting_for(&format!("SSH, for up to {} s: {reason}", patience.as_secs()));
                last_reason = reason;
            }
            self.close().await;
            sleep(pause).await;
        }
    }

    /// Whether the host is there, even if it would refuse the login.
    pub async fn probe(&self) -> ssh::SshProbe {
        match &self.settings.ssh {
            Some(options) => ssh::probe(options, self.gate).await,
            None => ssh::SshProbe::Answered,
        }
    }

    /// Frees the socket. A later command connects again.
    pub async fn close(&self) {
        self.idle_shell.lock().await.take();
        if let Some(client) = self.client.lock().await.take() {
            client.disconnect().await;
        }
    }

    /// Whether [`Self::tunnel`] fails where nothing listens, and not only the first read.
    pub fn tells_of_tunnels(&self) -> bool {
        self.settings.ssh.as_ref().is_none_or(|ssh| !ssh.uses_openssh)
    }

    /// A TCP connection made from the host.
    pub async fn tunnel(&self, address: &str, port: u16) -> Result<Box<dyn Duplex>> {
        match self.client_with_retries().await? {
            Some(client) => client.tunnel(address, port).await,
            None => Ok(Box::new(TcpStream::connect((address, port)).await?)),
        }
    }

    /// Sends quick scripts that change nothing all at once, and gives their outputs in order.
    pub async fn ask_each(&self, scripts: &[Script]) -> Result<Vec<Output>> {
        match self.ask_each_once(scripts).await {
            Err(error) if error.is::<Outdated>() => self.ask_each_once(scripts).await,
            outcome => outcome,
        }
    }

    async fn ask_each_once(&self, scripts: &[Script]) -> Result<Vec<Output>> {
        self.with_shell(async |shell| shell.ask_each(scripts).await).await
    }

    async fn run_once(&self, command: &Command<'_>) -> Result<Output> {
        self.with_shell(async move |shell| within(command.deadline, shell.run(command)).await).await
    }

    /// After an error the shell is dropped, so the next call starts another.
    async fn with_shell<T>(&self, work: impl AsyncFnOnce(&mut Session) -> Result<T>) -> Result<T> {
        let mut idle = self.idle_shell.lock().await;
        let mut is_check_due = self.login_watch.as_ref().is_some_and(LoginWatch::take_due);
        let mut shell = match idle.take().filter(Session::is_alive) {
            Some(shell) => shell,
            None => {
                is_check_due = self.login_watch.is_some();
                // Only a new login gives the login user new groups.
                if is_check_due && !self.settings.keeps_login && self.settings.escalation.is_none()
                {
                    self.client.lock().await.take();
                }
                self.start_shell().await?
            }
        };
        if is_check_due {
            shell.check_login_next();
        }
        let outcome = work(&mut shell).await?;
        *idle = Some(shell).filter(Session::is_alive);
        Ok(outcome)
    }

    fn note_change(&self) {
        if let Some(watch) = &self.login_watch {
            watch.note_change();
        }
    }

    /// Makes sure that the host has the last acknowledgement. A logout can overtake that, and the host would then take
    /// the command for abandoned, and end what it has left running in the background.
    async fn await_acknowledgement(&self) {
        const LONGEST_WAIT: Duration = Duration::from_secs(5);
        if self.is_acknowledgement_pending.swap(false, Ordering::Relaxed) {
            timeout(LONGEST_WAIT, self.ask_each(&[Script::bare(":")])).await.ok();
        }
    }

    /// Ends the shell and keeps the login.
    async fn end_shell(&self) {
        const LONGEST_WAIT: Duration = Duration::from_secs(5);
        if let Some(shell) = self.idle_shell.lock().await.take() {
            timeout(LONGEST_WAIT, shell.end()).await.ok();
        }
    }

    /// Pauses as Ansible does for `retries`: 0, 1, 3, 7, 15 and then 30 seconds.
    async fn client_with_retries(&self) -> Result<Option<Arc<ssh::Client>>, Unreachable> {
        let mut retries = 0..self.settings.retries;
        loop {
            match (self.client().await, retries.next()) {
                (Ok(client), _) => return Ok(client),
                (Err(failure @ ssh::Failure::Lasting(_)), _) | (Err(failure), None) => {
                    return Err(failure.into());
                }
                (Err(_), Some(retry)) => {
                    let seconds = (1_u64 << retry.min(5)) - 1;
                    sleep(Duration::from_secs(seconds.min(30))).await;
                }
            }
        }
    }

    async fn client(&self) -> Result<Option<Arc<ssh::Client>>, ssh::Failure> {
        let Some(options) = &self.settings.ssh else {
            return Ok(None);
        };
        let mut client = self.client.lock().await;
        if client.as_ref().is_none_or(|client| client.is_closed()) {
            *client = Some(Arc::new(ssh::Client::connect(options, self.gate).await?));
        }
        Ok(client.clone())
    }

    async fn start_shell(&self) -> Result<Session> {
        let client = self.client_with_retries().await?;
        let start = async {
            loop {
                let command_line = format!("exec {}", greeting::BOOTSTRAP);
                let process = match &client {
                    Some(client) => client.spawn(&command_line).await?,
                    None => local::spawn(&command_line)?,
                };
                let terminal = *lock(&self.terminal);
                let becoming =
                    self.settings.escalation.as_ref().map(|escalation| (escalation, terminal));
                match Session::start(process, becoming).await {
                    Ok(shell) => return anyhow::Ok(shell),
                    Err(error) => {
                        let wanted = error.downcast::<WantsTerminal>()?;
                        *lock(&self.terminal) = wanted.terminal;
                    }
                }
            }
        };
        // sudo alone can take many seconds on a host that cannot resolve its own name.
        let limit = self.settings.timeout.saturating_add(Duration::from_secs(30));
        let late = || Unreachable(format!("the host gave no shell in {} s", limit.as_secs()));
        ssh::within(limit, start).await.ok_or_else(late)?
    }
}

#[async_trait]
impl Shell for Connection {
    async fn run(&self, command: Command<'_>) -> Result<Output> {
        let outcome = match self.run_once(&command).await {
            Err(error) if error.is::<Outdated>() => self.run_once(&command).await,
            outcome => outcome,
        };
        let is_watched = command.care != Care::Brief;
        if is_watched {
            self.note_change();
        }
        self.is_acknowledgement_pending.store(is_watched && outcome.is_ok(), Ordering::Relaxed);
        outcome
    }

    async fn stream(
        &self,
        command: Command<'_>,
        input: &mut (dyn AsyncRead + Send + Unpin),
    ) -> Result<Output> {
        // Holding the shell's lock keeps a connection to two sessions.
        let _turn = self.idle_shell.lock().await;
        let outcome =
            within(command.deadline, self.start_shell().await?.stream(&command, input)).await;
        self.note_change();
        outcome
    }
}

async fn within(deadline: Duration, work: impl Future<Output = Result<Output>>) -> Result<Output> {
    let late = || anyhow!("stopped after {} s, when it had not finished", deadline.as_secs());
    timeout(deadline, work).await.map_err(|_| late())?
}

#[cfg(fuzzing)]
pub(crate) fn fuzz(bytes: &[u8]) {
    let Some((piece, wire)) = bytes.split_first() else { return };
    let mut frame = frame::Frame::new("ab", 3);
    for bytes in wire.chunks(usize::from(*piece) + 1) {
        frame.push(bytes);
        std::hint::black_box((frame.body(), frame.trailer(), frame.is_followed_by(b"ab!")));
    }
}
