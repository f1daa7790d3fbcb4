//! The system's `ssh` as the transport: one master logs in, and each shell or tunnel is a client of that.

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

use super::{Asked, FORWARDING_FORBIDDEN, Failure, Options, dial, pace};
use crate::Duplex;
use crate::connection::local;
use crate::connection::process::Process;

/// With these, muster is `ssh`'s program for passwords. This one names a pipe, since whatever `ssh` starts has its environment.
const PASSWORD: &str = "MUSTER_ASKPASS_PIPE";
const WHOSE: &str = "MUSTER_ASKPASS_LOGIN";
/// A person may have to touch a key, after others who had to.
const LONGEST_LOGIN: Duration = Duration::from_secs(120);

pub struct OpenSsh {
    program: String,
    name: String,
    arguments: Vec<String>,
    /// Holds the master's socket. `None` if the user has a master of their own.
    folder: Option<TempDir>,
}

/// If this process was started to answer `ssh`, the answer. A jump host's prompt gets none.
pub fn answer_for_ssh(prompt: &str) -> Option<String> {
    let pipe = std::env::var_os(PASSWORD)?;
    let whose = std::env::var(WHOSE).ok()?;
    let is_own = prompt.starts_with(&format!("{whose}'s password"))
        || prompt.starts_with(&format!("({whose}) "));
    let mut password = Vec::new();
    if is_own {
        let pipe = File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open(pipe);
        // The writer stays, so this ends in an error once the pipe is empty.
        pipe.and_then(|mut pipe| pipe.read_to_end(&mut password)).ok();
    }
    Some(String::from_utf8_lossy(&password).into_owned())
}

/// It can be read once, until what is returned is dropped, and is never on a disk.
fn offer_password(password: &str, path: &Path) -> io::Result<File> {
    if !path.exists() {
        nix::unistd::mkfifo(path, nix::sys::stat::Mode::S_IRUSR | nix::sys::stat::Mode::S_IWUSR)?;
    }
    let mut pipe =
        File::options().read(true).write(true).custom_flags(nix::libc::O_NONBLOCK).open(path)?;
    pipe.write_all(password.as_bytes()).map(|()| pipe)
}

/// What `ssh` cannot be trusted with on the way to a host.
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
        let theirs = Self {
            program: options.program().into(),
            name: options.name.clone(),
            arguments: options.arguments(),
            folder: None,
        };
        // Nothing says which key their master met.
        if options.pinned_keys.is_empty()
            && theirs
                .command(&["-Ocheck"])
                .stderr(Stdio::null())
                .status()
                .await
                .is_ok_and(|status| status.success())
        {
            return Ok(theirs);
        }
        let own =
            Self::prepare(options, gate).map_err(|error| Failure::Lasting(format!("{error:#}")))?;
        pace::paced(options, || own.log_in(options)).await?;
        Ok(own)
    }

    fn prepare(options: &Options, gate: Gate) -> Result<Self> {
        check_hops(options)?;
        // A socket's path must be short.
        let folder = tempfile::Builder::new()
            .prefix("muster-ssh")
            .tempdir_in("/tmp")
            .or_else(|_| tempfile::tempdir())
            .context("there is no place for ssh's socket")?;
        let mut first = Asked::default();
        let mut last = Asked::default();
        let known = folder.path().join("known_hosts");
        let pinned: Vec<_> = options
            .pinned_keys
            .iter()
            .map(|key| key.to_openssh().map(|line| format!("* {line}\n")))
            .collect::<Result<_, _>>()?;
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

    /// `first` beats the host's own options.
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
        words.extend(
            (options.password.is_none() && !io::IsTerminal::is_terminal(&io::stdin()))
                .then_some("-oBatchMode=yes"),
        );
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
                    .env(PASSWORD, pipe)
                    .env(WHOSE, format!("{}@{}", options.user, options.principal));
            }
            // The master, or its proxy, would hold a pipe open.
            let mut errors = tempfile::tempfile()?;
            let mut said = Vec::new();
            let status = command
                .stdout(Stdio::null())
                .stderr(errors.try_clone()?)
                .kill_on_drop(true)
                .status()
                .await?;
            errors.rewind()?;
            errors
                .take(1 << 20)
                .read_to_end(&mut said)
                .map(|_| (status, String::from_utf8_lossy(&said).into_owned()))
        };
        match tokio::time::timeout(LONGEST_LOGIN + options.connect_timeout, run).await {
            Ok(Ok((status, _))) if status.success() => Ok(()),
            Ok(Ok((_, said))) => {
                Err(Failure::of_ssh(&said).at(&format!("ssh did not reach {}", options.place())))
            }
            Ok(Err(error)) => Err(Failure::Lasting(format!(
                "{} needs OpenSSH's {}, which did not run: {error}",
                options.name, self.program
            ))),
            Err(_) => Err(Failure::Lasting(format!(
                "ssh did not finish the login to {}",
                options.place()
            ))),
        }
    }

    fn socket(&self) -> Option<PathBuf> {
        self.folder.as_ref().map(|folder| folder.path().join("socket"))
    }

    pub fn is_closed(&self) -> bool {
        self.socket().is_some_and(|socket| !socket.exists())
    }

    /// If the master can give no more sessions, it logs in by itself.
    fn client(&self, first: &[&str]) -> Command {
        self.command(
            &[
                first,
                &[
                    "-oControlMaster=no",
                    "-oBatchMode=yes",
                    "-oClearAllForwardings=yes",
                    "-oLogLevel=ERROR",
                ],
            ]
            .concat(),
        )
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
            let said = dial::start_of(stderr).await;
            drop(child);
            if said.contains("forwarding") {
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
            // It ends with its last session.
            self.command(&["-Ostop"]).as_std_mut().stderr(Stdio::null()).status().ok();
        }
    }
}
