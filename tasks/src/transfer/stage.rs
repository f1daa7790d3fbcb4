//! A private folder on a host, where files wait until they are checked.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use anyhow::{Result, bail};
use tokio::io::AsyncWriteExt;

use super::Checksum;
use super::https::curl_config;
use crate::{Command, Fields, Permit, Script, Target};

/// This limit can be long, because curl or SSH's keepalives notice a stalled transfer far sooner.
const TRANSFER_DEADLINE: Duration = Duration::from_secs(2 * 60 * 60);

const CHUNK: usize = 128 << 10;

/// A callback that is given the bytes so far and, if known, the total.
pub type Progress<'a> = &'a (dyn Fn(u64, Option<u64>) + Send + Sync);

pub struct Download<'a> {
    /// The file's name in the stage. It has no white space.
    pub name: &'a str,
    pub url: &'a str,
    pub progress: Progress<'a>,
}

pub struct DownloadOptions<'a> {
    pub env: &'a [(String, String)],
    pub verify_tls: bool,
    pub tries: u32,
}

pub struct Stage<'a> {
    target: &'a Target,
    permit: Permit,
    folder: String,
}

impl<'a> Stage<'a> {
    /// Makes an empty stage under `parent`, which must allow binaries to run.
    pub async fn open(target: &'a Target, permit: Permit, parent: &str) -> Result<Self> {
        let stage = Self { target, permit, folder: Self::folder_in(parent) };
        let script = r#"rm -rf "$STAGE" && mkdir -p "${STAGE%/*}/" && mkdir -m 700 "$STAGE""#;
        stage.run(Script::new(script).var("STAGE", &stage.folder)).await?;
        Ok(stage)
    }

    pub fn folder_in(parent: &str) -> String {
        format!("{parent}/.muster-stage")
    }

    /// Where [`Self::install`] keeps binaries for a moment, on `folder`'s own file system.
    pub fn temp_folder_in(folder: &str) -> String {
        format!("{folder}/.muster-landing")
    }

    pub async fn remove(self) -> Result<()> {
        self.run(Script::new(r#"rm -rf "$STAGE""#).var("STAGE", &self.folder)).await?;
        Ok(())
    }

    pub fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.folder)
    }

    async fn run(&self, command: impl Into<Command<'_>>) -> Result<Fields> {
        self.target.write(self.permit, command).await
    }

    fn script(&self, body: &'static str, name: &str) -> Script {
        Script::new(body).var("FILE", self.path(name))
    }

    /// Has the host fetch the files itself, all at once. Returns each one's outcome.
    pub async fn download(
        &self,
        files: &[Download<'_>],
        options: &DownloadOptions<'_>,
    ) -> Result<Vec<Result<()>>> {
        let watcher = |line: &str| {
            let words: Vec<_> = line.split(' ').collect();
            if let ["progress", name, bytes, total] = words[..]
                && let Some(file) = files.iter().find(|file| file.name == name)
                && let Ok(bytes) = bytes.parse()
            {
                (file.progress)(bytes, total.parse().ok().filter(|total| *total >= bytes));
            }
        };
        let script = Script::new(include_str!("download.sh"))
            .env(options.env)
            .var("STAGE", &self.folder)
            .flag("INSECURE", !options.verify_tls)
            .var("TRIES", options.tries)
            .args(files.iter().flat_map(|file| [file.name.to_owned(), curl_config(file.url)]));
        let command = Command::from(script).deadline(TRANSFER_DEADLINE).watch(&watcher);
        let output = self.target.run(self.permit, command).await?.success()?;
        let stdout = String::from_utf8_lossy(&output.stdout);
        Ok(files.iter().map(|file| outcome_of(file.name, &stdout)).collect())
    }

    /// Sends a file of this machine, which several hosts may be reading at once.
    pub async fn upload(&self, name: &str, file: &File, progress: Progress<'_>) -> Result<()> {
        let total = file.metadata()?.len();
        let (mut reader, mut writer) = tokio::io::duplex(CHUNK);
        let feed = async move {
            let mut chunk = vec![0; CHUNK];
            let mut sent = 0;
            while let length @ 1.. = file.read_at(&mut chunk, sent)? {
                // If the host has stopped reading, its own error says more than this failed write.
                if writer.write_all(&chunk[..length]).await.is_err() {
                    break;
                }
                sent += length as u64;
                progress(sent, Some(total));
            }
            Ok(())
        };
        let command = Command::from(self.script(r#"mkdir -p "${FILE%/*}" && cat >"$FILE""#, name))
            .deadline(TRANSFER_DEADLINE);
        tokio::try_join!(feed, self.target.write_from(self.permit, command, &mut reader))?;
        Ok(())
    }

    pub async fn checksum(&self, name: &str, algorithm: &'static str) -> Result<Checksum> {
        let script = self.script(r#"field digest; digest "$ALGORITHM" "$FILE""#, name);
        let found = self.run(script.var("ALGORITHM", algorithm)).await?;
        format!("{algorithm}:{}", found.text("digest")).parse()
    }

    /// Turns a `.tar.gz` into a folder of the same name that holds its binaries, and returns their
    /// names.
    pub async fn unpack(&self, name: &str) -> Result<Vec<String>> {
        let found = self.run(self.script(include_str!("unpack.sh"), name)).await?;
        Ok(found.text("binaries").lines().map(str::to_owned).collect())
    }

    /// Runs a staged binary with `args`, and returns what it prints.
    pub async fn run_binary(&self, name: &str, args: &[&str]) -> Result<String> {
        let script = self.script(r#"chmod 755 "$FILE" && field output && "$FILE" "$@""#, name);
        Ok(self.run(script.args(args)).await?.text("output"))
    }

    /// Moves staged binaries into `folder`, each by a rename and in the order given. A binary that
    /// is already there stays, unless `replace` is set.
    pub async fn install(&self, names: &[String], folder: &str, replace: bool) -> Result<()> {
        let script = Script::new(include_str!("install.sh"))
            .var("FOLDER", folder)
            .var("TEMP_FOLDER", Self::temp_folder_in(folder))
            .flag("REPLACE", replace)
            .args(names.iter().map(|name| self.path(name)));
        self.run(script).await?;
        Ok(())
    }
}

/// Finds the outcome for the file `name` in the `stdout` of `download.sh`.
fn outcome_of(name: &str, stdout: &str) -> Result<()> {
    if stdout.lines().any(|line| line.strip_prefix("done ") == Some(name)) {
        return Ok(());
    }
    let prefix = format!("failed {name} ");
    let error: Vec<_> = stdout.lines().filter_map(|line| line.strip_prefix(&prefix)).collect();
    match error.join("\n").trim() {
        "" => bail!("the download broke off"),
        error => bail!("{error}"),
    }
}
