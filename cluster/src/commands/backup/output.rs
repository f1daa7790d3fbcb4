//! The backup's file on the controller, and the older ones beside it.

use std::fs::{self, File, OpenOptions};
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use k8s_openapi::jiff::Timestamp;
use k8s_openapi::jiff::civil::DateTime;
use muster_cluster_node::cluster::ClusterSpec;
use muster_tasks::Permit;

const AGE_HEADER: &[u8] = b"age-encryption.org/";
const TIME_FORMAT: &str = "%Y%m%dT%H%M%SZ";
const EXTENSION: &str = ".tar.gz.age";

pub struct Output {
    pub path: PathBuf,
    /// What the names of this cluster's backups begin with. It is the whole name of a named file.
    prefix: String,
}

/// The file while it is being written. It is deleted unless it is finished.
pub struct Partial<'a> {
    file: File,
    path: PathBuf,
    output: &'a Output,
    is_finished: bool,
}

fn is_folder(path: &Path) -> bool {
    path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/")
}

impl Output {
    /// Checks the flags before any host is contacted.
    pub fn check(path: &Path, keep: Option<usize>) -> Result<()> {
        let name = path.display();
        ensure!(
            keep.is_none() || is_folder(path),
            "--keep needs a folder as --output, such as {name}/"
        );
        if is_folder(path) || !path.exists() {
            return Ok(());
        }
        ensure!(path.is_file(), "--output: {name} is not a regular file");
        let mut start = Vec::new();
        let read = File::open(path).and_then(|file| file.take(64).read_to_end(&mut start));
        read.with_context(|| format!("cannot read {name}"))?;
        ensure!(
            start.is_empty() || start.starts_with(AGE_HEADER),
            "--output: {name} exists and is no backup; name another file, or delete that one"
        );
        Ok(())
    }

    pub fn new(path: &Path, cluster: &ClusterSpec, now: Timestamp) -> Self {
        if !is_folder(path) {
            // A link is followed, so that the file behind it is replaced and the link stays.
            let path = path.canonicalize().unwrap_or(path.into());
            let prefix = path.file_name().unwrap_or_default().to_string_lossy().into();
            return Self { path, prefix };
        }
        // Many clusters have the same name, so a part of the CA's hash tells them apart.
        let name = cluster.name().replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
        let hash: String = cluster.pin().trim_start_matches("sha256:").chars().take(8).collect();
        Self::in_folder(path, format!("{name}-{hash}-"), now)
    }

    fn in_folder(folder: &Path, prefix: String, now: Timestamp) -> Self {
        Self {
            path: folder.join(format!("{prefix}{}{EXTENSION}", now.strftime(TIME_FORMAT))),
            prefix,
        }
    }

    fn folder(&self) -> &Path {
        self.path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
    }

    /// The partial file has the same name in every run, so a run takes over what a killed one left.
    pub fn begin(&self, _: Permit) -> Result<Partial<'_>> {
        let path = self.folder().join(format!(".{}partial", self.prefix));
        let open = || {
            fs::create_dir_all(self.folder())?;
            let mut options = OpenOptions::new();
            options.write(true).create(true).mode(0o600).custom_flags(nix::libc::O_NOFOLLOW);
            options.open(&path)
        };
        let file =
            open().with_context(|| format!("cannot write in {}", self.folder().display()))?;
        ensure!(file.try_lock().is_ok(), "another run is writing this backup");
        file.set_len(0)?;
        Ok(Partial { file, path, output: self, is_finished: false })
    }

    /// This cluster's backups in the folder, apart from this one and the `keep - 1` newest others.
    pub fn expired(&self, keep: usize) -> Result<Vec<PathBuf>> {
        let is_backup = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let time =
                name.strip_prefix(&self.prefix).and_then(|rest| rest.strip_suffix(EXTENSION));
            time.is_some_and(|time| DateTime::strptime(TIME_FORMAT, time).is_ok())
        };
        if !self.folder().exists() {
            return Ok(Vec::new());
        }
        let entries = fs::read_dir(self.folder())?.map(|entry| entry.map(|entry| entry.path()));
        let mut others = entries.collect::<Result<Vec<_>, _>>()?;
        others.retain(|path| is_backup(path) && *path != self.path);
        others.sort();
        others.truncate(others.len().saturating_sub(keep.saturating_sub(1)));
        Ok(others)
    }
}

impl Partial<'_> {
    pub fn file(&self) -> &File {
        &self.file
    }

    /// Gives the file its name, once all of it is on the disk.
    pub fn finish(mut self) -> Result<()> {
        self.file.sync_all()?;
        fs::rename(&self.path, &self.output.path)?;
        self.is_finished = true;
        Ok(File::open(self.output.folder())?.sync_all()?)
    }
}

impl Drop for Partial<'_> {
    fn drop(&mut self) {
        if !self.is_finished {
            fs::remove_file(&self.path).ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_cluster_s_oldest_backups_expire() {
        let folder = tempfile::tempdir().unwrap();
        let at = |prefix: &str, day: i64| {
            Output::in_folder(
                folder.path(),
                prefix.into(),
                Timestamp::from_second(day * 86400).unwrap(),
            )
        };
        for (prefix, day) in
            [("a-1-", 1), ("a-1-", 2), ("a-1-", 3), ("a-1-", 9), ("a-2-", 0), ("a-1-x", 0)]
        {
            fs::write(at(prefix, day).path, "").unwrap();
        }
        // The new one stays even if the clock was wrong when another was made.
        assert_eq!(at("a-1-", 3).expired(2).unwrap(), [at("a-1-", 1).path, at("a-1-", 2).path]);
        assert!(at("a-1-", 3).expired(4).unwrap().is_empty());
    }
}
