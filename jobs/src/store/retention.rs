//! Deleting the runs that are no longer kept.

use anyhow::Result;

use super::Store;
use crate::file::Retention;
use crate::now;

/// A plan is kept as long as its run. A run with an idempotency key is kept for a day, so that a
/// retry finds it.
const IS_NOT_NEEDED: &str = "id NOT IN (SELECT plan_id FROM runs WHERE approval IS NOT NULL) AND \
    (created < (unixepoch() - 86400) * 1000 OR NOT EXISTS (SELECT 1 FROM launch_keys WHERE run_id = id))";

impl Store {
    /// One batch of the runs that the retention settings no longer keep. A job's newest run is
    /// always kept.
    pub(crate) fn expired(&self, retention: Retention) -> Result<Vec<i64>> {
        let database = self.database();
        let oldest = now() - i64::from(retention.days) * 86_400_000;
        let mut by_age = database.prepare_cached(&format!(
            "SELECT id FROM runs AS own WHERE finished < ? AND id < (SELECT max(id) FROM runs \
             WHERE job_id = own.job_id) AND {IS_NOT_NEEDED} LIMIT 500"
        ))?;
        let mut ids: Vec<_> =
            by_age.query_map([oldest], |row| row.get(0))?.collect::<Result<_, _>>()?;
        let Some(max_runs) = retention.runs else { return Ok(ids) };
        let mut over_limit = database.prepare_cached(
            "SELECT job_id, sum(runs) - ?1 FROM counts WHERE status NOT IN ('waiting', 'pending', \
             'running') GROUP BY job_id HAVING sum(runs) > ?1 LIMIT 500",
        )?;
        let mut by_count = database.prepare_cached(&format!(
            "SELECT id FROM (SELECT id, created FROM runs INDEXED BY runs_by_job WHERE job_id = ? AND \
             finished NOT NULL ORDER BY id LIMIT min(?, 500)) WHERE {IS_NOT_NEEDED}"
        ))?;
        for surplus in over_limit.query_map([max_runs], |row| <(i64, i64)>::try_from(row))? {
            for id in by_count.query_map(surplus?, |row| row.get(0))? {
                ids.push(id?);
            }
            if ids.len() >= 500 {
                break;
            }
        }
        Ok(ids)
    }

    pub(crate) fn delete_runs(&self, ids: &[i64]) -> Result<()> {
        let delete = "DELETE FROM runs WHERE id IN (SELECT value FROM json_each(?))";
        Ok(self.database().execute(delete, [serde_json::json!(ids)]).map(drop)?)
    }
}
