//! One connection to a host, and the long-lived shell on it.

mod become_options;
mod escalation;
mod frame;
mod greeting;
mod limit;
pub(crate) mod local;
mod login_watch;
mod paramiko_options;
mod pool;
pub(crate) mod process;
mod session;
mod settings;
mod sources;
mod ssh_options;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use muster_tasks::{Command, Gate, Output, Script, Shell, Supervision, Unreachable};
use muster_values::lock;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};

use crate::debug_log::LoggedCommand;
use crate::ssh;
use escalation::{Terminal, WantsTerminal};
pub(crate) use limit::ConnectionLimit;
pub use limit::KeptOpen;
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
    /// Empty while a command runs, so that dropping an unfinished command also drops its shell.
    idle_shell: Mutex<Option<Session>>,
    /// The terminal that become needs. It is set once sudo or doas has asked for one.
    terminal: std::sync::Mutex<Terminal>,
    /// Set only in a playbook's run, whose tasks each expect a new shell.
    login_watch: Option<LoginWatch>,
    /// The line that acknowledges the last reply may not have reached the shell yet.
    is_acknowledgement_pending: AtomicBool,
    /// Set only in a cluster command: the limit that counts this connection, and its entry there.
    limit: Option<(Arc<ConnectionLimit>, Weak<Self>)>,
    /// Each [`KeptOpen`] holds a clone.
    kept_open: Arc<()>,
}

