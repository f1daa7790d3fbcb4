//! A run's changes of state, from pending to finished. Each change is one transaction.

use anyhow::Result;
use muster_events::HostRecap;
use rusqlite::{Connection, OptionalExtension, Row, params};

use super::Store;
use crate::file::Retention;
use crate::launch::Launch;
use crate::now;

pub(super) const SELECT: &str =
    "SELECT *, (SELECT name FROM jobs WHERE jobs.id = job_id) AS job_name FROM runs";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Pending,
    Running,
    Successful,
    Failed,
    /// The run could not start, or the server stopped while it was running.
    Error,
    Canceled,
}

impl Status {
    pub const ALL: [Self; 6] =
        [Self::Pending, Self::Running, Self::Successful, Self::Failed, Self::Error, Self::Canceled];

    pub fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Running => "running",
            Self::Successful => "successful",
            Self::Failed => "failed",
            Self::Error => "error",
            Self::Canceled => "canceled",
        }
    }

    pub fn is_over(self) -> bool {
        !matches!(self, Self::Pending | Self::Running)
    }

    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::Error)
    }
}

#[derive(Clone)]
pub struct Run {
    pub id: i64,
    pub job_id: i64,
    pub job_name: String,
    pub status: Status,
    pub launch_type: String,
    pub launched_by: String,
    pub launch: Launch,
    pub created: i64,
    pub started: Option<i64>,
    pub finished: Option<i64>,
    pub exit_code: Option<i32>,
    pub explanation: String,
    pub revision: String,
    pub hosts: i64,
    pub changed_hosts: i64,
    pub failed_hosts: i64,
}

/// A run to add to the queue.
pub struct NewRun {
    pub job_id: i64,
    pub launch_type: &'static str,
    pub by: String,
    pub launch: Launch,
}

pub struct RunResult {
    pub status: Status,
    pub time: i64,
    pub exit_code: Option<i32>,
    pub explanation: String,
    pub recap: Vec<HostRecap>,
}

impl RunResult {
    /// The result of a run that did not get as far as its recap.
    pub fn without_recap(status: Status, explanation: impl Into<String>) -> Self {
        Self {
            status,
            time: now(),
            exit_code: None,
            explanation: explanation.into(),
            recap: Vec::new(),
        }
    }
}

impl Run {
    pub(super) fn read(row: &Row<'_>) -> rusqlite::Result<Self> {
        let status: String = row.get("status")?;
        let conversion_error = |error| {
            rusqlite::Error::FromSqlConversionFailure(
                0,
                rusqlite::types::Type::Text,
                Box::new(error),
            )
        };
        Ok(Self {
            id: row.get("id")?,
            job_id: row.get("job_id")?,
            job_name: row.get("job_name")?,
            status: Status::ALL
                .into_iter()
                .find(|known| known.name() == status)
                .unwrap_or(Status::Error),
            launch_type: row.get("launch_type")?,
            launched_by: row.get("launched_by")?,
            launch: serde_json::from_value(row.get("launch")?).map_err(conversion_error)?,
            created: row.get("created")?,
            started: row.get("started")?,
            finished: row.get("finished")?,
            exit_code: row.get("exit_code")?,
            explanation: row.get("explanation")?,
            revision: row.get("revision")?,
            hosts: row.get("hosts")?,
            changed_hosts: row.get("changed_hosts")?,
            failed_hosts: row.get("failed_hosts")?,
        })
    }
}

fn insert(database: &Connection, new_run: &NewRun) -> Result<i64> {
    let insert = "INSERT INTO runs (job_id, status, launch_type, launched_by, launch, created) \
        VALUES (?, 'pending', ?, ?, ?, ?)";
    let launch = serde_json::to_value(&new_run.launch)?;
    database
        .execute(insert, params![new_run.job_id, new_run.launch_type, new_run.by, launch, now()])?;
    Ok(database.last_insert_rowid())
}

impl Store {
    fn select(&self, clauses: &str, values: impl rusqlite::Params) -> Result<Vec<Run>> {
        Ok(self
            .database()
            .prepare_cached(&format!("{SELECT} {clauses}"))?
            .query_map(values, Run::read)?
            .collect::<Result<_, _>>()?)
    }

    pub(crate) fn run(&self, id: i64) -> Result<Option<Run>> {
        Ok(self.select("WHERE id = ?", [id])?.pop())
    }

    /// The runs that have this status, oldest first.
    pub(crate) fn runs_with_status(&self, status: Status) -> Result<Vec<Run>> {
        self.select("WHERE status = ? ORDER BY id", [status.name()])
    }

    /// The job's last `count` runs, newest first.
    pub(crate) fn latest_runs(&self, job_id: i64, count: u32) -> Result<Vec<Run>> {
        self.select("WHERE job_id = ? ORDER BY id DESC LIMIT ?", (job_id, count))
    }

    /// The job's newest run that has ended without being canceled, has an id below `before`, and
    /// has the given check mode and limit.
    pub(crate) fn last_completed_run(
        &self,
        job_id: i64,
        before: i64,
        check: bool,
        limit: Option<&str>,
    ) -> Result<Option<Run>> {
        let clauses = "INDEXED BY runs_by_job WHERE job_id = ? AND id < ? AND status IN \
            ('successful', 'failed', 'error') AND launch ->> 'check' IS ? AND launch ->> 'limit' \
            IS ? ORDER BY id DESC LIMIT 1";
        Ok(self.select(clauses, (job_id, before, check, limit))?.pop())
    }

