//! Prometheus's metrics.

use super::Web;
use super::message::{Answer, Reply};
use crate::lock;
use crate::store::Status;

impl Web {
    pub(super) fn metrics(&self) -> Answer {
        let server = &self.server;
        let catalogue = self.server.catalogue();
        // The label `job` is Prometheus's own.
        let label =
            |name: &str| format!("name=\"{}\"", name.replace('\\', "\\\\").replace('"', "\\\""));
        let stored = server
            .store
            .counts()?
            .into_iter()
            .map(|(name, status, count)| {
                (format!("{{{},status=\"{status}\"}}", label(&name)), count as f64)
            })
            .collect();
        let mut next = Vec::new();
        let mut success = Vec::new();
        let mut ended = Vec::new();
        let mut took = Vec::new();
        let mut changed = Vec::new();
        for one in &catalogue.jobs {
            let sample = |value: f64| (format!("{{{}}}", label(&one.job.name)), value);
            let seconds = |time: i64| sample(time as f64 / 1000.0);
            next.extend(one.next_run().map(seconds));
            let Some(last) = server.store.verdict(one.id, i64::MAX, one.job.check, None)? else {
                continue;
            };
            success.push(sample(f64::from(last.status == Status::Successful)));
            ended.extend(last.finished.map(seconds));
            took.extend(last.finished.zip(last.started).map(|(end, start)| seconds(end - start)));
            changed.push(sample(last.changed_hosts as f64));
        }
        let gauges = [
            (
                "jobs_file_ok",
                "Whether the jobs file, as it is now, is in use",
                vec![(String::new(), f64::from(lock(&server.fault).is_none()))],
            ),
            ("runs", "Stored runs", stored),
            ("next_run_timestamp_seconds", "When the job is next due", next),
            ("last_run_success", "Whether its last run succeeded", success),
            ("last_run_timestamp_seconds", "When its last run ended", ended),
            ("last_run_duration_seconds", "How long its last run took", took),
            ("last_run_changed_hosts", "How many hosts its last run changed", changed),
        ];
        let gauge = |(name, help, samples): (&str, &str, Vec<(String, f64)>)| {
            let samples: String = samples
                .iter()
                .map(|(labels, value)| format!("muster_{name}{labels} {value}\n"))
                .collect();
            format!("# HELP muster_{name} {help}.\n# TYPE muster_{name} gauge\n{samples}")
        };
        Ok(Reply::new("text/plain; version=0.0.4; charset=utf-8", gauges.map(gauge).concat()))
    }
}