/// The connection is in use, or is being kept open.
struct Busy;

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
            limit: None,
            kept_open: Arc::default(),
        }
    }

    pub(crate) fn within_limit(
        settings: ConnectionSettings,
        gate: Gate,
        limit: Arc<ConnectionLimit>,
    ) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            limit: Some((limit, this.clone())),
            ..Self::new(settings, gate)
        })
    }

    /// For a tunnel, and for a lock or claim that ends with the shell that took it.
    pub fn keep_open(&self) -> KeptOpen {
        KeptOpen { _count: self.kept_open.clone() }
    }

    /// Ends the shell, and returns the login, if there is one, for the caller to disconnect.
    fn release_if_idle(&self) -> Result<Option<Arc<ssh::Client>>, Busy> {
        let mut shell = self.idle_shell.try_lock().map_err(|_| Busy)?;
        let mut client = self.client.try_lock().map_err(|_| Busy)?;
        let is_starting_shell = client.as_ref().is_some_and(|client| Arc::strong_count(client) > 1);
        if is_starting_shell || Arc::strong_count(&self.kept_open) > 1 {
            return Err(Busy);
        }
        shell.take();
        Ok(client.take())
    }

    /// The name or address that is dialled; `None` for the controller itself.
    pub fn address(&self) -> Option<&str> {
        self.settings.address()
    }

    pub fn settings(&self) -> &ConnectionSettings {
        &self.settings
    }

    pub(crate) async fn open(
        &self,
        time_limit: Duration,
        waiting_for: &dyn Fn(&str),
    ) -> Result<()> {
        // A refused key is retried slowly, because sshd and tools that watch its log penalize an
        // address for many refused logins.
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
                    // While it boots, a machine may accept a login and then close the session.
                    Err(error) => error.downcast::<Unreachable>()?.0,
                },
                Err(ssh::Failure::Transient(reason)) => reason,
                Err(ssh::Failure::KeyRefused(reason)) if key_tries.next().is_some() => {
                    pause = KEY_PAUSE;
                    reason
                }
                Err(failure) => return Err(Unreachable::from(failure).into()),
            };
            if started.elapsed() >= time_limit {
                return Err(Unreachable(reason).into());
            }
            if reason != last_reason {
                waiting_for(&format!("SSH, for up to {} s: {reason}", time_limit.as_secs()));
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
        // The lock is held to the end, so that no other thread starts a shell on this login.
        let mut shell = self.idle_shell.lock().await;
        shell.take();
        if let Some((limit, this)) = &self.limit {
            limit.forget(this);
        }
        if let Some(client) = self.client.lock().await.take() {
            client.disconnect().await;
        }
    }

    /// Whether [`Self::tunnel`] itself fails where nothing listens. Otherwise only the first read
    /// fails.
    pub fn reports_tunnel_failure(&self) -> bool {
        self.settings.ssh.as_ref().is_none_or(|ssh| !ssh.uses_openssh)
    }

    /// A TCP connection made from the host.
    pub async fn tunnel(&self, address: &str, port: u16) -> Result<Box<dyn Duplex>> {
        match self.client_with_retries().await? {
            Some(client) => client.tunnel(address, port).await,
            None => Ok(Box::new(TcpStream::connect((address, port)).await?)),
        }
    }

    /// Sends quick, read-only scripts all at once, and returns their outputs in order.
    pub async fn query_each(&self, scripts: &[Script]) -> Result<Vec<Output>> {
        let logged: Vec<_> =
            scripts.iter().filter_map(|script| self.log(script, Supervision::Brief)).collect();
        let outcome = match self.query_each_once(scripts).await {
            Err(error) if error.is::<Outdated>() => self.query_each_once(scripts).await,
            outcome => outcome,
        };
        match &outcome {
            Ok(outputs) => {
                logged.into_iter().zip(outputs).for_each(|(logged, output)| logged.end(Ok(output)))
            }
            Err(error) => logged.into_iter().for_each(|logged| logged.end(Err(error))),
        }
        outcome
    }

    fn log(&self, script: &Script, supervision: Supervision) -> Option<LoggedCommand<'_>> {
        LoggedCommand::start(&self.settings.name, script, supervision)
    }

    async fn query_each_once(&self, scripts: &[Script]) -> Result<Vec<Output>> {
        self.with_shell(async |shell| shell.query_each(scripts).await).await
    }

    async fn run_once(&self, command: &Command<'_>) -> Result<Output> {
        self.with_shell(async move |shell| {
            with_deadline(command.deadline, shell.run(command)).await
        })
        .await
    }

    /// After an error the shell is dropped, so the next call starts another.
    async fn with_shell<T>(&self, work: impl AsyncFnOnce(&mut Session) -> Result<T>) -> Result<T> {
        let mut idle = self.idle_shell.lock().await;
        let mut must_check_login =
            self.login_watch.as_ref().is_some_and(LoginWatch::take_pending_check);
        let mut shell = match idle.take().filter(Session::is_alive) {
            Some(shell) => shell,
            None => {
                must_check_login = self.login_watch.is_some();
                // Only a new login gives the login user new groups.
                if must_check_login
                    && !self.settings.keeps_login
                    && self.settings.escalation.is_none()
                {
                    self.client.lock().await.take();
                }
                self.start_shell().await?
            }
        };
        if must_check_login {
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

    /// Makes sure that the host has received the last acknowledgement. A logout can overtake it.
    /// The host would then treat the command as abandoned, and kill what the command left running
    /// in the background.
    async fn await_acknowledgement(&self) {
        const MAX_WAIT: Duration = Duration::from_secs(5);
        if self.is_acknowledgement_pending.swap(false, Ordering::Relaxed) {
            timeout(MAX_WAIT, self.query_each(&[Script::bare(":")])).await.ok();
        }
    }

    /// Ends the shell and keeps the login.
    async fn end_shell(&self) {
        const MAX_WAIT: Duration = Duration::from_secs(5);
        if let Some(shell) = self.idle_shell.lock().await.take() {
            timeout(MAX_WAIT, shell.end()).await.ok();
        }
    }

    /// Connects, and pauses between tries as Ansible does for `retries`: 0, 1, 3, 7, 15 and then 30
    /// seconds.
    async fn client_with_retries(&self) -> Result<Option<Arc<ssh::Client>>, Unreachable> {
        let mut retries = 0..self.settings.retries;
        loop {
            match (self.client().await, retries.next()) {
                (Ok(client), _) => return Ok(client),
                (Err(failure @ ssh::Failure::Permanent(_)), _) | (Err(failure), None) => {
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
        if let Some((limit, this)) = &self.limit {
            limit.admit(this).await;
        }
        let Some(options) = &self.settings.ssh else {
            return Ok(None);
        };
        let mut client = self.client.lock().await;
        if client.as_ref().is_none_or(|client| client.is_closed()) {
            let name = &self.settings.name;
            tracing::debug!("{name}: log in to {} as {}", options.host, options.user);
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
                let become_with =
                    self.settings.escalation.as_ref().map(|escalation| (escalation, terminal));
                match Session::start(process, become_with).await {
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
        let timed_out = || Unreachable(format!("the host gave no shell in {} s", limit.as_secs()));
        ssh::timeout_unless_prompting(limit, start).await.ok_or_else(timed_out)?
    }
}

#[async_trait]
impl Shell for Connection {
    async fn run(&self, command: Command<'_>) -> Result<Output> {
        let logged = self.log(&command.script, command.supervision);
        let outcome = match self.run_once(&command).await {
            Err(error) if error.is::<Outdated>() => self.run_once(&command).await,
            outcome => outcome,
        };
        if let Some(logged) = logged {
            logged.end(outcome.as_ref());
        }
        let is_watched = command.supervision != Supervision::Brief;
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
        let _shell_lock = self.idle_shell.lock().await;
        let shell = self.start_shell().await?;
        let logged = self.log(&command.script, command.supervision);
        let outcome = with_deadline(command.deadline, shell.stream(&command, input)).await;
        if let Some(logged) = logged {
            logged.end(outcome.as_ref());
        }
        self.note_change();
        outcome
    }
}

async fn with_deadline(
    deadline: Duration,
    work: impl Future<Output = Result<Output>>,
) -> Result<Output> {
    let timed_out = || anyhow!("stopped after {} s, when it had not finished", deadline.as_secs());
    timeout(deadline, work).await.map_err(|_| timed_out())?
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
