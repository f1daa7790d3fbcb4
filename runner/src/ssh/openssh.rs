//! The system's `ssh` as the transport: one master logs in, and each shell or tunnel is a client of
//! that.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, stream};
use muster_tasks::Gate;
use secrecy::ExposeSecret;
use tempfile::TempDir;
use tokio::process::Command;
use tokio_util::bytes::Bytes;
use tokio_util::io::{ReaderStream, StreamReader};

use super::{FORWARDING_FORBIDDEN, Failure, Options, RawOptions, dial, handshake_limit};
use crate::Duplex;
use crate::connection::local;
use crate::connection::process::Process;

/// These two environment variables make muster act as `ssh`'s askpass program. The first names a
/// pipe and does not hold the password, since whatever `ssh` starts inherits its environment.
const PIPE_VARIABLE: &str = "MUSTER_ASKPASS_PIPE";
const LOGIN_VARIABLE: &str = "MUSTER_ASKPASS_LOGIN";
/// The limit is long because the operator may have to touch a hardware key, after doing so for
/// other logins.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(120);

pub struct OpenSsh {
    program: String,
    name: String,
    arguments: Vec<String>,
    /// Holds the master's socket. `None` if the user has a master of their own.
    folder: Option<TempDir>,
}

/// Returns the answer to `prompt` if this process was started as `ssh`'s askpass program. A jump
/// host's prompt gets an empty answer.
pub fn answer_for_ssh(prompt: &str) -> Option<String> {
    let pipe = std::env::var_os(PIPE_VARIABLE)?;
    let login = std::env::var(LOGIN_VARIABLE).ok()?;
    let is_for_login = prompt.starts_with(&format!("{login}'s password"))
        || prompt.starts_with(&format!("({login}) "));
    let mut password = Vec::new();
    if is_for_login {
        let pipe = File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open(pipe);
        // The writer keeps the pipe open, so this read ends in an error once the pipe is empty.
        pipe.and_then(|mut pipe| pipe.read_to_end(&mut password)).ok();
    }
    Some(String::from_utf8_lossy(&password).into_owned())
}

/// Writes the password into a named pipe, so that it is never on a disk. It can be read once, until
/// the returned file is dropped.
fn offer_password(password: &str, path: &Path) -> io::Result<File> {
    if !path.exists() {
        nix::unistd::mkfifo(path, nix::sys::stat::Mode::S_IRUSR | nix::sys::stat::Mode::S_IWUSR)?;
    }
    let mut pipe =
        File::options().read(true).write(true).custom_flags(nix::libc::O_NONBLOCK).open(path)?;
    pipe.write_all(password.as_bytes()).map(|()| pipe)
}

/// Refuses the jump host settings that `ssh` cannot handle safely.
fn check_hops(options: &Options) -> Result<()> {
    for hop in std::iter::successors(options.hop(), Options::hop) {
        ensure!(
            hop.pinned_keys.is_empty(),
            "ssh cannot check the muster_host_key of the jump host {}; put the key in known_hosts instead",
            hop.name
        );
        ensure!(
            options.password.is_none()
                || (&hop.user, &hop.principal) != (&options.user, &options.principal),
            "ssh would ask alike for the passwords of {} and of its jump host; give one a HostKeyAlias",
            options.name
        );
    }
    Ok(())
}

impl OpenSsh {
    pub async fn open(options: &Options, gate: Gate) -> Result<Self, Failure> {
        let user_master = Self {
            program: options.program().into(),
            name: options.name.clone(),
            arguments: options.arguments(),
            folder: None,
        };
        // The user's own master is not reused with pinned keys, because the host key that it
        // accepted is unknown.
        if options.pinned_keys.is_empty()
            && user_master
                .command(&["-Ocheck"])
                .stderr(Stdio::null())
                .status()
                .await
                .is_ok_and(|status| status.success())
        {
            return Ok(user_master);
        }
        let master = Self::prepare(options, gate)
            .map_err(|error| Failure::Permanent(format!("{error:#}")))?;
        handshake_limit::connect_with_retries(options, || master.log_in(options)).await?;
        Ok(master)
    }

    fn prepare(options: &Options, gate: Gate) -> Result<Self> {
        check_hops(options)?;
        // A socket's path must be short.
        let folder = tempfile::Builder::new()
            .prefix("muster-ssh")
            .tempdir_in("/tmp")
            .or_else(|_| tempfile::tempdir())
            .context("there is no place for ssh's socket")?;
        let mut first = RawOptions::default();
        let mut last = RawOptions::default();
        let known = folder.path().join("known_hosts");
        let pinned = Vec::from_iter(options.pinned_keys.iter().map(|key| format!("* {key}\n")));
        std::fs::write(&known, pinned.concat())?;
        first.set("ControlPath", &folder.path().join("socket").to_string_lossy());
        // ssh records a new key in the first file, which in check mode must not be the user's.
        if !pinned.is_empty() || gate.pass().is_none() {
            let files = [&known]
                .into_iter()
                .chain(options.user_known_hosts.iter().filter(|_| pinned.is_empty()));
            first.add(
                "UserKnownHostsFile",
                &files.map(|file| format!("\"{}\"", file.display())).collect::<Vec<_>>().join(" "),
            );
            first.set("UpdateHostKeys", "no");
        }
        if !pinned.is_empty() {
            first.set("GlobalKnownHostsFile", "/dev/null");
            first.set("StrictHostKeyChecking", "yes");
        }
        last.set("ConnectTimeout", &options.connect_timeout.as_secs().to_string());
        last.set("ServerAliveInterval", &options.keepalive_interval.as_secs().to_string());
        Ok(Self {
            program: options.program().into(),
            name: options.name.clone(),
            arguments: [first.arguments(), options.arguments(), last.arguments()].concat(),
            folder: Some(folder),
        })
    }

