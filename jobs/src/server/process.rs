//! The server's children, and ending them.

use std::io::{Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{ChildStdout, Command, ExitStatus, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::NamedTempFile;

use super::Server;
use crate::file::Job;

pub const CHECKOUT: &str = include_str!("checkout.sh");

/// For a run that was told to stop to give back its lock and its tokens.
const TO_TIDY_UP: Duration = Duration::from_secs(30);

pub enum Stop {
    Canceled(String),
    TimedOut(Duration),
    Shutdown,
}

pub struct Leash {
    started: Instant,
    timeout: Option<Duration>,
    stop: OnceLock<Stop>,
}

impl Leash {
    pub fn new(timeout: Option<Duration>) -> Self {
        Self { started: Instant::now(), timeout, stop: OnceLock::new() }
    }

    /// The first reason stands.
    pub fn pull(&self, why: Stop) {
        self.stop.get_or_init(|| why);
    }

    pub fn reason(&self) -> Option<&Stop> {
        self.stop.get()
    }

    /// Also gives what the child wrote to its standard error.
    pub fn run<T: Send>(
        &self,
        command: &mut Command,
        read: impl FnOnce(ChildStdout) -> T + Send,
    ) -> Result<(ExitStatus, T, String)> {
        let mut errors = tempfile::tempfile()?;
        let program = command.get_program().display().to_string();
        let mut child = command
            .process_group(0)
            .stdout(Stdio::piped())
            .stderr(errors.try_clone()?)
            .spawn()
            .with_context(|| format!("cannot start {program}"))?;
        let pid = Pid::from_raw(child.id().try_into()?);
        let output = child.stdout.take().context("it has no output")?;
        let (status, read) = std::thread::scope(|scope| {
            let reader = scope.spawn(|| read(output));
            let mut told = None;
            loop {
                if let Some(status) = child.try_wait()? {
                    return anyhow::Ok((
                        status,
                        reader.join().ok().context("its output could not be read")?,
                    ));
                }
                if let Some(limit) = self.timeout.filter(|limit| self.started.elapsed() > *limit) {
                    self.pull(Stop::TimedOut(limit));
                }
                // muster ends its own children, and spares those that must finish. A shell does not.
                let end =
                    |signal| if program == "sh" { killpg(pid, signal) } else { kill(pid, signal) };
                match told {
                    None if self.reason().is_some() => {
                        told = end(Signal::SIGTERM).ok().map(|()| Instant::now())
                    }
                    Some(since) if since.elapsed() > TO_TIDY_UP => {
                        killpg(pid, Signal::SIGKILL).unwrap_or_default()
                    }
                    _ => {}
                }
                std::thread::sleep(Duration::from_millis(if reader.is_finished() {
                    1
                } else {
                    20
                }));
            }
        })?;
        let mut said = Vec::new();
        errors.rewind()?;
        errors.take(16 << 20).read_to_end(&mut said)?;
        Ok((status, read, String::from_utf8_lossy(&said).into_owned()))
    }

    pub fn capture(&self, command: &mut Command) -> Result<(ExitStatus, Vec<u8>, String)> {
        let (status, output, errors) = self.run(command, muster_inventory::read_limited)?;
        Ok((status, output?, errors))
    }
}

/// Where a job's files are, and which commit they are of.
pub struct Workplace {
    pub folder: PathBuf,
    pub revision: Option<String>,
}

impl Server {
    /// A checkout keeps its path from run to run, since owed handlers go by that.
    pub(super) fn workplace(&self, job: &Job, name: &str, leash: &Leash) -> Result<Workplace> {
        let Some(git) = &job.git else {
            return Ok(Workplace { folder: job.folder.clone(), revision: None });
        };
        let folder = self.options.state.join("checkouts").join(name);
        std::fs::create_dir_all(&folder)?;
        // git takes a colon before the first slash for a host's.
        let url = if git.url.split('/').next().is_some_and(|start| start.contains(':')) {
            git.url.clone().into()
        } else {
            job.own_file(&git.url)
        };
        let mut command = Command::new("sh");
        command
            .args(["-c", CHECKOUT, "checkout"])
            .arg(url)
            .args(git.arguments(|file| job.own_file(file).display().to_string()));
        let (status, output, errors) =
            leash.capture(command.current_dir(&folder).stdin(Stdio::null()))?;
        if !status.success() {
            // A submodule's URL, or a proxy's, may have a password in it.
            let mut message = format!("git could not fetch {}: {}", git.url, errors.trim());
            muster_inventory::mask(&mut message, []);
            bail!(message);
        }
        Ok(Workplace { folder, revision: Some(String::from_utf8_lossy(&output).trim().into()) })
    }

    /// The files hold the variables, which may be secrets, and must outlive the command.
    pub(super) fn muster(
        &self,
        folder: &Path,
        words: &[String],
        variables: &[Value],
    ) -> Result<(Command, Vec<NamedTempFile>)> {
        let mut command = Command::new(&self.program);
        let mut files = Vec::new();
        command.args(words).current_dir(folder).stdin(self.children.try_clone()?);
        for map in variables.iter().filter(|map| map.as_object().is_some_and(|map| !map.is_empty()))
        {
            let mut file = NamedTempFile::with_suffix_in(".json", self.scratch())?;
            file.write_all(map.to_string().as_bytes())?;
            command.arg(format!("--extra-vars=@{}", file.path().display()));
            files.push(file);
        }
        Ok((command, files))
    }

    /// Emptied at each start.
    pub(super) fn scratch(&self) -> PathBuf {
        self.options.state.join("scratch")
    }
}
