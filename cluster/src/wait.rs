//! Waiting for something that is expected soon.

use std::time::Duration;

use anyhow::{Result, ensure};
use muster_runner::Host;
use tokio::time::{Instant, sleep};

/// Repeats `attempt` until it returns `Ok`. After `limit`, fails with its last error. `awaited`
/// names what is waited for, in progress and error messages.
pub async fn until<T>(
    host: &Host,
    limit: Duration,
    awaited: &str,
    attempt: impl AsyncFn() -> Result<T>,
) -> Result<T> {
    const ANNOUNCE_AFTER: Duration = Duration::from_secs(3);
    let started = Instant::now();
    let mut announced = false;
    loop {
        match attempt().await {
            Ok(value) => return Ok(value),
            Err(error) if started.elapsed() >= limit => {
                return Err(error.context(format!("waited {} s for {awaited}", limit.as_secs())));
            }
            Err(_) if started.elapsed() > ANNOUNCE_AFTER && !announced => {
                announced = true;
                host.waiting_for(awaited);
            }
            Err(_) => {}
        }
        sleep(Duration::from_millis(500)).await;
    }
}

/// The pause between polls: short at first, when success may be a moment away, and longer as the
/// wait goes on.
pub fn poll_interval(started: Instant) -> Duration {
    (started.elapsed() / 20).clamp(Duration::from_millis(100), Duration::from_secs(1))
}

/// Repeats `check` until its inner result is `Ok`. An inner `Err` holds text to add to the error if
/// time runs out. An outer `Err` ends the wait at once.
pub(crate) async fn poll(
    host: &Host,
    limit: Duration,
    reason: &str,
    check: impl AsyncFn() -> Result<Result<(), String>>,
) -> Result<()> {
    const ANNOUNCE_AFTER: Duration = Duration::from_secs(3);
    let started = Instant::now();
    let mut announced = false;
    while let Err(condition) = check().await? {
        ensure!(started.elapsed() <= limit, "waited {} s for {reason}{condition}", limit.as_secs());
        if started.elapsed() > ANNOUNCE_AFTER && !announced {
            announced = true;
            host.waiting_for(reason);
        }
        sleep(poll_interval(started)).await;
    }
    Ok(())
}
