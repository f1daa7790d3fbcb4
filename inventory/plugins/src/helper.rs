//! One helper process: its socket, what it prints, and where it stands if it hangs or crashes.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use muster_values::limits::VALUE_BYTES;
use nix::errno::Errno;
use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::socket::{MsgFlags, recv};
use nix::unistd::Pid;
use serde::Deserialize;
use serde_json::Value as Json;

use crate::server::Server;
use crate::wire::Wire;

/// How much of the end of a plugin's printing is shown.
const SHOWN_BYTES: u64 = 64 << 10;
/// How long a helper has to write its stack.
const STACK_WAIT: Duration = Duration::from_millis(100);
/// The line with which Python starts a stack that it writes on a signal.
const STACK_HEADING: &str = "Stack (most recent call first):";

/// A file without a name that takes a process's standard output and error.
pub(crate) struct Log(File);

impl Log {
    pub fn new() -> Result<Self> {
        Ok(Self(tempfile::Builder::new().append(true).tempfile()?.into_file()))
    }

    pub fn file(&self) -> &File {
        &self.0
    }

    /// Returns what has been written since the last call.
    pub fn take(&self) -> String {
        let length = self.0.metadata().map_or(0, |metadata| metadata.len());
        if length == 0 {
            return String::new();
        }
        let start = length.saturating_sub(SHOWN_BYTES);
        let mut bytes = vec![0; (length - start) as usize];
        self.0.read_exact_at(&mut bytes, start).ok();
        self.0.set_len(0).ok();
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

#[derive(Deserialize)]
#[serde(untagged)]
pub(crate) enum Received {
    Request { request: String, arguments: Json },
    Error { error: Json, place: Json, is_undefined: bool },
    Result { result: Json },
}

/// Why a helper gave no message.
pub(crate) enum Silence {
    TimedOut,
    Crashed,
    Unreadable(String),
}

pub struct Helper {
    channel: BufReader<UnixStream>,
    pid: Option<Pid>,
    pub(crate) log: Log,
    /// Which state of the project's folders the helper knows.
    pub(crate) generation: u64,
    pub(crate) kept_wire: Wire,
}

impl Helper {
    pub(crate) fn fork(server: &Server, limit: Duration) -> Result<Self> {
        let (channel, theirs) = UnixStream::pair()?;
        let log = Log::new()?;
        let sent = server.fork(&theirs, log.file());
        drop(theirs);
        let channel = BufReader::new(channel);
        let mut helper =
            Self { channel, pid: None, log, generation: 0, kept_wire: Wire::default() };
        if let (Ok(()), Ok(Received::Result { result })) = (sent, helper.receive(limit)) {
            helper.pid = result.as_i64().and_then(|pid| pid.try_into().ok()).map(Pid::from_raw);
        }
        helper.pid.with_context(|| {
            let printed = server.log.take() + &helper.log.take();
            let reason = printed.lines().rfind(|line| !line.trim().is_empty());
            format!("ansible-core did not start: {}", reason.unwrap_or("it printed nothing"))
        })?;
        Ok(helper)
    }

    pub(crate) fn waiter(&self, limit: Duration) -> Result<impl FnOnce() -> bool + Send + use<>> {
        let socket = self.channel.get_ref().try_clone()?;
        socket.set_read_timeout(Some(limit))?;
        Ok(move || recv(socket.as_raw_fd(), &mut [0], MsgFlags::MSG_PEEK) != Err(Errno::EAGAIN))
    }

    /// A helper that is gone is noticed by the `receive` that follows.
    pub(crate) fn send(&mut self, message: &Json) {
        self.channel.get_mut().write_all(format!("{message}\n").as_bytes()).ok();
    }

    pub(crate) fn receive(&mut self, limit: Duration) -> Result<Received, Silence> {
        self.channel.get_ref().set_read_timeout(Some(limit)).ok();
        let mut line = Vec::new();
        match (&mut self.channel).take(VALUE_BYTES as u64).read_until(b'\n', &mut line) {
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => {
                Err(Silence::TimedOut)
            }
            Ok(VALUE_BYTES) => {
                Err(Silence::Unreadable(format!("it is over {} MB", VALUE_BYTES >> 20)))
            }
            Ok(_) if line.ends_with(b"\n") => serde_json::from_slice(&line)
                .map_err(|error| Silence::Unreadable(error.to_string())),
            _ => Err(Silence::Crashed),
        }
    }

    /// Ends the helper. Returns the file and line that it was at, in `file` if that is on its stack.
    pub(crate) fn stop_in(self, file: &Path) -> Option<String> {
        self.pid.map(|pid| kill(pid, Signal::SIGUSR1));
        std::thread::sleep(STACK_WAIT);
        let printed = self.log.take();
        let stack = printed.rsplit_once(STACK_HEADING)?.1;
        let frames: Vec<_> = stack.lines().filter_map(frame_in).collect();
        let real_file = file.canonicalize().unwrap_or_else(|_| file.into());
        let own_names = [file, &real_file].map(as_in_stack);
        if let Some((_, line)) =
            frames.iter().find(|(path, _)| own_names.iter().any(|own| own == path))
        {
            return Some(format!("{}:{line}", file.display()));
        }
        let foreign = frames.iter().find(|(path, _)| !path.contains("/muster_helper/"));
        foreign.map(|(path, line)| format!("{path}:{line}"))
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        // The group also holds the programs that a plugin started.
        self.pid.map(|pid| killpg(pid, Signal::SIGKILL));
    }
}

/// Reads a line such as `File "/x/filter_plugins/a.py", line 4 in shift`.
fn frame_in(line: &str) -> Option<(&str, &str)> {
    let (path, rest) = line.trim_start().strip_prefix("File \"")?.rsplit_once("\", line ")?;
    Some((path, rest.split(' ').next()?))
}

/// Python writes such a stack in ASCII.
fn as_in_stack(path: &Path) -> String {
    let escape = |character: char| match u32::from(character) {
        0x20..0x7f => character.to_string(),
        code @ ..0x100 => format!("\\x{code:02x}"),
        code @ ..0x10000 => format!("\\u{code:04x}"),
        code => format!("\\U{code:08x}"),
    };
    path.to_string_lossy().chars().map(escape).collect()
}
