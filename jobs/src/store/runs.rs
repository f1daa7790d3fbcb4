//! A run's way from pending to its end. Each step is one transaction.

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
    /// It could not run, or the server went away under it.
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

/// A run that is asked for.
pub struct Order {
    pub job_id: i64,
    pub launch_type: &'static str,
    pub by: String,
    pub launch: Launch,
}

pub struct Ending {
    pub status: Status,
    pub time: i64,
    pub exit_code: Option<i32>,
    pub explanation: String,
    pub recap: Vec<HostRecap>,
}

impl Ending {
    /// Of a run that did not get as far as its recap.
    pub fn early(status: Status, explanation: impl Into<String>) -> Self {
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
        let unreadable = |error| {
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
                .find(|own| own.name() == status)
                .unwrap_or(Status::Error),
            launch_type: row.get("launch_type")?,
            launched_by: row.get("launched_by")?,
            launch: serde_json::from_value(row.get("launch")?).map_err(unreadable)?,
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

fn insert(database: &Connection, order: &Order) -> Result<i64> {
    let insert = "INSERT INTO runs (job_id, status, launch_type, launched_by, launch, created) VALUES (?, 'pending', ?, ?, ?, ?)";
    database.execute(
        insert,
        params![
            order.job_id,
            order.launch_type,
            order.by,
            serde_json::to_value(&order.launch)?,
            now()
        ],
    )?;
    Ok(database.last_insert_rowid())
}

impl Store {
    fn select(&self, rest: &str, values: impl rusqlite::Params) -> Result<Vec<Run>> {
        Ok(self
            .database()
            .prepare_cached(&format!("{SELECT} {rest}"))?
            .query_map(values, Run::read)?
            .collect::<Result<_, _>>()?)
    }

    pub(crate) fn run(&self, id: i64) -> Result<Option<Run>> {
        Ok(self.select("WHERE id = ?", [id])?.pop())
    }

    /// Oldest first.
    pub(crate) fn runs_that_are(&self, status: Status) -> Result<Vec<Run>> {
        self.select("WHERE status = ? ORDER BY id", [status.name()])
    }

    /// Newest first.
    pub(crate) fn latest_runs(&self, job_id: i64, count: u32) -> Result<Vec<Run>> {
        self.select("WHERE job_id = ? ORDER BY id DESC LIMIT ?", (job_id, count))
    }

    /// The job's last run, in check mode or not and with that limit, that is older than the id `before` and was not canceled.
    pub(crate) fn verdict(
        &self,
        job_id: i64,
        before: i64,
        check: bool,
        limit: Option<&str>,
    ) -> Result<Option<Run>> {
        let rest = "INDEXED BY runs_by_job WHERE job_id = ? AND id < ? AND status IN ('successful', 'failed', 'error') AND launch ->> 'check' IS ? AND launch ->> 'limit' IS ? ORDER BY id DESC LIMIT 1";
        Ok(self.select(rest, (job_id, before, check, limit))?.pop())
    }

    pub(crate) fn add(&self, order: &Order) -> Result<i64> {
        insert(&self.database(), order)
    }

    /// Together, so that a crash neither loses a time of the schedule nor serves it twice.
    pub(crate) fn serve_schedule(
        &self,
        job_id: i64,
        until: i64,
        order: Option<&Order>,
    ) -> Result<()> {
        let mut database = self.database();
        let change = database.transaction()?;
        change.execute("UPDATE jobs SET served_until = ? WHERE id = ?", (until, job_id))?;
        order.map(|order| insert(&change, order)).transpose()?;
        Ok(change.commit()?)
    }

    /// False if it is no longer pending.
    pub(crate) fn start(&self, id: i64) -> Result<bool> {
        Ok(self.database().execute(
            "UPDATE runs SET status = 'running', started = ? WHERE id = ? AND status = 'pending'",
            (now(), id),
        )? == 1)
    }

    pub(crate) fn set_revision(&self, id: i64, revision: &str) -> Result<()> {
        Ok(self
            .database()
            .execute("UPDATE runs SET revision = ? WHERE id = ?", (revision, id))
            .map(drop)?)
    }

    /// False, with nothing done, unless the run's status `was` that.
    pub(crate) fn finish(
        &self,
        id: i64,
        was: Status,
        ending: &Ending,
        follower: Option<&Order>,
    ) -> Result<bool> {
        let Ending { status, time, exit_code, explanation, recap } = ending;
        let hosts = |counts: fn(&HostRecap) -> bool| {
            recap.iter().filter(|host| counts(host)).count() as i64
        };
        let all = hosts(|_| true);
        let changed = hosts(|host| host.changed > 0);
        let failed = hosts(|host| host.failed + host.unreachable > 0);
        let mut database = self.database();
        let change = database.transaction()?;
        let update = "UPDATE runs SET status = ?, finished = ?, exit_code = ?, explanation = ?, hosts = ?, changed_hosts = ?, failed_hosts = ? WHERE id = ? AND status = ?";
        let is_done = change.execute(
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
                was.name()
            ],
        )? == 1;
        follower.filter(|_| is_done).map(|order| insert(&change, order)).transpose()?;
        change.commit()?;
        Ok(is_done)
    }

    /// Some of the runs that need no longer be kept. A job's newest always is.
    pub(crate) fn expired(&self, retention: Retention) -> Result<Vec<i64>> {
        let database = self.database();
        let mut ids = Vec::new();
        let oldest = now() - i64::from(retention.days) * 86_400_000;
        let mut by_age = database.prepare("SELECT id FROM runs AS own WHERE finished < ? AND id < (SELECT max(id) FROM runs WHERE job_id = own.job_id) LIMIT 500")?;
        by_age
            .query_map([oldest], |row| row.get(0))?
            .try_for_each(|id| id.map(|id| ids.push(id)))?;
        let Some(most) = retention.runs else { return Ok(ids) };
        let fullest = "SELECT job_id, sum(runs) - ?1 FROM counts WHERE status NOT IN ('pending', 'running') GROUP BY job_id HAVING sum(runs) > ?1";
        if let Some(surplus) =
            database.query_row(fullest, [most], |row| <(i64, i64)>::try_from(row)).optional()?
        {
            let mut by_count = database.prepare("SELECT id FROM runs INDEXED BY runs_by_job WHERE job_id = ? AND finished NOT NULL ORDER BY id LIMIT min(?, 500)")?;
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
        let mut query = database.prepare_cached("SELECT name, status, sum(runs) FROM counts JOIN jobs ON id = job_id GROUP BY name, status")?;
        Ok(query.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?)
    }
}
