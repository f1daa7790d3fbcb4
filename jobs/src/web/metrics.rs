//! Prometheus's metrics.

use muster_values::lock;

use super::Web;
use super::request::Request;
use super::response::{self, RouteResult};
use crate::now;
use crate::store::Status;

impl Web {
    pub(super) fn metrics(&self, request: &Request) -> RouteResult {
        let server = &self.server;
        let rights = request.rights()?;
        // The label is `name`, because Prometheus uses the label `job` itself.
        let label =
            |name: &str| format!("name=\"{}\"", name.replace('\\', "\\\\").replace('"', "\\\""));
        let stored = server
            .store
            .counts()?
            .into_iter()
            .filter(|(name, ..)| rights.covers(name))
            .map(|(name, status, count)| {
                (format!("{{{},status=\"{status}\"}}", label(&name)), count as f64)
            })
            .collect();
        let mut next_runs = Vec::new();
        let mut successes = Vec::new();
        let mut end_times = Vec::new();
        let mut durations = Vec::new();
        let mut changed_hosts = Vec::new();
        let mut backup_ages = Vec::new();
        for registered in self.jobs(request)? {
            let sample = |value: f64| (format!("{{{}}}", label(&registered.job.name)), value);
            let seconds = |time: i64| sample(time as f64 / 1000.0);
            next_runs.extend(registered.next_run().map(seconds));
            if registered.job.backup.is_some() {
                // With no backup the age is infinite, so that an alert on it fires.
                let started =
                    server.store.last_real_success(registered.id)?.and_then(|run| run.started);
                backup_ages
                    .push(started.map_or(sample(f64::INFINITY), |time| seconds(now() - time)));
            }
            let Some(last) = server.store.last_completed_run(
                registered.id,
                i64::MAX,
                registered.job.check,
                None,
            )?
            else {
                continue;
            };
            successes.push(sample(f64::from(last.status == Status::Successful)));
            end_times.extend(last.finished.map(seconds));
            durations
                .extend(last.finished.zip(last.started).map(|(end, start)| seconds(end - start)));
            changed_hosts.push(sample(last.changed_hosts as f64));
        }
        let gauges = [
            (
                "jobs_file_ok",
                "Whether the jobs file, as it is now, is in use",
                vec![(String::new(), f64::from(lock(&server.jobs_file_error).is_none()))],
            ),
            ("runs", "Stored runs", stored),
            ("next_run_timestamp_seconds", "When the job is next due", next_runs),
            ("last_run_success", "Whether its last run succeeded", successes),
            ("last_run_timestamp_seconds", "When its last run ended", end_times),
            ("last_run_duration_seconds", "How long its last run took", durations),
            ("last_run_changed_hosts", "How many hosts its last run changed", changed_hosts),
            ("backup_age_seconds", "How old the job's newest backup is", backup_ages),
        ];
        let gauge = |(name, help, samples): (&str, &str, Vec<(String, f64)>)| {
            let samples: String = samples
                .iter()
                .map(|(labels, value)| match value.is_infinite() {
                    true => format!("muster_{name}{labels} +Inf\n"),
                    false => format!("muster_{name}{labels} {value}\n"),
                })
                .collect();
            format!("# HELP muster_{name} {help}.\n# TYPE muster_{name} gauge\n{samples}")
        };
        Ok(response::with_type(
            "text/plain; version=0.0.4; charset=utf-8",
            gauges.map(gauge).concat(),
        ))
    }
}
