//! The state folder's database.

mod approvals;
mod jobs;
mod retention;
mod runs;
mod search;
mod tokens;

use std::fs::{DirBuilder, OpenOptions};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, chown};
use std::path::Path;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use muster_values::lock;
use rusqlite::{Connection, Row, TransactionBehavior};

pub use self::approvals::{Approval, ApprovalState};
pub use self::jobs::{Declared, Registration};
pub use self::runs::{LaunchKey, NewRun, QueuedRun, Run, RunResult, Status};
pub use self::search::{Condition, RUN_FIELDS, Search};
pub use self::tokens::Identity;

/// The migration at index N upgrades the schema from version N to N + 1. A released migration is
/// never edited.
const MIGRATIONS: [&str; 4] = [
    include_str!("schema_1.sql"),
    include_str!("schema_2.sql"),
    include_str!("schema_3.sql"),
    include_str!("schema_4.sql"),
];

pub struct Store(Mutex<Connection>);

impl Store {
    /// Opens the database, creating it and its folder if they do not exist.
    ///
    /// # Errors
    /// If the database cannot be opened, or was written by a newer muster.
    pub fn open(state: &Path) -> Result<Self> {
        let path = state.join("muster.db");
        let open = || {
            DirBuilder::new().recursive(true).mode(0o700).create(state)?;
            // root may create the first token for a server that runs as the folder's owner, so a
            // new database is given to that owner.
            if OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path).is_ok()
                && nix::unistd::geteuid().is_root()
            {
                let folder = state.metadata()?;
                chown(&path, Some(folder.uid()), Some(folder.gid()))?;
            }
            let mut database = Connection::open(&path)?;
            database.busy_timeout(Duration::from_secs(20))?;
            database.execute_batch(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON",
            )?;
            migrate(&mut database)?;
            anyhow::Ok(Self(Mutex::new(database)))
        };
        open().with_context(|| format!("cannot open {}", path.display()))
    }

    fn database(&self) -> MutexGuard<'_, Connection> {
        lock(&self.0)
    }
}

/// Reads a column that holds JSON.
fn from_json<T: serde::de::DeserializeOwned>(row: &Row<'_>, column: &str) -> rusqlite::Result<T> {
    serde_json::from_value(row.get(column)?).map_err(|error| {
        rusqlite::Error::FromSqlConversionFailure(0, rusqlite::types::Type::Text, Box::new(error))
    })
}

fn migrate(database: &mut Connection) -> Result<()> {
    let transaction = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let version: u32 = transaction.pragma_query_value(None, "user_version", |row| row.get(0))?;
    ensure!(
        version as usize <= MIGRATIONS.len(),
        "it is of version {version}, from a newer muster; this one reads up to {}",
        MIGRATIONS.len()
    );
    for (migration, new_version) in MIGRATIONS.iter().zip(1_u32..).skip(version as usize) {
        transaction.execute_batch(migration)?;
        transaction.pragma_update(None, "user_version", new_version)?;
    }
    Ok(transaction.commit()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_1_database_keeps_its_runs() {
        let state = tempfile::tempdir().unwrap();
        let rows = "PRAGMA user_version = 1; INSERT INTO jobs VALUES (1, 'old', 0, '', 0);
            INSERT INTO runs (job_id, status, launch_type, launched_by, launch, created) \
            VALUES (1, 'failed', 'manual', '', '{\"check\": false}', 5)";
        Connection::open(state.path().join("muster.db"))
            .unwrap()
            .execute_batch(&[MIGRATIONS[0], rows].concat())
            .unwrap();
        let store = Store::open(state.path()).unwrap();
        let (count, runs) = store.search(&Search::new(&[], None).unwrap(), 0, 9).unwrap();
        assert_eq!((count, runs[0].created), (1, 5));
        assert_eq!(
            store.database().pragma_query_value(None, "user_version", |row| row.get(0)),
            Ok(4)
        );
    }

    #[test]
    fn a_version_2_database_keeps_its_tokens_and_their_access() {
        let state = tempfile::tempdir().unwrap();
        let rows = "PRAGMA user_version = 2;
            INSERT INTO tokens VALUES (x'01', NULL, 'look', 1, 5, NULL), \
            (x'02', NULL, 'ops', 0, 6, NULL)";
        Connection::open(state.path().join("muster.db"))
            .unwrap()
            .execute_batch(&[MIGRATIONS[0], MIGRATIONS[1], rows].concat())
            .unwrap();
        let tokens = Store::open(state.path()).unwrap().tokens().unwrap();
        let line = |token: &Identity| format!("{} {} {}", token.name, token.rights, token.created);
        assert_eq!(
            Vec::from_iter(tokens.iter().map(line)),
            ["look read-only 5", "ops read-write 6"]
        );
    }
}
