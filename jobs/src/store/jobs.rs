//! The jobs that have ever been declared, and their definitions.

use anyhow::Result;
use rusqlite::Connection;
use serde_json::{Value, json};

use super::Store;

/// A job as the jobs file has it now.
pub struct Declared<'a> {
    pub name: &'a str,
    /// Its zone and text, or empty.
    pub schedule: String,
    pub definition: &'a Value,
}

pub struct Registration {
    pub id: i64,
    pub created: i64,
    /// The time up to which its schedule has been handled.
    pub served_until: i64,
    pub definition_id: i64,
}

impl Store {
    /// Adds the jobs that are new. A new or changed schedule starts now. Every other job's schedule
    /// is cleared, so that one which is declared again later does not run for the times it missed.
    pub(crate) fn register(&self, jobs: &[Declared<'_>]) -> Result<Vec<Registration>> {
        let mut database = self.database();
        let transaction = database.transaction()?;
        let all: Vec<_> =
            jobs.iter().map(|job| register(&transaction, job)).collect::<Result<_>>()?;
        transaction.execute(
            "UPDATE jobs SET schedule = '' WHERE schedule != '' AND id NOT IN (SELECT value FROM \
             json_each(?))",
            [Value::from_iter(all.iter().map(|job| job.id))],
        )?;
        transaction.commit()?;
        Ok(all)
    }

    /// The ids of the jobs, declared or not, whose names `is_wanted` accepts.
    pub(crate) fn job_ids(&self, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<i64>> {
        let database = self.database();
        let mut query = database.prepare_cached("SELECT id, name FROM jobs")?;
        let rows = query.query_map([], |row| <(i64, String)>::try_from(row))?;
        let jobs: Vec<_> = rows.collect::<Result<_, _>>()?;
        Ok(jobs.into_iter().filter(|(_, name)| is_wanted(name)).map(|(id, _)| id).collect())
    }
}

fn register(database: &Connection, job: &Declared<'_>) -> Result<Registration> {
    for statement in [
        "INSERT INTO jobs (name, schedule, created, served_until) SELECT ?1, ?2, ?3, ?3 WHERE \
         NOT EXISTS (SELECT 1 FROM jobs WHERE name = ?1)",
        "UPDATE jobs SET schedule = ?2, served_until = ?3 WHERE name = ?1 AND schedule != ?2",
    ] {
        database.prepare_cached(statement)?.execute((job.name, &job.schedule, crate::now()))?;
    }
    let (id, created, served_until) = database
        .prepare_cached("SELECT id, created, served_until FROM jobs WHERE name = ?")?
        .query_row([job.name], |row| row.try_into())?;
    assume_definition(database, id, job.definition)?;
    let definition_id = definition_id(database, job.definition)?;
    Ok(Registration { id, created, served_until, definition_id })
}

/// A history before version 4 has no definitions. Its runs get the first one that is seen since,
/// with a mark, so that later edits do not change them either.
fn assume_definition(database: &Connection, job_id: i64, definition: &Value) -> Result<()> {
    const LACKING: &str = "INDEXED BY runs_without_definition";
    const WHERE: &str = "WHERE job_id = ?1 AND definition_id IS NULL";
    if database
        .prepare_cached(&format!("SELECT 1 FROM runs {LACKING} {WHERE}"))?
        .exists([job_id])?
    {
        let mut assumed = definition.clone();
        assumed["is_assumed"] = json!(true);
        let values = (job_id, definition_id(database, &assumed)?);
        database
            .execute(&format!("UPDATE runs {LACKING} SET definition_id = ?2 {WHERE}"), values)?;
    }
    Ok(())
}

fn definition_id(database: &Connection, content: &Value) -> Result<i64> {
    database
        .prepare_cached("INSERT OR IGNORE INTO definitions (content) VALUES (?)")?
        .execute([content])?;
    let mut query = database.prepare_cached("SELECT id FROM definitions WHERE content = ?")?;
    Ok(query.query_row([content], |row| row.get(0))?)
}
