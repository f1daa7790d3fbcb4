//! The one way to wait for a condition.
//!
//! Most callers need only [`until`] or [`poll`]. A loop that has messages of its own keeps its time
//! with a [`Wait`].

use std::time::Duration;

use anyhow::{Result, ensure};
use muster_runner::Host;
use tokio::time::{Instant, sleep};

/// The time limit of one wait, and the pauses between its attempts.
pub struct Wait {
    started: Instant,
    limit: Duration,
    backs_off: bool,
}

impl Wait {
    /// Starts a wait that pauses for half a second each time.
    pub fn steady(limit: Duration) -> Self {
        Self { started: Instant::now(), limit, backs_off: false }
    }

    /// Starts a wait whose pauses are short at first, when success may be a moment away, and grow to
    /// a second.
    pub fn backing_off(limit: Duration) -> Self {
        Self { backs_off: true, ..Self::steady(limit) }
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
        let pause = match self.backs_off {
            true => (self.elapsed() / 20).clamp(Duration::from_millis(100), Duration::from_secs(1)),
            false => Duration::from_millis(500),
        };
        sleep(pause).await;
    }
}

/// Repeats `attempt` until it returns `Ok`. After `limit`, fails with its last error. `awaited`
/// names what is waited for, in progress and error messages.
pub async fn until<T>(
    host: &Host,
    limit: Duration,
    awaited: &str,
    attempt: impl AsyncFn() -> Result<T>,
) -> Result<T> {
    let wait = Wait::steady(limit);
    let mut announced = false;
    loop {
        match attempt().await {
            Ok(value) => return Ok(value),
            Err(error) if wait.is_over() => {
                return Err(error.context(format!("waited {} s for {awaited}", limit.as_secs())));
            }
            Err(_) if wait.is_worth_announcing() && !announced => {
                announced = true;
                host.waiting_for(awaited);
            }
            Err(_) => {}
        }
        wait.pause().await;
    }
}

/// Like [`until`], for a join, where every moment counts. It repeats `check` until its inner result
/// is `Ok`. An inner `Err` holds text to add to the error if time runs out. An outer `Err` ends the
/// wait at once.
pub async fn poll(
    host: &Host,
    limit: Duration,
    awaited: &str,
    check: impl AsyncFn() -> Result<Result<(), String>>,
) -> Result<()> {
    let wait = Wait::backing_off(limit);
    let mut announced = false;
    while let Err(condition) = check().await? {
        ensure!(!wait.is_over(), "waited {} s for {awaited}{condition}", limit.as_secs());
        if wait.is_worth_announcing() && !announced {
            announced = true;
            host.waiting_for(awaited);
        }
        wait.pause().await;
    }
    Ok(())
}
