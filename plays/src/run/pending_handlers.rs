//! The handlers that have been notified and have not run, kept on disk so that a failed run does
//! not lose them.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use muster_events::Kind;
use muster_runner::Run;
use muster_values::paths::expand_path;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Session;
use super::hosts::Host;
use crate::model::Play;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    #[serde(default)]
    owed: BTreeSet<PendingNotification>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct PendingNotification {
    #[serde(flatten)]
    account: PlayKey,
    host: String,
    notification: String,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct PlayKey {
    playbook: PathBuf,
    inventory: Vec<PathBuf>,
    /// The play's name and hosts as they were written, which still identify it after an edit moves
    /// it.
    play: String,
}

/// One play's part of the file of pending handlers.
pub(super) struct PendingHandlers {
    file: Arc<PendingFile>,
    resumes: bool,
    /// Each host's pending notifications, once they have been read from the file.
    pending: OnceCell<RefCell<HashMap<String, BTreeSet<String>>>>,
}

/// The file of pending handlers. Any change replaces the whole file, so a thread writes it, and
/// batches the changes that arrive meanwhile.
struct PendingFile {
    run: Run,
    play_key: PlayKey,
    path: PathBuf,
    unwritten: Mutex<Unwritten>,
    /// Held while writing, so that changes reach the file in their order.
    writing: Mutex<()>,
}

#[derive(Default)]
struct Unwritten {
    /// Each notification with whether it is pending now.
    changes: Vec<(PendingNotification, bool)>,
    has_writer: bool,
}

impl PendingHandlers {
    pub fn new(session: &Session<'_>, play: &Play) -> Self {
        let state =
            std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        let written: Vec<_> = ["name", "hosts"]
            .iter()
            .filter_map(|key| Some(play.written.get(key)?.to_string()))
            .collect();
        let play_key = PlayKey {
            playbook: play.origin.source.name.clone().into(),
            inventory: session.variables().inventory().sources().to_vec(),
            play: written.join(" / "),
        };
        let state = state.unwrap_or_else(|| expand_path("~/.local/state"));
        let file = PendingFile {
            run: session.run.clone(),
            play_key,
            path: state.join("muster/owed-handlers.json"),
            unwritten: Mutex::default(),
            writing: Mutex::default(),
        };
        Self {
            file: file.into(),
            resumes: session.options.resume_handlers,
            pending: OnceCell::new(),
        }
    }

    pub fn pending_for(&self, host: &str) -> BTreeSet<String> {
        self.pending().borrow().get(host).cloned().unwrap_or_default()
    }

    fn pending(&self) -> &RefCell<HashMap<String, BTreeSet<String>>> {
        self.pending.get_or_init(|| {
            let all = read(&self.file.path)
                .inspect_err(|error| self.file.run.warn(format!("{error:#}")))
                .unwrap_or_default();
            let mut pending = HashMap::<_, BTreeSet<_>>::new();
            for entry in all.into_iter().filter(|entry| entry.account == self.file.play_key) {
                pending.entry(entry.host).or_default().insert(entry.notification);
            }
            pending.into()
        })
    }

    pub fn warn_of_earlier_runs(&self, hosts: &[&Host]) {
        for host in hosts.iter().filter(|_| !self.resumes) {
            let names: Vec<_> =
                self.pending_for(&host.name).iter().map(|name| format!("'{name}'")).collect();
            if !names.is_empty() {
                let message = format!(
                    "an earlier run notified {} and ended before that ran; --resume-handlers runs it",
                    names.join(", ")
                );
                self.file.run.emit(Kind::Warning { host: Some(host.name.clone()), message });
            }
        }
    }

    /// Returns once the file has all that has been recorded.
    pub fn flush(&self) {
        self.file.write();
    }

    /// Records pairs of a host and a notification as pending, or as done.
    pub fn record(&self, pairs: &[(String, String)], are_pending: bool) {
        if pairs.is_empty() || self.file.run.gate().pass().is_none() {
            return;
        }
        let mut pending = self.pending().borrow_mut();
        let mut unwritten = self.file.unwritten.lock();
        for (host, notification) in pairs.iter().cloned() {
            let of_host = pending.entry(host.clone()).or_default();
            if are_pending {
                of_host.insert(notification.clone());
            } else {
                of_host.remove(&notification);
            }
            let entry =
                PendingNotification { account: self.file.play_key.clone(), host, notification };
            unwritten.changes.push((entry, are_pending));
        }
        if !std::mem::replace(&mut unwritten.has_writer, true) {
            let file = self.file.clone();
            tokio::task::spawn_blocking(move || file.write_until_done());
        }
    }
}

/// However the play ends, the file is up to date afterwards.
impl Drop for PendingHandlers {
    fn drop(&mut self) {
        self.flush();
    }
}

impl PendingFile {
    fn write_until_done(&self) {
        loop {
            let started = Instant::now();
            self.write();
            // This keeps writing to a small share of the run's time, however large the file is.
            std::thread::sleep((started.elapsed() * 4).min(Duration::from_secs(1)));
            let mut unwritten = self.unwritten.lock();
            if unwritten.changes.is_empty() {
                unwritten.has_writer = false;
                return;
            }
        }
    }

    fn write(&self) {
        let _writing = self.writing.lock();
        let changes = std::mem::take(&mut self.unwritten.lock().changes);
        if changes.is_empty() {
            return;
        }
        let apply = |mut all: BTreeSet<PendingNotification>| {
            for (entry, is_pending) in changes {
                if is_pending {
                    all.insert(entry);
                } else {
                    all.remove(&entry);
                }
            }
            all
        };
        if let Err(error) = update(&self.path, apply) {
            self.run.warn(format!(
                "cannot record the pending handlers in {}: {error:#}",
                self.path.display()
            ));
        }
    }
}

fn read(path: &Path) -> Result<BTreeSet<PendingNotification>> {
    let bytes = match fs::read(path) {
        Err(error) if [ErrorKind::NotFound, ErrorKind::NotADirectory].contains(&error.kind()) => {
            return Ok(BTreeSet::new());
        }
        bytes => bytes.with_context(|| format!("cannot read {}", path.display()))?,
    };
    let stored: Stored = serde_json::from_slice(&bytes)
        .with_context(|| format!("{} is damaged; repair or delete it", path.display()))?;
    ensure!(stored.version == FORMAT, "{} is from a newer muster", path.display());
    Ok(stored.owed)
}

/// Applies `change` to the file under a lock, since other runs may be updating it too.
fn update(
    path: &Path,
    change: impl FnOnce(BTreeSet<PendingNotification>) -> BTreeSet<PendingNotification>,
) -> Result<()> {
    let folder = path.parent().context("it has no folder")?;
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let lock = File::create(path.with_extension("lock"))?;
    lock.lock()?;
    let mut new = tempfile::NamedTempFile::new_in(folder)?;
    new.write_all(&serde_json::to_vec_pretty(&Stored {
        version: FORMAT,
        owed: change(read(path)?),
    })?)?;
    new.persist(path)?;
    Ok(())
}
