//! The handlers that have been notified and have not run, kept on disk so that a failed run does not lose them.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use muster_events::Kind;
use muster_inventory::expand_path;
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
pub(super) struct Ledger<'a> {
    session: &'a Session<'a>,
    account: Account,
    path: PathBuf,
}

impl<'a> Ledger<'a> {
    pub fn new(session: &'a Session<'a>, play: &Play) -> Self {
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
        Self {
            session,
            account,
            path: state
                .unwrap_or_else(|| expand_path("~/.local/state"))
                .join("muster/owed-handlers.json"),
        }
    }

    pub fn owed_to(&self, host: &str) -> Vec<String> {
        self.debts()
            .into_iter()
            .filter(|debt| debt.host == host)
            .map(|debt| debt.notification)
            .collect()
    }

    fn debts(&self) -> Vec<Debt> {
        let all = read(&self.path)
            .inspect_err(|error| self.session.run.warn(format!("{error:#}")))
            .unwrap_or_default();
        all.into_iter().filter(|debt| debt.account == self.account).collect()
    }

    pub fn remind(&self, hosts: &[&Host]) {
        let debts = if self.session.options.resume_handlers { Vec::new() } else { self.debts() };
        for host in hosts {
            let names: Vec<_> = debts
                .iter()
                .filter(|debt| debt.host == host.name)
                .map(|debt| format!("'{}'", debt.notification))
                .collect();
            if !names.is_empty() {
                let message = format!(
                    "an earlier run notified {} and ended before that ran; --resume-handlers runs it",
                    names.join(", ")
                );
                self.session.run.emit(Kind::Warning { host: Some(host.name.clone()), message });
            }
        }
    }

    /// Notes pairs of a host and a notification as owed, or as paid.
    pub fn record(&self, pairs: &[(String, String)], are_owed: bool) {
        if pairs.is_empty() || self.session.run.gate().pass().is_none() {
            return;
        }
        let debts = pairs
            .iter()
            .cloned()
            .map(|(host, notification)| Debt { account: self.account.clone(), host, notification })
            .collect();
        if let Err(error) =
            update(&self.path, |all| if are_owed { &all | &debts } else { &all - &debts })
        {
            self.session.run.warn(format!(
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