    /// The job's newest run that succeeded and was no check.
    pub(crate) fn last_real_success(&self, job_id: i64) -> Result<Option<Run>> {
        let clauses = "INDEXED BY runs_by_job WHERE job_id = ? AND status = 'successful' AND \
            NOT launch ->> 'check' ORDER BY id DESC LIMIT 1";
        Ok(self.select(clauses, (job_id,))?.pop())
    }

    pub(crate) fn add(&self, new_run: &NewRun) -> Result<i64> {
        insert(&self.database(), new_run)
    }

    /// Marks the job's schedule as handled up to `until`, and queues the run if there is one. Both
    /// happen in one transaction, so that a crash neither loses a scheduled run nor queues it
    /// twice.
    pub(crate) fn advance_schedule(
        &self,
        job_id: i64,
        until: i64,
        new_run: Option<&NewRun>,
    ) -> Result<()> {
        let mut database = self.database();
        let transaction = database.transaction()?;
        transaction.execute("UPDATE jobs SET served_until = ? WHERE id = ?", (until, job_id))?;
        new_run.map(|new_run| insert(&transaction, new_run)).transpose()?;
        Ok(transaction.commit()?)
    }

    /// Marks a run as running. Returns false if it is no longer pending.
    pub(crate) fn start(&self, id: i64) -> Result<bool> {
        let update =
            "UPDATE runs SET status = 'running', started = ? WHERE id = ? AND status = 'pending'";
        let updated_rows = self.database().execute(update, (now(), id))?;
        Ok(updated_rows == 1)
    }

    pub(crate) fn set_revision(&self, id: i64, revision: &str) -> Result<()> {
        Ok(self
            .database()
            .execute("UPDATE runs SET revision = ? WHERE id = ?", (revision, id))
            .map(drop)?)
    }

    /// Stores a run's result and queues its follow-up. Does nothing and returns false unless the
    /// run's status is `expected_status`.
    pub(crate) fn finish(
        &self,
        id: i64,
        expected_status: Status,
        result: &RunResult,
        follow_up: Option<&NewRun>,
    ) -> Result<bool> {
        let RunResult { status, time, exit_code, explanation, recap } = result;
        let count_hosts = |predicate: fn(&HostRecap) -> bool| {
            recap.iter().filter(|host| predicate(host)).count() as i64
        };
        let all = count_hosts(|_| true);
        let changed = count_hosts(|host| host.changed > 0);
        let failed = count_hosts(|host| host.failed + host.unreachable > 0);
        let mut database = self.database();
        let transaction = database.transaction()?;
        let update = "UPDATE runs SET status = ?, finished = ?, exit_code = ?, explanation = ?, \
            hosts = ?, changed_hosts = ?, failed_hosts = ? WHERE id = ? AND status = ?";
        let updated_rows = transaction.execute(
            update,
            params![
                status.name(),
                time,
                exit_code,
                explanation,
                all,
                changed,
                failed,
                id,
                expected_status.name()
            ],
        )?;
        let is_updated = updated_rows == 1;
        follow_up
            .filter(|_| is_updated)
            .map(|new_run| insert(&transaction, new_run))
            .transpose()?;
        transaction.commit()?;
        Ok(is_updated)
    }

    /// One batch of the runs that the retention settings no longer keep. A job's newest run is
    /// always kept.
    pub(crate) fn expired(&self, retention: Retention) -> Result<Vec<i64>> {
        let database = self.database();
        let mut ids = Vec::new();
        let oldest = now() - i64::from(retention.days) * 86_400_000;
        let mut by_age = database.prepare(
            "SELECT id FROM runs AS own WHERE finished < ? AND id < (SELECT max(id) FROM runs \
             WHERE job_id = own.job_id) LIMIT 500",
        )?;
        by_age
            .query_map([oldest], |row| row.get(0))?
            .try_for_each(|id| id.map(|id| ids.push(id)))?;
        let Some(max_runs) = retention.runs else { return Ok(ids) };
        let over_limit = "SELECT job_id, sum(runs) - ?1 FROM counts WHERE status NOT IN \
            ('pending', 'running') GROUP BY job_id HAVING sum(runs) > ?1";
        if let Some(surplus) = database
            .query_row(over_limit, [max_runs], |row| <(i64, i64)>::try_from(row))
            .optional()?
        {
            let mut by_count = database.prepare(
                "SELECT id FROM runs INDEXED BY runs_by_job WHERE job_id = ? AND finished NOT NULL \
                 ORDER BY id LIMIT min(?, 500)",
            )?;
            by_count
                .query_map(surplus, |row| row.get(0))?
                .try_for_each(|id| id.map(|id| ids.push(id)))?;
        }
        Ok(ids)
    }

    pub(crate) fn delete_runs(&self, ids: &[i64]) -> Result<()> {
        Ok(self
            .database()
            .execute(
                "DELETE FROM runs WHERE id IN (SELECT value FROM json_each(?))",
                [serde_json::json!(ids)],
            )
            .map(drop)?)
    }

    /// Each job's name, a status, and how many stored runs have it.
    pub(crate) fn counts(&self) -> Result<Vec<(String, String, i64)>> {
        let database = self.database();
        let mut query = database.prepare_cached(
            "SELECT name, status, sum(runs) FROM counts JOIN jobs ON id = job_id \
             GROUP BY name, status",
        )?;
        Ok(query.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?)
    }
}
