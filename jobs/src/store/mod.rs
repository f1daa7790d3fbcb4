//! The state folder's database.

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
use rusqlite::{Connection, TransactionBehavior};

pub use self::runs::{NewRun, Run, RunResult, Status};
pub use self::search::{Condition, RUN_FIELDS, Search};
pub use self::tokens::{Access, Identity};

/// The migration at index N upgrades the schema from version N to N + 1. A released migration is
/// never edited.
const MIGRATIONS: [&str; 3] =
    [include_str!("schema_1.sql"), include_str!("schema_2.sql"), include_str!("schema_3.sql")];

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

    /// Adds the job if it is new. Returns its id, when it was first seen, and the time up to which
    /// its schedule has been handled. A new or changed schedule starts now.
    pub(crate) fn register(&self, name: &str, schedule: &str) -> Result<(i64, i64, i64)> {
        let database = self.database();
        let values = (name, schedule, crate::now());
        database.execute(
            "INSERT INTO jobs (name, schedule, created, served_until) SELECT ?1, ?2, ?3, ?3 WHERE \
             NOT EXISTS (SELECT 1 FROM jobs WHERE name = ?1)",
            values,
        )?;
        database.execute(
            "UPDATE jobs SET schedule = ?2, served_until = ?3 WHERE name = ?1 AND schedule != ?2",
            values,
        )?;
        Ok(database.query_row(
            "SELECT id, created, served_until FROM jobs WHERE name = ?",
            [name],
            |row| row.try_into(),
        )?)
    }

    /// Clears the schedule of every job that is not in `ids`. A job that is declared again later
    /// then does not run for the times that it missed.
    pub(crate) fn unschedule_all_but(&self, ids: &[i64]) -> Result<()> {
        let update = "UPDATE jobs SET schedule = '' WHERE schedule != '' AND id NOT IN (SELECT \
            value FROM json_each(?))";
        Ok(self.database().execute(update, [serde_json::json!(ids)]).map(drop)?)
    }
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
            Ok(3)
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
        assert_eq!(tokens, [("look".into(), Access::Read, 5), ("ops".into(), Access::Write, 6)]);
    }
}
