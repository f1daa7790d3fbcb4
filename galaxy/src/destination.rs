//! The folder that roles or collections are installed in.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, ensure};

pub const STAGING: &str = ".muster-staging";

/// Other installations into the folder wait while this exists.
pub struct Destination {
    pub folder: PathBuf,
    staged: AtomicUsize,
    _lock: File,
}

impl Destination {
    pub fn open(folder: &Path) -> Result<Self> {
        let lock = fs::create_dir_all(folder).and_then(|()| File::open(folder));
        let lock = lock.with_context(|| format!("cannot write to {}", folder.display()))?;
        // Some network file systems cannot lock a folder.
        lock.lock().ok();
        let folder = std::path::absolute(folder)?;
        // An installation that was killed has left this behind.
        fs::remove_dir_all(folder.join(STAGING)).ok();
        Ok(Self { folder, staged: AtomicUsize::new(0), _lock: lock })
    }

    /// A new empty folder on the same file system, which is removed at the end.
    pub fn stage(&self) -> Result<PathBuf> {
        let number = self.staged.fetch_add(1, Ordering::Relaxed);
        let staged = self.folder.join(STAGING).join(number.to_string());
        fs::create_dir_all(&staged)
            .with_context(|| format!("cannot write to {}", self.folder.display()))?;
        Ok(staged)
    }

    /// Renames a staged folder to `target`, in place of what is there.
    pub fn put(&self, staged: &Path, target: &Path) -> Result<()> {
        ensure!(
            target.is_symlink() || !target.join(".git").exists(),
            "{} is a git checkout, which may hold work of yours; move it away first",
            target.display()
        );
        let replaced = self.stage()?.join("replaced");
        let rename = || {
            target.parent().map(fs::create_dir_all).transpose()?;
            if target.symlink_metadata().is_ok() {
                fs::rename(target, &replaced)?;
            }
            fs::rename(staged, target).inspect_err(|_| drop(fs::rename(&replaced, target)))
        };
        rename().with_context(|| format!("cannot write {}", target.display()))
    }
}

impl Drop for Destination {
    fn drop(&mut self) {
        fs::remove_dir_all(self.folder.join(STAGING)).ok();
    }
}
