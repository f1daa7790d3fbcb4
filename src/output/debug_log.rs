//! `--log-file`: the file of the debug log.

use std::fs::{File, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::sync::Mutex;

use anyhow::{Context, Result};
use muster_inventory::log_secrets;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

use super::printable;

const MODE: u32 = 0o600;

/// Appends this process's debug log to `path` from now on.
pub fn start(path: &Path) -> Result<()> {
    let file =
        open(path).with_context(|| format!("--log-file: cannot write {}", path.display()))?;
    log_secrets::enable();
    let lines = tracing_subscriber::fmt::layer()
        .with_level(false)
        .with_target(false)
        // A full disk is no reason to print an error for each line.
        .log_internal_errors(false)
        .with_writer(Mutex::new(Masked(file)));
    // The libraries' own records are left out, since they may hold headers and keys.
    let only_muster = Targets::new().with_target("muster", Level::DEBUG);
    tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(only_muster).with(lines),
    )?;
    tracing::debug!(
        "muster {} starts, as process {}",
        env!("CARGO_PKG_VERSION"),
        std::process::id()
    );
    Ok(())
}

fn open(path: &Path) -> io::Result<File> {
    let file = OpenOptions::new().append(true).create(true).mode(MODE).open(path)?;
    // A file that existed may be readable by others. A device, such as /dev/stderr, keeps its mode.
    if file.metadata()?.is_file() {
        file.set_permissions(Permissions::from_mode(MODE))?;
    }
    Ok(file)
}

struct Masked(File);

impl Write for Masked {
    /// Each record arrives whole, in one call, so no secret is split between two.
    fn write(&mut self, record: &[u8]) -> io::Result<usize> {
        let text = log_secrets::masked(&String::from_utf8_lossy(record));
        self.0.write_all(printable(&text).as_bytes())?;
        Ok(record.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
