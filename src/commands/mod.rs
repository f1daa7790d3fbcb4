//! One module for each command, with its `Args` and its `run`. This file has the helpers that they
//! share for terminal output.

pub mod backup;
pub mod certs;
pub mod cloud_init;
pub mod control_plane;
pub mod edge;
pub mod etcd;
pub mod exec;
mod explain;
pub mod galaxy;
mod hook;
pub mod inventory;
pub mod isolate;
pub mod kubeconfig;
pub mod maintain;
pub mod mirror;
pub mod move_hosts;
pub mod package_files;
pub mod play;
pub mod reconcile;
pub mod remove;
pub mod restore;
mod retry_files;
pub mod scale;
pub mod serve;
pub mod spread;
pub mod status;
pub mod token;
pub mod upgrade;
pub mod vault;

use std::fmt::{self, Display};
use std::io::{ErrorKind, Write};

use anyhow::{Error, Result};
use muster_inventory::{Config, ParseError};

use crate::output::{self, diagnostics, printable};

pub const UNPARSABLE: u8 = 4;
pub const BAD_OPTIONS: u8 = 5;
pub const INTERRUPTED: u8 = 99;

/// An error that ends the program with a code other than 1.
#[derive(Debug)]
pub struct Exit {
    pub code: u8,
    pub message: String,
}

impl Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// The process that reads standard output has closed it, as `head` does. That is not a failure.
#[derive(Debug)]
pub struct StdoutClosed;

impl Display for StdoutClosed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("standard output was closed")
    }
}

/// Gives a parse error, such as one in a variables file, the exit code that Ansible's tools use for
/// it.
pub fn with_ansible_exit_code(error: Error) -> Error {
    if error.is::<ParseError>() {
        Error::msg(Exit { code: UNPARSABLE, message: format!("{error:#}") })
    } else {
        error
    }
}

/// Writes to standard output.
pub fn print(bytes: &[u8]) -> Result<()> {
    output::flush();
    let mut out = std::io::stdout().lock();
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(Error::msg(StdoutClosed)),
        outcome => Ok(outcome?),
    }
}

/// Writes to standard output, and adds a final newline if there is none.
pub fn print_lines(bytes: &[u8]) -> Result<()> {
    print(bytes)?;
    print(if bytes.ends_with(b"\n") { b"" } else { b"\n" })
}

/// Writes a line to standard error, without control characters or the credentials in URLs.
pub fn print_stderr(message: impl Display) {
    let mut message = message.to_string();
    muster_inventory::mask(&mut message, []);
    output::flush();
    // If standard error is closed there is nowhere left to say so.
    let _ = writeln!(std::io::stderr(), "{}", printable(&message));
}

pub fn warn_all(warnings: impl IntoIterator<Item = String>) {
    for mut warning in warnings {
        muster_inventory::mask(&mut warning, []);
        print_stderr(diagnostics::warning(&warning));
    }
}

/// Reads the settings for one of Ansible's commands, whose messages from now on are laid out as in
/// the release that the settings name.
pub fn load_ansible_config() -> Result<Config> {
    let config = Config::load()?;
    diagnostics::imitate(config.release());
    Ok(config)
}
