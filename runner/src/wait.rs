//! The time limit of one wait, and the pauses between its attempts.

use std::time::Duration;

use tokio::time::{Instant, sleep};

pub struct Wait {
    started: Instant,
    limit: Duration,
    /// `None` if the pauses grow.
    interval: Option<Duration>,
}

impl Wait {
    /// Starts a wait that pauses for half a second each time.
    pub fn steady(limit: Duration) -> Self {
        Self::every(Duration::from_millis(500), limit)
    }

    /// Starts a wait that pauses for `interval` each time.
    pub fn every(interval: Duration, limit: Duration) -> Self {
        Self { started: Instant::now(), limit, interval: Some(interval) }
    }

    /// Starts a wait whose pauses are short at first, when success may be a moment away, and grow to
    /// a second.
    pub fn backing_off(limit: Duration) -> Self {
        Self { started: Instant::now(), limit, interval: None }
    }

    /// Changes the length of the pauses from now on.
    pub fn set_interval(&mut self, interval: Duration) {
        self.interval = Some(interval);
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn is_over(&self) -> bool {
        self.elapsed() >= self.limit
    }

    /// Whether the wait has lasted long enough to tell the operator what it is for.
    pub fn is_worth_announcing(&self) -> bool {
        self.elapsed() > Duration::from_secs(3)
    }

    pub async fn pause(&self) {
        let growing =
            (self.elapsed() / 20).clamp(Duration::from_millis(100), Duration::from_secs(1));
        sleep(self.interval.unwrap_or(growing)).await;
    }
}
