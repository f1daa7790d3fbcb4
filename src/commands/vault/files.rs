//! Reading and replacing files so that a failure loses nothing and leaves no plaintext.

use std::fs::{DirBuilder, File, Metadata};
use std::io::{Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, fchown};
use std::path::Path;

use anyhow::{Context, Result};
use muster_inventory::{read_bytes, read_limited};
use secrecy::zeroize::Zeroizing;
use tempfile::NamedTempFile;

use crate::commands::{print, warn_all};

const STANDARD_STREAM: &str = "-";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// Readable by its owner only.
    Private,
    /// The file's existing permissions, or private if the file is new.
    Unchanged,
}

pub fn read(path: &Path) -> Result<Zeroizing<Vec<u8>>> {
    let bytes = if path == Path::new(STANDARD_STREAM) {
        read_limited(std::io::stdin()).context("cannot read standard input")
    } else {
        read_bytes(path)
    };
    bytes.map(Zeroizing::new)
}

pub fn write(path: &Path, bytes: &[u8], mode: Mode) -> Result<()> {
    if path == Path::new(STANDARD_STREAM) {
        return print(bytes);
    }
    let written = match path.metadata() {
        // A device or a pipe must be written to, not replaced.
        Ok(old) if !old.is_file() => std::fs::write(path, bytes),
        // Symlinks are resolved, so that the link stays and its target is replaced.
        Ok(old) => path.canonicalize().and_then(|target| replace(&target, bytes, Some(&old), mode)),
        Err(_) => std::path::absolute(path).and_then(|target| replace(&target, bytes, None, mode)),
    };
    written.with_context(|| format!("cannot write {}", path.display()))
}

fn replace(target: &Path, bytes: &[u8], old: Option<&Metadata>, mode: Mode) -> std::io::Result<()> {
    let folder = target.parent().unwrap_or(target);
    let mut new = NamedTempFile::new_in(folder)?;
    new.write_all(bytes)?;
    if let Some(old) = old {
        // Only root may change a file's owner. Any other user becomes the owner, as with any
        // editor.
        let _ = fchown(new.as_file(), Some(old.uid()), Some(old.gid()));
        if mode == Mode::Unchanged {
            new.as_file().set_permissions(old.permissions())?;
        }
    }
    new.as_file().sync_all()?;
    new.persist(target)?;
    File::open(folder)?.sync_all()
}

/// Replaces a file with its encrypted form, and then overwrites the blocks that held the plaintext.
pub fn replace_plaintext(path: &Path, bytes: &[u8]) -> Result<()> {
    let is_file = path != Path::new(STANDARD_STREAM) && path.is_file();
    let old = is_file.then(|| File::options().write(true).open(path).ok()).flatten();
    write(path, bytes, Mode::Private)?;
    if let Some(old) = old {
        if old.metadata()?.nlink() == 0 {
            wipe(old)?;
        } else {
            warn_all([format!(
                "another hard link to {} still holds the plaintext",
                path.display()
            )]);
        }
    }
    Ok(())
}

pub fn wipe(mut file: File) -> std::io::Result<()> {
    let length = file.metadata()?.len();
    std::io::copy(&mut std::io::repeat(0).take(length), &mut file)?;
    file.sync_all()
}

/// Saves an edited file. If that fails, the changes are kept elsewhere, still encrypted.
pub fn save_edit(path: &Path, ciphertext: &str) -> Result<()> {
    let Err(error) = write(path, ciphertext.as_bytes(), Mode::Unchanged) else { return Ok(()) };
    let rescued = NamedTempFile::with_prefix("muster-vault-").and_then(|mut file| {
        file.write_all(ciphertext.as_bytes())?;
        Ok(file.keep()?.1)
    });
    Err(match rescued {
        Ok(rescued) => {
            error.context(format!("your changes are in {}, encrypted", rescued.display()))
        }
        Err(_) => error.context(format!("your changes, encrypted, are\n{ciphertext}")),
    })
}

pub fn create_private_folders(folder: &Path) -> Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)
        .with_context(|| format!("cannot create {}", folder.display()))
}
