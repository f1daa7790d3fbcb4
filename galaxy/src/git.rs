//! Fetches one commit with the `git` program, which has the operator's keys and credentials.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

const ALL_REFS: [&str; 3] = [
    "+refs/heads/*:refs/heads/*",
    "+refs/heads/*:refs/remotes/origin/*",
    "+refs/tags/*:refs/tags/*",
];
/// A git hook sets these for its own repository.
const FOREIGN_VARIABLES: [&str; 3] = ["GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"];

pub struct Commit {
    repository: PathBuf,
    verifies_tls: bool,
    id: String,
}

impl Commit {
    /// `reference` is a branch, a tag or a commit. `repository` is an empty folder.
    pub fn fetch(
        url: &str,
        reference: Option<&str>,
        repository: PathBuf,
        verifies_tls: bool,
    ) -> Result<Self> {
        let reference = reference.unwrap_or("HEAD");
        ensure!(
            !reference.starts_with(['-', '+']) && !reference.contains(':'),
            "`{reference}` is not the name of a branch, a tag or a commit"
        );
        let mut commit = Self { repository, verifies_tls, id: String::new() };
        commit.git(&["init", "-q", "--bare"])?;
        let mut name = "FETCH_HEAD";
        // A short commit id, and some servers, need the whole history.
        if commit.git(&["fetch", "-q", "--depth=1", "--", url, reference]).is_err() {
            let is_head = reference == "HEAD";
            let wanted = if is_head { &[reference][..] } else { &ALL_REFS };
            let fetched = commit.git(&[&["fetch", "-q", "--", url], wanted].concat());
            fetched.with_context(|| format!("git could not fetch {url}"))?;
            name = if is_head { name } else { reference };
        }
        let id = commit.git(&["rev-parse", "--verify", &format!("{name}^{{commit}}")]).ok();
        commit.id =
            id.with_context(|| format!("{url} has no branch, tag or commit {reference}"))?;
        Ok(commit)
    }

    /// Writes a tar file, without what `.gitattributes` keeps out of archives, and returns its path.
    pub fn archive(&self) -> Result<PathBuf> {
        let file = self.repository.join("commit.tar");
        self.git(&["archive".as_ref(), "-o".as_ref(), file.as_os_str(), self.id.as_ref()])?;
        Ok(file)
    }

    pub fn check_out(&self, folder: &Path) -> Result<()> {
        let words = ["read-tree", "--reset", "-u", &self.id].map(OsStr::new);
        self.git(&[&["--work-tree".as_ref(), folder.as_os_str()], &words[..]].concat()).map(drop)
    }

    fn git(&self, arguments: &[impl AsRef<OsStr>]) -> Result<String> {
        let mut command = Command::new("git");
        command.args(arguments).env("GIT_DIR", &self.repository).stdin(Stdio::null());
        for name in FOREIGN_VARIABLES {
            command.env_remove(name);
        }
        if !self.verifies_tls {
            command.env("GIT_SSL_NO_VERIFY", "1");
        }
        let output = command.output().context("cannot run git")?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
        Ok(String::from_utf8_lossy(&output.stdout).trim().into())
    }
}
