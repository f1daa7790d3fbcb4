//! Starts the server's child processes, and stops them.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{ChildStdout, Command, ExitStatus, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use muster_values::secrets::mask;
use muster_values::text::read_limited;
use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::stat::Mode;
use nix::unistd::{Pid, mkfifo};
use serde_json::{Map, Value};
use tempfile::{NamedTempFile, TempDir};

use super::Server;
use crate::file::Job;

pub const CHECKOUT: &str = include_str!("checkout.sh");

/// How long a run has after SIGTERM to release its lock and revoke its tokens, before it is killed.
const STOP_GRACE_PERIOD: Duration = Duration::from_secs(30);

pub enum StopReason {
    Canceled(String),
    TimedOut(Duration),
    Shutdown,
}

/// Runs child processes, and stops them at a timeout or on request.
pub struct Supervisor {
    started: Instant,
    timeout: Option<Duration>,
    stop: OnceLock<StopReason>,
}

impl Supervisor {
    pub fn new(timeout: Option<Duration>) -> Self {
        Self { started: Instant::now(), timeout, stop: OnceLock::new() }
    }

    /// Asks for the child to be stopped. If this is called again, the first reason is kept.
    pub fn request_stop(&self, reason: StopReason) {
        self.stop.get_or_init(|| reason);
    }

    pub fn stop_reason(&self) -> Option<&StopReason> {
        self.stop.get()
    }

    /// Runs `command` to its end. Returns its exit status, what `read` made of its standard output,
    /// and its standard error.
    pub fn run<T: Send>(
        &self,
        command: &mut Command,
        read: impl FnOnce(ChildStdout) -> T + Send,
    ) -> Result<(ExitStatus, T, String)> {
        let mut stderr_file = tempfile::tempfile()?;
        let program = command.get_program().display().to_string();
        let mut child = command
            .process_group(0)
            .stdout(Stdio::piped())
            .stderr(stderr_file.try_clone()?)
            .spawn()
            .with_context(|| format!("cannot start {program}"))?;
        let pid = Pid::from_raw(child.id().try_into()?);
        let output = child.stdout.take().context("it has no output")?;
        let (status, parsed) = std::thread::scope(|scope| {
            let reader = scope.spawn(|| read(output));
            let mut signalled_at = None;
            loop {
                if let Some(status) = child.try_wait()? {
                    let parsed = reader.join().ok().context("its output could not be read")?;
                    return anyhow::Ok((status, parsed));
                }
                if let Some(limit) = self.timeout.filter(|limit| self.started.elapsed() > *limit) {
                    self.request_stop(StopReason::TimedOut(limit));
                }
                // muster stops its own children, except those that must finish, so only muster is
                // signalled. A shell does not, so its whole process group is.
                let send_signal =
                    |signal| if program == "sh" { killpg(pid, signal) } else { kill(pid, signal) };
                match signalled_at {
                    None if self.stop_reason().is_some() => {
                        signalled_at = send_signal(Signal::SIGTERM).ok().map(|()| Instant::now())
                    }
                    Some(since) if since.elapsed() > STOP_GRACE_PERIOD => {
                        killpg(pid, Signal::SIGKILL).unwrap_or_default()
                    }
                    _ => {}
                }
                let poll_ms = if reader.is_finished() { 1 } else { 20 };
                std::thread::sleep(Duration::from_millis(poll_ms));
            }
        })?;
        let mut stderr_bytes = Vec::new();
        stderr_file.rewind()?;
        stderr_file.take(16 << 20).read_to_end(&mut stderr_bytes)?;
        Ok((status, parsed, String::from_utf8_lossy(&stderr_bytes).into_owned()))
    }

    pub fn capture(&self, command: &mut Command) -> Result<(ExitStatus, Vec<u8>, String)> {
        let (status, output, stderr) = self.run(command, read_limited)?;
        Ok((status, output?, stderr))
    }
}

