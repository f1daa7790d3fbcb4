//! A run's changes of state, from pending to finished. Each change is one transaction.

use anyhow::Result;
use muster_events::HostRecap;
use rusqlite::{Connection, OptionalExtension, Row, params};
use serde_json::Value;

use super::approvals::insert_plan;
use super::{Approval, Store, from_json};
use crate::launch::Launch;
use crate::now;

pub(super) const SELECT: &str = "SELECT *, (SELECT name FROM jobs WHERE jobs.id = job_id) AS \
    job_name, (SELECT content FROM definitions WHERE definitions.id = definition_id) AS definition \
    FROM runs";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    /// The run has not been approved yet.
    Waiting,
    Pending,
    Running,
    Successful,
    Failed,
    /// The run could not start, or the server stopped while it was running.
    Error,
    Canceled,
}

impl Status {
    pub const ALL: [Self; 7] = [
        Self::Waiting,
        Self::Pending,
        Self::Running,
        Self::Successful,
        Self::Failed,
        Self::Error,
        Self::Canceled,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Pending => "pending",
            Self::Running => "running",
            Self::Successful => "successful",
            Self::Failed => "failed",
            Self::Error => "error",
            Self::Canceled => "canceled",
        }
    }

    pub fn is_over(self) -> bool {
        !matches!(self, Self::Waiting | Self::Pending | Self::Running)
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
    /// The token whose launch led to the run, if any.
    pub requester: String,
    pub canceled_by: String,
    pub approval: Option<Approval>,
    /// The job as it was when the run started, or else when it was queued.
    pub definition: Option<Value>,
    pub definition_id: Option<i64>,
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
#[derive(Clone)]
pub struct NewRun {
    pub job_id: i64,
    pub definition_id: i64,
    pub launch_type: &'static str,
    pub by: String,
    pub requester: String,
    pub launch: Launch,
    pub needs_approval: bool,
}

/// A launch's `Idempotency-Key`.
pub struct LaunchKey {
    pub token_name: String,
    pub key: String,
    /// A digest of what was asked for.
    pub request: String,
}

/// As much of a pending run as decides whether it can start.
pub struct QueuedRun {
    pub id: i64,
    pub job_id: i64,
    pub definition_id: Option<i64>,
    pub is_check: bool,
}

/// How many of a job's runs have not ended.
pub struct UnfinishedCounts {
    pub all: i64,
    /// Those that have not started.
    pub queued: i64,
    pub queued_by_schedule: i64,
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
    /// One key of the job's definition, or null.
    pub fn declared(&self, key: &str) -> &Value {
        self.definition.as_ref().map_or(&Value::Null, |definition| &definition[key])
    }

    pub fn limit(&self) -> Option<&str> {
        self.launch.limit.as_deref().or(self.declared("limit").as_str())
    }

    pub(super) fn read(row: &Row<'_>) -> rusqlite::Result<Self> {
        let status: String = row.get("status")?;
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
            requester: row.get("requester")?,
            canceled_by: row.get("canceled_by")?,
            approval: Approval::read(row)?,
            definition: row.get::<_, Option<Value>>("definition")?.filter(Value::is_object),
            definition_id: row.get("definition_id")?,
            launch: from_json(row, "launch")?,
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
    let plan = new_run.needs_approval.then(|| insert_plan(database, new_run)).transpose()?;
    insert_row(database, new_run, plan)
}

/// With a plan, the run waits for approval.
pub(super) fn insert_row(
    database: &Connection,
    new_run: &NewRun,
    plan: Option<i64>,
) -> Result<i64> {
    let NewRun { job_id, definition_id, launch_type, by, requester, launch, .. } = new_run;
    let status = if plan.is_some() { Status::Waiting } else { Status::Pending }.name();
    let approval = plan.map(|_| "checking");
    let launch = serde_json::to_value(launch)?;
    let mut statement = database.prepare_cached(
        "INSERT INTO runs (job_id, definition_id, status, launch_type, launched_by, requester, \
         launch, created, approval, plan_id) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
    )?;
    Ok(statement.insert(params![
        job_id,
        definition_id,
        status,
        launch_type,
        by,
        requester,
        launch,
        now(),
        approval,
        plan
    ])?)
}

impl Store {
    pub(super) fn select(&self, clauses: &str, values: impl rusqlite::Params) -> Result<Vec<Run>> {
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

    /// The next few pending runs, oldest first.
    pub(crate) fn queued_after(&self, id: i64) -> Result<Vec<QueuedRun>> {
        let database = self.database();
        let mut query = database.prepare_cached(
            "SELECT id, job_id, definition_id, launch ->> 'check' FROM runs INDEXED BY \
             runs_by_status WHERE status = 'pending' AND id > ? ORDER BY id LIMIT 32",
        )?;
        let read = |row: &Row<'_>| {
            let (id, job_id, definition_id, is_check) = row.try_into()?;
            Ok(QueuedRun { id, job_id, definition_id, is_check })
        };
        Ok(query.query_map([id], read)?.collect::<Result<_, _>>()?)
    }

    /// The job's runs that have not started.
    pub(crate) fn queued_runs_of(&self, job_id: i64) -> Result<Vec<Run>> {
        self.select("WHERE job_id = ? AND status IN ('waiting', 'pending')", [job_id])
    }

    pub(crate) fn unfinished_counts(&self, job_id: i64) -> Result<UnfinishedCounts> {
        let database = self.database();
        let mut query = database.prepare_cached(
            "SELECT total(runs), total(runs * (status != 'running')), total(runs * (status != \
             'running' AND launch_type = 'scheduled')) FROM counts WHERE job_id = ? AND status IN \
             ('waiting', 'pending', 'running')",
        )?;
        let totals: (f64, f64, f64) = query.query_row([job_id], |row| row.try_into())?;
        let [all, queued, queued_by_schedule] = <[f64; 3]>::from(totals).map(|total| total as i64);
        Ok(UnfinishedCounts { all, queued, queued_by_schedule })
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

    pub(crate) fn add(&self, new_run: &NewRun, key: Option<&LaunchKey>) -> Result<i64> {
        let mut database = self.database();
        let transaction = database.transaction()?;
        let id = insert(&transaction, new_run)?;
        if let Some(LaunchKey { token_name, key, request }) = key {
            let values = (token_name, key, request, id);
            transaction.execute("INSERT INTO launch_keys VALUES (?, ?, ?, ?)", values)?;
        }
        transaction.commit()?;
        Ok(id)
    }

    /// The run that the key has launched, and whether that was the same request.
    pub(crate) fn launched_with(&self, key: &LaunchKey) -> Result<Option<(i64, bool)>> {
        let query = "SELECT run_id, request = ? FROM launch_keys WHERE token_name = ? AND key = ?";
        let values = (&key.request, &key.token_name, &key.key);
        Ok(self.database().query_row(query, values, |row| row.try_into()).optional()?)
    }

    /// Marks the jobs' schedules as handled up to `until`, and queues their runs. Both happen in one
    /// transaction, so that a crash neither loses a scheduled run nor queues it twice.
    pub(crate) fn advance_schedules(
        &self,
        job_ids: impl Iterator<Item = i64>,
        until: i64,
        new_runs: &[NewRun],
    ) -> Result<()> {
        let mut database = self.database();
        let transaction = database.transaction()?;
        transaction.execute(
            "UPDATE jobs SET served_until = ? WHERE id IN (SELECT value FROM json_each(?))",
            (until, Value::from_iter(job_ids)),
        )?;
        new_runs.iter().try_for_each(|new_run| insert(&transaction, new_run).map(drop))?;
        Ok(transaction.commit()?)
    }

    /// Marks a run as running, with that definition unless another has been approved. Returns false
    /// if it is no longer pending.
    pub(crate) fn start(&self, id: i64, definition_id: i64) -> Result<bool> {
        let update = "UPDATE runs SET status = 'running', started = ?, definition_id = \
            iif(approval IS NULL, ?, definition_id) WHERE id = ? AND status = 'pending'";
        Ok(self.database().prepare_cached(update)?.execute((now(), definition_id, id))? == 1)
    }

    pub(crate) fn set_launch(&self, id: i64, launch: &Launch) -> Result<()> {
        let values = (serde_json::to_value(launch)?, id);
        Ok(self.database().execute("UPDATE runs SET launch = ? WHERE id = ?", values).map(drop)?)
    }

    /// Notes who has asked for a run to stop. If it has not started, that also ends it. Returns
    /// false if it had ended already.
    pub(crate) fn cancel(&self, id: i64, by: &str, explanation: &str) -> Result<bool> {
        let database = self.database();
        let ended = database.execute(
            "UPDATE runs SET status = 'canceled', canceled_by = ?, explanation = ?, finished = ?, \
             approval = iif(status = 'waiting', 'withdrawn', approval) WHERE id = ? AND status IN \
             ('waiting', 'pending')",
            (by, explanation, now(), id),
        )?;
        let noted = database.execute(
            "UPDATE runs SET canceled_by = iif(canceled_by = '', ?, canceled_by) WHERE id = ? AND \
             status = 'running'",
            (by, id),
        )?;
        Ok(ended + noted > 0)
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
            hosts = ?, changed_hosts = ?, failed_hosts = ?, approval = iif(status = 'waiting', \
            'withdrawn', approval) WHERE id = ? AND status = ?";
        let updated_rows = transaction.prepare_cached(update)?.execute(params![
            status.name(),
            time,
            exit_code,
            explanation,
            all,
            changed,
            failed,
            id,
            expected_status.name()
        ])?;
        let is_updated = updated_rows == 1;
        follow_up
            .filter(|_| is_updated)
            .map(|new_run| insert(&transaction, new_run))
            .transpose()?;
        transaction.commit()?;
        Ok(is_updated)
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
