//! Running the operator's own programs: inventory scripts, password scripts and `pipe` lookups.

use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::text::read_limited;

/// Whether `path` is a program. The execute bit is not enough: shared folders set it on every
/// file, and the C library would hand such a file to the shell.
pub fn is_program(path: &Path) -> bool {
    const MACH_O: [[u8; 4]; 2] = [[0xCF, 0xFA, 0xED, 0xFE], [0xCA, 0xFE, 0xBA, 0xBE]];
    let mut magic = [0; 4];
    path.metadata().is_ok_and(|meta| meta.is_file() && meta.permissions().mode() & 0o111 != 0)
        && std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && (magic.starts_with(b"#!") || &magic == b"\x7fELF" || MACH_O.contains(&magic))
}

/// Runs a command and returns its standard output. The command inherits our standard input and
/// error, so that it can prompt and report errors.
pub fn output_of(command: &mut Command) -> Result<Vec<u8>> {
    let mut child = command.stdout(Stdio::piped()).spawn().context("it could not be started")?;
    let output = child.stdout.take().context("it has no output").and_then(read_limited);
    if output.is_err() {
        // A failed kill is ignored: the child may have exited already, and the read error is the
        // one to report.
        let _ = child.kill();
    }
    let status = child.wait()?;
    if was_interrupted(status) {
        // Ctrl-C also reaches muster, which may handle it later than the child did. Wait, so that
        // the task does not continue before then.
        std::thread::sleep(Duration::from_millis(500));
    }
    let output = output.context("its output cannot be used")?;
    ensure!(status.success(), "it failed ({status})");
    Ok(output)
}

/// Whether SIGINT or SIGTERM ended the process. A shell reports that as 128 plus the signal's
/// number.
fn was_interrupted(status: ExitStatus) -> bool {
    let signal = status.signal().or(status.code().map(|code| code - 128));
    matches!(signal, Some(2 | 15))
}