/// The folder that holds a job's files, and their commit if they come from git.
pub struct WorkDir {
    pub folder: PathBuf,
    pub revision: Option<String>,
    requirements_variable: Option<(&'static str, PathBuf)>,
}

impl Server {
    /// Returns the job's folder, after fetching its repository if it has one. A checkout keeps the
    /// same path from run to run, because handlers that an earlier run left pending are recorded
    /// under that path.
    pub(super) fn prepare_work_dir(
        &self,
        job: &Job,
        commit: Option<&str>,
        name: &str,
        supervisor: &Supervisor,
    ) -> Result<WorkDir> {
        let Some(git) = &job.git else {
            let folder = job.folder.clone();
            return Ok(WorkDir { folder, revision: None, requirements_variable: None });
        };
        let folder = self.options.state.join("checkouts").join(name);
        std::fs::create_dir_all(&folder)?;
        // git treats a URL with a colon before the first slash as remote. Any other is a local
        // path.
        let is_remote = git.url.split('/').next().is_some_and(|start| start.contains(':'));
        let url = if is_remote { git.url.clone().into() } else { job.local_path(&git.url) };
        let locate = |file: &str| job.local_path(file).display().to_string();
        let requirements_variable = git.requirements_variable(&std::path::absolute(&folder)?);
        let mut command = Command::new("sh");
        command.args(["-c", CHECKOUT, "checkout"]).arg(url).envs(requirements_variable.clone());
        command.args(git.arguments(commit, locate, &self.executable.to_string_lossy()));
        let (status, output, stderr) =
            supervisor.capture(command.current_dir(&folder).stdin(Stdio::null()))?;
        let revision = String::from_utf8_lossy(&output).trim().to_owned();
        if !status.success() {
            let mut message = match revision.as_str() {
                "" => format!("git could not fetch {}: {}", git.url, stderr.trim()),
                _ => {
                    format!("the requirements of {revision} were not installed: {}", stderr.trim())
                }
            };
            // A submodule's URL, or a proxy's, may have a password in it.
            mask(&mut message, []);
            bail!(message);
        }
        Ok(WorkDir { folder, revision: Some(revision), requirements_variable })
    }

    /// Builds a muster command. The variables may be secrets, so they are passed in temporary
    /// files, which the caller must keep until the command has ended.
    pub(super) fn muster_command(
        &self,
        work_dir: &WorkDir,
        args: &[String],
        variables: &[Value],
    ) -> Result<(Command, Vec<NamedTempFile>)> {
        let mut command = Command::new(&self.executable);
        let mut files = Vec::new();
        command.args(args).current_dir(&work_dir.folder).stdin(self.runs_lock.try_clone()?);
        command.envs(work_dir.requirements_variable.clone());
        for map in variables.iter().filter(|map| map.as_object().is_some_and(|map| !map.is_empty()))
        {
            let mut file = NamedTempFile::with_suffix_in(".json", self.scratch_dir())?;
            file.write_all(map.to_string().as_bytes())?;
            command.arg(format!("--extra-vars=@{}", file.path().display()));
            files.push(file);
        }
        Ok((command, files))
    }

    /// Gives the command the passwords through a named pipe, so that they are on no disk and in no
    /// list of processes. The caller keeps the result until the command has ended.
    pub(super) fn pass_passwords(
        &self,
        passwords: &Map<String, Value>,
        command: &mut Command,
    ) -> Result<Option<(TempDir, File)>> {
        if passwords.is_empty() {
            return Ok(None);
        }
        let folder = tempfile::tempdir_in(self.scratch_dir())?;
        let path = folder.path().join("passwords");
        mkfifo(&path, Mode::S_IRUSR | Mode::S_IWUSR)?;
        // Opening both ends does not wait for a reader.
        let mut pipe = File::options().read(true).write(true).open(&path)?;
        writeln!(pipe, "{}", serde_json::to_string(passwords)?)?;
        command.arg(format!("--secret-vars={}", path.display()));
        Ok(Some((folder, pipe)))
    }

    /// The folder for temporary files. It is emptied each time the server starts.
    pub(super) fn scratch_dir(&self) -> PathBuf {
        self.options.state.join("scratch")
    }
}
