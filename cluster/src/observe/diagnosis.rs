//! Gathering the evidence about a join that is going wrong, and giving up a wait that cannot succeed.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Result, anyhow};
use muster_cluster_api::{Api, Pod};
use muster_cluster_node::diagnosis::Evidence;
use muster_tasks::Unreachable;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::worker::Worker;

const LOOK_EVERY: Duration = Duration::from_secs(5);

/// The diagnosis of one step. Make it when the step begins, since it reads the logs from then on.
pub struct Diagnoser<'a> {
    api: &'a Api,
    worker: &'a Worker,
    started: Instant,
    last_look: Mutex<Instant>,
    /// When each kind of cause was first found.
    first_seen: Mutex<HashMap<&'static str, Instant>>,
}

/// An error that has its cause and evidence already.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Diagnosed(String);

impl<'a> Diagnoser<'a> {
    pub fn new(api: &'a Api, worker: &'a Worker) -> Self {
        let started = Instant::now();
        Self { api, worker, started, last_look: Mutex::new(started), first_seen: Mutex::default() }
    }

    /// Call this on each pass of a wait. Every few seconds it looks at a joining worker, and fails if
    /// it finds a cause that more waiting would not mend.
    pub async fn fail_if_hopeless(&self, awaited: &str) -> Result<()> {
        if !self.worker.is_joining() || self.last_look.lock().elapsed() < LOOK_EVERY {
            return Ok(());
        }
        let mut evidence = self.gather().await;
        *self.last_look.lock() = Instant::now();
        let Some(cause) = evidence.cause() else { return Ok(()) };
        let first_seen = *self.first_seen.lock().entry(cause.kind).or_insert_with(Instant::now);
        if cause.patience.is_none_or(|patience| first_seen.elapsed() < patience) {
            return Ok(());
        }
        evidence.failure = format!("waiting longer for {awaited} would not help");
        Err(Diagnosed(evidence.report()).into())
    }

    /// Adds the cause, the evidence and the next step to the step's error.
    pub async fn explain<T>(&self, outcome: Result<T>) -> Result<T> {
        match outcome {
            Err(error) if !error.is::<Unreachable>() && !error.is::<Diagnosed>() => {
                let evidence = Evidence { failure: format!("{error:#}"), ..self.gather().await };
                Err(anyhow!(evidence.report()))
            }
            other => other,
        }
    }

    /// What cannot be read is left out, since an error here must not hide the step's own.
    async fn gather(&self) -> Evidence {
        /// The cause may have been logged just before the step began.
        const MARGIN: Duration = Duration::from_secs(3);
        /// Each pod's events take a request.
        const MAX_PODS: usize = 3;
        let period = self.started.elapsed() + MARGIN;
        let found = self.worker.host.target.read(Evidence::probe(period)).await;
        let mut evidence = Evidence::parse(&found.unwrap_or_default());
        let name = &self.worker.name;
        evidence.node = self.api.node(name).await.ok().flatten();
        if evidence.node.is_none() {
            return evidence;
        }
        let pods = self.api.pods_on(name).await.ok();
        evidence.pods = pods.map(|pods| pods.into_iter().filter(Pod::belongs_to_node).collect());
        evidence.events = self.api.warnings_about_node(name).await.unwrap_or_default();
        // A pod off the host's network only reports that there is no pod network yet.
        let is_suspect = |pod: &&Pod| !pod.is_ready && pod.uses_host_network;
        for pod in evidence.pods.iter().flatten().filter(is_suspect).take(MAX_PODS) {
            evidence.events.extend(self.api.warnings_about_pod(pod).await.unwrap_or_default());
        }
        evidence
    }
}
