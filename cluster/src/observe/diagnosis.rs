//! Gathering the evidence about a join that is going wrong, and giving up a wait that cannot succeed.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Result, anyhow};
use muster_cluster_api::{Api, Pod};
use muster_cluster_node::diagnosis::{Evidence, NO_NETWORK_PLUGIN};
use muster_tasks::Unreachable;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::worker::Worker;

const LOOK_EVERY: Duration = Duration::from_secs(5);
/// A wait is given up only for errors this recent, so that one which has passed does not end it.
const RECENT: Duration = Duration::from_secs(12);
/// The kubelet pauses between its tries, so a cause counts as gone only after this long.
const GONE_AFTER: Duration = Duration::from_secs(45);

/// The diagnosis of one step. Make it when the step begins, since it reads the logs from then on.
pub struct Diagnoser<'a> {
    api: &'a Api,
    worker: &'a Worker,
    started: Instant,
    last_look: Mutex<Instant>,
    /// By the kind of cause.
    sightings: Mutex<HashMap<&'static str, Sightings>>,
}

struct Sightings {
    first: Instant,
    last: Instant,
}

/// An error that has its cause and evidence already.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Diagnosed(String);

impl<'a> Diagnoser<'a> {
    pub fn new(api: &'a Api, worker: &'a Worker) -> Self {
        let started = Instant::now();
        Self { api, worker, started, last_look: Mutex::new(started), sightings: Mutex::default() }
    }

    /// Call this on each pass of a wait. Every few seconds it looks at a joining worker, and fails if
    /// it finds a cause that more waiting would not fix.
    pub async fn fail_if_hopeless(&self, awaited: &str) -> Result<()> {
        if !self.worker.is_joining() || self.last_look.lock().elapsed() < LOOK_EVERY {
            return Ok(());
        }
        let mut evidence = self.gather(RECENT).await;
        *self.last_look.lock() = Instant::now();
        let Some(cause) = evidence.cause() else { return Ok(()) };
        let lasted = self.note_sighting(cause.kind);
        if cause.patience.is_none_or(|patience| lasted < patience) {
            return Ok(());
        }
        evidence.failure = format!("waiting longer for {awaited} would not help");
        Err(Diagnosed(evidence.report()).into())
    }

    /// Returns how long this kind of cause has lasted.
    fn note_sighting(&self, kind: &'static str) -> Duration {
        let now = Instant::now();
        let mut sightings = self.sightings.lock();
        sightings.retain(|_, seen| seen.last.elapsed() < GONE_AFTER);
        let seen = sightings.entry(kind).or_insert(Sightings { first: now, last: now });
        seen.last = now;
        seen.first.elapsed()
    }

    /// Adds the cause, the evidence and the next step to the step's error.
    pub async fn explain<T>(&self, outcome: Result<T>) -> Result<T> {
        match outcome {
            Err(error) if !error.is::<Unreachable>() && !error.is::<Diagnosed>() => {
                let evidence =
                    Evidence { failure: format!("{error:#}"), ..self.gather(Duration::MAX).await };
                Err(anyhow!(evidence.report()))
            }
            other => other,
        }
    }

    /// What cannot be read is left out, since an error here must not hide the step's own.
    async fn gather(&self, longest_period: Duration) -> Evidence {
        /// The cause may have been logged just before the step began.
        const MARGIN: Duration = Duration::from_secs(3);
        /// Each pod's events take a request.
        const MAX_PODS: usize = 3;
        let period = longest_period.min(self.started.elapsed() + MARGIN);
        let found = self.worker.host.target.read(Evidence::probe(period)).await.unwrap_or_default();
        let mut evidence = Evidence::parse(&found);
        let since = found
            .number::<i64>("now")
            .unwrap_or(i64::MAX)
            .saturating_sub_unsigned(period.as_secs());
        let name = &self.worker.name;
        evidence.node = self.api.node(name).await.ok().flatten();
        if evidence.node.is_none() {
            return evidence;
        }
        let pods = self.api.pods_on(name).await.ok();
        evidence.pods = pods.map(|pods| pods.into_iter().filter(Pod::belongs_to_node).collect());
        evidence.events = self.api.warnings_about_node(name, since).await.unwrap_or_default();
        // A pod off the host's network only reports that there is no pod network yet.
        let is_suspect = |pod: &&Pod| !pod.is_ready && pod.uses_host_network;
        for pod in evidence.pods.iter().flatten().filter(is_suspect).take(MAX_PODS) {
            evidence
                .events
                .extend(self.api.warnings_about_pod(pod, since).await.unwrap_or_default());
        }
        if evidence.cause().is_some_and(|cause| cause.kind == NO_NETWORK_PLUGIN) {
            evidence.daemon_sets = self.api.host_network_daemon_sets().await.ok();
        }
        evidence
    }
}