    /// Builds an `ssh` command. The arguments in `first` override the host's own options.
    fn command(&self, first: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command
            .args(first)
            .args(["-T", "-oRemoteCommand=none"])
            .args(&self.arguments)
            .arg("--")
            .arg(&self.name)
            .stdin(Stdio::null());
        command
    }

    async fn log_in(&self, options: &Options) -> Result<(), Failure> {
        // If muster is killed, the master ends by itself once it is idle.
        let mut words = vec![
            "-fN",
            "-oControlMaster=yes",
            "-oControlPersist=60",
            "-oNumberOfPasswordPrompts=1",
        ];
        if options.password.is_none() && !io::IsTerminal::is_terminal(&io::stdin()) {
            words.push("-oBatchMode=yes");
        }
        let mut command = self.command(&words);
        let run = async {
            let mut _offered = None;
            if let Some((password, folder)) = options.password.as_ref().zip(self.folder.as_ref()) {
                let pipe = folder.path().join("password");
                _offered = Some(offer_password(password.expose_secret(), &pipe)?);
                command
                    .env("SSH_ASKPASS", std::env::current_exe()?)
                    .env("SSH_ASKPASS_REQUIRE", "force");
                command
                    .env(PIPE_VARIABLE, pipe)
                    .env(LOGIN_VARIABLE, format!("{}@{}", options.user, options.principal));
            }
            // Errors go to a file, because the master or its proxy would hold a pipe open.
            let mut errors = tempfile::tempfile()?;
            let mut output = Vec::new();
            let status = command
                .stdout(Stdio::null())
                .stderr(errors.try_clone()?)
                .kill_on_drop(true)
                .status()
                .await?;
            errors.rewind()?;
            errors
                .take(1 << 20)
                .read_to_end(&mut output)
                .map(|_| (status, String::from_utf8_lossy(&output).into_owned()))
        };
        match tokio::time::timeout(LOGIN_TIMEOUT + options.connect_timeout, run).await {
            Ok(Ok((status, _))) if status.success() => Ok(()),
            Ok(Ok((_, output))) => Err(Failure::from_ssh_stderr(&output)
                .with_prefix(&format!("ssh did not reach {}", options.host_and_port()))),
            Ok(Err(error)) => Err(Failure::Permanent(format!(
                "{} needs OpenSSH's {}, which did not run: {error}",
                options.name, self.program
            ))),
            Err(_) => Err(Failure::Permanent(format!(
                "ssh did not finish the login to {}",
                options.host_and_port()
            ))),
        }
    }

    fn socket(&self) -> Option<PathBuf> {
        self.folder.as_ref().map(|folder| folder.path().join("socket"))
    }

    pub fn is_closed(&self) -> bool {
        self.socket().is_some_and(|socket| !socket.exists())
    }

    /// Builds an `ssh` command that uses the master. If the master can give no more sessions, the
    /// command logs in by itself.
    fn client(&self, first: &[&str]) -> Command {
        let client_flags: &[&str] = &[
            "-oControlMaster=no",
            "-oBatchMode=yes",
            "-oClearAllForwardings=yes",
            "-oLogLevel=ERROR",
        ];
        self.command(&[first, client_flags].concat())
    }

    pub fn spawn(&self, command_line: &str) -> Result<Process> {
        local::start(self.client(&[]).arg(command_line))
    }

    /// `ssh` does not say when a tunnel is open, so a refusal comes with the first read.
    pub fn tunnel(&self, address: &str, port: u16) -> Result<Box<dyn Duplex>> {
        let mut command = self.client(&[&format!("-W[{address}]:{port}")]);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0)
            .kill_on_drop(true)
            .spawn()?;
        let ((stdin, stdout), stderr) = child
            .stdin
            .take()
            .zip(child.stdout.take())
            .zip(child.stderr.take())
            .context("ssh has no pipes")?;
        let end = async move {
            let output = dial::read_stderr_start(stderr).await;
            drop(child);
            if output.contains("forwarding") {
                Err(io::Error::other(FORWARDING_FORBIDDEN))
            } else {
                Ok(Bytes::new())
            }
        };
        Ok(Box::new(tokio::io::join(
            StreamReader::new(ReaderStream::new(stdout).chain(stream::once(end)).boxed()),
            stdin,
        )))
    }
}

impl Drop for OpenSsh {
    fn drop(&mut self) {
        if self.folder.is_some() && !self.is_closed() {
            // The stopped master exits when its last session ends.
            self.command(&["-Ostop"]).as_std_mut().stderr(Stdio::null()).status().ok();
        }
    }
}
