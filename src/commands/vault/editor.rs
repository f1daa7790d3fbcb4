//! Handing plaintext to the operator's editor, and taking every trace of it back.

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

/// What the editor leaves of `plaintext`. The scratch file is named like `path`, for syntax colouring.
pub fn edit(plaintext: &[u8], path: &Path, config: &Config) -> Result<Zeroizing<Vec<u8>>> {
    let editor = config
        .text("defaults", "editor", &["ANSIBLE_EDITOR", "EDITOR"])
        .filter(|editor| !editor.is_empty());
    let command = shlex::split(editor.as_deref().unwrap_or("vi")).unwrap_or_default();
    let (program, arguments) = command.split_first().context("EDITOR is not a command")?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        // The keyboard's signals are the editor's to act on, and none may end us before we clean up.
        let _keyboard = [signal(SignalKind::interrupt())?, signal(SignalKind::quit())?];
        let mut terminate = signal(SignalKind::terminate())?;
        let mut hangup = signal(SignalKind::hangup())?;

        let scratch = Scratch::new()?;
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
        let ended = tokio::select! {
            status = child.wait() => Some(status?),
            _ = terminate.recv() => None,
            _ = hangup.recv() => None,
        };
        match ended.filter(|status| status.code().is_some()) {
            Some(status) => collect(&file, plaintext, status),
            None => {
                // It has ended already if the signal was its own.
                let _ = child.kill().await;
                Err(Error::msg(Exit {
                    code: INTERRUPTED,
                    message: format!("interrupted; {} is unchanged", path.display()),
                }))
            }
        }
    })
}

/// Some editors report failure after any slip in a session, so what was saved is kept regardless.
fn collect(file: &Path, before: &[u8], status: ExitStatus) -> Result<Zeroizing<Vec<u8>>> {
    let after = files::read(file)?;
    ensure!(status.success() || *after != before, "the editor failed ({status}) and saved nothing");
    Ok(after)
}

/// A private folder, so that the editor's swap and backup files go when it does.
struct Scratch(TempDir);

impl Scratch {
    fn new() -> Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix("muster-vault-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir();
        Ok(Self(folder.context("cannot make a temporary folder")?))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let entries = self.0.path().read_dir().into_iter().flatten().flatten();
        for entry in entries.filter(|entry| entry.metadata().is_ok_and(|meta| meta.is_file())) {
            // The folder is removed next whether or not this works.
            let _ = File::options().write(true).open(entry.path()).and_then(files::wipe);
        }
    }
}
