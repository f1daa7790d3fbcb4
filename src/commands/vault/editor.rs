//! Opens plaintext in the operator's editor, and removes every trace of it afterwards.

use std::fs::{File, Permissions};
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::process::ExitStatus;

use anyhow::{Context, Error, Result, ensure};
use muster_inventory::Config;
use secrecy::zeroize::Zeroizing;
use tempfile::TempDir;
use tokio::signal::unix::{SignalKind, signal};

use super::files;
use crate::commands::{Exit, INTERRUPTED};

/// Lets the operator edit `plaintext`, and returns the result. The temporary file has the same name
/// as `path`, for syntax highlighting.
pub fn edit(plaintext: &[u8], path: &Path, config: &Config) -> Result<Zeroizing<Vec<u8>>> {
    let editor = config
        .text("defaults", "editor", &["ANSIBLE_EDITOR", "EDITOR"])
        .filter(|editor| !editor.is_empty());
    let command = shlex::split(editor.as_deref().unwrap_or("vi")).unwrap_or_default();
    let (program, arguments) = command.split_first().context("EDITOR is not a command")?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        // Ctrl-C and Ctrl-\ are for the editor to handle. No signal may end this process before it
        // has wiped the temporary file.
        let _keyboard_signals = [signal(SignalKind::interrupt())?, signal(SignalKind::quit())?];
        let mut terminate = signal(SignalKind::terminate())?;
        let mut hangup = signal(SignalKind::hangup())?;

        let scratch = ScratchDir::new()?;
        let file = scratch.0.path().join(path.file_name().unwrap_or("vault".as_ref()));
        File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&file)?
            .write_all(plaintext)?;
        let child = tokio::process::Command::new(program).args(arguments).arg(&file).spawn();
        let mut child =
            child.with_context(|| format!("cannot start the editor {program}; set EDITOR"))?;
        let exit_status = tokio::select! {
            status = child.wait() => Some(status?),
            _ = terminate.recv() => None,
            _ = hangup.recv() => None,
        };
        match exit_status.filter(|status| status.code().is_some()) {
            Some(status) => read_edited(&file, plaintext, status),
            None => {
                // Killing fails harmlessly if the editor has already died of a signal.
                let _ = child.kill().await;
                Err(Error::msg(Exit {
                    code: INTERRUPTED,
                    message: format!("interrupted; {} is unchanged", path.display()),
                }))
            }
        }
    })
}

/// Reads the edited file. Some editors exit with a failure after any mistake during the session, so
/// saved changes are kept whatever the status.
fn read_edited(file: &Path, before: &[u8], status: ExitStatus) -> Result<Zeroizing<Vec<u8>>> {
    let after = files::read(file)?;
    ensure!(status.success() || *after != before, "the editor failed ({status}) and saved nothing");
    Ok(after)
}

/// A private temporary folder. The editor's swap and backup files are wiped and removed with it.
struct ScratchDir(TempDir);

impl ScratchDir {
    fn new() -> Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix("muster-vault-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir();
        Ok(Self(folder.context("cannot make a temporary folder")?))
    }
}

impl Drop for ScratchDir {
    fn drop(&mut self) {
        let entries = self.0.path().read_dir().into_iter().flatten().flatten();
        for entry in entries.filter(|entry| entry.metadata().is_ok_and(|meta| meta.is_file())) {
            // The folder is removed next whether or not this works.
            let _ = File::options().write(true).open(entry.path()).and_then(files::wipe);
        }
    }
}
