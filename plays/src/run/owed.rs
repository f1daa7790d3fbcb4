//! The handlers that have been notified and have not run, kept on disk so that a failed run does not lose them.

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
use muster_inventory::expand_path;
use muster_runner::Run;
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
    owed: BTreeSet<Debt>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Debt {
    #[serde(flatten)]
    account: Account,
    host: String,
    notification: String,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Account {
    playbook: PathBuf,
    inventory: Vec<PathBuf>,
    /// Its name and hosts as they were written, which outlast an edit that moves it.
    play: String,
}

/// One play's part of the file.
pub(super) struct Ledger {
    file: Arc<LedgerFile>,
    resumes: bool,
    /// The notifications that each host is owed, once they have been read.
    owed: OnceCell<RefCell<HashMap<String, BTreeSet<String>>>>,
}

/// Any change replaces the whole file, so a thread writes it and takes the changes that came meanwhile together.
struct LedgerFile {
    run: Run,
    account: Account,
    path: PathBuf,
    unwritten: Mutex<Unwritten>,
    /// Held while writing, so that changes reach the file in their order.
    writing: Mutex<()>,
}

#[derive(Default)]
struct Unwritten {
    /// Each with whether it is owed now.
    changes: Vec<(Debt, bool)>,
    has_writer: bool,
}

impl Ledger {
    pub fn new(session: &Session<'_>, play: &Play) -> Self {
        let state =
            std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        let written: Vec<_> = ["name", "hosts"]
            .iter()
            .filter_map(|key| Some(play.written.get(key)?.to_string()))
            .collect();
        let account = Account {
            playbook: play.origin.source.name.clone().into(),
            inventory: session.variables().inventory().sources().to_vec(),
            play: written.join(" / "),
        };
        let state = state.unwrap_or_else(|| expand_path("~/.local/state"));
        let file = LedgerFile {
            run: session.run.clone(),
            account,
            path: state.join("muster/owed-handlers.json"),
            unwritten: Mutex::default(),
            writing: Mutex::default(),
        };
        Self { file: file.into(), resumes: session.options.resume_handlers, owed: OnceCell::new() }
    }

    pub fn owed_to(&self, host: &str) -> BTreeSet<String> {
        self.owed().borrow().get(host).cloned().unwrap_or_default()
    }

    fn owed(&self) -> &RefCell<HashMap<String, BTreeSet<String>>> {
        self.owed.get_or_init(|| {
            let all = read(&self.file.path)
                .inspect_err(|error| self.file.run.warn(format!("{error:#}")))
                .unwrap_or_default();
            let mut owed = HashMap::<_, BTreeSet<_>>::new();
            for debt in all.into_iter().filter(|debt| debt.account == self.file.account) {
                owed.entry(debt.host).or_default().insert(debt.notification);
            }
            owed.into()
        })
    }

    pub fn remind(&self, hosts: &[&Host]) {
        for host in hosts.iter().filter(|_| !self.resumes) {
            let names: Vec<_> =
                self.owed_to(&host.name).iter().map(|name| format!("'{name}'")).collect();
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

    /// Notes pairs of a host and a notification as owed, or as paid.
    pub fn record(&self, pairs: &[(String, String)], are_owed: bool) {
        if pairs.is_empty() || self.file.run.gate().pass().is_none() {
            return;
        }
        let mut owed = self.owed().borrow_mut();
        let mut unwritten = self.file.unwritten.lock();
        for (host, notification) in pairs.iter().cloned() {
            let of_host = owed.entry(host.clone()).or_default();
            if are_owed {
                of_host.insert(notification.clone());
            } else {
                of_host.remove(&notification);
            }
            let debt = Debt { account: self.file.account.clone(), host, notification };
            unwritten.changes.push((debt, are_owed));
        }
        if !std::mem::replace(&mut unwritten.has_writer, true) {
            let file = self.file.clone();
            tokio::task::spawn_blocking(move || file.write_until_done());
        }
    }
}

/// However the play ends, the file is up to date afterwards.
impl Drop for Ledger {
    fn drop(&mut self) {
        self.flush();
    }
}

impl LedgerFile {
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
        let apply = |mut all: BTreeSet<Debt>| {
            for (debt, is_owed) in changes {
                if is_owed {
                    all.insert(debt);
                } else {
                    all.remove(&debt);
                }
            }
            all
        };
        if let Err(error) = update(&self.path, apply) {
            self.run.warn(format!(
                "cannot remember the handlers that are owed in {}: {error:#}",
                self.path.display()
            ));
        }
    }
}

fn read(path: &Path) -> Result<BTreeSet<Debt>> {
    let bytes = match fs::read(path) {
        Err(error) if [ErrorKind::NotFound, ErrorKind::NotADirectory].contains(&error.kind()) => {
            return Ok(BTreeSet::new());
        }
        bytes => bytes.with_context(|| format!("cannot read {}", path.display()))?,
    };
    let stored: Stored = serde_json::from_slice(&bytes)
        .with_context(|| format!("{} is damaged; mend or delete it", path.display()))?;
    ensure!(stored.version == FORMAT, "{} is from a newer muster", path.display());
    Ok(stored.owed)
}

/// Other runs may be doing the same.
fn update(path: &Path, change: impl FnOnce(BTreeSet<Debt>) -> BTreeSet<Debt>) -> Result<()> {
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
